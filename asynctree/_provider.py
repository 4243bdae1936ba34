"""The seam to the outside world: an adapter turns one `Request` into one `Reply`."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any, Literal, NamedTuple, Protocol, Self, runtime_checkable

from pydantic import Field, NonNegativeInt, PositiveInt

from ._settings import Settings
from .errors import ProviderError
from .images import Picture

Finish = Literal["stop", "length", "refusal", "broken"]


class Profile(Settings):
    """What a model and its service can do. Wrong guesses are corrected from their replies.

    Attributes:
        n: The most samples in one request.
        logprobs: The most alternatives listed for a token, or 0 if there are no logprobs.
        length_field: The name of the length limit in a request's body.
        sampling: Which of the sampling settings it takes.
        stop: Whether it takes stop strings.
        prefill: Whether it goes on from a reply that is started for it.
        json_schema: Whether a reply can be held to a JSON Schema.
        max_reply_tokens: The highest length limit. A reply that is cut off gets more room, up to
            this.
        verdict_tokens: The length limit when only the first token matters.
        thinking: Whether the model reasons before it replies.
        thinking_tokens: Room for that reasoning, added to the length limit.
        thinking_off: Body fields that turn reasoning off: sent with verdicts, and always if not
            `thinking`.
        sampling_while_thinking: Whether temperature, top_p and logprobs are allowed while it
            reasons.
        reasons: Whether it writes out its reasoning when asked. If not, `auto` does not ask.
        resolution: The longest side that it sees, in pixels, after its service has scaled an image
            down.
        patches: The most squares of 28 pixels that it sees of an image, where that is a limit too.
        max_side: The most pixels along an image's longer side.
        max_image_bytes: As base64.
        max_images: The most images in one request.
        native_tools: Whether tools are offered in the API's own field. If not, the model writes
            calls as text.
        box_scale: How it gives a place on an image: from 0 to this number, or in the pixels that it
            sees.
        y_first: Whether it gives y before x.
        responses: When OpenAI's Responses API takes the place of Chat Completions.
        cache_from: Mark prefixes of at least this many tokens for the service's prompt cache.
        per_image: The most requests for one image that run at once.
        priced_as: The service's name in genai-prices.
    """

    n: PositiveInt = 1
    logprobs: NonNegativeInt = 20
    length_field: Literal["max_tokens", "max_completion_tokens"] = "max_tokens"
    sampling: tuple[Literal["temperature", "top_p", "seed"], ...] = ("temperature", "top_p", "seed")
    stop: bool = True
    prefill: bool = False
    json_schema: bool = False
    max_reply_tokens: PositiveInt = 16384
    verdict_tokens: PositiveInt = 1

    thinking: bool = False
    thinking_tokens: PositiveInt = 8192
    thinking_off: dict[str, Any] = Field(default_factory=dict)
    sampling_while_thinking: bool = True

    reasons: bool = True
    resolution: int = Field(default=2048, ge=32)
    patches: PositiveInt | None = None
    max_side: int = Field(default=8000, ge=32)
    max_image_bytes: int = Field(default=10 * 2**20, ge=10_000)
    max_images: PositiveInt = 20

    native_tools: bool = False
    box_scale: PositiveInt | Literal["pixels"] = 100
    y_first: bool = False
    responses: Literal["never", "for_tools", "always"] = "never"

    cache_from: PositiveInt | None = None
    per_image: PositiveInt | None = None
    priced_as: str | None = None


@dataclass(frozen=True)
class Message:
    """One turn of a conversation.

    Attributes:
        role: Who speaks.
        parts: Text and pictures, in order.
        turn: For a reply with native tool calls: their ids as `calls`, and `Completion.turn` as
            `said`.
    """

    role: Literal["user", "assistant"]
    parts: tuple[str | Picture, ...]
    turn: dict[str, Any] | None = field(default=None, repr=False, compare=False)

    @property
    def text(self) -> str:
        return "".join(part for part in self.parts if isinstance(part, str))

    @property
    def subject(self) -> list[Picture]:
        """The last pictures that stand together. In a first message, earlier ones are examples."""
        runs = [list(run) for _, run in groupby(self.parts, lambda part: isinstance(part, str))]
        pictures = ([part for part in run if isinstance(part, Picture)] for run in reversed(runs))
        return next(filter(None, pictures), [])


@dataclass(frozen=True)
class Request:
    """One call. It holds only what `profile` allows, so send every field that is set.

    Attributes:
        messages: The conversation.
        max_tokens: The length limit of each sample.
        n: How many samples.
        temperature: 0 is greedy.
        top_p: The share of probability to sample from.
        seed: Sample i should use `seed + i`.
        stop: Strings that end a sample.
        prefill: The start of the reply, for the model to continue.
        schema: A JSON Schema that the reply must follow.
        logprobs: Report each token's log-probability, and this many alternatives for the first
            token.
        body: More fields for the request's body.
        shared: How many parts of the first message other requests share, if a prompt cache would
            pay.
        profile: What the model is thought to support.
        tools: Each has a `name`, a `description` and `parameters`. Only with
            `profile.native_tools`.
        may_call: If not, the tools are there only because earlier turns called them.
    """

    messages: tuple[Message, ...]
    max_tokens: int
    n: int = 1
    temperature: float | None = None
    top_p: float | None = None
    seed: int | None = None
    stop: tuple[str, ...] = ()
    prefill: str = ""
    schema: dict[str, Any] | None = None
    logprobs: int = 0
    body: dict[str, Any] = field(default_factory=dict)
    shared: int | None = None
    profile: Profile = field(default_factory=Profile)
    tools: tuple[dict[str, Any], ...] = ()
    may_call: bool = True

    @property
    def text(self) -> str:
        """All of the prompt's text."""
        return "\n\n".join(message.text for message in self.messages)

    @property
    def pictures(self) -> list[Picture]:
        return [part for one in self.messages for part in one.parts if isinstance(part, Picture)]


class ToolCall(NamedTuple):
    id: str
    name: str
    arguments: str
    """As JSON."""


@dataclass(frozen=True)
class Completion:
    """One sample, as the service gave it.

    Attributes:
        text: What the model wrote.
        finish: Only a reply that came to its own `stop` can vote. `broken` is any end but the
            others.
        logprob: The sum over all its tokens.
        first_token: The likeliest first tokens and their log-probabilities.
        thought: Whether the service reported reasoning apart from the text.
        reasoning: That reasoning, if it was given. Some servers file the reply itself there.
        calls: The tools that it called natively.
        turn: With `calls`, the reply as JSON data in the form that the service wants back.
    """

    text: str
    finish: Finish = "stop"
    logprob: float | None = None
    first_token: Sequence[tuple[str, float | None]] | None = None
    thought: bool = False
    reasoning: str = ""
    calls: Sequence[ToolCall] = ()
    turn: Any = field(default=None, repr=False)

    @classmethod
    def scoring(cls, score: float) -> Self:
        """A reward model's reply: a verdict whose Yes has the probability `score`, from 0 to 1."""
        if not 0 <= score <= 1:
            raise ProviderError(f"a reward must be from 0 to 1, not {score!r}")
        odds = {"Yes": score, "No": 1 - score}
        first_token = [(word, math.log(max(p, 1e-300))) for word, p in odds.items()]
        word = "Yes" if score >= 0.5 else "No"
        return cls(f"{word} {odds[word]:.6f}", first_token=first_token)


@dataclass(frozen=True)
class Reply:
    """Up to `n` completions. Token counts are estimated where they are None.

    Attributes:
        completions: The samples.
        input_tokens: All of them, cached or not.
        output_tokens: Over all the samples, thinking included.
        cached_tokens: Input tokens read from the service's prompt cache.
        cache_write_tokens: Input tokens written to it.
        cost: In US dollars, where the service says what it charged.
    """

    completions: Sequence[Completion]
    input_tokens: int | None = None
    output_tokens: int | None = None
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    cost: float | None = None

    @property
    def tokens(self) -> int:
        return (self.input_tokens or 0) + (self.output_tokens or 0)


class SendAgain(ProviderError):
    """The adapter will write this request in another way. It counts as sent, and uses no retry."""


@runtime_checkable
class Provider(Protocol):
    """An adapter. It may also have a `profile`, a `name`, an `endpoint` and an `aclose()`."""

    async def complete(self, request: Request) -> Reply:
        """Send the request once. Raise `ProviderError` if it fails."""
        ...
