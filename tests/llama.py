"""Run a real llama-server on a loopback port. `.ci/llama` installs it and prints `VARIABLES`."""

import os
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress

import httpx2

VARIABLES = ("LLAMA_SERVER", "LLAMA_MODEL", "LLAMA_MMPROJ")
INSTALLED = all(os.environ.get(name) for name in VARIABLES)


@contextmanager
def llama_server(*, slots, threads=1):
    """Yield its base URL."""
    program, model, mmproj = (os.environ[name] for name in VARIABLES)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    options = f"--host 127.0.0.1 --port {port} -np {slots} -c {2048 * slots} -t {threads}"
    command = [
        program,
        "-m",
        model,
        "--mmproj",
        mmproj,
        "--no-warmup",
        "-fa",
        "off",
        *options.split(),
    ]
    env = {**os.environ, "OMP_NUM_THREADS": str(threads), "MKL_NUM_THREADS": str(threads)}
    env["MTMD_BACKEND_DEVICE"] = "BLAS"  # several times faster at images, in conda-forge's build
    with (
        tempfile.TemporaryFile() as log,
        subprocess.Popen(command, stdout=log, stderr=log, env=env) as process,
    ):
        try:
            if not _became_ready(process, f"http://127.0.0.1:{port}/health"):
                log.seek(0)
                raise RuntimeError(f"llama-server did not start:\n{log.read().decode()[-2000:]}")
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            process.kill()


def _became_ready(process, url):
    deadline = time.monotonic() + 120
    with httpx2.Client(trust_env=False) as client:
        while process.poll() is None and time.monotonic() < deadline:
            with suppress(httpx2.TransportError):
                if client.get(url).is_success:
                    return True
            time.sleep(0.1)
    return False
