"""The tree as nested `<details>`, which open and close without a script."""

from collections import Counter
from collections.abc import Iterator, Sequence

from .._tree import Node, Tree
from .markup import Content, Gallery, Html, bar, join, opening, tag
from .wording import plural, split_step

_FIGURES = {"reward": ".2f", "value": ".2f", "visits": "d", "pheromone": ".2f"}
_AGENT_COLOURS = 6
_MAX_INDENT = 10


def step_text(node: Node) -> Content:
    question, answer = split_step(node)
    return [question and tag("span", f"{question} ", class_="asked"), answer]


def observation(node: Node, gallery: Gallery) -> Content:
    """What a tool replied to the node's action."""
    return [
        node.observation and tag("pre", node.observation, class_="observed"),
        node.image and gallery.drawing(node.image),
    ]


class Outline:
    """One row a node, with a column for each figure that this search used."""

    def __init__(self, tree: Tree, chain: Sequence[Node], gallery: Gallery) -> None:
        self._tree = tree
        self._chosen = {node.id for node in chain}
        self._gallery = gallery
        self._agents = list(dict.fromkeys(node.agent for node in tree.nodes if node.agent))
        self._columns = [name for name in _FIGURES if any(_has(n, name) for n in tree.nodes)]
        self._below: Counter[int | None] = Counter()
        for node in reversed(tree.nodes):
            self._below[node.parent] += 1 + self._below[node.id]

    def html(self) -> Html:
        heads = [tag("span", name, class_=f"cell {name}") for name in ("agent", *self._columns)]
        header = tag("span", "step", class_="text"), tag("span", heads, class_="cells")
        return join(
            tag("div", header, class_="row heads", aria_hidden="true"),
            tag("div", self._walk(), class_="tree"),
        )

    def _walk(self) -> Iterator[Html]:
        """Depth first and without recursion, as a chain can be long. None closes a node."""
        pending: list[Node | None] = [*reversed(self._tree.children(self._tree.root))]
        while pending:
            if node := pending.pop():
                yield self._open(node)
                pending += [None, *reversed(self._tree.children(node))]
            else:
                yield Html("</details>")

    def _open(self, node: Node) -> Html:
        chosen = node.id in self._chosen
        flags = {"chosen": chosen, "leaf": not node.children, "deep": node.depth > _MAX_INDENT}
        classes = " ".join(["node", *(name for name, applies in flags.items() if applies)])
        text = tag("span", step_text(node), class_="text")
        cells = [self._agent(node), *(_figure(node, name) for name in self._columns)]
        row = text, tag("span", self._badges(node), class_="badges")
        return join(
            opening("details", id=f"node-{node.id}", class_=classes, open=chosen),
            tag("summary", row, tag("span", cells, class_="cells"), class_="row"),
            tag("div", observation(node, self._gallery), _facts(node), class_="body"),
        )

    def _badges(self, node: Node) -> Content:
        below = self._below[node.id]
        return [
            tag("span", "chosen", class_="unseen") if node.id in self._chosen else None,
            node.answer and tag("span", node.answer, class_="badge answer", title=node.answer),
            node.image and tag("span", "picture", class_="badge"),
            _badge(f"×{node.count}", f"{node.count} samples agreed") if node.count > 1 else None,
            _badge(f"+{below}", f"{plural(below, 'node')} below", "below") if below else None,
        ]

    def _agent(self, node: Node) -> Html:
        colour = self._agents.index(node.agent) % _AGENT_COLOURS if node.agent else 0
        name = (node.agent or "").rpartition("/")[2]
        return tag("span", name, class_=f"cell agent colour-{colour}", title=node.agent)


def _has(node: Node, figure: str) -> bool:
    return node.visits > 0 if figure == "visits" else getattr(node, figure) is not None


def _figure(node: Node, name: str) -> Html:
    if not _has(node, name):
        return tag("span", class_=f"cell {name}")
    value = getattr(node, name)
    shown = bar(value) if name == "reward" else None, format(value, _FIGURES[name])
    return tag("span", tag("span", f"{name} ", class_="label"), shown, class_=f"cell {name}")


def _badge(text: str, meaning: str, kind: str = "") -> Html:
    return tag("span", text, class_=f"badge {kind}".strip(), title=meaning)


def _facts(node: Node) -> Html:
    facts = [f"node {node.id} by {node.agent}" if node.agent else f"node {node.id}"]
    facts += [f"{name} {score:.2f}" for name, score in node.verdicts.items()]
    if node.method:
        facts.append(f"method: {node.method}")
    if node.logprob is not None:
        facts.append(f"log-probability {node.logprob:.2f}")
    if node.lost:
        facts.append(f"{plural(node.lost, 'continuation')} lost")
    return tag("p", " · ".join(facts), class_="facts")
