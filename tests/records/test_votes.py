"""The vote by cells, and how `auto` settles it."""

import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel, model_validator

from asynctree import Budget, LeaderEvent, Profile, solve
from asynctree._answers.consensus import Poll, Vote, merge
from asynctree.testing import FakeProvider


class Row(BaseModel):
    city: str
    sales: int


def rows(**sales):
    return [{"city": city, "sales": amount} for city, amount in sales.items()]


def said(record):
    return f"<answer>{json.dumps(record)}</answer>"


async def vote(chart, records, answer_type=list[Row]):
    model, strategy = FakeProvider(map(said, records)), {"name": "vote", "samples": len(records)}
    return await solve(chart, "Q?", model=model, answer_type=answer_type, strategy=strategy)


async def test_the_record_is_better_than_any_sample_and_says_where_they_differ(chart):
    samples = [
        rows(Oslo=9, Lima=2, Cairo=3, Pune=4),
        rows(Cairo=3, Lima=7, Oslo=1, Pune=4),
        rows(Oslo=1, Lima=2, Cairo=8, Pune=4),
        rows(Oslo=1, Lima=2, Cairx=3, Pune=4, Atlantis=5),
        rows(Oslo=1, Cairo=3, Pune=4),
    ]

    result = await vote(chart, samples)

    assert json.loads(result.answer) == rows(Oslo=1, Lima=2, Cairo=3, Pune=4)
    assert result.value[1] == Row(city="Lima", sales=2)
    sixths = {path: round(6 * sure, 6) for path, sure in result.fields.items()}
    assert [sixths[f"{row}.sales"] for row in range(4)] == [4, 3, 4, 5]
    assert [sixths[f"{row}.city"] for row in range(4)] == [5, 4, 4, 5]
    assert result.confidence == pytest.approx(3 / 6)


@pytest.mark.parametrize(
    ("samples", "merged"),
    [
        ([{"n": 10}, {"n": 500}, {"n": 11}], {"n": 11}),
        ([{"n": n} for n in (10, 10, 11, 15, 20)], {"n": 10}),
        ([{"a": 1, "b": 2}, {"A": 1}, {"a": 1, "c": 3}], {"a": 1}),
        ([{"a": None}, {"a": {"x": 1}}, {"a": {"x": 1}}], {"a": {"x": 1}}),
        ([["Item 1", "Item 2"], ["Item 1", "Item 3"], ["Item 1"]], ["Item 1"]),
        ([["a", "b"], ["a", "c"], ["b", "c"]], ["a", "b", "c"]),
        ([[10, 20, 30], [10, 21, 30], [10, 90, 30]], [10, 21, 30]),
        ([[5, 5, 7], [5, 7], [5, 5, 7]], [5, 5, 7]),
        ([[["a", 1], ["b", 2]], [["b", 2], ["a", 9]], [["a", 1], ["b", 8]]], [["a", 1], ["b", 2]]),
        ([[12, 15, 12, 18], [12, 18, 12, 18], [12, 15, 12, 15]], [12, 15, 12, 18]),
        ([[1, 2, 3], [2, 3, 1], [3, 1, 2]], [1, 2, 3]),
        (
            [[["x", tags]] for tags in (["a", "b", "c"], ["b", "c"], ["b", "c", "d"])],
            [["x", ["b", "c"]]],
        ),
    ],
)
async def test_how_cells_are_chosen(chart, samples, merged):
    assert (await vote(chart, samples, type(merged))).value == merged


async def test_rows_are_known_by_as_many_columns_as_it_takes(chart):
    def table(*sales):
        labels = [(city, year) for city in ("Oslo", "Lima") for year in (2020, 2021)]
        pairs = zip(labels, sales, strict=True)
        return [{"unit": "t", "city": c, "year": y, "sales": s} for (c, y), s in pairs]

    samples = [table(2, 1, 3, 4), table(1, 2, 4, 3), table(1, 2, 3, 4)[::-1]]

    assert (await vote(chart, samples, list[dict])).value == table(1, 2, 3, 4)


async def test_numbers_in_another_order_do_not_agree(chart):
    result = await vote(chart, [[1, 2], [2, 1]], tuple[int, int])

    assert result.fields == pytest.approx({"0": 1 / 3, "1": 1 / 3})


class Race(BaseModel):
    podium: tuple[str, str, str] | None


async def test_the_order_of_a_tuple_is_part_of_its_answer(chart):
    orders = [["A", "B", "C"], ["A", "C", "B"], ["A", "B", "C"]]

    result = await vote(chart, [{"podium": one} for one in orders], Race)

    assert result.value == Race(podium=("A", "B", "C"))
    assert result.fields == {"podium.0": 3 / 4, "podium.1": 2 / 4, "podium.2": 2 / 4}
    assert (await vote(chart, orders, list[str])).confidence == 3 / 4


async def test_the_places_of_a_tuple_are_voted_on_apart(chart):
    trips = [
        ["Oslo", "Lima"],
        ["Lima", "Pune"],
        ["Oslo", "Pune"],
        ["Lima", "Oslo"],
        ["Oslo", "Pune"],
    ]

    result = await vote(chart, trips, tuple[str, str])

    assert (result.value, result.fields) == (("Oslo", "Pune"), {"0": 3 / 6, "1": 3 / 6})


async def test_a_row_is_known_by_its_first_column_though_the_rest_vary(chart):
    def table(sales, note):
        return [
            {"year": 2020, "sales": 3, "note": "flat"},
            {"year": 2021, "sales": sales, "note": note},
        ]

    samples = [table(7.0, "a record"), table(7.1, "best so far"), table(7.3, "the peak")]

    assert (await vote(chart, samples, list[dict])).value[1]["sales"] == 7.1


async def test_points_that_are_read_a_little_differently_are_one(chart):
    def points(error):
        return [{"x": x + error, "y": y - error} for x, y in [(1, 9), (4, 2), (8, 5)]]

    result = await vote(chart, [points(-0.125), points(0), points(0.125)[::-1]], list[dict])

    assert result.value == points(0)


async def test_rows_that_each_sample_adds_in_its_own_way_lower_the_confidence(chart):
    samples = [
        rows(Oslo=1, **{city: sales}) for sales, city in enumerate(["Lima", "Cairo", "Pune"])
    ]

    result = await vote(chart, samples)

    assert (len(result.value), result.confidence) == (1, 0)


async def test_equal_wording_does_not_hide_other_figures(chart):
    text = "The amount that the tenant pays under this agreement in each calendar month is {} euros"

    result = await vote(chart, [{"rent": text.format(n)} for n in (100, 200, 300)], dict)

    assert result.fields["rent"] == pytest.approx(1 / 4)


async def test_a_row_that_was_left_out_narrowly_lowers_the_confidence(chart):
    result = await vote(chart, 3 * [rows(Oslo=1)] + 2 * [rows(Oslo=1, Lima=2)])

    assert (len(result.value), min(result.fields.values())) == (1, pytest.approx(5 / 6))
    assert result.confidence == pytest.approx(3 / 6)


async def test_no_record_is_put_together_that_fails_a_validator(chart):
    class Sum(BaseModel):
        a: int
        b: int
        total: int

        @model_validator(mode="after")
        def adds_up(self):
            assert self.a + self.b == self.total
            return self

    samples = [{"a": a, "b": b, "total": a + b} for a, b in [(1, 5), (1, 7), (4, 5)]]

    result = await vote(chart, samples, Sum)

    assert json.loads(result.answer) in samples[:2]  # the cells that win make 1 + 5 = 8
    assert sorted(result.fields.values()) == pytest.approx([0.25, 0.25, 0.5])


TRUTH = rows(Oslo=1, Lima=2, Cairo=3)
CROP = '{"tool": "crop", "box": [50, 0, 75, 100]}'


def reader(wholes, cell):
    """Gives these whole records in turn, and `cell(request)` when it is asked about a blank."""
    wholes = iter(wholes)
    return FakeProvider(
        lambda request: cell(request) if "?1" in request.text else said(next(wholes)),
        profile=Profile(resolution=640),
    )


async def test_auto_stops_when_two_records_agree(chart):
    result = await solve(
        chart, "Q?", model=reader([TRUTH, TRUTH[::-1]], None), answer_type=list[Row]
    )

    assert (result.usage.samples, result.stop_reason) == (2, "confident")


async def test_auto_looks_closer_at_the_disputed_cells_alone(chart, tmp_path):
    def cell(request):
        return said({"?1": 2}) if len(request.pictures) > 1 else CROP

    model, events = reader([rows(Oslo=1, Lima=n, Cairo=3) for n in (77, 88)], cell), []
    options = {"answer_type": list[Row], "cache": tmp_path}

    result = await solve(chart, "Q?", model=model, on_event=events.append, **options)

    assert json.loads(result.answer) == TRUTH
    assert result.fields["1.sales"] == pytest.approx(4 / 7)
    again = model.requests[-1].text
    assert '"sales": "?1"' in again and not re.search(r"77|88|\"\?2", again)
    assert all("?1" not in one.answer for one in events if isinstance(one, LeaderEvent))
    replayed = await solve(chart, "Q?", model=reader([], None), **options)
    assert (replayed.tree, replayed.fields) == (result.tree, result.fields)


async def test_auto_draws_whole_records_while_a_row_is_in_doubt(chart):
    model = reader([TRUTH[:2], TRUTH, TRUTH, TRUTH], None)

    result = await solve(chart, "Q?", model=model, answer_type=list[Row])

    assert (json.loads(result.answer), result.usage.samples) == (TRUTH, 4)


@pytest.mark.parametrize("second_look", [said({"?1": "unclear"}), "No idea."])
async def test_a_second_look_that_does_not_fit_changes_no_cell(chart, second_look):
    model = reader([rows(Oslo=1, Lima=n, Cairo=3) for n in (2, 8)], lambda _: second_look)

    result = await solve(chart, "Q?", model=model, answer_type=list[Row])

    assert (json.loads(result.answer), result.stop_reason) == (TRUTH, "finished")
    assert result.fields["1.sales"] < 0.34


async def test_a_reading_that_does_not_fit_spoils_no_other(chart):
    wholes = [rows(Oslo=n, Lima=n + 10, Cairo=3) for n in (5, 6)]
    model = reader(
        wholes,
        lambda seen: said({"?1": "unclear", "?2": 2} if "?2" in seen.text else {"?1": "unclear"}),
    )

    result = await solve(chart, "Q?", model=model, answer_type=list[Row])

    assert result.value[1].sales == 2
    assert '"integer"' in model.requests[-1].text


async def test_a_budget_leaves_the_record_so_far(chart):
    model = reader([rows(Oslo=1, Lima=n, Cairo=3) for n in (2, 2, 8)], None)

    result = await solve(chart, "Q?", model=model, answer_type=list[Row], budget=Budget(samples=3))

    assert (json.loads(result.answer), result.stop_reason) == (TRUTH, "samples")


labels = st.sampled_from(["Oslo", "Osla", "oslo", "Lima", "Cairo", "Q1", "Q2"])
cells = st.none() | st.booleans() | st.integers(0, 4) | st.floats(-2, 2) | labels
anything = st.recursive(cells, lambda s: st.lists(s, max_size=4) | st.dictionaries(labels, s))
tables = st.lists(st.fixed_dictionaries({"city": labels, "a": cells, "b": cells}), max_size=5)


def merged(samples):
    return merge([Vote(sample, 1) for sample in samples])


@settings(max_examples=200)
@given(st.lists(tables, min_size=1, max_size=5), st.randoms())
def test_the_order_of_samples_and_rows_changes_no_cell(samples, luck):
    shuffled = [luck.sample(one, len(one)) for one in luck.sample(samples, len(samples))]

    assert sorted(map(repr, merged(shuffled))) == sorted(map(repr, merged(samples)))


@settings(max_examples=100)
@given(st.lists(anything, min_size=1, max_size=4), st.randoms())
def test_the_order_of_samples_changes_nothing(samples, luck):
    record = merged(samples)

    assert repr(merged(luck.sample(samples, len(samples)))) == repr(record)
    poll = Poll.of(record, [Vote(sample, 1) for sample in samples])
    assert all(0 <= sure < 1 for sure in poll.confidences(1).values())


@given(st.lists(labels, unique_by=str.lower), st.integers(1, 3), st.randoms())
def test_rows_keep_the_order_of_the_majority(cities, others, luck):
    table = [{"city": city, "sales": len(city)} for city in cities]
    samples = (others + 1) * [table] + [luck.sample(table, len(table)) for _ in range(others)]

    assert merged(luck.sample(samples, len(samples))) == table


@settings(max_examples=150)
@given(anything, st.integers(1, 4))
def test_equal_samples_give_themselves_back(record, count):
    assert repr(merged(count * [record])) == repr(record)
    poll = Poll.of(record, count * [Vote(record, 1)])
    assert set(poll.confidences(1).values()) == {count / (count + 1)}
