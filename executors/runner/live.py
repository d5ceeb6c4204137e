"""Drives a run in the background of a program, for the library and the pytest plugin."""

import asyncio
import atexit
import threading
from collections import deque
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import suppress
from weakref import WeakSet

import anyio

from executors.core.run import EXIT_AFTER_SIGNAL
from executors.journal.replay import JobState
from executors.model import events as ev
from executors.model.errors import ConfigError, RunjobsError, StorageError
from executors.model.jobs import JobSpec
from executors.model.states import Reason, Verdict
from executors.report import stale
from executors.runner import termination
from executors.runner.detaching import carry_on_in_background
from executors.runner.driver import Driver
from executors.runner.results import Event, Result, events_of, result_of, result_with_generated

_BY_CALLER = Verdict(Reason.USER, "cancelled by the program that submitted it")
_GUARD = "runjobs guard"
_CHECK_EVERY = 0.2


class Feed:
    """Holds the events that one reader has yet to take."""

    def __init__(self, more_may_come: Callable[[], bool]) -> None:
        self.events: deque[Event] = deque()
        self.changed = anyio.Event()
        self._more_may_come = more_may_come

    async def wait(self) -> None:
        """Returns when there is an event, or when none will come."""
        while not self.events and self._more_may_come():
            self.changed = anyio.Event()
            await self.changed.wait()

    async def read(self) -> AsyncIterator[Event]:
        await self.wait()
        while self.events:
            yield self.events.popleft()
            await self.wait()


class Live:
    """Drives a run in a task of its own, so that its caller's tasks and cancel scopes stay the caller's.

    That task is asyncio's, since anyio has none that is outside the task group of the code that starts it.
    """

    def __init__(self, driver: Driver) -> None:
        self._driver = driver
        self.run = driver.run
        for _, path in self.run.spec.reports:
            stale.clear(path)
        self._driver.log.listeners.append(self._on_event)
        self._ends: dict[int, anyio.Event] = {}
        self._feeds: WeakSet[Feed] = WeakSet()
        self._is_exiting = False
        self._ended, self._wake_guard = anyio.Event(), threading.Event()
        self._task = asyncio.create_task(self._work())
        self._task.add_done_callback(self._wake_all)
        self._guard = threading.Thread(target=self._stand_guard, name=_GUARD, daemon=False)
        try:
            termination.protect(self._driver)
            atexit.register(self._wait_for_guard)
            self._guard.start()
        except (OSError, RuntimeError) as error:  # We are at the limit on open files, or on threads.
            self._task.cancel()
            atexit.unregister(self._wait_for_guard)
            termination.release(self._driver)
            self._driver.close()
            self._driver.discard_if_empty()
            raise RunjobsError(f"cannot start a run: {error}") from error

    async def _work(self) -> None:
        await self._driver.drive()
        if not self._driver.released:
            self._driver.conclude()
        termination.release(self._driver)

    @property
    def _has_concluded(self) -> bool:
        return self._task.done() and not self._task.cancelled() and self._task.exception() is None

    def _stand_guard(self) -> None:
        """Cancels the jobs if the run's task, its event loop or the program ends before the run does.

        `asyncio.run` cancels every task at once when it ends, and a second Ctrl-C abandons them, so nothing
        on the caller's loop can be relied on for this. Python waits for this thread at exit.
        """
        try:
            loop = self._task.get_loop()
            while not (self._wake_guard.wait(_CHECK_EVERY) or loop.is_closed()):
                termination.check()
                others = (each for each in threading.enumerate() if not (each.daemon or each.name == _GUARD))
                if self._is_exiting or not any(each.is_alive() for each in others):
                    self._is_exiting = True
                    if not loop.is_running():
                        break
                    with suppress(RuntimeError):  # The loop is in a daemon thread, and may close at any time.
                        loop.call_soon_threadsafe(self._end_with_program)
            if not self._has_concluded:
                self._driver.close()
                with suppress(StorageError):  # The folder is gone, or another process has taken over.
                    anyio.run(termination.cancel_run, self.run.folder)
        finally:
            termination.release(self._driver)
            if not self._is_exiting:
                atexit.unregister(self._wait_for_guard)

    def _end_with_program(self) -> None:
        """A run whose jobs have all ended is closed as if its block had been left."""
        if self.run.live:
            self._task.cancel()
        else:
            self._driver.engine.close()

    def _wait_for_guard(self) -> None:
        """The run is still open here if Ctrl-C has ended Python's wait for the program's threads."""
        self._is_exiting = True
        self._guard.join()

    def check_open(self) -> None:
        if self._task.done():
            self._check_task()
            if self._driver.released:
                raise RunjobsError(f"this run was detached; to go on with it, attach to {self.run.folder}")
            raise self._driver.log.failure or RunjobsError("this run has ended, and takes no more jobs")

    def _check_task(self) -> None:
        if self._task.cancelled():
            raise RunjobsError("the run's own task was cancelled, and so were its jobs")
        self._task.result()

    def add(self, specs: Sequence[JobSpec]) -> list[JobState]:
        for spec in specs if self.run.generated else ():
            if spec.name in self.run.by_name:
                raise ConfigError(f"there is already a generated job named {spec.name!r}")
        self._driver.connections.here.refresh_environment()
        return self._driver.engine.add(specs)

    def cancel(self, jobs: Sequence[JobState]) -> None:
        if unfinished := [job for job in self.run.with_generated(jobs) if not job.final]:
            self._driver.engine.cancel(unfinished, _BY_CALLER)

    async def result(self, job: JobState) -> Result:
        """A job with `each_node: true` ends when its cells have."""
        while not job.final:
            self.check_open()
            await self._ends.setdefault(job.number, anyio.Event()).wait()
        self._driver.engine.told.add(job.number)
        if not job.is_replaced:
            return result_of(self.run, job)
        for number in self.run.generated.get(job.number, ()):
            await self.result(self.run.jobs[number])
        return result_with_generated(self.run, job)

    def subscribe(self, until_closed: bool) -> Feed:
        feed = Feed(
            lambda: bool(until_closed or self.run.live or not self.run.jobs) and not self._task.done()
        )
        self._feeds.add(feed)
        return feed

    async def detach(self) -> None:
        """Leaves the run to a process in the background. A run with no jobs just ends."""
        if self._driver.released:
            return
        self.check_open()
        if not self.run.jobs:
            await self.leave(cancel=False)
            return
        self._driver.release()
        with anyio.CancelScope(shield=True):
            await self._ended.wait()
            self._check_task()
            if self._driver.log.failure:
                raise self._driver.log.failure
            if self._driver.released:
                await carry_on_in_background(self.run.folder)

    async def leave(self, cancel: bool) -> None:
        """Ends the run, once its jobs have ended or have been cancelled."""
        if self._task.get_loop().is_closed():  # The guard has cancelled the jobs.
            return
        self._driver.engine.close()
        try:
            if not cancel:
                await self._ended.wait()
        except asyncio.CancelledError:
            await self.leave(cancel=True)
            raise
        if not self._task.done():
            self._driver.engine.stop(_BY_CALLER, EXIT_AFTER_SIGNAL)
        await self._wait_until_stopped()
        if not ((cancel or self._is_exiting) and self._task.cancelled()):
            self._check_task()
        if self._driver.log.failure and not cancel:
            raise self._driver.log.failure

    async def _wait_until_stopped(self) -> None:
        """A second cancellation does not cut the clean-up short. It is raised afterwards."""
        cancelled: BaseException | None = None
        with anyio.CancelScope(shield=True):
            while self._guard.is_alive() and not self._has_concluded:
                try:
                    await (anyio.sleep(0.02) if self._task.done() else self._ended.wait())
                except asyncio.CancelledError as error:
                    cancelled = error
        if cancelled:
            raise cancelled

    def _on_event(self, event: ev.Event) -> None:
        if isinstance(event, ev.Finished) and (end := self._ends.pop(event.job, None)):
            end.set()
        if self._feeds and (changes := events_of(self.run, event)):
            for feed in self._feeds:
                feed.events += changes
                feed.changed.set()

    def _wake_all(self, task: object) -> None:
        self._wake_guard.set()
        for waiting in (self._ended, *self._ends.values(), *(feed.changed for feed in self._feeds)):
            waiting.set()
