"""Import the libraries once, then fork a confined child for each job. Jobs are lines of JSON."""

import json
import os
import select
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

from .confine import confine
from .notebook import Notebook, warm_up

Json = dict[str, Any]

_MAX_REPLY = 2**23
_CONFINED, _REBUILT = b"\x01", b"\x02"


def serve() -> None:
    """This process runs no code from a model, so a child can spoil nothing for the next."""
    warm_up()
    os.environ.clear()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    for line in sys.stdin:
        print(json.dumps(_run(json.loads(line))), flush=True)


def _run(job: Json) -> Json:
    with _child(job) as pipe:
        try:
            received = _receive(pipe, job["seconds"], len(job["blocks"]))
        except TimeoutError:
            return {"error": f"Stopped: it ran for more than {job['seconds']:g} seconds."}
    if not received.startswith(_CONFINED):
        return {"refused": received.decode(errors="replace") or "confining a process failed"}
    return {"reply": received.lstrip(_CONFINED + _REBUILT).decode(errors="replace")}


@contextmanager
def _child(job: Json) -> Iterator[int]:
    ours, theirs = os.pipe()
    if not (pid := os.fork()):
        os.close(ours)
        _work(job, theirs)
    try:
        os.close(theirs)
        yield ours
    finally:
        os.kill(pid, signal.SIGKILL)
        os.waitpid(pid, 0)
        os.close(ours)


def _receive(pipe: int, seconds: float, blocks: int) -> bytes:
    """All that the child writes. The clock starts anew, once, when it has rebuilt its state."""
    received, deadline = bytearray(), time.monotonic() + seconds * blocks + 1
    while len(received) < _MAX_REPLY:
        ready, _, _ = select.select([pipe, sys.stdin], [], [], max(deadline - time.monotonic(), 0))
        if sys.stdin in ready:
            sys.exit()  # no job is sent while one runs, so the library has closed the pipe
        if not ready or time.monotonic() > deadline:
            raise TimeoutError
        if not (chunk := os.read(pipe, 2**16)):
            break
        if len(received) < 2 <= len(received) + len(chunk):
            deadline = time.monotonic() + seconds
        received += chunk
    return bytes(received)


def _work(job: Json, pipe: int) -> NoReturn:
    try:
        with open(pipe, "wb") as out:
            try:
                confine(job["megabytes"], job["seconds"] * (len(job["blocks"]) + 1))
            except Exception as error:
                out.write(str(error).encode())
                raise
            os.write(pipe, _CONFINED)
            notebook = Notebook(job["images"])
            reply = notebook.rebuild(job["blocks"][:-1])
            os.write(pipe, _REBUILT)
            out.write(json.dumps(reply or notebook.run(job["blocks"][-1])).encode())
    finally:
        os._exit(0)
