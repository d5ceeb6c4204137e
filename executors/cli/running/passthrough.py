"""Shows the output of the job of `exec`, byte for byte, and a few lines of our own on stderr."""

import os
import select
import signal
from collections.abc import Iterator
from contextlib import suppress
from shlex import quote

from executors.cli.common.terminal import complain
from executors.cli.running.feeding import Feeding, has_input
from executors.cli.running.one_attempt import OneAttempt
from executors.journal.replay import Attempt, JobState, Run
from executors.model import events as ev
from executors.model.evidence import STACKS
from executors.model.states import STATE_OF, Reason, State
from executors.model.words import duration
from executors.report import clues, facts
from executors.report.display import FIRST_HEARTBEAT, SLOWEST_HEARTBEAT
from executors.report.outlet import Background
from executors.report.summary import nearby
from executors.report.tails import STREAMS
from executors.runner.driver import Driver

TIMED_OUT, NO_VERDICT = 124, 125
_SHORT_WAIT = 5.0  # A wait in the queue gets a line only after this long.


class Passthrough:
    def __init__(self, driver: Driver) -> None:
        self._driver = driver
        self._run = driver.run
        self._lines: list[str] = []
        self._unread = 0  # attempts that have started, and whose output is not all shown
        self._mid_line = False  # the job's stderr has not ended its line
        self._broken: dict[int, OSError] = {}  # by file descriptor
        self._said_waiting: float | None = None
        self._patience = _SHORT_WAIT
        self._stdout = OneAttempt(self._write)
        self._latest = 0  # the serial number of the last attempt that has output

    def on_event(self, event: ev.Event) -> None:
        match event:
            case ev.Started():
                self._unread += 1
                self._said_waiting, self._patience = None, _SHORT_WAIT
            case ev.Retrying(_, number, _, why):
                last = self._run.jobs[number].last
                if last and (verdict := last.verdict):
                    why = f"{facts.outcome(STATE_OF[verdict.reason], verdict.reason, verdict.detail)}; {why}"
                self._lines.append(why)
            case ev.Notice(_, text):
                self._lines.append(text)

    async def feed(self) -> None:
        """Passes our stdin on, until it is cancelled."""
        if has_input():
            await Feeding(self._driver).run()

    def output(self, attempt: Attempt, stream_name: str, data: bytes) -> None:
        """Empty data ends the attempt."""
        assert Background.current
        if stream_name == "stderr":
            self._to_stderr(data)
        elif attempt.serial >= self._latest:  # An attempt that we had lost sight of may come back.
            self._latest = attempt.serial
            log = self._run.files(self._run.jobs[0], attempt) + STREAMS["stdout"]
            Background.current.put(lambda: self._stdout.add(log, data), len(data) + 1)
        if not data:
            self._unread -= 1
            self._flush()

    def _to_stderr(self, data: bytes) -> None:
        assert Background.current
        self._mid_line = not data.endswith(b"\n")
        Background.current.put(lambda: self._write(2, data), len(data))

    def tick(self, now: float) -> None:
        if any(isinstance(error, BrokenPipeError) for error in list(self._broken.values())):
            self._driver.interrupt(signal.SIGPIPE)
        [job] = self._run.jobs
        if job.state in (State.WAITING, State.PENDING):
            self._said_waiting = self._said_waiting or now
            if now - self._said_waiting >= self._patience:
                self._said_waiting = now
                self._patience = min(max(self._patience * 2, FIRST_HEARTBEAT), SLOWEST_HEARTBEAT)
                self._lines.append(_waiting(job, now))
        # A line about an attempt's end comes after its output.
        if not self._unread or job.state is State.RUNNING:
            self._flush()

    def close(self) -> None:
        run, [job] = self._run, self._run.jobs
        if job.state in (State.PASSED, State.FAILED, State.SKIPPED):
            assert Background.current
            Background.current.put(self._stdout.close, 1)
        if unconfirmed := [each.id or each.token for each in run.cancelling.values()]:
            self._lines.append(f"may still be in the scheduler's queue: {facts.some(unconfirmed)}")
        if job.last and job.state is not State.PASSED:
            self._lines += _evidence(run, job, job.last)
        if job.state is not State.PASSED and run.signal != signal.SIGPIPE:
            more = f"; see `runjobs why --run-dir {quote(nearby(run.folder))}`" * (not run.signal)
            self._lines.append(facts.outcome(job.state, job.reason, job.detail) + more)
        self._flush()

    def exit_code(self) -> int:
        run, [job] = self._run, self._run.jobs
        # Our reader may leave when the job has already ended.
        if run.signal and (run.signal != signal.SIGPIPE or job.state is State.CANCELLED):
            return 128 + run.signal
        if job.reason in (Reason.TIMEOUT, Reason.SILENCE):
            return TIMED_OUT
        if job.state is State.FAILED:
            return job.returncode or 1
        if job.state is not State.PASSED and job.reason is not Reason.BY_JOB:
            return NO_VERDICT
        # A job that passed, but whose output or report was lost, must not look like a success.
        lost = any(not isinstance(error, BrokenPipeError) for error in self._broken.values())
        return job.returncode or (NO_VERDICT if lost or run.unwritten or self._stdout.is_wrong else 0)

    def _flush(self) -> None:
        if self._lines and self._mid_line:
            self._to_stderr(b"\n")
        for line in self._lines:
            complain(line)
        self._lines = []

    def _write(self, fd: int, data: bytes) -> None:
        """Runs in the output's thread. When the reader has left, `tick` stops the job, as SIGPIPE would."""
        rest = memoryview(data)
        while rest and fd not in self._broken:
            try:
                rest = rest[os.write(fd, rest) :]
            except BlockingIOError:
                select.select([], [fd], [])
            except OSError as error:
                self._broken[fd] = error
                if not isinstance(error, BrokenPipeError):
                    with suppress(OSError):
                        text = f"runjobs: cannot write the output ({error.strerror}); `runjobs logs` has it\n"
                        os.write(2, text.encode())


def _evidence(run: Run, job: JobState, attempt: Attempt) -> Iterator[str]:
    """Adds what the job's own output does not show: its stacks, and where its artifacts are."""
    stacks = (clue for clue in clues.clues(run, job, attempt, {}, searched=0) if clue.path.endswith(STACKS))
    for heading, lines, path in (*stacks, *clues.kept(run, job, attempt)):
        yield f"{heading}, {nearby(path)}"
        yield from (f"| {line}" for line in lines)


def _waiting(job: JobState, now: float) -> str:
    text = "waiting"
    if job.in_flight and (last := job.last):
        known = f" as {last.scheduler_id}" if last.scheduler_id else ""
        text = f"queued on {last.executor}{known} for {duration(int(facts.waited(last, now)))}"
    return f"{text}: {job.detail}" if job.detail else text
