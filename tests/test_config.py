"""Where settings come from, and what a mistake in them says."""

import pytest

from asynctree import Budget, ConfigError, Prompts, Solver, solve
from asynctree.strategies import Pheromone, Vote, VReST
from asynctree.testing import FakeProvider

TEAM = """
seed = 7

[strategy]
name = "pheromone"
iterations = 4

[[agents]]
model = "vllm:Qwen/Qwen2-VL-7B-Instruct"
name = "Zoë"
base_url = "http://127.0.0.1:1/v1"
max_concurrency = 32

[variants.cheap]
name = "vote"
samples = 3

[cache]
dir = "calls"

[budget]
requests = 600
"""


@pytest.fixture
def team(tmp_path):
    (tmp_path / "team.toml").write_text(TEAM, encoding="utf-8")
    return tmp_path / "team.toml"


def test_a_config_file(team):
    config = Solver.from_config(team).config

    assert (config.seed, config.strategy) == (7, Pheromone(iterations=4))
    assert (config.agents[0].max_concurrency, config.budget) == (32, Budget(requests=600))
    assert config.cache.dir == team.parent / "calls"


def test_a_file_saved_by_notepad_reads_the_same(team):
    clean = Solver(team).config

    team.write_bytes(TEAM.replace("\n", "\r\n").encode("utf-8-sig"))

    assert Solver(team).config == clean


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_another_encoding_is_named_as_the_cause(team, encoding):
    team.write_bytes(TEAM.encode(encoding))

    with pytest.raises(ConfigError, match=r"team\.toml is not UTF-8"):
        Solver(team)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            "max_concurrency",
            "max_concurency",
            "agents.0.max_concurency.*did you mean `max_concurrency`",
        ),
        ("iterations", "iteratons", "strategy.*iteratons.*did you mean `iterations`"),
        ("[budget]", "[budgets]", "did you mean `budget`"),
        ("= 32", '= "many"', "agents.0.max_concurrency.*integer"),
        ("= 600", "= -1", "budget.requests.*greater than 0"),
        ('"pheromone"', '"mcts"', "Unknown strategy 'mcts'.*vrest"),
        ('"vllm:', '"vlm:', "Did you mean vllm"),
        ("[[agents]]", "[agents]", r"written \[\[agents\]\]"),
        ('"http://127', '"127', "base_url.*http://"),
        ("seed = 7", "seed = ", "line 2"),
        ('"calls"', '"C:\\Users\\calls"', "single quotes"),
    ],
)
def test_a_mistake_is_named(team, old, new, message):
    team.write_text(TEAM.replace(old, new), encoding="utf-8")

    with pytest.raises(ConfigError, match=message):
        Solver(team)


@pytest.mark.parametrize("key", ["api_key", "api_key_env"])
@pytest.mark.parametrize("table", ["[[agents]]", "[judge]"])
def test_a_key_pasted_into_the_config_is_refused_and_not_repeated(team, table, key):
    team.write_text(f'{table}\nmodel = "openai:any"\n{key} = "sk-very-secret"\n')

    with pytest.raises(ConfigError, match="api_key_env") as caught:
        Solver(team)

    assert "sk-very-secret" not in str(caught.value)


def test_nothing_is_picked_silently(team, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-unused")
    monkeypatch.chdir(team.parent)
    team.rename("asynctree.toml")

    with pytest.raises(ConfigError, match=r"(?s)No model.*local.*openai:"):
        Solver()


def test_arguments_come_before_the_environment(team, monkeypatch):
    monkeypatch.setenv("ASYNCTREE_MODEL", "ollama:one")
    assert Solver().config.agents[0].model == "ollama:one"

    monkeypatch.setenv("ASYNCTREE_CONFIG", str(team))
    assert Solver().config.seed == 7
    assert [agent.model for agent in Solver(model=["ollama:a", "ollama:b"]).config.agents] == [
        "ollama:a",
        "ollama:b",
    ]


def test_arguments_keep_what_the_config_says_about_them(team):
    model = "vllm:Qwen/Qwen2-VL-7B-Instruct"

    config = Solver(team, model=model, strategy="pheromone", budget=Budget(seconds=5)).config

    assert (config.agents[0].name, config.strategy.iterations) == ("Zoë", 4)
    assert config.budget == Budget(requests=600, seconds=5)
    assert Solver(team, strategy="cheap").config.strategy == Vote(samples=3)
    assert Solver(team, strategy="vrest").config.strategy == VReST()


async def test_prompts_can_be_overridden_and_a_question_stays_text(chart):
    model, config = FakeProvider("7"), {"prompts": {"question": "Frage: {question}"}}

    await solve(chart, "Was ist {x.__class__}?", model=model, config=config, strategy="direct")

    assert model.requests[0].text.startswith("Frage: Was ist {x.__class__}?")
    with pytest.raises(ConfigError, match="querry"):
        Prompts(question="{querry}")
