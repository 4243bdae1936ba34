"""A model that compares an answer with its label, where no rule can."""

from .._calls.agent import Agent
from .._calls.call import Call, Failure
from .._calls.client import ModelClient
from .._calls.meter import COUNTED, Exhausted, Meter
from .._calls.recording import Recording
from .._provider import Message
from ..errors import ProviderError
from .items import Item

_PROMPT = (
    "Grade an answer to a question about an image that you cannot see. {guidance}\n\n"
    "Question: {question}\nReference answer: {gold}\nAnswer to grade: {answer}\n\n"
    "Does the answer to grade agree with the reference? Reply Yes or No."
)
_MAX_TOKENS = 16


class Grader:
    """Its calls are cached, so an answer that several strategies give is graded once."""

    def __init__(self, agent: Agent, guidance: str, recording: Recording | None) -> None:
        self.client = ModelClient(agent)
        self._guidance = guidance
        self._recording = recording

    async def accepts(self, item: Item, answer: str, meter: Meter) -> bool:
        """Raises `Exhausted` if the meter has no room for the call."""
        fields = {"question": item.question, "gold": item.gold, "answer": answer}
        message = Message("user", (_PROMPT.format(guidance=self._guidance, **fields),))
        call = Call((message,), _MAX_TOKENS, verdict="stated")
        job = self.client.job(call, ["grader"], 1, meter, recording=self._recording)
        (verdict,) = await self.client.sample(job)
        if isinstance(verdict, Failure):
            if verdict.reason in COUNTED:
                raise Exhausted(verdict.reason)
            raise ProviderError(f"The grader failed: {verdict.message}")
        if verdict.yes is None or verdict.no is None:
            raise ProviderError("The grader said neither Yes nor No.")
        return verdict.yes > verdict.no
