"""`Runner` and `run`. They do not print, exit, change directory or install signal handlers."""

import asyncio
import os
from collections.abc import AsyncIterator, Generator, Iterable, Sequence
from datetime import timedelta
from pathlib import Path
from typing import Any, Self, TypedDict, Unpack
from weakref import WeakSet

import anyio
import anyio.from_thread

from executors import config
from executors.config import Job
from executors.engine.engine import HURRY
from executors.journal.fold import JobState
from executors.model import events as ev
from executors.model.errors import RunjobsError
from executors.model.jobs import JobSpec, RunSpec
from executors.model.states import Reason, Verdict
from executors.runner import naming
from executors.runner.driver import Driver, Ledger, discard
from executors.runner.results import Event, Result, moment, result_of
from executors.schedulers import TYPES

_Duration = str | float | timedelta
_Path = str | os.PathLike[str]
_BY_CALLER = Verdict(Reason.USER, "cancelled by the program that submitted it")


class RunOptions(TypedDict, total=False):
    """The command's options."""

    site: _Path | None
    executor: str | Sequence[str] | None
    account: str | None
    max_pend_time: _Duration | None
    poll_interval: _Duration | None
    max_jobs: int | None
    retries: int | None
    fail_fast: bool
    deadline: _Duration | None
    supersede: str | None


class Handle:
    """A submitted job. Await it for its `Result`, as often and from as many tasks as you like."""

    def __init__(self, live: "_Live", job: JobState) -> None:
        self.name = job.name
        self._live = live
        self._job = job

    def __await__(self) -> Generator[Any, None, Result]:
        return self._live.result(self._job).__await__()

    async def cancel(self) -> Result:
        """Cancels the job, unless it has ended, and gives its result."""
        self._live.driver.engine.cancel([self._job], _BY_CALLER)
        return await self

    def __repr__(self) -> str:
        return f"<Handle {self.name!r}: {self._job.state}>"


class Runner:
    """One run, open while its `async with` block lasts.

    Leaving the block waits for the jobs; an error or a cancellation cancels them. Bad input raises
    `ConfigError`. Relative paths start from the current folder.
    """

    def __init__(
        self,
        *,
        name: str = "run",
        run_dir: _Path | None = None,
        upload: _Path | Iterable[_Path] = (),
        **options: Unpack[RunOptions],
    ) -> None:
        chosen = config.read_options(**options)
        site, base = config.load_site(chosen, TYPES), os.getcwd()
        self._resolver = config.Resolver(site, chosen, TYPES, base)
        self._spec = naming.new_spec(name, base, site.executors.values(), _globs(upload), chosen)
        self._folder = naming.folder_for(self._spec, run_dir)
        self._live: _Live | None = None

    @property
    def run_dir(self) -> Path:
        return Path(self._folder)

    async def __aenter__(self) -> Self:
        if self._live:
            raise RunjobsError("a Runner is entered once; make a new one for a new run")
        self._live = _Live(self._spec, self._folder)
        return self

    async def __aexit__(self, kind: type[BaseException] | None, *rest: object) -> None:
        await self._entered().leave(cancel=kind is not None)

    async def submit(self, job: Job) -> Handle:
        """Returns at once. A job with a `matrix` goes to `submit_all`."""
        if isinstance(job, Job) and "matrix" in job.draft.layer:
            raise RunjobsError(f"{job.name}: a matrix is many jobs, so give it to `submit_all`")
        [handle] = await self.submit_all([job])
        return handle

    async def submit_all(self, jobs: Iterable[Job]) -> list[Handle]:
        """A handle for each job or matrix cell. They may need each other, and jobs submitted earlier."""
        live = self._entered()
        live.check_open()
        return [Handle(live, job) for job in live.add(self._resolver.resolve(list(jobs)))]

    def events(self, *, until_closed: bool = False) -> AsyncIterator[Event]:
        """Every change from this call on, until all submitted jobs have ended, or until the block is left."""
        return self._entered().events(until_closed)

    def _entered(self) -> "_Live":
        if self._live is None:
            raise RunjobsError("use the Runner in an `async with` block")
        return self._live


def run(
    jobs: Iterable[Job] | Job | _Path,
    *,
    run_dir: _Path | None = None,
    upload: _Path | Iterable[_Path] = (),
    only: str | Sequence[str] = (),
    tag: str | Sequence[str] = (),
    **options: Unpack[RunOptions],
) -> dict[str, Result]:
    """Runs jobs, or a job file, to the end. The results are by name, in the jobs' order."""
    chosen = config.read_options(only=only, tag=tag, **options)
    if isinstance(jobs, str | os.PathLike):
        workflow = config.load_file(os.fspath(jobs), chosen, TYPES)
        spec, specs = naming.spec_for(os.fspath(jobs), workflow, chosen), workflow.jobs
    else:
        resolver = config.Resolver(config.load_site(chosen, TYPES), chosen, TYPES, os.getcwd())
        specs = config.select(resolver.resolve([jobs] if isinstance(jobs, Job) else list(jobs)), chosen)
        spec = naming.new_spec("run", os.getcwd(), resolver.executors, (), chosen)
    spec = spec._replace(upload=(*spec.upload, *_globs(upload)))

    async def work() -> dict[str, Result]:
        live = _Live(spec, naming.folder_for(spec, run_dir))
        added = live.add(specs)
        await live.leave(cancel=False)
        return {job.name: result_of(live.driver.run, job) for job in added}

    # In a thread of its own, the loop needs no signal handler, and does not mind a loop in this one.
    # A KeyboardInterrupt here cancels `work`, and waits while it cancels the jobs.
    with anyio.from_thread.start_blocking_portal() as portal:
        return portal.call(work)


def _globs(upload: _Path | Iterable[_Path]) -> list[str]:
    return [os.fspath(each) for each in ([upload] if isinstance(upload, str | os.PathLike) else upload)]


class _Feed:
    """The events that one reader has yet to take."""

    def __init__(self) -> None:
        self.events: list[Event] = []
        self.news = asyncio.Event()


class _Live:
    """A run at work in a task of its own, so that its caller's tasks and cancel scopes stay the caller's."""

    def __init__(self, spec: RunSpec, folder: str) -> None:
        self.driver = Driver(Ledger.create(spec, folder))
        self.driver.log.listeners.append(self._heard)
        self._ends: dict[int, asyncio.Event] = {}
        self._feeds: WeakSet[_Feed] = WeakSet()
        self._task = asyncio.create_task(self.driver.drive())
        self._task.add_done_callback(self._wake_all)

    def check_open(self) -> None:
        if self._task.done():
            self._task.result()
            raise self.driver.log.failure or RunjobsError("this run has ended, and takes no more jobs")

    def add(self, specs: Sequence[JobSpec]) -> list[JobState]:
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
                await feed.news.wait()
                feed.news.clear()
                taken, feed.events = feed.events, []
                for event in taken:
                    yield event

        self._feeds.add(feed := _Feed())
        return read(feed)

    async def leave(self, cancel: bool) -> None:
        engine = self.driver.engine
        try:
            if not cancel:
                engine.close()
                await asyncio.wait([self._task])
        finally:
            engine.close()
            if not self._task.done():
                engine.stop(_BY_CALLER, HURRY)
                await _outlast_cancellation(self._task)
        if not self.driver.run.jobs:
            discard(self.driver.run.folder)
        self._task.result()
        if self.driver.log.failure and not cancel:
            raise self.driver.log.failure

    def _heard(self, event: ev.Event) -> None:
        if isinstance(event, ev.Finished) and (end := self._ends.pop(event.job, None)):
            end.set()
        if self._feeds and (told := self._public(event)):
            for feed in self._feeds:
                feed.events += told
                feed.news.set()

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
        for waiting in (*self._ends.values(), *(feed.news for feed in self._feeds)):
            waiting.set()


async def _outlast_cancellation(task: "asyncio.Task[None]") -> None:
    """A second cancellation does not cut the clean-up short. It is raised afterwards."""
    cancelled: asyncio.CancelledError | None = None
    with anyio.CancelScope(shield=True):
        while not task.done():
            try:
                await asyncio.wait([task])
            except asyncio.CancelledError as error:
                cancelled = error
    if cancelled:
        raise cancelled
