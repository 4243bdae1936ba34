"""The Messages API, on the anthropic SDK."""

from typing import Any, Literal

from asynctree import Completion, Picture, Reply, Request

from .http import IMAGE_DATA, HttpProvider, count

_FINISH: dict[str, Literal["length", "refusal"]] = {
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "refusal": "refusal",
}


class Anthropic(HttpProvider):
    sdk_name = "anthropic"
    path = "/v1/messages"

    def client(self, sdk: Any, **settings: Any) -> Any:
        return sdk.AsyncAnthropic(**settings)

    def write(self, request: Request) -> dict[str, Any]:
        messages: list[dict[str, Any]] = [
            {"role": message.role, "content": [_block(part) for part in message.parts if part]}
            for message in request.messages
        ]
        if request.shared is not None:
            messages[0]["content"][request.shared - 1]["cache_control"] = {"type": "ephemeral"}
        if request.prefill:
            messages.append({"role": "assistant", "content": request.prefill})
        body = {
            "model": self.agent.model_name,
            "messages": messages,
            "max_tokens": request.max_tokens,
            "temperature": request.temperature,
            "top_p": request.top_p,
            "stop_sequences": request.stop or None,
        }
        return {name: value for name, value in body.items() if value is not None}

    def read(self, body: dict[str, Any]) -> Reply:
        blocks, usage = body["content"], body.get("usage")
        completion = Completion(
            "".join(block["text"] for block in blocks if block["type"] == "text"),
            finish=_FINISH.get(body.get("stop_reason") or "", "stop"),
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
