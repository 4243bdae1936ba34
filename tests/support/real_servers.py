"""Start real model servers on loopback ports. The scripts in .ci/servers install them."""

import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx2

from .server import Raw

SCRIPTS = Path(__file__).parents[2] / ".ci/servers"
START_SECONDS = 600  # the first start also installs


@contextmanager
def llama_server(*, slots):
    """Yield its base URL."""
    with _serving("llama", "-np", slots, "-c", 2048 * slots, "-t", 1) as root:
        yield f"{root}/v1"


@contextmanager
def vllm_server():
    """Yield its base URL. The model is called "smol"."""
    with _serving("vllm") as root:
        yield f"{root}/v1"


@contextmanager
def ollama_server():
    """Yield its base URL. The model is called "smol", and "blind" without its eyes."""
    with _serving("ollama", ready="/v1/models/blind") as root:
        yield f"{root}/v1"


@contextmanager
def transformers_server():
    """Yield its base URL. The model is called "smol"."""
    with _serving("transformers") as root:
        yield f"{root}/v1"


async def relay(url, seen):
    """Pass what the test server has seen on to the real one at `url`, and give its reply."""
    headers = {"content-type": "application/json"}
    async with httpx2.AsyncClient(trust_env=False, timeout=None) as client:
        reply = await client.post(_root(url) + seen.path, content=seen.raw, headers=headers)
    return Raw(reply.status_code, reply.content)


def forget_images(url):
    """Empty vLLM's cache of images, as a restart would."""
    httpx2.post(f"{_root(url)}/reset_mm_cache", trust_env=False, timeout=60).raise_for_status()


def _root(url):
    return url.removesuffix("/v1")


@contextmanager
def _serving(script, *flags, ready="/health"):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    root, command = f"http://127.0.0.1:{port}", [SCRIPTS / script, *map(str, [port, *flags])]
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    with (
        tempfile.TemporaryFile() as log,
        subprocess.Popen(
            command, stdout=log, stderr=log, env=env, start_new_session=True
        ) as process,
    ):
        try:
            if not _became_ready(process, root + ready):
                log.seek(0)
                raise RuntimeError(f"{script} did not start:\n{log.read().decode()[-4000:]}")
            yield root
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def _became_ready(process, url):
    deadline = time.monotonic() + START_SECONDS
    with httpx2.Client(trust_env=False) as client:
        while process.poll() is None and time.monotonic() < deadline:
            with suppress(httpx2.TransportError):
                if client.get(url).is_success:
                    return True
            time.sleep(0.2)
    return False
