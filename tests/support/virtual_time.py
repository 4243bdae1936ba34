"""An event loop whose clock jumps to the next timer, so that waiting takes no time."""

import asyncio
import selectors


class VirtualLoop(asyncio.SelectorEventLoop):
    """Work in threads takes no virtual time only while no timer is pending."""

    def __init__(self):
        self._clock = _JumpingSelector()
        super().__init__(self._clock)

    def time(self):
        return self._clock.now


class _JumpingSelector(selectors.DefaultSelector):
    now = 0.0

    def select(self, timeout=None):
        ready = super().select(None if timeout is None else 0)
        if not ready and timeout:
            self.now += timeout
        return ready
