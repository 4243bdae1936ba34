"""Requests through the user's own SDK client, which is never closed or changed."""

import base64
import inspect
import json
import os
from collections.abc import Iterator
from contextlib import suppress
from operator import attrgetter
from typing import Any
from weakref import WeakKeyDictionary

import anyio
import httpx2

from asynctree import Agent, ConfigError, Picture, ProviderError

from .access import Access
from .body import IMAGE_DATA
from .services import Api
from .transport import CONNECT_SECONDS, Channel

# By path: whose `create` it is, and the fields that go as arguments, where wrappers look for them.
# The others go in `extra_body`, since `create` takes only those that its release knows.
_OPENAI_ARGUMENTS = "model", "temperature", "top_p", "tools", "tool_choice"
_LIMITS = "max_tokens", "max_completion_tokens"
_METHODS = {
    "/chat/completions": (
        "chat.completions",
        {*_OPENAI_ARGUMENTS, *_LIMITS, "messages", "n", "seed", "stop", "response_format"},
    ),
    "/responses": ("responses", {*_OPENAI_ARGUMENTS, "input", "max_output_tokens"}),
    "/v1/messages": (
        "messages",
        {"model", "messages", "max_tokens", "stop_sequences", "tools", "tool_choice"},
    ),
}

_first_used_in: WeakKeyDictionary[object, int] = WeakKeyDictionary()


class Borrowed(Channel):
    """Calls the public `create` of `agent.client`."""

    def __init__(self, api: Api, access: Access, agent: Agent) -> None:
        super().__init__(api, access)
        self._agent = agent
        self._resources: dict[str, tuple[Any, dict[str, Any]]] = {}

    async def send(
        self, url: str, fields: dict[str, Any], pictures: list[Picture]
    ) -> httpx2.Response:
        if (path := url.removeprefix(self._access.url)) not in _METHODS:
            raise ConfigError(f"No `client` speaks the API that {self._agent.model} is asked by.")
        name, arguments = _METHODS[path]
        _check_process(self._agent.client)
        resource = await self._resource(name)
        fields, headers = _with_images(fields, iter(pictures)), self._access.headers.items()
        try:
            pending = resource.create(
                **{field: value for field, value in fields.items() if field in arguments},
                extra_body={field: fields[field] for field in fields if field not in arguments},
                extra_headers={header: _Unlogged(value) for header, value in headers},
                timeout=httpx2.Timeout(self._agent.timeout, connect=CONNECT_SECONDS),
            )
            if not inspect.isawaitable(pending):
                raise ConfigError("`client` must be async, but its `create` gave no awaitable.")
            content = json.dumps(await pending, default=_as_sent)
        except json.JSONDecodeError as error:
            content = error.doc
        except (*self.errors, ConfigError):
            raise
        except Exception as error:
            raise _own_failure(error) from None
        return httpx2.Response(200, text=content, request=httpx2.Request("POST", url))

    async def _resource(self, name: str) -> Any:
        """Found again when the client changes, as it does when it is given a new key."""
        client = self._agent.client
        resource, settings = self._resources.get(name, (None, None))
        if settings != _own(client):
            resource = await anyio.to_thread.run_sync(self._find, name)  # it imports much
            self._resources[name] = resource, dict(_own(client))
        return resource

    def _find(self, name: str) -> Any:
        client, find = self._agent.client, attrgetter(name)
        try:
            resource = find(client)
        except AttributeError:
            raise ConfigError(
                f"{self._agent.model} needs a `client` of the {self._sdk.__name__} SDK, and "
                f"{type(client).__name__} has no `{name}.create`."
            ) from None
        if not hasattr(type(client), "with_options"):
            return resource
        options: dict[str, Any] = {"max_retries": 0}
        if hasattr(client, "open_telemetry") and "tracer_provider" not in client.open_telemetry:
            options["open_telemetry"] = False  # its span would count our span's tokens again
        try:
            copy = find(client.with_options(**options))
        except TypeError:  # a subclass with a constructor of its own
            return resource
        # The copy must not go round a wrapper that stands in for the client, or for its `create`.
        return copy if _wrapping(copy) == _wrapping(resource) else resource


class _Unlogged(str):
    """Text that the SDKs' debug logs, which print a request's options, do not show."""

    def __repr__(self) -> str:
        return "'[hidden]'"


def _check_process(client: object) -> None:
    """Two processes that share a connection can read each other's replies."""
    with suppress(TypeError):  # it takes no weak reference
        if _first_used_in.setdefault(client, os.getpid()) != os.getpid():
            raise ConfigError("This `client` was used before a fork. Build a new one in the child.")


def _own_failure(error: Exception) -> ProviderError:
    """As when it gets no token. Only the kind is passed on, since the message may hold a secret."""
    if isinstance(error, RuntimeError) and "loop" in str(error):
        advice = "Use each `client` on one event loop"
        return ProviderError(f"the connection broke ({error}). {advice}", retry=True)
    return ProviderError(f"the `client` raised {type(error).__name__}", fatal=True)


def _as_sent(model: Any) -> Any:
    return model.model_dump(by_alias=True, exclude_unset=True, warnings=False)


def _own(thing: object) -> dict[str, Any]:
    return getattr(thing, "__dict__", {})


def _wrapping(resource: object) -> tuple[type, bool]:
    return type(resource), "create" in _own(resource)


def _with_images(value: Any, pictures: Iterator[Picture]) -> Any:
    if isinstance(value, dict):
        return {name: _with_images(inner, pictures) for name, inner in value.items()}
    if isinstance(value, list | tuple):
        return [_with_images(inner, pictures) for inner in value]
    if isinstance(value, str) and IMAGE_DATA in value:
        return _Unlogged(value.replace(IMAGE_DATA, base64.b64encode(next(pictures).data).decode()))
    return value
