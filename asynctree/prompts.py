"""Everything that asynctree says to a model.

A prompt starts with any instructions and examples, the image and the question, and ends with the
part that varies, so that all the calls of a search share a prefix.
"""

from string import Formatter
from typing import Literal, Self

from pydantic import model_validator

from ._settings import Settings, digest

VERSION = 2
"""Recordings name this. Raise it, and say so in the changelog, when a default below changes."""

Form = Literal["short", "record", "text"]

_FORM = "a single word, number or short phrase, between <answer> and </answer>"
_CLOSE = f"end with {_FORM}."

_FIRST_DEFAULTS = {  # digests of those defaults of version 1 that have changed since
    "direct": "e727a191984603113a53a15d",
    "chain": "3b1ab6c718f8d54d9a375b3d",
    "step_format": "6a41aff73dfaa3c9098bc20e",
    "finish": "5b21dcce890017fbf06fdc07",
    "conclude": "50177d014d472a8e4d043464",
    "use_tools": "484b043a167e73fc8d82f78b",
    "no_action": "648f5bd6df50cab0ae9eeb41",
    "equations": "ac2e098413dde5d751f7a11a",
}


class Prompts(Settings):
    """Templates for `str.format`. An override may use the `{fields}` of the default it replaces."""

    question: str = "Question: {question}"
    choices: str = "Choose one:\n{choices}"
    answer_type: str = "The final answer must be {kind}."

    record: str = "the JSON, between <answer> and </answer>"
    whole_text: str = "your whole answer, between <answer> and </answer>"
    explain: str = "Answer in full sentences."
    read_again: str = (
        "{question}\nThis record answers that, but for the cells marked ?1, ?2 and so on:\n"
        "{record}\nOnce complete, it is {kind}.\n"
        "Find each marked cell in the image, look closely, and read it again."
    )

    example: str = "Example {number}"
    worked: str = "Question: {question}\n<answer>{answer}</answer>"
    after_examples: str = "That ends the examples. What follows is about the image below alone."
    earlier: str = "Earlier question: {question}\nIts answer: {answer}"

    direct: str = f"Answer with {_FORM}."
    chain: str = f"Think step by step, then {_CLOSE}"
    restate: str = (
        "Give only the final answer of that reply, between <answer> and </answer>. Do not solve "
        "the question again. If the reply gives no answer, leave the tags empty."
    )

    rival: str = "Attempt {number}:\n{text}"
    compare: str = f"These attempts disagree. Check what each says against the image, then {_CLOSE}"

    read_values: str = "Solve this step by step."
    values_opening: str = "First, read the values that are needed. The"
    values_read: str = "Values read: {values}"
    arithmetic: str = (
        "Write only the arithmetic expression for this, with the chart's numbers in it. Leave it "
        "uncalculated."
    )

    step_format: str = (
        "Solve it in steps. A step is a line with one simpler sub-question, then a line with its "
        'answer, labelled "Sub-question 1:" and "Answer 1:". When the steps so far are enough, '
        f'start the sub-question with "Now we can answer the question", and {_CLOSE}'
    )
    next_step: str = "Write step {number} only."
    sub_answer: str = "Answer this sub-question only, briefly: {question}"
    finish: str = f"Finish the reasoning, then {_CLOSE}"
    conclude: str = f"Now answer the original question with {_FORM}: {{question}}"

    useful: str = "Are these steps useful for the question? Reply Yes or No."
    correct: str = "Is the last answer correct? Reply Yes or No."
    shows: str = "Does this image show everything that the question needs? Reply Yes or No."
    title: str = "What is the title of this chart?"
    shows_part: str = "Does this page show any part of what the question needs? Reply Yes or No."
    continues: str = (
        "Does the table, list or passage that the question asks for run on from the first of these "
        "pages to the second? Reply Yes or No."
    )
    state_confidence: str = (
        "After that one word, give your confidence in it as a number from 50 to 100."
    )

    cantor_plan: str = (
        "Do not answer yet. Say briefly what must be found out, then give tasks to these experts, "
        'one a line, as "Name: task". Give no task if none is needed.\n'
        "Reader, who reads text in the image\n"
        "Counter, who counts and locates objects\n"
        "Analyst, who answers general questions about the image\n"
        "Charter, who reads values and trends from charts"
    )
    cantor_task: str = "You are the {expert}. Do only this task, briefly: {task}"
    cantor_findings: str = "Experts reported the following, which may be wrong:\n{findings}"

    use_tools: str = (
        "If it helps, think briefly, write one of these tool calls and wait for its result:\n"
        "{tools}\n"
        f"When you know, {_CLOSE}"
    )
    offer_tools: str = "If it helps, call one of these tools and wait for its result:\n{tools}"
    which_image: str = 'In a call, "image": 2 picks the second image.'
    no_action: str = (
        "That held no valid action and no answer. Write one action as shown, or your answer "
        "between <answer> and </answer>."
    )

    make_move: str = (
        "Each turn, think briefly, then write one action as JSON and wait for its result.\n"
        "{actions}"
    )
    plan_moves: str = (
        "You have one reply. Think, then write all the actions in order, as JSON.\n{actions}"
    )
    no_move: str = "That held no valid action, and the puzzle is not solved yet.\n{actions}"

    geometry: str = (
        "{figure}\n\n"
        "Work in two phases: auxiliary lines, then equations. Each turn, think briefly, write one "
        "fenced python block and wait for its result. Variables are kept. Points are (x, y) "
        "pairs, and these functions draw on the figure:\n"
        "connect(A, B) joins two points\n"
        "perpendicular(P, A, B) drops a line from P to AB and returns its foot\n"
        "parallel(P, A, B) draws the line through P that is parallel to AB\n"
        'mark(P, "P") names a point'
    )
    figure_source: str = (
        "This code has drawn the figure. Use its points to draw, but not to measure: they may "
        "not be to scale.\n```python\n{source}\n```"
    )
    figure_picture: str = (
        "The figure is {width} by {height} pixels. Give points in pixels from its top left corner."
    )
    construct_one: str = "Draw one auxiliary line, or write AUX-END if no more are needed."
    construct_all: str = "Draw all the auxiliary lines in one block, or write AUX-END for none."
    equations: str = (
        "Write the relations as equations, solve them in a python block with sympy, and print the "
        "result. Once you have seen it, end with the value between <answer> and </answer>."
    )

    before_vote: str = "I have tried several candidates for the next step."
    candidate: str = "Candidate {number}: {text}\nOutcome after {steps} step(s): {outcome}"
    vote: str = (
        'Which candidate is best? Give one short reason, then end with "Best:" and its number.'
    )

    @model_validator(mode="after")
    def _check_fields(self) -> Self:
        for name in self.model_fields_set:
            known = _fields(type(self).model_fields[name].default)
            if unknown := _fields(getattr(self, name)) - known:
                raise ValueError(
                    f"{name} uses {sorted(unknown)}, but its fields are {sorted(known)}. "
                    "Write {{ and }} for literal braces"
                )
        return self

    def asking_for(self, form: Form) -> Self:
        """These prompts, where they ask for a short answer, asking for a record or free text."""
        if form == "short":
            return self
        wanted = self.record if form == "record" else self.whole_text
        changed = {name: text.replace(_FORM, wanted) for name, text in self}
        if form == "text":  # all of the reply is the answer, so it should hold nothing else
            changed |= dict.fromkeys({"direct", "chain"} - self.model_fields_set, self.explain)
            changed["conclude"] = changed["conclude"].replace(f" with {wanted}", " in full")
        return self.model_copy(update=changed)


def was_default(name: str, text: str) -> bool:
    """Whether an override restores version 1's prompt."""
    return _FIRST_DEFAULTS.get(name) == digest(text)


def _fields(template: str) -> set[str]:
    return {name for _, name, _, _ in Formatter().parse(template) if name is not None}
