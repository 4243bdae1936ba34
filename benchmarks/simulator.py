"""A simulated reasoner and verifier, for questions that no model here is large enough to settle.

Its assumptions, fixed before any strategy was tuned on it:

- A question takes four steps. Each is right with the question's own probability, drawn from a
  Beta distribution with the model's mean and a concentration of 6, so that some are hard.
- A wrong step is never repaired. It leads to one of three wrong answers, in the ratio 6:3:2, so
  that errors repeat and a majority can be wrong.
- Every step has eight wordings, so equal reasoning is seldom equal text.
- The verdict on correctness separates right from wrong chains with a given AUROC. Half of its
  noise is a bias for or against an answer, which asking again does not average out.
- The verdict on usefulness is noise. Tools, direct answers and a comparison of rival chains are
  as good as a chain, no better.
- An image is 1,000 tokens and a step 40. The ledger charges them: the samples of one call
  share a request, as with `n`, which pays for its whole prompt. Replies have no log-probabilities.
"""

import asyncio
import math
import random
import re
from dataclasses import dataclass
from functools import lru_cache
from hashlib import blake2b
from statistics import NormalDist

from asynctree import Agent, Budget, Picture, Profile, Prompts
from asynctree._answers import Reader
from asynctree._calls.call import SampleUsage
from asynctree._calls.meter import Meter
from asynctree.search import ModelClient, Run, Sample, Task, Team
from asynctree.search._session import Session
from asynctree.testing import FakeProvider

STEPS = 4
RIGHT = "100"
MODELS = {"weak": 0.75, "middling": 0.87, "strong": 0.95}
VERIFIERS = {"weak": 0.6, "middling": 0.75, "strong": 0.9}
IMAGE_TOKENS, STEP_TOKENS = 1000, 40

_PROMPTS = Prompts()
_AGENT = Agent(model=FakeProvider("", name="simulated"))
_NORMAL = NormalDist()
_STATE = re.compile(r"quantity (\d) is (\d)")


def question(number):
    return f"What is the total in puzzle {number}?"


@dataclass(frozen=True)
class World:
    model: str = "middling"
    verifier: str = "middling"
    separate_judge: bool = False

    def reply(self, prompt, rng):
        done, error = (0, 0) if prompt.endswith(_PROMPTS.compare) else _state(prompt)
        skill = _skill(self.model, _number(prompt))
        one_step = "Write step" in prompt[-30:]
        lines = []
        for step in range(done + 1, (done + 1 if one_step else STEPS) + 1):
            if not error and rng.random() > skill:
                error = rng.choices((1, 2, 3), (6, 3, 2))[0]
            lines.append(f"By route {rng.randrange(8)}, quantity {step} is {error}.")
        if not one_step:
            return "\n".join([*lines, f"The answer is 10{error}."])
        if step < STEPS:
            return f"Sub-question {step}: What is quantity {step}?\nAnswer {step}: {lines[0]}"
        final = f"Sub-question {step}: Now we can answer the question."
        return f"{final}\nAnswer {step}: {lines[0]} The answer is 10{error}."

    def verdict(self, prompt):
        if prompt.endswith(_PROMPTS.useful):
            return _sigmoid(1.5 + 0.3 * _noise(prompt))
        error = _state(prompt)[1]
        gap = math.sqrt(2) * _NORMAL.inv_cdf(VERIFIERS[self.verifier])
        noise = (_noise(prompt) + _noise(f"bias {_number(prompt)} {error}")) / math.sqrt(2)
        return _sigmoid((-gap if error else gap) / 2 + noise)

    def provider(self, latency=lambda: 0, name="simulated"):
        """The world as a model, behind the whole call stack."""

        async def after_latency(value):
            await asyncio.sleep(latency())
            return value

        return FakeProvider(
            lambda request: after_latency(self.reply(request.text, random.Random(request.seed))),
            verdicts=lambda request: after_latency(self.verdict(request.text)),
            name=name,
            profile=Profile(),
        )

    async def solve(self, strategy, number):
        """Whether a strategy is right, and its tokens. This skips the call stack, for speed."""
        task = Task((Picture("image", (1, 1)),), question(number), Reader(), _PROMPTS)
        session = Session(task, Meter(Budget()), None, number, repeated=True, on_event=None)
        client = ModelClient(_AGENT)
        client.sample = self._sample
        judges = [client.in_role("judge", "judge")] if self.separate_judge else []
        run = Run(session, Team([client], judges), lambda _: None)
        chosen = await strategy.search(run) or strategy.decide(run)
        tokens = session.full.input_tokens + session.full.output_tokens
        return bool(chosen) and chosen.winner.answer == RIGHT, tokens

    async def _sample(self, job):
        prompt = "".join(message.text for message in job.call.messages)
        tokens = IMAGE_TOKENS + STEP_TOKENS * prompt.count("By route")
        if job.call.verdict:
            yes = self.verdict(prompt)
            return [Sample("", yes=yes, no=1 - yes, method="logprobs", bill=SampleUsage(tokens, 1))]
        texts = [self.reply(prompt, random.Random(job.seed + i)) for i in range(len(job.keys))]
        bills = [
            SampleUsage(tokens, STEP_TOKENS * text.count("By route"), per_request=len(texts))
            for text in texts
        ]
        return [Sample(text, bill=bill) for text, bill in zip(texts, bills, strict=True)]


def _state(prompt):
    """How many steps are done, and which error they have led to, or 0."""
    found = _STATE.findall(prompt)
    return (int(found[-1][0]), int(found[-1][1])) if found else (0, 0)


def _number(prompt):
    return prompt.partition("puzzle ")[2].partition("?")[0]


@lru_cache(maxsize=64)
def _skill(model, number):
    mean = MODELS[model]
    return random.Random(f"skill {number}").betavariate(6 * mean, 6 * (1 - mean))


def _noise(text):
    """A standard normal value that depends only on the text."""
    return _NORMAL.inv_cdf(
        (int.from_bytes(blake2b(text.encode(), digest_size=4).digest()) + 0.5) / 2**32
    )


def _sigmoid(x):
    return 1 / (1 + math.exp(-x))
