"""What a search spent, and why it stopped."""

from typing import Literal

from pydantic import BaseModel, ConfigDict

Limit = Literal["samples", "tokens", "requests", "usd", "seconds"]
StopReason = Literal["finished", "confident", "solved", "stopped", "unreadable", "error"] | Limit


class Spend(BaseModel):
    """What some model calls took.

    Attributes:
        requests: Requests to models.
        input_tokens: Tokens of prompts and images.
        output_tokens: Tokens of replies, thinking included.
        cost: In US dollars. None when a model's price is unknown.
        seconds: Time on the clock.
    """

    model_config = ConfigDict(defer_build=True)

    requests: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float | None = None
    seconds: float = 0


class Usage(Spend):
    """What was really sent, retries included. Only this differs between a run and its replay.

    Attributes:
        samples: Replies that the search used, wherever they came from.
        cached: Samples served by the cache, or by an equal call in flight.
        cached_input_tokens: Input tokens that the provider read from its own prompt cache.
        estimated: The part of the above that is for requests whose bill never came, at their worst
            case.
        full: What the run would have taken with an empty cache and no retries.
    """

    samples: int = 0
    cached: int = 0
    cached_input_tokens: int = 0
    estimated: Spend | None = None
    full: Spend | None = None
