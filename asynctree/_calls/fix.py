"""A change to how a job is asked, and how far it is remembered."""

from dataclasses import dataclass
from typing import Any, Literal

from .._provider import Profile

Changes = dict[str, Any]

_CAPS = {"n", "max_side", "max_reply_tokens"}


@dataclass(frozen=True)
class Fix:
    """Changes to the profile. They go beyond one job only when that job has succeeded."""

    changes: Changes
    holds_for: Literal["call", "question", "model"] = "model"
    note: str = ""
    """What the user should hear about it."""
    blames: str = ""
    """The feature that it takes out, if that is only a guess."""
    prompt_tokens: int = 0
    """The server's count of the prompt that was too long."""


def changed(profile: Profile, changes: Changes) -> Profile:
    """Jobs are mended side by side, so none gives back what another has taken away."""
    update = dict(changes)
    for name in changes.keys() & _CAPS:
        update[name] = min(changes[name], getattr(profile, name))
    if "sampling" in changes:
        update["sampling"] = tuple(one for one in profile.sampling if one in changes["sampling"])
    return profile.model_copy(update=update)
