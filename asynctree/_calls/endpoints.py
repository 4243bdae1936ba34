"""What all the solvers of a process share about one model, at one place, under one key."""

from collections import OrderedDict
from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from threading import Lock
from weakref import WeakValueDictionary, finalize

from .agent import Agent
from .copies import Peers
from .limits import Limits
from .replicas import Replicas

_KEYS_REMEMBERED = 1024


@dataclass
class Endpoint:
    replicas: Replicas
    limits: Limits = field(default_factory=Limits)
    peers: Peers = field(default_factory=Peers)


_endpoints: WeakValueDictionary[Hashable, Endpoint] = WeakValueDictionary()
_recent: OrderedDict[Hashable, Endpoint] = OrderedDict()
_lock = Lock()


def shared_endpoint(agent: Agent, model: str, urls: Sequence[str], account: str) -> Endpoint:
    """`account` is a digest of the credentials. An agent's `owner` is an account by itself.

    An endpoint outlives its solvers, as a service's own counts do: for as long as its owner
    lives, or else while its key is among the recent ones.
    """
    prefix = "" if any(urls) else agent.service  # a URL says more
    key = prefix, agent.model_name, frozenset(urls), account, id(owner := agent.owner)
    with _lock:
        endpoint = _endpoints.setdefault(key, fresh := Endpoint(Replicas(model, urls)))
        if owner is None:
            _recent[key] = _recent.pop(key, endpoint)
            if len(_recent) > _KEYS_REMEMBERED:
                _recent.popitem(last=False)
        elif endpoint is fresh:
            with suppress(TypeError):  # some objects allow no weak reference
                finalize(owner, lambda _: None, endpoint)
    endpoint.limits.obey(agent)
    return endpoint


def forget_endpoints() -> None:
    """Solvers that are built from now on share nothing with earlier ones."""
    _endpoints.clear()
    _recent.clear()
