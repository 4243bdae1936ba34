"""A simulation of rate limits, a hung replica, a restart and slow replies, on a jumping clock.

    python -m benchmarks.load

Replies take about a second. All settings are the defaults.
"""

import math
from statistics import fmean

from asynctree._concurrency import now
from asynctree.strategies import BY_NAME, Vote
from tests.support.load import (
    Model,
    batch,
    bucket,
    down,
    pictures,
    reasoner,
    simulate,
    solver,
    window,
)

IMAGES = pictures(64)


async def rate_limit(name, gate):
    model = Model(gate=gate)
    results, _ = await batch(solver([model], Vote(samples=10)), IMAGES, 16, at_once=16)
    lost = 160 - sum(result.usage.samples for result in results if result)
    print(
        f"  {name}: {lost} of 160 samples lost, {160 / now():.0%} of the rate, "
        f"{model.counts['refused']} refusals for {model.counts['answered']} successes"
    )


async def four_replicas(hung):
    models = [Model(seed=seed) for seed in range(4)]
    models[0].hangs = hung
    results, seconds = await batch(solver(models, Vote(samples=4)), IMAGES, 300, at_once=16)
    return sum(map(bool, results)) / now(), max(seconds)


async def restart(seconds):
    model = Model(gate=down(5, 5 + seconds))
    results, _ = await batch(solver([model], "cot"), IMAGES, 300, at_once=16)
    print(f"  {seconds} s: {results.count(None)} of 300 questions lost")


async def stragglers(strategy, slow):
    model = Model(slow=slow, reply=reasoner)
    results, seconds = await batch(solver([model], strategy), IMAGES, 100, at_once=1)
    needed = sum(result.usage.full.requests for result in results)
    return fmean(seconds), model.counts["sent"] / needed - 1


def main():
    print("16 votes of ten at one request a second")
    simulate(rate_limit("exact Retry-After", bucket(1)))
    simulate(rate_limit("in whole seconds", bucket(1, told=math.ceil)))
    simulate(rate_limit("none", bucket(1, told=lambda _: None)))
    simulate(rate_limit("bursts of ten allowed", bucket(1, burst=10, told=math.ceil)))
    simulate(rate_limit("ten in each ten seconds", window(10, 10)))

    print("300 votes of four on four replicas, 16 at once")
    (usual, _), (rate, slowest) = simulate(four_replicas(False)), simulate(four_replicas(True))
    print(f"  one hung: {rate / usual:.0%} of the rate, the slowest question {slowest:.1f} s")

    print("A restart")
    for seconds in (10, 120):
        simulate(restart(seconds))

    print("100 questions in turn, with 1% of replies 30 times slower")
    for strategy in BY_NAME:
        usual, _ = simulate(stragglers(strategy, 0))
        seconds, extra = simulate(stragglers(strategy, 0.01))
        print(f"  {strategy}: {seconds / usual:.2f} times as long, {extra:.1%} more requests")


if __name__ == "__main__":
    main()
