"""How many bytes does a VReST search upload to a real vLLM that forgets its image half way?

    python -m benchmarks.uploads [--forget-after 26]

A relay counts the requests' bodies. They are compared with the answered ones, all with the data.
"""

import argparse
import asyncio
import base64
import io
from contextlib import suppress

from PIL import Image

from asynctree import Agent, NoAnswerError, solve
from asynctree.strategies import VReST
from tests.support.charts import bar_chart
from tests.support.real_servers import forget_images, relay, vllm_server
from tests.support.server import Server

QUESTION = "How many more bicycles were sold in 2021 than in 2019?"
# Unless the tree is wide and each step is started for it, so small a model concludes at once.
SEARCH = VReST(rollouts=40, width=12, depth=4, lead=4, max_tokens=24)


def screenshot():
    """A chart that has been scaled once, as most have, so that its edges are soft."""
    out = io.BytesIO()
    Image.open(io.BytesIO(bar_chart())).resize((1920, 1320), Image.Resampling.LANCZOS).save(
        out, "PNG"
    )
    return out.getvalue()


def search(url, image, forget_after):
    """Every request that a search makes, and those that were answered."""
    answered = []

    async def script(seen):
        if seen.number == forget_after:
            forget_images(url)
        reply = await relay(url, seen)
        if reply.status == 200:
            answered.append(seen)
        return reply

    with Server(script) as door:
        agent = Agent(model="vllm:smol", base_url=door.url, profile={"max_reply_tokens": 24})
        with suppress(NoAnswerError):  # the answer is not what is measured
            asyncio.run(solve(image, QUESTION, model=agent, strategy=SEARCH))
    return door.requests, answered


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--forget-after", type=int, default=26, help="requests")
    args = parser.parse_args()
    image = screenshot()
    with vllm_server() as url:
        sent, answered = search(url, image, args.forget_after)
    size, uploads = sum(len(seen.raw) for seen in sent), sum(len(seen.images) for seen in sent)
    named = sum(seen.raw.count(b'"image_url":null') for seen in answered)
    plain = sum(len(seen.raw) for seen in answered) + named * len(base64.b64encode(image))
    print(
        f"{len(sent)} requests, of which {len(sent) - len(answered)} missed and {uploads} uploaded"
    )
    print(f"{size:,} bytes against {plain:,}: {plain / size:.1f}x less (the target is 20)")


if __name__ == "__main__":
    main()
