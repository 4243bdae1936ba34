"""Learn from its 429s how fast an endpoint may be asked."""

import math
from collections import deque

from .agent import Agent
from .retry import backoff

_MEMORY_SECONDS = 60.0
_RECENT = 32  # requests
_LIMITED_SHARE = 0.45  # of those. Fewer refusals may be slips, and show no rate
_LEAST_GAP = 0.001
_PROBING_GAP = 0.05
_LONGEST_RISE = 3.0
_ROUGH_STEP, _FINEST_STEP, _LARGEST_STEP = 0.05, 0.0001, 0.3
_STEP_GROWTH, _STEP_CUT = 1.15, 100
_MARGIN = 0.03


class Pace:
    """A gap between requests, and a pause for all of them after a refusal.

    The gap starts from the rate at which requests passed. Each request then narrows it by a step
    that grows, and each refusal widens it and makes the step finer. So it lingers just under a
    limit that holds, and soon leaves one that has lifted. If refusals go on at a third of the rate
    that was measured, they do not come from the rate, and the gap is dropped.
    """

    def __init__(self) -> None:
        self._gap = self._widest = 0.0
        self._step = _ROUGH_STEP
        self._share = 0.0
        self._passed: deque[float] = deque(maxlen=1000)  # when each was sent, since the last pause
        self._last_sent = self._resumed = self._resume_at = self._last_refused = -math.inf
        self._pause: float | None = None  # one that has not been learned from yet
        self._pauses = 0  # since the last success
        self._refusing_since = math.inf

    @property
    def next_at(self) -> float:
        return max(self._resume_at, self._last_sent + self._gap)

    def sent(self, now: float) -> None:
        if now > self.next_at + _MEMORY_SECONDS:
            self._gap = self._widest = self._share = 0
            self._pause = None
            self._passed.clear()
        if self._pause is not None:
            self._slow_down(self._pause)
            self._passed.clear()
            self._pause, self._resumed = None, now
        elif self._gap:
            self._gap *= (1 - self._step) * (self._gap > _LEAST_GAP)
            self._step = min(_STEP_GROWTH * self._step, _LARGEST_STEP)
        self._passed.append(now)
        self._last_sent = now

    def succeeded(self) -> None:
        self._share -= self._share / _RECENT
        self._pauses, self._refusing_since = 0, math.inf

    def refused(self, sent: float, now: float, asked: float | None, agent: Agent) -> bool:
        """Note a 429 that `asked` for a wait. False if waiting for it is hopeless."""
        if now > max(self._last_refused, self._resume_at) + agent.max_wait:
            self._refusing_since = now
        self._refusing_since, self._last_refused = min(self._refusing_since, now), now
        if max(asked or 0, now - self._refusing_since) > agent.max_wait:
            self._gap = 0  # or those that wait would take long to hear the same
            return False
        self._share += (1 - self._share) / _RECENT
        if sent in self._passed:
            self._passed.remove(sent)
        if asked or self._gap or self._mostly_refused:
            self._pauses += now >= self._resume_at  # the refusals of one burst count once
            pause = asked or backoff(agent, self._pauses)
            self._resume_at = max(self._resume_at, now + pause)
            if sent >= self._resumed:
                self._pause = max(pause, self._pause or 0)
        return True

    @property
    def _mostly_refused(self) -> bool:
        return self._share > _LIMITED_SHARE

    def _slow_down(self, pause: float) -> None:
        if not self._passed:  # nothing is known of the rate, but a burst would be refused whole
            self._gap = max(self._gap, min(pause, _PROBING_GAP) * self._mostly_refused)
            return
        measured = (self._resume_at - self._passed[0]) / len(self._passed)
        if measured > (2 if self._mostly_refused else 4) * self._gap:
            self._gap = min(measured, self._gap + min(pause, _LONGEST_RISE))
            self._step = _ROUGH_STEP
        else:
            self._gap *= 1 + max(2 * self._step, _MARGIN, 0.3 / len(self._passed) ** 2)
            self._step = max(self._step / _STEP_CUT, _FINEST_STEP)
        if self._mostly_refused:
            self._widest = max(self._widest, 3 * min(measured, max(pause, _LONGEST_RISE)))
            self._gap = min(self._gap, self._widest)
        elif self._gap > self._widest:
            self._gap = self._widest = 0
