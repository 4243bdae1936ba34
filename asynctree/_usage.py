"""What a search spent, and why it stopped."""

from typing import Literal

from pydantic import BaseModel, ConfigDict

Limit = Literal["samples", "tokens", "requests", "usd", "seconds"]
StopReason = Literal["finished", "confident", "solved", "stopped", "unreadable", "error"] | Limit


class Spend(BaseModel):
    """What some model calls took."""

    model_config = ConfigDict(defer_build=True)

    requests: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float | None = None
    """In US dollars. None when a model's price is unknown."""
    seconds: float = 0


class Usage(Spend):
    """What was really sent, retries included. Only this differs between a run and its replay."""

    samples: int = 0
    """Replies that the search used, wherever they came from."""
    cached: int = 0
    """Samples served by the cache, or by an equal call in flight."""
    cached_input_tokens: int = 0
    """Input tokens that the provider read from its own prompt cache."""
    estimated: Spend | None = None
    """The part of the above that is for requests whose bill never came, at their worst case."""
    full: Spend | None = None
    """What the run would have taken with an empty cache and no retries."""
