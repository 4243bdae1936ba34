"""What a search wants from a model, and what it gets, whatever the service can do."""

from dataclasses import dataclass, field
from typing import Any, Literal

from .._provider import Finish, Message
from .._usage import StopReason

Method = Literal["logprobs", "stated"]


@dataclass(frozen=True)
class Signature:
    """What it takes to offer a tool in a model's own terms."""

    name: str
    usage: str
    """Its line in the prompt."""
    does: str
    """Its description, where it is called natively."""
    arguments: dict[str, Any] = field(default_factory=dict)
    """A JSON Schema for each argument that is no place."""
    places: dict[str, str] = field(default_factory=dict)
    """The order of the numbers, for each argument that is one."""


@dataclass(frozen=True)
class Offer:
    """The tools that the last part of a call's first message lists."""

    tools: tuple[Signature, ...]
    complete: bool
    """Whether it lists no others. If it does, all are called as text."""
    open: bool
    """Whether this reply may call one."""


@dataclass(frozen=True)
class Call:
    """A prompt and its settings. Recordings are keyed on this, above any adapting to a server.

    Attributes:
        messages: The first message opens with the images and the text that all of a run's calls
            share.
        max_tokens: The first length limit of the reply.
        temperature: 0 is greedy.
        top_p: The share of probability to sample from.
        stop: Strings that end the reply, where the service takes them.
        prefill: A hint, like `stop`: the reply must be readable when the service takes neither.
        schema: A JSON Schema for the reply. It is a hint too, and takes the place of `prefill`.
        logprob: Also report how likely the reply was, where the service can.
        verdict: Read a Yes or No from the reply, by this method if possible.
        if_stated: Added to the prompt of a verdict that has to be stated.
        offer: It is no part of the key, since the prompt says the same.
    """

    messages: tuple[Message, ...]
    max_tokens: int
    temperature: float = 0
    top_p: float = 1
    stop: tuple[str, ...] = ()
    prefill: str = ""
    schema: dict[str, Any] | None = None
    logprob: bool = False
    verdict: Method | None = None
    if_stated: str = ""
    offer: Offer | None = None

    def describe(self) -> dict[str, Any]:
        """The call as readable JSON, with a key in place of each image."""
        prompt = [
            f"{message.role}: {part if isinstance(part, str) else f'<image {part.key}>'}"
            for message in self.messages
            for part in message.parts
        ]
        settings = {name: value for name, value in vars(self).items() if value}
        del settings["messages"]
        settings.pop("offer", None)
        numbers = {"temperature": float(self.temperature), "top_p": float(self.top_p)}
        return {"prompt": prompt, **settings, **numbers}


@dataclass(frozen=True)
class SampleUsage:
    """What a sample took when it was drawn. It is stored, so a replay is charged the same."""

    input_tokens: int = 0
    """For the whole prompt, which up to `per_request` samples share."""
    output_tokens: int = 0
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    per_request: int = 1
    seconds: float = 0
    cost: float | None = None
    """This sample's share of what the service said that it charged."""


@dataclass(frozen=True)
class Sample:
    """One reply from a model, without its thinking.

    Attributes:
        text: What the model wrote.
        finish: Why it ended.
        logprob: The log-probability of the whole reply, if it was asked for and given.
        yes: For a verdict, the probability of Yes. None if the model gave neither word.
        no: The probability of No.
        method: How the verdict was read.
        note: Something that the user should hear about this model.
        bill: The tokens and time that it took.
        turn: After a native tool call, the `Message.turn` that gives its thinking back to the
            service.
    """

    text: str
    finish: Finish = "stop"
    logprob: float | None = None
    yes: float | None = None
    no: float | None = None
    method: Method | None = None
    note: str | None = None
    bill: SampleUsage = field(default_factory=SampleUsage)
    turn: dict[str, Any] | None = field(default=None, repr=False)


@dataclass(frozen=True)
class Failure:
    """Why a sample never came: the provider's error, or a limit that stopped the run."""

    reason: StopReason
    message: str = ""
    fatal: bool = False
    cut_off: bool = False
    """Whether it had begun, and the limit left it no room to end."""


Outcome = Sample | Failure
