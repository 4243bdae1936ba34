"""OpenAI's Responses API, as a translation from Chat Completions and back.

So `extra_body` and a profile mean the same, whichever of the two a request takes.
"""

from collections.abc import Iterator
from typing import Any

Json = dict[str, Any]

PATH = "/responses"

_NO_SUCH_FIELD = ("n", "stop", "seed", "logprobs", "top_logprobs")
_UNFINISHED = {"max_output_tokens": "length", "content_filter": "content_filter"}


def from_chat(chat: Json) -> Json:
    """A request's body. Nothing is stored by the service, so reasoning travels with the turns."""
    body: Json = {"store": False, "include": ["reasoning.encrypted_content"]}
    for name, value in chat.items():
        if name == "messages":
            body["input"] = [item for message in value for item in _items(message)]
        elif name in ("max_tokens", "max_completion_tokens"):
            body["max_output_tokens"] = value
        elif name == "reasoning_effort":
            body["reasoning"] = {"effort": value}
        elif name == "verbosity":
            body.setdefault("text", {})["verbosity"] = value
        elif name == "response_format":
            format = {"type": value["type"], **value.get("json_schema", {})}
            body.setdefault("text", {})["format"] = format
        elif name == "tools":
            body["tools"] = [{"type": "function", "strict": False, **t["function"]} for t in value]
            body["parallel_tool_calls"] = False
        elif name not in _NO_SUCH_FIELD:
            body[name] = value
    return body


def to_chat(response: Json) -> Json:
    """A reply's body. Its message keeps the `output`, which the next request sends back."""
    output, usage = response["output"], response.get("usage") or {}
    parts = [part for item in output if item["type"] == "message" for part in item["content"]]
    calls = [item for item in output if item["type"] == "function_call"]
    message = {
        "content": "".join(part.get("text", "") for part in parts),
        "refusal": any(part["type"] == "refusal" for part in parts),
        "tool_calls": [{"id": call["call_id"], "function": call} for call in calls],
        "output": output,
    }
    return {
        "choices": [{"message": message, "finish_reason": _finish_reason(response)}],
        "usage": {
            "prompt_tokens": usage.get("input_tokens"),
            "completion_tokens": usage.get("output_tokens"),
            "prompt_tokens_details": usage.get("input_tokens_details"),
            "completion_tokens_details": usage.get("output_tokens_details"),
        },
    }


def _finish_reason(response: Json) -> str:
    if response.get("status") == "incomplete":
        reason = (response.get("incomplete_details") or {}).get("reason")
        return _UNFINISHED.get(reason or "", "incomplete")
    return "stop" if response.get("status") == "completed" else "error"


def _items(message: Json) -> Iterator[Json]:
    if "output" in message:
        yield from message["output"]
    elif message["role"] == "tool":
        result = {"call_id": message["tool_call_id"], "output": message["content"]}
        yield {"type": "function_call_output", **result}
    elif isinstance(message["content"], str):
        yield message
    else:
        yield {**message, "content": list(map(_part, message["content"]))}


def _part(part: Json) -> Json:
    if part["type"] == "text":
        return {**part, "type": "input_text"}
    return {**part, "type": "input_image", "image_url": part["image_url"]["url"], "detail": "auto"}
