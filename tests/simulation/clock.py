"""An event loop on which waiting takes no time."""

import asyncio
import selectors

EPOCH = 1_700_000_000.0


class Stalled(Exception):
    """Every task waits for something that will never happen."""


class _Jumper(selectors.SelectSelector):
    elapsed = 0.0

    def select(self, timeout=None):
        if timeout is None:
            raise Stalled
        self.elapsed += timeout or 1e-5  # work takes time too, so that even a busy loop reaches its limit
        return []


class VirtualLoop(asyncio.SelectorEventLoop):
    def __init__(self):
        self._jumper = _Jumper()
        super().__init__(self._jumper)

    def time(self):
        return self._jumper.elapsed

    def now(self):
        return EPOCH + self._jumper.elapsed
