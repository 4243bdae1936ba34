"""`asynctree tune`, and what `solve` makes of the config that it writes."""

import asyncio
import json
import random
import re
import tomllib
from html.parser import HTMLParser
from pathlib import Path

import pytest
from typer.testing import CliRunner

from asynctree import Agent, AsyncTreeError, Budget, ConfigError, FreeText, ProviderError, Solver
from asynctree._cli import app
from asynctree._config import read_config
from tests.support.charts import bar_chart
from tests.support.server import Say, Server, error

CHART = bar_chart()
SECRET = "sk-0123456789abcdefSECRET"


def doubling(seen):
    """`small` guesses on every fourth number. `large` always knows, and `wrong` never does."""
    number, model = int(re.search(r"twice (\d+)", seen.text)[1]), seen.body["model"]
    guesses = model == "wrong" or (model == "small" and number % 4 == 0)
    slip = random.Random(seen.body["seed"]).randrange(1, 10**6) if guesses else 0
    return Say(f"The answer is {2 * number + slip}.")


class Project:
    def __init__(self, path, server):
        self.path, self.server = path, server
        self.configure(small=1)
        self.ask(25)

    def configure(self, top="", each="", **prices):
        agents = [
            f'[[agents]]\nmodel = "vllm:{model}"\nname = "{model}"\n'
            f'base_url = "{self.server.url}"\n'
            f"retries = 0\nprofile = {{ logprobs = 0 }}\n{each}\n"
            f"price = {{ input = {price}, output = {price} }}\n"
            for model, price in prices.items()
        ]
        (self.path / "team.toml").write_text("\n".join([top, *agents]), encoding="utf-8")

    def ask(self, count, an_image=1):
        rows = [
            {
                "id": n,
                "image": f"{n // an_image}.png",
                "question": f"What is twice {n}?",
                "answer": 2 * n,
            }
            for n in range(count)
        ]
        for row in rows:
            (self.path / row["image"]).write_bytes(CHART)
        (self.path / "q.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))

    def tune(self, flags="", out="tuned.toml"):
        line = f"tune {self.path}/q.jsonl --config {self.path}/team.toml --out {self.path / out}"
        return CliRunner().invoke(app, f"{line} {flags}".split(), catch_exceptions=False).stdout

    @property
    def tuned(self):
        return self.path / "tuned.toml"

    async def solve(self, number, solver=None, **options):
        async with solver or Solver(self.tuned) as solver:
            return await solver.solve(bar_chart(), f"What is twice {number}?", **options)


@pytest.fixture
def project(tmp_path):
    with Server(doubling) as server:
        yield Project(tmp_path, server)


@pytest.fixture(scope="module")
def cascade(tmp_path_factory):
    """Tuned where `small` is right whenever it agrees with itself."""
    with Server(doubling) as server:
        project = Project(tmp_path_factory.mktemp("cascade"), server)
        project.configure('instructions = "Be \\"exact\\".\\n"', wrong=30, small=1, large=50)
        project.ask(40)
        project.printed = project.tune("--max-error 0.25")
        project.sent = server.count
        yield project


def test_it_finds_the_cascade_and_keeps_only_its_agents(cascade):
    config = read_config(cascade.tuned)
    assert [(one.agent, one.samples) for one in config.strategy.plan] == [
        ("small", 2),
        ("large", 1),
    ]
    assert [agent.name for agent in config.agents] == ["small", "large"]
    assert config.instructions == 'Be "exact".\n'
    assert "ask small × 2, if unsettled large" in cascade.printed
    assert "On 16 held-out questions it got 100.0%" in cascade.printed


def test_what_it_expects_to_spend_is_about_what_it_sends(cascade):
    calls = int(re.search(r"Expect roughly (\d+) calls and \$", cascade.printed)[1])
    assert 0.7 < calls / cascade.sent < 1.3


def test_tuning_again_sends_nothing_and_writes_the_same(cascade):
    before, sent = cascade.tuned.read_text("utf-8"), cascade.server.count
    cascade.tune("--max-error 0.25")
    assert (cascade.tuned.read_text("utf-8"), cascade.server.count) == (before, sent)


async def test_the_tuned_config_gives_a_probability_and_accepts(cascade):
    result = await cascade.solve(1001)
    assert (result.answer, result.accepted, result.usage.samples) == ("2002", True, 2)
    assert 0.9 < result.confidence < 1


@pytest.mark.parametrize(
    "options",
    [
        {"budget": Budget(samples=1)},
        {"instructions": "Answer in French."},
        {"history": [("What is twice 2?", "4")]},
        {"answer_type": FreeText},
        {"choices": ["2002", "7"]},
    ],
    ids=lambda options: next(iter(options)),
)
async def test_an_answer_unlike_those_tested_is_not_accepted(cascade, options):
    result = await cascade.solve(1001, **options)
    assert result.accepted is False and result.confidence < 0.9
    assert any("not calibrated" in note for note in result.notes)


async def test_an_answer_that_lost_a_call_is_not_accepted(cascade, monkeypatch):
    def without_small(seen):
        return error(500) if seen.body["model"] == "small" else doubling(seen)

    monkeypatch.setattr(cascade.server, "script", without_small)
    result = await cascade.solve(1001)
    assert (result.answer, result.accepted) == ("2002", False)


async def test_a_calibration_is_refused_under_other_settings(cascade):
    config = dict(read_config(cascade.tuned))
    small, large = config["agents"]
    changes = {
        "models": {"agents": [small, Agent(**dict(large) | {"model": "vllm:other"})]},
        "strategy": {"strategy": config["strategy"].model_copy(update={"temperature": 1})},
        "prompts": {"prompts": {"chain": "Think."}},
        "instructions": {"instructions": ""},
    }
    for group, change in changes.items():
        with pytest.raises(ConfigError, match=rf"other settings \({group}\)"):
            Solver(config | change)
    with pytest.raises(ConfigError, match=r"\(models\)"):
        Solver(cascade.tuned, model="vllm:large")
    with pytest.raises(ConfigError, match=r"\(strategy\)"):
        await cascade.solve(1, strategy="vote")
    harmless = Solver(config | {"seed": 5}, budget=Budget(seconds=600))
    assert (await cascade.solve(1, harmless, strategy="auto")).accepted


def test_the_page_has_three_plots_and_loads_nothing(cascade):
    tags = []
    parser = HTMLParser()
    parser.handle_starttag = lambda name, attributes: tags.append((name, dict(attributes)))
    parser.feed(cascade.tuned.with_suffix(".html").read_text("utf-8"))
    labels = [attributes["aria-label"] for name, attributes in tags if name == "svg"]
    assert labels == [
        "accuracy against dollars a question",
        "share right against confidence",
        "wrong among them against share accepted",
    ]
    assert not any({"src", "href"} & attributes.keys() for _, attributes in tags)


def test_it_says_when_one_direct_call_is_enough(project):
    project.configure(large=1)
    assert "One direct call to large is enough" in project.tune()
    result = asyncio.run(project.solve(8))
    assert (result.answer, result.usage.samples, result.accepted) == ("16", 1, None)


def test_where_no_threshold_passes_nothing_is_accepted(project):
    project.configure(wrong=1)
    assert "err too often" in project.tune("--max-error 0.3")
    result = asyncio.run(project.solve(8))
    assert result.accepted is False and result.confidence < 0.1


def test_too_few_labels_are_refused_before_anything_is_spent(project):
    with pytest.raises(ConfigError, match=r"at least 113 labelled questions.* There are 25"):
        project.tune("--max-error 0.05")  # 45 without an error, of the 40% that are held out
    assert "Expect roughly" in project.tune("--dry-run")
    assert not project.server.count and not project.tuned.exists()


def test_the_total_holds_over_resumes(project):
    for _ in range(2):
        with pytest.raises(AsyncTreeError, match="total ran out"):
            project.tune("--total requests=40")
        assert 20 < project.server.count <= 40 and not project.tuned.exists()
    project.tune("--total requests=400")
    bodies = [seen.raw for seen in project.server.requests]
    assert len(set(bodies)) == len(bodies) and project.tuned.exists()


def test_a_question_whose_calls_fail_is_left_out_and_tried_again(project):
    project.server.script = lambda seen: error(500) if "twice 7?" in seen.text else doubling(seen)
    assert "Left out: 1 question" in project.tune()
    project.server.script = doubling
    assert "Left out" not in project.tune()


def test_an_agent_that_does_not_work_ends_it(project):
    project.configure(small=1, large=2)
    project.server.script = lambda s: error(401) if s.body["model"] == "large" else doubling(s)
    with pytest.raises(ProviderError, match=r"too many to tune on the rest.* large"):
        project.tune()
    assert not project.tuned.exists()


def test_no_secret_is_written_and_names_stay_text(project):
    each = f'headers = {{ X-Key = "{SECRET}" }}\nextra_body = {{ user = "{SECRET}" }}'
    project.configure(each=each, large=1)
    team = project.path / "team.toml"
    text = team.read_text().replace("//127", f"//me:{SECRET}@127")
    team.write_text(text.replace('name = "large"', r'name = "<i>\n[x]\u001b"'))
    printed = project.tune()
    written = [path.read_text("utf-8") for path in project.path.glob("tuned.*l")]
    assert len(written) == 2 and not any(
        SECRET in one or "\x1b" in one for one in [printed, *written]
    )
    assert "<i>" not in project.tuned.with_suffix(".html").read_text("utf-8")
    assert "`base_url` and `headers` and `extra_body`" in printed
    assert read_config(project.tuned).agents[0].name == "<i>\n[x]\x1b"
    with pytest.raises(ConfigError, match=r"\(models\)"):  # until `extra_body` is back
        Solver(project.tuned)


OWN = """
from asynctree.strategies import Direct

class Own(Direct):
    async def search(self, run):
        double = str(2 * int(run.task.question.strip("What is twice?")))
        run.grow(run.tree.root, "chain", "Known.", run.team.agents[0], answer=double)
"""


def test_a_variant_can_win_and_its_paths_follow_the_config(project):
    (project.path / "own.py").write_text(OWN)
    top = 'cache = "replies"\n[variants.mine]\nimport = "own.py:Own"'
    project.configure(top, each='extra_body = { effort = "high", max_tokens = 99 }', small=1)
    assert "Keep the variant mine" in project.tune(out="far/tuned.toml")
    written = project.path / "far/tuned.toml"
    table = tomllib.loads(written.read_text("utf-8"))
    assert Path(table["cache"]["dir"]) == Path("../replies")
    assert asyncio.run(project.solve(4, Solver(written))).answer == "8"

    (project.path / "other.py").write_text(OWN.replace("2 *", "3 *"))
    written.write_text(written.read_text("utf-8").replace("own.py", "other.py"), "utf-8")
    with pytest.raises(ConfigError, match=r"\(strategy\)"):
        Solver(written)


def test_a_key_among_a_strategys_options_is_not_written(project):
    (project.path / "own.py").write_text(f"{OWN}\n    api_key: str = ''")
    project.configure(f'[strategy]\nimport = "own.py:Own"\napi_key = "{SECRET}"', small=1)

    assert "Copy `api_key`" in project.tune()

    for name in ("tuned.toml", "tuned.html", "tuned.run/run.json"):
        assert SECRET not in (project.path / name).read_text("utf-8")


def test_the_plan_fits_the_configs_budget(project):
    project.configure("[budget]\nsamples = 2", small=1, large=50)
    project.ask(40)

    assert "call to large is enough" in project.tune()


def test_questions_about_one_image_are_one_piece_of_evidence(project):
    project.configure(large=1)
    project.ask(60, an_image=4)
    with pytest.raises(ConfigError, match=r"23 different images.* 60 about 15"):
        project.tune("--max-error 0.25")

    project.ask(92, an_image=4)  # 10 images are held out, and one wrong answer in 10 is too many
    project.server.script = lambda s: Say("The answer is 1.") if is_wrong(s) else doubling(s)

    def is_wrong(seen):
        return int(re.search(r"twice (\d+)", seen.text)[1]) // 4 % 8 == 0

    printed = project.tune("--max-error 0.25")
    assert "52 questions choose the plan, and 40 test it" in printed
    assert "No threshold passed" in printed


@pytest.mark.parametrize("name", ["tuned.toml", "tuned.html"])
def test_another_file_of_the_same_name_is_kept(project, name):
    (project.path / name).write_text("mine")
    with pytest.raises(ConfigError, match=f"overwrite .*{name}"):
        project.tune()


@pytest.mark.parametrize(
    ("flags", "out", "message"),
    [
        ("--max-error 5", "tuned.toml", "such as 0.05"),
        ("--max-error nan", "tuned.toml", "such as 0.05"),
        ("", "tuned.html", "such as tuned.toml"),
        ("", "team.toml", "would overwrite"),
        ("--limit 3", "tuned.toml", "at least 25"),
    ],
)
def test_bad_input_is_named(project, flags, out, message):
    with pytest.raises(ConfigError, match=message):
        project.tune(flags, out)
