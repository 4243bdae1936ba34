"""Where an agent's requests go, and the credentials that go with them."""

import base64
import os
import re
from urllib.parse import parse_qsl, unquote, urlsplit

from asynctree import Agent, ConfigError
from asynctree._calls.agent import check_url, public_url
from asynctree._settings import digest

from .services import Service

_BASE64 = re.compile(r"base64,[\w+/=\\]*|[A-Za-z0-9+/=\\]{60,}")
_MAX_SCRUBBED = 4000


class Access:
    def __init__(self, agent: Agent, service: Service) -> None:
        self._agent = agent
        self._service = service
        url = agent.base_url[0] if agent.base_url else self._default_url()
        parts = urlsplit(url)
        self.url = public_url(url)
        self.query = dict(parse_qsl(parts.query))
        self._host = re.escape(parts.hostname or "")
        self._password = unquote(parts.password or "")
        self._headers = {
            name.lower(): value.get_secret_value().strip() for name, value in agent.headers.items()
        }
        if parts.username or parts.password:  # in the URL, they would be logged
            login = base64.b64encode(f"{unquote(parts.username or '')}:{self._password}".encode())
            self._headers.setdefault("authorization", f"Basic {login.decode()}")

    @property
    def is_sdk_account(self) -> bool:
        """Whether the SDK's own variables, such as OPENAI_ORG_ID, are meant for this endpoint."""
        elsewhere = self._agent.base_url and self._variable != self._service.key_env
        return self._service.owns_sdk and not elsewhere

    @property
    def key_advice(self) -> str:
        """What to do when the server refuses the credentials."""
        if self._variable:
            return f"Check the API key in the environment variable {self._shown_variable}"
        return "Put the API key in an environment variable, and name that in `api_key_env`"

    @property
    def account(self) -> str:
        """A digest of the credentials, since a service's limits belong to them."""
        signed = [self._headers.get(name) for name in ("authorization", self._service.key_header)]
        return digest(os.environ.get(self._variable, "").strip(), signed, self.query.get("key"))

    def headers(self) -> dict[str, str]:
        """The key is read for each request, so that it can be rotated."""
        name, key = self._service.key_header, self._key()
        signed = {name: f"Bearer {key}" if name == "authorization" else key} if key else {}
        return signed | self._headers

    def scrub(self, text: str) -> str:
        """Servers echo requests. Keep keys, base64, addresses and terminal codes out of errors."""
        values = [*self.headers().values(), *self.query.values(), self._password]
        secrets = {*values, *(value.rpartition(" ")[2] for value in values)}
        for secret in sorted(secrets, key=len, reverse=True):
            text = text.replace(secret, "[secret]") if len(secret) > 3 else text
        text = _BASE64.sub("[data]", text)[:_MAX_SCRUBBED]
        address = rf"(?i)(?<![\w.-])\[?(?:{self._host}|\d{{1,3}}(?:\.\d{{1,3}}){{3}})\]?(?::\d+)?"
        text = re.sub(rf"{address}(?![\w-])", "[host]", text)
        return " ".join("".join(char if char.isprintable() else " " for char in text).split())

    @property
    def _variable(self) -> str:
        """Only the service's own variable, or the one that the agent names, is ever read."""
        return self._agent.api_key_env or self._service.key_env or ""

    @property
    def _shown_variable(self) -> str:
        """A name in lower case may be the key itself."""
        return self._variable if self._variable.isupper() else "that `api_key_env` names"

    @property
    def _needs_key(self) -> bool:
        service = self._service
        signed = self._headers.keys() & {service.key_header, "authorization"}
        elsewhere = service.imitated and self.url != service.url
        return service.needs_key and not (signed or elsewhere)

    def _key(self) -> str:
        agent, key = self._agent, os.environ.get(self._variable, "").strip()
        if not key and (agent.api_key_env or self._needs_key):
            shown = self._shown_variable
            raise ConfigError(f"{agent.model} needs a key. Set the environment variable {shown}.")
        if not (key.isascii() and key.isprintable()):
            raise ConfigError(f"The key for {agent.model} holds characters that no key has.")
        return key

    def _default_url(self) -> str:
        service = self._service
        if url := os.environ.get(service.url_env or ""):
            try:
                return check_url(url).rstrip("/").removesuffix(service.url_path) + service.url_path
            except ValueError as error:
                raise ConfigError(f"{service.url_env} {error}.") from None
        if not service.url:
            raise ConfigError(f"{self._agent.model} needs a `base_url` in its config.")
        return service.url
