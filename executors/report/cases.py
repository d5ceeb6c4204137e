"""Gives what several reports say of a job's cases, so that they all agree."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from executors.journal.replay import JobState, Run
from executors.model.cases import STATES, Case
from executors.model.past import Change, Label
from executors.model.states import State
from executors.model.words import plural
from executors.report.text import printable, shorten

_MOST_EXPLAINED, _MOST_NAMED = 10, 100  # of one job's failed cases


class Marked(NamedTuple):
    """A case, with what the job's earlier attempts and history add to it."""

    case: Case
    flaky: bool  # It has both passed and failed in this run.
    change: Change | None

    @property
    def marks(self) -> list[str]:
        found = self.change and self.change.label.value, self.flaky and Label.FLAKY.value
        return [mark for mark in dict.fromkeys(found) if mark]


def marked(run: Run, job: JobState) -> Iterator[Marked]:
    earlier, changes = job.earlier_results() if job.cases else {}, run.case_changes.get(job.number, {})
    for case in job.cases:
        flaky = case.name in earlier and {case.state, *earlier[case.name]} >= {State.PASSED, State.FAILED}
        yield Marked(case, flaky, changes.get(case.name))


def counted(jobs: Iterable[JobState]) -> Counter[State]:
    counts = Counter[State]()
    for job in jobs:
        if own := job.case_counts:
            counts.update(own)
    return counts


def tally(counts: Mapping[State, int]) -> str:
    """Gives `12 cases: 11 passed, 1 failed`, or nothing."""
    parts = [f"{counts[state]} {state}" for state in STATES if state in counts]
    return f"{plural(sum(counts.values()), 'case')}: {', '.join(parts)}" if parts else ""


def flaky_names(run: Run) -> list[str]:
    retried = (job for job in run.jobs if len(job.attempts) > 1)
    return [job.case_prefix + each.case.name for job in retried for each in marked(run, job) if each.flaky]


def detail_lines(case: Case) -> list[str]:
    return (
        [printable(line.rstrip("\r").expandtabs()) for line in case.detail.split("\n")] if case.detail else []
    )


def headline(case: Case) -> str:
    return shorten(case.detail.partition("\n")[0].strip(), 300)


def failures(run: Run, job: JobState, most: int) -> Iterator[str]:
    """Names the job's failed cases. The first few get both ends of their detail, in `most` lines."""
    failed = (each for each in marked(run, job) if each.case.state is State.FAILED)
    for number, each in zip(range(_MOST_NAMED), failed, strict=False):
        title = f"  failed case {shorten(each.case.name, 300)}" + "".join(f" ({mark})" for mark in each.marks)
        if number >= _MOST_EXPLAINED or most < 3:
            yield f"{title}: {headline(each.case)}".removesuffix(": ")
            continue
        if len(lines := detail_lines(each.case)) > most:
            lines = [*lines[: most // 3], "[...]", *lines[most // 3 + 1 - most :]]
        yield from (title, *(f"  | {shorten(line, 300)}".rstrip() for line in lines))
    if (more := job.case_counts.get(State.FAILED, 0) - _MOST_NAMED) > 0:
        yield f"  {plural(more, 'more case')} failed. --json lists all."
