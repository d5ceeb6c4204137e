"""Lets many requests for the same work share one round of it."""

import anyio


class Debounce:
    def __init__(self, delay: float) -> None:
        self._delay = delay
        self._requested = anyio.Event()

    def request(self) -> None:
        self._requested.set()

    async def wait(self) -> None:
        """Returns `delay` seconds after a request. Requests that come after that are for the next round."""
        await self._requested.wait()
        await anyio.sleep(self._delay)
        self._requested = anyio.Event()
