"""The `runjobs` fixture. Its runs live in a thread of their own, whatever loop a test has or lacks."""

import os
import re
import signal
import threading
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Unpack, overload

import anyio
import anyio.from_thread
import anyio.to_thread
import pytest

from executors.config import Job, Options
from executors.config.source.problems import Problems
from executors.history.store import chosen_folder
from executors.journal.reader import RUNS, Reader
from executors.journal.replay import JobState
from executors.model.errors import ConfigError
from executors.model.states import State
from executors.model.words import signal_name
from executors.pytest_plugin import NotPassed
from executors.pytest_plugin.clock import LOOK_EVERY, Clock
from executors.pytest_plugin.failures import failure
from executors.pytest_plugin.marked import MarkedTests
from executors.pytest_plugin.session_run import SessionRun
from executors.runner import naming
from executors.runner.library import Runner, RunOptions, job_list, remembered_at
from executors.runner.results import Result

_Path = str | os.PathLike[str]
_Outcome = tuple[dict[str, Result], Callable[[], NotPassed | None]]
_Work = Callable[[list[JobState]], Awaitable[_Outcome]]  # it puts its jobs in the list


class CallOptions(RunOptions, total=False):
    """The options of `Runner`."""

    upload: _Path | Iterable[_Path]


class _Call:
    """One call's jobs, under way from the moment that it is made."""

    def __init__(self, portal: anyio.from_thread.BlockingPortal, work: _Work) -> None:
        self._jobs: list[JobState] = []
        self.over = threading.Event()  # a cancelled future is done before its jobs have been cancelled
        self.future: Future[_Outcome] = portal.start_task_soon(self._work, work)

    async def _work(self, work: _Work) -> _Outcome:
        try:
            return await work(self._jobs)
        finally:
            self.over.set()

    def is_running(self) -> bool:
        return any(job.state is State.RUNNING for job in self._jobs)

    def answer(self, single: bool, check: bool) -> Result | dict[str, Result]:
        __tracebackhide__ = True
        try:
            results, why_not_passed = self.future.result()
        except ConfigError as mistake:
            raise mistake.with_traceback(None) from None  # it names the line that made the job
        if check and (error := why_not_passed()):
            raise error
        if check and results and all(result.state is State.SKIPPED for result in results.values()):
            pytest.skip(next(iter(results.values())).detail)
        return next(iter(results.values())) if single else results


async def _in_its_own_run(runner: Runner, jobs: list[Job], submitted: list[JobState]) -> _Outcome:
    async with runner:
        handles = await runner.submit_all(jobs)
        submitted += (handle._job for handle in handles)
    results = {handle.name: await handle for handle in handles}

    def why_not_passed() -> NotPassed | None:
        if all(result.state is State.PASSED for result in results.values()):
            return None
        run = Reader(str(runner.run_dir)).run
        return failure(run, run.jobs, results)

    return results, why_not_passed


async def _in_the_sessions_run(
    shared: SessionRun, jobs: list[Job], options: CallOptions, added: list[JobState]
) -> _Outcome:
    specs = shared.resolve([job.draft for job in jobs], Problems(), **options)
    names = [spec.name for spec in specs]
    added += await shared.add(specs, names, {})
    try:
        results = {name: await shared.result(job, name) for name, job in zip(names, added, strict=True)}
    finally:
        shared.cancel(added)
    return results, lambda: failure(shared.run, added, results)


class Harness:
    """Each call is a run of its own; or, with `--runjobs-allocation`, joins the session's.

    One job gives its `Result`; several give theirs by name.
    """

    def __init__(
        self,
        portal: anyio.from_thread.BlockingPortal,
        runs: Path,
        chosen: RunOptions,
        shared: SessionRun,
        clock: Clock,
    ) -> None:
        self._clock = clock
        self._portal = portal
        self._runs = runs
        self._chosen = chosen
        self._shared = shared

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
        call = self._start(jobs, options)
        try:
            with self._clock.waiting(call.is_running):
                while not call.over.wait(LOOK_EVERY):
                    self._clock.look()
            return call.answer(isinstance(jobs, Job), check)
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
        """The same as `run`. Cancelling the task cancels the jobs."""
        __tracebackhide__ = True
        call = self._start(jobs, options)
        try:
            with self._clock.waiting(call.is_running):
                while not await _until(call.over, 4 * LOOK_EVERY):
                    self._clock.look()
        except anyio.get_cancelled_exc_class():
            call.future.cancel()
            with anyio.CancelScope(shield=True):
                await _until(call.over)
            raise
        return call.answer(isinstance(jobs, Job), check)

    def _start(self, jobs: Job | Iterable[Job], options: CallOptions) -> _Call:
        __tracebackhide__ = True
        if isinstance(jobs, Job) and "matrix" in jobs.draft.layer:
            raise ConfigError(f"{jobs.name}: a matrix is many jobs, so put it in a list")
        if "allocation" in self._chosen and self._shared.can_take(options):
            return _Call(self._portal, partial(_in_the_sessions_run, self._shared, job_list(jobs), options))
        test = os.environ.get("PYTEST_CURRENT_TEST", "pytest").rsplit(" (", 1)[0]
        label = re.sub(r"[^A-Za-z0-9_]+", "-", test.rpartition("::")[2])[:48].strip("-")
        folder = self._runs / f"{naming.new_spec(test, '', (), (), Options()).id}-{label}"
        options.update(self._chosen)  # type: ignore[typeddict-item]
        options.setdefault("history", chosen_folder(None, str(self._runs)) or "none")
        given = options.get("name")
        options["name"] = f"{given} {test}" if given else test
        runner = Runner(run_dir=folder, **options)
        if not given:
            remembered_at(runner, str(self._runs.parent))
        return _Call(self._portal, partial(_in_its_own_run, runner, job_list(jobs)))


async def _until(event: threading.Event, most: float | None = None) -> bool:
    """With a limiter of its own, as any number of calls may be waiting."""
    return await anyio.to_thread.run_sync(
        event.wait, most, abandon_on_cancel=True, limiter=anyio.CapacityLimiter(1)
    )


@contextmanager
def open_harness(
    config: pytest.Config,
    by_name: Mapping[str, pytest.Item],
    together: Sequence[pytest.Item],
    clock: Clock,
    on_signal: Callable[[int], object],
) -> Iterator[tuple[Harness, MarkedTests]]:
    """While it is open, SIGTERM and SIGHUP interrupt pytest as Ctrl-C does. Leaving cancels what is left."""
    stopping = False
    runs, chosen = config.rootpath / RUNS, _chosen(config)
    shared = SessionRun(runs, chosen)

    def interrupt(number: int, frame: object) -> None:
        nonlocal stopping
        if not stopping:
            stopping = True
            on_signal(number)
            raise KeyboardInterrupt(signal_name(number))

    with ExitStack() as handlers:

        def handle(number: int, handler: Callable[[int, object], None]) -> None:
            if threading.current_thread() is threading.main_thread():
                handlers.callback(signal.signal, number, signal.signal(number, handler))

        for number in (signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(number) is signal.SIG_DFL:  # not under nohup, nor over the tests' own
                handle(number, interrupt)
        with anyio.from_thread.start_blocking_portal() as portal:
            try:
                yield (
                    Harness(portal, runs, chosen, shared, clock),
                    MarkedTests(portal, shared, clock, by_name, together),
                )
            finally:
                # Cancelling takes a few seconds at most, and another signal must not cut it short.
                stopping = True
                if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
                    handle(signal.SIGINT, interrupt)
                try:
                    portal.call(shared.close)
                finally:
                    portal.call(portal.stop, True)


def _chosen(config: pytest.Config) -> RunOptions:
    chosen = RunOptions()
    if site := config.getoption("runjobs_site"):
        path = config.invocation_params.dir / site  # a test may change the current folder
        chosen["site"] = path if path.is_file() and ("/" in site or path.suffix) else site
    if executor := config.getoption("runjobs_executor"):
        chosen["executor"] = executor
    if allocation := config.getoption("runjobs_allocation"):
        chosen["allocation"] = allocation
    if name := config.getoption("runjobs_name"):
        chosen["name"] = name
    return chosen
