"""Everything that asynctree says to a model.

A prompt starts with the image and the question, and ends with the part that varies, so that all
the calls of a search share a prefix.
"""

from string import Formatter
from typing import Self

from pydantic import model_validator

from .settings import Settings

VERSION = 1
"""Recordings name this. Raise it, and say so in the changelog, when a default below changes."""


class Prompts(Settings):
    """Templates for `str.format`. An override may use the `{fields}` of the default it replaces."""

    question: str = "Question: {question}"
    choices: str = "Choose one:\n{choices}"
    answer_type: str = "The final answer must be {kind}."

    direct: str = "Answer with a single word, number or short phrase."
    chain: str = (
        'Think step by step, then end with "The answer is" and a single word, number or '
        "short phrase."
    )

    step_format: str = (
        "Solve it in steps. A step is a line with one simpler sub-question, then a line with its "
        'answer, labelled "Sub-question 1:" and "Answer 1:". When the steps so far are enough, '
        'start the sub-question with "Now we can answer the question" and end its answer with '
        '"The answer is" and a single word, number or short phrase.'
    )
    next_step: str = "Write step {number} only."
    sub_answer: str = "Answer this sub-question only, briefly: {question}"
    finish: str = (
        'Finish the reasoning, then end with "The answer is" and a single word, number or '
        "short phrase."
    )
    conclude: str = (
        "Now answer the original question with a single word, number or short phrase: {question}"
    )

    useful: str = "Are these steps useful for the question? Reply Yes or No."
    correct: str = "Is the last answer correct? Reply Yes or No."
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


def _fields(template: str) -> set[str]:
    return {name for _, name, _, _ in Formatter().parse(template) if name is not None}
