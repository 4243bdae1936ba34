"""Ollama's own server, with a real and very small vision model and a context of 2,048 tokens."""

import pytest

from asynctree import Agent, NoAnswerError, solve
from asynctree.strategies import VReST
from tests.support.charts import one_bar
from tests.support.real_servers import ollama_server

pytestmark = [pytest.mark.model, pytest.mark.real_server]

CHART, QUESTION = one_bar(), "What is the value of the bar?"


@pytest.fixture(scope="module")
def url():
    with ollama_server() as url:
        yield url


def ask(url, images=CHART, question=QUESTION, model="smol", strategy="direct"):
    agent = Agent(model=f"ollama:{model}", base_url=url, extra_body={"options": {"min_p": 0.3}})
    return solve(images, question, model=agent, strategy=strategy)


async def test_it_answers_from_the_chart_and_judges_by_logprobs(url):
    result = await ask(url, strategy=VReST(rollouts=1, width=3, depth=2, max_tokens=32))

    assert result.answer == "58"
    assert {node.method for node in result.steps} == {"logprobs"}


async def test_no_image_is_dropped(url):
    one, three = [(await ask(url, [CHART] * count)).usage.input_tokens for count in (1, 3)]

    assert three - one >= 2 * 64  # an image's tokens


async def test_a_question_past_the_context_gets_no_answer(url):
    with pytest.raises(NoAnswerError, match="context length"):
        await ask(url, question="word " * 2500 + QUESTION)


@pytest.mark.parametrize(
    ("model", "advice"), [("blind", "accepts images"), ("nope", "model's name")]
)
async def test_a_model_that_cannot_see_is_not_asked(url, model, advice):
    with pytest.raises(NoAnswerError, match=advice):
        await ask(url, model=model)
