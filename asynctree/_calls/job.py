"""What passes down the call stack, and the one method that all its layers have."""

from dataclasses import dataclass, field
from typing import Any, Protocol

from ..errors import ProviderError
from .call import Call, Failure, Outcome
from .fix import Fix
from .meter import Exhausted, Meter
from .recording import Recording


@dataclass(eq=False, slots=True)
class Job:
    """Some samples of one call, and who pays for them."""

    call: Call
    description: dict[str, Any]
    """The model, the draw and the call as JSON. The keys are made from its digest."""
    keys: list[str]
    """One for each sample: `digest.index@endpoint`."""
    meter: Meter
    recording: Recording | None = None
    repeated: bool = False
    """Whether more calls will share the prompt's prefix."""
    room: int = 0
    """The length limit, if it is to be higher than the call's."""
    tried: list[str] = field(default_factory=list)
    """The replicas that have failed it."""
    fixes: list[Fix] = field(default_factory=list)
    """Changes to the profile that refusals of it suggest."""
    note: str | None = None
    """What its samples should tell the user."""

    @property
    def seed(self) -> int:
        """The first sample's. The others count up from it."""
        return int(self.keys[0][:7], 16) + _index(self.keys[0])

    def only(self, keys: list[str], room: int = 0) -> "Job":
        """A job for some of the samples that has not been sent yet."""
        shared = self.meter, self.recording, self.repeated
        return Job(self.call, self.description, keys, *shared, room)

    def describe(self, key: str) -> dict[str, Any]:
        return {**self.description, "draw": [*self.description["draw"], _index(key)]}


class Layer(Protocol):
    async def sample(self, job: Job) -> list[Outcome]:
        """Outcomes for the job's keys, in order.

        Below the cache, a layer may give fewer, or raise `ProviderError` or `Exhausted`.
        """
        ...


def as_failure(error: ProviderError | Exhausted) -> Failure:
    """The outcome of a sample for which a layer raised."""
    if isinstance(error, Exhausted):
        return Failure(error.limit)
    return Failure("error", str(error), error.fatal)


def _index(key: str) -> int:
    return int(key.partition("@")[0].partition(".")[2])
