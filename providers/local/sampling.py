"""Choose tokens for one sample, from its own seed, keeping the model's raw log-probabilities."""

from collections.abc import Callable, Sequence
from typing import Any, Literal

import torch

from asynctree import Completion, Request

_SHORTLIST = 256


class Draft:
    """A sample as it is written."""

    def __init__(self, request: Request, index: int, tokenizer: Any, ends: set[int]) -> None:
        self.tokens: list[int] = []
        self.finish: Literal["stop", "length"] | None = None
        self._request = request
        self._tokenizer = tokenizer
        self._ends = ends
        self._random = torch.Generator().manual_seed((request.seed or 0) + index)
        self._logprob = 0.0
        self._first: list[tuple[str, float]] | None = None

    def choose(self, logits: torch.Tensor) -> None:
        request, logprobs = self._request, logits.log_softmax(-1)
        if request.logprobs and not self.tokens:
            top = logprobs.topk(request.logprobs)
            pairs = zip(top.indices.tolist(), top.values.tolist(), strict=True)
            self._first = [(self._tokenizer.decode([id]), logprob) for id, logprob in pairs]
        token = self._sample(logprobs) if request.temperature != 0 else int(logprobs.argmax())
        self.tokens.append(token)
        self._logprob += float(logprobs[token])
        recent = self._tokenizer.decode(self.tokens[-32:]) if request.stop else ""
        if token in self._ends or any(stop in recent for stop in request.stop):
            self.finish = "stop"
        elif len(self.tokens) >= request.max_tokens:
            self.finish = "length"

    def completion(self) -> Completion:
        text: str = self._tokenizer.decode(self.tokens, skip_special_tokens=True)
        for stop in self._request.stop:
            text = text.partition(stop)[0]
        logprob = self._logprob if self._request.logprobs else None
        return Completion(text, self.finish or "length", logprob, self._first)

    def _sample(self, logprobs: torch.Tensor) -> int:
        odds = (logprobs / (self._request.temperature or 1)).softmax(-1)
        top_p = self._request.top_p or 1
        top, ids = odds.topk(min(_SHORTLIST, len(odds)))
        if top.sum() < top_p - 1e-4:  # rarely, the nucleus is wider and needs the full sort
            top, ids = odds.sort(descending=True)
        top[top.cumsum(0) - top >= top_p] = 0
        return int(ids[torch.multinomial(top, 1, generator=self._random)])


class PlainSampler:
    """Lets drafts choose the tokens inside `generate`, so that both paths sample alike."""

    def __init__(self, drafts: Sequence[Draft], abandoned: Callable[[], bool]) -> None:
        self._drafts = drafts
        self._abandoned = abandoned

    def __call__(self, input_ids: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        forced = torch.full_like(scores, -torch.inf)
        for row, draft in enumerate(self._drafts):
            if not draft.finish:
                draft.choose(scores[row].float().cpu())
            forced[row, draft.tokens[-1]] = 0
        return forced

    def finished(self, input_ids: torch.Tensor, *_: Any, **__: Any) -> torch.Tensor:
        done = [bool(draft.finish) or self._abandoned() for draft in self._drafts]
        return torch.tensor(done, device=input_ids.device)
