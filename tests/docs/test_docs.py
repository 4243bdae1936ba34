"""The manual's examples run, its configs load, its links resolve and its tables match the code."""

import ast
import asyncio
import inspect
import logging
import re
import shutil
import tomllib
from pathlib import Path

import pytest
from asynctree.providers.access import Access

from asynctree import Agent, Budget, Config, Profile
from asynctree.strategies import BY_NAME
from asynctree.tools import Navigation
from tests.support.pdfs import pdf
from tests.support.server import Server, verdict

ROOT = Path(__file__).parents[2]
PAGES = [
    *ROOT.glob("*.md"),
    *sorted(ROOT.glob("docs/*.md")),
    *sorted(ROOT.glob("cookbook/**/*.md")),
]
BLOCK = re.compile(r"(?ms)^```(\w*)\n(.*?)^```")
MOVES = Navigation.generate(level=4, seed=0).solution
TABLE = '{"rows": [{"year": 2021, "sales": 58}]}'


def blocks(page, language):
    return [code for kind, code in BLOCK.findall(page.read_text("utf-8")) if kind == language]


def pages_with(language):
    pages = [page for page in PAGES if blocks(page, language)]
    return pytest.mark.parametrize("page", pages, ids=lambda page: str(page.relative_to(ROOT)))


def reader(seen):
    if '"direction"' in seen.text:
        return MOVES[sum(message["role"] == "assistant" for message in seen.body["messages"])]
    if seen.is_verdict:
        return verdict(0.9)
    return f"<answer>{TABLE}</answer>" if '"rows"' in seen.text else "The answer is 2021."


@pytest.fixture
def server(tmp_path, monkeypatch):
    """A working folder with the examples' files, where every service is a loopback server."""
    monkeypatch.chdir(tmp_path)
    for name in ("chart.png", "figure.png"):
        shutil.copy(ROOT / "cookbook/chart.png", name)
    Path("report.pdf").write_bytes(pdf("Staff by office", "Bicycles sold by year"))
    with Server(reader) as server:
        monkeypatch.setattr(Access, "_default_url", lambda _: server.url)
        monkeypatch.setenv("OPENAI_API_KEY", "sk-test")
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)  # for the SDK's own client
        monkeypatch.setenv("ASYNCTREE_MODEL", "compatible:test")
        yield server
    logging.getLogger("asynctree").setLevel(logging.NOTSET)


@pages_with("python")
async def test_the_examples_run(page, server):
    names = {"__name__": "example"}
    for code in blocks(page, "python"):
        compiled = compile(code, page.name, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
        if compiled.co_flags & inspect.CO_COROUTINE:
            await eval(compiled, names)
        else:
            await asyncio.to_thread(exec, compiled, names)


@pages_with("toml")
def test_the_configs_load(page):
    for text in blocks(page, "toml"):
        if "project" not in (table := tomllib.loads(text)):
            Config(**table)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_the_links_resolve(page):
    prose = BLOCK.sub("", page.read_text("utf-8"))
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            titles = re.findall(r"(?m)^#+ (.*)", target.read_text("utf-8"))
            assert anchor in [
                re.sub(r"[^\w -]", "", one.lower()).replace(" ", "-") for one in titles
            ]


@pytest.mark.parametrize("settings", [Config, Agent, Budget, Profile, *BY_NAME.values()])
def test_every_setting_is_documented(settings):
    manual = "".join(page.read_text("utf-8") for page in PAGES)

    missing = [name for name in settings.model_fields if not re.search(rf"`\[*{name}\b", manual)]

    assert not missing


@pytest.mark.parametrize("name", BY_NAME)
def test_the_table_of_strategies_gives_the_true_worst_case(name):
    row = rf"(?m)^\| \[?`{name}`.* \| {BY_NAME[name]().max_samples(1):,} \|$"

    assert re.search(row, (ROOT / "docs/strategies.md").read_text("utf-8"))
