"""Cancels a library run's jobs if its task, its event loop or its program ends before the run does."""

import asyncio
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress

import anyio

from executors.journal.reader import Reader
from executors.journal.replay import Run
from executors.model.errors import StorageError
from executors.model.states import Reason, Verdict
from executors.runner import termination
from executors.runner.driver import Driver, OpenJournal, discard
from executors.runner.reporting import write_last_reports

_PROGRAM_ENDED = Verdict(Reason.USER, "cancelled because the program that submitted it was ending")
_CHECK_EVERY = 0.2


class Guard(threading.Thread):
    """Is not a daemon, so Python waits for it at exit. It works from the journal, as `runjobs cancel` does.

    `asyncio.run` cancels every task at once when it ends, and a second Ctrl-C abandons them, so
    nothing that runs on the caller's loop can be relied on to do this.
    """

    def __init__(
        self, journal: OpenJournal, task: "asyncio.Task[None]", on_failure: Callable[[StorageError], None]
    ):
        super().__init__(name="runjobs guard", daemon=False)
        self.finished = False
        self._journal = journal
        self._task = task
        self._on_failure = on_failure
        self._task_ended = threading.Event()
        task.add_done_callback(lambda task: self._task_ended.set())

    @property
    def needed(self) -> bool:
        task = self._task
        return not task.done() or task.cancelled() or task.exception() is not None

    def run(self) -> None:
        try:
            loop = self._task.get_loop()
            while not (self._task_ended.wait(_CHECK_EVERY) or loop.is_closed()):
                termination.check()
                if _program_is_ending():
                    if not loop.is_running():
                        break
                    with suppress(RuntimeError):  # it runs in a daemon thread, and may close at any time
                        loop.call_soon_threadsafe(self._task.cancel)
            if self.needed:
                with suppress(StorageError):
                    self._journal.close()
                with suppress(StorageError):  # the folder is gone, or another process has taken over
                    conclude(anyio.run(_cancel, self._journal.run.folder), self._on_failure)
        finally:
            termination.release(self._journal)
            self.finished = True


def conclude(run: Run, on_failure: Callable[[StorageError], object]) -> None:
    """Writes the reports that were asked for."""
    if not run.jobs:
        discard(run.folder)
    for failure in write_last_reports(run, run.spec.reports):
        on_failure(StorageError(failure))


def cancel_and_die(signal: int, folders: Sequence[str]) -> None:
    """All that is done by the process that takes the place of a program which got this signal."""

    async def cancel(folder: str) -> None:
        conclude(await _cancel(folder), lambda error: None)

    async def cancel_all() -> None:
        await asyncio.gather(*map(cancel, folders), return_exceptions=True)

    try:
        anyio.run(cancel_all)
    finally:
        termination.die(signal)


async def _cancel(folder: str) -> Run:
    driver = Driver(OpenJournal.reopen(Reader(folder)), only_cancel=True)
    driver.take_over()
    driver.engine.stop(_PROGRAM_ENDED)
    driver.engine.close()
    await driver.drive()
    return driver.run


def _program_is_ending() -> bool:
    others = (each for each in threading.enumerate() if not (each.daemon or isinstance(each, Guard)))
    return not any(each.is_alive() for each in others)
