"""What history keeps of one run. It is stored by column, so that thousands of jobs are read in a moment."""

import json
import math
from array import array
from collections.abc import Collection, Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple

from executors.journal.replay import Attempt, JobState, Run
from executors.model.configuration import Configuration, Configurations, of_run
from executors.model.past import Baseline, Quarantine
from executors.model.states import Reason, State

FORMAT = 2

# A job's result is one letter. FELL_BACK says that it could not start here, and went to its next executor.
PASSED, FAILED, DEAD, CANCELLED, SKIPPED, HARMLESS, FELL_BACK = "pfdcshb"
CHARGED = "n"  # only of an attempt: it failed, and the run found its node to be at fault
STATES = {
    PASSED: State.PASSED,
    FAILED: State.FAILED,
    DEAD: State.DEAD,
    CANCELLED: State.CANCELLED,
    SKIPPED: State.SKIPPED,
    HARMLESS: State.SKIPPED,
    FELL_BACK: State.DEAD,
}
_LETTERS = {state: letter for letter, state in STATES.items() if letter not in (HARMLESS, FELL_BACK)}

Nodes = tuple[str, ...]
Figures = Mapping[str, Mapping[int, float]]  # by metric, and then by the job's position


_NONE: Mapping[Any, Any] = MappingProxyType({})
_COLUMNS, _FIGURES = ("milliseconds", "limits", "ran_on"), ("metrics", "baselines", "levels")
# What a summary of format 1 lacks. With no executor, its configuration is not known.
_SINCE_FORMAT_1: Mapping[str, Any] = {
    **dict.fromkeys(("path", "executor", "build", "branch", "file_checksum"), ""),
    "variables": [],
    "levels": {},
    "changes": None,
    "last_failure": 0,
    "doubtful": False,
}


class TooNew(Exception):
    """Only a newer runjobs can read it."""


class Line(NamedTuple):
    """The runs that make a baseline together."""

    branch: str = ""  # empty for the default branch, and outside git
    changed: bool = False  # the checkout had uncommitted changes


class Summary(NamedTuple):
    """Of the jobs that a run had in one configuration."""

    id: str
    configuration: Configuration
    started: float
    commit: str = ""
    jobs: Mapping[str, int] = _NONE  # each job's position in the columns, in order
    results: str = ""
    milliseconds: Sequence[int] = ()  # of the attempt that passed or failed; otherwise -1
    limits: Sequence[int] = ()  # `time`, in seconds; 0 for none
    ran_on: Sequence[int] = ()  # positions in `nodes`
    nodes: Sequence[Nodes] = ((),)
    # By job, the attempts before its result that failed or were charged to their nodes: letter and nodes.
    retried: Mapping[int, Sequence[tuple[str, int]]] = _NONE
    metrics: Figures = _NONE
    # The recent and the fixed levels that the jobs were held to, which so outlast the passes that made them.
    baselines: Figures = _NONE
    levels: Figures = _NONE
    accepted: bool = False  # it is no run: these jobs' metrics were accepted as their new level
    quarantines: Sequence[Quarantine] = ()
    branch: str = ""
    changes: str | None = None  # a checksum of the uncommitted ones; empty for none, and None if unknown
    last_failure: float = 0  # when
    file_checksum: str = ""  # of the job file, which git may not track
    doubtful: bool = False  # it may be from another configuration, so its passes prove nothing

    @property
    def line(self) -> Line:
        return Line(self.branch, bool(self.changes))

    @property
    def revision(self) -> str:
        """Is the same for runs of the same code. Empty if that is not known."""
        is_known = self.commit and self.changes is not None
        return f"{self.commit} {self.changes} {self.file_checksum}" if is_known else ""

    def as_doubtful(self) -> "Summary":
        return self._replace(doubtful=True)

    def positions(self, letter: str) -> Iterator[int]:
        position = -1
        while (position := self.results.find(letter, position + 1)) >= 0:
            yield position


Baselines = Mapping[tuple[Configuration, str], Mapping[str, Baseline]]  # by job, and then by metric


def summarize(run: Run, baselines: Baselines = _NONE, changes: str | None = None) -> list[Summary]:
    """One for each configuration among the run's jobs. `baselines` are those that they were held to."""
    configurations = Configurations(run.spec)
    groups: dict[Configuration, list[tuple[JobState, Sequence[Configuration]]]] = {}
    for job in run.jobs:
        generator = run.jobs[run.generator[job.number]].spec if job.number in run.generator else None
        choices = configurations.each(job.spec, generator)
        for each in dict.fromkeys(choices[: job.last.plan + 1 if job.last else 1]):
            groups.setdefault(each, []).append((job, choices))
    spec = run.spec
    checksum = spec.origin.file_checksum if spec.origin else ""
    empty = Summary(
        spec.id,
        of_run(spec),
        run.started,
        spec.commit,
        branch=spec.branch,
        changes=changes,
        file_checksum=checksum,
    )
    return [_with_jobs(empty._replace(configuration=each), jobs, baselines) for each, jobs in groups.items()]


def _with_jobs(
    summary: Summary, jobs: Sequence[tuple[JobState, Sequence[Configuration]]], baselines: Baselines
) -> Summary:
    lists: dict[Nodes, int] = {(): 0}
    results, milliseconds, limits, ran_on = [], [], [], []
    retried: dict[int, list[tuple[str, int]]] = {}
    metrics: dict[str, dict[int, float]] = {}
    recent: dict[str, dict[int, float]] = {}
    fixed: dict[str, dict[int, float]] = {}
    last_failure = 0.0
    for position, (job, choices) in enumerate(jobs):
        result = HARMLESS if job.harmless else _LETTERS.get(job.state, CANCELLED)
        if job.last and choices[job.last.plan] != summary.configuration:
            result = FELL_BACK
        last = job.last if result in (PASSED, FAILED) else None
        results.append(result)
        milliseconds.append(_milliseconds(last))
        limits.append(math.ceil(job.plan.request.time or 0))
        ran_on.append(lists.setdefault(last.nodes, len(lists)) if last else 0)
        for attempt in job.attempts[:-1] if last else job.attempts:
            if choices[attempt.plan] != summary.configuration:
                continue
            if attempt.rejudged or (attempt.state is State.FAILED and not _needed_more_memory(job, attempt)):
                tried = CHARGED if attempt.rejudged else FAILED, lists.setdefault(attempt.nodes, len(lists))
                retried.setdefault(position, []).append(tried)
        for metric, value in last.metrics.items() if last else ():
            metrics.setdefault(metric, {})[position] = value
        for metric, level in baselines.get((summary.configuration, job.name), _NONE).items():
            recent.setdefault(metric, {})[position] = level.recent
            fixed.setdefault(metric, {})[position] = level.fixed
        if last and result == FAILED:
            last_failure = max(last_failure, last.judged or 0)
    return summary._replace(
        jobs={job.name: position for position, (job, _) in enumerate(jobs)},
        results="".join(results),
        milliseconds=milliseconds,
        limits=limits,
        ran_on=ran_on,
        nodes=list(lists),
        retried=retried,
        metrics=metrics,
        baselines=recent,
        levels=fixed,
        last_failure=last_failure,
    )


def with_only(summary: Summary, names: Collection[str]) -> Summary:
    """Without its other jobs."""
    jobs = {name: new for new, name in enumerate(name for name in summary.jobs if name in names)}
    moved = {summary.jobs[name]: new for name, new in jobs.items()}

    def kept(by_job: Mapping[int, Any]) -> dict[int, Any]:
        return {moved[old]: value for old, value in by_job.items() if old in moved}

    fields: dict[str, Any] = {name: [getattr(summary, name)[old] for old in moved] for name in _COLUMNS}
    for name in _FIGURES:
        fields[name] = {metric: kept(each) for metric, each in getattr(summary, name).items()}
    results = "".join(summary.results[old] for old in moved)
    return summary._replace(jobs=jobs, results=results, retried=kept(summary.retried), **fields)


def _needed_more_memory(job: JobState, attempt: Attempt) -> bool:
    """Climbing a `memory` list is no sign of a flaky job."""
    ran_out = attempt.verdict and attempt.verdict.reason is Reason.OUT_OF_MEMORY
    return bool(ran_out and job.spec.plans[attempt.plan].more_memory)


def _milliseconds(attempt: Attempt | None) -> int:
    if attempt is None or attempt.started is None or attempt.ended is None:
        return -1
    return max(round((attempt.ended - attempt.started) * 1000), 0)


def encode(summary: Summary) -> str:
    fields: dict[str, Any] = {"format": FORMAT, **summary._asdict()}
    fields |= fields.pop("configuration")._asdict()
    for name in ("jobs", *_COLUMNS):
        fields[name] = list(fields[name])
    fields["retried"] = dict(summary.retried)
    for name in _FIGURES:
        fields[name] = {metric: [list(each), list(each.values())] for metric, each in fields[name].items()}
    return json.dumps(fields, separators=(",", ":")) + "\n"


class Decoder:
    """Runs that have the same jobs share one table of their names."""

    def __init__(self) -> None:
        self._tables: dict[int, tuple[list[str], dict[str, int]]] = {}  # the last of each length

    def decode(self, data: bytes) -> Summary:
        """Raises TooNew, or ValueError. Whatever it gives is safe to compute with."""
        try:
            return self._decode(json.loads(data))
        except (LookupError, TypeError, AttributeError, OverflowError, RecursionError) as error:
            raise ValueError(repr(error)) from error

    def _decode(self, fields: dict[str, Any]) -> Summary:
        if fields["format"] > FORMAT:
            raise TooNew
        if fields["format"] == 1:
            fields |= _SINCE_FORMAT_1
        count = len(fields["jobs"])
        summary = Summary(
            _text(fields["id"]),
            Configuration(
                _text(fields["name"]),
                None if fields["site"] is None else _text(fields["site"]),
                _text(fields["path"]),
                tuple(map(_text, fields["variables"])),
                _text(fields["executor"]),
                _text(fields["build"]),
            ),
            _moment(fields["started"]),
            _text(fields["commit"]),
            self._table(fields["jobs"]),
            _text(fields["results"]),
            array("q", fields["milliseconds"]),
            array("q", fields["limits"]),
            array("I", fields["ran_on"]),
            [tuple(map(_text, each)) for each in fields["nodes"]],
            {
                int(job): [(_text(letter), int(nodes)) for letter, nodes in tries]
                for job, tries in fields["retried"].items()
            },
            _figures(fields["metrics"], count),
            _figures(fields["baselines"], count),
            _figures(fields["levels"], count),
            bool(fields["accepted"]),
            [
                Quarantine(_text(scheduler), _text(node), _moment(until), max(int(offences), 0))
                for scheduler, node, until, offences in fields["quarantines"]
            ],
            _text(fields["branch"]),
            None if fields["changes"] is None else _text(fields["changes"]),
            _moment(fields["last_failure"]),
            _text(fields["file_checksum"]),
            bool(fields["doubtful"]),
        )
        columns = (summary.jobs, summary.results, summary.milliseconds, summary.limits, summary.ran_on)
        _check(all(len(column) == count for column in columns) and set(summary.results) <= STATES.keys())
        _check(max(summary.ran_on, default=0) < len(summary.nodes))
        for job, tries in summary.retried.items():
            _check(0 <= job < count and all(0 <= nodes < len(summary.nodes) for _, nodes in tries))
        return summary

    def _table(self, names: list[str]) -> dict[str, int]:
        known = self._tables.get(len(names))
        if known is None or known[0] != names:
            _check(set(map(type, names)) <= {str})
            known = self._tables[len(names)] = names, dict(zip(names, range(len(names)), strict=True))
        return known[1]


def _figures(written: dict[str, Any], count: int) -> Figures:
    found = {}
    for metric, (positions, values) in written.items():
        _check(max(array("I", positions), default=-1) < count and all(map(math.isfinite, values)))
        found[metric] = dict(zip(positions, values, strict=True))
    return found


def _text(value: object) -> str:
    if not isinstance(value, str):
        raise ValueError("expected text")
    return value


def _moment(value: float) -> float:
    _check(0 <= value < 1e11)
    return value


def _check(holds: bool) -> None:
    if not holds:
        raise ValueError("its fields do not agree")
