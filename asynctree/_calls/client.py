"""A model's live client: its call stack, and the names under which its samples are recorded."""

import copy
import functools
from collections.abc import Callable, Sequence
from difflib import get_close_matches
from importlib.metadata import EntryPoint, entry_points
from typing import Any, Self

from .._provider import Profile, Provider
from .._settings import digest
from ..errors import ConfigError
from .adapt import Fitter
from .agent import Agent, public_url
from .cache import SampleCache
from .call import Call
from .endpoints import shared_endpoint
from .job import Job
from .layers import MoreRoom, Retry, Send
from .meter import Meter

# Overrides that change how a call is sent, but not what comes back.
_TRANSPORT_ONLY = {"n", "length_field", "cache_from", "per_image", "priced_as"}


class ModelClient:
    """One configured model, ready to be asked. It loads no SDK, key or weights until then.

    Args:
        agent: Its settings.
        role: Its place in the config, which is part of every draw's identity.

    Attributes:
        name: How results name it.
        identity: Whatever in its settings can change a reply, apart from the endpoint.
        endpoint: A digest of where it is served, equal for all replicas.
        urls: The same for a person, without credentials.
    """

    def __init__(self, agent: Agent, role: str = "agent0") -> None:
        self._providers = _providers(agent)
        first = self._providers[0]
        own_name = agent.model if isinstance(agent.model, str) else getattr(first, "name", None)
        model = own_name or type(first).__name__
        urls = [public_url(url) for url in agent.base_url or [getattr(first, "endpoint", "") or ""]]
        self.role = role
        self.name = agent.name or model
        self.identity = _identity(agent, model)
        self.endpoint = digest(agent.cache_id or sorted(urls))
        self.urls = list(filter(None, urls))

        profile = getattr(first, "profile", Profile()).model_copy(update=dict(agent.profile))
        self.profile = profile  # as configured: what a replay knows too
        self.fitter = Fitter(model, profile)
        providers = dict(zip(_distinct(urls), self._providers, strict=False))
        shared = shared_endpoint(agent, model, list(providers), getattr(first, "account", ""))
        send = Send(agent, shared, providers, self.fitter)
        retry = Retry(send, agent)
        below = retry if agent.length_limit else MoreRoom(retry, self.fitter)
        # A function or a client may pick its key by who is asking.
        private = callable(agent.api_key) or agent.client is not None
        cache = SampleCache(below, self.fitter.per_request, agent.max_concurrency, private)
        self.sample = cache.sample
        self.price = send.price

    def job(
        self, call: Call, draw: Sequence[int | str], n: int, meter: Meter, **options: Any
    ) -> Job:
        """A job for `n` samples of a call, at the place in a search that `draw` names."""
        description = {**self.identity, "draw": list(draw), **call.describe()}
        stem = digest(description)
        keys = [f"{stem}.{index}@{self.endpoint}" for index in range(n)]
        return Job(call, description, keys, meter, **options)

    def in_role(self, role: str, name: str) -> Self:
        """The same stack, for another place in the config."""
        other = copy.copy(self)
        other.role, other.name = role, name
        return other

    async def aclose(self) -> None:
        for provider in self._providers:
            if close := getattr(provider, "aclose", None):
                await close()


def _identity(agent: Agent, model: str) -> dict[str, Any]:
    overrides = dict(agent.profile)
    identity = {
        "model": model,
        "cache_id": agent.cache_id,
        "extra_body": agent.extra_body and digest(agent.extra_body),  # it may hold a secret
        "options": agent.options and digest(agent.options),
        "profile": {name: overrides[name] for name in sorted(overrides.keys() - _TRANSPORT_ONLY)},
    }
    return {field: value for field, value in identity.items() if value}


def _distinct(urls: list[str]) -> list[str]:
    """Replicas may differ only in their queries or passwords, which are left out."""
    return [url + "#" * urls[:index].count(url) for index, url in enumerate(urls)]


def _providers(agent: Agent) -> list[Provider]:
    if not isinstance(agent.model, str):
        return [agent.model]
    known = _registered()
    if agent.service not in known:
        close = get_close_matches(agent.service, known, 1)
        hint = f"Did you mean {close[0]}?" if close else 'Write the model as "provider:name".'
        raise ConfigError(
            f"Unknown provider in {agent.model!r}. {hint} Providers: {', '.join(sorted(known))}."
        )
    make: Callable[[Agent], Provider] = known[agent.service].load()
    return [make(replica) for replica in agent.replicas()]


@functools.cache
def _registered() -> dict[str, EntryPoint]:
    return {point.name: point for point in entry_points(group="asynctree.providers")}
