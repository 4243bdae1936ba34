"""Where an agent's key comes from: a variable, a string or a function."""

import inspect
import os
from collections.abc import Callable
from functools import partial

import anyio
from pydantic import SecretStr

from asynctree import Agent, ConfigError, ProviderError

from .services import Service


class Key:
    """It is read for each request, so that it can be rotated. A user's client has its own.

    Attributes:
        variable: The only one that is ever read: the service's, or the one that the agent names.
    """

    def __init__(self, agent: Agent, service: Service, needed: bool) -> None:
        self._agent = agent
        is_given = agent.api_key is not None or agent.client is not None
        self.variable = "" if is_given else agent.api_key_env or service.key_env or ""
        self._needed = bool(agent.api_key_env) or (needed and not is_given)

    @property
    def stored(self) -> str:
        """The key, unless a function gives it."""
        given = self._agent.api_key
        given = given.get_secret_value() if isinstance(given, SecretStr) else given
        return (given if isinstance(given, str) else os.environ.get(self.variable, "")).strip()

    @property
    def advice(self) -> str:
        """What to do when the server refuses the credentials."""
        if self._agent.client is not None:
            return "Check the API key or the other credentials of `client`"
        if self._agent.api_key is not None:
            return "Check the API key that `api_key` gives"
        if self.variable:
            return f"Check the API key in the environment variable {self._shown_variable}"
        return "Put the API key in an environment variable, and name that in `api_key_env`"

    async def read(self) -> str:
        agent = self._agent
        key = await _fetch(agent.api_key, agent.timeout) if callable(agent.api_key) else self.stored
        if self._needed and not key:
            shown = self._shown_variable
            raise ConfigError(f"{agent.model} needs a key. Set the environment variable {shown}.")
        if not (key.isascii() and key.isprintable()):
            raise ConfigError(f"The key for {agent.model} holds characters that no key has.")
        return key

    @property
    def _shown_variable(self) -> str:
        """A name in lower case may be the key itself."""
        return self.variable if self.variable.isupper() else "that `api_key_env` names"


async def _fetch(function: Callable[[], object], seconds: float) -> str:
    """Only the kind of an error is passed on, since its message may hold a secret."""
    in_thread = partial(anyio.to_thread.run_sync, function, abandon_on_cancel=True)
    try:
        with anyio.fail_after(seconds):
            key = function() if inspect.iscoroutinefunction(function) else await in_thread()
            key = await key if inspect.isawaitable(key) else key
    except Exception as error:
        problem = f"raised {type(error).__name__}"
    else:
        if isinstance(key, str) and key.strip():
            return key.strip()
        problem = "gave an empty key" if isinstance(key, str) else f"gave {type(key).__name__}"
    raise ProviderError(f"the `api_key` function {problem}", fatal=True, tokens=(0, 0))
