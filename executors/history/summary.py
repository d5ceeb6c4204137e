"""Defines what history keeps of one run, and how that is stored.

A summary is made of rows, one for each job. It holds them by column, so that thousands are read in a moment.
"""

import json
import math
from array import array
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache
from types import MappingProxyType
from typing import Any, NamedTuple

from executors.model.configuration import Configuration
from executors.model.past import Quarantine
from executors.model.states import State

FORMAT = 2

# A job's result is one letter. FELL_BACK says that it could not start here, and went to its next executor.
PASSED, FAILED, DEAD, CANCELLED, SKIPPED, HARMLESS, FELL_BACK = "pfdcshb"
CHARGED = "n"  # This marks an attempt that failed on a node which its run found to be at fault.
STATES = {
    PASSED: State.PASSED,
    FAILED: State.FAILED,
    DEAD: State.DEAD,
    CANCELLED: State.CANCELLED,
    SKIPPED: State.SKIPPED,
    HARMLESS: State.SKIPPED,
    FELL_BACK: State.DEAD,
}

Nodes = tuple[str, ...]
Figures = Mapping[str, Mapping[int, float]]  # by metric, and then by the job's position

_NONE: Mapping[Any, Any] = MappingProxyType({})
_text = str.__str__  # This gives a text back, and raises TypeError for anything else.
_FIGURES = ("metrics", "baselines", "levels")


class TooNew(Exception):
    """Only a newer runjobs can read the summary."""


class Line(NamedTuple):
    """The runs of one line make a baseline together."""

    branch: str = ""  # empty for the default branch, and outside git
    changed: bool = False  # whether the checkout had uncommitted changes


class Row(NamedTuple):
    """One job's result in one run."""

    name: str
    result: str
    milliseconds: int = -1  # of the attempt that passed or failed
    limit: int = 0  # its `time`, in seconds
    nodes: Nodes = ()
    retried: Sequence[tuple[str, Nodes]] = ()  # earlier attempts; of a job, those that failed or were charged
    metrics: Mapping[str, float] = _NONE
    # These are the recent and the fixed levels that it was held to. They outlast the passes that made them.
    baselines: Mapping[str, float] = _NONE
    levels: Mapping[str, float] = _NONE
    definition: int = 0  # a checksum of what it ran; 0 if that is not known


class Summary(NamedTuple):
    """The jobs that a run had in one configuration. The fields from `jobs` to `levels` hold their rows."""

    id: str
    configuration: Configuration
    started: float
    commit: str = ""
    jobs: Mapping[str, int] = _NONE  # each job's position in the columns, in order
    results: str = ""
    milliseconds: Sequence[int] = ()
    limits: Sequence[int] = ()
    ran_on: Sequence[int] = ()  # positions in `nodes`
    nodes: Sequence[Nodes] = ((),)
    retried: Mapping[int, Sequence[tuple[str, int]]] = _NONE
    metrics: Figures = _NONE
    baselines: Figures = _NONE
    levels: Figures = _NONE
    accepted: bool = False  # It is no run: these jobs' metrics were accepted as their new level.
    quarantines: Sequence[Quarantine] = ()
    branch: str = ""
    changes: str | None = None  # a checksum of the uncommitted ones; empty for none, and None if unknown
    last_failure: float = 0  # when
    file_checksum: str = ""  # of the job file, which git may not track
    doubtful: bool = False  # It may be from another configuration, so its passes prove nothing.
    definitions: Sequence[int] = ()  # a further column of the rows; empty in a summary that has none
    has_cases: bool = False  # They are the rows of a second summary, which `Store.cases_of` gives.
    told_by_cases: Sequence[int] = ()  # the positions of the jobs whose cases tell their whole result
    # These two are not stored. One that was read has its file, and any other has its cases at hand.
    file: str = ""
    cases: "Summary | None" = None

    @property
    def revision(self) -> str:
        """This is the same for runs of the same code, and empty if the code is not known."""
        is_known = self.commit and self.changes is not None
        return f"{self.commit} {self.changes} {self.file_checksum}" if is_known else ""

    def row(self, name: str) -> Row:
        at = self.jobs[name]
        retried = [(letter, self.nodes[nodes]) for letter, nodes in self.retried.get(at, ())]
        figures = (
            {metric: values[at] for metric, values in getattr(self, kind).items() if at in values}
            for kind in _FIGURES
        )
        nodes = self.nodes[self.ran_on[at]]
        dense = self.results[at], self.milliseconds[at], self.limits[at], nodes
        return Row._make((name, *dense, retried, *figures, self.definition(name)))

    def definition(self, name: str) -> int:
        return self.definitions[self.jobs[name]] if self.definitions else 0

    def with_rows(self, rows: Iterable[Row]) -> "Summary":
        """Gives the same run with these rows in place of its own. There may be a million, so none is kept."""
        jobs: dict[str, int] = {}
        lists: dict[Nodes, int] = {(): 0}
        results, milliseconds, limits, ran_on, definitions = [], [], [], [], []
        sparse: dict[str, Any] = {kind: {} for kind in ("retried", *_FIGURES)}
        for position, row in enumerate(rows):
            jobs[row.name] = position
            results.append(row.result)
            milliseconds.append(row.milliseconds)
            limits.append(row.limit)
            definitions.append(row.definition)
            ran_on.append(lists.setdefault(row.nodes, len(lists)))
            for letter, nodes in row.retried:
                tried = letter, lists.setdefault(nodes, len(lists))
                sparse["retried"].setdefault(position, []).append(tried)
            for kind in _FIGURES if row.metrics or row.baselines or row.levels else ():
                for metric, value in getattr(row, kind).items():
                    sparse[kind].setdefault(metric, {})[position] = value
        dense = self._replace(jobs=jobs, results="".join(results), milliseconds=milliseconds, limits=limits)
        return dense._replace(ran_on=ran_on, definitions=definitions, nodes=list(lists), **sparse)


def encode(summary: Summary) -> bytes:
    fields: dict[str, Any] = {"format": FORMAT, **summary._asdict(), "retried": dict(summary.retried)}
    fields |= fields.pop("configuration")._asdict() | {"jobs": list(summary.jobs)}
    del fields["file"], fields["cases"]
    for name in _FIGURES:
        fields[name] = {metric: [list(each), list(each.values())] for metric, each in fields[name].items()}
    return (json.dumps(fields, separators=(",", ":"), default=list) + "\n").encode()


def decode(data: bytes) -> Summary:
    """Raises TooNew or ValueError. Whatever it gives is safe to compute with.

    A field that the file lacks keeps its default, which is all that format 1 needs.
    """
    try:
        fields = json.loads(data)
        if fields["format"] > FORMAT:
            raise TooNew
        configuration = Configuration(**_read(fields, Configuration._fields))
        summary = Summary(configuration=configuration, **_read(fields, Summary._fields[:-2]))
    except (LookupError, TypeError, AttributeError, OverflowError, RecursionError) as error:
        raise ValueError(repr(error)) from error
    jobs, lists = range(len(fields.get("jobs", ()))), range(len(summary.nodes))
    columns = (summary.jobs, summary.results, summary.milliseconds, summary.limits, summary.ran_on)
    _check(all(len(column) == len(jobs) for column in columns) and set(summary.results) <= STATES.keys())
    _check(max(summary.ran_on, default=0) in lists and len(summary.definitions) in (0, len(jobs)))
    for job, tries in summary.retried.items():
        _check(job in jobs and all(nodes in lists for _, nodes in tries))
    for name in _FIGURES:
        _check(all(max(values, default=-1) < len(jobs) for values in getattr(summary, name).values()))
    return summary


def _read(fields: Mapping[str, Any], names: Iterable[str]) -> dict[str, Any]:
    return {name: _READERS.get(name, _text)(fields[name]) for name in names if name in fields}


@lru_cache(maxsize=8)
def _positions(names: tuple[str, ...]) -> dict[str, int]:
    """Runs that have the same jobs share one table of their names."""
    return {_text(name): position for position, name in enumerate(names)}


def _figures(written: dict[str, Any]) -> Figures:
    found = {}
    for metric, (positions, values) in written.items():
        _check(all(map(math.isfinite, values)))
        found[metric] = dict(zip(array("I", positions), values, strict=True))
    return found


def _moment(value: float) -> float:
    _check(0 <= value < 1e11)
    return value


def _check(holds: bool) -> None:
    if not holds:
        raise ValueError("a field is wrong")


# Each of these checks a stored field and converts it. All other fields are text.
_READERS: dict[str, Callable[[Any], object]] = {
    **dict.fromkeys(("site", "changes"), lambda value: None if value is None else _text(value)),
    **dict.fromkeys(("milliseconds", "limits"), lambda column: array("q", column)),
    **dict.fromkeys(("started", "last_failure"), _moment),
    **dict.fromkeys(("accepted", "doubtful", "has_cases"), bool),
    **dict.fromkeys(_FIGURES, _figures),
    "variables": lambda texts: tuple(map(_text, texts)),
    "jobs": lambda names: _positions(tuple(names)),
    **dict.fromkeys(("ran_on", "definitions", "told_by_cases"), lambda column: array("I", column)),
    "nodes": lambda lists: [tuple(map(_text, each)) for each in lists],
    "retried": lambda by_job: {
        int(job): [(_text(letter), int(nodes)) for letter, nodes in tries] for job, tries in by_job.items()
    },
    "quarantines": lambda found: [
        Quarantine(_text(scheduler), _text(node), _moment(until), max(int(offences), 0))
        for scheduler, node, until, offences in found
    ],
}
