"""Each benchmark on records written here, in its official layout and with the Hub's columns."""

import json
import sys
import zipfile
from pathlib import Path

import pytest

from asynctree import ConfigError, Solver
from asynctree._evaluation.catalog import BENCHMARKS, load
from asynctree._evaluation.items import Item
from asynctree._evaluation.published import read_published
from asynctree.tools import Navigation
from tests.support import evaluating
from tests.support.server import Say

bare_project, project = evaluating.bare_project, evaluating.project

PAPERS = Path(__file__).parents[2] / "cookbook/papers"
IMAGE = "<image>"
QUESTION = "How many were sold?"

MATHVISTA = {
    **{"pid": "1", "question": QUESTION, "image": "images/1.jpg", "choices": None, "unit": None},
    **{"precision": 1.0, "answer": "7.0", "answer_type": "float"},
    "metadata": {"task": "figures", "skills": ["sums", "logic"]},
}
MATHVISION = {
    **{"id": "1", "question": f"{QUESTION}\n<image1>", "image": "images/1.jpg"},
    **{"options": ["3", "7"], "answer": "B", "level": 1, "subject": "counting"},
}
GRAB = {
    **{"pid": 0, "question": QUESTION, "answer": "7", "image": "images/0.png"},
    **{"task": "series", "category": "Counting", "complexity": 0},
}
CHARTX = {"chart_type": "bar", "imgname": "b", "img": "./bar/png/b.png"}
GEOMETRY = {"problem_text": QUESTION, "choices": ["3", "7"], "answer": "B", "precise_value": [3, 7]}
FILES = {
    "chartqa": {
        "test/test_human.json": [{"imgname": "a.png", "query": QUESTION, "label": "7"}],
        "test/test_augmented.json": [{"imgname": "a.png", "query": "And then?", "label": "7"}],
        "test/png/a.png": IMAGE,
    },
    "mathvista": {"data/testmini.json": {"1": MATHVISTA}, "images/1.jpg": IMAGE},
    "mathvision": {"data/testmini.jsonl": MATHVISION, "images/1.jpg": IMAGE},
    "charxiv": {
        "data/reasoning_val.json": {
            "0": {"figure_id": 0, "query": QUESTION, "answer": "7", "inst_category": 4}
        },
        "images/0.jpg": IMAGE,
    },
    "charxiv-descriptive": {
        "data/descriptive_val.json": {
            "0": {"figure_id": 0, "subplot_loc": [1, 2], "qids": [10, 19], "answers": ["7", 7]}
        },
        "images/0.jpg": IMAGE,
    },
    "grab": {"data/grab.json": {"0": GRAB}, "data/images/0.png": IMAGE},
    "chartx": {
        "ChartX_annotation_test.json": [
            CHARTX | {"QA": {"input": QUESTION, "ouput_put": "$7"}},
            CHARTX,
        ],
        "bar/png/b.png": IMAGE,
    },
    "geomverse": {
        "p1/ex.json": {
            **{"problem_text": QUESTION, "code": "draw()", "image_path_code": "p1/1.png"},
            "ext_info": {"label": "7.05"},
        },
        "p1/1.png": IMAGE,
    },
    "geometry3k": {
        "test/1/data.json": GEOMETRY,
        "test/1/img_diagram.png": IMAGE,
        "train/2/data.json": GEOMETRY | {"answer": "A"},
    },
}
CHARXIV = {
    **{"image": IMAGE, "figure_path": "images/0.jpg", "subplot_row": 1, "subplot_col": 2},
    **{"reasoning_q": QUESTION, "reasoning_a": "7", "reasoning_a_type": 4, "subplot_loc": None},
    **{f"descriptive_q{n}": template for n, template in enumerate([10, 19, 1, 2], 1)},
    **{f"descriptive_a{n}": "7" for n in range(1, 5)},
}
TABLES = {
    "chartqa": {"image": IMAGE, "query": QUESTION, "label": ["7"], "human_or_machine": 0},
    "mathvista": MATHVISTA | {"decoded_image": IMAGE},
    "mathvision": MATHVISION | {"decoded_image": IMAGE},
    "charxiv": CHARXIV,
    "charxiv-descriptive": CHARXIV,
    "grab": GRAB | {"decoded_image": IMAGE},
    "geometry3k": {
        **{"images": [IMAGE], "problem": f"<image>{QUESTION}"},
        **{"choices": ["3", "7"], "ground_truth": "B"},
    },
}


def write(root, files, chart):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(chart if content == IMAGE else json.dumps(content).encode())
    return root


@pytest.mark.parametrize("name", FILES)
def test_the_gold_answer_scores_and_another_does_not(project, chart, name):
    write(project.path / "data", FILES[name], chart)
    for answer, accuracy in ((7, 1), (3, 0)):
        project.server.script = Say(f"The answer is {answer}.")
        row = project.eval("--data data --strategy direct", f"run{answer}", name)["direct"]
        assert (row["accuracy"], row["failed"]) == (accuracy, 0)
    assert (row["scoring"] == "approximate") == name.startswith(("charxiv", "chartx"))


@pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::DeprecationWarning")
@pytest.mark.parametrize("name", TABLES)
def test_the_hubs_columns_give_the_same_item(tmp_path, chart, monkeypatch, name):
    datasets = pytest.importorskip("datasets")
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    table = datasets.Dataset.from_list([TABLES[name]])
    for column, value in TABLES[name].items():
        if value in (IMAGE, [IMAGE]):
            image, kind = {"bytes": chart, "path": None}, datasets.Image()
            image, kind = ([image], datasets.List(kind)) if value != IMAGE else (image, kind)
            table = table.remove_columns(column).add_column(column, [image])
            table = table.cast_column(column, kind)
    file = "val" if "charxiv" in name else f"data/{BENCHMARKS[name].hub.split}-00000"
    table.to_parquet(tmp_path / f"hub/{file}.parquet")
    ours = next(iter(load(name, write(tmp_path / "files", FILES[name], chart))[1]))
    theirs = next(iter(load(name, tmp_path / "hub")[1]))
    assert (theirs.question, theirs.gold, theirs.choices) == (
        ours.question,
        ours.gold,
        ours.choices,
    )
    assert (theirs.details, theirs.images) == (ours.details, [chart])


def test_chartx_reads_the_hubs_archive(tmp_path, chart):
    write(tmp_path, dict(list(FILES["chartx"].items())[:1]), chart)
    with zipfile.ZipFile(tmp_path / "ChartX_png.zip", "w") as archive:
        archive.writestr("ChartX_png/bar/png/b.png", chart)
    assert [item.images for item in load("chartx", tmp_path)[1]] == [[chart]]


def test_chartqa_asks_verbatim_and_alternates_its_halves(tmp_path, chart):
    items = load("chartqa", write(tmp_path, FILES["chartqa"], chart))[1]
    assert {item.id: item.question for item in items} == {
        "human-0": QUESTION,
        "augmented-0": "And then?",
    }


def test_a_benchmarks_own_images_come_before_its_neighbours(tmp_path, chart):
    write(tmp_path, FILES["grab"] | {"images/0.png": IMAGE}, chart)
    (item,) = load("grab", tmp_path / "data")[1]
    assert item.images == [str(tmp_path / "data/images/0.png")]


def test_missing_images_stop_a_run_before_it_spends(project, chart):
    write(project.path / "data", {"grab.json": {"0": GRAB}}, chart)
    with pytest.raises(ConfigError, match="1 of 1 items lack their image"):
        project.eval("--data data", source="grab")
    assert not project.server.count


def test_a_file_of_another_shape_is_named(tmp_path, chart):
    write(tmp_path, {"grab.json": {"0": {"pid": 0}}}, chart)
    with pytest.raises(ConfigError, match="lacks 'image'"):
        list(load("grab", tmp_path)[1])


@pytest.mark.parametrize(("name", "module"), [("mathvision", "math_verify"), ("grab", "datasets")])
def test_a_missing_extra_is_named(monkeypatch, name, module):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ConfigError, match=r"asynctree\[eval\]"):
        list(load(name)[1])


def test_mathvistas_guess_is_reported_apart(project, chart):
    row = MATHVISTA | {"choices": ["yes", "no"], "answer": "no", "answer_type": "text"}
    write(project.path / "data", FILES["mathvista"] | {"data/testmini.json": {"1": row}}, chart)
    project.server.script = Say("Purple.")
    direct = project.eval("--data data --strategy direct", source="mathvista")["direct"]
    assert (direct["accuracy"], direct["with_guesses"]) == (0, 1)
    assert list(direct["breakdown"]["skill"]) == ["logic", "sums"]


CHOICES = {"choices": ["red", "green", "blue"]}
ROOTS = {"details": {"value": 3**0.5, "values": [1, 3**0.5, 3]}}


@pytest.mark.parametrize(
    ("name", "gold", "fields", "right", "wrong"),
    [
        ("chartqa", "100", {}, ["105", "95%", "$100", "100 million"], ["105.1", "100-200", "100π"]),
        ("chartqa", "0.12", {}, ["12%"], ["12"]),
        ("chartqa", "0", {}, ["0"], ["0.0"]),
        ("chartqa", "40-59 years", {}, ["40-59 Years"], ["40"]),
        ("chartqa", "Messenger*", {}, ["messenger"], ["Mess"]),
        ("chartx", "$2 million", {}, ["2", "2.1 million", "2000000"], ["2.2", "2 billion"]),
        ("grab", "1.0", {}, ["1.0", "1.0 units"], ["1", "1.00", "1.05"]),
        ("mathvista", "2", {"details": {"type": "integer"}}, ["2.9", "x = 2", "2 m"], ["2/3", "a"]),
        ("mathvista", "0.2", {"details": {"type": "float", "precision": 1}}, ["0.24"], ["0.26"]),
        ("mathvista", "green", CHOICES, ["B", "(b) red", "greenish"], ["b", "C", ""]),
        ("mathvision", "green", CHOICES | {"details": {"label": "B"}}, ["(b)"], ["red", ""]),
        (
            "mathvision",
            r"\frac{\sqrt{2}}{2}",
            {"details": {"label": r"\frac{\sqrt{2}}{2}"}},
            ["0.71", r"x = \frac{1}{\sqrt{2}}", "√2/2"],
            ["0.7", "2", "}{"],
        ),
        ("geomverse", "100", {}, ["101.9", "AB = 99 cm^2"], ["102", "100 or 5", "none"]),
        ("geometry3k", r"\sqrt{3}", ROOTS, ["1.4", r"\sqrt{3}", "√5"], ["1.3", "9e99", "x"]),
    ],
)
def test_rules(name, gold, fields, right, wrong):
    item = Item("1", [], QUESTION, gold, **fields)
    assert [answer for answer in right + wrong if BENCHMARKS[name].rule(item, answer)] == right


def test_an_answer_is_never_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    item = Item("1", [], QUESTION, r"\sqrt{2}", details={"label": "x", "value": 1, "values": [1]})
    for name in ("mathvision", "geometry3k"):
        assert not BENCHMARKS[name].rule(item, "__import__('os').mkdir('ran1')")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["navigation", "tiling"])
def test_a_puzzle_checks_a_plan(project, name):
    plan = next(iter(load(name)[1])).gold
    short = json.dumps(json.loads(plan)[:-1])
    for out, answer, accuracy in (("whole", plan, 1), ("short", short, 0)):
        project.server.script = Say(f"The answer is {answer}")
        assert project.eval("--strategy cot --limit 1", out, name)["cot"]["accuracy"] == accuracy


@pytest.mark.parametrize(
    "layout",
    [
        "```json\n{line}\n```",
        "The answer is:\n```json\n{indented}\n```\nThis answer ends on D.",
        "I would start with {first}.\n{line}",
        "A draft: [{first}]. The answer is\n{lines}",
        '{{"steps": {line}}}',
    ],
)
def test_a_plan_is_read_however_it_is_laid_out(project, layout):
    line = next(iter(load("navigation")[1])).gold
    plan = json.loads(line)
    moves = [json.dumps(move | {"why": "it is free"}) for move in plan]
    forms = {"line": line, "indented": json.dumps(plan, indent=2), "lines": "\n".join(moves)}
    project.server.script = Say(layout.format(first=moves[0], **forms))
    assert project.eval("--strategy cot --limit 1", source="navigation")["cot"]["accuracy"] == 1
    assert project.sheet()[0]["answer"] == line


def test_visuothink_acts_in_a_released_map_and_its_page_has_the_drawings(project, chart):
    grid = {"initial_map": [["🏠", "⬜"], ["🚧", "🏢"]]}
    moves = Navigation.load(write(project.path / "maps/1", {"solution.json": grid}, chart)).solution
    project.server.script = lambda seen: Say(moves["now at (1, 0)" in seen.text])
    row = project.eval("--data maps --strategy visuothink", source="navigation")["visuothink"]
    assert row["accuracy"] == 1
    project.command("show run maps-1 --out page.html")
    assert (project.path / "page.html").read_text().count("data:image/") >= 3


@pytest.mark.parametrize("paper", ["vrest", "pheromone", "visuothink"])
def test_each_published_figure_has_its_variant(paper):
    variants = Solver.from_config(PAPERS / f"{paper}.toml").config.variants
    file = PAPERS / f"{paper}-published.toml"
    names = [name for name in BENCHMARKS if f"[{name}]" in file.read_text()]
    assert len(names) >= 3
    for name in names:
        assert read_published(file, name).accuracy.keys() <= variants.keys()
