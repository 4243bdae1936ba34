"""How many bytes does a VReST search upload to vLLM, with and without naming its image?

    python -m benchmarks.uploads [--rollouts 3]

A real vLLM serves all runs, behind a relay that counts the requests' bodies. For the first, the
relay hides what the server is. For the second, the server forgets its images half way.
"""

import argparse
import asyncio
import io
import json

from PIL import Image

from asynctree import Agent, solve
from asynctree.strategies import VReST
from tests.support.charts import bar_chart
from tests.support.real_servers import forget_images, relay, vllm_server
from tests.support.server import Raw, Server


def screenshot():
    """A chart that has been scaled once, as most have, so that its edges are soft."""
    out = io.BytesIO()
    Image.open(io.BytesIO(bar_chart())).resize((1920, 1320), Image.Resampling.LANCZOS).save(
        out, "PNG"
    )
    return out.getvalue()


def search(url, image, strategy, *, hidden=False, forget_at=None):
    """The requests that one search makes."""

    async def script(seen):
        if seen.number == forget_at:
            forget_images(url)
        reply = await relay(url, seen)
        body = json.loads(reply.body)
        return Raw(reply.status, body | {"system_fingerprint": None} if hidden else body)

    with Server(script) as door:
        agent = Agent(model="vllm:smol", base_url=door.url, profile={"max_reply_tokens": 32})
        question = "How many more bicycles were sold in 2021 than in 2019?"
        result = asyncio.run(solve(image, question, model=agent, strategy=strategy))
    assert result.usage.requests == door.count
    return door.requests


def report(name, requests):
    size = sum(len(seen.raw) for seen in requests)
    uploads = sum(len(seen.images) for seen in requests)
    print(
        f"{name:<20} {len(requests):4} requests, {uploads:4} uploads, {size:11,} bytes", flush=True
    )
    return size


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rollouts", type=int, default=3)
    args = parser.parse_args()
    # Unless each step is started for it, so small a model concludes at once.
    strategy = VReST(rollouts=args.rollouts, depth=4, lead=4, max_tokens=32)
    image = screenshot()
    print(f"The image has {len(image):,} bytes")
    with vllm_server() as url:
        plain = search(url, image, strategy, hidden=True)
        before = report("always the data", plain)
        forgotten = search(url, image, strategy, forget_at=len(plain) // 2)
        after = report("forgotten half way", forgotten)
    print(f"Naming the image uploads {before / after:.1f}x less (the target is 20)")


if __name__ == "__main__":
    main()
