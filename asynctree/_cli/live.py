"""A search as it runs: the tree, the leading answer and the spend."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from rich.console import Console, ConsoleOptions, RenderResult
from rich.spinner import Spinner
from rich.text import Text

from .._events import Event, LeaderEvent, ResultEvent
from .._tree import Node, Tree
from .._usage import Usage
from ..report.wording import plural, printable, spend

_MAX_ROWS = 30
_OTHER_ROWS = 6
_MAX_WIDTH = 120
_WIDTH_FOR_AGENTS = 80
_MAX_GUIDES = 8
_ANSWER_WIDTH = 24
_AGENT_WIDTH = 22


def one_line(text: str, width: int, style: str = "") -> Text:
    line = Text(" ".join(printable(text[: 8 * width]).split()), style)
    line.truncate(max(width, 1), overflow="ellipsis")
    return line


class LiveView:
    """Fed by events on the loop, and drawn by rich from another thread."""

    def __init__(self, question: str) -> None:
        self.hint = "Ctrl-C gives the best answer so far"
        self._nodes = {0: Tree.of(question).root}
        self._leader: LeaderEvent | None = None
        self._usage = Usage()
        self._started = time.monotonic()
        self._spinner = Spinner("dots", style="green")

    def update(self, event: Event) -> None:
        self._usage = event.usage
        if isinstance(event, LeaderEvent):
            self._leader = event
        elif not isinstance(event, ResultEvent):
            self._nodes[event.node.id] = event.node

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        tree, leader = Tree(list(self._nodes.copy().values())), self._leader
        width = min(options.max_width, _MAX_WIDTH)
        rows = min(console.height - _OTHER_ROWS, _MAX_ROWS)
        self._spinner.text = _leader_line(leader)
        usage = self._usage.model_copy(update={"seconds": time.monotonic() - self._started})
        totals = " · ".join([plural(len(tree.nodes) - 1, "node"), *spend(usage)])
        yield one_line(tree.root.text, width, "bold")
        yield from _VisibleTree(tree, _leading_chain(tree, leader), rows).lines(width)
        yield Text()
        yield self._spinner
        yield Text.assemble("  ", one_line(totals, width - 2, "dim"))
        yield Text.assemble("  ", one_line(self.hint, width - 2, "dim"))


def _leader_line(leader: LeaderEvent | None) -> Text:
    if not leader:
        return Text("No answer yet")
    answer = one_line(leader.answer, _ANSWER_WIDTH, "bold green")
    return Text.assemble("Leading: ", answer, f"  {leader.confidence:.0%} confidence")


def _leading_chain(tree: Tree, leader: LeaderEvent | None) -> list[Node]:
    ends = [node for node in tree.answered() if leader and node.answer == leader.answer]
    return tree.chain(max(ends, key=lambda node: node.reward or 0)) if ends else []


class _VisibleTree:
    """As much of a tree as fits: the leading chain, then the newest nodes with their ancestors."""

    def __init__(self, tree: Tree, chain: Sequence[Node], rows: int) -> None:
        self._leading = {node.id for node in chain}
        self._several_agents = len({node.agent for node in tree.nodes[1:]}) > 1
        shown: set[int] = set()
        for end in [*chain[-1:], *reversed(tree.nodes)]:
            if len(shown) >= rows:
                break
            new = [node.id for node in tree.chain(end)[-rows:] if node.id not in shown]
            if len(shown) + len(new) <= rows:
                shown.update(new)
        # An event's node does not know its later children, so go by parents.
        self._children: dict[int | None, list[Node]] = defaultdict(list)
        self._hidden: Counter[int | None] = Counter()
        for node in reversed(tree.nodes[1:]):
            if node.id in shown:
                self._children[node.parent if node.parent in shown else 0].insert(0, node)
            else:
                self._hidden[node.parent] += 1 + self._hidden[node.id]

    def lines(self, width: int, parent: int = 0, guides: tuple[str, ...] = ()) -> Iterator[Text]:
        siblings = self._children[parent]
        for node in siblings:
            branch, onward = ("└ ", "  ") if node is siblings[-1] else ("├ ", "│ ")
            yield self._line(node, "".join(guides[:_MAX_GUIDES]) + branch, width)
            yield from self.lines(width, node.id, (*guides, onward))

    def _line(self, node: Node, guides: str, width: int) -> Text:
        style = "green" if node.id in self._leading else ""
        left = Text.assemble((guides, "dim"), _reward(node.reward))
        tail = self._tail(node, style)
        agent = Text()
        if self._several_agents and width >= _WIDTH_FOR_AGENTS:
            name = (node.agent or "").rpartition("/")[2]
            agent = Text.assemble("  ", one_line(name, _AGENT_WIDTH, "dim"))
        text = f"{node.text} ⇒ {node.observation}" if node.observation else node.text
        room = width - left.cell_len - tail.cell_len - agent.cell_len
        line = Text.assemble(left, one_line(text, room, style), tail)
        line.truncate(width - agent.cell_len, overflow="ellipsis", pad=bool(agent))
        return line + agent

    def _tail(self, node: Node, style: str) -> Text:
        tail = Text()
        if node.answer is not None:
            tail.append(" → ", "dim").append(one_line(node.answer, _ANSWER_WIDTH, f"bold {style}"))
        if node.count > 1:
            tail.append(f" ×{node.count}", "dim")
        if hidden := self._hidden[node.id]:
            tail.append(f" +{hidden}", "dim")
        return tail


def _reward(reward: float | None) -> Text:
    if reward is None:
        return Text()
    return Text(f"{reward:.2f} ", "cyan" if reward >= 0.5 else "yellow")
