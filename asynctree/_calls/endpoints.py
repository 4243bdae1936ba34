"""What all the solvers of a process share about one model, at one place, under one key."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from threading import Lock
from weakref import WeakValueDictionary

from .agent import Agent
from .copies import Peers
from .limits import Limits
from .replicas import Replicas


@dataclass
class Endpoint:
    replicas: Replicas
    limits: Limits = field(default_factory=Limits)
    peers: Peers = field(default_factory=Peers)


_named: dict[Hashable, Endpoint] = {}  # these outlive solvers, as a service's own counts do
_adapters: WeakValueDictionary[Hashable, Endpoint] = WeakValueDictionary()
_lock = Lock()


def shared_endpoint(agent: Agent, model: str, urls: Sequence[str], account: str) -> Endpoint:
    """`account` is a digest of the credentials. An adapter object is an endpoint by itself."""
    place = frozenset(urls)
    with _lock:
        fresh = Endpoint(Replicas(model, urls))
        if isinstance(agent.model, str):
            name = agent.model_name if any(urls) else agent.model  # a URL says more than a prefix
            endpoint = _named.setdefault((name, place, account), fresh)
        else:
            endpoint = _adapters.setdefault((id(agent.model), place), fresh)
    endpoint.limits.obey(agent)
    return endpoint


def forget_endpoints() -> None:
    """Solvers that are built from now on share nothing with earlier ones."""
    _named.clear()
    _adapters.clear()
