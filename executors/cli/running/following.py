"""Hands the display each attempt's output as it grows, for `--follow` and `exec`."""

import time
from contextlib import suppress

import anyio

from executors.cli.running.passthrough import Passthrough
from executors.model import events as ev
from executors.model.errors import Unreachable
from executors.report.display import Display
from executors.report.outlet import Background
from executors.runner.driver import Driver
from executors.runner.outputs import Output

_EVERY = 0.2
_MOST_AHEAD = 1 << 20


class Following:
    def __init__(self, driver: Driver, display: Display | Passthrough) -> None:
        self._driver = driver
        self._display = display
        self._reading = anyio.Lock()
        running = (job for job in driver.run.jobs if job.in_flight and job.attempts[-1].started is not None)
        self._outputs = {job.attempts[-1]: Output(driver.run, job, job.attempts[-1]) for job in running}
        driver.log.listeners.append(self._on_event)

    def _on_event(self, event: ev.Event) -> None:
        if isinstance(event, ev.Started):
            job = self._driver.run.jobs[event.job]
            self._outputs[job.attempts[-1]] = Output(self._driver.run, job, job.attempts[-1])

    async def run(self) -> None:
        while True:
            await self._catch_up()
            await anyio.sleep(_EVERY)

    async def finish(self) -> None:
        await self._catch_up(only_ended=True)
        while any(map(self._is_late, self._outputs.values())):
            await anyio.sleep(_EVERY)
            await self._catch_up(only_ended=True)

    def _show(self, output: Output, stream: str, data: bytes) -> None:
        if isinstance(self._display, Passthrough):
            self._display.output(output.attempt, stream, data)
        else:
            self._display.output(output.job, stream, data)

    def _is_late(self, output: Output) -> bool:
        """Shared storage may show the end of the output after the end record. `exec` waits for it."""
        attempt = output.attempt
        if not isinstance(self._display, Passthrough) or attempt.judged is None or attempt.may_still_run:
            return False
        patience = self._driver.connections.executor(attempt.executor).spec.lost_after
        return time.time() < attempt.judged + patience and output.is_short()

    async def _catch_up(self, only_ended: bool = False) -> None:
        async with self._reading:
            for attempt, output in list(self._outputs.items()):
                ended = attempt.verdict is not None
                if (only_ended and not ended) or attempt.may_still_run:
                    continue
                with suppress(Unreachable):  # The engine reports outages.
                    async for stream, data in output.more(self._driver.connections):
                        self._show(output, stream, data)
                        # The rest stays in its file until our own reader has caught up.
                        while Background.current and Background.current.backlog > _MOST_AHEAD:
                            await anyio.sleep(0.01)
                if ended and not self._is_late(output):
                    self._show(output, "", b"")
                    del self._outputs[attempt]
