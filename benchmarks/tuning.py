"""`tune` on large models' recorded replies, and its threshold in simulation.

    python -m benchmarks.tuning recorded DATA/replies [--splits 5] [--sets CharXiv Dates]
    python -m benchmarks.tuning speed DATA/replies
    python -m benchmarks.tuning risk

A scripted model gives one of its recorded answers to a question, picked by the request's seed. One
that has a single answer gives it to every call. Each set is halved by image: `tune` sees one half,
and `solve` answers the other under the tuned config.
"""

import argparse
import asyncio
import io
import random
import re
import time
from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from statistics import fmean, quantiles
from string import ascii_uppercase
from tempfile import TemporaryDirectory

from PIL import Image

from asynctree import Agent, Completion, NoAnswerError, Reply, Solver
from asynctree._answers import Reader
from asynctree._evaluation.folder import Folder
from asynctree._evaluation.items import Benchmark, Item
from asynctree._evaluation.runs import Evaluation
from asynctree._tuning.choosing import graded, replay
from asynctree._tuning.confidence import Cut, Promise, calibration_error
from asynctree._tuning.drawing import Drawer
from asynctree._tuning.findings import describe
from asynctree._tuning.page import tuning_page
from asynctree._tuning.tuner import HELD_OUT, Fit, Tuner, calibrated, pool_of

from .reading import CHART, questions
from .simulated import difference, row, table

SETS = {
    "CharXiv": ("charxiv-descriptive", ""),
    "MMMU-Pro": ("mmmu-pro", ""),
    "MATH-500": ("best-of-infinity", "math500"),
    "GPQA": ("best-of-infinity", "gpqa"),
    "EMMA": ("emma-mini", ""),
    "Dates": ("date", ""),
}
# So that a cascade is tempting. Elsewhere a call costs its tokens.
PRICES = {"gpt-3.5-turbo": {"input": 1.5, "output": 2}, "gpt-4": {"input": 30, "output": 60}}
PROMPT_TOKENS, REPLY_TOKENS = 500, 100  # where the source has no count


@dataclass
class Said:
    answer: str | None
    right: bool
    tokens: int = REPLY_TOKENS


@dataclass
class Model:
    """Gives the answers in `said`, which has a list for each question's id."""

    name: str
    said: dict[str, list[Said]]

    async def complete(self, request):
        own = self.said[re.search(r"Number (\S+)\?", request.messages[0].text)[1]]
        picked = [random.Random(request.seed + n).choice(own) for n in range(request.n)]
        texts = [f"<answer>{one.answer}</answer>" if one.answer else "" for one in picked]
        tokens = {"input_tokens": PROMPT_TOKENS, "output_tokens": sum(p.tokens for p in picked)}
        return Reply(list(map(Completion, texts)), **tokens)


def recorded_models(folder, name):
    file, prefix = SETS[name]
    said = defaultdict(lambda: defaultdict(list))
    for one in questions(folder / f"{file}.jsonl.gz"):
        for sample in one["samples"] if str(one["id"]).startswith(prefix) else ():
            answer, right = sample.get("extracted", sample["text"]), bool(sample.get("correct"))
            if name == "MMMU-Pro":  # most replies have no verdict, so read their option
                option = Reader(one["choices"]).read(sample["text"] or "")
                letter = option and ascii_uppercase[one["choices"].index(option)]
                answer = letter or sample.get("extracted")
                right = answer == one["gold"]
            tokens = sample.get("tokens") or REPLY_TOKENS
            said[sample["model"]][str(one["id"])].append(Said(as_read(answer), right, tokens))
    return [Model(model, dict(own)) for model, own in said.items()]


@cache
def as_read(answer):
    """None for what is no answer, so that no scripted model is asked to restate."""
    return Reader().read(f"<answer>{answer or ''}</answer>")


def benchmark_of(models):
    """An answer is right if most of the source's verdicts on it say so."""

    def rule(item, answer):
        said = (one for model in models for one in model.said[item.id])
        return fmean([one.right for one in said if as_read(one.answer) == answer]) >= 0.5

    return Benchmark("recorded", list, rule)


def chart_of(id):
    return id.rpartition("_")[0] if re.fullmatch(r"\d+_\d", id) else id  # four share one in CharXiv


@cache
def image_of(chart, size=(32, 32)):
    image, file = Image.open(io.BytesIO(CHART)).convert("RGB"), io.BytesIO()
    image = image.resize(size) if size else image
    image.putpixel((0, 0), tuple(random.Random(chart).randbytes(3)))
    image.save(file, "PNG", compress_level=1)
    return file.getvalue()


def items_of(models, **options):
    return [
        Item(id, [image_of(chart_of(id), **options)], f"Number {id}?", "") for id in models[0].said
    ]


def config_of(models, **settings):
    return {"agents": [Agent(model=one, price=PRICES.get(one.name)) for one in models], **settings}


async def tune(models, items, work, promise=None, **settings):
    evaluation = Evaluation(Solver(config_of(models, **settings)), benchmark_of(models), None)
    with Folder.open(Path(work), evaluation.manifest()) as folder:
        folder.select(items)
        return await Tuner(evaluation, folder, promise).tune()


async def answer_all(config, models, items):
    """Whether each answer is right, the answers with their confidence, and the mean calls."""
    solver, rule = Solver(config), benchmark_of(models).rule
    rights, answers, calls = [], [], []
    for item in items:
        try:
            result = await solver.solve(item.images, item.question)
        except NoAnswerError as error:
            rights.append(False)
            calls.append(error.usage.samples)
        else:
            rights.append(rule(item, result.answer))
            answers.append((result.confidence, rights[-1]))
            calls.append(result.usage.samples)
    return rights, answers, fmean(calls)


def alone(model, item, rule):
    """The chance that one reply is right."""
    answers = Counter(one.answer and as_read(one.answer) for one in model.said[item.id])
    return (
        sum(n for answer, n in answers.items() if answer and rule(item, answer)) / answers.total()
    )


def noise(answers):
    """The calibration error that perfect probabilities pass one time in twenty, on so few."""
    draw = random.Random(0).random
    errors = [calibration_error([(p, draw() < p) for p, _ in answers]) for _ in range(400)]
    return quantiles(errors, n=20)[-1]


async def recorded(args):
    heads = "Set", "Best model", "Tuned", "Gain", "Calls", "Calibration error", "Noise"
    table(*heads, "`auto`: right", "calls", "error", "Plan")
    for name in args.sets:
        models = recorded_models(args.replies, name)
        items, rule = items_of(models), benchmark_of(models).rule
        for split in range(args.splits):
            halves = [], []
            for item in items:
                halves[random.Random(f"{split} {chart_of(item.id)}").random() < 0.5].append(item)
            with TemporaryDirectory() as work:
                tuned = await tune(models, halves[0], work, seed=split)
            rights, answers, calls = await answer_all(tuned.config, models, halves[1])
            plain = await answer_all(config_of(models, seed=split), models, halves[1])
            singles = [[alone(one, item, rule) for item in halves[1]] for one in models]
            best = max(singles, key=fmean)  # with hindsight, which favours it
            row(
                f"{name}, {len(rights)}",
                *(f"{fmean(one):.1%}" for one in (best, rights)),
                difference(rights, best),
                f"{calls:.2f}",
                *(f"{measure(answers):.3f}" for measure in (calibration_error, noise)),
                *(
                    f"{fmean(plain[0]):.1%}",
                    f"{plain[2]:.2f}",
                    f"{calibration_error(plain[1]):.2f}",
                ),
                describe(tuned.fit.choice.chosen.plan),
            )


async def speed(args):
    models = recorded_models(args.replies, "CharXiv")
    items = items_of(models, size=None)
    table("Questions", "Agents", "Cache", "Candidates", "CPU seconds")
    with TemporaryDirectory() as work:
        for state in ("empty", "full"):
            started = time.process_time()
            tuned = await tune(models, items, work, Promise(0.1), cache=Path(work, "cache"))
            page = tuning_page(tuned, "CharXiv", "")
            seconds, candidates = time.process_time() - started, tuned.fit.choice.candidates
            row(f"{len(items):,}", str(len(models)), state, str(len(candidates)), f"{seconds:.0f}")
    if args.page:
        args.page.write_text(page, encoding="utf-8")


def simulated_models(count):
    """Two models. A hard question is hard for both, and their wrong answers often agree."""
    draw = random.Random(0)
    said = {"small": {}, "large": {}}
    for id in map(str, range(count)):
        hardness = draw.random()
        for name, power in ("small", 4), ("large", 6):
            answers = [
                draw.choice("2234") if draw.random() < hardness**power else "1" for _ in range(40)
            ]
            said[name][id] = [Said(answer, answer == "1") for answer in answers]
    return [Model(name, own) for name, own in said.items()]


async def population(count):
    """The replies to simulated questions, as `tune` draws them."""
    models = simulated_models(count)
    solver = Solver(config_of(models))
    with TemporaryDirectory() as work:
        evaluation = Evaluation(solver, benchmark_of(models), None)
        with Folder.open(Path(work), evaluation.manifest()) as folder:
            folder.select(items_of(models))
            async with Drawer.open(evaluation, folder, None, 16, lambda _: None) as drawer:
                return await drawer.replies(solver, pool_of(solver), list(folder.items()))


async def risk(args):
    """Each run tunes on a sample of one population, on all of which its true error is known."""
    everyone, truths = await population(args.population), {}
    table("`--max-error`", "Labels", "Runs", "Set a threshold", "Accepted", "True error", "Over")
    max_error, labels = args.max_error, args.labels
    promise, passed = Promise(max_error), []
    for seed in range(args.runs):
        drawn = random.Random(seed).choices(range(len(everyone)), k=labels)
        edge = round(labels * (1 - HELD_OUT))
        fit = await Fit.on([everyone[index] for index in drawn[:edge]], promise, labels - edge)
        if (plan := fit.choice.chosen.plan) not in truths:
            truths[plan] = await replay(plan, everyone)
        held_out = graded([truths[plan][index] for index in drawn[edge:]])
        threshold = promise.test(fit.thresholds, calibrated(fit.curve, held_out))
        if threshold is not None:
            passed.append(Cut.at(threshold, calibrated(fit.curve, graded(truths[plan]))))
    errors = [cut.wrong / cut.accepted for cut in passed]
    over = sum(error > max_error for error in errors)
    row(
        *(f"{max_error}", f"{labels:,}", str(args.runs), str(len(passed))),
        f"{fmean([cut.accepted for cut in passed] or [0]) / len(everyone):.0%}",
        f"{fmean(errors or [0]):.1%}",
        f"{over} ({over / args.runs:.1%})",
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["recorded", "speed", "risk"])
    parser.add_argument("replies", type=Path, nargs="?")
    parser.add_argument("--sets", nargs="+", choices=SETS, default=list(SETS))
    parser.add_argument("--splits", type=int, default=1)
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--population", type=int, default=2000)
    parser.add_argument("--labels", type=int, default=500)
    parser.add_argument("--max-error", type=float, default=0.1)
    parser.add_argument("--page", type=Path, help="where `speed` leaves its page")
    args = parser.parse_args()
    asyncio.run(globals()[args.part](args))


if __name__ == "__main__":
    main()
