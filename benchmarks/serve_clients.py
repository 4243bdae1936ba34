"""The openai client and inspect-ai read drawn charts through `asynctree serve`, on real vLLM.

    python -m benchmarks.serve_clients PATH/TO/inspect

Install inspect-ai and openai in an environment of their own. The model is SmolVLM-256M.
"""

import argparse
import json
import os
import random
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import httpx2
import openai

from tests.support.charts import bar_chart
from tests.support.real_servers import vllm_server
from tests.support.serving import serving, user, write_vllm_config

QUESTION, KEY = "What is the value of the bar?", "benchmark"


def with_openai(url, strategy, folder):
    right = tokens = 0
    with openai.OpenAI(base_url=url, api_key=KEY) as client:
        for path in sorted(folder.glob("*.png")):
            messages = [user(QUESTION, path.read_bytes())]
            reply = client.chat.completions.create(model=strategy, messages=messages)
            right += reply.choices[0].message.content == path.stem
            tokens += reply.usage.completion_tokens
    return right, tokens


def with_inspect(program, url, strategy, folder):
    logs = folder / f"logs-{strategy}"
    flags = [f"--model=openai-api/asynctree/{strategy}", f"--log-dir={logs}", "--log-format=json"]
    flags += ["-T", f"folder={folder}", "-T", f"question={QUESTION}", "--display=none"]
    env = os.environ | {"ASYNCTREE_BASE_URL": url, "ASYNCTREE_API_KEY": KEY}
    command = [program, "eval", "inspect_task.py", *flags]
    subprocess.run(command, cwd=Path(__file__).parent, env=env, check=True)
    log = json.loads(next(logs.glob("*bars*.json")).read_text())
    assert log["status"] == "success", log.get("error")
    (usage,) = log["stats"]["model_usage"].values()
    right = sum(one["scores"]["match"]["value"] == "C" for one in log["samples"])
    return right, usage["output_tokens"]


def generated(vllm):
    """The output tokens that vLLM itself has counted."""
    lines = httpx2.get(vllm.replace("/v1", "/metrics"), trust_env=False).text.splitlines()
    name = "vllm:generation_tokens_total"
    return sum(int(float(line.split()[-1])) for line in lines if line.startswith(name))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("inspect", type=os.path.abspath)
    parser.add_argument("--charts", type=int, default=10)
    parser.add_argument("--strategy", default="auto")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as work, vllm_server() as vllm:
        folder = Path(work)
        for value in random.Random(0).sample(range(11, 100), args.charts):
            (folder / f"{value}.png").write_bytes(bar_chart({"": value}, "", (384, 384)))
        with serving(write_vllm_config(folder, vllm), key=KEY) as served:
            clients = {"openai": with_openai, "inspect-ai": partial(with_inspect, args.inspect)}
            for name, run in clients.items():
                before = generated(vllm)
                right, tokens = run(served.url, args.strategy, folder)
                print(
                    f"{name}: {right} of {args.charts} right. It was told of {tokens} output "
                    f"tokens, and vLLM counted {generated(vllm) - before}."
                )


if __name__ == "__main__":
    main()
