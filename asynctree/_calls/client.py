"""One agent's whole call stack, and the names under which its samples are recorded."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from difflib import get_close_matches
from importlib.metadata import EntryPoint, entry_points
from typing import Any

from .._provider import Profile, Provider
from .._settings import digest
from ..errors import ConfigError
from .adapt import Model
from .agent import Agent, public_url
from .layers import Sender
from .replicas import Replica

# Overrides that change how a call is sent, but not what comes back.
_TRANSPORT_ONLY = {"n", "length_field", "cache_from", "per_image", "priced_as"}


@dataclass(frozen=True)
class Backend:
    model: Model
    providers: list[Provider]
    identity: dict[str, Any]
    """Whatever in the agent's settings can change a reply, apart from the endpoint."""
    endpoint: str
    """A digest of where it is served, equal for all replicas."""
    urls: list[str]
    """The same for a person, without credentials."""
    concurrency: int

    async def aclose(self) -> None:
        for provider in self.providers:
            if close := getattr(provider, "aclose", None):
                await close()


def build_backend(agent: Agent) -> Backend:
    """Assemble the stack. No SDK, key or weights are touched until a request is sent."""
    providers = _providers(agent)
    first = providers[0]
    own_name = agent.model if isinstance(agent.model, str) else getattr(first, "name", None)
    name = own_name or type(first).__name__
    overrides = dict(agent.profile)
    profile = getattr(first, "profile", Profile()).model_copy(update=overrides)
    urls = [public_url(url) for url in agent.base_url or [getattr(first, "endpoint", None) or ""]]
    replicas = [Replica(one, f"{name} {url}") for one, url in zip(providers, urls, strict=False)]
    identity = {
        "model": name,
        "cache_id": agent.cache_id,
        "extra_body": agent.extra_body and digest(agent.extra_body),  # it may hold a secret
        "options": agent.options and digest(agent.options),
        "profile": {k: overrides[k] for k in sorted(overrides.keys() - _TRANSPORT_ONLY)},
    }
    return Backend(
        Model(name, Sender(agent, replicas, profile), profile),
        providers,
        {field: value for field, value in identity.items() if value},
        digest(agent.cache_id or sorted(urls)),
        list(filter(None, urls)),
        agent.max_concurrency,
    )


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
