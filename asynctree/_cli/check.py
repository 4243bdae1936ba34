"""`asynctree check`: ask each model a few small questions, and say what it can do."""

import asyncio
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import typer

from .._calls.agent import Agent
from .._calls.call import Call, Failure, Sample
from .._calls.client import ModelClient
from .._calls.meter import Budget, Meter
from .._concurrency import each
from .._config import Config, resolve
from .._provider import Message
from .._settings import digest
from .._solver import Solver
from ..errors import ConfigError, ProviderError
from ..images import Picture, load_pictures
from ..prompts import Prompts
from ..strategies import BY_NAME
from .options import ConfigFile, Models, printable

_COLOURS = ("red", "blue")
_MAX_TOKENS = 48
_MAX_RETRIES = 2  # the fewest that get past a feature that is refused with a 500
_NOT_USED = "searches do without. Nothing needs mending"
_SCHEMA = {
    "type": "object",
    "properties": {"total": {"type": "integer"}},
    "required": ["total"],
    "additionalProperties": False,
}


@dataclass(frozen=True)
class _Finding:
    """Whether a model has an ability, and what to do if not."""

    found: bool
    advice: str = ""
    failed: bool = False
    """Whether the request itself failed, as it would in a search."""


def check(model: Models = None, config: ConfigFile = None) -> None:
    """Test each model with a few small requests, and show what each strategy can cost."""
    settings = resolve(config, model=model or None)
    seats = enumerate(_seats(settings))
    reports = asyncio.run(each(lambda seat: _report(seat[0], *seat[1]), seats))
    for lines, _ in reports:
        typer.echo(printable("\n".join(lines)) + "\n")
    typer.echo(printable("\n".join(_worst_cases(settings))))
    if not all(usable for _, usable in reports):
        raise typer.Exit(1)


def _seats(config: Config) -> Iterator[tuple[str, Agent]]:
    """Each replica by itself, since failing over would hide a dead one."""
    roles: list[tuple[str, Agent | None]] = [("agent", agent) for agent in config.agents]
    others = "judge", "text_model", "reward_model", "grader"
    roles += [(role, getattr(config, role)) for role in others]
    for role, agent in roles:
        for replica in agent.replicas() if agent else ():
            yield role, replica.model_copy(update={"retries": min(replica.retries, _MAX_RETRIES)})


async def _report(seat: int, role: str, agent: Agent) -> tuple[list[str], bool]:
    """What to print about an agent, and whether it can play its role."""
    try:
        client = ModelClient(agent)
    except ConfigError as error:
        return [f"{role} {agent.name or agent.model}", _row("answers", _failed(error))], False
    needs = ["answers", "sees images"] if role in ("agent", "judge") else ["answers"]
    if role == "reward_model":
        needs = ["scores"]
    try:
        findings = await _examine_or_replay(seat, client, needs)
    finally:
        await client.aclose()
    title = " at ".join([f"{role} {client.name}", *client.urls])
    rows = [_row(ability, finding) for ability, finding in findings.items()]
    able = all(findings[one].found for one in needs if one in findings)
    return [title, *rows], able and not any(one.failed for one in findings.values())


async def _examine_or_replay(
    seat: int, model: ModelClient, needs: list[str]
) -> dict[str, _Finding]:
    """A test's recording holds the findings: they rest on refusals, which no sample shows."""
    if not (recording := Solver._override):
        return await _examine(model, needs)

    async def examine() -> list[tuple[str, dict[str, Any]]]:
        return [(name, vars(one)) for name, one in (await _examine(model, needs)).items()]

    request = {"check": seat, "needs": needs, **model.identity}
    async with recording:
        found = await recording.observe(digest(request), request, examine)
    return {name: _Finding(**fields) for name, fields in found}


async def _examine(model: ModelClient, needs: list[str]) -> dict[str, _Finding]:
    probes = {
        "answers": _answers,
        "sees images": _sees_images,
        "samples": _samples,
        "stop strings": _takes_stop,
        "prefill": _takes_prefill,
        "follows schema": _follows_schema,
        "gives logprobs": _gives_logprobs,
        "honours n": _honours_n,
    }
    if "sees images" not in needs:
        del probes["sees images"]
    if "scores" in needs:
        probes = {"scores": _scores}
    findings = {}
    for ability, probe in probes.items():
        try:
            findings[ability] = await probe(model)
        except (ProviderError, ConfigError) as error:
            findings[ability] = _failed(error)
        if not findings[needs[0]].found:
            break
    return findings


async def _answers(model: ModelClient) -> _Finding:
    (sample,) = await _ask(model, Call(_prompt("What is 2 plus 2?"), _MAX_TOKENS))
    advice = "the reply was empty. If the model thinks first, raise `profile.thinking_tokens`"
    return _Finding(bool(sample.text), "" if sample.text else advice)


async def _scores(model: ModelClient) -> _Finding:
    chain = Message("assistant", ("2 plus 2 is 4.",))
    messages = (*_prompt("What is 2 plus 2?"), chain, *_prompt(Prompts().correct))
    (sample,) = await _ask(model, Call(messages, _MAX_TOKENS, verdict="logprobs"))
    if sample.yes is None:
        return _Finding(False, "its reply held no score")
    return _Finding(True, f"a right sum got {sample.yes:.2f}")


async def _sees_images(model: ModelClient) -> _Finding:
    """The smallest models can name a colour, and a blind one cannot guess two from one prompt."""
    for colour in _COLOURS:
        (picture,) = await load_pictures(_circle(colour))
        prompt = _prompt(picture, "What colour is the circle? Answer with one word.")
        (sample,) = await _ask(model, Call(prompt, _MAX_TOKENS))
        if set(re.findall(r"[a-z]+", sample.text.lower())) & set(_COLOURS) != {colour}:
            return _Finding(
                False,
                f"asked the colour of a {colour} circle, it said {sample.text[:80]!r}. "
                "Choose a vision model; llama-server also needs --mmproj",
            )
    return _Finding(True)


async def _samples(model: ModelClient) -> _Finding:
    """A vote among equal samples would look confident, and mean nothing."""
    prompt = _prompt("Make up one surprising sentence, on any subject.")
    samples = await _ask(model, Call(prompt, _MAX_TOKENS, temperature=1, top_p=0.95), n=3)
    if len({sample.text for sample in samples}) > 1:
        return _Finding(True)
    return _Finding(
        False,
        "three samples were the same, so a vote's confidence means nothing. Turn sampling on in "
        "the server. For `transformers serve`, write the model as transformers:NAME",
    )


async def _takes_stop(model: ModelClient) -> _Finding:
    call = Call(_prompt("Count from 1 to 9."), _MAX_TOKENS, stop=("5", "five"))
    (sample,) = await _ask(model, call)
    if "stop" in model.fitter.plainer.worked and "5" not in sample.text:
        return _Finding(True)
    return _Finding(False, _NOT_USED)


async def _takes_prefill(model: ModelClient) -> _Finding:
    await _ask(model, Call(_prompt("What is 2 plus 2?"), _MAX_TOKENS, prefill="The answer is"))
    found = "prefill" in model.fitter.plainer.worked
    return _Finding(found, "" if found else _NOT_USED)


async def _follows_schema(model: ModelClient) -> _Finding:
    """The prompt does not mention JSON, so only the schema can bring it about."""
    (sample,) = await _ask(model, Call(_prompt("What is 2 plus 2?"), _MAX_TOKENS, schema=_SCHEMA))
    if re.match(r'\s*\{\s*"total"', sample.text):
        return _Finding(True)
    advice = "set `profile.json_schema = false`, so that unclear answers are restated without one"
    return _Finding(False, advice if model.fitter.profile.json_schema else _NOT_USED)


async def _gives_logprobs(model: ModelClient) -> _Finding:
    prompt = _prompt("Is snow white? Reply Yes or No.")
    call = Call(prompt, _MAX_TOKENS, verdict="logprobs", if_stated=Prompts().state_confidence)
    (sample,) = await _ask(model, call)
    if sample.method == "logprobs":
        return _Finding(True)
    advice = "verdicts will be stated in words. For finer scores, add a [judge] that gives logprobs"
    return _Finding(False, sample.note or advice)


async def _honours_n(model: ModelClient) -> _Finding:
    fitter = model.fitter
    in_use = fitter.profile.n > 1
    fitter.profile = fitter.profile.model_copy(update={"n": 2})
    await _ask(model, Call(_prompt("Name a fruit."), _MAX_TOKENS, temperature=1), n=2)
    if fitter.profile.n < 2:
        return _Finding(False, "each sample will take its own request. Nothing needs mending")
    return _Finding(True, "" if in_use else "but it is not used unless you set `profile.n`")


async def _ask(model: ModelClient, call: Call, n: int = 1) -> list[Sample]:
    samples = []
    for outcome in await model.sample(model.job(call, [], n, Meter(Budget()))):
        if isinstance(outcome, Failure):
            raise ProviderError(outcome.message)
        samples.append(outcome)
    return samples


def _prompt(*parts: str | Picture) -> tuple[Message, ...]:
    return (Message("user", parts),)


def _circle(colour: str) -> bytes:
    from PIL import Image, ImageDraw

    image, out = Image.new("RGB", (256, 256), "white"), io.BytesIO()
    ImageDraw.Draw(image).ellipse((32, 32, 224, 224), colour)
    image.save(out, "PNG")
    return out.getvalue()


def _failed(error: Exception) -> _Finding:
    return _Finding(False, str(error), failed=True)


def _row(ability: str, finding: _Finding) -> str:
    return f"  {ability:<16}{'yes' if finding.found else 'no':<5}{finding.advice}".rstrip()


def _worst_cases(config: Config) -> Iterator[str]:
    yield "Most samples for one question"
    for name in dict.fromkeys([config.strategy.name, *config.variants, *BY_NAME]):
        samples = config.strategy_for(name).max_samples(len(config.agents))
        yield f"  {name:<16}{samples:>6}" + "  (configured)" * (name == config.strategy.name)
