"""Builds the state of a run from its events. The engine, `resume` and every report read that state."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import starmap
from types import MappingProxyType
from typing import Any, NamedTuple, TypeVar

from executors.journal.codec import NAMES
from executors.model import events as ev
from executors.model import layout
from executors.model.attempts import STOPS_WHEN_CONTINUED, NodeCapacity, Share
from executors.model.cases import BLAMES_FILE, JOINT, Case, counted
from executors.model.jobs import JobSpec, Plan
from executors.model.past import Change, NodeFinding
from executors.model.states import HARMLESS, LIVE, STATE_OF, Reason, State, Verdict

T = TypeVar("T")
_shared_verdict = lru_cache(maxsize=1000)(Verdict)


class _Details(NamedTuple):
    """Holds what `Judged` says beside the verdict. Most attempts have none, and share one empty object."""

    record: Mapping[str, str] = MappingProxyType({})
    evidence: tuple[str, ...] = ()
    failed_nodes: tuple[str, ...] = ()
    repeatable: bool = False
    cut_off: bool = False
    may_still_run: bool = False
    metrics: Mapping[str, float] = MappingProxyType({})
    doubted: bool = False
    outgrown: bool = False
    cases: Sequence[Case] = ()
    case_counts: Mapping[State, int] = MappingProxyType({})
    lacks_cases: bool = False


_NO_DETAILS = _Details()


@dataclass(slots=True, eq=False, repr=False)
class Attempt:
    """One try of a job. `verdict` is None while it is active."""

    _opened: ev.Submitting  # All attempts of one submission share this event.
    _index: int  # This is the attempt's place in the event's lists.
    serial: int  # The attempt's files are named after this number.
    scheduler_id: str | None = None
    nodes: tuple[str, ...] = ()
    started: float | None = None
    ended: float | None = None
    judged: float | None = None
    stop: Verdict | None = None  # If we stopped the attempt, this says why.
    verdict: Verdict | None = None
    rejudged: Verdict | None = None  # If the failure was later charged to the node, this was the verdict.
    is_odd: bool = False  # It had passed, until `spread` compared it with the other cells.
    details: _Details = _NO_DETAILS

    @property
    def record(self) -> Mapping[str, str]:
        return self.details.record

    @property
    def evidence(self) -> tuple[str, ...]:
        return self.details.evidence

    @property
    def failed_nodes(self) -> tuple[str, ...]:
        return self.details.failed_nodes

    @property
    def repeatable(self) -> bool:
        return self.details.repeatable

    @property
    def cut_off(self) -> bool:
        return self.details.cut_off

    @property
    def doubted(self) -> bool:
        """Says whether it failed on a suspect node, which gave the job a try on another."""
        return self.details.doubted

    @property
    def may_still_run(self) -> bool:
        return self.details.may_still_run

    @property
    def metrics(self) -> Mapping[str, float]:
        return self.details.metrics

    @property
    def cases(self) -> Sequence[Case]:
        return self.details.cases

    @property
    def plan(self) -> int:
        return self._opened.plans[self._index]

    @property
    def executor(self) -> str:
        return self._opened.executor

    @property
    def token(self) -> str:
        return self._opened.token

    @property
    def packed(self) -> bool:
        return self._opened.packed

    @property
    def avoided(self) -> bool:
        return self._opened.avoided

    @property
    def excluded(self) -> tuple[str, ...]:
        return tuple(self._opened.excluded)

    @property
    def elements(self) -> int:
        return 1 if self._opened.packed else len(self._opened.jobs)

    @property
    def submitted(self) -> float:
        """In a shared allocation, this is when the job began to wait for room."""
        return self._opened.ready_since[self._index] if self._opened.ready_since else self._opened.at

    @property
    def element(self) -> int | None:
        return self._index if self.elements > 1 else None

    @property
    def shares(self) -> tuple[Share, ...]:
        shares = self._opened.shares[self._index] if self._opened.shares else ()
        return tuple(Share(*each[:3], tuple(each[3]), *each[4:]) for each in shares)

    @property
    def state(self) -> State:
        if self.verdict:
            return self.verdict.state
        return State.PENDING if self.started is None else State.RUNNING


@dataclass(slots=True, eq=False, repr=False)
class JobState:
    """A job and its attempts. While it is live, `detail` says what it waits for."""

    number: int
    spec: JobSpec
    state: State = State.WAITING
    reason: Reason | None = None
    detail: str = ""
    attempts: tuple[Attempt, ...] = ()
    cancel: Verdict | None = None  # This is set once a cancel has been asked for.
    harmless: bool = False  # The job was skipped, and that leaves the exit code at 0.

    @property
    def name(self) -> str:
        return self.spec.name

    @property
    def final(self) -> bool:
        return self.state not in LIVE

    @property
    def is_replaced(self) -> bool:
        """Says whether it had `each_node: true`, and its cells now stand in its place in the reports."""
        return self.state is State.PASSED and bool(self.spec.generates and self.spec.generates.per_node)

    @property
    def last(self) -> Attempt | None:
        return self.attempts[-1] if self.attempts else None

    @property
    def needs_no_waiting(self) -> bool:
        """Whether a cancel of it has gone as far as it can."""
        return self.final or self.detail == STOPS_WHEN_CONTINUED

    @property
    def in_flight(self) -> bool:
        return bool(self.attempts) and self.attempts[-1].verdict is None

    @property
    def plan(self) -> Plan:
        """Returns the plan of the last attempt, or the job's first choice if there is none."""
        return self.spec.plans[self.attempts[-1].plan if self.attempts else 0]

    @property
    def returncode(self) -> int | None:
        return self.last.verdict.returncode if self.last and self.last.verdict else None

    @property
    def signal(self) -> int | None:
        return self.last.verdict.signal if self.last and self.last.verdict else None

    @property
    def metrics(self) -> Mapping[str, float]:
        return self.attempts[-1].metrics if self.attempts else {}

    @property
    def cases(self) -> Sequence[Case]:
        return self.attempts[-1].cases if self.attempts else ()

    @property
    def case_counts(self) -> Mapping[State, int]:
        return (self.attempts[-1].details if self.attempts else _NO_DETAILS).case_counts

    @property
    def case_prefix(self) -> str:
        """With this before it, a case's name is unique among those of all jobs."""
        return self.name + JOINT if (prefix := self.plan.case_prefix) is None else prefix

    @property
    def told_by_cases(self) -> bool:
        """Whether its cases are all there, and show why it ended as it did."""
        if not (self.final and self.cases) or self.attempts[-1].details.lacks_cases:
            return False
        has_failures = State.FAILED in self.case_counts
        return self.reason in ((Reason.RESULTS, Reason.EXIT_CODE) if has_failures else (None, Reason.BY_JOB))

    @property
    def blames_file(self) -> bool:
        """Whether a pytest job might pass if only its failed cases were run, and still fail as a whole.

        The job's own checks count only once its tests have passed, so they have not seen those that did.
        """
        plan = self.plan
        has_checks = plan.expect.reads_output or bool(plan.metrics or plan.compare)
        is_in_doubt = has_checks or self.returncode == BLAMES_FILE
        return plan.runs_pytest and self.state is State.FAILED and is_in_doubt

    def earlier_results(self) -> dict[str, list[State]]:
        """Tells how each case ended in the attempts before the last, unless a node was to blame."""
        found: dict[str, list[State]] = {}
        for attempt in self.attempts[:-1]:
            for case in () if attempt.rejudged else attempt.cases:
                if case.state is not State.SKIPPED:
                    found.setdefault(case.name, []).append(case.state)
        return found

    @property
    def flaky(self) -> bool:
        retried = len(self.attempts) > 1 and self.state is State.PASSED
        return retried and any(attempt.state is State.FAILED or attempt.rejudged for attempt in self.attempts)


class StoredAllocation:
    """A scheduler job that many jobs share. Its attempts are those that have its token."""

    def __init__(self, event: ev.AllocationRequested) -> None:
        self.token = event.token
        self.executor = event.executor
        self.job, self.plan = event.job, event.plan  # These name one of the jobs that it is for.
        self.excluded = tuple(event.excluded)
        self.on_nodes = tuple(event.on_nodes)
        self.agents = event.agents
        self.requested = event.at
        self.id: str | None = None
        self.started: float | None = None
        self.usable_since = event.at  # Once its agents have reported, this is when, by our clock.
        self.nodes: tuple[NodeCapacity, ...] = ()
        self.lost: dict[str, float] = {}  # For each node that died, this has when we found out.
        self.released: float | None = None


class Run:
    def __init__(self, folder: str, first: ev.RunStarted) -> None:
        self.folder = folder
        self.spec = first.spec
        self.started = first.at
        self.ended: float | None = None
        self.signal: int | None = None
        self.unwritten = ""  # What the runner could not write, such as a report. It is not in the journal.
        self.jobs: list[JobState] = []
        self.by_name: dict[str, JobState] = {}
        self.generated: dict[int, range] = {}  # This maps a job to the jobs that it added.
        self.generator: dict[int, int] = {}  # This maps a generated job to the one that added it.
        self._counts = dict.fromkeys(State, 0)  # A Counter is several times slower to change.
        self.notices: list[ev.Notice] = []
        self.changes: dict[int, Change] = {}  # The key is the job. It is filled when the run ends.
        self.case_changes: dict[int, dict[str, Change]] = {}  # Likewise, and then by the case's name.
        self.node_findings: Sequence[NodeFinding] = ()
        self.fingerprints: dict[str, str] = {}  # One is empty if the values changed during the run.
        self.cancelling: dict[tuple[str, int | None, str | None], ev.Abandoned] = {}
        self.submissions = 0
        self.allocations: dict[str, StoredAllocation] = {}  # The key is the token.
        self.adjustments: list[ev.Adjusted] = []
        self.failed_launches: dict[int, int] = {}  # It counts a job's launches in a row that never started.
        self.found: set[tuple[str, str]] = set()  # Generated jobs have matched these `--only` and `--tag`.
        self.passed_before = self.spec.passed_before
        self._dropped: Counter[int] = Counter()  # By job, so many dropped attempts have used up a serial.
        self._shared: dict[Any, Any] = {}  # Attempts share one copy of each index and list of nodes.

    @property
    def counts(self) -> Counter[State]:
        return Counter(self._counts)

    @property
    def shown(self) -> list[JobState]:
        """These are the jobs that `counts` counts."""
        return [job for job in self.jobs if not job.is_replaced]

    @property
    def live(self) -> int:
        return self._counts[State.WAITING] + self._counts[State.PENDING] + self._counts[State.RUNNING]

    @property
    def exit_code(self) -> int:
        """This is what the command exits with."""
        return self.verdict_code or (3 if self.unwritten else 0)

    @property
    def verdict_code(self) -> int:
        """Sums up the verdicts. Jobs that have not ended count as having none."""
        if self.signal:
            return 128 + self.signal
        return self._code_of_jobs() or (3 if self._why_untested() else 0)

    @property
    def untested(self) -> str:
        """Says why a run that has ended is not green, if no job is the cause."""
        return "" if self.ended is None or self.signal or self._code_of_jobs() else self._why_untested()

    @property
    def unmatched(self) -> list[tuple[str, str]]:
        """Lists each `--only` and `--tag` that matched no job, though all generators of jobs have passed."""
        sought: dict[tuple[str, str], bool] = {}
        for job in self.jobs:
            for choice in job.spec.generates.sought if job.spec.generates else ():
                sought[choice] = sought.get(choice, choice not in self.found) and job.state is State.PASSED
        return [choice for choice, missing in sought.items() if missing]

    def _why_untested(self) -> str:
        if self.spec.allow_empty:
            return ""
        if unmatched := self.unmatched:
            return "no job matches " + " or ".join(f"{flag} {value!r}" for flag, value in unmatched)
        if self.passed_before or any(job.state is State.PASSED and job.spec.is_test for job in self.jobs):
            return ""
        return "nothing was tested, as none of the chosen jobs ran and passed"

    def _code_of_jobs(self) -> int:
        states = {job.state for job in self.jobs if not (job.spec.allow_failure or job.harmless)}
        if State.FAILED in states:
            return 1
        return 0 if states <= {State.PASSED} else 3

    def files(self, job: JobState, attempt: Attempt) -> str:
        """Returns the local path of an attempt's files, less the ending: `.out` or `.err`."""
        return f"{self.folder}/{layout.job_files(job.number, job.spec.name, attempt.serial)}"

    def with_generated(self, jobs: Iterable[JobState]) -> Iterator[JobState]:
        """Yields each job, followed by those that it has generated, theirs, and so on."""
        for job in jobs:
            yield job
            if numbers := self.generated.get(job.number):
                yield from self.with_generated(self.jobs[number] for number in numbers)

    def groups(self, names: Iterable[str]) -> Iterable[list[JobState]]:
        """Groups the jobs of a `needs` list. A matrix's cells and the jobs that they add are one group."""
        groups: dict[str, list[JobState]] = {}
        for job in map(self.by_name.__getitem__, names):
            groups.setdefault(job.spec.written_name, []).extend(self.with_generated([job]))
        return groups.values()

    def apply(self, event: ev.Event) -> None:
        if handler := _HANDLERS.get(type(event)):
            handler(self, event)

    def _move(self, job: JobState, state: State, detail: str = "") -> None:
        counts = self._counts
        counts[job.state] -= 1
        counts[state] += 1
        job.state = state
        job.detail = detail

    def _resumed(self, event: ev.Resumed) -> None:
        self.ended = self.signal = None
        self.changes, self.case_changes, self.node_findings = {}, {}, ()

    def _jobs_added(self, event: ev.JobsAdded) -> None:
        self._add(event.jobs)

    def _add(self, specs: Sequence[JobSpec]) -> None:
        for spec in specs:
            self.by_name[spec.name] = job = JobState(len(self.jobs), spec)
            self.jobs.append(job)
        self._counts[State.WAITING] += len(specs)

    def _submitting(self, event: ev.Submitting) -> None:
        self.submissions += event.token not in self.allocations
        for index, number in enumerate(event.jobs):
            job = self.jobs[number]
            serial = len(job.attempts) + self._dropped.get(number, 0) + 1
            job.attempts += (Attempt(event, self._share(index), serial),)
            self._move(job, State.PENDING)

    def _allocation_requested(self, event: ev.AllocationRequested) -> None:
        self.submissions += 1
        self.allocations[event.token] = StoredAllocation(event)

    def _allocation_queued(self, event: ev.AllocationQueued) -> None:
        self.allocations[event.token].id = event.id

    def _allocation_started(self, event: ev.AllocationStarted) -> None:
        stored = self.allocations[event.token]
        stored.started, stored.usable_since = event.started, event.at
        stored.nodes = tuple(
            node._replace(gpus=tuple(node.gpus)) for node in starmap(NodeCapacity, event.nodes)
        )

    def _node_lost(self, event: ev.NodeLost) -> None:
        self.allocations[event.token].lost[event.node] = event.at

    def _allocation_released(self, event: ev.AllocationReleased) -> None:
        stored = self.allocations[event.token]
        stored.released = event.at

    def _queued(self, event: ev.Queued) -> None:
        for number, scheduler_id in zip(event.jobs, event.ids, strict=True):
            self.jobs[number].attempts[-1].scheduler_id = scheduler_id

    def _waiting(self, event: ev.Waiting) -> None:
        for number in event.jobs:
            job = self.jobs[number]
            self._move(job, State(event.state) if event.state else job.state, event.why)

    def _returned(self, event: ev.Returned) -> None:
        for number in event.jobs:
            job = self.jobs[number]
            job.attempts = job.attempts[:-1]
            if event.claimed:
                self._dropped[number] += 1
                if (count := self.failed_launches.pop(number, 0)) or event.failed_launch:
                    self.failed_launches[number] = count + 1 if event.failed_launch else 0
            self._move(job, State.WAITING, event.why)

    def _started(self, event: ev.Started) -> None:
        job = self.jobs[event.job]
        attempt = job.attempts[-1]
        attempt.started = event.started
        attempt.nodes = self._share(tuple(event.nodes))
        attempt.scheduler_id = event.id or attempt.scheduler_id
        self._move(job, State.RUNNING)

    def _stopping(self, event: ev.Stopping) -> None:
        verdict = Verdict(event.reason, event.detail)
        for number in event.jobs:
            self.jobs[number].attempts[-1].stop = verdict
        if verdict.state is State.CANCELLED:  # Format 1 has no other record of a cancel.
            self._cancel_requested(event)

    def _cancel_requested(self, event: ev.CancelRequested | ev.Stopping) -> None:
        verdict = Verdict(event.reason, event.detail)
        for number in event.jobs:
            self.jobs[number].cancel = self.jobs[number].cancel or verdict

    def _adjusted(self, event: ev.Adjusted) -> None:
        self.adjustments.append(event)

    def _share(self, value: T) -> T:
        shared: T = self._shared.setdefault(value, value)
        return shared

    def _judged(self, event: ev.Judged) -> None:
        job = self.jobs[event.job]
        attempt = job.attempts[-1]
        attempt.verdict = _shared_verdict(event.reason, event.detail, event.returncode, event.signal)
        attempt.ended, attempt.judged = event.ended, event.at
        attempt.nodes = tuple(event.nodes) or attempt.nodes
        if event.reason or event.record or event.metrics:
            told, at_fault = tuple(event.evidence), tuple(event.failed_nodes)
            attempt.details = _Details(
                event.record, told, at_fault, event.repeatable, event.cut_off, event.adrift, event.metrics
            )
        if event.cases:
            attempt.details = attempt.details._replace(
                cases=event.cases, case_counts=counted(event.cases), lacks_cases=event.lacks_cases
            )
        if event.grown:
            attempt.details, plans = attempt.details._replace(outgrown=True), list(job.spec.plans)
            plans[attempt.plan] = plans[attempt.plan]._replace(request=event.grown)
            job.spec = job.spec._replace(plans=tuple(plans))
        self.failed_launches.pop(event.job, None)
        self._move(job, State.WAITING, event.detail)
        self.found.update(event.found)
        self.passed_before |= event.passed_before
        if event.generated:
            numbers = range(len(self.jobs), len(self.jobs) + len(event.generated))
            self._add(event.generated)
            self.generated[job.number] = numbers  # This comes second, as pytest's thread may be reading it.
            for number in numbers:
                self.generator[number] = job.number
                self.jobs[number].cancel = job.cancel  # The cancel came too late for the job itself.

    def _rejudged(self, event: ev.Rejudged) -> None:
        attempt = self.jobs[event.job].attempts[event.attempt]
        assert attempt.verdict
        if event.reason is not Reason.NODE_FAIL:
            attempt.verdict = attempt.verdict._replace(reason=event.reason, detail=event.detail)
            attempt.is_odd = True
            return
        attempt.details = attempt.details._replace(
            failed_nodes=attempt.nodes if len(attempt.nodes) == 1 else (), doubted=event.only_doubted
        )
        if not event.only_doubted:
            attempt.rejudged = attempt.verdict
            attempt.verdict = attempt.verdict._replace(reason=Reason.NODE_FAIL, detail=event.detail)

    def _retrying(self, event: ev.Retrying) -> None:
        self.jobs[event.job].detail = event.why

    def _finished(self, event: ev.Finished) -> None:
        job = self.jobs[event.job]
        job.reason, job.harmless = event.reason, event.harmless or event.reason in HARMLESS
        self._move(job, STATE_OF[event.reason], event.detail)
        self._counts[State.PASSED] -= job.is_replaced

    def _reopened(self, event: ev.Reopened) -> None:
        job = self.jobs[event.job]
        job.reason, job.harmless = None, False
        state = State.WAITING
        if (last := job.last) and last.verdict and last.verdict.reason is Reason.UNREACHABLE:
            if last.may_still_run:
                last.verdict = last.ended = last.judged = None
                last.details = _NO_DETAILS
                state = last.state
            else:
                job.attempts = job.attempts[:-1]
                self._dropped[job.number] += 1
        self._move(job, state)

    def _abandoned(self, event: ev.Abandoned) -> None:
        self.cancelling[event.token, event.element, event.id] = event

    def _cleared(self, event: ev.Cleared) -> None:
        self.cancelling.pop((event.token, event.element, event.id), None)

    def _notice(self, event: ev.Notice) -> None:
        self.notices.append(event)

    def _compared(self, event: ev.Compared) -> None:
        self.changes = {change.job: change for change in event.changes}
        self.node_findings = event.nodes
        for change in event.cases:
            self.case_changes.setdefault(change.job, {})[change.case] = change

    def _fingerprinted(self, event: ev.Fingerprinted) -> None:
        for glob, mark in event.fingerprints.items():
            self.fingerprints[glob] = mark if self.fingerprints.get(glob, mark) == mark else ""

    def _run_ended(self, event: ev.RunEnded) -> None:
        self.ended = event.at
        self.signal = event.signal


# Each event is applied by the method that has its name in the journal, such as `_jobs_added`.
_HANDLERS: dict[type, Callable[[Run, Any], None]] = {
    kind: getattr(Run, f"_{name}") for kind, name in NAMES.items() if kind is not ev.RunStarted
}
