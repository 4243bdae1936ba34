"""Settings for one model: where it is, how hard it may be driven, and what it costs."""

import inspect
import json
import re
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import Annotated, Any, Self, TypeAlias
from urllib.parse import urlsplit

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PlainValidator,
    PositiveFloat,
    PositiveInt,
    SecretStr,
    field_validator,
    model_validator,
)

from .._provider import Profile, Provider
from .._settings import Settings
from .prices import Price

ApiKey: TypeAlias = str | SecretStr | Callable[[], str | Awaitable[str]]


def _check_model(model: object) -> str | Provider:
    if isinstance(model, str):
        return model.strip()
    if isinstance(model, Provider) and not isinstance(model, type):
        return model
    raise ValueError('must be "provider:model", or an object with a `complete` method')


def _check_key(key: Any) -> Any:
    if key is None or callable(key):
        return key
    text = key.get_secret_value() if isinstance(key, SecretStr) else key
    if not (isinstance(text, str) and text.strip()):
        raise ValueError("must be a key that is not empty, or a function that gives one")
    return SecretStr(text.strip())


def _check_client(client: object) -> object:
    """What else it needs shows at its first request: looking it up here would load an SDK."""
    if isinstance(client, type | str | int | float | list | dict):
        raise ValueError("must be a client object of the openai or anthropic SDK")
    if hasattr(client, "__enter__") and not hasattr(client, "__aenter__"):
        raise ValueError("must be async, such as AsyncOpenAI or AsyncAnthropic")
    return client


def check_url(url: str) -> str:
    url = url.strip()
    with suppress(ValueError):  # its message would quote the URL, which may hold a password
        parts = urlsplit(url)
        plain = url.isprintable() and " " not in url
        if plain and parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return url
    raise ValueError("must start with http:// or https:// and name a host")


def public_url(url: str) -> str:
    """Without the parts that may hold credentials."""
    parts = urlsplit(url)
    return url and f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path.rstrip('/')}"


def _overrides(value: object) -> dict[str, Any]:
    if not isinstance(value, dict | Profile):
        raise ValueError("must be a table")
    return (Profile(**value) if isinstance(value, dict) else value).model_dump(exclude_unset=True)


def _urls(value: object) -> tuple[str, ...]:
    urls = [value] if isinstance(value, str) else value or []
    if not isinstance(urls, list | tuple) or not all(isinstance(url, str) for url in urls):
        raise ValueError("must be a URL or a list of URLs")
    return tuple(map(check_url, urls))


class Agent(Settings):
    """One model. Only `model` is needed.

    Attributes:
        model: `provider:model`, or your own adapter.
        name: How results name it.
        base_url: One URL, or several replicas of one model.
        api_key_env: The name of the environment variable that holds the key.
        api_key: The key itself, or a function that gives it for each request, sync or async.
        client: Your own async client of the openai or anthropic SDK, in place of a URL and a key.
        cache_id: Stands in for `base_url` in cache keys, for an endpoint that moves.
        max_concurrency: The most requests at once.
        requests_per_minute: A limit to keep to. Without one, the rate is learned from 429s.
        tokens_per_minute: The same for tokens.
        timeout: Seconds for one request.
        retries: Further tries after a failure. Waiting out a rate limit or a restart uses up none.
        backoff: The longest first wait between tries, in seconds. It doubles up to 32 times that.
        max_wait: The most seconds to wait out a rate limit or a restart in which nothing is
            answered.
        headers: Sent with every request.
        extra_body: Fields for every request's body. They win over asynctree's own.
        options: Settings of the adapter itself, such as the local model's `device`.
        profile: Fields of `Profile` that override the service's own.
        price: What its tokens cost, where genai-prices does not know.
    """

    model: Annotated[str | Provider, PlainValidator(_check_model)]
    name: str | None = None
    base_url: Annotated[Sequence[str], PlainValidator(_urls)] = Field(default=(), repr=False)
    api_key_env: str | None = Field(default=None, pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")
    api_key: Annotated[ApiKey | None, PlainValidator(_check_key)] = Field(
        default=None, repr=False, exclude=True
    )
    client: Annotated[Any, PlainValidator(_check_client)] = Field(
        default=None, repr=False, exclude=True
    )
    cache_id: str | None = None

    max_concurrency: PositiveInt = 64
    requests_per_minute: PositiveInt | None = None
    tokens_per_minute: PositiveInt | None = None
    timeout: PositiveFloat = 300
    retries: NonNegativeInt = 8
    backoff: NonNegativeFloat = 0.25
    max_wait: PositiveFloat = 180

    headers: dict[str, SecretStr] = Field(default_factory=dict)
    extra_body: dict[str, Any] = Field(default_factory=dict, repr=False)
    options: dict[str, Any] = Field(default_factory=dict)
    profile: Annotated[dict[str, Any] | Profile, PlainValidator(_overrides)] = Field(
        default_factory=dict
    )
    price: Price | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_model(cls, data: Any) -> Any:
        return {"model": data} if isinstance(data, str | Provider) else data

    @model_validator(mode="after")
    def _one_way_in(self) -> Self:
        ways = "client", "api_key", "api_key_env"
        given = [name for name in ways if getattr(self, name) is not None]
        given += ["base_url"] if self.base_url and self.client is not None else []
        if len(given) > 1:
            raise ValueError(f"`{given[0]}` takes the place of `{given[1]}`: give only one")
        if not isinstance(self.model, str) and {"client", "api_key"} & set(given):
            raise ValueError(f'`{given[0]}` needs a model that is written "provider:name"')
        return self

    @field_validator("extra_body")
    @classmethod
    def _leave_our_fields(cls, body: dict[str, Any]) -> dict[str, Any]:
        if taken := sorted(body.keys() & {"messages", "n", "stream"}):
            raise ValueError(f"cannot set {taken}")
        try:
            json.dumps(body)
        except TypeError:
            raise ValueError("must hold only what JSON can") from None
        return body

    @field_validator("headers")
    @classmethod
    def _sendable(cls, headers: dict[str, SecretStr]) -> dict[str, SecretStr]:
        for name, value in headers.items():
            line = f"{name}\0{value.get_secret_value()}"
            if not re.fullmatch(r"[\w.-]+\0[ -~]*", line, re.ASCII):
                raise ValueError("a name or a value holds characters that no header may")
        return headers

    def __eq__(self, other: object) -> bool:
        """Equal agents share an adapter, so two of the user's objects never count as equal."""
        if not isinstance(other, Agent):
            return NotImplemented
        return super().__eq__(other) and self.owner is other.owner

    @property
    def owner(self) -> object | None:
        """The user's object that holds the credentials, if we cannot see them."""
        if not isinstance(self.model, str):
            return self.model
        if inspect.ismethod(self.api_key):  # each look-up of a method makes a new one
            return self.api_key.__self__
        return self.api_key if callable(self.api_key) else self.client

    @property
    def service(self) -> str:
        return self.model.partition(":")[0] if isinstance(self.model, str) else ""

    @property
    def model_name(self) -> str:
        return self.model.partition(":")[2] if isinstance(self.model, str) else ""

    @property
    def length_limit(self) -> int | None:
        """The limit on a reply that `extra_body` sets, under any service's name for it."""
        options = self.extra_body.get("options")
        fields = {**self.extra_body, **(options if isinstance(options, dict) else {})}
        limits = map(fields.get, ("num_predict", "max_completion_tokens", "max_tokens"))
        return next((limit for limit in limits if isinstance(limit, int) and limit > 0), None)

    def replicas(self) -> list[Self]:
        """This agent once for each of its URLs."""
        return [self.model_copy(update={"base_url": (url,)}) for url in self.base_url] or [self]
