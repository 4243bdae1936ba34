"""The Messages API, on the anthropic SDK."""

from typing import Any

from asynctree import Completion, Picture, Reply, Request
from asynctree._provider import Finish

from .body import IMAGE_DATA, breakpoints
from .http import HttpProvider, count
from .services import Api

_FINISH: dict[str, Finish] = {
    "end_turn": "stop",
    "stop_sequence": "stop",
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "refusal": "refusal",
}


class Anthropic(HttpProvider):
    api = Api("anthropic", "AsyncAnthropic", "/v1/messages", {"anthropic-version": "2023-06-01"})

    def write(self, request: Request) -> dict[str, Any]:
        messages: list[dict[str, Any]] = [
            {"role": message.role, "content": [_block(part) for part in message.parts if part]}
            for message in request.messages
        ]
        for index in breakpoints(request):
            messages[0]["content"][index]["cache_control"] = {"type": "ephemeral"}
        if request.prefill:
            messages.append({"role": "assistant", "content": request.prefill})
        format = {"type": "json_schema", "schema": request.schema}
        return {
            "model": self.agent.model_name,
            "messages": messages,
            "max_tokens": request.max_tokens,
            "temperature": request.temperature,
            "top_p": request.top_p,
            "stop_sequences": request.stop or None,
            "output_config": request.schema and {"format": format},
        }

    def read(self, body: dict[str, Any]) -> Reply:
        blocks, usage = body["content"], body.get("usage")
        completion = Completion(
            "".join(block["text"] for block in blocks if block["type"] == "text"),
            finish=_FINISH.get(body.get("stop_reason") or "", "broken"),
            thought=any("thinking" in block["type"] for block in blocks),
        )
        plain = count(usage, "input_tokens")
        cached = count(usage, "cache_read_input_tokens") or 0
        written = count(usage, "cache_creation_input_tokens") or 0
        total = None if plain is None else plain + cached + written
        return Reply([completion], total, count(usage, "output_tokens"), cached, written)


def _block(part: str | Picture) -> dict[str, Any]:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    source = {"type": "base64", "media_type": part.media_type, "data": IMAGE_DATA}
    return {"type": "image", "source": source}
