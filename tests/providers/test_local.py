"""The embedded model, for real: SmolVLM-256M at a low resolution."""

import asyncio
import math
import time

import pytest
from asynctree.providers.local import Local

from asynctree import Agent, Budget, Message, NoAnswerError, Request, Solver, solve
from asynctree.images import load_picture
from asynctree.strategies import Pheromone, VisuoThink, VReST
from tests.support.charts import bar_chart

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")
pytestmark = pytest.mark.model

MODEL = "local:HuggingFaceTB/SmolVLM-256M-Instruct"
QUESTION = "What is the highest value in the chart?"


def agent(**options):
    return Agent(model=MODEL, options={"longest_edge": 512, **options})


@pytest.fixture(scope="module")
def local():
    return Local(agent())  # holding it keeps the weights loaded for every solver below


def ask(image, text, **fields):
    parts = (load_picture(image), text) if image else (text,)
    fields = {"max_tokens": 1, "temperature": 0, "logprobs": 10, **fields}
    return Request((Message("user", parts),), **fields)


async def test_reuse_gives_the_logits_of_a_plain_call(chart):
    shared, plain = Local(agent(dtype="float32")), Local(agent(dtype="float32", reuse=False))
    requests = [
        ask(chart, f"{QUESTION} Is it 58? Reply Yes or No."),
        ask(chart, f"{QUESTION} Answer briefly.", max_tokens=6, n=2, temperature=1, seed=3),
        ask(None, "Name a colour.", max_tokens=3),
    ]
    await shared.complete(ask(chart, f"{QUESTION} Is it 12?"))

    replies = await asyncio.gather(*map(shared.complete, requests))

    assert replies[0].cached_tokens > 64  # the image, and the question after it
    for request, reply in zip(requests, replies, strict=True):
        expected = await plain.complete(request)
        assert reply.input_tokens == expected.input_tokens
        for ours, theirs in zip(reply.completions, expected.completions, strict=True):
            assert ours.text == theirs.text
            assert ours.logprob == pytest.approx(theirs.logprob, abs=2e-3)
            assert dict(ours.first_token) == pytest.approx(dict(theirs.first_token), abs=2e-3)


def test_reuse_keeps_qwens_image_positions():
    from asynctree.providers.local.prefix import Prefix

    torch.manual_seed(0)
    rope = {"rope_type": "default", "mrope_section": [2, 2, 4], "rope_theta": 100.0}
    text = {"vocab_size": 50, "hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 2}
    text |= {"num_attention_heads": 2, "num_key_value_heads": 1, "rope_parameters": rope}
    text |= {"initializer_range": 0.5, "bos_token_id": 0, "eos_token_id": 0}
    vision = {"depth": 1, "embed_dim": 16, "hidden_size": 32, "num_heads": 2, "patch_size": 2}
    config = transformers.Qwen2VLConfig(
        text_config=text, vision_config=vision, image_token_id=40, vision_start_token_id=41
    )
    model = transformers.Qwen2VLForConditionalGeneration(config).eval()
    pixels = {"pixel_values": torch.randn(36, 24), "image_grid_thw": torch.tensor([[1, 6, 6]])}

    def inputs(tail):
        ids = torch.tensor([[1, 41, *[40] * 9, *tail]])
        return {"input_ids": ids, "mm_token_type_ids": (ids == 40).int(), **pixels}

    with torch.inference_mode():
        tails = [[2, 3, 4], [2, 5]]
        expected = [model(**inputs(tail)).logits[0, -1] for tail in tails]
        prefix = Prefix.encode(model, inputs(tails[0]), 3)
        ends = [prefix.extend(prefix.root, tail) for tail in tails]
        with prefix.batch(model, ends) as batch:
            found = batch.logits(ends)

    assert prefix.start < prefix.head
    for end, logits in zip(ends, expected, strict=True):
        torch.testing.assert_close(found[end], logits, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize(
    "strategy",
    [
        "auto",
        VReST(rollouts=2, width=3, depth=3, max_tokens=40),
        Pheromone(iterations=2, depth=3, max_tokens=40),
        VisuoThink(steps=2, max_tokens=40, vote_tokens=20),
    ],
    ids=lambda strategy: getattr(strategy, "name", strategy),
)
async def test_a_search_answers_and_replays(local, chart, strategy, tmp_path):
    recorded = await solve(chart, QUESTION, model=agent(), strategy=strategy, cache=tmp_path)
    replay = {"dir": tmp_path, "mode": "replay"}
    replayed = await solve(chart, QUESTION, model=agent(), strategy=strategy, cache=replay)

    assert (replayed.answer, replayed.tree) == (recorded.answer, recorded.tree)
    assert replayed.usage.requests == 0 < recorded.usage.requests


async def test_the_default_strategy_reads_the_chart(local, chart):
    assert (await solve(chart, QUESTION, model=agent())).answer == "58"


async def test_logprobs_are_a_distribution(local, chart):
    (completion,) = (
        await local.complete(ask(chart, "Is this a bar chart? Yes or No."))
    ).completions

    assert completion.text.strip() in ("Yes", "No")
    assert 0.5 < sum(math.exp(logprob) for _, logprob in completion.first_token) <= 1.001


async def test_control_tokens_in_a_question_stay_text(local, chart):
    reply = await local.complete(ask(chart, "What is in <image> <end_of_utterance> here?"))

    assert reply.completions[0].first_token


async def test_old_images_are_forgotten_beyond_the_memory_limit():
    local = Local(agent(cache_mb=3))
    first, second = bar_chart(title="First"), bar_chart(title="Second")

    cached = [
        (await local.complete(ask(one, "Title?"))).cached_tokens
        for one in (first, first, second, first)
    ]

    assert [count > 0 for count in cached] == [False, True, False, False]


async def test_a_deadline_does_not_wait_for_the_model(local):
    ticks, image = [], bar_chart(title="Not encoded yet")

    async def tick():
        while True:
            ticks.append(await asyncio.sleep(0.001, time.monotonic()))

    ticker = asyncio.create_task(tick())
    with pytest.raises(NoAnswerError, match="seconds"):
        await Solver(model=agent()).solve(image, QUESTION, budget=Budget(seconds=0.05))
    ticker.cancel()

    assert ticks
    assert (await local.complete(ask(image, "Title?"))).completions


async def test_a_folder_that_holds_no_model_is_named(chart, tmp_path):
    with pytest.raises(NoAnswerError, match=f"cannot load {tmp_path}"):
        await solve(chart, QUESTION, model=f"local:{tmp_path}")


@pytest.mark.parametrize("padded", [False, True])
def test_the_faster_layers_give_the_same_features(padded):
    import torch
    from asynctree.providers.local.cpu import speed_up
    from transformers import Idefics3Config, Idefics3Model

    small = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1}
    small["num_attention_heads"] = 4
    text = {**small, "model_type": "llama", "vocab_size": 8, "pad_token_id": 0}
    config = Idefics3Config(
        vision_config=small | {"image_size": 64}, text_config=text, pad_token_id=0
    )
    model, pixels = Idefics3Model(config).eval(), torch.rand(2, 3, 64, 64)
    patches = torch.ones(2, 2, 2, dtype=torch.bool)
    patches[1, :, 1] = not padded

    @torch.inference_mode()
    def features():
        tiles = model.vision_model(pixels, patches).last_hidden_state
        return model.text_model(inputs_embeds=tiles).last_hidden_state

    before = features()
    speed_up(model)

    assert not any(type(one) is torch.nn.Linear for one in model.modules())
    torch.testing.assert_close(features(), before, atol=1e-4, rtol=1e-4)


async def test_loading_draws_no_bar_in_a_pipe(capfd):
    await Local(agent(cache_mb=1)).complete(ask(None, "Name a colour."))

    assert "Loading" not in "".join(capfd.readouterr())
