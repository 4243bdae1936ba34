"""The one tree that every strategy grows."""

from dataclasses import dataclass, field
from typing import Literal

Kind = Literal["question", "step", "chain", "action", "view"]
Box = tuple[int, int, int, int]


@dataclass(frozen=True, slots=True)
class Source:
    """A place in the question's images.

    Attributes:
        image: Which image, counted from 1.
        box: Left, top, right and bottom, in the pixels of that image when it is upright. On a
            PDF's page they are points, from its top left corner.
        page: For a PDF or a multi-page TIFF, which page, counted from 1.
    """

    image: int
    box: Box
    page: int | None = None

    @property
    def name(self) -> str:
        """The image or page, in words."""
        if self.page is None:
            return f"image {self.image}"
        return f"page {self.page}" + (f" of document {self.image}" if self.image > 1 else "")

    def __str__(self) -> str:
        left, top, right, bottom = self.box
        return f"{self.name}, from ({left}, {top}) to ({right}, {bottom})"


@dataclass(slots=True)
class Node:
    """One piece of reasoning, and what the search has learned about it.

    Attributes:
        id: Its index in the tree's `nodes`.
        parent: Its parent's id. The root has none.
        depth: 0 for the root.
        kind: The question, one step, the rest of a chain, a thought with its action, or a view.
        text: What the model wrote.
        agent: The agent that proposed it first.
        answer: The answer to the original question, on a node that ends a chain.
        count: How many samples proposed it.
        lost: How many samples drawn to continue it failed, refused, were cut off or did not fit.
        logprob: The highest log-probability of the replies that proposed it, where the model gave
            one.
        reward: Its own score. Backpropagation never changes it.
        verdicts: The scores that make up the reward.
        method: How the verdicts were read.
        value: The backed-up score.
        visits: How many rollouts have passed through it.
        pheromone: Its trail, under `pheromone`.
        observation: What a tool or an environment replied to the action.
        image: The key of the picture that came with the observation.
        source: The part of an image that it looks at.
        children: Their ids.
    """

    id: int
    parent: int | None
    depth: int
    kind: Kind
    text: str
    agent: str | None = None
    answer: str | None = None
    count: int = 1
    lost: int = 0
    logprob: float | None = None
    reward: float | None = None
    verdicts: dict[str, float] = field(default_factory=dict)
    method: Literal["logprobs", "stated", "custom"] | None = None
    value: float | None = None
    visits: int = 0
    pheromone: float | None = None
    observation: str | None = None
    image: str | None = None
    source: Source | None = None
    children: list[int] = field(default_factory=list)

    @property
    def worth(self) -> float:
        """The backed-up score, or until there is one its own."""
        return (self.reward if self.value is None else self.value) or 0


@dataclass(slots=True)
class Tree:
    """Nodes in the order in which they were added. A node's `id` is its index.

    Attributes:
        nodes: The root comes first.
    """

    nodes: list[Node]

    @classmethod
    def of(cls, question: str) -> "Tree":
        """A tree that holds only the `question`."""
        return cls([Node(id=0, parent=None, depth=0, kind="question", text=question)])

    @property
    def root(self) -> Node:
        """The node that holds the question."""
        return self.nodes[0]

    def add(self, parent: Node, kind: Kind, text: str) -> Node:
        """Add a child of this `kind` and `text`. A strategy uses `Run.grow`, which announces it."""
        node = Node(len(self.nodes), parent.id, parent.depth + 1, kind, text)
        self.nodes.append(node)
        self._link(parent, node)
        return node

    def graft(self, nodes: list[Node], first: int) -> None:
        """Take in a branch's `nodes`, whose ids start at `first`, and give them their final ids."""
        shift = len(self.nodes) - first
        for node in nodes:
            assert node.parent is not None
            node.id += shift
            node.children = [child + shift for child in node.children]
            self.nodes.append(node)
            if node.parent >= first:
                node.parent += shift
            else:
                self._link(self.nodes[node.parent], node)

    def move(self, node: Node, parent: Node) -> None:
        """Hang `node`, and all that is below it, from another `parent`."""
        assert node.parent is not None
        self.nodes[node.parent].children.remove(node.id)
        self._link(parent, node)
        node.parent, deeper = parent.id, parent.depth + 1 - node.depth
        below = [node]
        for one in below:
            one.depth += deeper
            below += self.children(one)

    def children(self, node: Node) -> list[Node]:
        """The children of `node`, oldest first."""
        return [self.nodes[child] for child in node.children]

    def chain(self, node: Node) -> list[Node]:
        """The path from the first step down to `node`."""
        path = []
        while node.parent is not None:
            path.append(node)
            node = self.nodes[node.parent]
        return path[::-1]

    def answered(self) -> list[Node]:
        """The nodes that end a chain with an answer."""
        return [node for node in self.nodes if node.answer is not None]

    def _link(self, parent: Node, child: Node) -> None:
        parent.children.append(child.id)


class BranchTree(Tree):
    """A branch's view: the nodes that were there at the fork, which it shares, and its own."""

    def __init__(self, trunk: Tree) -> None:
        super().__init__(list(trunk.nodes))
        self._inherited = len(trunk.nodes)
        # Other branches must not see the children that this one gives to a shared node.
        self._added: dict[int, list[int]] = dict(getattr(trunk, "_added", {}))

    def children(self, node: Node) -> list[Node]:
        return [self.nodes[child] for child in (*node.children, *self._added.get(node.id, ()))]

    def _link(self, parent: Node, child: Node) -> None:
        if parent.id < self._inherited:
            self._added[parent.id] = [*self._added.get(parent.id, ()), child.id]
        else:
            super()._link(parent, child)
