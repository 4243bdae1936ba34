"""Where each service is, and what its models can do.

These are first guesses. The engine drops a feature that a server refuses or ignores.
"""

import re
from dataclasses import dataclass, field, replace
from typing import Any

from asynctree import Agent, Profile


@dataclass(frozen=True)
class Api:
    """A wire format, and the SDK that speaks it."""

    sdk: str
    client: str
    path: str
    headers: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Service:
    profile: dict[str, Any]
    url: str | None = None
    url_env: str | None = None
    url_path: str = ""
    """What follows the URL in `url_env`."""
    key_env: str | None = None
    needs_key: bool = False
    imitated: bool = False
    """Whether its name also stands for other servers with its API, which may want no key."""
    key_header: str = "authorization"
    token_header: str | None = None
    """Where a token from an `api_key` function goes, if not in `key_header`."""
    owns_sdk: bool = False
    vendor: str | None = None
    """Its name in traces, if OpenTelemetry has another than ours."""
    models: dict[str, dict[str, Any]] = field(default_factory=dict)
    """Changes to the profile for model names that match a pattern, applied in order."""
    reports_cost: bool = False
    body: dict[str, Any] = field(default_factory=dict)
    """Fields for every request."""
    prefill_body: dict[str, Any] = field(default_factory=dict)
    verdict_body: dict[str, Any] = field(default_factory=dict)

    def profile_for(self, model: str) -> Profile:
        fields = dict(self.profile)
        for pattern, changes in (*_FAMILIES.items(), *self.models.items()):
            fields |= changes if re.search(pattern, model) else {}
        return Profile(**fields)


_NO_EFFORT = {"reasoning_effort": "none"}
_TEMPLATE_OFF = {"chat_template_kwargs": {"enable_thinking": False}}
_CONTINUE = {"continue_final_message": True, "add_generation_prompt": False}

_OPENAI = {
    "json_schema": True,
    "n": 8,
    "logprobs": 5,
    "length_field": "max_completion_tokens",
    "verdict_tokens": 16,
}
_OPENAI_MODELS: dict[str, dict[str, Any]] = {
    r"^(gpt-[5-9]|o\d)": {
        "n": 1,
        "stop": False,
        "thinking": True,
        "thinking_off": _NO_EFFORT,
        "sampling_while_thinking": False,
    },
    r"astra|^gpt-6\.\d-sol|^o\d": {"thinking_off": {}},
    r"^gpt-(5\.[6-9]|[6-9])": {"cache_from": 1024},
    r"^gpt-(5\.[4-9]|[6-9])": {"responses": "for_tools"},
    r"^(gpt-|o\d).*-(pro|codex|cyber|research|rosalind|law|healthcare)\b": {"responses": "always"},
}
_CLAUDE = r"claude|opus|sonnet|haiku|fable|mythos"
# How a family sees and points, wherever it is served. Other models write their tool calls as text,
# since a server takes native tools in silence even if its chat template has no place for them.
_FAMILIES: dict[str, dict[str, Any]] = {
    _CLAUDE: {"native_tools": True, "box_scale": "pixels", "resolution": 1568, "patches": 1568},
    r"(opus|sonnet|haiku)-(4[-.][7-9]\b|[5-9])|fable|mythos": {"resolution": 2576, "patches": 4784},
    r"(^|/)(gpt-[4-9]|o\d)": {"native_tools": True, "box_scale": 999},
    r"(^|/)gpt-(5\.[5-9]|[6-9])": {"resolution": 5500},  # it scales nothing, up to 30,000 patches
    r"gemini": {"native_tools": True, "box_scale": 1000, "y_first": True, "resolution": 1536},
    r"(?i)qwen-?3": {"native_tools": True, "box_scale": 1000, "resolution": 4096},
    r"(?i)qwen-?2[._]5": {"box_scale": "pixels", "resolution": 3584, "patches": 4096},
}
_TEXT_CALLS = {"": {"native_tools": False}}
_SELF_HOSTED = {"n": 128, "prefill": True, "json_schema": True, "thinking_off": _TEMPLATE_OFF}

SERVICES = {
    "openai": Service(
        {**_OPENAI, "priced_as": "openai"},
        url="https://api.openai.com/v1",
        url_env="OPENAI_BASE_URL",
        key_env="OPENAI_API_KEY",
        needs_key=True,
        owns_sdk=True,
        models=_OPENAI_MODELS,
    ),
    "azure": Service(
        {**_OPENAI, "max_images": 10, "priced_as": "azure"},
        url_env="AZURE_OPENAI_ENDPOINT",
        url_path="/openai/v1",
        key_env="AZURE_OPENAI_API_KEY",
        needs_key=True,
        key_header="api-key",
        token_header="authorization",
        vendor="azure.ai.openai",
        models=_OPENAI_MODELS,
    ),
    "anthropic": Service(
        {
            "logprobs": 0,
            "sampling": ("temperature", "top_p"),
            "max_image_bytes": 5 * 2**20,
            "priced_as": "anthropic",
        },
        url="https://api.anthropic.com",
        url_env="ANTHROPIC_BASE_URL",
        key_env="ANTHROPIC_API_KEY",
        needs_key=True,
        imitated=True,
        key_header="x-api-key",
        owns_sdk=True,
        models={
            _CLAUDE: {
                "sampling": (),
                "json_schema": True,
                "thinking": True,
                "thinking_off": {"thinking": {"type": "disabled"}},
                "cache_from": 1024,
            },
            # Up to 4.6, they think only if asked to, and take a temperature, but not with top_p.
            rf"({_CLAUDE})-(3|4-[0-6])": {
                "sampling": ("temperature",),
                "thinking": False,
                "thinking_off": {},
            },
            r"-4-5": {"prefill": True},
            r"haiku-4-5": {"cache_from": 4096},
            r"-5-[5-9]": {"cache_from": 512},
            r"sonnet-5-[5-9]": {"thinking_off": {"thinking": {"type": "between_tools"}}},
            r"opus-5-[5-9]|fable|mythos": {"thinking_off": {}},
        },
    ),
    "gemini": Service(
        {
            "logprobs": 0,
            "sampling": ("temperature", "top_p"),
            "json_schema": True,
            "thinking": True,
            "priced_as": "google",
        },
        url="https://generativelanguage.googleapis.com/v1beta/openai",
        key_env="GEMINI_API_KEY",
        needs_key=True,
        vendor="gcp.gemini",
    ),
    "openrouter": Service(
        {"logprobs": 5, "verdict_tokens": 16, "priced_as": "openrouter"},
        url="https://openrouter.ai/api/v1",
        key_env="OPENROUTER_API_KEY",
        needs_key=True,
        reports_cost=True,
        body={"usage": {"include": True}},
        verdict_body={"provider": {"require_parameters": True}},  # or logprobs may be left out
    ),
    "vllm": Service(
        _SELF_HOSTED, "http://localhost:8000/v1", key_env="VLLM_API_KEY", prefill_body=_CONTINUE
    ),
    "sglang": Service(
        {**_SELF_HOSTED, "thinking_off": _NO_EFFORT},
        "http://localhost:30000/v1",
        key_env="SGLANG_API_KEY",
        prefill_body=_CONTINUE,
    ),
    # Its prefix cache is per slot: a second call at once would encode the image again.
    "llamacpp": Service(
        {**_SELF_HOSTED, "n": 1, "per_image": 1},
        "http://localhost:8080/v1",
        key_env="LLAMA_API_KEY",
    ),
    "ollama": Service(
        {"json_schema": True, "thinking_off": _NO_EFFORT},
        "http://localhost:11434/v1",
        models=_TEXT_CALLS,
    ),
    "transformers": Service(
        {"logprobs": 0, "thinking_off": _TEMPLATE_OFF},
        "http://localhost:8000/v1",
        body={"generation_config": '{"do_sample": true}'},  # or it ignores the temperature
        models=_TEXT_CALLS,
    ),
    "compatible": Service({"n": 16}),
}
# Clouds that sell others' models, by a word in a client's name: in genai-prices, and in traces.
_CLOUDS = {
    "Azure": ("azure", "azure.ai.openai"),
    "Bedrock": ("aws", "aws.bedrock"),
    "Vertex": ("google", "gcp.vertex_ai"),
}


def service_for(agent: Agent) -> Service:
    service = SERVICES.get(agent.service, SERVICES["compatible"])
    for word, (seller, vendor) in _CLOUDS.items():
        if any(word in kind.__name__ for kind in agent.client.__class__.__mro__):
            return replace(service, profile=service.profile | {"priced_as": seller}, vendor=vendor)
    return service
