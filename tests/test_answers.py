"""Finding the answer in a reply, grouping equal answers, and typed answers."""

import enum
from typing import Literal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from asynctree import Completion, ConfigError, NoAnswerError, solve
from asynctree.answers import Reader, canonical, extract
from asynctree.strategies import Vote
from asynctree.testing import FakeProvider


async def vote(chart, replies, **options):
    model, strategy = FakeProvider(replies), Vote(samples=len(replies))
    return await solve(chart, "How many?", model=model, strategy=strategy, **options)


@pytest.mark.parametrize(
    ("reply", "answer"),
    [
        ("The answer is 42.", "42"),
        ("First 7, so the answer is 7. No wait, the answer is 42.", "42"),
        ("Answer: 42", "42"),
        ("**Final Answer:** 42", "42"),
        ("**Answer**: **1,200**.", "1200"),
        ("The final answer is:\n\n**42**", "42"),
        ("### Answer\n42", "42"),
        ("<answer>42</answer>", "42"),
        ("So we get $\\boxed{42}$.", "42"),
        ("The answer is $\\boxed{\\frac{3}{4}}$", "3/4"),
        ("\\[\\boxed{\\text{Germany}}\\]\nThis answer is correct.", "Germany"),
        ("The answer is $2\\sqrt{3}$.", "2\\sqrt{3}"),
        ("The answer is -3.5%.", "-3.5%"),
        ("The answer is $1,200.", "$1200"),
        ("The answer is approximately 3.14, since the circle is round.", "3.14"),
        ("The answer is 2019. It grew by 12 that year.", "2019"),
        ("The answer is U.S.", "U.S."),
        ("The answer is St. Louis.", "St. Louis"),
        ("The answer is Not Applicable.", "Not Applicable"),
        ("The answer is Yes, as the line rises.", "Yes"),
        ("<think>The answer is 7.</think>42", "42"),
        ("The answer is 7?</think>\nAnswer: 42", "42"),
        (" 42.", "42"),
        ("The answer is:\n```text\n42\n```", "42"),
        ("The answer is 2021 (30% growth).", "2021"),
        ("The answer is **2021**, with 30% growth.", "2021"),
        ("The answer is in 2021 ✅", "2021"),
        ("Final answer: The difference is 15.", "15"),
        ("Answer: 45 - 30 = 15", "15"),
        ("The answer is y=2x+1", "y=2x+1"),
        ("The answer is $5\\,\\text{cm}$", "5 cm"),
        ("The answer is **Yes** - it rose.", "Yes"),
        ("The answer is >50%.", ">50%"),
        ("The answer is Consistent.", "Consistent"),
        ("The answer is:\n1. Apple\n2. Pear\nBoth are fruit.", "Apple, Pear"),
        ("The answer is 42.\n\nIf you meant the total, the answer would be 97.", "42"),
        ("The answer is \\boxed{15}. Checking the answer: 30 + 15 = 45.", "15"),
        ("To find the answer: subtract 30 from 45.\nSo the difference is 15.", "15"),
        ("**2021**\n\nSales rose that year by **50%**.", "2021"),
        ("The difference is **15**.\n\nSource: a survey\nWould you like more?", "15"),
        ("No, wait. Let me redo that.\nThe difference is 15.", "15"),
        ("I can't identify people in images.", None),
        ("I apologize, but I don't have access to the image.", None),
        ("The correct option is (A).\nIt has 7 sides.", "(A)"),
        ("So the perimeter of the square is 4 x 4 = 16 m.", "16 m"),
        ("所以答案是42。", "42"),
        ("The total is 42.\nI hope this helps!", "42"),
        ("The total is **42**. I added the two bars that the chart shows on the left.", "42"),
        ("Rest of the world.", "Rest of the world"),
        ("No, the blue bar is shorter.", "No"),
        ("The highest value in the chart is 58.", "58"),
        ("The tallest bar belongs to **2021**.", "2021"),
        ("Add them up.\n24 + 31 = 55", "55"),
        ("I cannot determine this from the chart.", "Cannot be determined"),
        ("The answer cannot be determined.", "Cannot be determined"),
        ("I'm sorry, but I can't help with that.", None),
        ("I cannot see any image.", None),
        ("<think>The answer is 7", None),
        ("First I read the bars.\nThen I compare each of them with the", None),
        ("The answer is", None),
        ("What is the value?", None),
        ("...", None),
        ("", None),
    ],
)
def test_extraction(reply, answer):
    assert extract(reply) == answer


@given(st.text(max_size=200) | st.lists(st.sampled_from(
    ["The answer is", "\\boxed{", "}", "**", "$", "\n", " ",
     "42", "1,200", ".", "<think>", "(B)", "1/0", "9e99"]
)).map("".join))  # fmt: skip
def test_any_reply_gives_clean_text_or_nothing(reply):
    for reader in (
        Reader(),
        Reader(["a", "42"]),
        Reader(answer_type=int),
        Reader(answer_type=float),
    ):
        if (answer := reader.read(reply)) is not None:
            assert answer == answer.strip() != ""
            assert "\n" not in answer
            assert reader.key(answer)


@given(st.integers(-(10**12), 10**12), st.integers(-(10**12), 10**12))
def test_numbers_group_by_value_and_only_by_value(one, other):
    assert canonical(f"{one:,}") == canonical(f"{one}.0") == canonical(extract(f"Answer: {one:,}."))
    assert (canonical(str(one)) == canonical(str(other))) == (one == other)


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        ("12%", "12", True),
        ("1/2", "0.5", True),
        ("1.2 million", "1,200,000", True),
        ("The Netherlands", "netherlands", True),
        ("three", "3", True),
        ("2√3", "2\\sqrt{3}", True),
        ("10²", "102", False),
        ("2018", "2019", False),
        ("5 m", "5 cm", False),
        ("5 million", "5", False),
        ("-5", "5", False),
        ("1,2", "12", False),
        ("2018/19", "2018", False),
    ],
)
def test_which_answers_are_equal(one, other, same):
    assert (canonical(one) == canonical(other)) is same


async def test_votes_group_equal_answers(chart):
    result = await vote(chart, ["7", "7", "1,200", "Answer: 1200.0", "The answer is 1200."])

    assert result.votes == {"1200": 3, "7": 2}


async def test_a_letter_and_its_text_are_one_choice(chart):
    replies = [
        "B",
        "The answer is (B).",
        "blue",
        "**B. Blue**",
        "Answer: the blue one",
        "A",
        "pink",
    ]

    result = await vote(chart, replies, choices=["Red", "Blue"])

    assert result.votes == {"Blue": 5, "Red": 1}


async def test_a_choice_may_open_a_reply_but_a_plan_that_names_one_is_no_vote(chart):
    rest = "It has been drawn next to the others for us to compare."
    replies = [f"Blue stands tallest here. {rest}", f"First look at the red bar. {rest}"]

    assert (await vote(chart, replies, choices=["Red", "Blue"])).votes == {"Blue": 1}


async def test_a_number_without_its_unit_is_that_choice(chart):
    result = await vote(chart, ["12", "12 m", "2"], choices=["12 cm", "2π", "15 cm"])

    assert result.votes == {"12 cm": 1}


@pytest.mark.parametrize(
    ("choices", "reply", "choice"),
    [
        (["3√2", "6"], "\\boxed{6\\sqrt{2}}", None),
        (["3√2", "6"], "\\boxed{3\\sqrt{2}}", "3√2"),
        (["5", "10"], "1/5", None),
        (["Up", "Down"], "(A) Up - no. (B) Down - yes. The answer is (B).", "Down"),
        (["Up", "Down"], "The answer is (A) or (B).", None),
        (["Up", "Down"], "Answer: **B** — it falls", "Down"),
        (["Up", "Down"], "B\n\nThe line falls from the start to the end.", "Down"),
        (["Up", "Down"], "Option B is correct.", "Down"),
        (["red", "dark red"], "The answer is the dark red line.", "dark red"),
    ],
)
def test_reading_a_choice(choices, reply, choice):
    assert Reader(choices).read(reply) == choice


async def test_a_number_with_a_unit_joins_the_bare_number_unless_units_differ(chart):
    assert (await vote(chart, ["15", "15 bicycles", "7"])).votes == {"15": 2, "7": 1}
    assert len((await vote(chart, ["15", "15 cm", "15 km"])).votes) == 3


async def test_refusals_and_cut_off_replies_do_not_vote_but_lower_the_confidence(chart):
    refusal, cut = "I'm sorry, I can't help with that.", Completion("The answer is 1", "length")

    result = await vote(chart, [refusal, refusal, cut, cut, "42"])

    assert result.votes == {"42": 1}
    assert result.confidence < (await vote(chart, ["42"])).confidence < 1


async def test_cannot_be_determined_can_win(chart):
    result = await vote(
        chart, ["It cannot be determined.", "There is not enough information.", "4"]
    )

    assert result.answer == "Cannot be determined"


async def test_no_answer_is_an_error_with_the_usage(chart):
    with pytest.raises(NoAnswerError) as caught:
        await vote(chart, ["I'm sorry, I can't help with that."] * 3)

    assert caught.value.usage.requests == caught.value.tree.root.lost == 3


class Trend(enum.Enum):
    UP = "rising"
    DOWN = "falling"


@pytest.mark.parametrize(
    ("answer_type", "replies", "value"),
    [
        (float, ["many", "many", "2 to 3", "2 to 3", "12.5%"], 12.5),
        (float, ["$1.5 million"], 1_500_000.0),
        (int, ["2.5", "2.5", "1,200 bicycles"], 1200),
        (int, ["The answer is 0."], 0),
        (int, ["The answer is x = 5."], 5),
        (bool, ["Maybe", "Maybe", "No."], False),
        (Trend, ["flat", "flat", "Falling"], Trend.DOWN),
        (Literal["north", "south"], ["west", "west", "The answer is South."], "south"),
        (Literal[0, 1], ["0"], 0),
    ],
)
async def test_typed_answers_that_do_not_fit_do_not_vote(chart, answer_type, replies, value):
    result = await vote(chart, replies, answer_type=answer_type)

    assert (result.value, type(result.value)) == (value, type(value))
    assert len(result.votes) == 1
    assert result.model_dump_json()


@pytest.mark.parametrize(
    "options", [{"answer_type": dict}, {"choices": "abc"}, {"choices": {"a", "b"}}]
)
async def test_an_unusable_type_or_choice_list_is_refused(chart, options):
    with pytest.raises(ConfigError, match=next(iter(options))):
        await vote(chart, ["1"], **options)
