"""Where an agent's requests go, and the credentials that go with them."""

import base64
import os
import re
from collections.abc import Mapping
from contextvars import ContextVar
from urllib.parse import parse_qsl, unquote, urlsplit

from asynctree import Agent, ConfigError
from asynctree._calls.agent import check_url, public_url
from asynctree._settings import digest

from .keys import Key
from .services import Service

_BASE64 = re.compile(r"base64,[\w+/=\\]*|[A-Za-z0-9+/=\\]{60,}")
_TOKEN = re.compile(r"(?<=Bearer )(?=\S*\d)[\w.~+/=-]{8,}|\beyJ[\w.-]{16,}")  # or a JWT
_SECRET_HEADER = re.compile(r"auth|key|token|secret|cookie")
_CLIENT_SECRETS = "api_key", "auth_token", "access_token", "aws_session_token"
_MAX_SCRUBBED = 4000

_signed: ContextVar[dict[str, str]] = ContextVar("signed")
"""The headers of this task's request. An SDK must not carry them, as it would log them."""


class Access:
    def __init__(self, agent: Agent, service: Service) -> None:
        self._agent = agent
        self._service = service
        if agent.client is not None:
            url = str(getattr(agent.client, "base_url", ""))
        else:
            url = agent.base_url[0] if agent.base_url else self._default_url()
        parts = urlsplit(url)
        self.url = public_url(url)
        self.is_secure = not self.url.lower().startswith("http:")
        self.query = dict(parse_qsl(parts.query))
        self._host = re.escape(parts.hostname or "localhost")
        self._password = unquote(parts.password or "")
        self._headers = {
            name.lower(): value.get_secret_value().strip() for name, value in agent.headers.items()
        }
        if parts.username or parts.password:  # in the URL, they would be logged
            login = base64.b64encode(f"{unquote(parts.username or '')}:{self._password}".encode())
            self._headers.setdefault("authorization", f"Basic {login.decode()}")
        self.key = Key(agent, service, self._needs_key)

    @property
    def is_sdk_account(self) -> bool:
        """Whether the SDK's own variables, such as OPENAI_ORG_ID, are meant for this endpoint."""
        elsewhere = self._agent.base_url and self.key.variable != self._service.key_env
        return self._service.owns_sdk and not elsewhere and self._agent.api_key is None

    @property
    def account(self) -> str:
        """A digest of the credentials, since a service's limits belong to them."""
        signed = [self._headers.get(name) for name in ("authorization", self._service.key_header)]
        return digest(self.key.stored, signed, self.query.get("key"))

    @property
    def headers(self) -> dict[str, str]:
        """What `sign` got."""
        return _signed.get()

    async def sign(self) -> None:
        """Get the headers for the request that this task is about to send."""
        service, key = self._service, await self.key.read()
        name = (callable(self._agent.api_key) and service.token_header) or service.key_header
        signed = {name: f"Bearer {key}" if name == "authorization" else key} if key else {}
        _signed.set(signed | self._headers)

    def scrub(self, text: str, sent: Mapping[str, str]) -> str:
        """Servers echo requests. Keep keys, base64, addresses and terminal codes out of errors."""
        values = [*self.headers.values(), *self.query.values(), self._password]
        values += [value for name, value in sent.items() if _SECRET_HEADER.search(name)]
        held = (getattr(self._agent.client, name, None) for name in _CLIENT_SECRETS)
        values += [value for value in held if isinstance(value, str)]
        secrets = {*values, *(value.rpartition(" ")[2] for value in values)}
        for secret in sorted(secrets, key=len, reverse=True):
            text = text.replace(secret, "[secret]") if len(secret) > 3 else text
        text = _TOKEN.sub("[secret]", _BASE64.sub("[data]", text)[:_MAX_SCRUBBED])
        address = rf"(?i)(?<![\w.-])\[?(?:{self._host}|\d{{1,3}}(?:\.\d{{1,3}}){{3}})\]?(?::\d+)?"
        text = re.sub(rf"{address}(?![\w-])", "[host]", text)
        return " ".join("".join(char if char.isprintable() else " " for char in text).split())

    @property
    def _needs_key(self) -> bool:
        service = self._service
        signed = self._headers.keys() & {service.key_header, "authorization"}
        elsewhere = service.imitated and self.url != service.url
        return service.needs_key and not (signed or elsewhere)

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
