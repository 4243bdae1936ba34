"""Finding the panel that a question is about, and `auto`'s use of that."""

import io
import math

import pytest
from PIL import Image, ImageDraw

from asynctree import Budget, Completion, Profile, Result, solve
from asynctree.images import load_picture
from asynctree.images.panels import Layout
from asynctree.strategies import Zoom
from asynctree.testing import FakeProvider
from benchmarks.pages import STYLES, lay_out
from tests.support.charts import bar_chart

MARK = (255, 0, 0)
SMALL = Profile(resolution=1024, reasons=False)


def page(count=4, marked=2, style="grid"):
    """A page of charts with small text, and the box of the one that has a red mark."""
    charts = [Image.open(io.BytesIO(bar_chart(size=(760, 300)))) for _ in range(count)]
    ImageDraw.Draw(charts[marked]).rectangle((60, 60, 90, 90), MARK)
    image, boxes = lay_out(charts, style, 0)
    return image, boxes[marked]


def has_mark(picture):
    return MARK in {colour for _, colour in picture.open().reduce(4).getcolors(2**20)}


def is_close(request):
    return any(has_mark(one) and max(one.size) <= 1024 for one in request.pictures)


def reader(logprobs=True, profile=SMALL):
    """Reads the marked chart only if it is shown at a readable size."""

    def reply(request):
        text, chance = ("42", 0.95) if is_close(request) else (str(request.seed), 0.3)
        return Completion(text, logprob=math.log(chance) if logprobs else None)

    def verdict(request):
        return 0.8 if has_mark(request.pictures[0]) else 0.2

    return FakeProvider(reply, verdicts=verdict, profile=profile)


def overlap(one, other):
    width = min(one[2], other[2]) - max(one[0], other[0])
    height = min(one[3], other[3]) - max(one[1], other[1])
    return max(width, 0) * max(height, 0) / ((other[2] - other[0]) * (other[3] - other[1]))


@pytest.mark.parametrize("style", STYLES)
async def test_the_answer_comes_from_the_right_panel_and_says_so(style):
    image, box = page(style=style)

    result = await solve(image, "How many?", model=reader())

    assert (result.answer, result.source.image) == ("42", 1)
    assert overlap(result.source.box, box) > 0.7
    assert str(result.source) in result.to_html()
    assert Result.model_validate_json(result.model_dump_json()).source == result.source


@pytest.mark.parametrize("strategy", ["zoom", "auto"])
async def test_without_logprobs_verdicts_and_agreement_find_it(strategy):
    image, box = page()
    model = reader(logprobs=False, profile=Profile(resolution=1024, logprobs=0))

    result = await solve(image, "How many?", model=model, strategy=strategy)

    assert result.answer == "42"
    assert overlap(result.source.box, box) > 0.7


@pytest.mark.parametrize(("yes", "titles_read"), [(0.1, 2), (0.9, 0)])
async def test_titles_are_read_where_the_judge_cannot_tell_panels_apart(yes, titles_read):
    def reply(request):
        if "title" in request.text:
            return "Ferry passengers" if is_close(request) else "Museum visitors"
        is_part = max(request.pictures[0].size) <= 1024
        return Completion("42" if is_close(request) else "7", logprob=-0.01 if is_part else -3)

    model = FakeProvider(reply, verdicts=lambda one: yes if is_close(one) else 0.2, profile=SMALL)

    result = await solve(page()[0], "How many passengers took a ferry?", model=model)

    assert (result.answer, result.confidence > 0.5) == ("42", True)
    assert sum("title" in one.text for one in model.requests) == titles_read


async def test_a_follow_up_finds_its_panel_by_the_earlier_question():
    def reply(request):
        if "title" in request.text:
            return "Ferry passengers" if is_close(request) else "Museum visitors"
        is_part = max(request.pictures[0].size) <= 1024
        return Completion("42" if is_close(request) else "7", logprob=-0.01 if is_part else -3)

    model = FakeProvider(reply, verdicts=lambda one: 0.4 if is_close(one) else 0.6, profile=SMALL)
    history = [("How many passengers took a ferry in 2020?", "40")]

    result = await solve(page()[0], "And in 2022?", model=model, history=history)

    assert result.answer == "42"


async def test_a_question_about_several_panels_is_answered_from_the_whole():
    def is_whole(request):
        return request.pictures[0].size[0] > 1024

    model = FakeProvider(
        lambda one: Completion("whole" if is_whole(one) else "part", logprob=-0.5),
        verdicts=lambda one: 0.9 if is_whole(one) else 0.1,
        profile=SMALL,
    )

    result = await solve(page()[0], "Which chart is highest?", model=model)

    assert (result.answer, result.source) == ("whole", None)


async def test_of_many_panels_only_the_likely_groups_are_opened():
    result = await solve(page(24, 13)[0], "How many?", model=reader(), strategy="zoom")

    assert result.answer == "42"
    assert [step.kind for step in result.steps] == ["view", "view", "chain"]
    assert result.usage.requests < 2 * 24 / 2


async def test_the_second_image_can_hold_the_answer(chart):
    assert (await solve([chart, page()[0]], "How many?", model=reader())).source.image == 2


async def test_an_image_with_no_gaps_is_tiled_when_zoom_is_asked_for():
    image = Image.effect_noise((1800, 1500), 40).convert("RGB")
    ImageDraw.Draw(image).rectangle((1500, 1200, 1530, 1230), MARK)

    result = await solve(image, "How many?", model=reader(), strategy="zoom")

    assert result.answer == "42"
    assert result.source.box[2:] == image.size


@pytest.mark.parametrize("size", [(640, 440), (3200, 2200), (700, 2400)])
async def test_auto_never_zooms_into_one_plain_chart(size):
    model = FakeProvider(Completion("42", logprob=0), profile=SMALL)

    assert (await solve(bar_chart(size=size), "How many?", model=model)).usage.requests == 1


async def test_auto_does_not_zoom_for_a_model_that_can_read_the_page():
    model = FakeProvider(Completion("42", logprob=0), profile=Profile(reasons=False))

    assert (await solve(page()[0], "How many?", model=model)).usage.requests == 1


@pytest.mark.parametrize(("halves", "is_whole"), [([2], False), ([2, 3], True), ([], True)])
async def test_a_record_is_read_once_and_from_a_part_only_if_that_has_it_all(halves, is_whole):
    charts = [Image.open(io.BytesIO(bar_chart(size=(760, 300)))) for _ in range(4)]
    for index in halves:
        ImageDraw.Draw(charts[index]).rectangle((60, 60, 90, 90), MARK)
    model = FakeProvider("[1, 2]", verdicts=lambda one: 0.9 * is_close(one), profile=SMALL)

    image = lay_out(charts, "grid", 0)[0]
    result = await solve(image, "Copy it.", model=model, strategy="zoom", answer_type=list[int])

    (asked,) = [one for one in model.requests if "Yes or No" not in one.text]
    assert result.value == [1, 2]
    assert (result.source is None) == (asked.pictures[0].size == image.size) == is_whole


async def test_it_keeps_to_its_views_and_to_a_budget():
    image = page(6)[0]

    few = await solve(image, "?", model=reader(), strategy=Zoom(views=2))
    poor = await solve(image, "?", model=reader(), budget=Budget(samples=1))

    assert few.usage.samples == 2 * (1 + 2)
    assert (poor.usage.samples, poor.stop_reason, poor.source) == (1, "samples", None)


async def test_it_replays(tmp_path):
    image = page()[0]
    first = await solve(image, "How many?", model=reader(), cache=tmp_path)

    replay = {"dir": tmp_path, "mode": "replay"}
    again = await solve(image, "How many?", model=reader(), cache=replay)

    assert (again.tree, again.usage.requests) == (first.tree, 0)


@pytest.mark.parametrize("size", [(1, 1), (3, 4000), (4000, 2)])
def test_an_odd_image_has_no_panels(size):
    assert Layout(load_picture(Image.effect_noise(size, 90)).open()).panels(32) == []


async def test_a_box_is_in_the_users_pixels_though_a_budget_shrank_the_image():
    image, box = page(marked=3)
    large, box = image.resize((2 * image.width, 2 * image.height)), [2 * edge for edge in box]
    model = reader(profile=Profile(resolution=600, reasons=False))

    result = await solve(large, "?", model=model, strategy="zoom", budget=Budget(tokens=5000))

    assert "shrunk" in result.notes[0]
    assert max(node.source.box[2] for node in result.tree.nodes if node.source) > box[2] - 150
