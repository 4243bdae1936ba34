"""Run `asynctree serve` on a loopback port, and write requests for it."""

import base64
import os
import subprocess
import sys
import tempfile
from contextlib import contextmanager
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
        return self.log.split()[2]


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
            assert served.log.startswith("Serving at"), served.log
            yield served
        finally:
            process.kill()


def image_part(image):
    """Bytes become a data URL. A string is sent as it is."""
    if isinstance(image, bytes):
        image = f"data:image/png;base64,{base64.b64encode(image).decode()}"
    return {"type": "image_url", "image_url": {"url": image}}


def user(text, *images):
    return {"role": "user", "content": [*map(image_part, images), {"type": "text", "text": text}]}
