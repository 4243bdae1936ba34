"""`asynctree serve` before a mock: crowds of which half hang up, and what a request costs.

    python -m benchmarks.serve_load

It reads the server's process from /proc, so it needs Linux.
"""

import asyncio
import io
import random
import tempfile
import time
from pathlib import Path
from statistics import median
from urllib.parse import urlsplit

import openai
from PIL import Image

from asynctree import Solver, solve_sync
from tests.support.charts import bar_chart
from tests.support.programs import write_config
from tests.support.server import Server
from tests.support.serving import Crowd, serving, user

CLIENTS, ROUNDS, REPEATS = 200, 10, 30


def held(pid):
    status = dict(line.split(":") for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    megabytes = int(status["VmRSS"].split()[0]) / 1000
    return len([*Path(f"/proc/{pid}/fd").iterdir()]), int(status["Threads"]), megabytes


def crowds(model, served):
    port, chart = urlsplit(served.url).port, bar_chart()
    for start in range(0, CLIENTS * ROUNDS, CLIENTS):
        sent = model.count
        answered = asyncio.run(model.script.ask(port, chart, range(start, start + CLIENTS)))
        time.sleep(1)
        files, threads, megabytes = held(served.process.pid)
        print(
            f"{answered} of {CLIENTS // 2} answered, {model.count - sent - answered} searches cut "
            f"off, {model.active} requests left open; {files - model.connections} files besides "
            f"{model.connections} connections to the model, {threads} threads, {megabytes:.0f} MB"
        )
    print(f"{len(served.log.splitlines()) - 1} lines were logged")


def photo():
    noise = Image.frombytes("L", (4000, 3000), random.Random(0).randbytes(12_000_000))
    noise.convert("RGB").save(out := io.BytesIO(), "JPEG", quality=60)
    return out.getvalue()


def latency(config, served, image):
    """The median of each way to ask, taken in turn."""
    messages, solver = [user("Number 0?", image)], Solver(config, strategy="vote")
    with asyncio.Runner() as runner, openai.OpenAI(base_url=served.url, api_key="none") as client:
        ways = {
            "Solver.solve": lambda: runner.run(solver.solve(image, "Number 0?")),
            "solve_sync": lambda: solve_sync(image, "Number 0?", config=config, strategy="vote"),
            "serve": lambda: client.chat.completions.create(model="vote", messages=messages),
        }
        seconds = {name: [] for name in ways}
        for _ in range(REPEATS):
            for name, ask in ways.items():
                started = time.perf_counter()
                ask()
                seconds[name].append(time.perf_counter() - started)
    times = ", ".join(f"{name} {1000 * median(one):.1f} ms" for name, one in seconds.items())
    print(f"An image of {len(image) / 1e6:.2f} MB: {times}")


def main():
    with tempfile.TemporaryDirectory() as work, Server(Crowd(), keep=False) as model:
        config = write_config(Path(work), model)
        with serving(config) as served:
            crowds(model, served)
            for image in (bar_chart(), photo()):
                latency(config, served, image)


if __name__ == "__main__":
    main()
