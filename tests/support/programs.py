"""For tests that drive a whole program against the loopback server."""

import asyncio
import time


def write_config(folder, server, extra=""):
    path = folder / "team.toml"
    agent = f'[[agents]]\nmodel = "vllm:test"\nbase_url = "{server.url}"\nbackoff = 0.002\n'
    path.write_text(agent + extra, encoding="utf-8")
    return str(path)


def until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)


class Stall:
    """A server's script that gives its replies in turn, and then never answers."""

    def __init__(self, *replies):
        self.waiting = 0
        self._replies = list(replies)

    async def __call__(self, seen):
        if self._replies:
            return self._replies.pop(0)
        self.waiting += 1
        return await asyncio.Future()
