"""A prompt that passes the server's context is made to fit, for its own question only."""

import io

import pytest
from PIL import Image

from asynctree import NoAnswerError, Solver, solve
from tests.support.charts import bar_chart
from tests.support.server import Say, Server, error, helpful

CONTEXT = 4096
PHOTO = bar_chart(size=(1600, 1200))
LONG_QUESTION = "Think of every bar. " * 500


def width(seen):
    return Image.open(io.BytesIO(seen.images[0])).width


def prompt_tokens(seen, pixels_each=300):
    return width(seen) ** 2 * 3 // 4 // pixels_each + len(seen.text) // 4


def vllm(count=prompt_tokens, reply_needs=1):
    """It refuses a long prompt, and cuts a reply where the context ends."""

    def script(seen):
        if (prompt := count(seen)) >= CONTEXT:
            said = f"Input length ({prompt}) exceeds model's maximum context length ({CONTEXT})."
            return error(400, said)
        if (room := CONTEXT - prompt) < reply_needs:
            return Say("The bars", finish="length", input_tokens=prompt, output_tokens=room)
        return helpful(seen)

    return script


async def test_one_refusal_serves_a_whole_search_and_the_image_stays_large():
    with Server(vllm()) as server:
        result = await solve(PHOTO, "How many?", model=server.agent("vllm"), strategy="vrest")
    (side,) = {width(seen) for seen in server.requests[1:]}
    assert 0.7 * CONTEXT < prompt_tokens(server.requests[1]) < 0.8 * CONTEXT
    (note,) = result.notes
    assert f"the image was shrunk to {side} pixels" in note


async def test_a_long_question_shrinks_no_other_questions_image():
    with Server(vllm(lambda seen: prompt_tokens(seen, 750))) as server:
        async with Solver(model=server.agent("vllm"), strategy="cot") as solver:
            long = await solver.solve(PHOTO, LONG_QUESTION)
            short = await solver.solve(PHOTO, "How many?")
    assert (len(long.notes), short.notes) == (1, [])
    assert [width(seen) == 1600 for seen in server.requests] == [True, False, True]


async def test_the_note_is_replayed(tmp_path):
    with Server(vllm()) as server:
        options = {"model": server.agent("vllm"), "strategy": "cot", "cache": tmp_path}
        first, again = [await solve(PHOTO, "How many?", **options) for _ in range(2)]
    assert first.notes == again.notes != []
    assert server.count == 2


async def test_a_server_that_scales_images_itself_is_passed_in_few_tries():
    with Server(vllm(lambda seen: min(prompt_tokens(seen, 100), 4200))) as server:
        await solve(PHOTO, "How many?", model=server.agent("vllm"), strategy="cot")
    assert server.count == 4


async def test_text_that_cannot_fit_fails_at_once():
    with Server(vllm()) as server, pytest.raises(NoAnswerError, match="maximum context length"):
        await solve(PHOTO, LONG_QUESTION * 2, model=server.agent("vllm"), strategy="cot")
    assert server.count == 1


async def test_a_prompt_that_only_just_fits_is_shrunk_to_let_the_reply_end():
    with Server(vllm(lambda seen: prompt_tokens(seen, 480), reply_needs=300)) as server:
        result = await solve(PHOTO, "How many?", model=server.agent("vllm"), strategy="cot")
    assert (result.answer, server.count) == ("42", 2)
    assert "shrunk" in result.notes[0]


@pytest.mark.parametrize(
    "wording",
    [
        "input length and `max_tokens` exceed context limit: 197000 + {0} > 200000",
        "'max_tokens' is too large: {0}. This model's maximum context length is 8192 tokens and "
        "your request has 5192 input tokens ({0} > 8192 - 5192).",
        "max_tokens must be at most 3000 for a prompt of this size",
    ],
)
@pytest.mark.parametrize("thinking", [False, True])
async def test_a_limit_refused_for_one_prompt_caps_no_other(chart, wording, thinking):
    def script(seen):
        too_much = "Long" in seen.text and seen.max_tokens > 3000
        return error(400, wording.format(seen.max_tokens)) if too_much else Say()

    with Server(script) as server:
        agent = server.agent("vllm", profile={"thinking": thinking})
        async with Solver(model=agent, strategy={"name": "cot", "max_tokens": 4000}) as solver:
            for question in ("Long?", "Short?"):
                await solver.solve(chart, question)
    asked = 4000 + 8192 * thinking
    assert [seen.max_tokens for seen in server.requests] == [asked, 3000, asked]


async def test_without_numbers_a_high_reply_limit_gives_way_before_the_image():
    refusal = error(400, "the request exceeds the available context size, try increasing it")
    with Server(lambda seen: refusal if seen.max_tokens > 5000 else Say()) as server:
        agent = server.agent("vllm", profile={"thinking": True})
        await solve(PHOTO, "How many?", model=agent, strategy="cot")
    assert [width(seen) for seen in server.requests] == [1600, 1600]
