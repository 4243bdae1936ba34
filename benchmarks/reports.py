"""Write 12-page reports with titled charts, and questions about them.

Titles share their words, a table of contents repeats them all, and the prose names charts on other
pages, so that the page which mentions a subject is often not the one that shows it.
"""

import io
import random
import textwrap
from itertools import product
from typing import NamedTuple

import matplotlib
import pypdfium2
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.figure import Figure
from PIL import Image, ImageFilter

A4 = (8.27, 11.69)
YEARS = ["2019", "2020", "2021", "2022", "2023"]
TOWNS = ["Oslo", "Lisbon", "Dublin", "Vienna", "Prague", "Madrid", "Athens", "Zurich", "Riga"]
SUBJECTS = {  # a title's words, and how someone who has not read the title might ask
    "Ferry passengers": "How many people took the ferry in {town} in {year}?",
    "Museum visitors": "How many visits did {town}'s museums have in {year}?",
    "Bicycles sold": "How many bicycles did shops in {town} sell in {year}?",
    "New homes built": "In {year}, how many homes were completed in {town}?",
    "Library loans": "How many books did the libraries of {town} lend in {year}?",
    "Trees planted": "How many trees did {town} plant during {year}?",
    "Hotel bookings": "How many hotel rooms were booked in {town} in {year}?",
    "Road accidents": "How many crashes were there on the roads of {town} in {year}?",
}
PROSE = [
    "Figures are provisional, and may be revised when the final accounts are published.",
    "The number of people who answered the survey was higher than in the year before.",
    "Each office reports its own totals, which are then checked against the ledgers.",
    "The method of counting changed in 2021, and earlier years have been restated.",
    "Many of the changes were small, and some lie within the margin of error.",
    "Costs rose during 2022, although the budget for the period was not exceeded.",
]


class Chart(NamedTuple):
    subject: str
    town: str
    values: list[int]
    page: int

    @property
    def title(self):
        return f"{self.subject} in {self.town}"


class Asked(NamedTuple):
    kind: str
    text: str
    answer: str | None
    pages: list[int]


def report(seed):
    """The PDF, and its questions: ten about one chart, two about two and two about none."""
    luck = random.Random(seed)
    pairs = list(product(luck.sample(list(SUBJECTS), 5), luck.sample(TOWNS, 4)))
    luck.shuffle(pairs)
    pages = sorted([*range(4, 13), *luck.sample(range(4, 13), 4)])
    charts = [Chart(*pairs.pop(), luck.sample(range(12, 99), len(YEARS)), page) for page in pages]
    asked = [_about_one(chart, index, luck) for index, chart in enumerate(luck.sample(charts, 10))]
    asked += [_about_two(charts, luck) for _ in range(2)]
    asked += [Asked("none", _plainly(*pair, luck.choice(YEARS)), None, []) for pair in pairs[:2]]
    return _write(charts, luck), asked


def scanned(pdf, seed):
    """A copy with no text layer: grey, askew, blurred and speckled, at 150 dots an inch."""
    luck, sheets, out = random.Random(seed), [], io.BytesIO()
    with pypdfium2.PdfDocument(pdf) as document:
        for page in document:
            sheet = page.render(150 / 72).to_pil().convert("L")
            sheet = sheet.rotate(luck.uniform(-1, 1), Image.Resampling.BICUBIC, fillcolor=255)
            grain = Image.frombytes("L", sheet.size, luck.randbytes(sheet.width * sheet.height))
            sheets.append(Image.blend(sheet.filter(ImageFilter.GaussianBlur(0.6)), grain, 0.06))
    undated = {"creationDate": None, "modDate": None}
    sheets[0].save(out, "PDF", save_all=True, append_images=sheets[1:], resolution=150, **undated)
    return out.getvalue()


def _plainly(subject, town, year):
    return f"What was the number of {subject.lower()} in {town} in {year}?"


def _about_one(chart, index, luck):
    year = luck.choice(YEARS)
    reworded = SUBJECTS[chart.subject].format(town=chart.town, year=year)
    text = reworded if index % 2 else _plainly(chart.subject, chart.town, year)
    return Asked("one", text, str(chart.values[YEARS.index(year)]), [chart.page])


def _about_two(charts, luck):
    a = luck.choice(charts)
    b = luck.choice([chart for chart in charts if chart.page != a.page])
    first, second = (f"{one.subject.lower()} in {one.town}" for one in (a, b))
    text = f"What is the sum of {first} and {second} in 2023?"
    return Asked("two", text, str(a.values[-1] + b.values[-1]), [a.page, b.page])


def _write(charts, luck):
    out = io.BytesIO()
    with (
        matplotlib.rc_context({"pdf.fonttype": 42}),
        PdfPages(out, metadata={"CreationDate": None}) as pdf,
    ):
        for number in range(1, 13):
            figure = Figure(A4)
            figure.text(0.1, 0.96, "City statistics, 2019 to 2023", size=8, color="grey")
            figure.text(0.9, 0.03, str(number), size=9)
            _fill(figure, number, charts, luck)
            pdf.savefig(figure)
    return out.getvalue()


def _fill(figure, number, charts, luck):
    if number == 1:
        figure.text(0.5, 0.6, "City statistics\nAnnual report", size=32, ha="center")
    elif number == 2:
        figure.text(0.1, 0.88, "Contents", size=20)
        for index, chart in enumerate(charts):
            figure.text(0.1, 0.82 - 0.03 * index, chart.title, size=11)
            figure.text(0.85, 0.82 - 0.03 * index, str(chart.page), size=11)
    elif number == 3:
        figure.text(0.1, 0.88, "Summary", size=20)
        for index in range(5):
            _paragraph(figure, 0.84 - 0.13 * index, charts, luck)
    own = [chart for chart in charts if chart.page == number]
    for index, chart in enumerate(own):
        axes = figure.add_axes((0.16, 0.66 - 0.44 * index, 0.7, 0.23))
        bars = axes.bar(YEARS, chart.values, color=f"C{luck.randrange(10)}")
        axes.bar_label(bars, size=11)
        axes.set_ylim(0, 110)
        axes.set_title(chart.title, size=14)
    for index in range({0: 0, 1: 4, 2: 2}[len(own)]):
        _paragraph(figure, 0.6 - (0.44 if own[1:] else 0.13) * index, charts, luck)


def _paragraph(figure, top, charts, luck):
    other = luck.choice(charts)
    mention = f"See also the {other.subject.lower()} in {other.town}."
    text = " ".join([*luck.sample(PROSE, 4), *[mention] * (luck.random() < 0.5)])
    figure.text(0.1, top, textwrap.fill(text, 88), size=10, va="top", linespacing=1.5)
