"""The run behind a `Runner`: its results, its events, and how it is closed."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from weakref import WeakSet

import anyio
import anyio.from_thread

from executors.core.run import EXIT_AFTER_SIGNAL
from executors.journal.replay import JobState
from executors.model import events as ev
from executors.model.errors import ConfigError, RunjobsError, StorageError
from executors.model.jobs import JobSpec, RunSpec
from executors.model.states import Reason, Verdict
from executors.report import stale
from executors.runner import termination
from executors.runner.driver import Driver, OpenJournal, discard
from executors.runner.guard import Guard, conclude
from executors.runner.results import Event, Result, moment, result_of

BY_CALLER = Verdict(Reason.USER, "cancelled by the program that submitted it")


class _Feed:
    """The events that one reader has yet to take."""

    def __init__(self) -> None:
        self.events: list[Event] = []
        self.changed = asyncio.Event()


class Live:
    """Drives a run in a task of its own, so that its caller's tasks and cancel scopes stay the caller's."""

    def __init__(self, spec: RunSpec, folder: str) -> None:
        journal = OpenJournal.create(spec, folder)
        for _, path in spec.reports:
            stale.clear(path)
        self.driver = Driver(journal)
        self.driver.log.listeners.append(self._on_event)
        self._ends: dict[int, asyncio.Event] = {}
        self._feeds: WeakSet[_Feed] = WeakSet()
        self._task = asyncio.create_task(self._work(journal))
        self._task.add_done_callback(self._wake_all)
        self._guard = Guard(journal, self._task, self._on_failure)
        try:
            termination.protect(journal)
            self._guard.start()
        except (OSError, RuntimeError) as error:  # at the limit on open files, or on threads
            self._task.cancel()
            termination.release(journal)
            journal.close()
            discard(folder)
            raise RunjobsError(f"cannot start a run: {error}") from error

    async def _work(self, journal: OpenJournal) -> None:
        await self.driver.drive()
        conclude(self.driver.run, self._on_failure)
        termination.release(journal)

    def _on_failure(self, error: StorageError) -> None:
        self.driver.log.failure = self.driver.log.failure or error

    @property
    def loop_is_closed(self) -> bool:
        return self._task.get_loop().is_closed()

    def check_open(self) -> None:
        if self._task.done():
            self._check_task()
            raise self.driver.log.failure or RunjobsError("this run has ended, and takes no more jobs")

    def _check_task(self) -> None:
        if self._task.cancelled():
            raise RunjobsError("the run's own task was cancelled, and so were its jobs")
        self._task.result()

    def add(self, specs: Sequence[JobSpec]) -> list[JobState]:
        for spec in specs if self.driver.run.generated else ():
            if spec.name in self.driver.run.by_name:
                raise ConfigError(f"there is already a generated job named {spec.name!r}")
        self.driver.connections.here.refresh_environment()
        return self.driver.engine.add(specs)

    async def result(self, job: JobState) -> Result:
        while not job.final:
            self.check_open()
            await self._ends.setdefault(job.number, asyncio.Event()).wait()
        self.driver.engine.told.add(job.number)
        return result_of(self.driver.run, job)

    def events(self, until_closed: bool) -> AsyncIterator[Event]:
        async def read(feed: _Feed) -> AsyncIterator[Event]:
            run = self.driver.run
            while feed.events or ((until_closed or run.live or not run.jobs) and not self._task.done()):
                await feed.changed.wait()
                feed.changed.clear()
                taken, feed.events = feed.events, []
                for event in taken:
                    yield event

        self._feeds.add(feed := _Feed())
        return read(feed)

    async def leave(self, cancel: bool) -> None:
        engine = self.driver.engine
        engine.close()
        try:
            if not cancel:
                await asyncio.wait([self._task])
        except asyncio.CancelledError:
            await self.leave(cancel=True)
            raise
        if not self._task.done():
            engine.stop(BY_CALLER, EXIT_AFTER_SIGNAL)
        await self._wait_until_stopped()
        if not (cancel and self._task.cancelled()):
            self._check_task()
        if self.driver.log.failure and not cancel:
            raise self.driver.log.failure

    async def _wait_until_stopped(self) -> None:
        """A second cancellation does not cut the clean-up short. It is raised afterwards."""
        cancelled: asyncio.CancelledError | None = None
        with anyio.CancelScope(shield=True):
            while self._guard.needed and not self._guard.finished:
                try:
                    await (asyncio.sleep(0.02) if self._task.done() else asyncio.wait([self._task]))
                except asyncio.CancelledError as error:
                    cancelled = error
        if cancelled:
            raise cancelled

    def _on_event(self, event: ev.Event) -> None:
        if isinstance(event, ev.Finished) and (end := self._ends.pop(event.job, None)):
            end.set()
        if self._feeds and (changes := self._public(event)):
            for feed in self._feeds:
                feed.events += changes
                feed.changed.set()

    def _public(self, event: ev.Event) -> list[Event]:
        if isinstance(event, ev.Notice):
            return [Event(moment(event.at), None, None, None, event.text)]
        numbers: Sequence[int] = ()
        if isinstance(event, ev.Queued | ev.Waiting | ev.Returned):
            numbers = event.jobs
        elif isinstance(event, ev.Started | ev.Retrying | ev.Finished | ev.Reopened):
            numbers = [event.job]
        jobs = (self.driver.run.jobs[number] for number in numbers)
        return [Event(moment(event.at), job.name, job.state, job.reason, job.detail) for job in jobs]

    def _wake_all(self, task: object) -> None:
        for waiting in (*self._ends.values(), *(feed.changed for feed in self._feeds)):
            waiting.set()
