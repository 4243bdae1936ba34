"""What the page holds, read as HTML. test_report_browser.py checks how it behaves."""

import io
import json
import random
import re
from html.parser import HTMLParser

import pytest
from PIL import Image

from asynctree import NoAnswerError, Picture, Result, Tree, solve
from asynctree.images import load_picture
from asynctree.report import page
from asynctree.strategies import Direct, Pheromone
from asynctree.testing import FakeProvider
from tests.support.charts import bar_chart

QUESTION = "Which year sold most?"
HOSTILE = (
    "</title></style></script></summary></details><script>document.title='taken'</script>"
    "<img src=x onerror=\"document.title='taken'\">\"'><b id=planted>&amp; \x1b[2J\u202e\ud800"
)


class Parsed(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(html)

    def handle_starttag(self, name, attributes):
        self.tags.append((name, dict(attributes)))

    def handle_data(self, data):
        self.text += data

    def all(self, wanted):
        return [attributes for name, attributes in self.tags if name == wanted]


async def test_a_record_is_a_table_whose_doubtful_cells_are_marked(chart):
    cell = HOSTILE[:-1]
    rows = [[{"a.b": cell, "n": [1, n]}, {"a.b": "x", "n": []}] for n in (61, 62, 63)]
    model = FakeProvider([json.dumps({"rows": one}) for one in rows])
    result = await solve(chart, QUESTION, model=model, answer_type=dict, strategy="vote")

    html = result.to_html()

    assert re.findall("<mark>(.*?)</mark>", html) == ["62 <small>27%</small>"]
    assert len(Parsed(html).all("script")) == 1 and "<b id=planted>" in Parsed(html).text


def stepwise(request):
    if request.seed % 7 and "Write step" in request.text:
        return f"How tall is bar {request.seed % 997}?\nAnswer: It is {request.seed % 59} high."
    return f"The answer is {2021 if request.seed % 4 else 2022}."


async def searched(chart, iterations=6, width=3, **options):
    agents = [FakeProvider(stepwise, name=name, verdicts=0.83) for name in ("ant", "bee")]
    strategy = Pheromone(iterations=iterations, width=width, **options)
    return await solve(chart, QUESTION, model=agents, strategy=strategy)


async def drawn(chart, *pictures, text="Look closer.", agent="fake"):
    """A chain of actions that each come back with a picture."""

    class Draw(Direct):
        async def search(self, run):
            node, member = run.tree.root, run.team.agents[0]
            for picture in pictures:
                node = run.grow(node, "action", text, member)
                run.observed(node, f"Drawn: {text}", picture)
            run.grow(node, "chain", text, member, answer=text)
            run.note(text)

    return await solve(chart, text, model=FakeProvider("", name=agent), strategy=Draw())


async def test_every_node_is_there_and_the_chosen_chain_is_marked(chart):
    result = await searched(chart)
    parsed = Parsed(result.to_html())
    nodes = parsed.all("details")
    assert {one["id"] for one in nodes} == {f"node-{n.id}" for n in result.tree.nodes[1:]}
    chain = [f"node-{node.id}" for node in result.steps]
    assert [one["id"] for one in nodes if "chosen" in one["class"]] == chain
    assert [one["id"] for one in nodes if "open" in one] == chain
    first = result.steps[0]
    figures = f"reward 0.83value {first.value:.2f}visits {first.visits}"
    assert f"{first.agent}{figures}pheromone {first.pheromone:.2f}" in parsed.text
    assert f"Answer{result.answer}Confidence{result.confidence:.0%}" in parsed.text
    assert QUESTION in parsed.text


async def test_each_picture_is_embedded_once(chart):
    given, sketch = load_picture(chart), load_picture(bar_chart(title="Sketch"))
    html = (await drawn(chart, sketch, given, sketch)).to_html()
    assert html.count(given.base64.decode()) == html.count(sketch.base64.decode()) == 1
    assert len(Parsed(html).all("img")) == 1 + 3 + 3  # the question, the chain and the tree


async def test_a_replayed_drawing_has_no_pixels_to_show(chart):
    parsed = Parsed((await drawn(chart, Picture("replayed", (10, 10)))).to_html())
    assert len(parsed.all("img")) == 1
    assert "not kept in recordings" in parsed.text


async def test_a_result_from_json_gives_the_same_page_when_handed_its_images(chart):
    result = await searched([chart, other := bar_chart(title="Other")])
    loaded = Result.model_validate_json(result.model_dump_json())
    assert loaded.to_html(images=[chart, other]) == result.to_html()
    assert len(Parsed(loaded.to_html(images=chart)).all("img")) == 1
    assert "not part of this report" in loaded.to_html()


async def test_a_heavy_image_is_made_lighter(chart):
    noise, file = random.Random(0).randbytes(3000 * 500 * 3), io.BytesIO()
    Image.frombytes("RGB", (3000, 500), noise).save(file, "PNG", compress_level=0)
    assert len((await searched(chart)).to_html(images=file)) < file.tell()


async def test_a_search_with_no_answer_shows_why_and_how_far_it_came(chart):
    model = FakeProvider(["How tall is it?\nAnswer 1: 58", *["I cannot help with that."] * 9])
    with pytest.raises(NoAnswerError) as raised:
        await solve(chart, QUESTION, model=model, strategy="tot", choices=["left", "right"])
    error = raised.value
    parsed = Parsed(page(question=QUESTION, tree=error.tree, images=chart, error=error))
    for text in (QUESTION, str(error), "How tall is it?", f"{error.usage.requests} requests"):
        assert text in parsed.text
    assert len(parsed.all("img")) == 1


def test_a_chain_deeper_than_the_stack():
    tree = Tree.of(QUESTION)
    for _ in range(1200):
        tree.add(tree.nodes[-1], "action", "Go on.")
    assert len(Parsed(page(question=QUESTION, tree=tree, error="None")).all("details")) == 1200


async def test_hostile_text_adds_no_markup(chart):
    pictures = [load_picture(chart)]
    harmless = await drawn(chart, *pictures, text="x" * len(HOSTILE))
    hostile = await drawn(chart, *pictures, text=HOSTILE, agent=HOSTILE)

    def outline(html):
        return [(name, sorted(attributes)) for name, attributes in Parsed(html).tags]

    for render in (Result.to_html, Result._repr_html_):
        assert outline(render(hostile)) == outline(render(harmless))
        assert not set("\x1b\u202e\ud800") & set(render(hostile))
    assert "<b id=planted>&amp;" in Parsed(hostile.to_html()).text
    failed = page(question=HOSTILE, tree=hostile.tree, error=HOSTILE)
    assert not any(attributes.get("id") == "planted" for _, attributes in Parsed(failed).tags)


async def test_a_notebook_gets_the_answer_and_the_page_in_a_sandbox(chart):
    result = await searched(chart)
    parsed = Parsed(result._repr_html_())
    assert f"{result.answer}  {result.confidence:.0%} confidence" in parsed.text
    assert not parsed.all("style") + parsed.all("script")
    (frame,) = parsed.all("iframe")
    assert (frame["srcdoc"], frame["sandbox"]) == (result.to_html(), "allow-scripts")
