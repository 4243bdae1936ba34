"""Start real model servers on loopback ports. The scripts in .ci/servers install them."""

import os
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx2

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
def _serving(script, *flags, ready="/health"):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    root, command = f"http://127.0.0.1:{port}", [SCRIPTS / script, *map(str, [port, *flags])]
    with (
        tempfile.TemporaryFile() as log,
        subprocess.Popen(command, stdout=log, stderr=log, start_new_session=True) as process,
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
