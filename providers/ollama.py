"""Ollama's own API. Its copy of Chat Completions silently drops whatever passes the context."""

import re
from collections.abc import Iterator
from typing import Any

from asynctree import Agent, Message, Picture, ProviderError, Reply, Request

from .body import IMAGE_DATA
from .openai import OpenAICompatible

_OLDEST = [0, 12, 6]  # releases before it ignore `truncate`
_SAME_NAME = "temperature", "top_p", "seed", "stop", "frequency_penalty", "presence_penalty"
_OPTIONS = {name: name for name in _SAME_NAME} | {
    "max_completion_tokens": "num_predict",
    "max_tokens": "num_predict",
}


class Ollama(OpenAICompatible):
    """Translates to and from Chat Completions, so that a config's fields keep their names."""

    def __init__(self, agent: Agent) -> None:
        super().__init__(agent)
        self._api = self.endpoint.removesuffix("/v1") + "/api"
        self.chat_url = f"{self._api}/chat"
        self._sees: bool | None = None

    async def complete(self, request: Request) -> Reply:
        if self._sees is None or (request.pictures and not self._sees):
            await self._check_version()
            model = await self._look_up("show", model=self.agent.model_name)
            self._sees = "vision" in (model.get("capabilities") or ())
        if request.pictures and not self._sees:  # it would answer all the same
            raise _unusable(
                f"{self.agent.model_name} is text-only. Choose a model that accepts images"
            )
        return await super().complete(request)

    def fields(self, request: Request) -> dict[str, Any]:
        fields = super().fields(request)
        options = {_OPTIONS[name]: fields.pop(name) for name in _OPTIONS if name in fields}
        if isinstance(options.get("stop"), str):
            options["stop"] = [options["stop"]]
        if effort := fields.pop("reasoning_effort", None):
            fields.setdefault("think", effort != "none" and effort)
        if (format := fields.pop("response_format", None)) and format.get("type") != "text":
            fields.setdefault("format", format.get("json_schema", {}).get("schema", "json"))
        messages = [one for message in request.messages for one in _messages(message)]
        if request.prefill:
            messages.append({"role": "assistant", "content": request.prefill})
        return fields | {
            "messages": messages,
            "options": options | fields.get("options", {}),
            "stream": False,
            "truncate": False,  # refuse a long prompt, and do not drop its start
            "shift": False,  # nor drop it to make room for a long reply
        }

    def read(self, body: dict[str, Any]) -> Reply:
        message = body["message"]
        choice = {
            "message": {"content": message["content"], "reasoning": message.get("thinking")},
            "finish_reason": body.get("done_reason") or "abort",
            "logprobs": {"content": body.get("logprobs")},
        }
        usage = {
            "prompt_tokens": body.get("prompt_eval_count"),
            "completion_tokens": body.get("eval_count"),
        }
        return super().read({"choices": [choice], "usage": usage})

    async def _check_version(self) -> None:
        version = str((await self._look_up("version")).get("version"))
        numbers = list(map(int, re.findall(r"\d{1,6}", version)[:3]))
        if any(numbers) and numbers < _OLDEST:  # a build from source is 0.0.0
            raise _unusable(
                "this Ollama may drop the image from a prompt. Update to 0.12.6 or later"
            )

    async def _look_up(self, path: str, **fields: str) -> dict[str, Any]:
        found = self.parse(await self.send(f"{self._api}/{path}", fields, []))
        if not isinstance(found, dict):
            raise _unusable("the server does not speak Ollama's API. Check `base_url`")
        return found


def _messages(message: Message) -> Iterator[dict[str, Any]]:
    """Ollama puts a message's images before its text, so an image after text starts another."""
    text, images = "", list[str]()
    for part in message.parts:
        if isinstance(part, Picture) and text:
            yield {"role": message.role, "content": text, "images": images}
            text, images = "", []
        if isinstance(part, Picture):
            images.append(IMAGE_DATA)
        else:
            text += part
    yield {"role": message.role, "content": text, "images": images}


def _unusable(message: str) -> ProviderError:
    return ProviderError(message, fatal=True, tokens=(0, 0))
