"""Eight-sample votes against a server that fails at random: a 500, a 429, a reset or an empty 200.

    python -m benchmarks.faults [--votes 1000] [--failures 0.3]

The retries and their waits are the defaults.
"""

import argparse
import tempfile
from pathlib import Path

from tests.support.charts import bar_chart

from . import voter
from .mock import mock

SAMPLES = 8


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--votes", type=int, default=1000)
    parser.add_argument("--failures", type=float, default=0.3)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for number in range(args.votes + 1):  # the first warms up
            chart = bar_chart(title=f"Shop {number}", size=(240, 180))
            (Path(folder) / f"{number:06}.png").write_bytes(chart)
        for n in (True, False):
            with mock(n=n, latency=0.01, failures=args.failures) as url:
                run = voter.run("asynctree", url, folder, samples=SAMPLES, at_once=200)
            print(
                f"n {'works' if n else 'ignored'}: {args.votes - run['answered']} answers lost, "
                f"{run['samples']} of {SAMPLES * args.votes} samples arrived, "
                f"{run['seconds']:.0f} s, {run['cpu_ms'] * args.votes / 1000:.0f} s of CPU"
            )


if __name__ == "__main__":
    main()
