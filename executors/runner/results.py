"""Makes what the library hands out: snapshots of a job, which later events do not change."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path

from executors.journal import replay
from executors.model import events as ev
from executors.model.states import Reason, State, Verdict
from executors.report.artifacts import artifacts
from executors.report.cases import marked


@dataclass(frozen=True, slots=True)
class Attempt:
    """One try of a job. `record` holds the scheduler's own fields."""

    executor: str
    scheduler_id: str | None
    nodes: tuple[str, ...]
    state: State
    reason: Reason | None
    detail: str
    returncode: int | None
    signal: int | None
    submitted: datetime | None
    started: datetime | None
    ended: datetime | None
    stdout: Path
    stderr: Path
    record: Mapping[str, str]

    @property
    def artifacts(self) -> tuple[Path, ...]:
        """The files that were kept with it, as they are found now."""
        return tuple(map(Path, artifacts(str(self.stdout).removesuffix(".out"))))


@dataclass(frozen=True, slots=True)
class Case:
    """One test within a job that has `results`. `state` is passed, failed or skipped."""

    name: str
    state: State
    seconds: float
    detail: str
    flaky: bool
    history: str | None  # the label, once the run has ended


@dataclass(frozen=True, slots=True)
class Result:
    """How a job ended. Code, signal and logs are its last attempt's, and None if it had none."""

    name: str
    state: State
    reason: Reason | None
    detail: str
    returncode: int | None
    signal: int | None
    stdout: Path | None
    stderr: Path | None
    flaky: bool
    attempts: tuple[Attempt, ...]
    metrics: Mapping[str, float] = field(default_factory=dict)
    history: str | None = None  # the label, once the run has ended
    cases: tuple[Case, ...] = field(default=(), repr=False)

    @property
    def artifacts(self) -> tuple[Path, ...]:
        return self.attempts[-1].artifacts if self.attempts else ()


class Results(dict[str, Result]):
    """Each job's `Result` by name, and the exit code that the command would have given."""

    exit_code: int


@dataclass(frozen=True, slots=True)
class Event:
    """A job has changed its state or its reason to wait. A notice about the whole run has no job or state."""

    time: datetime
    job: str | None
    state: State | None
    reason: Reason | None
    detail: str


def events_of(run: replay.Run, event: ev.Event) -> list[Event]:
    """Turns an event of the journal, which has just been applied to the run, into the library's."""
    if isinstance(event, ev.Notice):
        return [Event(_moment(event.at), None, None, None, event.text)]
    numbers: Sequence[int] = ()
    if isinstance(event, ev.Queued | ev.Waiting | ev.Returned):
        numbers = event.jobs
    elif isinstance(event, ev.Started | ev.Retrying | ev.Finished | ev.Reopened):
        numbers = [event.job]
    jobs = (run.jobs[number] for number in numbers)
    return [Event(_moment(event.at), job.name, job.state, job.reason, job.detail) for job in jobs]


def attempts_of(run: replay.Run, job: replay.JobState) -> tuple[Attempt, ...]:
    return tuple(_attempt(each, run.files(job, each)) for each in job.attempts)


def result_of(run: replay.Run, job: replay.JobState) -> Result:
    attempts = attempts_of(run, job)
    out, err = (attempts[-1].stdout, attempts[-1].stderr) if attempts else (None, None)
    change = run.changes.get(job.number)
    return Result(
        job.name,
        job.state,
        job.reason,
        job.detail,
        job.returncode,
        job.signal,
        out,
        err,
        job.flaky,
        attempts,
        dict(job.metrics),
        change and change.label,
        tuple(Case(*case, flaky, own and own.label) for case, flaky, own in marked(run, job)),
    )


def result_with_generated(run: replay.Run, job: replay.JobState) -> Result:
    """A job that has added others has passed only if they have."""
    result = result_of(run, job)
    if job.state is State.PASSED and job.spec.generates:
        jobs = list(run.with_generated([job]))
        for cause in not_passed(jobs) or all_skipped(jobs):
            detail = f"{cause.name}: {cause.detail}"
            return replace(result, state=cause.state, reason=cause.reason, detail=detail)
    return result


def not_passed(jobs: Iterable[replay.JobState]) -> list[replay.JobState]:
    """Lists the jobs that count against a pass. As in the command's exit code, a failure comes first."""
    found = (job for job in jobs if not (job.state is State.PASSED or job.spec.allow_failure or job.harmless))
    return sorted(found, key=lambda job: (job.state is not State.FAILED, job.state is State.SKIPPED))


def all_skipped(jobs: Sequence[replay.JobState]) -> list[replay.JobState]:
    """Lists the skipped jobs, if the others only prepared for them, as a build or a listing of tests does."""
    needed = {name for job in jobs for name in job.spec.needs}
    if any(job.state is not State.SKIPPED and job.spec.is_test and job.name not in needed for job in jobs):
        return []
    return [job for job in jobs if job.state is State.SKIPPED]


def _attempt(attempt: replay.Attempt, files: str) -> Attempt:
    submitted, started, ended = (
        None if at is None else _moment(at) for at in (attempt.submitted, attempt.started, attempt.ended)
    )
    return Attempt(
        attempt.executor,
        attempt.scheduler_id,
        attempt.nodes,
        attempt.state,
        *(attempt.verdict or Verdict(None)),
        submitted,
        started,
        ended,
        Path(f"{files}.out"),
        Path(f"{files}.err"),
        dict(attempt.record),
    )


def _moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)
