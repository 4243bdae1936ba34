"""A tuned config as TOML that a person can read, without anything that may be a secret."""

import json
import os
import re
import textwrap
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from .._calls.agent import Agent, public_url
from .._config import Config
from .._settings import Settings, is_secret
from ..report.wording import printable
from .findings import findings
from .tuner import OWN, Tuned

HEADING = "Written by `asynctree tune`."

_WIDTH = 98
_ROLES = ("judge", "text_model", "reward_model", "grader")
_PUBLIC = {
    *("model", "name", "api_key_env", "cache_id", "max_concurrency", "requests_per_minute"),
    *("tokens_per_minute", "timeout", "retries", "backoff", "max_wait", "profile", "price"),
}
_PLAIN_WORD = re.compile(r"[a-z]{1,12}(?::?\d{1,2})?|<\w{1,12}>")  # high, cuda:0, <extra_0>

Table = dict[str, Any]


def tuned_toml(tuned: Tuned, source: Path | None, out: Path) -> str:
    """`source` is the config that was tuned, and `out` is where the text will be kept."""
    config = tuned.config
    given = tomllib.loads(source.expanduser().read_text("utf-8-sig")) if source else {}
    home = (source.expanduser().parent if source else Path()).absolute()
    top = config.model_dump(include={"seed", "instructions"}, exclude_defaults=True)
    sections = [_comment([HEADING, *findings(tuned)]), _table("", top)]
    sections += [_agent("[[agents]]", agent) for agent in config.agents]
    sections += [_agent(f"[{role}]", one) for role in _ROLES if (one := getattr(config, role))]
    strategy = _moved(_strategy(config, tuned.fit.choice.chosen.plan, given), home, out.parent)
    public = {name: one for name, one in strategy.items() if not is_secret(name, one)}
    sections.append(_with_reminder(_table("[strategy]", public), _secret_options(config)))
    if cache := Config(cache=given.get("cache")).cache:
        place = {"file" if cache.file else "dir": _from(out.parent, home, str(cache.path))}
        sections.append(_table("[cache]", _changed(cache) | place))
    sections += [
        _table(f"[{key}]", _changed(getattr(config, key))) for key in ("budget", "prompts")
    ]
    assert config.calibration
    calibration = {"version": config.calibration.version} | _changed(config.calibration)
    sections.append(_table("[calibration]", calibration))
    return "\n\n".join(filter(None, sections)) + "\n"


def left_out(config: Config) -> Iterator[str]:
    """What the user has to copy into the tuned config by hand."""
    for agent in filter(None, [*config.agents, *(getattr(config, role) for role in _ROLES)]):
        if names := _public_part(agent)[1]:
            yield f"{agent.name or agent.model}: {_reminder(names)}"
    if names := _secret_options(config):
        yield f"[strategy]: {_reminder(names)}"


def _secret_options(config: Config) -> list[str]:
    return [f"`{name}`" for name, one in config.strategy.identity().items() if is_secret(name, one)]


def _strategy(config: Config, chosen: object, given: Table) -> Table:
    if not isinstance(chosen, str):
        return dict(config.strategy.identity())
    own = (
        given.get("strategy", config.strategy.name) if chosen == OWN else given["variants"][chosen]
    )
    return {"name": own} if isinstance(own, str) else dict(own)


def _moved(table: Table, home: Path, folder: Path) -> Table:
    """With the files that it imports as seen from another folder."""
    moved = {k: _moved(v, home, folder) if isinstance(v, dict) else v for k, v in table.items()}
    file, _, name = str(table.get("import", "")).rpartition(":")
    return moved | (
        {"import": f"{_from(folder, home, file)}:{name}"} if file.endswith(".py") else {}
    )


def _from(folder: Path, home: Path, path: str) -> str:
    is_fixed = Path(path).expanduser().is_absolute()
    return path if is_fixed else os.path.relpath(home / path, folder)


def _agent(header: str, agent: Agent) -> str:
    table, names = _public_part(agent)
    return _with_reminder(_table(header, table), names)


def _with_reminder(table: str, names: list[str]) -> str:
    return f"{table}\n{_comment([_reminder(names)])}" if names else table


def _public_part(agent: Agent) -> tuple[Table, list[str]]:
    """The settings that are known to be safe, and the names of the others."""
    table: Table = {}
    names = []
    for name, field in Agent.model_fields.items():
        value = getattr(agent, name)
        if value == field.get_default(call_default_factory=True):
            continue
        if name == "base_url":
            urls = list(map(public_url, value))
            table[name] = urls if len(urls) > 1 else urls[0]
            if urls != [url.rstrip("/") for url in value]:
                names.append("the password or query of `base_url`")
        elif name in _PUBLIC or (name in ("extra_body", "options") and _is_plain(value)):
            table[name] = _changed(value) if isinstance(value, Settings) else value
        else:
            names.append(f"`{name}`")
    return table, names


def _is_plain(value: object) -> bool:
    """Numbers, switches and short words, under names that suggest no secret."""
    if isinstance(value, dict):
        return all(not is_secret(k, v) and _is_plain(v) for k, v in value.items())
    if isinstance(value, list | tuple):
        return all(map(_is_plain, value))
    if isinstance(value, str):
        return bool(_PLAIN_WORD.fullmatch(value))
    return isinstance(value, int | float)


def _reminder(names: list[str]) -> str:
    return f"Copy {' and '.join(names)} from your own config. What may be secret is not written."


def _changed(settings: Settings) -> Table:
    return settings.model_dump(mode="json", exclude_defaults=True)


def _comment(paragraphs: Sequence[str]) -> str:
    lines = (line for one in paragraphs for line in textwrap.wrap(printable(one), _WIDTH))
    return "\n".join(f"# {line}" for line in lines)


def _table(header: str, table: Table) -> str:
    lines = []
    for key, value in table.items():
        if isinstance(value, list | tuple) and any(isinstance(v, dict | list) for v in value):
            lines += [f"{_key(key)} = [", *(f"    {_value(one)}," for one in value), "]"]
        else:
            lines.append(f"{_key(key)} = {_value(value)}")
    return "\n".join(filter(None, [header, *lines])) if lines else ""


def _value(value: object) -> str:
    if isinstance(value, Mapping):
        pairs = (f"{_key(key)} = {_value(one)}" for key, one in value.items() if one is not None)
        return f"{{ {', '.join(pairs)} }}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_value, value))}]"
    return json.dumps(value, ensure_ascii=False).replace("\x7f", r"\u007f")  # TOML is stricter


def _key(key: str) -> str:
    return key if re.fullmatch(r"[A-Za-z0-9_-]+", key) else _value(key)
