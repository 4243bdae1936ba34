"""A reward model on vLLM's Pooling API. It scores a chain, and writes nothing."""

import math
from dataclasses import replace
from typing import Any

from pydantic import NonNegativeInt

from asynctree import (
    Agent,
    Completion,
    ConfigError,
    Message,
    Profile,
    ProviderError,
    Reply,
    Request,
)
from asynctree._settings import Settings

from .http import count
from .openai import OpenAICompatible


class Options(Settings):
    """The agent's `options`.

    Attributes:
        step_tag: What a process reward model wants after each step, such as `<extra_0>`.
        label: The class that means a good chain. Of two, it is the second by default.
        images: Whether the model takes images.
    """

    step_tag: str = ""
    label: NonNegativeInt | None = None
    images: bool = True


class VLLMReward(OpenAICompatible):
    def __init__(self, agent: Agent) -> None:
        if not agent.model_name:
            raise ConfigError(f'Name the model too, as in "{agent.service}:model-name".')
        self._options = Options(**agent.options)
        super().__init__(
            agent.model_copy(update={"model": f"vllm:{agent.model_name}", "options": {}})
        )
        self.profile = Profile()

    async def complete(self, request: Request) -> Reply:
        if [message.role for message in request.messages] != ["user", "assistant", "user"]:
            advice = "this model only scores chains, so make it the config's [reward_model]"
            raise ProviderError(advice, fatal=True, tokens=(0, 0))
        question, chain, _ = request.messages  # the last asks a chat model for its verdict
        if not self._options.images:
            question = Message("user", (question.text,))
        if tag := self._options.step_tag:  # one that the chain's author wrote would count too
            steps = (f"{step.replace(tag, '')}{tag}" for step in map(str, chain.parts))
            chain = Message("assistant", tuple(steps))
        return await super().complete(replace(request, messages=(question, chain)))

    def route(self, request: Request) -> tuple[str, dict[str, Any]]:
        return self.endpoint.removesuffix("/v1") + "/pooling", self.fields(request)

    def write(self, request: Request) -> dict[str, Any]:
        chat = super().write(request)
        # Which activation the server would apply depends on the model's config.
        return {"model": chat["model"], "messages": chat["messages"], "use_activation": False}

    def read(self, body: dict[str, Any]) -> Reply:
        logits, tokens = body["data"][0]["data"], count(body.get("usage"), "prompt_tokens")
        if logits and isinstance(logits[0], list):  # a row for each step, or for each token
            logits = logits[-1]
        label = self._options.label
        label = len(logits) - 1 if label is None and len(logits) <= 2 else label
        if label is None or not 0 <= label < len(logits):
            advice = "Set `options.label`" if logits else "Set `options.step_tag`"
            cause = (
                f"the server gave {len(logits)} scores for a chain. {advice}, or check the model"
            )
            raise ProviderError(cause, fatal=True, tokens=(tokens or 0, 0))
        return Reply([Completion.scoring(_probability(logits, label))], tokens, 0)


def _probability(logits: list[float], label: int) -> float:
    """The softmax. A lone logit stands against 0, which makes that the sigmoid."""
    rivals = logits if len(logits) > 1 else [*logits, 0]
    weights = [math.exp(logit - max(rivals)) for logit in rivals]
    return weights[label] / sum(weights)
