"""Finding the pages that a question needs, before any strategy runs."""

import asyncio
import io
import math
import pickle
from functools import cache

import pytest
from PIL import Image

from asynctree import (
    Budget,
    Completion,
    FreeText,
    ImageError,
    LeaderEvent,
    NoAnswerError,
    Profile,
    ProviderError,
    Result,
    solve,
)
from asynctree.images import pdf as pdf_module
from asynctree.strategies import BY_NAME
from asynctree.testing import FakeProvider
from tests.support.pdfs import page, pdf, scan
from tests.support.zoomer import RIGHT, red_box

MARK = (100, 200, 150, 300)
QUESTION = "How many ferries left Oslo?"
FILLER = "Nothing much happened here, as the long report explains."
SURE = Completion("<answer>42</answer>", logprob=math.log(0.99))


def report(count=12, at=7, **others):
    """The answer's page has a red mark. Keywords such as `p2` give other pages."""
    pages = {f"p{at}": page(f"Ferries leaving Oslo\n{FILLER}", marks=[MARK]), **others}
    return pdf(*(pages.get(f"p{number}", FILLER) for number in range(1, count + 1)))


@cache
def is_marked(data):
    image = Image.open(io.BytesIO(data))
    image.draft("RGB", (100, 100))
    return red_box(image) is not None


def marks(request):
    return sum(is_marked(picture.data) for picture in request.pictures)


def reader(needed=1, continues=False, **options):
    """It is right if it sees enough marked pages, and as sure of a wrong answer if not."""

    def verdict(request):
        if "run on from" in request.text:
            return 0.95 if continues and marks(request) == 2 else 0.02
        return 0.95 if marks(request) >= (1 if "any part" in request.text else needed) else 0.02

    def reply(request):
        return SURE if marks(request) >= needed else Completion("13", logprob=SURE.logprob)

    return FakeProvider(reply, verdicts=verdict, **options)


def pages_read(result):
    return sorted(step.source.page for step in result.steps if step.kind == "view")


def pages_seen(model):
    return len({picture.key for request in model.requests for picture in request.pictures})


@pytest.mark.parametrize("strategy", BY_NAME)
async def test_every_strategy_reads_the_right_page_alone(strategy):
    model, events = reader(), []
    model._replies = lambda _: SURE

    result = await solve(report(), QUESTION, model=model, strategy=strategy, on_event=events.append)

    assert (result.answer, result.source.page, result.source.box) == ("42", 7, (0, 0, 595, 842))
    assert pages_seen(model) == 1
    assert marks(model.requests[0])
    leaders = [event for event in events if isinstance(event, LeaderEvent)]
    assert leaders[-1].confidence == result.confidence
    for index, node in enumerate(result.tree.nodes):
        assert node.id == index
        assert all(
            (one.parent, one.depth) == (index, node.depth + 1) for one in result.tree.children(node)
        )
    assert sum(len(node.children) for node in result.tree.nodes) == len(result.tree.nodes) - 1


async def test_the_judge_tells_a_chart_from_a_mention_of_it():
    document = report(p2="Contents\nHow many ferries left Oslo\nand other matters of note")

    result = await solve(document, QUESTION, model=(model := reader()))

    assert (result.answer, result.source.page, pages_seen(model)) == ("42", 7, 2)
    assert result.confidence == pytest.approx(0.99)


async def test_a_long_document_costs_no_more_than_a_short_one(monkeypatch):
    drawn, draw = [], pdf_module.Pdf.draw
    monkeypatch.setattr(pdf_module.Pdf, "draw", lambda *a: drawn.append(a[1].number) or draw(*a))
    short, long = [await solve(report(n, n - 3), QUESTION, model=reader()) for n in (50, 500)]

    assert (short.source.page, long.source.page) == (47, 497)
    assert short.usage.requests == long.usage.requests
    assert drawn == [47, 497]


@pytest.mark.parametrize("format", ["PDF", "TIFF"])
async def test_the_judge_finds_a_scanned_page(format):
    result = await solve(scan(5, [4], format), QUESTION, model=reader())

    assert (result.answer, result.source.page, result.source.box) == ("42", 4, (0, 0, 300, 420))


async def test_a_scanned_page_is_found_among_pages_of_text():
    document = report(p7=page("7", marks=[MARK]), p3=f"Ferries left Oslo. {FILLER}")

    assert (await solve(document, QUESTION, model=reader())).source.page == 7


async def test_a_page_is_found_though_the_question_uses_other_words():
    document = report(p1=f"Boats of Norway. {FILLER}")

    result = await solve(document, "How many boats sailed?", model=reader())

    assert (result.answer, result.source.page) == ("42", 7)


async def test_a_follow_up_stays_on_its_subject():
    result = await solve(report(40, 35), "And in May?", history=[(QUESTION, "9")], model=reader())

    assert result.source.page == 35


async def test_a_page_that_the_question_names_is_looked_at():
    assert (await solve(report(40, 35), "What is on page 35?", model=reader())).source.page == 35


async def test_an_answer_that_is_on_no_page_is_not_trusted():
    document = report(40, p7=f"Ferries leaving Oslo\n{FILLER}")

    result = await solve(document, QUESTION, model=reader())

    assert (result.answer, result.source) == ("13", None)
    assert result.confidence < 0.05
    assert "25 of 40 were looked at" in result.notes[0]


async def test_a_question_about_two_pages_gets_both():
    document = report(p11=page(f"Buses in Riga\n{FILLER}", marks=[MARK]))

    result = await solve(document, "Sum Oslo's ferries and the coaches.", model=reader(needed=2))

    assert (result.answer, pages_read(result)) == ("42", [7, 11])
    assert result.confidence > 0.6


async def test_the_words_bring_a_second_page_where_the_judge_is_vague():
    document = report(p11=page(f"Buses leaving Riga\n{FILLER}", marks=[MARK]))
    model = reader(needed=2)
    model._verdicts = lambda _: 0.55

    result = await solve(document, "Sum the ferries of Oslo and the buses of Riga.", model=model)

    assert (result.answer, pages_read(result)) == ("42", [7, 11])


async def test_a_table_is_followed_over_the_ends_of_pages():
    rest = page(FILLER, marks=[MARK])
    document, model = report(p6=rest, p8=rest, p9=rest), reader(continues=True)

    result = await solve(document, QUESTION, model=model, answer_type=FreeText)

    assert (pages_read(result), result.source.page) == ([6, 7, 8, 9], 7)
    assert marks(model.requests[-1]) == 4


async def test_a_table_is_followed_from_a_page_that_plainly_lacks_its_end():
    model = reader(needed=2, continues=True)
    judge = model._verdicts
    rest = page(FILLER, marks=[(100, 600, 150, 700)])

    def verdict(request):  # the second page has no title, and alone is not known for a part
        alone = [red_box(picture.open()) for picture in request.pictures] == [
            (200, 1200, 300, 1400)
        ]
        return 0.02 if alone else judge(request)

    model._verdicts = verdict
    result = await solve(report(4, 1, p2=rest), QUESTION, model=model, answer_type=FreeText)

    assert pages_read(result) == [1, 2]


async def test_a_blank_cover_does_not_stand_in_for_pages_whose_words_do_not_match():
    model = reader()
    model._verdicts = lambda request: 0.6 if marks(request) else 0.3

    assert (await solve(report(4, 3, p1=""), "Boats?", model=model)).source.page == 3


async def test_pages_that_do_not_fit_are_named_and_lower_each_confidence():
    async def ask(max_images):
        model = reader(continues=True, profile=Profile(max_images=max_images))
        model._replies = lambda _: "<answer>[1, 2]</answer>"
        return await solve(scan(4, [1, 2, 3, 4]), QUESTION, model=model, answer_type=list[int])

    roomy, cramped = await ask(20), await ask(3)

    assert (pages_read(roomy), roomy.notes) == ([1, 2, 3, 4], [])
    assert cramped.notes == ["pages that may matter were left out for lack of room: 3, 4"]
    assert cramped.fields["0"] == pytest.approx(roomy.fields["0"] / 2)


async def test_pages_like_those_that_were_read_are_named_and_lower_the_confidence():
    invoices = pdf(*(page(f"Invoice {n}\n{FILLER}", marks=[MARK]) for n in range(1, 7)))

    result = await solve(invoices, "Sum the invoices.", model=reader(), strategy="direct")

    assert result.notes == ["pages that may matter were left out for lack of room: 4, 5, 6"]
    assert result.confidence < 0.5


async def test_a_record_from_a_few_pages_is_credited_to_the_right_one():
    model = reader()
    model._replies = lambda _: "<answer>[1, 2]</answer>"

    result = await solve(report(3, 3), QUESTION, model=model, answer_type=list[int])

    assert (result.source.page, pages_read(result)) == (3, [1, 2, 3])


@pytest.mark.parametrize("pages", [7, [7], range(7, 8)])
async def test_one_chosen_page_needs_no_verdict(pages):
    result = await solve(report(), "?", pages=pages, model=reader(), strategy="direct")

    assert (result.answer, result.source.page, result.usage.requests) == ("42", 7, 1)


async def test_only_the_chosen_pages_are_sent():
    result = await solve(report(), QUESTION, pages=range(8, 10**12), model=(model := reader()))

    assert (result.answer, pages_seen(model)) == ("13", 5)


async def test_documents_and_images_can_be_mixed(chart):
    result = await solve(
        [pdf(FILLER, FILLER), chart, report()], QUESTION, model=(model := reader())
    )

    assert str(result.source) == "page 7 of document 3, from (0, 0) to (595, 842)"
    assert [picture.size for picture in model.requests[-1].pictures] == [(640, 440), (1190, 1684)]


async def test_a_crop_is_drawn_afresh_and_placed_on_its_page():
    def reply(request):
        if len(request.pictures) > 1:
            return RIGHT
        return '{"tool": "crop", "box": [10, 20, 20, 30]}'

    hairlines = " ".join(f"{70 + step / 2} 600 0.25 60 re f" for step in range(40))
    model = FakeProvider(reply)

    result = await solve(report(p7=page("Ferries", more=hairlines)), QUESTION, model=model)

    crop = model.requests[-1].pictures[-1].open().convert("L")
    across = crop.crop((crop.width // 5, crop.height // 2, crop.width // 2, crop.height // 2 + 1))
    darkest, lightest = across.getextrema()
    assert lightest - darkest > 200  # at the page's own resolution they are an even grey
    assert (result.source.page, result.source.box) == (7, (60, 168, 119, 252))


async def test_zoom_goes_on_from_a_page_to_its_panels():
    bars = [f"{60 + 30 * n} {y} 28 {100 + 10 * n} re f" for n in range(12) for y in (60, 480)]
    bars += [f"200 {y} 50 6 re f" for y in (50, 274, 470, 694)]  # for titles and labels
    document = report(p7=page("Ferries", marks=[(100, 600, 150, 700)], more=" ".join(bars)))
    model = reader(profile=Profile(resolution=1024))
    model._replies = lambda one: Completion("42", logprob=-(max(one.pictures[0].size) > 1024))

    result = await solve(document, QUESTION, model=model, strategy="zoom")

    assert [step.kind for step in result.steps] == ["view", "view", "chain"]
    assert result.source.page == 7
    assert result.source.box == pytest.approx((54, 556, 424, 798), abs=3)
    assert result.steps[1].text == f"Look at {result.source}."
    assert max(model.requests[-1].pictures[0].size) == 1024


@pytest.mark.parametrize("budget", [{"samples": 1}, {"requests": 1}, {"tokens": 1500}])
async def test_a_budget_with_no_room_for_verdicts_goes_by_the_words(budget):
    result = await solve(report(), QUESTION, model=reader(), budget=Budget(**budget))

    assert (result.answer, result.source.page, result.usage.requests) == ("42", 7, 1)
    assert result.source.box == pytest.approx((0, 0, 595, 842), abs=1)
    assert result.confidence < 0.7
    assert "words alone" in result.notes[0]


async def test_half_of_a_budget_is_kept_for_the_answer():
    result = await solve(scan(9, [2]), QUESTION, model=reader(), budget=Budget(requests=6))

    assert (result.answer, len(result.tree.root.children)) == ("42", 3)
    assert "half of the budget" in result.notes[0]


@pytest.mark.parametrize("verdicts", ["Hm.", ProviderError("down", fatal=True)])
async def test_a_scan_with_no_verdicts_is_not_answered_from_its_first_page(verdicts):
    model = FakeProvider("13", verdicts=verdicts)

    with pytest.raises(NoAnswerError, match="no page could be chosen"):
        await solve(scan(3, [2]), QUESTION, model=model, budget=Budget(requests=50))

    assert all("Yes or No" in request.text for request in model.requests)


async def test_a_stop_during_the_search_for_pages_still_gives_an_answer():
    stop, model = asyncio.Event(), reader()
    model._verdicts = lambda _: stop.set() or asyncio.Future()

    result = await solve(report(), QUESTION, model=model, stop=stop)

    assert (result.answer, result.source.page, result.stop_reason) == ("42", 7, "stopped")


async def test_too_many_scanned_pages_are_refused_before_any_call():
    document, model = pdf(*[""] * 100, page(marks=[MARK])), reader()

    with pytest.raises(ImageError, match=r"101 pages that have no text layer.*`pages`"):
        await solve(document, QUESTION, model=model)

    assert not model.requests
    assert (await solve(document, QUESTION, model=model, pages=[100, 101])).answer == "42"


async def test_a_replay_needs_neither_pixels_nor_text(tmp_path, monkeypatch):
    first = await solve(report(), QUESTION, model=reader(), cache=tmp_path)
    monkeypatch.setattr("asynctree.images.documents.Document.text", None)
    monkeypatch.setattr("asynctree.images.documents.Page.fit", None)

    replay = {"dir": tmp_path, "mode": "replay"}
    again = await solve(report(), QUESTION, model=reader(), cache=replay)

    assert (again.tree, again.confidence, again.usage.requests) == (first.tree, first.confidence, 0)


async def test_a_cache_tells_pages_and_documents_apart(tmp_path):
    asked = [(report(), 7), (report(), 8), (report(at=8), 7)]

    results = [await solve(one, "?", pages=n, model=reader(), cache=tmp_path) for one, n in asked]

    assert [result.answer for result in results] == ["42", "13", "13"]


async def test_the_first_page_of_a_tiff_is_what_its_first_frame_was():
    tiff, model = scan(3, [1], "TIFF"), reader()

    await solve(tiff, "?", pages=1, model=model, strategy="direct")

    (sent,) = model.requests[0].pictures
    assert sent.open().tobytes() == Image.open(io.BytesIO(tiff)).tobytes()


async def test_a_result_keeps_its_page():
    result = await solve(scan(5, [4]), QUESTION, model=reader())

    html = pickle.loads(pickle.dumps(result)).to_html()

    assert "Found in page 4" in html
    assert html.count("data:image/jpeg") == 1
    assert Result.model_validate_json(result.model_dump_json()).source == result.source
