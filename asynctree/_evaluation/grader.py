"""A model that compares an answer with its label, where no rule can."""

from typing import Any

from .._calls.agent import Agent
from .._calls.cache import Fetcher, Order
from .._calls.call import Call, Failure
from .._calls.client import build_backend
from .._calls.meter import Budget, Meter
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
        self.backend = build_backend(agent)
        self._guidance = guidance
        self._fetcher = Fetcher(recording)
        self._meter = Meter(Budget())

    async def accepts(self, item: Item, answer: str) -> bool:
        fields = {"question": item.question, "gold": item.gold, "answer": answer}
        message = Message("user", (_PROMPT.format(guidance=self._guidance, **fields),))
        call = Call((message,), _MAX_TOKENS, verdict="stated")
        order = Order(self.backend, call, ["grader"], 1, repeated=False)
        outcomes: dict[str, Any] = {}
        await self._fetcher.fetch(order, order.keys, self._meter, outcomes)
        (verdict,) = outcomes.values()
        if isinstance(verdict, Failure):
            raise ProviderError(f"The grader failed: {verdict.message}")
        if verdict.yes is None:
            raise ProviderError("The grader said neither Yes nor No.")
        return bool(verdict.yes > verdict.no)
