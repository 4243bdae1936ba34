"""Models that follow a script written as a tree."""

import re
from collections import defaultdict
from itertools import cycle

from asynctree.testing import FakeProvider

FINAL = "Now we can answer the question."


def step(name):
    return f"What is {name}?\nAnswer: It is <{name}>."


def final(name, answer):
    return f"{FINAL}\nAnswer: By <{name}>, the answer is {answer}."


def is_restatement(request):
    return "final answer of that reply" in request.messages[-1].text


def restating(replies, restatements, **options):
    """Gives the replies in turn. Asked to restate one, it looks it up in `restatements`."""
    replies = cycle(replies)

    def reply(request):
        if is_restatement(request):
            return f"<answer>{restatements.get(request.messages[1].text, '')}</answer>"
        return next(replies)

    return FakeProvider(reply, **options)


def last_name(request):
    """The name of the step that a prompt's chain ends on, or "" at the root."""
    return ["", *re.findall(r"<(?!answer>)(\w+)>", request.text)][-1]


def scripted(tree, verdicts, rollouts=None, **options):
    """`tree` maps a step's name to its next steps, and `verdicts` to R2 or to (R1, R2)."""
    steps = {name: cycle(children) for name, children in tree.items()}
    rollouts = rollouts or defaultdict(lambda: "Then <end>. The answer is 0.")

    def reply(request):
        name = last_name(request)
        return rollouts[name] if "Finish the reasoning" in request.text else next(steps[name])

    def verdict(request):
        given = verdicts.get(last_name(request), 0.5)
        return given["useful" not in request.text] if isinstance(given, tuple) else given

    return FakeProvider(reply, verdicts=verdict, **options)


def named(result, name):
    (node,) = [node for node in result.tree.nodes if f"<{name}>" in node.text]
    return node
