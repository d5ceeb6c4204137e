"""Prints a job's stdout to stdout and its stderr to stderr, byte for byte.
With -f it takes several jobs, or all; each line then begins with its job's name.

examples:
  runjobs logs build
  runjobs logs -f 'test[ranks=4,compiler=gcc]'
  runjobs logs -f build 'test*'
"""

import argparse
import os

import anyio

from executors.cli.common import choosing, flags
from executors.cli.common.flags import flag
from executors.cli.common.terminal import complain
from executors.journal.lock import has_writer
from executors.journal.reader import Reader
from executors.journal.replay import JobState, Run
from executors.model.errors import RunjobsError, Unreachable
from executors.model.words import plural
from executors.report.facts import outcome
from executors.report.follow import Follower
from executors.report.tails import STREAMS
from executors.runner.connections import Connections
from executors.runner.outputs import Output

_EVERY = 0.3
FLAGS = (
    flag("jobs JOB", "with -f, any number (default: all)", nargs="*"),
    flags.either(
        flag("-f --follow", "go on printing until the job has ended"),
        flag("--attempt N", "which attempt, from 1 (default: the last)", type=int),
    ),
    flags.RUN,
)


def main(args: argparse.Namespace) -> int:
    if not args.follow and len(args.jobs) > 1:
        raise RunjobsError("name one job; with -f, any number")
    reader = choosing.reader(args)
    jobs = choosing.jobs(reader.run, args.jobs) if args.follow else [choosing.one_job(reader.run, *args.jobs)]
    if args.attempt is not None and not 1 <= args.attempt <= len(jobs[0].attempts):
        raise RunjobsError(f"{jobs[0].name} has {plural(len(jobs[0].attempts), 'attempt')}")
    try:
        anyio.run(_show, reader, jobs, args.attempt, args.follow)
    except BrokenPipeError:
        return 0
    except OSError as error:
        raise RunjobsError(f"cannot write the output: {error.strerror}") from error
    for job in jobs:
        if all(attempt.started is None for attempt in job.attempts):
            complain(f"{job.name} has not run: it is {outcome(job.state, job.reason, job.detail)}")
    return 0


class _Log:
    """Prints one job's output, from one attempt on. If it is `named`, each line begins with its name."""

    def __init__(self, run: Run, job: JobState, attempt: int | None, named: bool) -> None:
        self.job = job
        self._run = run
        self._index = (attempt or len(job.attempts) or 1) - 1
        self._output: Output | None = None
        self._lines = {stream: Follower() for stream in STREAMS if named}

    def executors(self, follow: bool) -> set[str]:
        """Names those whose hosts have to be asked. The logs of an attempt with a verdict are here."""
        if follow and not self.job.final:
            return {plan.executor for plan in self.job.spec.plans}
        attempts = self.job.attempts[self._index :][:1]
        return {each.executor for each in attempts if each.verdict is None or each.may_still_run}

    async def copy(self, connections: Connections, follow: bool) -> None:
        """Prints what is new."""
        while self._index < len(self.job.attempts):
            attempt = self.job.attempts[self._index]
            if self._output is None or self._output.attempt is not attempt:
                self._output = Output(self._run, self.job, attempt)
            if attempt.started is not None or attempt.verdict or not self._lines:
                async for stream, data in self._output.more(connections):
                    self._print(stream, data)
            if not follow or self._index + 1 == len(self.job.attempts):
                return
            self.end_lines()
            self._index += 1
            complain(f"attempt {self._index + 1} of {self.job.name}:")

    def end_lines(self) -> None:
        for stream in self._lines:
            self._print(stream, b"")

    def _print(self, stream: str, data: bytes) -> None:
        if self._lines:
            data = "".join(f"{line}\n" for line in self._lines[stream].feed(self.job, stream, data)).encode()
        while data:
            data = data[os.write(1 if stream == "stdout" else 2, data) :]


async def _show(reader: Reader, jobs: list[JobState], attempt: int | None, follow: bool) -> None:
    """With no jobs it takes all, also those that are added meanwhile."""
    run, known = reader.run, len(reader.run.jobs)
    logs = [_Log(run, job, attempt, named=len(jobs) != 1) for job in jobs or run.jobs]
    names = {name for log in logs for name in log.executors(follow)}
    async with Connections(run.spec.executors) as connections:
        await connections.log_in(spec for spec in run.spec.executors if spec.name in names)
        while True:
            runner_alive = follow and has_writer(run.folder)
            reader.catch_up()
            if not jobs:
                logs += (_Log(run, job, 1, named=True) for job in run.jobs[known:])
                known = len(run.jobs)
            try:
                for log in logs:
                    await log.copy(connections, follow)
                    if log.job.final or not runner_alive:
                        log.end_lines()
            except Unreachable as error:
                if error.permanent or not runner_alive:
                    raise
                await anyio.sleep(5)
                continue
            logs = [log for log in logs if not log.job.final]
            if not (logs and runner_alive):
                break
            await anyio.sleep(_EVERY)
    if follow and logs:
        complain("the run's runner is gone; go on with `runjobs resume`")
