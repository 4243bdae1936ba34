"""Ollama is asked through its own API, in a way that lets it drop nothing."""

import pytest
from asynctree.providers.ollama import Ollama

from asynctree import Agent, Message, NoAnswerError, Request, Solver, solve
from asynctree.images import load_picture
from asynctree.strategies import Vote
from tests.support.server import Raw, Say, Server, in_turn

TOO_LONG = Raw(400, {"error": "the input length exceeds the context length"})


@pytest.fixture
def server():
    with Server() as server:
        yield server


@pytest.fixture
def ask(server, chart):
    def ask(strategy="direct", **settings):
        return solve(
            chart, "How many?", model=server.agent("ollama", **settings), strategy=strategy
        )

    return ask


@pytest.mark.parametrize("suffix", ["", "/", "/v1", "/v1/"])
async def test_no_request_lets_it_drop_anything(ask, server, chart, suffix):
    await ask("vrest", base_url=server.root + suffix, extra_body={"truncate": True})

    for seen in server.requests:
        assert (seen.path, seen.images) == ("/api/chat", [chart])
        assert [seen.body[name] for name in ("truncate", "shift", "stream", "think")] == [False] * 4


async def test_a_prompt_that_never_fits_gets_no_answer(ask, server):
    server.script = TOO_LONG

    with pytest.raises(NoAnswerError, match="exceeds the context length"):
        await ask()


@pytest.mark.parametrize(
    ("path", "fact", "advice"),
    [
        ("/api/show", {"capabilities": ["completion"]}, "model that accepts images"),
        ("/api/show", Raw(404, {"error": "model 'test' not found"}), "model's name"),
        ("/api/version", {"version": "0.11.10"}, "Update to 0.12.6"),
        ("/api/version", Raw(200, b"<html>"), "base_url"),
    ],
)
async def test_what_might_answer_unseeing_is_never_asked(ask, server, path, fact, advice):
    server.facts[path] = fact

    with pytest.raises(NoAnswerError, match=advice):
        await ask("vote")
    assert server.count == 0


async def test_a_text_only_model_still_takes_text(server):
    server.facts["/api/show"] = {"capabilities": ["completion"]}
    adapter = Ollama(server.agent("ollama"))

    reply = await adapter.complete(Request((Message("user", ("Which?",)),), max_tokens=9))

    assert reply.completions[0].text == "The answer is 42."


async def test_images_keep_their_place_among_the_text(server, chart):
    picture = load_picture(chart)
    message = Message("user", (picture, picture, "A", "B", picture, "C"))

    await Ollama(server.agent("ollama")).complete(Request((message,), 9, prefill="D"))

    sent = server.requests[0].body["messages"]
    assert [(len(one.get("images", ())), one["content"]) for one in sent] == [
        (2, "AB"),
        (1, "C"),
        (0, "D"),
    ]


async def test_fields_keep_their_chat_completions_names(ask, server):
    await ask(
        extra_body={
            "max_tokens": 77,
            "presence_penalty": 1,
            "stop": "END",
            "seed": None,
            "reasoning_effort": "high",
            "response_format": {"type": "json_object"},
            "options": {"num_ctx": 8192},
            "keep_alive": "1h",
        }
    )

    body = server.requests[0].body
    assert (body["think"], body["format"], body["keep_alive"]) == ("high", "json", "1h")
    assert body["options"] == {
        "num_predict": 77,
        "presence_penalty": 1,
        "stop": ["END"],
        "num_ctx": 8192,
        "temperature": 0,
        "top_p": 1,
    }


async def test_a_restatement_is_held_to_a_schema(ask, server):
    server.script = in_turn("It shows 42 over 4 bars, and so on.", '{"answer": "42"}')

    assert (await ask()).answer == "42"
    assert server.requests[1].body["format"]["required"] == ["answer"]


async def test_a_reply_that_it_aborted_does_not_vote(ask, server):
    aborted = Raw(
        200, {"message": {"role": "assistant", "content": "The answer is 4"}, "done": False}
    )
    server.script = in_turn(aborted, Say())

    assert (await ask(Vote(samples=1))).votes == {"42": 1}


async def test_it_replays_what_chat_completions_recorded(server, chart, tmp_path, monkeypatch):
    agent = Agent(model="ollama:test", base_url=server.url)
    with monkeypatch.context() as patch:
        patch.setattr("asynctree.providers.ollama.Ollama", Ollama.__base__)
        async with Solver(model=agent, cache=tmp_path) as solver:
            await solver.solve(chart, "How many?")
    assert server.requests[0].path == "/v1/chat/completions"

    async with Solver(model=agent, cache={"dir": tmp_path, "mode": "replay"}) as solver:
        assert (await solver.solve(chart, "How many?")).answer == "42"


async def test_an_image_shrinks_until_the_prompt_fits(ask, server, chart):
    server.script = lambda seen: TOO_LONG if seen.images == [chart] else Say()

    result = await ask()

    assert (result.answer, server.count) == ("42", 2)
    assert "shrunk" in result.notes[0]
