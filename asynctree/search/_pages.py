"""A document's pages are chosen before a strategy runs, so that each sees only a few images."""

from dataclasses import dataclass, replace

from .._tree import Node, Tree
from ._page_choice import Chooser
from ._short import affordable
from .run import Run, Tally


@dataclass(frozen=True)
class OpenPages:
    """The pages that a run looks at, and how they were found."""

    tree: Tree
    """The pages that were visited. A strategy would take them for steps, so they wait here."""
    top: Node
    """The page to which the answer is credited, or else the root."""
    trust: float

    def discount(self, chosen: Tally) -> Tally:
        """An answer is no surer than it is that the right pages were read."""
        fields = {path: self.trust * one for path, one in chosen.fields.items()}
        return replace(chosen, confidence=self.trust * chosen.confidence, fields=fields)

    def attach(self, run: Run) -> None:
        """Make the pages the top of the run's tree, and put its boxes on them."""
        root, *nodes = run.tree.nodes
        for node in nodes:
            node.source = node.source and run.task.locate(node.source)
        below = run.tree.children(root)
        self.tree.graft(nodes, 1)
        for node in below:
            self.tree.move(node, self.top)
        root.children = self.tree.root.children
        run.tree.nodes = [root, *self.tree.nodes[1:]]


async def open_pages(run: Run) -> OpenPages:
    """Give the run's task the pages that it needs. If none is found, it has no pictures."""
    budget, own_tree = run._session.meter.budget, run.tree
    run.tree = tree = Tree.of(run.task.question)
    chooser = Chooser(run, budget)
    choice = await chooser.choose()
    top = tree.root
    for page in reversed(choice.pages):  # a chain of them, which ends with the best
        node = chooser.nodes[page]
        run.observed(node, "", chooser.pictures[page])
        if choice.is_found:
            tree.move(node, top)
            top = node
    run.tree = own_tree
    pages = {page: chooser.pictures[page] for page in choice.pages}
    task = run.task.showing(pages, with_images=bool(pages))
    price = await run.team.members[0].price() if budget.usd else None
    run.task = run._session.task = await affordable(task, budget, price)
    if run.task.pictures != task.pictures:
        run.note("the pages were shrunk to fit the budget")
    return OpenPages(tree, top, choice.trust)
