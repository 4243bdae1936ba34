"""The page around the tree: the question, the image, the answer and what it cost."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from .._tree import Node, Source, Tree
from .._usage import StopReason, Usage
from ..errors import NoAnswerError
from ..images import ImageSource, Picture, load_picture
from ..images.documents import Document
from .markup import Content, Gallery, Html, asset, bar, document, join, tag
from .outline import Outline, observation, step_text
from .record import record_table
from .wording import ending, plural, spend, vote_weight

_LONG_QUESTION = 160
_LONG_ANSWER = 40
_TREE_BUTTONS = {"chosen": "Chosen chain", "all": "Expand all", "none": "Collapse all"}


class Answered(Protocol):
    """What a page shows of a `Result`, which imports this module to draw itself."""

    question: str
    strategy: str
    answer: str
    confidence: float
    fields: dict[str, float]
    steps: list[Node]
    votes: dict[str, float]
    stop_reason: StopReason
    notes: list[str]
    tree: Tree
    usage: Usage

    @property
    def source(self) -> Source | None: ...

    def to_html(self) -> str: ...


def page(
    *,
    question: str,
    tree: Tree,
    error: str | Exception,
    images: ImageSource | None = None,
    drawings: Mapping[str, Picture] | None = None,
) -> str:
    """The page of a search that reached no answer. `Result.to_html` gives that of one that did.

    Args:
        question: The page's heading.
        tree: The search as far as it got, such as `NoAnswerError.tree`.
        error: Why there is no answer. A `NoAnswerError` brings its spend and its pictures.
        images: The question's images, in any form that `solve` takes.
        drawings: What the tools drew, by `Picture.key`. A `ToolEvent` carries each.

    Returns:
        One HTML document that needs no network.
    """
    if isinstance(error, NoAnswerError):
        images = error._images if images is None else images
        drawings = drawings or error._drawings
    return failure_page(question, tree, error, images, Gallery(drawings or {}))


def failure_page(
    question: str, tree: Tree, error: str | Exception, images: ImageSource | None, gallery: Gallery
) -> str:
    usage = error.usage if isinstance(error, NoAnswerError) else None
    return _document(
        gallery,
        question,
        "no answer",
        _inputs(images, tree, usage, gallery),
        [tag("h2", "Outcome"), tag("p", str(error), class_="failure")],
        _search(tree, [], gallery),
    )


def result_page(
    result: Answered, images: ImageSource, drawings: Mapping[str, Picture] | Gallery
) -> str:
    gallery = drawings if isinstance(drawings, Gallery) else Gallery(drawings)
    return _document(
        gallery,
        result.question,
        f"{result.strategy} {ending(result.stop_reason)}",
        _inputs(images, result.tree, result.usage, gallery),
        [
            _answer(result),
            _found(result),
            None if result.fields else _votes(result),
            _chain(result.steps, gallery),
            _notes(result.notes),
        ],
        _search(result.tree, result.steps, gallery),
    )


def notebook_card(result: Answered) -> str:
    """The answer in the notebook's own style. A frame keeps the page's style and script apart."""
    frame = tag(
        "iframe",
        srcdoc=result.to_html(),
        sandbox="allow-scripts",
        title="The search",
        style="width:100%;height:44em;border:0;resize:vertical",
    )
    summary = " · ".join([f"{result.confidence:.0%} confidence", *spend(result.usage)])
    card = tag(
        "div",
        tag("p", result.question),
        tag("p", tag("strong", result.answer, style="font-size:1.6em"), f"  {summary}"),
        tag("ol", [tag("li", step_text(node)) for node in result.steps]),
        tag("details", tag("summary", "The whole search"), frame),
        class_="tex2jax_ignore mathjax_ignore",  # or two prices would make a formula
        style="white-space:pre-wrap;overflow-wrap:anywhere",
    )
    return str(card)


def _document(
    gallery: Gallery, question: str, status: str, inputs: Content, outcome: Content, search: Content
) -> str:
    main = [
        tag("p", tag("b", "asynctree"), status, class_="masthead"),
        tag("h1", question, class_=len(question) > _LONG_QUESTION and "long", dir="auto"),
        tag("div", inputs, tag("section", outcome, class_="card outcome"), class_="overview"),
        search,
    ]
    title, script = question[:_LONG_QUESTION], asset("page.js")
    return document(title, tag("main", main), gallery.style(), script, gallery.policy)


def _inputs(images: ImageSource | None, tree: Tree, usage: Usage | None, gallery: Gallery) -> Html:
    sources: Sequence[Any] = images if isinstance(images, list | tuple) else [images]
    pictures = [load_picture(one) for one in sources if one is not None]
    read = [page for pair in enumerate(pictures, 1) for page in _pages_read(*pair, tree)]
    shown = [gallery.show(picture, "The question's image") for picture in read]
    return tag(
        "section",
        shown or tag("p", "The image is not part of this report.", class_="quiet"),
        usage and tag("ul", [tag("li", part) for part in spend(usage)], class_="spend"),
        class_="card inputs",
    )


def _pages_read(number: int, picture: Picture, tree: Tree) -> Sequence[Picture]:
    """Of a document, the pages that the search read."""
    if not isinstance(picture, Document):
        return [picture]
    sources = [node.source for node in tree.nodes if node.source and node.image]
    pages = {one.page for one in sources if one.image == number and one.page}
    return [picture.page_now(page) for page in sorted(pages) if page <= picture.count] or [picture]


def _answer(result: Answered) -> Html:
    classes = "final long" if len(result.answer) > _LONG_ANSWER else "final"
    answer = tag("p", result.answer, class_=classes)
    if result.fields:
        answer = record_table(result.answer, result.fields)
    return tag(
        "div",
        tag("div", tag("h2", "Answer"), answer),
        tag("div", tag("h2", "Confidence"), tag("p", f"{result.confidence:.0%}", class_="sure")),
        class_="verdict",
    )


def _found(result: Answered) -> Content:
    return tag("p", f"Found in {result.source}.", class_="quiet") if result.source else None


def _votes(result: Answered) -> Html:
    total = sum(result.votes.values()) or 1
    rows = []
    for answer, weight in result.votes.items():
        figure = tag("span", vote_weight(weight), class_="weight")
        won = "won" if answer == result.answer else None
        rows.append(tag("li", tag("span", answer), bar(weight / total), figure, class_=won))
    return join(tag("h2", "Votes"), tag("ul", rows, class_="votes"))


def _chain(steps: Sequence[Node], gallery: Gallery) -> Html:
    items = [tag("li", tag("p", step_text(node)), observation(node, gallery)) for node in steps]
    return join(tag("h2", "Chosen chain"), tag("ol", items, class_="chain"))


def _notes(notes: Sequence[str]) -> Content:
    items = [tag("li", note) for note in notes]
    return items and [tag("h2", "Notes"), tag("ul", items, class_="notes")]


def _search(tree: Tree, chain: Sequence[Node], gallery: Gallery) -> Html:
    size = [plural(len(tree.nodes) - 1, "node"), f"depth {max(n.depth for n in tree.nodes)}"]
    if tree.root.lost:
        size.append(f"{plural(tree.root.lost, 'sample')} lost at the root")
    heading = tag("h2", "Search tree"), tag("p", " · ".join(size), class_="quiet")
    if not tree.root.children:
        return tag("section", tag("header", heading), class_="card search")
    buttons = []
    for which, label in _TREE_BUTTONS.items():
        if chain or which != "chosen":
            buttons.append(tag("button", label, type="button", data_open=which))
    return tag(
        "section",
        tag("header", heading, tag("div", buttons, class_="controls", hidden=True)),
        Outline(tree, chain, gallery).html(),
        class_="card search",
    )
