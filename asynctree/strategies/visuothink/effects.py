"""Perform an action so that it can be recorded: as JSON, with its image drawn again on demand."""

import copy
import json
from typing import Any

import anyio

from ..._settings import digest
from ...errors import AsyncTreeError, ConfigError, ImageError
from ...images import Picture, load_pictures
from ...tools import Observation
from ...tools.protocol import Json
from .scenes import Scene

_MAX_TEXT = 4000
_BAD_ARGUMENTS = (ValueError, LookupError, TypeError, ArithmeticError, RecursionError)


class Effect:
    """One action on one state. Its key never depends on the pixels that it draws."""

    def __init__(self, scene: Scene, action: Json, state: Json) -> None:
        self.request: Json = {"scene": scene.identity(), "state": state, "action": action}
        self.key = digest(self.request)
        self._scene = scene
        self._picture: Picture | None = None
        self._redrawing = anyio.Lock()

    async def record(self) -> Json:
        seen = await self._observe()
        self._picture = await self._load(seen.image)
        return {
            "text": seen.text[:_MAX_TEXT].encode(errors="replace").decode(),
            "state": _as_json(seen.state),
            "solved": bool(seen.solved),
            "size": self._picture and list(self._picture.size),
        }

    def picture(self, record: Json) -> Picture | None:
        if not record["size"]:
            return None
        size = tuple(record["size"])
        return self._picture or Picture(self.key, size, redraw=self._redraw)

    async def _observe(self) -> Observation:
        action, state = copy.deepcopy((self.request["action"], self.request["state"]))
        try:
            return await self._scene.perform(action, state)
        except AsyncTreeError:
            raise
        except _BAD_ARGUMENTS as error:
            kind = "Error" if isinstance(error, ValueError) else type(error).__name__
            return Observation(f"{kind}: {error}")

    async def _load(self, image: Any) -> Picture | None:
        if image is None:
            return None
        (loaded,) = await load_pictures(image)
        return Picture(self.key, loaded.size, loaded.data)

    async def _redraw(self) -> Picture:
        async with self._redrawing:
            self._picture = self._picture or await self._load((await self._observe()).image)
        if not self._picture:
            raise ImageError("A recorded action drew no image when it ran again. Record it anew.")
        return self._picture


def _as_json(state: Json) -> Any:
    """The state as a replay will see it, where a tuple has become a list."""
    try:
        return json.loads(json.dumps(state, sort_keys=True))
    except (TypeError, ValueError) as error:
        raise ConfigError(f"An Observation's state must be JSON data: {error}.") from None
