"""Listen on an address, and serve until a signal comes."""

import ipaddress
import logging
import os
import signal
import socket
from types import FrameType

import uvicorn

from .._solver import Solver
from ..errors import ConfigError
from . import KEY_VARIABLE
from .app import Policy, create_app

log = logging.getLogger("asynctree")


def run(solver: Solver, policy: Policy, host: str, port: int) -> None:
    server = _Server(uvicorn.Config(create_app(solver, policy), log_level="warning", ws="none"))
    with _listen(host, port, policy.key) as listener:
        address, port = listener.getsockname()[:2]
        log.info("Serving at http://%s:%d/v1", f"[{address}]" if ":" in address else address, port)
        server.run([listener])


def _listen(host: str, port: int, key: str) -> socket.socket:
    """What counts is the address that the name stands for."""
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        if key or ipaddress.ip_address(address[0]).is_loopback:
            listener = socket.create_server(address, family=family, backlog=2048)
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or replies lag 40 ms
            return listener
    except (OSError, UnicodeError) as error:
        raise ConfigError(f"Cannot listen on {host!r}, port {port}: {error}.") from None
    raise ConfigError(f"Other machines could reach {host}. Set {KEY_VARIABLE} to a key for them.")


class _Server(uvicorn.Server):
    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        if self.server_state.tasks:
            log.info("Finishing the open requests. Ctrl-C quits at once.")
        await super().shutdown(sockets)

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        if self.should_exit and sig == signal.SIGINT:
            os._exit(128 + sig)  # uvicorn's own way prints a traceback for each open request
        super().handle_exit(sig, frame)
