"""Reading PDFs and multi-page TIFFs: what is drawn, and what is refused."""

import asyncio
import base64
import io
import pickle
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, TiffImagePlugin

from asynctree import ConfigError, Example, ImageError, solve
from asynctree.images import load_picture
from asynctree.images.words import matches, searchable, terms
from asynctree.testing import FakeProvider
from tests.images.test_images import exif
from tests.support.pdfs import page, pdf, scan
from tests.support.zoomer import red_box

MARK = (100, 200, 150, 300)
MARKED = page("Ferries leaving Oslo", marks=[MARK])
DOCUMENT = pdf("One", MARKED, "Three")
FORM = "/AcroForm << /Fields [] /NeedAppearances true /DR << /Font << /F 3 0 R >> >> >>"
LOCKED = f"/Encrypt << /Filter /Standard /V 1 /R 2 /P -4 /O <{'1' * 64}> /U <{'2' * 64}> >>"


async def sent(source, **options):
    model = FakeProvider("42")
    await solve(source, "What?", model=model, strategy="direct", **options)
    return model.requests[-1].pictures


async def test_a_pdf_comes_in_any_form(tmp_path):
    (path := tmp_path / "report.png").write_bytes(DOCUMENT)
    url = f"data:application/pdf;base64,{base64.b64encode(DOCUMENT).decode()}"
    loaded, padded = load_picture(DOCUMENT), b"\xef\xbb\xbf\r\n" + DOCUMENT + bytes(5000)
    forms = path, str(path), io.BytesIO(DOCUMENT), url, [DOCUMENT], padded

    for source in (*forms, loaded, pickle.loads(pickle.dumps(loaded))):
        (picture,) = await sent(source, pages=2)
        assert red_box(picture.open()) == tuple(2 * edge for edge in MARK)


@pytest.mark.parametrize(
    ("sideways", "rotate", "in_a_viewer"),
    [
        (False, 0, MARK),
        (False, 90, (542, 100, 642, 150)),
        (False, 180, (445, 542, 495, 642)),
        (False, 270, (200, 445, 300, 495)),
        (True, 0, (200, 445, 300, 495)),
        (True, 90, MARK),
    ],
)
def test_a_page_is_turned_so_that_its_text_is_upright(sideways, rotate, in_a_viewer):
    picture = load_picture(pdf(page("Ferries", marks=[MARK], sideways=sideways, rotate=rotate)))
    (crop,) = picture.crops([(100, 300, 500, 700)], 1200)

    assert (box := red_box(picture.open())) == (200, 400, 300, 600)
    assert red_box(crop.open()) == (300, 300, 600, 900)
    assert picture.locate(box) == crop.locate((300, 300, 600, 900)) == in_a_viewer


def test_a_page_with_no_text_is_shown_as_a_viewer_shows_it():
    picture = load_picture(pdf(page(marks=[MARK], rotate=90)))

    assert red_box(picture.open()) == (1084, 200, 1284, 300)


def test_upright_text_of_a_negative_size_does_not_turn_its_page():
    text = "BT /F -12 Tf -1 0 0 -1 99 700 Tm (Ferries leaving Oslo) Tj ET"

    assert red_box(load_picture(pdf(page(marks=[MARK], more=text))).open()) == (200, 400, 300, 600)


def test_what_was_typed_into_a_form_is_drawn():
    field = "/Subtype /Widget /FT /Tx /T (a) /V (WWWW) /DA (/F 40 Tf 1 0 0 rg) /Rect [50 50 300 99]"
    entries, content = page()
    form = pdf((f"{entries} /Annots [<< {field} /F 4 >>]", content), catalog=FORM)

    assert red_box(load_picture(form).open())


def test_slanted_labels_do_not_turn_a_chart():
    labels = "".join(f"BT /F 9 Tf 0 1 -1 0 {20 * n} 99 Tm (Netherlands) Tj ET " for n in range(9))

    assert load_picture(pdf(page("Exports by country", more=labels))).size == (1190, 1684)


@pytest.mark.parametrize(("size", "drawn"), [((200, 100), (1024, 512)), ((9000, 900), (4096, 410))])
def test_a_small_page_is_enlarged_and_a_huge_one_is_not(size, drawn):
    assert load_picture(pdf(page(size=size))).open().size == drawn


async def test_many_threads_may_draw_at_once():
    def draw(x):
        return red_box(load_picture(pdf(page("A", marks=[(x, 0, x + 9, 9)]))).open())[0]

    found = await asyncio.gather(*(asyncio.to_thread(draw, x) for x in range(12)))

    assert found == list(range(0, 24, 2))


def tiff(*frames):
    """Each frame is an image and its tags."""
    with TiffImagePlugin.AppendingTiffWriter(out := io.BytesIO(), new=True) as writer:
        for image, tags in frames:
            image.save(writer, "TIFF", tiffinfo=tags)
            writer.newFrame()
        return out.getvalue()


async def test_each_page_of_a_tiff_has_its_own_size_and_turn():
    second = Image.new("RGB", (60, 40), "white")
    second.paste("red", (0, 0, 10, 20))
    source = tiff((Image.new("1", (30, 30)), {}), (second, exif(Orientation=6)))

    (picture,) = await sent(source, pages=2)

    assert (picture.size, red_box(picture.open())) == ((40, 60), (20, 0, 40, 10))


async def test_a_tiffs_preview_is_no_page():
    source = tiff((Image.new("L", (80, 80)), {}), (Image.new("L", (8, 8)), {254: 1}))

    assert (await solve(source, "?", model=FakeProvider("1"), strategy="direct")).source is None


HUGE_IMAGE = "BI /W 20000 /H 20000 /BPC 1 /CS /G /F /AHx ID 00> EI"


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (pdf("Secret", trailer=LOCKED), "the PDF is encrypted"),
        (b"%PDF-1.7\nnothing more", "truncated or damaged"),
        (DOCUMENT[: len(DOCUMENT) // 2], "truncated"),
        (DOCUMENT[: DOCUMENT.rindex(b"startxref")], "the PDF is truncated"),
        (scan(3, format="TIFF")[:500_000], "truncated or damaged"),
        (pdf(*[""] * 5001), "more than 5000 pages"),
        (pdf(page(size=(20000, 100))), "20000x100 points, and the limit is 14400"),
        (pdf("", page(size=(100, 20000))), "page 2: the page is 100x20000 points"),
        (pdf(page(more=HUGE_IMAGE)), "an image of over 150 megapixels"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
@pytest.mark.filterwarnings("ignore:Corrupt EXIF")
async def test_a_bad_file_is_refused_by_its_cause_before_any_call(data, cause):
    model = FakeProvider("42")

    with pytest.raises(ImageError, match=cause):
        await solve(data, "What?", model=model)

    assert not model.requests


@settings(max_examples=40)
@given(st.integers(5, len(DOCUMENT)), st.integers(0, 60), st.binary(max_size=8))
def test_a_damaged_pdf_is_drawn_or_refused(start, length, junk):
    try:
        picture = load_picture(DOCUMENT[:start] + junk + DOCUMENT[start + length :])
        assert picture.page_now(picture.count).enlarge((0, 0, 99, 99), (9, 9)).size == (9, 9)
    except ImageError as error:
        assert "PDF" in str(error) or "page" in str(error)


async def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "pypdfium2", None)
    monkeypatch.delitem(sys.modules, "asynctree.images.pdf", raising=False)

    with pytest.raises(ConfigError, match=r"Reading a PDF needs the `pdf` extra"):
        await sent(pdf("Never opened before"))


@pytest.mark.parametrize("pages", [0, [], [1, 0], range(3), range(2, 2), "1-2", [1.0], True])
async def test_pages_are_numbers_from_one(pages):
    with pytest.raises(ConfigError, match="`pages` must be"):
        await sent(DOCUMENT, pages=pages)


@pytest.mark.parametrize("pages", [4, [1, 4], range(4, 9)])
async def test_a_page_that_does_not_exist_is_named(pages, chart):
    with pytest.raises(ImageError, match="no page 4: the last is page 3"):
        await sent(DOCUMENT, pages=pages)
    with pytest.raises(ImageError, match="the last is page 1"):
        await sent(chart, pages=pages)


async def test_an_example_shows_all_of_its_few_pages(chart):
    pictures = await sent(chart, examples=[Example(DOCUMENT, "How many?", 3)])

    assert [bool(red_box(one.open())) for one in pictures] == [False, True, False, False]
    with pytest.raises(ImageError, match="An example has 4 pages"):
        await sent(chart, examples=[Example(pdf(*"abcd"), "How many?", 3)])


CONTENTS = "\n".join(f"{name} in Oslo .... {n}" for n, name in enumerate(["Ferries", *"BCDEFG"], 3))


@pytest.mark.parametrize(
    ("question", "wanted", "other"),
    [
        ("How many FERRY trips?", "Ferries", "How many were there?"),
        ("Zurich's café", "ZÜRICH Cafe\u0301s", "Geneva"),
        ("profit", "pro\ufb01t", "loss"),
        ("passengers", "pas\ufffesengers", "pas"),
        ("東京の人口は?", "2020年東京都の人口", "京都の東の口"),
        ("ferries in Oslo", "Ferries in Oslo\nHotels in Riga", "Ferries in Riga\nHotels in Oslo"),
        (
            "ferries in Oslo",
            "Ferries in Oslo\nSee the next one",
            "See the next one: ferries in Oslo",
        ),
        ("ferries in Oslo", "Ferries in Oslo", CONTENTS + "\nFerries in Oslo"),
    ],
)
def test_the_page_about_the_question_ranks_first(question, wanted, other):
    found = matches(terms(question), [searchable(text) for text in (wanted, other, "", "")])

    assert found[0].score > found[1].score
