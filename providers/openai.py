"""Chat Completions, on the openai SDK: OpenAI itself and every server that copies it."""

from typing import Any, Literal

from asynctree import Completion, Message, Reply, Request

from .http import IMAGE_DATA, HttpProvider, count

_FINISH: dict[str, Literal["length", "refusal"]] = {"length": "length", "content_filter": "refusal"}


class OpenAICompatible(HttpProvider):
    sdk_name = "openai"
    path = "/chat/completions"

    def client(self, sdk: Any, **settings: Any) -> Any:
        client = sdk.AsyncOpenAI(**settings)
        if self.agent.service != "openai":
            # The SDK has read these from OPENAI_* variables, which are not for this host.
            client.organization = client.project = None
            client._custom_headers = {}
        client.admin_api_key = None
        return client

    def write(self, request: Request) -> dict[str, Any]:
        messages = [
            _message(message, request.shared if index == 0 else None)
            for index, message in enumerate(request.messages)
        ]
        body = {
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
        if request.shared is not None:
            body["prompt_cache_options"] = {"mode": "explicit"}
        return {name: value for name, value in body.items() if value is not None}

    def read(self, body: dict[str, Any]) -> Reply:
        usage = body.get("usage")
        thought = bool(count(usage, "completion_tokens_details", "reasoning_tokens"))
        choices = [
            c for c in body["choices"] if not c.get("error") and c.get("finish_reason") != "error"
        ]
        if not choices:
            raise ValueError("no choices")
        return Reply(
            [_completion(choice, thought) for choice in choices],
            input_tokens=count(usage, "prompt_tokens"),
            output_tokens=count(usage, "completion_tokens"),
            cached_tokens=count(usage, "prompt_tokens_details", "cached_tokens") or 0,
            cache_write_tokens=count(usage, "prompt_tokens_details", "cache_write_tokens") or 0,
        )


def _message(message: Message, shared: int | None) -> dict[str, Any]:
    if all(isinstance(part, str) for part in message.parts) and shared is None:
        return {"role": message.role, "content": message.text}
    content: list[dict[str, Any]] = [
        {"type": "text", "text": part}
        if isinstance(part, str)
        else {
            "type": "image_url",
            "image_url": {"url": f"data:{part.media_type};base64,{IMAGE_DATA}"},
        }
        for part in message.parts
    ]
    if shared is not None:
        content[shared - 1]["prompt_cache_breakpoint"] = {"mode": "explicit"}
    return {"role": message.role, "content": content}


def _completion(choice: dict[str, Any], thought: bool) -> Completion:
    message = choice["message"]
    text = message.get("content") or ""
    if not isinstance(text, str):
        text = "".join(part["text"] for part in text if part.get("type") == "text")
    finish = _FINISH.get(choice.get("finish_reason") or "", "stop")
    tokens = (choice.get("logprobs") or {}).get("content") or []
    logprobs = [token.get("logprob") for token in tokens]
    alternatives = (tokens[0].get("top_logprobs") or tokens[:1]) if tokens else None
    return Completion(
        text,
        finish="refusal" if message.get("refusal") else finish,
        logprob=sum(logprobs) if logprobs and None not in logprobs else None,
        first_token=alternatives
        and [(str(one["token"]), one.get("logprob")) for one in alternatives],
        thought=thought or bool(message.get("reasoning") or message.get("reasoning_content")),
    )
