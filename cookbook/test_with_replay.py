"""Test an app against a real model once, and replay that from then on.

pip install pytest
export ASYNCTREE_MODEL=vllm:Qwen/Qwen2-VL-7B-Instruct   # or any other model
pytest cookbook/test_with_replay.py --asynctree-record  # calls the model
pytest cookbook/test_with_replay.py                     # needs no server and no key
"""

import asyncio
from pathlib import Path

from asynctree import solve

CHART = Path(__file__).with_name("chart.png")


async def best_year(chart: Path) -> int:
    """The app. It knows nothing of recordings."""
    result = await solve(chart, "Which year has the tallest bar?", strategy="vote", answer_type=int)
    return result.value


def test_best_year(asynctree_replay: Path) -> None:
    assert asyncio.run(best_year(CHART)) == 2021
