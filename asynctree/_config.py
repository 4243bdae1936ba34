"""A solver's settings, and where they come from: arguments, a TOML file or the environment."""

import os
import re
import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, TypeAlias

from pydantic import BeforeValidator, Field, InstanceOf

from ._calibration import Calibration
from ._calls.agent import Agent
from ._calls.client import ModelClient
from ._calls.meter import Budget
from ._calls.recording import Cache
from ._provider import Provider
from ._settings import Settings, digest
from .errors import ConfigError
from .prompts import VERSION as PROMPTS_VERSION
from .prompts import Prompts
from .strategies import Auto, Strategy
from .strategies._identity import identity
from .strategies.named import StrategyLike, as_strategy, configured_strategy, with_imports
from .strategies.plans import named

OneModel: TypeAlias = str | Agent | Provider
ModelLike: TypeAlias = OneModel | Sequence[OneModel]
CacheLike: TypeAlias = str | os.PathLike[str] | Cache | Mapping[str, Any]
_Strategy: TypeAlias = Annotated[InstanceOf[Strategy], BeforeValidator(configured_strategy)]

_NO_MODEL = """No model is chosen. Pass `model=` (--model) or `config=` (--config), or set \
ASYNCTREE_MODEL or ASYNCTREE_CONFIG. For example:
  local                           a small model on this machine; needs asynctree[local]
  openai:gpt-6-luna               needs OPENAI_API_KEY
  anthropic:claude-haiku-5-5      needs ANTHROPIC_API_KEY
  vllm:Qwen/Qwen2-VL-7B-Instruct  your own server
Other providers: azure, compatible, gemini, llamacpp, ollama, openrouter, sglang."""


class Config(Settings):
    """Everything that a TOML file can hold.

    Attributes:
        agents: The models that reason.
        judge: Gives the verdicts. By default the first agent does.
        text_model: Plays the roles in VReST's `text_only`.
        reward_model: Scores steps and chains, in place of the judge's verdicts.
        grader: Grades answers in `asynctree eval`, where a benchmark's own scorer is a model.
        strategy: A name, a table of a name and options, or a `Strategy`.
        variants: Strategies with options, under names that `strategy=` and `--strategy` accept.
        budget: Limits for each question.
        cache: Where calls are recorded. By default, nowhere.
        instructions: What every call is told first, such as the terms of your domain.
        prompts: Overrides of the built-in prompts.
        seed: Another seed draws other samples.
        calibration: What `asynctree tune` learned about the confidence under these settings.
    """

    agents: tuple[Agent, ...] = ()
    judge: Agent | None = None
    text_model: Agent | None = None
    reward_model: Agent | None = None
    grader: Agent | None = None
    strategy: _Strategy = Field(default_factory=Auto)
    variants: dict[str, _Strategy] = Field(default_factory=dict)
    budget: Budget = Field(default_factory=Budget)
    cache: Cache | None = None
    instructions: str = ""
    prompts: Prompts = Field(default_factory=Prompts)
    seed: int = 0
    calibration: Calibration | None = None

    def strategy_for(self, value: StrategyLike | None) -> Strategy:
        """Naming the configured strategy keeps its configured options."""
        if isinstance(value, str) and value in self.variants:
            return self.variants[value]
        return self.strategy if value in (None, self.strategy.name) else as_strategy(value or "")


ConfigLike: TypeAlias = str | os.PathLike[str] | Config | Mapping[str, Any]


def read_config(path: str | os.PathLike[str]) -> Config:
    """Read a TOML file. A relative path in it is taken from the file's folder."""
    file = Path(path).expanduser()
    try:
        table = tomllib.loads(file.read_text(encoding="utf-8-sig"))
        config = Config(**with_imports(table, file.parent))
    except OSError as error:
        raise ConfigError(f"Cannot read the config {file}: {error.strerror}.") from None
    except UnicodeError:
        raise ConfigError(f"{file} is not UTF-8 text. Save it with the UTF-8 encoding.") from None
    except tomllib.TOMLDecodeError as error:
        hint = ". Put a Windows path in single quotes" if re.search("hex|scape", str(error)) else ""
        raise ConfigError(f"{file} is not valid TOML: {error}{hint}.") from None
    except ConfigError as error:
        raise ConfigError(f"{file}: {error}") from None
    agents = [*config.agents, *(one for _, one in config if isinstance(one, Agent))]
    if any(agent.api_key for agent in agents):
        raise ConfigError(
            f"{file}: `api_key` is not for files, which get shared. Put the key in an environment "
            "variable, and name that in `api_key_env`."
        )
    cache = config.cache and config.cache.within(file.absolute().parent)
    return config.model_copy(update={"cache": cache})


def resolve(
    config: ConfigLike | None = None,
    *,
    model: ModelLike | None = None,
    cache: CacheLike | None = None,
) -> Config:
    """Arguments win over the config. The environment is read only if they name no model."""
    if config is None and model is None:
        config = os.environ.get("ASYNCTREE_CONFIG") or None
    if isinstance(config, str | os.PathLike):
        config = read_config(config)
    fields = dict(config or {})
    if model is None and not fields.get("agents"):
        model = os.environ.get("ASYNCTREE_MODEL") or None
    if model is not None:
        models = list(model) if isinstance(model, list | tuple) else [model]
        known = {a.model: a for a in Config(**fields).agents[::-1] if isinstance(a.model, str)}
        fields["agents"] = [known.get(one, one) if isinstance(one, str) else one for one in models]
    if cache is not None:
        fields["cache"] = cache
    resolved = Config(**fields)
    if not resolved.agents:
        raise ConfigError(_NO_MODEL)
    return resolved


def build_clients(config: Config) -> list[ModelClient]:
    """One for each role, agents first. Equal agents share a call stack, and so its limits."""
    roles: dict[str, Agent | None] = {f"agent{i}": one for i, one in enumerate(config.agents)}
    roles |= {role: getattr(config, role) for role in ("judge", "text_model", "reward_model")}
    built: list[tuple[Agent, ModelClient]] = []
    clients: list[ModelClient] = []
    for role, agent in roles.items():
        if agent:
            client = next((one for other, one in built if other == agent), None) or ModelClient(
                agent
            )
            built.append((agent, client))
            taken = any(client.name == other.name for other in clients)
            name = f"{client.name}#{len(clients) + 1}" if taken else client.name
            clients.append(client.in_role(role, name))
    return clients


def setup_of(config: Config, strategy: Strategy, clients: Sequence[ModelClient]) -> dict[str, str]:
    """Short digests of all that a calibration depends on. Seeds, limits and URLs may change."""
    groups = {
        "models": [(client.role, client.name, client.identity) for client in clients],
        "strategy": identity(strategy),
        "prompts": [PROMPTS_VERSION, config.prompts.model_dump(exclude_defaults=True)],
        "instructions": config.instructions,
    }
    return {name: digest(settings)[:8] for name, settings in groups.items()}


def check_strategy(config: Config, strategy: Strategy, clients: Sequence[ModelClient]) -> None:
    """Refuse a strategy that the config's calibration or its agents do not fit."""
    if config.calibration:
        config.calibration.check(setup_of(config, strategy, clients))
    for stage in strategy.plan if isinstance(strategy, Auto) else ():
        named(clients, stage.agent)
