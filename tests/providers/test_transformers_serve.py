"""`transformers serve`, with a real and very small vision model. CI leaves this file out."""

import pytest

from asynctree import Agent, solve
from asynctree.strategies import Vote, VReST
from tests.support.charts import one_bar
from tests.support.real_servers import transformers_server

pytestmark = [pytest.mark.model, pytest.mark.real_server]

CHART, QUESTION = one_bar(), "What is the value of the bar?"


@pytest.fixture(scope="module")
def url():
    with transformers_server() as url:
        yield url


def agent(url, service):
    return Agent(model=f"{service}:smol", base_url=url, profile={"max_reply_tokens": 32})


@pytest.mark.parametrize("service", ["transformers", "compatible"])
async def test_a_search_gets_past_its_500_for_stop_strings(url, service):
    strategy = VReST(rollouts=1, width=3, depth=2, max_tokens=32, temperature=0.3)

    result = await solve(CHART, QUESTION, model=agent(url, service), strategy=strategy)

    assert result.answer == "58"
    assert not any("failed" in note or "dropped" in note for note in result.notes)


async def test_it_samples(url):
    strategy = Vote(samples=4, temperature=1.5, max_tokens=32)

    result = await solve(
        CHART, "Name any animal.", model=agent(url, "transformers"), strategy=strategy
    )

    assert len({node.text for node in result.tree.nodes[1:]}) > 1
