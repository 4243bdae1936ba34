"""Plug in your own model: here, through Ollama's native API. Retries, limits and caching come free.

python cookbook/own_provider.py http://localhost:11434 llava
"""

import asyncio
import sys
from pathlib import Path

import httpx2

from asynctree import Completion, Picture, Profile, ProviderError, Reply, Request, solve
from asynctree.strategies import Vote

CHART = Path(__file__).with_name("chart.png")


class NativeOllama:
    profile = Profile(logprobs=0)  # a request holds only what the profile allows

    def __init__(self, client: httpx2.AsyncClient, model: str) -> None:
        self.client = client
        self.name = model  # results and cache keys use it

    async def complete(self, request: Request) -> Reply:
        messages = [
            {
                "role": message.role,
                "content": message.text,
                "images": [p.base64.decode() for p in message.parts if isinstance(p, Picture)],
            }
            for message in request.messages
        ]
        options = {
            name: getattr(request, name) for name in ("temperature", "top_p", "seed", "stop")
        }
        options["num_predict"] = request.max_tokens
        body = {"model": self.name, "messages": messages, "options": options, "stream": False}
        body["truncate"] = False  # or a long prompt would lose its image
        try:
            response = await self.client.post("/api/chat", json=body)
        except httpx2.TransportError as error:
            raise ProviderError(type(error).__name__, retry=True) from None
        if (status := response.status_code) != 200:
            busy = status == 429 or status >= 500
            raise ProviderError(f"HTTP {status}", status=status, retry=busy, fatal=status == 404)
        reply = response.json()
        cut_off = reply.get("done_reason") == "length"
        completion = Completion(reply["message"]["content"], "length" if cut_off else "stop")
        return Reply([completion], reply.get("prompt_eval_count"), reply.get("eval_count"))


async def main(url: str, model: str) -> None:
    async with httpx2.AsyncClient(base_url=url, timeout=300) as client:
        question, adapter = "Which year sold the most?", NativeOllama(client, model)
        result = await solve(CHART, question, model=adapter, strategy=Vote(samples=3))
    usage = result.usage
    print(f"{result.answer!r}, from {usage.samples} samples in {usage.requests} requests")


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
