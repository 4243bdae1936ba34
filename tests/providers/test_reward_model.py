"""A reward model on vLLM's Pooling API."""

import math
import re

import pytest
from typer.testing import CliRunner

from asynctree import Agent, Budget, Cache, NoAnswerError, Price, solve
from asynctree._cli import app
from asynctree.testing import FakeProvider
from tests.support.server import Raw, Server, error

BEST_OF_3 = {"name": "best-of-n", "samples": 3}


def pooled(data):
    return Raw(200, {"data": [{"index": 0, "data": data}], "usage": {"prompt_tokens": 200}})


def likes_seven(seen):
    return pooled([2.0 if "7" in seen.body["messages"][-1]["content"] else -1.0])


@pytest.fixture
def server():
    with Server(likes_seven) as server:
        yield server


@pytest.fixture
def ask(server, chart):
    def ask(
        strategy=BEST_OF_3, replies=("It is <answer>5</answer>", "5", "7"), settings=(), **more
    ):
        config = {"reward_model": server.agent("vllm-reward", "rm", **dict(settings))}
        model = Agent(model=FakeProvider(replies, verdicts=0.25), price=Price(input=0, output=0))
        return solve(chart, "How many?", model=model, config=config, strategy=strategy, **more)

    return ask


async def test_it_picks_the_chain_and_is_counted(ask, server, chart):
    result = await ask(settings={"price": Price(input=10, output=10)})
    assert (result.answer, result.notes) == ("7", [])
    assert result.steps[-1].reward == pytest.approx(1 / (1 + math.exp(-2)))
    assert (server.count, result.usage.requests) == (3, 6)
    assert result.usage.cost == pytest.approx(3 * 200 * 10 / 1e6)
    seen = server.requests[0]
    assert (seen.path, seen.body["model"], seen.images) == ("/pooling", "rm", [chart])
    assert [message["role"] for message in seen.body["messages"]] == ["user", "assistant"]


async def test_it_is_retried_and_recorded(ask, server, tmp_path):
    server.script = lambda seen: error(503) if seen.number == 0 else likes_seven(seen)
    recorded = await ask(cache=tmp_path / "calls.jsonl")
    assert (recorded.answer, recorded.usage.requests) == ("7", 7)
    replayed = await ask(cache=Cache(file=tmp_path / "calls.jsonl", mode="replay"))
    assert (replayed.tree, server.count) == (recorded.tree, 4)


async def test_it_is_inside_the_budget(ask, server):
    result = await ask(budget=Budget(requests=5))
    assert (result.usage.requests, result.stop_reason, server.count) == (5, "requests", 1)


@pytest.mark.parametrize("strategy", ["auto", "pheromone", "tot"])
async def test_other_strategies_use_it(ask, server, strategy):
    result = await ask(strategy, "The answer is 7.")
    assert (result.answer, result.notes) == ("7", [])
    assert server.count


async def test_a_process_reward_model_gets_a_tag_after_each_step(ask, server):
    server.script = lambda seen: pooled([[9.0, 0.0], [0.0, math.log(3)]])
    steps = [
        "Sub-question 1: What is <t> the bar?\nAnswer 1: It is 7.",
        "Sub-question 2: Now we can answer the question: How many?\nAnswer 2: The answer is 7.",
    ]
    options = {"step_tag": "<t>", "images": False}
    result = await ask({"name": "tot", "width": 1}, steps, {"options": options})
    assert [step.reward for step in result.steps] == pytest.approx([0.75, 0.75])
    first, second, rest = server.requests[-1].body["messages"][1]["content"].split("<t>")
    assert (first[-8:], second[:15], rest) == ("It is 7.", "\nSub-question 2", "")
    assert (server.count, server.requests[-1].images) == (2, [])


@pytest.mark.parametrize(
    ("data", "cause"), [([0.1] * 768, "768 scores.*options.label"), ([], "options.step_tag")]
)
async def test_output_that_is_no_score_is_named_and_the_agent_stands_in(ask, server, data, cause):
    server.script = pooled(data)
    result = await ask()
    assert re.match(f"vllm-reward:rm was dropped: .*{cause}", result.notes[0])
    assert result.steps[-1].reward == pytest.approx(0.25)


@pytest.mark.parametrize(
    ("data", "label", "score"), [([0, 0, 0, 0], 2, 0.25), ([-2000.0], None, 0), ([900, 0], 0, 1)]
)
async def test_logits_become_a_probability(ask, server, data, label, score):
    server.script = pooled(data)
    result = await ask(settings={"options": {"label": label}})
    assert result.steps[-1].reward == pytest.approx(score)


async def test_as_an_agent_it_says_where_it_belongs(server, chart):
    with pytest.raises(NoAnswerError, match=r"\[reward_model\]"):
        await solve(chart, "How many?", model=server.agent("vllm-reward"), strategy="direct")
    assert not server.count


def test_check_tries_it(server, tmp_path):
    server.script = lambda seen: pooled([0.0]) if seen.path == "/pooling" else "4"
    seats = ("[[agents]]", "vllm"), ("[reward_model]", "vllm-reward")
    tables = (f'{seat}\nmodel = "{kind}:m"\nbase_url = "{server.url}"\n' for seat, kind in seats)
    (tmp_path / "team.toml").write_text("".join(tables))
    printed = CliRunner().invoke(app, ["check", "--config", str(tmp_path / "team.toml")]).stdout
    assert "a right sum got 0.50" in printed
