"""Compute each token of a search once.

All the text that follows one image forms a tree of tokens. A forward pass takes the tree's new
tokens as one sequence, with a mask that lets each see only its ancestors. Prompts and samples
therefore share whatever they have in common, with no padding and no copy of the image's state.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import torch
from transformers import DynamicCache
from transformers.cache_utils import DynamicLayer

_CHUNK = 256  # tokens in one pass: longer ones spend more on masked attention than they save


@dataclass(eq=False, slots=True)
class Token:
    id: int
    parent: "Token | None"
    depth: int
    state: torch.Tensor | None = None
    """Its keys and values: [layer, 2, heads, width]."""
    children: dict[int, "Token"] = field(default_factory=dict)

    def path(self) -> list["Token"]:
        token, path = self, []
        while token.parent:
            path.append(token)
            token = token.parent
        return path[::-1]


class Prefix:
    """The state of a prompt through its last image, and the tree of the text seen after it."""

    def __init__(self, state: torch.Tensor, shift: int) -> None:
        self.state = state
        """[tokens, layer, 2, heads, width]"""
        self.head = len(state)
        self.start = self.head + shift
        """The position of the first token after the head."""
        self.root = Token(-1, None, 0)
        self._stored = 0
        self._used = False

    @classmethod
    def encode(cls, model: Any, inputs: Any, tail: int) -> "Prefix | None":
        """Run the model on all but the last `tail` tokens. None if its state cannot be shared."""
        layers = DynamicCache(config=model.config).layers
        crossed = getattr(model.config.get_text_config(), "cross_attention_layers", None)
        if crossed or any(type(layer) is not DynamicLayer for layer in layers):
            return None
        shape = inputs["input_ids"].shape
        head = dict(inputs)
        for name, value in inputs.items():
            if getattr(value, "shape", None) == shape:  # it has one entry for each token
                head[name] = value[:, :-tail]
        if hasattr(model.base_model, "rope_deltas"):
            model.base_model.rope_deltas = None
        cache = model(**head, use_cache=True, logits_to_keep=1).cache
        # Qwen's image tokens take up fewer positions than there are tokens.
        shift = getattr(model.base_model, "rope_deltas", None)
        return cls(_read(cache, 0), 0 if shift is None else int(shift))

    @property
    def bytes(self) -> int:
        return (self.head + self._stored) * self.state[0].nbytes

    def extend(self, token: Token, ids: Sequence[int]) -> Token:
        for id in ids:
            if id not in token.children:
                token.children[id] = Token(id, token, token.depth + 1)
            token = token.children[id]
        return token

    def known(self, end: Token) -> int:
        """How many tokens of a prompt were computed for an earlier one."""
        head = self.head if self._used else 0
        return head + sum(token.state is not None for token in end.path())

    def forget_text(self) -> None:
        self.root, self._stored = Token(-1, None, 0), 0

    @contextmanager
    def batch(self, model: Any, prompts: Sequence[Token]) -> Iterator["Batch"]:
        """Afterwards only the prompts' tokens are kept: generated ones recur in another context."""
        batch = Batch(model, self, prompts)
        yield batch
        wanted = {token for end in prompts for token in end.path()}
        self._stored += batch.save(wanted)
        for token in wanted:
            token.children = {i: c for i, c in token.children.items() if c.state is not None}
        self._used = True


class Batch:
    """A model cache that holds the head and some of the tree's tokens, one to a column."""

    def __init__(self, model: Any, prefix: Prefix, prompts: Sequence[Token]) -> None:
        self._model = model
        self._prefix = prefix
        ancestors = dict.fromkeys(token for end in prompts for token in end.path()[:-1])
        states = {token: token.state for token in ancestors if token.state is not None}
        state = torch.cat([prefix.state, *(one[None] for one in states.values())])
        self._cache = DynamicCache(
            (layer[0][None], layer[1][None]) for layer in state.permute(1, 2, 3, 0, 4)
        )
        self._width = prefix.head
        self._column: dict[Token, int] = {}
        self._sees = {prefix.root: torch.arange(prefix.head)}
        self._place(list(states))

    def logits(self, tips: Sequence[Token]) -> dict[Token, torch.Tensor]:
        """The next token's logits after each tip."""
        todo: dict[Token, None] = {}
        for tip in tips:
            chain = [tip]
            while (parent := chain[-1].parent) and parent not in self._sees and parent not in todo:
                chain.append(parent)
            todo |= dict.fromkeys(reversed(chain))
        tokens, wanted = list(todo), set(tips)
        found: dict[Token, torch.Tensor] = {}
        for start in range(0, len(tokens), _CHUNK):
            found |= self._forward(tokens[start : start + _CHUNK], wanted)
        return found

    def save(self, tokens: set[Token]) -> int:
        new = [token for token in tokens if token.state is None and token in self._column]
        if new:
            columns = torch.tensor([self._column[token] for token in new])
            for token, state in zip(new, _read(self._cache, columns), strict=True):
                token.state = state
        return len(new)

    def _forward(self, tokens: list[Token], wanted: set[Token]) -> dict[Token, torch.Tensor]:
        self._place(tokens)
        dtype, device = self._model.dtype, self._model.device
        mask = torch.full((len(tokens), self._width), torch.finfo(dtype).min, dtype=dtype)
        for row, token in enumerate(tokens):
            mask[row, self._sees[token]] = 0
        rows = [row for row, token in enumerate(tokens) if token in wanted]
        positions = [self._prefix.start + token.depth - 1 for token in tokens]
        logits = self._model(
            input_ids=torch.tensor([[token.id for token in tokens]], device=device),
            position_ids=torch.tensor([positions], device=device),
            attention_mask=mask[None, None].to(device),
            cache=self._cache,
            logits_to_keep=torch.tensor(rows or [0], device=device),
        ).logits[0]
        return dict(zip((tokens[row] for row in rows), logits.float().cpu(), strict=False))

    def _place(self, tokens: list[Token]) -> None:
        """Give each token the next column, and note the columns that it may attend to."""
        for token in tokens:
            assert token.parent
            self._column[token] = self._width
            self._sees[token] = torch.cat([self._sees[token.parent], torch.tensor([self._width])])
            self._width += 1


def _read(cache: Any, columns: torch.Tensor | int) -> torch.Tensor:
    """Some columns of a cache, or all from one on, as [tokens, layer, 2, heads, width]."""
    index = slice(columns, None) if isinstance(columns, int) else columns
    layers = [torch.stack([one.keys[0][:, index], one.values[0][:, index]]) for one in cache.layers]
    return torch.stack(layers).permute(3, 0, 1, 2, 4).contiguous()
