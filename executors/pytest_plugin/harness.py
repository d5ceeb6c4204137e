"""Implements the `runjobs` fixture, whose calls wait for jobs that run in the plugin's own thread."""

import os
import re
import threading
from collections.abc import Iterable
from typing import Unpack, overload

import anyio
from anyio.from_thread import BlockingPortal

from executors.config import Job
from executors.journal.replay import JobState
from executors.model.errors import ConfigError
from executors.pytest_plugin.clock import LOOK_EVERY, Clock
from executors.pytest_plugin.failures import raise_unless_passed
from executors.pytest_plugin.runs import PluginRun
from executors.runner.library import RunOptions, job_list
from executors.runner.results import Result

_Path = str | os.PathLike[str]
# A call with any other option, such as `deadline` or `upload`, needs a run of its own.
_JOB_OPTIONS = {"executor", "account", "allocation", "max_pend_time", "retries"}


class CallOptions(RunOptions, total=False):
    """These are the options of `Runner`."""

    upload: _Path | Iterable[_Path]


class _Call:
    """Runs one call's jobs, from the moment that it is made."""

    def __init__(
        self, portal: BlockingPortal, shared: PluginRun, jobs: Job | Iterable[Job], options: CallOptions
    ) -> None:
        __tracebackhide__ = True
        self._is_single = isinstance(jobs, Job)
        self._joins = (
            "allocation" in shared.options and options.keys() <= _JOB_OPTIONS and os.getcwd() == shared.base
        )
        self._run = shared if self._joins else _run_of_its_own(shared, options)
        self.jobs: list[JobState] = []
        self.over = threading.Event()  # A cancelled future is done before its jobs have been cancelled.
        self.future = portal.start_task_soon(self._work, job_list(jobs), dict(options))

    async def _work(self, jobs: list[Job], options: dict[str, object]) -> dict[str, Result]:
        run = self._run
        try:
            resolver = run.resolver(options if self._joins else {})
            if self._is_single:
                resolver.refuse_many(jobs[0], "put it in a list")
            specs = resolver.resolve(jobs)
            names = [spec.name for spec in specs]
            self.jobs += await run.add(specs, names, {})
            if not self._joins:
                await run.live.leave(cancel=False)
            return {name: await run.result(job, name) for name, job in zip(names, self.jobs, strict=True)}
        except BaseException:
            if not self._joins:
                await run.close()
            elif self.jobs:
                run.live.cancel(self.jobs)
            raise
        finally:
            self.over.set()

    def all_jobs(self) -> Iterable[JobState]:
        return self._run.live.run.with_generated(self.jobs) if self.jobs else ()

    def answer(self, check: bool) -> Result | dict[str, Result]:
        __tracebackhide__ = True
        try:
            results = self.future.result()
        except ConfigError as mistake:
            raise mistake.with_traceback(None) from None  # It names the line that made the job.
        if check:
            raise_unless_passed(self._run.live.run, self.jobs, results)
        return next(iter(results.values())) if self._is_single else results


def _run_of_its_own(shared: PluginRun, options: CallOptions) -> PluginRun:
    test = os.environ.get("PYTEST_CURRENT_TEST", "pytest").rsplit(" (", 1)[0]
    label = re.sub(r"[^A-Za-z0-9_]+", "-", test.rpartition("::")[2])[:48].strip("-")
    return PluginRun(shared.root, {**options, **shared.options}, test, label)


class Harness:
    """Each call is a run of its own; or, with `--runjobs-allocation`, joins the session's.

    One job gives its `Result`; several give theirs by name.
    """

    def __init__(self, portal: BlockingPortal, shared: PluginRun, clock: Clock) -> None:
        self._portal = portal
        self._shared = shared
        self._clock = clock

    @overload
    def run(self, jobs: Job, *, check: bool = True, **options: Unpack[CallOptions]) -> Result: ...
    @overload
    def run(
        self, jobs: Iterable[Job], *, check: bool = True, **options: Unpack[CallOptions]
    ) -> dict[str, Result]: ...
    def run(
        self, jobs: Job | Iterable[Job], *, check: bool = True, **options: Unpack[CallOptions]
    ) -> Result | dict[str, Result]:
        """Waits for the jobs. With `check`, raises `JobFailed` or `SiteFault` unless they passed."""
        __tracebackhide__ = True
        call = _Call(self._portal, self._shared, jobs, options)
        try:
            with self._clock.waiting(call.all_jobs):
                while not call.over.wait(LOOK_EVERY):
                    self._clock.look()
            return call.answer(check)
        finally:
            call.future.cancel()
            call.over.wait()

    @overload
    async def run_async(self, jobs: Job, *, check: bool = True, **options: Unpack[CallOptions]) -> Result: ...
    @overload
    async def run_async(
        self, jobs: Iterable[Job], *, check: bool = True, **options: Unpack[CallOptions]
    ) -> dict[str, Result]: ...
    async def run_async(
        self, jobs: Job | Iterable[Job], *, check: bool = True, **options: Unpack[CallOptions]
    ) -> Result | dict[str, Result]:
        """Does the same as `run`. Cancelling the task cancels the jobs."""
        __tracebackhide__ = True
        call = _Call(self._portal, self._shared, jobs, options)
        try:
            with self._clock.waiting(call.all_jobs):
                while not call.over.is_set():
                    await anyio.sleep(LOOK_EVERY)
                    self._clock.look()
            return call.answer(check)
        finally:
            call.future.cancel()
            with anyio.CancelScope(shield=True):
                while not call.over.is_set():
                    await anyio.sleep(LOOK_EVERY)
