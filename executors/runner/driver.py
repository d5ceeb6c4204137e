"""Opens a run and drives it to its end. The command, the library and the pytest plugin all do so here.

driver = Driver.create(spec, folder)    or Driver.reopen(reader), for a run that had another runner
driver.engine.add(jobs)                 or driver.take_over()
driver.engine.close()                   when no more jobs will come
await driver.drive()
"""

import math
import os
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from functools import partial
from random import Random
from signal import SIGALRM, SIGTERM
from typing import Self

import anyio

from executors.core.run import EXIT_AFTER_SIGNAL
from executors.history.recall import Recall
from executors.journal.lock import RunLock, take_requests
from executors.journal.reader import RUNS, Reader
from executors.journal.replay import Run
from executors.journal.writer import JournalFile
from executors.model import enclosing, layout
from executors.model import events as ev
from executors.model.errors import ConfigError, StorageError, Unreachable
from executors.model.generated import Generated
from executors.model.jobs import JobSpec, RunSpec
from executors.model.states import Reason, Verdict
from executors.model.submissions import Refused
from executors.model.words import signal_name
from executors.runner.connections import Connections
from executors.runner.preload import load_the_rest
from executors.runner.reporting import write_last_reports
from executors.runtime.engine import Engine
from executors.runtime.recorder import Recorder
from executors.schedulers import TYPES

_BY_COMMAND = Verdict(Reason.USER, "cancelled with `runjobs cancel`")
_LOOK_FOR_REQUESTS = 0.5
_FINISH_SUBMITS_WITHIN = 10.0  # After that, the next runner finds the job by its token.
_SHORT_RUN = 5.0  # Such a run does not pay for loading what it will not need.
_ASK_SCHEDULER_WITHIN = 1.0  # The question is whether a SIGTERM is the scheduler's own.


class Driver:
    """Holds a run's lock, journal, logins and engine until `drive` ends. It is made inside the event loop."""

    def __init__(self, lock: RunLock, journal: JournalFile, run: Run, only_cancel: bool = False) -> None:
        self.run = run
        self.lock = lock
        self.log = Recorder(run, journal, time.time)
        self.connections = Connections(run.spec.executors)
        self.signal: int | None = None
        self._journal = journal
        self._enclosing = next((e.name for e in run.spec.executors if e.name == enclosing.EXECUTOR), None)
        self._terminated, self._releasing = anyio.Event(), anyio.Event()
        self.released = False  # The run was left to another runner.
        self._history = Recall(run)
        if run.spec.history and not only_cancel:
            self.log.listeners.append(partial(self._history.note_environment, self.log.emit))
        self.engine = Engine(
            self.log,
            self.connections.executor,
            self.connections.here,
            Random(),
            generate=self._generate,
            past=self._history,
            only_cancel=only_cancel,
        )

    @classmethod
    def create(cls, spec: RunSpec, folder: str) -> Self:
        """Raises StorageError, or RunBusy if the folder has another runner."""
        _make_folder(folder)
        with ExitStack() as on_error:
            on_error.callback((lock := RunLock(folder)).release)
            with suppress(OSError), open(os.path.join(folder, layout.JOURNAL), "rb") as earlier:
                if earlier.readline().endswith(b"\n"):  # With less than a line, nothing was submitted.
                    raise StorageError(
                        f"{folder} already holds a run; choose another folder, or use `runjobs resume`"
                    )
            journal = JournalFile(folder)
            journal.append(first := ev.RunStarted(time.time(), spec))
            driver = cls(lock, journal, Run(folder, first))
            on_error.pop_all()
            return driver

    @classmethod
    def reopen(cls, reader: Reader, only_cancel: bool = False) -> Self:
        """Raises the same errors as `create`."""
        with ExitStack() as on_error:
            on_error.callback((lock := RunLock(reader.run.folder)).release)
            run = reader.catch_up()
            driver = cls(lock, JournalFile(run.folder, reader.size), run, only_cancel)
            on_error.pop_all()
            return driver

    def _generate(self, job: JobSpec, data: bytes) -> Generated:
        from executors.config.jobs.generated import generate  # Most runs never need it.

        return generate(self.run.spec, job, data, TYPES)

    async def log_in(self, jobs: Sequence[JobSpec] = ()) -> None:
        """Comes before the display and the first job, so a password may take as long as it takes.

        Raises ConfigError if these jobs name an allocation that cannot be used.
        """

        async def keep_lock() -> None:
            while True:
                await anyio.sleep(1)
                self.lock.beat()

        try:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(keep_lock)
                await self.connections.log_in(self.run.spec.executors)
                if any(spec.current for spec in self.run.spec.executors):
                    await self._check_allocations(jobs)
                tasks.cancel_scope.cancel()
        except BaseException as error:
            self.close()
            self.discard_if_empty()
            await self.connections.close()
            raise error.exceptions[0] if isinstance(error, BaseExceptionGroup) else error from None

    async def _check_allocations(self, jobs: Sequence[JobSpec]) -> None:
        plans = (job.plans[0] for job in jobs if not job.unsupported)
        held = {
            (plan.executor, spec.job): None for plan in plans if (spec := plan.allocation) and spec.current
        }
        for executor, id in held:
            with suppress(Unreachable):  # The run itself waits for an outage to pass.
                if isinstance(found := await self.connections.executor(executor).enter(id), Refused):
                    raise ConfigError(f"allocation: {found.message}")

    def take_over(self) -> None:
        """Carries on from an earlier runner, whose last cancel requests still count."""
        self.log.emit(ev.Resumed(time.time()))
        self.engine.take_over()
        self._serve_requests()

    def release(self) -> None:
        """Has `drive` return soon, with the jobs left as they are for another runner."""
        self._releasing.set()

    async def _stop_when_released(self, driving: anyio.CancelScope) -> None:
        await self._releasing.wait()
        with anyio.move_on_after(_FINISH_SUBMITS_WITHIN):
            await self.engine.stop_submitting()
        self.released = True
        driving.cancel()

    def interrupt(self, signal: int) -> None:
        if self.signal is None and self.run.ended is None:
            self.signal = signal
            if signal in (SIGTERM, SIGALRM) and self._enclosing:
                self._terminated.set()
            else:
                self.engine.stop(_stopped_by(signal), EXIT_AFTER_SIGNAL)

    async def _stop_when_terminated(self, executor: str) -> None:
        """Under `allocation: current`, a SIGTERM may come from the scheduler. Flux sends SIGALRM."""
        await self._terminated.wait()
        verdict = None
        with anyio.move_on_after(_ASK_SCHEDULER_WITHIN), suppress(Unreachable):
            verdict = await self.connections.executor(executor).why_enclosing_job_ends()
        self.engine.stop(
            verdict or _stopped_by(self.signal or SIGTERM), EXIT_AFTER_SIGNAL - _ASK_SCHEDULER_WITHIN
        )

    async def clean_up(self, jobs: Sequence[int] | None = None, verdict: Verdict = _BY_COMMAND) -> None:
        """Cancels the jobs with these numbers, or all, of a run that was reopened for that purpose."""
        self.take_over()
        self._cancel(jobs, verdict)
        self.engine.close()
        await self.drive()

    async def drive(self) -> None:
        """Closes the run whatever happens. `log.failure` then says if the journal could not be written."""
        try:
            async with self.connections, anyio.create_task_group() as tasks:
                tasks.start_soon(self._keep_house)
                tasks.start_soon(self._stop_when_released, tasks.cancel_scope)
                if self._enclosing:
                    tasks.start_soon(self._stop_when_terminated, self._enclosing)
                await self.engine.run()
                await self._write_ctest_reports()
                tasks.cancel_scope.cancel()
            if not (self.run.live or self.released):
                if not self.log.failure:
                    self._history.conclude(self.log.emit, self.engine.quarantines())
                self.log.emit(ev.RunEnded(time.time(), self.signal))
        finally:
            self.close()

    async def _write_ctest_reports(self) -> None:
        """As under ctest, a run that is stopped by a signal has none."""
        if not (self.run.live or self.signal) and any(job.spec.entry for job in self.run.jobs):
            from executors.runtime.ctest_reports import write_all

            here, executor = self.connections.here, self.connections.executor
            for failure in await write_all(self.run, here, lambda name: executor(name).transport):
                self.log.emit(ev.Notice(time.time(), failure))
                self.run.unwritten = "a report"

    def close(self) -> None:
        """Gives up the journal and the lock. Jobs that have not ended are left to the next runner."""
        try:
            self._journal.close()
        except StorageError as error:
            self.log.failure = self.log.failure or error
        finally:
            self.lock.release()
        if self.log.failure:
            self.run.unwritten = "the journal"

    def conclude(self) -> None:
        """Writes the reports of a library's run, whose caller finds what went wrong in `log.failure`."""
        self.discard_if_empty()
        for failure in write_last_reports(self.run, self.run.spec.reports):
            self.log.failure = self.log.failure or StorageError(failure)

    def discard_if_empty(self) -> None:
        """Removes a run that never had a job, so that it does not pass for the latest. Other files stay."""
        if not self.run.jobs:
            with suppress(OSError):
                for name in (layout.JOURNAL, layout.LOCK):
                    os.unlink(os.path.join(self.run.folder, name))
                os.rmdir(os.path.join(self.run.folder, layout.REQUESTS))
                os.rmdir(self.run.folder)

    async def _keep_house(self) -> None:
        load_at = anyio.current_time() + _SHORT_RUN
        while True:
            await anyio.sleep(_LOOK_FOR_REQUESTS)
            if anyio.current_time() > load_at:
                load_the_rest(self.run.spec)
                load_at = math.inf
            self.lock.beat()
            await self.log.commit(sync=False)  # This notices a folder that was removed in a quiet time.
            self._serve_requests()

    def _serve_requests(self) -> None:
        cancels, release = take_requests(self.run.folder)
        for jobs in cancels:
            self._cancel(jobs, _BY_COMMAND)
        if release:
            self.release()

    def _cancel(self, jobs: Sequence[int] | None, verdict: Verdict) -> None:
        if jobs is None:
            self.engine.stop(verdict)
        else:
            self.engine.cancel((self.run.jobs[n] for n in jobs if 0 <= n < len(self.run.jobs)), verdict)


def _stopped_by(signal: int) -> Verdict:
    return Verdict(Reason.USER, f"the run was stopped by {signal_name(signal)}")


def _make_folder(folder: str) -> None:
    parent = os.path.dirname(folder)
    new_parent = os.path.basename(parent) == RUNS and not os.path.exists(parent)
    try:
        # It is made now, because NFS would remember for a minute that it was missing.
        os.makedirs(os.path.join(folder, layout.REQUESTS), exist_ok=True)
        if new_parent:
            with open(os.path.join(parent, ".gitignore"), "w") as stream:
                stream.write("*\n")
    except OSError as error:
        raise StorageError(f"cannot make the run's folder {folder}: {error.strerror}") from error
