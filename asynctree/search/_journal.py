"""What time and luck decided in one run: the draws that failed, and those that a cap cut off."""

from typing import Any

from .._calls.call import Failure
from .._calls.recording import Recording


class Journal:
    """Replay takes these failures as given. Recording ignores them, and so tries them again."""

    def __init__(self, recording: Recording | None, key: str) -> None:
        self._recording = recording
        self._key = key
        self._stored: dict[str, Any] = {}

    async def load(self) -> None:
        if self._recording and (found := await self._recording.get([self._key])):
            self._stored = found[self._key]["journal"]

    def replayed(self, key: str) -> Failure | None:
        fields = self._stored.get(key.partition("@")[0])
        replaying = self._recording and self._recording.replaying
        return Failure(**fields) if fields and replaying else None

    async def save(self, outcomes: dict[str, Any]) -> None:
        failures = {
            key.partition("@")[0]: vars(outcomes[key])
            for key in sorted(outcomes)
            if isinstance(outcomes[key], Failure)
        }
        if self._recording and not self._recording.replaying and failures != self._stored:
            await self._recording.put(self._key, {"journal": failures})
