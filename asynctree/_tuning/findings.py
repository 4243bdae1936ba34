"""What tuning found, in words for the terminal, the config and the page alike."""

from decimal import Decimal
from itertools import pairwise

from .._evaluation.stats import Share
from ..report.wording import plural
from ..strategies.plans import Plan, Stage
from .choosing import Candidate
from .confidence import calibration_error
from .replies import Cost
from .tuner import OWN, Tuned


def findings(tuned: Tuned) -> list[str]:
    lines = [_plan(tuned), _comparison(tuned), _held_out(tuned), _threshold(tuned)]
    if failed := len(tuned.failures):
        lines.append(f"Left out: {plural(failed, 'question')} whose calls or images failed.")
    return list(filter(None, lines))


def describe(plan: Plan | str) -> str:
    if isinstance(plan, str):
        return "the config's own strategy" if plan == OWN else f"the variant {plan}"
    text = _stage(plan[0])
    for before, stage in pairwise(plan):
        text += f"{', if unsettled' if before.lead else ' and'} {_stage(stage)}"
    return text


def price(cost: Cost) -> str:
    count = f"{cost.calls:,.1f}".removesuffix(".0")
    calls = "1 call" if count == "1" else f"{count} calls"
    if cost.dollars > 0:
        return f"{calls} and {dollars(cost.dollars)}"
    return f"{calls} and {cost.tokens:,.0f} tokens" if cost.tokens else calls


def dollars(amount: float) -> str:
    return f"${amount:,.2f}" if amount >= 1 else f"${Decimal(f'{amount:.3g}'):f}"


def _stage(stage: Stage) -> str:
    if stage.direct:
        return f"{stage.agent} directly"
    return stage.agent + (f" × {stage.samples}" if stage.samples > 1 else "")


def _plan(tuned: Tuned) -> str:
    chosen = tuned.fit.choice.chosen
    if tuned.fit.choice.is_for_its_confidence:
        cause = "Cheaper plans are about as accurate, but would have fewer answers accepted."
        return f"The plan: ask {describe(chosen.plan)}. {cause}"
    if isinstance(chosen.plan, str):
        return f"Keep {describe(chosen.plan)}: no cheaper plan came within noise of the best."
    if chosen.is_one_call:
        first = chosen.plan[0]
        kind = "direct call" if first.direct else "call"
        return f"One {kind} to {first.agent} is enough: no dearer plan beat it beyond noise."
    return f"The plan: ask {describe(chosen.plan)}."


def _comparison(tuned: Tuned) -> str:
    choice = tuned.fit.choice
    others = {"The best single call": choice.best_single, "The most accurate": choice.best}
    text = (
        f"In cross-validation of {len(choice.candidates)} candidates on "
        f"{len(choice.chosen.trials):,} questions, it got {_figures(choice.chosen)}."
    )
    shown = [choice.chosen]
    for label, other in others.items():
        if other not in shown:
            text += f" {label} got {_figures(other)}."
            shown.append(other)
    return text


def _figures(candidate: Candidate) -> str:
    return f"{candidate.accuracy:.1%} for {price(candidate.cost)} a question"


def _held_out(tuned: Tuned) -> str:
    share = Share(sum(trial.right for trial in tuned.trials), len(tuned.trials))
    low, high = share.interval() or (0, 1)
    text = (
        f"On {share.n:,} held-out questions it got {share.accuracy:.1%} "
        f"(95% interval {low:.1%} to {high:.1%}; scoring: {tuned.scoring})."
    )
    if cut_short := sum(one.confidence is not None for one in tuned.trials) - len(tuned.answers):
        text += f" {cut_short} of them could not be calibrated, as when the budget cuts a search."
    if tuned.answers:
        before, after = map(calibration_error, (tuned.answers, tuned.probabilities))
        text += f" The calibration error there is {after:.2f}, and {before:.2f} without the curve."
    return text


def _threshold(tuned: Tuned) -> str:
    if not (promise := tuned.promise):
        return ""
    if cut := tuned.accepted:
        return (
            f"Answers with a confidence of {cut.threshold:g} or more are accepted. That was "
            f"{cut.accepted / len(tuned.trials):.0%} of the held-out questions, with "
            f"{cut.wrong} of {cut.accepted:,} wrong. Their true error is at most "
            f"{percent(promise.max_error)}, at a risk of {percent(promise.risk)}."
        )
    text = (
        f"No threshold passed the test for {percent(promise.max_error)}, so no answer is accepted."
    )
    if needed := tuned.labels_needed:
        return f"{text} At the error that it saw, that takes about {needed:,} labelled questions."
    return (
        f"{text} Even the surest answers err too often: try stronger agents, or allow more error."
    )


def percent(share: float) -> str:
    return f"{100 * share:.3g}%"
