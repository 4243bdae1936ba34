"""The test server in a process of its own, so that a client's figures are the client's alone."""

import argparse
import subprocess
import sys
from contextlib import contextmanager

from tests.support.server import ANSWER, Say, Server, flaky


@contextmanager
def mock(*, n: bool, latency: float = 0, failures: float = 0):
    """Yield its URL. Without `n`, it gives one choice however many are asked for."""
    flags = [f"--latency={latency}", f"--failures={failures}", *["--n"] * n]
    command = [sys.executable, "-m", "benchmarks.mock", *flags]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as one:
        yield one.stdout.readline().strip()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--n", action="store_true")
    parser.add_argument("--latency", type=float, default=0)
    parser.add_argument("--failures", type=float, default=0)
    args = parser.parse_args()
    script = flaky(args.failures, lambda _: Say(ANSWER if args.n else [ANSWER]))
    with Server(script, latency=args.latency, keep=False) as server:
        print(server.url, flush=True)
        sys.stdin.read()  # until the parent closes it


if __name__ == "__main__":
    main()
