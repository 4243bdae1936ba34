"""An answer is what the model said: as written if that is plain, or else as it restates it."""

import enum
import time
from typing import Literal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from asynctree import Completion, ConfigError, NoAnswerError, Profile, solve
from asynctree._answers import Reader, canonical
from asynctree.strategies import Vote
from asynctree.testing import FakeProvider
from tests.support.scripts import is_restatement, restating

REASONING = "The bars are labelled, so I read them one by one.\n"


async def vote(chart, replies, restatements=None, **options):
    model = restating(replies, restatements or {})
    return await solve(chart, "Which?", model=model, strategy=Vote(samples=len(replies)), **options)


@pytest.mark.parametrize(
    ("reply", "answer"),
    [
        ("So it is the third.\n<answer>42</answer>\nI hope this helps!", "42"),
        ("<answer> **Apple Inc.** </answer>", "Apple Inc."),
        ("<answer>$42$</answer>", "42"),
        ("<answer>$\\boxed{\\pi}$</answer>", "\\pi"),
        ("I put it between <answer></answer>: <answer>7</answer>", "7"),
        ("It goes between <answer> and </answer>.\nThe answer is 5.", "5"),
        ("It goes between <answer> and </answer>: <answer>and</answer>", "and"),
        ("The answer is *42*.", "42"),
        ("*Answer:* 42", "42"),
        ("<|begin_of_box|>42<|end_of_box|>", "42"),
        ('{"answer": "Germany"}', "Germany"),
        ('```json\n{"answer": 2.50}\n```', "2.50"),
        ('{"answer": "\\frac{1}{2}"}', "\\frac{1}{2}"),
        ("The answer is 42.", "42"),
        ("First 7, so the answer is 7. No wait, the answer is 42.", "42"),
        ("**Final Answer:** 42", "42"),
        ("**Answer**: **1,200**.", "1,200"),
        ("Therefore, **the answer is 42**.", "42"),
        ("The final answer is:\n\n**42**", "42"),
        ('Thus, the answer is "Not Applicable".', "Not Applicable"),
        ("So we get $\\boxed{42}$.", "42"),
        ("The answer is $\\boxed{\\frac{3}{4}}$", "\\frac{3}{4}"),
        ("\\[\\boxed{\\text{Germany}}\\]\nThis answer is correct.", "Germany"),
        ("\\boxed{25\\%}", "25%"),
        ("The answer is \\boxed{15}. Checking the answer: 30 + 15 = 45.", "15"),
        ("The answer is $\\boxed{2}$, $\\boxed{7}$.", "2, 7"),
        ("\\[ \\text{Answer: D} \\]", "D"),
        ("The answer is -3.5%.", "-3.5%"),
        ("The answer is $1,200.", "$1,200"),
        ("The answer is U.S.", "U.S."),
        ("The answer is y=2x+1", "y=2x+1"),
        ("The answer is 2**3", "2**3"),
        (" 42.", "42"),
        ("1 by 2", "1 by 2"),
        ("Total Time Taken", "Total Time Taken"),
        ("<think>The answer is 7.</think>42", "42"),
        ("The answer is 7?</think>\nAnswer: 42", "42"),
        ("<thought>Maybe the answer is 12.</thought>15", "15"),
        ("<|channel>thought Maybe the answer is 12.<channel|>15", "15"),
        ("[THINK]Maybe the answer is 12.[/THINK]15", "15"),
    ],
)
async def test_a_plain_reply_is_taken_as_written_and_costs_no_more(chart, reply, answer):
    result = await vote(chart, [reply])

    assert (result.answer, result.usage.requests) == (answer, 1)


@pytest.mark.parametrize(
    "label",
    [
        "Dem. Rep. Congo",
        "Val. Acc. (%)",
        "5. März 2024",
        "Growth since 2010",
        "People who are 65 or older",
        "In-ear simulated",
        "# Pairs",
        "τ*",
        "θ = 0°, θ = 30°",
        "Wrong direction",
        "not applicable",
        "Consistent growth",
        "0,125",
        "100,200,300",
    ],
)
async def test_a_label_comes_back_whole(chart, label):
    model = FakeProvider(f"{REASONING}The answer is {label}.")  # asked again, it says the same

    assert (await solve(chart, "Which?", model=model, strategy="cot")).answer == label


@pytest.mark.parametrize(
    ("reply", "answer"),
    [
        ("There are 2 labels: 1. Training 2. Validation", "2"),
        ("There are 2 subplots.", "2"),
        ("The tallest bar belongs to **2021**.", "2021"),
        (
            "The answer is 42. Note that if the answer is meant in thousands, multiply by 1000.",
            "42",
        ),
        (
            "The answer is 42.\nNote that if the answer is meant in thousands, multiply by 1000.",
            "42",
        ),
        ("42.\n\nNote that if the answer is meant in thousands, multiply by 1000.", "42"),
        ("The answer is 7.\nNo, wait: it is 42.", "42"),
        ("The answer is 2021, with 30% growth.", "2021"),
        ("The answer is Yes, as it rises.", "Yes"),
        ("Answer: 45 - 30 = 15", "15"),
        ("The answer is:\n1. Apple\n2. Pear", "Apple, Pear"),
        ("First \\boxed{24}, and then \\boxed{55}.", "55"),
        ("The answer is \\boxed{2} million.", "2 million"),
        ("The answer is $-\\boxed{2}$.", "-2"),
        ("$\\boxed{3}\\sqrt{2}$", "3√2"),
        ("<answer>2</answer> and <answer>7</answer>", "2 and 7"),
        ("Die Antwort ist 35", "35"),
        ("Antwort: 35", "35"),
        ("La respuesta es Alemania", "Alemania"),
        ("所以答案是42。", "42"),
    ],
)
async def test_an_unclear_reply_is_restated_and_never_cut(chart, reply, answer):
    result = await vote(chart, [reply], {reply: answer})

    assert (result.answer, result.usage.requests, result.usage.samples) == (answer, 2, 2)
    assert result.steps[-1].text == reply


async def test_a_restatement_is_short_shared_and_recorded(chart, tmp_path):
    prose = "The tallest bar belongs to the year 2021."
    model = restating([prose], {prose: "2021"})

    first = await solve(chart, "Which?", model=model, strategy="vote", cache=tmp_path)
    replay = {"dir": tmp_path, "mode": "replay"}
    again = await solve(chart, "Which?", model=model, strategy="vote", cache=replay)

    (request,) = filter(is_restatement, model.requests)
    assert not request.pictures and request.max_tokens <= 128
    assert first.votes == again.votes == {"2021": 10}
    assert first.usage.samples == again.usage.samples == 11


@pytest.mark.parametrize("takes_schema", [True, False])
async def test_a_restatement_is_held_to_a_schema_or_else_started(chart, takes_schema):
    restated = '{"answer": "Blue"}' if takes_schema else "Blue</answer>."
    profile = Profile(json_schema=takes_schema, prefill=True)
    model = FakeProvider(["It is the one in the colour of the sky.", restated], profile=profile)

    result = await solve(chart, "Which?", model=model, strategy="cot", choices=["Red", "Blue"])

    request = model.requests[1]
    assert result.answer == "Blue"
    assert request.prefill == ("" if takes_schema else "<answer>")
    assert ("'enum': ['Red', 'Blue']" in str(request.schema)) is takes_schema


async def test_a_restatement_that_rambles_does_not_replace_what_was_said(chart):
    model = FakeProvider(["Rest of the world.", "The most popular is the most popular."])

    assert (await solve(chart, "Which?", model=model, strategy="cot")).answer == "Rest of the world"


@pytest.mark.parametrize(
    "restatement", ["The answer is 7.\nNo, wait: it is 8.", "Sorry about that"]
)
async def test_a_failed_restatement_does_not_bring_back_a_retracted_answer(chart, restatement):
    model = FakeProvider(["The answer is 7.\nNo, wait: it is 8.", restatement])

    with pytest.raises(NoAnswerError):
        await solve(chart, "Which?", model=model, strategy="cot")


@pytest.mark.parametrize("piece", ["<|begin_of_box|>", "<answer>", "\\boxed{", "Answer: ", "*"])
def test_a_long_reply_that_loops_is_read_quickly(piece):
    started = time.process_time()

    Reader().read(piece * (200_000 // len(piece)))

    assert time.process_time() - started < 2


async def test_a_reply_that_trails_off_in_dots_is_read(chart):
    result = await vote(chart, ["The answer is 42" + " ." * 990, "42"])

    assert result.answer.startswith("42")


async def test_each_author_restates_its_own_reply(chart):
    prose = "It has to be the one on the left."
    agents = [restating([prose], {prose: name}, name=name) for name in "ab"]

    result = await solve(chart, "Which?", model=agents, strategy=Vote(samples=2))

    assert result.votes == {"a": 1, "b": 1}


@pytest.mark.parametrize(
    "reply",
    [
        "I can't identify people in images.",
        "I'm sorry, but I can't help with that.",
        "First I read the bars.\nThen I compare each of them with the",
        "<think>The answer is 7",
        "The answer is",
        "What is the value?",
        '{"answer": null}',
        "...",
    ],
)
async def test_a_reply_with_no_answer_gives_none_however_often_it_is_said(chart, reply):
    with pytest.raises(NoAnswerError):
        await solve(chart, "Which?", model=FakeProvider(reply), strategy="cot")


async def test_after_a_few_unreadable_replies_the_search_stops_and_quotes_one(chart):
    with pytest.raises(NoAnswerError, match="'The answer is plenty") as caught:
        await solve(chart, "Which?", model=FakeProvider("The answer is plenty."), answer_type=int)

    assert caught.value.stop_reason == "unreadable"
    assert caught.value.usage.samples <= 7


def is_markup(label):
    return label.startswith(("**", "`", "$", "\\")) and label.endswith(
        ("*", "`", "$", ")", "]", "}")
    )


PIECES = ["The answer is", "1,200", "\\boxed{", "since", "**", *'.*$}:()" \n']
texts = st.text(min_size=1, max_size=60) | st.lists(st.sampled_from(PIECES)).map("".join)
labels = texts.map(str.strip).filter(lambda label: label and not is_markup(label))


@given(labels, st.sampled_from(["", REASONING, "The answer is 7, or \\boxed{8}.\n"]))
def test_any_label_in_the_form_that_is_asked_for_comes_back_unchanged(label, reasoning):
    reply = f"{reasoning}<answer>{label}</answer>"

    assert Reader().read(reply) == label
    assert Reader([label, f"not {label}"]).read(reply) == label


@given(st.text(max_size=200) | st.lists(st.sampled_from(
    ["The answer is", "\\boxed{", "}", "**", "$", "\n", " ", "<answer>", "</answer>", "\\frac",
     "42", "1,200", ".", "<think>", "(B)", "1/0", "9e99", '{"answer":']
)).map("".join))  # fmt: skip
def test_any_reply_gives_an_answer_that_fits_or_nothing(reply):
    for options in ({}, {"choices": ["a", "42"]}, {"answer_type": int}, {"answer_type": float}):
        reader = Reader(**options)
        if (answer := reader.read(reply) or reader.reread(reply, reply)) is not None:
            assert answer == answer.strip() != ""
            assert isinstance(reader.value(answer), reader.type)
            assert isinstance(reader.key(answer), str)


@given(st.integers(-(10**12), 10**12), st.integers(-(10**12), 10**12))
def test_numbers_group_by_value_and_only_by_value(one, other):
    assert canonical(f"{one:,}") == canonical(f"{one}.0")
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
        ("3 1/4", "3.25", True),
        ("3¼", "3\\frac{1}{4}", True),
        ("\\frac{\\pi}{2}", "\\pi/2", True),
        ("−5", "-5", True),
        ("Germany (45%)", "Germany", True),
        ("15 bicycles", "15", True),
        ("x = 5", "5", True),
        ("2019 (45%)", "2019", True),
        ("10⁻³", "10^{-3}", True),
        ("\\left(1, 2\\right)", "(1,2)", True),
        ("A \\rightarrow B", "A \\leftarrow B", False),
        ("e^{2x}", "e^{2}x", False),
        ("\\sqrt{2x}", "\\sqrt{2}x", False),
        ("\\frac{1}{2\\pi}", "\\frac{1}{2}\\pi", False),
        ("2(x+1)", "2", False),
        ("2.5 (billion)", "2.5", False),
        ("5 or more", "5", False),
        ("1990s", "1990", False),
        ("Avg. Rainfall", "Avg. Temperature", False),
        ("Loss (train)", "Loss (test)", False),
        ("10²", "102", False),
        ("2018", "2019", False),
        ("5 m", "5 cm", False),
        ("$5", "€5", False),
        ("$5", "5", True),
        ("€5", "5 euros", True),
        ("5 million", "5", False),
        ("-5", "5", False),
        ("1,2", "12", False),
        ("0,125", "125", False),
        ("2018/19", "2018", False),
    ],
)
async def test_which_answers_vote_together(chart, one, other, same):
    result = await vote(chart, [f"<answer>{text}</answer>" for text in (one, one, other)])

    assert result.votes == ({one: 3} if same else {one: 2, other: 1})


async def test_a_unit_does_not_join_the_bare_number_if_units_differ(chart):
    assert len((await vote(chart, ["15", "15 cm", "15 km"])).votes) == 3


async def test_an_answer_that_sounds_like_a_remark_can_win(chart):
    replies = ["The answer is Wrong direction."] * 4 + ["The answer is Right direction."]

    assert (await vote(chart, replies)).votes == {"Wrong direction": 4, "Right direction": 1}


async def test_a_letter_and_its_text_are_one_choice(chart):
    prose = "Answer: the blue one"
    replies = ["B", "The answer is (B).", "blue", "**B. Blue**", prose, "A", "pink"]

    result = await vote(chart, replies, {prose: "Blue"}, choices=["Red", "Blue"])

    assert result.votes == {"Blue": 5, "Red": 1}


@pytest.mark.parametrize(
    ("choices", "reply", "choice"),
    [
        (["No", "No, never"], "The answer is No, never.", "No, never"),
        (["Yes, fully", "Yes, somewhat"], "The answer is Yes, somewhat.", "Yes, somewhat"),
        (["Yes", "Can't tell"], "The answer is Can't tell.", "Can't tell"),
        (["12 cm", "2π"], "12", "12 cm"),
        (["12 cm", "2π"], "12 m", None),
        (["3√2", "6"], "\\boxed{6\\sqrt{2}}", None),
        (["3√2", "6"], "\\boxed{3\\sqrt{2}}", "3√2"),
        (["5 or more", "fewer"], "5", None),
        (["5", "10"], "1/5", None),
        (["Up", "Down"], "(A) Up - no. (B) Down - yes. The answer is (B).", "Down"),
        (["Up", "Down"], "The answer is (A) or (B).", None),
        (["Up", "Down"], "The answer is (A) Down.", None),
        (["Up", "Down"], "Therefore, the answer is option B.", "Down"),
        (["red", "dark red"], "The answer is not dark red.", None),
        (["C", "B", "A", "D"], "(1) C", "C"),
        (["C", "B", "A", "D"], "Answer: 3", "A"),
        (["B", "A", "1"], "Answer: #1", "B"),
    ],
)
def test_reading_a_choice(choices, reply, choice):
    assert Reader(choices).read(reply) == choice


async def test_options_that_are_letters_are_numbered(chart):
    model = FakeProvider("Answer: C")

    result = await solve(chart, "Which?", model=model, choices=["C", "B", "A", "D"])

    assert result.answer == "C"
    assert "(1) C\n(2) B\n(3) A\n(4) D" in model.requests[0].text


async def test_refusals_and_cut_off_replies_do_not_vote_but_lower_the_confidence(chart):
    refusal, cut = "I'm sorry, I can't help with that.", Completion("The answer is 1", "length")
    model = FakeProvider([refusal, refusal, cut, cut, "42"], profile=Profile(max_reply_tokens=1024))

    result = await solve(chart, "Which?", model=model, strategy=Vote(samples=5))

    assert result.votes == {"42": 1}
    assert result.confidence < (await vote(chart, ["42"])).confidence < 1


async def test_no_answer_is_an_error_with_the_usage(chart):
    with pytest.raises(NoAnswerError, match="can't help") as caught:
        await vote(chart, ["I'm sorry, I can't help with that."] * 3)

    assert caught.value.usage.requests == caught.value.tree.root.lost == 3


class Trend(enum.Enum):
    UP = "rising"
    DOWN = "falling"


@pytest.mark.parametrize(
    ("answer_type", "said", "value"),
    [
        (float, "12.5%", 12.5),
        (float, "$1.5 million", 1_500_000.0),
        (float, "\\boxed{3\\frac{1}{4}}", 3.25),
        (float, "\\frac34", 0.75),
        (float, "\\frac{-1}{2}", -0.5),
        (float, "-\\frac{-1}{2}", 0.5),
        (float, "−0.125", -0.125),
        (float, "1,234,567.5", 1_234_567.5),
        (int, "0", 0),
        (bool, "No", False),
        (Trend, "Falling", Trend.DOWN),
        (Literal["north", "south"], "South", "south"),
        (Literal[0, 1], "0", 0),
    ],
)
async def test_a_typed_value_is_parsed_whole(chart, answer_type, said, value):
    result = await vote(chart, [f"{REASONING}The answer is {said}."], answer_type=answer_type)

    assert (result.value, type(result.value), result.usage.requests) == (value, type(value), 1)
    assert result.model_dump_json()


@pytest.mark.parametrize(
    ("answer_type", "said", "value"),
    [
        (float, "350万", 3.5e6),
        (float, "2 Milliarden", 2e9),
        (float, "1.2 mn", 1.2e6),
        (float, "2.5 (billion)", 2.5e9),
        (float, "$3.5M", 3.5e6),
        (float, "3,5", 3.5),
        (float, "2,750", 2.75),
        (int, "2,750", 2750),
        (int, "2.000", 2000),
        (int, "1200 bicycles", 1200),
        (int, "twelve", 12),
        (bool, "Ja", True),
    ],
)
async def test_what_does_not_fit_its_type_is_restated(chart, answer_type, said, value):
    reply = f"{REASONING}The answer is {said}."

    result = await vote(chart, [reply], {reply: value}, answer_type=answer_type)

    assert (result.value, type(result.value), result.usage.requests) == (value, type(value), 2)


@pytest.mark.parametrize(
    ("answer_type", "misfit", "fit"),
    [
        (float, "2 to 3", "12.5"),
        (float, "2,750", "1"),
        (int, "2.5", "3"),
        (int, "2.000", "3"),
        (Trend, "flat", "rising"),
    ],
)
async def test_what_still_does_not_fit_does_not_vote(chart, answer_type, misfit, fit):
    result = await vote(chart, [misfit, misfit, fit], {misfit: misfit}, answer_type=answer_type)

    assert result.votes == {fit: 1}
    assert repr(misfit) in result.notes[0]


@pytest.mark.parametrize(
    "options", [{"answer_type": 5}, {"choices": "abc"}, {"choices": {"a", "b"}}]
)
async def test_an_unusable_type_or_choice_list_is_refused(chart, options):
    with pytest.raises(ConfigError, match=next(iter(options))):
        await vote(chart, ["1"], **options)


async def test_a_restatement_cannot_bring_a_number_that_was_never_said(chart):
    reply = "The answer is 58 bicycles."

    with pytest.raises(NoAnswerError, match="58 bicycles"):
        await vote(chart, [reply], {reply: 1000000000}, answer_type=int)


def test_the_schema_lets_a_reply_that_does_not_fit_be_said_again():
    assert {"type": "string"} in Reader(answer_type=int).schema()["properties"]["answer"]["anyOf"]


async def test_a_restatement_cannot_pick_an_option_that_the_reply_passes_over(chart):
    reply = "Its label shows 58 above 1 bar, and nothing else."

    with pytest.raises(NoAnswerError):
        await vote(chart, [reply], {reply: "C"}, choices=["58", "1", "85"])
