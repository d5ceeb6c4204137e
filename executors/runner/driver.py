"""A run that is open for writing: its lock, its journal, and the engine at work on it."""

import os
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from random import Random
from signal import SIGTERM
from typing import Self

import anyio

from executors.core.run import EXIT_AFTER_SIGNAL
from executors.history.recall import Recall
from executors.journal.lock import RunLock, take_requests
from executors.journal.reader import RUNS, Reader
from executors.journal.replay import Run
from executors.journal.writer import JournalFile
from executors.model import events as ev
from executors.model import layout
from executors.model.errors import StorageError, Unreachable
from executors.model.generated import Generated
from executors.model.jobs import JobSpec, RunSpec
from executors.model.states import Reason, Verdict
from executors.model.words import signal_name
from executors.report.files import writer
from executors.runner.connections import Connections
from executors.runner.preload import load_the_rest
from executors.runtime.engine import Engine
from executors.runtime.recorder import Recorder
from executors.schedulers import TYPES

BY_COMMAND = Verdict(Reason.USER, "cancelled with `runjobs cancel`")
_LOOK_FOR_REQUESTS = 0.5
_SHORT_RUN = 0.5  # such a run does not pay for loading what it will not need
_ASK_SCHEDULER_WITHIN = 1.0  # whether a SIGTERM is its own


class OpenJournal:
    """Holds a run's lock and journal. Its makers raise StorageError, or RunBusy for a second writer."""

    def __init__(self, lock: RunLock, journal: JournalFile, run: Run) -> None:
        self.lock = lock
        self.journal = journal
        self.run = run

    @classmethod
    def create(cls, spec: RunSpec, folder: str) -> Self:
        _make_folder(folder)
        with _locked(folder) as lock:
            with suppress(OSError), open(os.path.join(folder, layout.JOURNAL), "rb") as earlier:
                if earlier.readline().endswith(b"\n"):  # with less than a line, nothing was submitted
                    raise StorageError(
                        f"{folder} already holds a run; choose another folder, or use `runjobs resume`"
                    )
            first = ev.RunStarted(time.time(), spec)
            journal = JournalFile(folder)
            journal.append(first)
            return cls(lock, journal, Run(folder, first))

    @classmethod
    def reopen(cls, reader: Reader) -> Self:
        with _locked(reader.run.folder) as lock:
            run = reader.catch_up()
            return cls(lock, JournalFile(run.folder, reader.size), run)

    def close(self) -> None:
        try:
            self.journal.close()
        finally:
            self.lock.release()


class Driver:
    """Made inside the loop. `drive` must follow, and gives the journal back whatever happens."""

    def __init__(self, journal: OpenJournal, *, only_cancel: bool = False) -> None:
        self.run = journal.run
        self.log = Recorder(journal.run, journal.journal, time.time)
        self.connections = Connections(journal.run.spec.executors)
        self.signal: int | None = None
        self._journal = journal
        self._enclosing = next((spec.name for spec in self.run.spec.executors if spec.current), None)
        self._terminated = anyio.Event()
        for kind, _ in self.run.spec.reports:
            writer(kind)  # loaded now, so that the reports are written even if the installation goes
        self._history = Recall(journal.run)
        self.engine = Engine(
            self.log,
            self.connections.executor,
            self.connections.here,
            Random(),
            generate=self._generate,
            past=self._history,
            only_cancel=only_cancel,
        )

    def _generate(self, job: JobSpec, data: bytes) -> Generated:
        from executors.config.jobs.generated import generate  # most runs never need it

        return generate(self.run.spec, job, data, TYPES)

    def take_over(self) -> None:
        """Carries on from an earlier runner, whose last cancel requests still count."""
        self.log.emit(ev.Resumed(time.time()))
        self.engine.take_over()
        self._serve_requests()

    def interrupt(self, signal: int) -> None:
        if self.signal is None and self.run.ended is None:
            self.signal = signal
            if signal == SIGTERM and self._enclosing:
                self._terminated.set()
            else:
                self.engine.stop(_stopped_by(signal), EXIT_AFTER_SIGNAL)

    async def _stop_when_terminated(self, enclosing: str) -> None:
        """Under `allocation: current`, a SIGTERM may come from the scheduler, and not from the user."""
        await self._terminated.wait()
        verdict = None
        with anyio.move_on_after(_ASK_SCHEDULER_WITHIN), suppress(Unreachable):
            verdict = await self.connections.executor(enclosing).why_enclosing_job_ends()
        self.engine.stop(verdict or _stopped_by(SIGTERM), EXIT_AFTER_SIGNAL - _ASK_SCHEDULER_WITHIN)

    def cancel(self, jobs: Sequence[int] | None) -> None:
        if jobs is None:
            self.engine.stop(BY_COMMAND)
        else:
            self.engine.cancel((self.run.jobs[n] for n in jobs if 0 <= n < len(self.run.jobs)), BY_COMMAND)

    async def drive(self) -> None:
        """Afterwards `log.failure` says if the journal could not be written."""
        try:
            async with self.connections, anyio.create_task_group() as tasks:
                tasks.start_soon(self._keep_house)
                tasks.start_soon(self._load_the_rest)
                if self._enclosing:
                    tasks.start_soon(self._stop_when_terminated, self._enclosing)
                await self.engine.run()
                tasks.cancel_scope.cancel()
            if not self.run.live:
                if not self.log.failure:
                    self._history.conclude(self.log.emit, self.engine.quarantines())
                self.log.emit(ev.RunEnded(time.time(), self.signal))
        finally:
            try:
                self._journal.close()
            except StorageError as error:
                self.log.failure = self.log.failure or error
            if self.log.failure:
                self.run.unwritten = "the journal"

    async def _load_the_rest(self) -> None:
        await anyio.sleep(_SHORT_RUN)
        load_the_rest(self.run.spec)

    async def _keep_house(self) -> None:
        while True:
            await anyio.sleep(_LOOK_FOR_REQUESTS)
            self._journal.lock.beat()
            await self.log.commit(sync=False)  # notices a folder that was removed while nothing happened
            self._serve_requests()

    def _serve_requests(self) -> None:
        for jobs in take_requests(self.run.folder):
            self.cancel(jobs)


def _stopped_by(signal: int) -> Verdict:
    return Verdict(Reason.USER, f"the run was stopped by {signal_name(signal)}")


def discard(folder: str) -> None:
    """Removes a run that never had a job, so that it does not pass for the latest. Other files stay."""
    with suppress(OSError):
        for name in (layout.JOURNAL, layout.LOCK):
            os.unlink(os.path.join(folder, name))
        os.rmdir(os.path.join(folder, layout.REQUESTS))
        os.rmdir(folder)


@contextmanager
def _locked(folder: str) -> Iterator[RunLock]:
    """The lock is kept, unless the block fails."""
    with ExitStack() as stack:
        lock = RunLock(folder)
        stack.callback(lock.release)
        yield lock
        stack.pop_all()


def _make_folder(folder: str) -> None:
    parent = os.path.dirname(folder)
    new_parent = os.path.basename(parent) == RUNS and not os.path.exists(parent)
    try:
        # Made now, because NFS would remember for a minute that it was missing.
        os.makedirs(os.path.join(folder, layout.REQUESTS), exist_ok=True)
        if new_parent:
            with open(os.path.join(parent, ".gitignore"), "w") as stream:
                stream.write("*\n")
    except OSError as error:
        raise StorageError(f"cannot make the run's folder {folder}: {error.strerror}") from error
