"""What real servers and services have said, and what `solve` makes of it.

errors.jsonl holds bodies as they were received. The rest are from sources and users' reports.
"""

import io
import json
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import pytest
from PIL import Image

from asynctree import NoAnswerError, solve
from asynctree.strategies import Vote
from tests.support.charts import bar_chart
from tests.support.server import Raw, Server, error, helpful

RECEIVED = Path(__file__).with_name("errors.jsonl").read_text().splitlines()
PHOTO = bar_chart(size=(900, 600))


@dataclass
class Mended:
    """The server refuses what `offends`, and there is an answer all the same."""

    offends: Callable
    strategy: object = "cot"
    note: str = ""
    refusals: int = 1
    """The most that it may take."""


@dataclass
class Lost:
    """The server refuses everything, and the error says this after so many requests."""

    says: str
    requests: int = 1


def has(field):
    return lambda seen: field in seen.body


def first(seen):
    return seen.number == 0


def wider_than(limit):
    def offends(seen):
        return Image.open(io.BytesIO(seen.images[0])).width > limit

    return Mended(offends, note="the image was shrunk")


def ending(reason, text="The first bar is 12"):
    message = {"message": {"content": text}} if text else {}
    return Raw(200, {"choices": [{**message, "finish_reason": reason}]})


def google(message, *details):
    fields = {"code": 429, "message": message, "status": "RESOURCE_EXHAUSTED", "details": details}
    return Raw(429, [{"error": fields}])


def quota(name):
    failure = {"@type": "type.googleapis.com/google.rpc.QuotaFailure"}
    return {**failure, "violations": [{"quotaId": name}]}


def delay(text):
    return {"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": text}


WRONG_PLACE = Lost("Check the model's name, and `base_url`")
BLIND = Lost("was dropped: .*Choose a model that accepts images")
SPENT = Lost("was dropped: .*check its billing")
NO_LOGPROBS = Mended(has("logprobs"), {"name": "best-of-n", "samples": 1}, refusals=2)
ONE_LOOK = {"name": "visuothink", "width": 1}
LONG = Mended(lambda seen: seen.max_tokens > 2048, {"name": "cot", "max_tokens": 4096})
OUTCOME_BY_WORDS = {
    "File Not Found": WRONG_PLACE,
    "exceeds the available context size": wider_than(750),
    "404 page not found": WRONG_PLACE,
    "top_logprobs must be between": NO_LOGPROBS,
    "model 'nope' not found": WRONG_PLACE,
    "Unexpected fields": Mended(has("continue_final_message"), "vrest"),
    '"detail": "Not Found"': Lost(r"HTTP 404: Not Found\. Check the model's name"),
    "Internal Server Error": Mended(has("stop"), "vrest", refusals=4),
    "The prompt has 2597 tokens": wider_than(750),
    "Server is pinned": WRONG_PLACE,
    "max_completion_tokens=8208": LONG,
    "At most 3 image": Mended(lambda seen: len(seen.images) > 1, ONE_LOOK),
    "n must be 1 when": Mended(has("n"), Vote(samples=3)),
    "Input length (2087)": wider_than(850),
    "Requested sample logprobs": replace(
        NO_LOGPROBS, offends=lambda seen: seen.body.get("top_logprobs", 0) > 5
    ),
    "max_tokens=4096": LONG,
    "n must be at most 2": Mended(lambda seen: seen.n > 2, Vote(samples=3)),
    "Unauthorized": Lost("Check the API key in the environment variable VLLM_API_KEY"),
    "Failed to apply Idefics3Processor": Mended(first),
    "List should have at most 4": Mended(has("stop"), "vrest"),
    "Cache miss for image": Mended(first),
    "Failed to load image": Lost("cannot identify image file", 5),
    "at least 2049 input tokens": Lost(r"\(parameter=input_tokens, value=2049\)$", 4),
    "The model `nope` does not exist": WRONG_PLACE,
}
REPORTED = {
    "vllm input": (
        error(400, "Input length (15612) exceeds model's maximum context length (8192)."),
        wider_than(600),
    ),
    "vllm decoder": (
        error(
            400,
            "The decoder prompt (length 15612) is longer than the maximum model length of 8192.",
        ),
        wider_than(600),
    ),
    "sglang expanded": (
        error(
            400,
            "Multimodal prompt is too long after expanding multimodal tokens. After expanding "
            "len(req.origin_input_ids_unpadded)=157 => 15612 >= 8186.",
        ),
        wider_than(600),
    ),
    "sglang expanded, with no numbers": (
        error(400, "Multimodal prompt is too long after expanding multimodal tokens."),
        wider_than(600),
    ),
    "openai patches": (
        error(
            400,
            "The image you provided requires 47000 patches after processing, exceeding the limit "
            "of 30000. Please resize the image and try again.",
        ),
        wider_than(700),
    ),
    "gemini delay": (
        google("Quota exceeded.", quota("GenerateRequestsPerMinute"), delay("0.012345678s")),
        Mended(first),
    ),
    "gemini long delay": (google("Quota exceeded.", delay("86400.25s")), Lost("wait of 86400 s")),
    "gemini day": (
        google(
            "You exceeded your current quota.",
            quota("GenerateRequestsPerDayPerProjectPerModel-FreeTier"),
            delay("45s"),
        ),
        SPENT,
    ),
    "gemini credits": (google("Your prepayment credits are depleted."), SPENT),
    "openrouter in flight": (
        error(
            402,
            "This request would exceed your available credits given your current in-flight "
            "requests.",
            {"retry-after": "0"},
            code=402,
            metadata={"reason": "in_flight_budget_exhausted"},
        ),
        Mended(first),
    ),
    "openrouter raw": (
        error(
            400,
            "Provider returned error",
            code=400,
            metadata={
                "raw": '{"error": {"message": "logprobs are not supported with reasoning models."}}'
            },
        ),
        NO_LOGPROBS,
    ),
    "openrouter raw text": (
        error(403, "Provider returned error", code=403, metadata={"raw": "Input was flagged"}),
        Lost("HTTP 403: Provider returned error: Input was flagged$"),
    ),
    "gemini filter": (ending("content_filter: PROHIBITED_CONTENT", ""), Lost("was refused")),
    "gemini fragment": (ending("content_filter: RECITATION"), Lost("was refused")),
    "openai too large": (
        error(
            429,
            "Request too large for gpt-4o-2024-08-06 in organization org-77123 on tokens per min "
            "(TPM): Limit 30000, Requested 37313. The input or output tokens must be reduced in "
            "order to run successfully.",
            code="rate_limit_exceeded",
        ),
        wider_than(800),
    ),
    "sglang reply": (
        error(
            400,
            "Requested token count exceeds the model's maximum context length of 8192 tokens. You "
            "requested a total of 8424 tokens: 7400 tokens from the input messages and 1024 tokens "
            "for the completion. Please reduce the number of tokens in the input messages or the "
            "completion to fit within the limit.",
        ),
        Mended(lambda seen: seen.max_tokens != 792, note="length limit was lowered"),
    ),
    "sglang blind": (
        error(
            400, "Model only supports text input; received unsupported content type 'image_url'."
        ),
        BLIND,
    ),
    "ollama blind": (
        error(400, "Multimodal data provided, but model does not support multimodal requests."),
        BLIND,
    ),
    "sglang images": (
        error(400, "Image count 2 exceeds limit 1 per request."),
        OUTCOME_BY_WORDS["At most 3 image"],
    ),
    "vllm repetition": (ending("repetition"), Lost("cut off by the server")),
    "ollama aborted": (ending(None), Lost("cut off by the server")),
    "responses only": (
        error(
            404,
            "This is not a chat model and thus not supported in the v1/chat/completions endpoint.",
        ),
        Lost("the Responses API is not supported"),
    ),
}


def received():
    for line in RECEIVED:
        entry = json.loads(line)
        (words,) = [words for words in OUTCOME_BY_WORDS if words in line]
        body = entry["body"].encode() if isinstance(entry["body"], str) else entry["body"]
        yield f"{entry['server']}: {words}", (Raw(entry["status"], body), OUTCOME_BY_WORDS[words])


CASES = {**dict(received()), **REPORTED}


def cropping(seen):
    if seen.is_verdict or len(seen.body["messages"]) > 1:
        return helpful(seen)
    return 'I look closer. {"tool": "crop", "box": [50, 0, 75, 100]}'


@pytest.mark.parametrize(("reply", "outcome"), CASES.values(), ids=CASES)
async def test_a_real_error_has_the_right_outcome(reply, outcome):
    with Server(reply) as server:
        agent = server.agent("vllm")
        if isinstance(outcome, Lost):
            with pytest.raises(NoAnswerError, match=outcome.says):
                await solve(PHOTO, "How many?", model=agent, strategy="cot")
            assert server.count == outcome.requests
            return
        usual = cropping if outcome.strategy is ONE_LOOK else helpful
        server.script = lambda seen: reply if outcome.offends(seen) else usual(seen)
        result = await solve(PHOTO, "How many?", model=agent, strategy=outcome.strategy)
    assert result.answer == "42"
    assert 0 < sum(map(outcome.offends, server.requests)) <= outcome.refusals
    assert [outcome.note in note for note in result.notes] == [True] * bool(outcome.note)
    assert all(seen.images for seen in server.requests)
