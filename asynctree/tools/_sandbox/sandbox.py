"""The library's side of the sandbox: start the kernel, send it code, and be sure that it ends."""

from __future__ import annotations

import base64
import importlib.util
import json
import os
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import anyio
from anyio.abc import Process
from anyio.streams.buffered import BufferedByteReceiveStream

from ...errors import ConfigError, missing_extra
from ...images import Picture

if TYPE_CHECKING:
    from PIL.Image import Image

# The kernel is imported on its own, so that nothing else of this process is in its memory.
_START = "import sys; sys.path[:] = sys.argv[1:]; from kernel.server import serve; serve()"
_FOR_STARTUP = ("HOME", "LD_LIBRARY_PATH", "MPLCONFIGDIR", "PYTHONHOME", "XDG_CACHE_HOME")
_MAX_REPLY = 2**26
_SECONDS_TO_EXIT = 2


@dataclass(frozen=True)
class Execution:
    """What came of the last block."""

    output: str = ""
    error: str = ""
    figure: Image | None = None


def require_sandbox() -> None:
    """Raise unless code can be confined here. This blocks."""
    if not all(map(importlib.util.find_spec, ("nono_py", "matplotlib", "numpy", "sympy"))):
        raise missing_extra("tools", "Running Python or solving equations")
    import nono_py

    if not nono_py.is_supported():
        raise _unavailable(nono_py.support_info().details)


class Sandbox:
    """One run's kernel. It starts when first needed, and imports the libraries once."""

    def __init__(self) -> None:
        self._process: Process | None = None
        self._lock = anyio.Lock()
        self._open = False

    async def __aenter__(self) -> Self:
        self._open = True
        return self

    async def __aexit__(self, *_: object) -> None:
        self._open = False
        if not self._lock.locked():
            await self._stop()

    async def run(
        self, blocks: Sequence[str], pictures: Sequence[Picture], seconds: float, megabytes: int
    ) -> Execution:
        """Run the blocks in a new confined process. All but the last only rebuild its state."""
        job = {"blocks": blocks, "seconds": seconds, "megabytes": megabytes}
        request = await anyio.to_thread.run_sync(_encode, job, pictures)
        async with self._lock:
            reply = None
            try:
                reply = await self._exchange(request)
            finally:
                # Another run that shares a model call may ask for a redraw after this one ended.
                if reply is None or not self._open:
                    await self._stop()
        return await anyio.to_thread.run_sync(_decode, reply)

    async def _exchange(self, request: bytes) -> bytes:
        if self._process is None:
            self._process = await _start()
        process = self._process
        assert process.stdin and process.stdout and process.stderr
        try:
            await process.stdin.send(request)
            return await BufferedByteReceiveStream(process.stdout).receive_until(b"\n", _MAX_REPLY)
        except (anyio.IncompleteRead, anyio.BrokenResourceError, ConnectionError):
            stderr = b"".join([chunk async for chunk in process.stderr]).decode(errors="replace")
            raise _unavailable(f"its kernel ended. {stderr.strip()[-300:]}") from None

    async def _stop(self) -> None:
        process, self._process = self._process, None
        if process is None:
            return
        try:
            with anyio.move_on_after(_SECONDS_TO_EXIT, shield=True), suppress(ProcessLookupError):
                process.terminate()  # the kernel then kills and collects its child
                await process.wait()
        finally:
            with suppress(OSError):
                os.killpg(process.pid, signal.SIGKILL)
            with anyio.CancelScope(shield=True):
                await process.aclose()


async def _start() -> Process:
    await anyio.to_thread.run_sync(require_sandbox)
    environment = {name: os.environ[name] for name in _FOR_STARTUP if name in os.environ}
    environment |= {"PYTHONHASHSEED": "0", "OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
    # This folder is first, so that the package is `kernel`. Recorded code imports it by that name.
    paths = [str(Path(__file__).parent), *filter(os.path.isabs, sys.path)]
    return await anyio.open_process(
        [sys.executable, "-P", "-c", _START, *paths],
        cwd="/",
        env=environment,
        start_new_session=True,
    )


def _encode(job: dict[str, Any], pictures: Sequence[Picture]) -> bytes:
    images = [picture.base64.decode() for picture in pictures]
    return json.dumps({**job, "images": images}).encode() + b"\n"


def _decode(line: bytes) -> Execution:
    from PIL.Image import frombytes

    message = json.loads(line)
    if "refused" in message:
        raise _unavailable(message["refused"])
    if "error" in message:
        return Execution(error=message["error"])
    try:  # the reply comes from the process that ran the code, so nothing in it is trusted
        reply, figure = json.loads(message["reply"]), None
        if "pixels" in reply:
            pixels, (width, height) = base64.b64decode(reply["pixels"]), reply["size"]
            if not 0 < 3 * width * height == len(pixels):
                raise ValueError
            figure = frombytes("RGB", (width, height), pixels)
        return Execution(str(reply.get("output", "")), str(reply.get("error", "")), figure)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return Execution(error="The process ended before the code did.")


def _unavailable(cause: str) -> ConfigError:
    return ConfigError(
        f"No sandbox is available, so no code was run: {cause.rstrip('. ')}. It needs Linux with "
        "Landlock, or macOS. The tools `crop`, `draw` and `calculate` need no sandbox."
    )
