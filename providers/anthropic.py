"""The Messages API, on the anthropic SDK."""

import json
from typing import Any

from asynctree import Completion, Message, Picture, Reply, Request
from asynctree._provider import Finish, ToolCall

from .body import IMAGE_DATA, breakpoints
from .http import HttpProvider, count
from .services import Api
from .tools import ONE_AT_A_TIME, later_messages

_FINISH: dict[str, Finish] = {
    "end_turn": "stop",
    "stop_sequence": "stop",
    "tool_use": "stop",
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "refusal": "refusal",
}


class Anthropic(HttpProvider):
    api = Api("anthropic", "AsyncAnthropic", "/v1/messages", {"anthropic-version": "2023-06-01"})

    def write(self, request: Request) -> dict[str, Any]:
        messages = [_message(request.messages[0], [])]
        messages += [_message(message, calls) for message, calls in later_messages(request)]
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
            **(_tools(request) if request.tools else {}),
        }

    def read(self, body: dict[str, Any]) -> Reply:
        blocks, usage = body["content"], body.get("usage")
        uses = [block for block in blocks if block["type"] == "tool_use"]
        completion = Completion(
            "".join(block["text"] for block in blocks if block["type"] == "text"),
            finish=_FINISH.get(body.get("stop_reason") or "", "broken"),
            thought=any("thinking" in block["type"] for block in blocks),
            calls=[ToolCall(use["id"], use["name"], json.dumps(use["input"])) for use in uses],
            turn=[block for block in blocks if block.get("text") != ""] if uses else None,
        )
        plain = count(usage, "input_tokens")
        cached = count(usage, "cache_read_input_tokens") or 0
        written = count(usage, "cache_creation_input_tokens") or 0
        total = None if plain is None else plain + cached + written
        return Reply([completion], total, count(usage, "output_tokens"), cached, written)


def _tools(request: Request) -> dict[str, Any]:
    tools = [
        {"name": one["name"], "description": one["description"], "input_schema": one["parameters"]}
        for one in request.tools
    ]
    one_call = {"type": "auto", "disable_parallel_tool_use": True}
    return {"tools": tools, "tool_choice": one_call if request.may_call else {"type": "none"}}


def _message(message: Message, calls: list[str]) -> dict[str, Any]:
    if message.turn:
        return {"role": message.role, "content": message.turn["said"]}
    content = [_block(part) for part in message.parts if part]
    if calls:
        results = [content, *[ONE_AT_A_TIME] * len(calls[1:])]
        content = [
            {"type": "tool_result", "tool_use_id": call, "content": result}
            for call, result in zip(calls, results, strict=True)
        ]
    return {"role": message.role, "content": content}


def _block(part: str | Picture) -> dict[str, Any]:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    source = {"type": "base64", "media_type": part.media_type, "data": IMAGE_DATA}
    return {"type": "image", "source": source}
