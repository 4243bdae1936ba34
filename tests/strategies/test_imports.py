"""A config that names the user's own strategy or reward."""

import pytest

from asynctree import Config, ConfigError, Solver, solve
from asynctree.testing import FakeProvider
from tests.support import evaluating

bare_project, project = evaluating.bare_project, evaluating.project

CODE = """
from __future__ import annotations
from pathlib import Path
from typing import ClassVar
from asynctree.search import Branch, finish
from asynctree.strategies import Strategy

with Path(__file__).with_name("ran").open("a") as file:
    file.write("x")

class Mine(Strategy):
    name: ClassVar[str] = "mine"
    chains: int = 1

    def max_samples(self, agents):
        return self.chains

    async def search(self, run):
        branch = Branch(run.tree.root, run.team.agents[0], self.chains)
        await finish(run, [(branch, self.style, run.task.prompts.finish)])

class Half(Strategy): ...

async def small(task, chain):
    return 1 / (1 + int(chain[-1].answer))

def plain(task, chain): ...
"""
VARIANTS = """
[variants]
mine = { import = "own.py:Mine", chains = 2 }
smallest = { name = "best-of-n", samples = 3, reward = { import = "own.py:small" } }
"""


@pytest.fixture
def config(tmp_path):
    (tmp_path / "own.py").write_text(CODE)

    def config(text):
        (tmp_path / "own.toml").write_text(text)
        return tmp_path / "own.toml"

    return config


async def test_a_file_is_found_beside_the_config_and_runs_once(config, chart, tmp_path):
    options = {"config": config(VARIANTS), "model": FakeProvider(["9", "9", "3"])}
    assert (await solve(chart, "Which?", strategy="smallest", **options)).answer == "3"
    result = await solve(chart, "Which?", strategy="mine", **options)
    assert (result.strategy, result.usage.samples) == ("mine", 2)
    assert (tmp_path / "ran").read_text() == "x"


def test_an_installed_module_is_imported_by_name():
    table = {"import": "asynctree.strategies:Vote", "samples": 3}
    assert Config(strategy=table).strategy.samples == 3


@pytest.mark.parametrize("form", ["name", "table", "reward"])
async def test_only_a_config_imports(config, chart, tmp_path, form):
    place = f"{tmp_path}/own.py:Mine"
    reward = {"name": "vrest", "reward": {"import": place}}
    strategy = {"name": place, "table": {"import": place}, "reward": reward}[form]
    with pytest.raises(ConfigError, match="config"):
        await solve(chart, "Which?", model=FakeProvider("1"), strategy=strategy)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ('import = "own.py"', 'as "FILE.py:name"'),
        ('import = "lost.py:Mine"', "no file .*lost.py"),
        ('import = "own:Mine"', "no such module.*write own.py"),
        ('import = "own.py:Yours"', "defines no `Yours`"),
        ('import = "own.py:small"', "not a subclass"),
        ('import = "own.py:Half"', "must define `max_samples` and `search` and `name`"),
        ('import = "own.py:Mine", chain = 2', "did you mean `chains`"),
        ('import = "own.py:Mine", name = "vote"', "not both"),
        ('import = "broken.py:Mine"', "line 2 raised ZeroDivisionError"),
        ('name = "own.py:Mine"', "import = "),
        ('name = "vrest", reward = "own.py:small"', "import = "),
        ('name = "vrest", reward = { import = "own.py:plain" }', "async def"),
    ],
)
def test_mistakes_name_their_cause(config, tmp_path, table, cause):
    (tmp_path / "broken.py").write_text("\n1 / 0\n")
    with pytest.raises(ConfigError, match=f"own.toml: .*{cause}"):
        Solver(config(f"strategy = {{ {table} }}"), model=FakeProvider("1"))


@pytest.mark.parametrize(
    ("edit", "variant"), [(("1 / (1", "2 / (2"), "smallest"), (("s.finish", "s.direct"), "mine")]
)
def test_eval_does_not_mix_the_results_of_edited_code(project, edit, variant):
    for name, code in [("own", CODE), ("same", f"# A remark.{CODE}"), ("new", CODE.replace(*edit))]:
        (project.path / f"{name}.py").write_text(code)
    flags = "--strategy mine --strategy smallest --limit 1"
    for name in ("own", "same"):
        project.configure(VARIANTS.replace("own.py", f"{name}.py"))
        assert project.eval(flags)[variant]["accuracy"] == 1
    project.configure(VARIANTS.replace("own.py", "new.py"))
    with pytest.raises(ConfigError, match=f"other settings: options of {variant}\\."):
        project.eval(flags)
