"""Run `asynctree serve` on a loopback port, and write requests for it."""

import asyncio
import base64
import json
import os
import re
import subprocess
import sys
import tempfile
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from .programs import until


@dataclass
class Served:
    process: subprocess.Popen
    _log: Path

    @property
    def log(self):
        return self._log.read_text("utf-8")

    @property
    def url(self):
        return self.log.split()[3]


@contextmanager
def serving(config, *flags, key=""):
    command = [sys.executable, "-m", "asynctree", "serve", "--config", config, "--port=0", *flags]
    env = os.environ | {"ASYNCTREE_API_KEY": key, "PYTHONWARNINGS": "default::ResourceWarning"}
    with (
        tempfile.NamedTemporaryFile() as log,
        subprocess.Popen(command, stdout=log, stderr=log, env=env) as process,
    ):
        served = Served(process, Path(log.name))
        try:
            until(lambda: "\n" in served.log)
            assert " Serving at " in served.log, served.log
            yield served
        finally:
            process.kill()


def write_vllm_config(folder, url):
    """For `vllm_server`. So small a model strays unless its unlikely tokens are cut."""
    settings = "profile = {max_reply_tokens = 32, reasons = false}\nextra_body = {min_p = 0.1}\n"
    path = folder / "vllm.toml"
    path.write_text(f'[[agents]]\nmodel = "vllm:smol"\nbase_url = "{url}"\n{settings}', "utf-8")
    return str(path)


def raw_request(text, image, **fields):
    """What a client writes to its socket, so that a test can hang up at any point."""
    body = json.dumps({"model": "cot", "messages": [user(text, image)], **fields})
    head = f"host: localhost\r\nconnection: close\r\ncontent-length: {len(body)}"
    return f"POST /v1/chat/completions HTTP/1.1\r\n{head}\r\n\r\n{body}".encode()


class Crowd:
    """Clients of which every other one hangs up: in its upload, right after it, or in mid-search.

    It is the model's script too. That says a question's own number, but never to one who leaves.
    """

    def __init__(self):
        self._reached_the_model = set()

    async def __call__(self, seen):
        number = int(re.search(r"Number (\d+)", seen.text)[1])
        if number % 2:
            self._reached_the_model.add(number)
            await asyncio.Future()
        return f"The answer is {number}."

    async def ask(self, port, image, numbers):
        """All at once. Gives how many got their own answer."""
        return sum(await asyncio.gather(*(self._ask(port, image, one) for one in numbers)))

    async def _ask(self, port, image, number):
        request = raw_request(f"Number {number}?", image, model="vote", stream=number % 4 < 2)
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        with closing(writer):
            writer.write(request[:-100] if number % 10 == 1 else request)
            if number % 2 == 0:
                return f'"content": "{number}"'.encode() in await reader.read()
            while number % 10 > 3 and number not in self._reached_the_model:
                await asyncio.sleep(0.02)
            return False


def image_part(image):
    """Bytes become a data URL. A string is sent as it is."""
    if isinstance(image, bytes):
        image = f"data:image/png;base64,{base64.b64encode(image).decode()}"
    return {"type": "image_url", "image_url": {"url": image}}


def user(text, *images):
    return {"role": "user", "content": [*map(image_part, images), {"type": "text", "text": text}]}
