"""The seam to the outside world: an adapter turns one `Request` into one `Reply`."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol, runtime_checkable

from pydantic import Field, NonNegativeInt, PositiveInt

from ._settings import Settings
from .images import Picture

Finish = Literal["stop", "length", "refusal", "broken"]


class Profile(Settings):
    """What a model and its service can do. Wrong guesses are corrected from their replies."""

    n: PositiveInt = 1
    """The most samples in one request."""
    logprobs: NonNegativeInt = 20
    """The most alternatives listed for a token, or 0 if there are no logprobs."""
    length_field: Literal["max_tokens", "max_completion_tokens"] = "max_tokens"
    sampling: tuple[Literal["temperature", "top_p", "seed"], ...] = ("temperature", "top_p", "seed")
    stop: bool = True
    prefill: bool = False
    json_schema: bool = False
    """Whether a reply can be held to a JSON Schema."""
    max_reply_tokens: PositiveInt = 16384
    """The highest length limit. A reply that is cut off gets more room, up to this."""
    verdict_tokens: PositiveInt = 1
    """The length limit when only the first token matters."""

    thinking: bool = False
    """Whether the model reasons before it replies."""
    thinking_tokens: PositiveInt = 8192
    """Room for that reasoning, added to the length limit."""
    thinking_off: dict[str, Any] = Field(default_factory=dict)
    """Body fields that turn reasoning off: sent with verdicts, and always if not `thinking`."""
    sampling_while_thinking: bool = True
    """Whether temperature, top_p and logprobs are allowed while it reasons."""

    reasons: bool = True
    """Whether it writes out its reasoning when asked. If not, `auto` does not ask."""
    resolution: int = Field(default=2048, ge=32)
    """The longest side that it sees, in pixels, after its service has scaled an image down."""
    max_side: int = Field(default=8000, ge=32)
    max_image_bytes: int = Field(default=10 * 2**20, ge=10_000)
    """As base64."""
    max_images: PositiveInt = 20

    cache_from: PositiveInt | None = None
    """Mark prefixes of at least this many tokens for the service's prompt cache."""
    per_image: PositiveInt | None = None
    """The most requests for one image that run at once."""
    priced_as: str | None = None
    """The service's name in genai-prices."""


@dataclass(frozen=True)
class Message:
    role: Literal["user", "assistant"]
    parts: tuple[str | Picture, ...]

    @property
    def text(self) -> str:
        return "".join(part for part in self.parts if isinstance(part, str))


@dataclass(frozen=True)
class Request:
    """One call. It holds only what `profile` allows, so send every field that is set."""

    messages: tuple[Message, ...]
    max_tokens: int
    n: int = 1
    temperature: float | None = None
    top_p: float | None = None
    seed: int | None = None
    """Sample i should use `seed + i`."""
    stop: tuple[str, ...] = ()
    prefill: str = ""
    """The start of the reply, for the model to continue."""
    schema: dict[str, Any] | None = None
    """A JSON Schema that the reply must follow."""
    logprobs: int = 0
    """Report each token's log-probability, and this many alternatives for the first token."""
    body: dict[str, Any] = field(default_factory=dict)
    """More fields for the request's body."""
    shared: int | None = None
    """How many parts of the first message other requests share, if a prompt cache would pay."""
    profile: Profile = field(default_factory=Profile)

    @property
    def text(self) -> str:
        """All of the prompt's text."""
        return "\n\n".join(message.text for message in self.messages)

    @property
    def pictures(self) -> list[Picture]:
        return [part for one in self.messages for part in one.parts if isinstance(part, Picture)]


@dataclass(frozen=True)
class Completion:
    """One sample, as the service gave it."""

    text: str
    finish: Finish = "stop"
    """Only a reply that came to its own `stop` can vote. `broken` is any end but the others."""
    logprob: float | None = None
    """The sum over all its tokens."""
    first_token: Sequence[tuple[str, float | None]] | None = None
    """The likeliest first tokens and their log-probabilities."""
    thought: bool = False
    """Whether the service reported reasoning apart from the text."""
    reasoning: str = ""
    """That reasoning, if it was given. Some servers file the reply itself there."""


@dataclass(frozen=True)
class Reply:
    """Up to `n` completions. Token counts are estimated where they are None."""

    completions: Sequence[Completion]
    input_tokens: int | None = None
    """All of them, cached or not."""
    output_tokens: int | None = None
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    cost: float | None = None
    """In US dollars, where the service says what it charged."""

    @property
    def tokens(self) -> int:
        return (self.input_tokens or 0) + (self.output_tokens or 0)


@runtime_checkable
class Provider(Protocol):
    """An adapter. It may also have a `profile`, a `name`, an `endpoint` and an `aclose()`."""

    async def complete(self, request: Request) -> Reply:
        """Send the request once. Raise `ProviderError` if it fails."""
        ...
