"""What ends a chain, and how a model that ignores the format is led through it."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from asynctree import NoAnswerError, Profile, solve
from asynctree._answers import steps as step_format
from asynctree.strategies import VReST
from asynctree.testing import FakeProvider

QUESTION = "What is the total for 2019 and 2020?"
SUB = "Sub-question 1: What is the value for 2019?\nAnswer 1: The answer is 24."


async def one_chain(chart, model, **options):
    return await solve(chart, QUESTION, model=model, strategy=VReST(rollouts=1, width=1, **options))


@pytest.mark.parametrize(
    "reply",
    [
        "Sub-question 1: Now we can answer the question: the sum?\nAnswer 1: The answer is 55.",
        "Now we can answer the question. The answer is 55.",
        "**Sub-question 1:** Now we can answer the question.\n**Answer 1:** 55",
        "Sub-question 1: Now we can answer the question.\n"
        "Answer 1: The 2019 value is 24 (from Sub-question 1) and ... The answer is 55.",
        "Sub-question 1: Now we can answer the question.\nAnswer 1: 24 + 31. <answer>55</answer>",
        "Sub-question 1: 55.",
        "<think>Sub-question 1: why?</think>55",
        "Now, we can answer the original question.\nAnswer 1: They are 24 and 31.\n**Answer:** 55",
        "Answer: 55",
        "55.",
    ],
)
async def test_the_phrase_or_a_bare_answer_ends_a_chain(chart, reply):
    result = await one_chain(chart, FakeProvider(reply))

    assert (result.answer, len(result.steps)) == ("55", 1)


@pytest.mark.parametrize(
    "reply",
    [
        SUB,
        f"{SUB} Now we can answer the question.",
        "Sub-question 1: Sales in 2019\nAnswer 1: 24",
        "Sub-question 1: Subtract 7 from 31.\nAnswer 1: 24",
        "Sub-question 1：2019年的销量是多少？\nAnswer 1：24",
        "Sub-question 1: What is the first bar?\nAnswer 1: I can't see a label, but it is near 24.",
        "What is the value for 2019? The answer is 24.",
        "Sub-question 1: Read the first bar.\nAnswer 1: 24",
        "Sure!\n\n**Sub-question 1:** What is the total for 2019?\n**Answer 1:** \\boxed{24}",
        f"{SUB}\nSub-question 2: Now we can answer the question.\nAnswer 2: The answer is 24.",
        "Step 1: The first bar, for the year 2019, reaches a height of 24.",
        "**Step 1:** The 2019 bar shows 24.",
        "Step 1: Read the bar. The answer is 24.",
        "**Step 1**\nRead the bar.\nThe answer is 24.",
        "**What is the value for 2019?**\nAnswer: 24",
        "Answer 2: 24",
        "Answer 3: The 2019 value is 24 (from Sub-question 1) and ... The answer is 55.",
        f"Sub-question 1: {QUESTION}\nAnswer 1: 24.",
        "The bar shows 24.",
    ],
)
async def test_the_answer_to_a_sub_question_never_does(chart, reply):
    result = await one_chain(chart, FakeProvider([reply, "55"]))

    assert [step.answer for step in result.steps] == [None, "55"]
    assert "24" in result.steps[0].text


@pytest.mark.parametrize(
    "reply",
    [
        "**Sub-question 1: What is the first bar?**\n**Answer 1: 24**",
        "### Sub-question 1\nWhat is the first bar?\n### Answer 1\n24",
        "1. **Sub-question 1:** What is the first bar?\n   **Answer 1:** 24",
        "> Sub-question 1: What is the first bar?\n> Answer 1: 24",
    ],
)
async def test_markdown_around_labels_is_no_part_of_a_step(chart, reply):
    result = await one_chain(chart, FakeProvider([reply, "55"]))

    assert result.steps[0].text == "What is the first bar?\n24"


async def test_the_closing_marker_is_never_the_answer(chart):
    with pytest.raises(NoAnswerError):
        await one_chain(chart, FakeProvider("Now we can answer the question"))

    model = FakeProvider(["Now we can answer the question", "55"])
    assert (await one_chain(chart, model)).answer == "55"


async def test_a_label_counts_only_at_the_start_of_a_line(chart):
    cites = "Sub-question 1: What is the sum?\nAnswer 1: 24 (as Sub-question 2: asks) and 31"
    model = FakeProvider([cites, "55"])

    result = await one_chain(chart, model)

    assert result.steps[0].text.endswith("asks) and 31")
    assert all(stop.startswith("\n") for stop in model.requests[0].stop)


async def test_a_verdict_is_not_told_to_solve_the_question(chart):
    model = FakeProvider([SUB, "55"])

    await one_chain(chart, model)

    verdicts = [request.text for request in model.requests if request.logprobs]
    assert verdicts and not any("Solve it" in text for text in verdicts)


async def test_a_model_that_repeats_earlier_steps_is_read_from_the_new_one(chart):
    again = f"{SUB}\nSub-question 2: Now we can answer the question.\nAnswer 2: The answer is 55."

    result = await one_chain(chart, FakeProvider([SUB, again]))

    assert [step.answer for step in result.steps] == [None, "55"]


async def test_a_model_that_only_asks_is_led_on_to_the_answer(chart):
    model = FakeProvider(
        [" What is the value for 2019?", "Answer 1: 24.\nSub-question 2: B?\nAnswer 2: 9", "55"],
        profile=Profile(prefill=True),
    )

    result = await one_chain(chart, model)

    assert result.steps[0].text == "What is the value for 2019?\n24."
    assert result.answer == "55"
    assert model.requests[0].prefill == "Sub-question 1:"


async def test_prefill_and_stop_strings_are_not_sent_where_refused(chart):
    model = FakeProvider([SUB, "55"], profile=Profile(prefill=False, stop=False))

    assert (await one_chain(chart, model)).answer == "55"
    assert not any(request.prefill or request.stop for request in model.requests)


async def test_a_chain_at_the_depth_limit_is_asked_to_conclude(chart):
    def endless(request):
        number = request.text.count("Answer ")
        concluding = "original question" in request.text
        return "55" if concluding else f"What is part {number}?\nAnswer: {number}"

    result = await one_chain(chart, FakeProvider(endless), depth=4)

    assert [step.answer for step in result.steps] == [None, None, None, "55"]


async def test_a_chain_that_goes_in_circles_is_asked_to_conclude(chart):
    model = FakeProvider(lambda request: "55" if "original question" in request.text else SUB)

    assert len((await one_chain(chart, model)).steps) == 3


@given(st.lists(st.sampled_from(
    ["Sub-question 1:", "Sub-question 2:", "Answer 1:", "\n", " ", "?", "**",
     "why", "42", step_format.FINAL]
) | st.text(max_size=4)).map("".join))  # fmt: skip
def test_any_reply_is_at_most_one_step(reply):
    if step := step_format.read(reply, 1):
        assert step.question or step.answer
        assert "\n" not in step.question
        assert "\nSub-question 2:" not in step.answer
        assert not (step.final and step_format.FINAL in step.answer)
