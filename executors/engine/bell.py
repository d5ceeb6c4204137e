"""Wakes one waiting task. A ring is never lost, and many rings are one."""

import asyncio
import math


class Bell:
    """Built on the loop's own futures: it is rung several times for every job."""

    def __init__(self) -> None:
        self._rung = False
        self._waiter: asyncio.Future[None] | None = None

    def ring(self) -> None:
        self._rung = True
        if self._waiter and not self._waiter.done():
            self._waiter.set_result(None)

    async def wait(self, timeout: float = math.inf) -> None:
        """Returns after a ring or the timeout. Other tasks always get a turn first."""
        if self._rung or timeout <= 0:
            await asyncio.sleep(0)
        else:
            loop = asyncio.get_running_loop()
            self._waiter = loop.create_future()
            # A little late, so that rounding never wakes a task just before its time.
            timer = loop.call_later(timeout + 1e-4, self.ring) if timeout < math.inf else None
            try:
                await self._waiter
            finally:
                self._waiter = None
                if timer:
                    timer.cancel()
        self._rung = False
