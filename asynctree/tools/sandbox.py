"""The library's side of the sandbox: start the kernel, send it code, and be sure that it ends."""

import base64
import importlib.util
import json
import os
import signal
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import anyio
from anyio.abc import Process
from anyio.streams.buffered import BufferedByteReceiveStream

from ..errors import ConfigError, missing_extra
from ..images import Picture

# The kernel is imported on its own, so that nothing else of this process is in its memory.
_START = "import sys; sys.path[:] = sys.argv[1:]; from kernel.server import serve; serve()"
_FOR_STARTUP = ("HOME", "LD_LIBRARY_PATH", "MPLCONFIGDIR", "XDG_CACHE_HOME")
_MAX_REPLY = 2**25
_GRACE = 2


@dataclass(frozen=True)
class Ran:
    """What came of the last block."""

    output: str = ""
    error: str = ""
    figure: bytes | None = None


def require_sandbox() -> None:
    """Raise unless code can be confined here. This blocks."""
    if not all(map(importlib.util.find_spec, ("nono_py", "matplotlib", "numpy", "sympy"))):
        raise missing_extra("tools", "Running Python or solving equations")
    import nono_py

    if not nono_py.is_supported():
        raise _refusal(nono_py.support_info().details)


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
    ) -> Ran:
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
        if "refused" in reply:
            raise _refusal(reply["refused"])
        return Ran(reply["output"], reply["error"], _decode(reply["figure"]))

    async def _exchange(self, request: bytes) -> Any:
        process = self._process = self._process or await _start()
        assert process.stdin and process.stdout and process.stderr
        try:
            await process.stdin.send(request)
            line = await BufferedByteReceiveStream(process.stdout).receive_until(b"\n", _MAX_REPLY)
        except (anyio.IncompleteRead, anyio.BrokenResourceError, ConnectionError):
            said = b"".join([chunk async for chunk in process.stderr]).decode(errors="replace")
            raise _refusal(f"its kernel ended. {said.strip()[-300:]}") from None
        return json.loads(line)

    async def _stop(self) -> None:
        process, self._process = self._process, None
        if process is None:
            return
        try:
            with anyio.move_on_after(_GRACE, shield=True), suppress(ProcessLookupError):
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
    paths = [str(Path(__file__).parent), *filter(os.path.isabs, sys.path)]
    return await anyio.open_process(
        [sys.executable, "-P", "-c", _START, *paths],
        stderr=subprocess.PIPE,
        cwd="/",
        env=environment,
        start_new_session=True,
    )


def _encode(job: dict[str, Any], pictures: Sequence[Picture]) -> bytes:
    return json.dumps({**job, "images": [one.base64.decode() for one in pictures]}).encode() + b"\n"


def _decode(figure: str) -> bytes | None:
    try:
        return base64.b64decode(figure) or None
    except ValueError:
        return None


def _refusal(cause: str) -> ConfigError:
    return ConfigError(
        f"No sandbox is available, so no code was run: {cause.rstrip('. ')}. It needs Linux with "
        "Landlock, or macOS. The tools `crop`, `draw` and `calculate` need no sandbox."
    )
