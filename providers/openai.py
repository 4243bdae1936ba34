"""Chat Completions, on the openai SDK: OpenAI itself and every server that copies it."""

import json
import math
from typing import Any

from asynctree import Completion, Message, Picture, Reply, Request
from asynctree._provider import Finish, ToolCall

from . import responses
from .body import IMAGE_DATA, breakpoints
from .http import HttpProvider, count
from .services import Api
from .tools import ONE_AT_A_TIME, later_messages

_FINISH: dict[str, Finish] = {
    **dict.fromkeys(("stop", "stop_sequence", "end_turn", "eos", "eos_token"), "stop"),
    **dict.fromkeys(("length", "max_tokens", "model_length"), "length"),
    "content_filter": "refusal",
}
# What a service wants back with a call. Each keeps its thinking in a field of its own.
_TURN = (
    "tool_calls",
    "reasoning",
    "reasoning_content",
    "reasoning_details",
    "extra_content",
    "output",
)


class OpenAICompatible(HttpProvider):
    api = Api("openai", "AsyncOpenAI", "/chat/completions")

    def route(self, request: Request) -> tuple[str, dict[str, Any]]:
        when, fields = request.profile.responses, self.fields(request)
        if when == "always" or (when == "for_tools" and request.tools):
            return self.endpoint + responses.PATH, responses.from_chat(fields)
        return self.chat_url, fields

    def write(self, request: Request) -> dict[str, Any]:
        messages = [_message(request.messages[0], breakpoints(request))]
        for message, calls in later_messages(request):
            messages += _results(message, calls) if calls else [_message(message, set())]
        body = {
            **self.service.body,
            "model": self.agent.model_name,
            "messages": messages,
            request.profile.length_field: request.max_tokens,
            "n": request.n if request.n > 1 else None,  # some models refuse even n=1
            "temperature": request.temperature,
            "top_p": request.top_p,
            "seed": request.seed,
            "stop": request.stop or None,
        }
        if request.logprobs:
            body |= {"logprobs": True, "top_logprobs": request.logprobs}
        if request.logprobs > 1:
            body |= self.service.verdict_body
        if request.prefill:
            messages.append({"role": "assistant", "content": request.prefill})
            body |= self.service.prefill_body
        if request.schema:
            named = {"name": "answer", "schema": request.schema, "strict": True}
            body["response_format"] = {"type": "json_schema", "json_schema": named}
        if request.tools:
            body["tools"] = [{"type": "function", "function": one} for one in request.tools]
            body["tool_choice"] = None if request.may_call else "none"
        if request.shared is not None:
            body["prompt_cache_options"] = {"mode": "explicit"}
        return body

    def read(self, body: dict[str, Any]) -> Reply:
        body = responses.to_chat(body) if body.get("object") == "response" else body
        usage = body.get("usage")
        thought = bool(count(usage, "completion_tokens_details", "reasoning_tokens"))
        input, output = _tokens(usage)
        return Reply(
            [_completion(choice, thought) for choice in body["choices"] if not _failed(choice)],
            input_tokens=input,
            output_tokens=output,
            cached_tokens=count(usage, "prompt_tokens_details", "cached_tokens") or 0,
            cache_write_tokens=count(usage, "prompt_tokens_details", "cache_write_tokens") or 0,
            cost=_cost(usage) if self.service.reports_cost else None,
        )


def _tokens(usage: Any) -> tuple[int | None, int | None]:
    """Input and output. 0 means not counted, and some servers add thinking only to the total."""
    input, output = count(usage, "prompt_tokens"), count(usage, "completion_tokens")
    if input and (total := count(usage, "total_tokens")):
        output = max(output or 0, total - input)
    return input or None, output or None


def _cost(usage: Any) -> float | None:
    """With the user's own upstream key, OpenRouter's `cost` is only its fee."""
    if not isinstance(usage, dict):
        return None
    parts = [usage.get("cost")]
    if usage.get("is_byok"):
        parts.append((usage.get("cost_details") or {}).get("upstream_inference_cost"))
    known = [part for part in parts if isinstance(part, int | float) and 0 <= part < math.inf]
    return sum(known) if known == parts else None


def _message(message: Message, marked: set[int]) -> dict[str, Any]:
    if message.turn:
        return {"role": message.role, **message.turn["said"]}
    if not marked and all(isinstance(part, str) for part in message.parts):
        return {"role": message.role, "content": message.text}
    content = [_part(part) for part in message.parts if part]
    for index in marked:
        content[index]["prompt_cache_breakpoint"] = {"mode": "explicit"}
    return {"role": message.role, "content": content}


def _results(message: Message, calls: list[str]) -> list[dict[str, Any]]:
    """A tool's message holds only text, so its pictures follow as the user's."""
    texts = [message.text, *[ONE_AT_A_TIME] * len(calls[1:])]
    results: list[dict[str, Any]] = [
        {"role": "tool", "tool_call_id": call, "content": text}
        for call, text in zip(calls, texts, strict=True)
    ]
    pictures = [_part(part) for part in message.parts if isinstance(part, Picture)]
    return [*results, {"role": "user", "content": pictures}] if pictures else results


def _part(part: str | Picture) -> dict[str, Any]:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    url = f"data:{part.media_type};base64,{IMAGE_DATA}"
    return {"type": "image_url", "image_url": {"url": url}}


def _failed(choice: dict[str, Any]) -> bool:
    reason = choice.get("finish_reason")
    empty = not (reason or (choice.get("message") or {}).get("content"))
    return empty or bool(choice.get("error")) or reason in ("error", "abort")


def _completion(choice: dict[str, Any], thought: bool) -> Completion:
    reason = str(choice.get("finish_reason")).partition(":")[0]  # Gemini adds the filter's name
    message = choice.get("message") or {}  # a filtered choice may have none
    text = message.get("content") or ""
    if not isinstance(text, str):
        text = "".join(part["text"] for part in text if part.get("type") == "text")
    reasoning = message.get("reasoning") or message.get("reasoning_content") or ""
    tokens = (choice.get("logprobs") or {}).get("content") or []
    known = [logprob for token in tokens if (logprob := _logprob(token)) is not None]
    alternatives = (tokens[0].get("top_logprobs") or tokens[:1]) if tokens else []
    calls = [_tool_call(one) for one in message.get("tool_calls") or ()]
    if calls and reason == "tool_calls":
        reason = "stop"
    return Completion(
        text,
        finish="refusal" if message.get("refusal") else _FINISH.get(reason.lower(), "broken"),
        logprob=sum(known) if 0 < len(known) == len(tokens) else None,
        first_token=[(str(one["token"]), _logprob(one)) for one in alternatives] or None,
        thought=thought or bool(reasoning),
        reasoning=reasoning if isinstance(reasoning, str) else "",
        calls=calls,
        turn={"content": text, **{k: message[k] for k in _TURN if message.get(k)}}
        if calls
        else None,
    )


def _tool_call(call: dict[str, Any]) -> ToolCall:
    name, arguments = call["function"]["name"], call["function"].get("arguments") or "{}"
    arguments = arguments if isinstance(arguments, str) else json.dumps(arguments)
    return ToolCall(str(call.get("id") or ""), str(name), arguments)


def _logprob(token: dict[str, Any]) -> float | None:
    value = token.get("logprob")
    return min(float(value), 0.0) if isinstance(value, int | float) else None
