"""OpenTelemetry spans for a question, its requests and its tools, by the GenAI conventions."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from .._provider import Message, Provider, Request
from .._result import Result
from .._usage import Usage
from ..errors import NoAnswerError, ProviderError
from .agent import Agent
from .meter import Bill, Reservation

if TYPE_CHECKING:
    from opentelemetry.trace import Tracer

Attributes = dict[str, Any]

_CONTENT = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
_FINISH_REASONS = {"refusal": "content_filter", "broken": "error"}

_tracer: ContextVar[Tracer | None] = ContextVar("tracer", default=None)
"""Set during a question, if the app traces."""


def is_traced() -> bool:
    return _tracer.get() is not None


@contextmanager
def continuing(headers: Mapping[str, str]) -> Iterator[None]:
    """Put spans under the one that an HTTP caller's `traceparent` names."""
    if "traceparent" not in headers or not _apps_tracer():
        yield
        return
    from opentelemetry import context, propagate

    token = context.attach(propagate.extract(headers))
    try:
        yield
    finally:
        context.detach(token)


@contextmanager
def question_span(strategy: str, question: str) -> Iterator[Callable[[Result[Any]], None]]:
    """Gives a function that takes the result."""
    if not (tracer := _apps_tracer()):
        yield lambda _: None
        return
    asked = {"gen_ai.agent.name": strategy, **_said("input", [Message("user", (question,))])}
    with _span(tracer, "invoke_agent", strategy, asked) as found:
        token = _tracer.set(tracer)
        try:
            yield lambda result: found.update(_answered(result))
        except NoAnswerError as error:
            found.update(_totals(error.usage, error.stop_reason))
            raise
        finally:
            _tracer.reset(token)


@contextmanager
def request_span(
    agent: Agent, provider: Provider, request: Request, held: Reservation
) -> Iterator[None]:
    """End it after the meter has settled `held`, so that it shows just what was charged."""
    model = agent.model_name or agent.service or getattr(provider, "name", type(provider).__name__)
    server = urlsplit(getattr(provider, "endpoint", None) or "")
    asked = {
        "gen_ai.provider.name": getattr(provider, "vendor", agent.service or "custom"),
        "gen_ai.request.model": model,
        "gen_ai.request.max_tokens": request.max_tokens,
        "gen_ai.request.choice.count": request.n,
        "gen_ai.request.temperature": request.temperature,
        "gen_ai.request.top_p": request.top_p,
        "gen_ai.request.seed": request.seed,
        "server.address": server.hostname,
        "server.port": server.port or {"http": 80, "https": 443}.get(server.scheme),
        "asynctree.copy": held.is_copy or None,
        **_said("input", request.messages),
    }
    with _span(_tracer.get(), "chat", model, asked) as found:
        try:
            yield
        finally:
            found.update(_charged(held.bill) if held.bill else {})


@contextmanager
def tool_span(name: str, arguments: Any) -> Iterator[Callable[[str], None]]:
    """Gives a function that takes the tool's reply."""
    asked = {"gen_ai.tool.name": name, **_content("gen_ai.tool.call.arguments", arguments)}
    with _span(_tracer.get(), "execute_tool", name, asked) as found:
        yield lambda text: found.update(_content("gen_ai.tool.call.result", text))


def _apps_tracer() -> Tracer | None:
    if "opentelemetry.trace" not in sys.modules:  # then nobody has set one, so do not load it
        return None
    from opentelemetry import trace

    provider = trace.get_tracer_provider()
    is_set = not isinstance(provider, trace.ProxyTracerProvider)
    return provider.get_tracer("asynctree") if is_set else None


@contextmanager
def _span(
    tracer: Tracer | None, operation: str, subject: str, asked: Attributes
) -> Iterator[Attributes]:
    """Gives a dict for what is found out. An error's message stays out: it may quote a prompt."""
    found: Attributes = {}
    if not tracer:
        yield found
        return
    from opentelemetry.trace import SpanKind, StatusCode

    with tracer.start_as_current_span(
        f"{operation} {subject}",
        kind=SpanKind.CLIENT if operation == "chat" else SpanKind.INTERNAL,
        attributes=_known({"gen_ai.operation.name": operation, **asked}),
        record_exception=False,
        set_status_on_exception=False,
    ) as span:
        try:
            yield found
        except Exception as error:
            found["error.type"] = _error_type(error)
            span.set_status(StatusCode.ERROR, str(error) if _wants_content() else None)
            raise
        except BaseException:
            found["asynctree.aborted"] = True
            raise
        finally:
            span.set_attributes(_known(found))


def _answered(result: Result[Any]) -> Attributes:
    return {
        "asynctree.confidence": result.confidence,
        **_totals(result.usage, result.stop_reason),
        **_said("output", [Message("assistant", (result.answer,))], ["stop"]),
    }


def _totals(usage: Usage, stop_reason: str) -> Attributes:
    """Not under `gen_ai.usage`, which a backend adds up over a trace."""
    names = "requests", "input_tokens", "output_tokens", "cost", "samples", "cached"
    totals = {f"asynctree.usage.{name}": getattr(usage, name) for name in names}
    return {"asynctree.stop_reason": stop_reason, **totals}


def _charged(bill: Bill) -> Attributes:
    reply = bill.reply
    reasons = [_FINISH_REASONS.get(one.finish, one.finish) for one in reply.completions]
    replies = [
        Message("assistant", (one.text, *(f"{call.name} {call.arguments}" for call in one.calls)))
        for one in reply.completions
    ]
    return {
        "gen_ai.usage.input_tokens": reply.input_tokens,
        "gen_ai.usage.output_tokens": reply.output_tokens,
        "gen_ai.usage.cache_read.input_tokens": reply.cached_tokens or None,
        "gen_ai.usage.cache_creation.input_tokens": reply.cache_write_tokens or None,
        "gen_ai.usage.cost": bill.cost,
        "gen_ai.response.finish_reasons": reasons or None,
        "asynctree.estimated": bill.estimated or None,
        **_said("output", replies, reasons),
    }


def _said(way: str, messages: Sequence[Message], reasons: Sequence[str] = ()) -> Attributes:
    """Messages in the conventions' form. An image is only ever named."""
    if not (messages and _wants_content()):
        return {}
    shown: list[Attributes] = []
    for message in messages:
        texts = [one if isinstance(one, str) else f"<image {one.key}>" for one in message.parts]
        parts = [{"type": "text", "content": text} for text in texts]
        shown.append({"role": message.role, "parts": parts})
    for one, reason in zip(shown, reasons, strict=False):
        one["finish_reason"] = reason
    return _content(f"gen_ai.{way}.messages", shown)


def _content(name: str, value: Any) -> Attributes:
    return {name: json.dumps(value, default=str)} if _wants_content() else {}


def _wants_content() -> bool:
    return os.environ.get(_CONTENT, "").lower() in ("true", "span_only", "span_and_event")


def _error_type(error: Exception) -> str:
    if isinstance(error, ProviderError):
        return str(error.status or "ProviderError")
    return type(error).__name__


def _known(attributes: Attributes) -> Attributes:
    return {name: value for name, value in attributes.items() if value is not None}
