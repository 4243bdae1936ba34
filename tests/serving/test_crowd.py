"""Many clients at once. The server runs in this process, so that what it keeps can be counted."""

import asyncio
import gc
import logging
import socket

import anyio
import uvicorn

from asynctree import Picture, Solver
from asynctree._serving.app import Policy, create_app
from tests.support.server import Server
from tests.support.serving import Crowd


def pictures():
    gc.collect()
    return sum(type(one) is Picture for one in gc.get_objects())


async def test_half_of_200_hang_up_and_nothing_leaks(chart, caplog, monkeypatch):
    monkeypatch.setattr("asynctree.providers.body._KEPT_BYTES", 0)  # so it keeps only the last
    crowd = Crowd()
    with Server(crowd, keep=False) as model, socket.create_server(("127.0.0.1", 0)) as listener:
        policy = Policy(key="", concurrency=64, queue=136, max_body=2**20)
        app = create_app(Solver(model=model.agent()), policy)
        server = uvicorn.Server(uvicorn.Config(app, log_config=None, ws="none"))
        serving = asyncio.create_task(server.serve([listener]))
        with anyio.fail_after(60):
            while not server.started:
                await asyncio.sleep(0.01)
            tasks, before = asyncio.all_tasks(), pictures()

            answered = await crowd.ask(listener.getsockname()[1], chart, range(200))

            while asyncio.all_tasks() - tasks or model.active:
                await asyncio.sleep(0.01)
        kept = pictures() - before
        server.should_exit = True
        await serving

        assert answered == 100
        assert kept <= 1  # the chart, if no earlier test left it among the recent images
        assert model.count >= 160
        assert model.becomes(lambda: not model.connections)
    assert not [one for one in caplog.records if one.levelno >= logging.WARNING]
