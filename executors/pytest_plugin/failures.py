"""Raises the exception, with its message, for a test whose jobs did not pass."""

from collections.abc import Iterable, Iterator
from shlex import join

import pytest

from executors.journal.replay import JobState, Run
from executors.model.states import State
from executors.pytest_plugin import JobFailed, SiteFault
from executors.report.clues import as_lines, clues
from executors.report.facts import mistake, outcome, some
from executors.report.tails import tails
from executors.report.text import inert
from executors.runner.results import Result, all_skipped, not_passed

_MOST_JOBS = 10
_LINES, _SIZE = 30, 4000


def raise_unless_passed(run: Run, among: Iterable[JobState], results: dict[str, Result]) -> None:
    """The jobs that these have added count too."""
    __tracebackhide__ = True
    among = list(run.with_generated(among))
    if not (jobs := not_passed(among)):
        if skipped := all_skipped(among):
            pytest.skip(skipped[0].detail)
        if among and all(job.spec.generates for job in among):
            pytest.skip(f"{among[0].name} added no job to run")
        return
    lines = [line for job in jobs[:_MOST_JOBS] for line in _describe(run, job)]
    if rest := [job.name for job in jobs[_MOST_JOBS:]]:
        lines.append(f"Also not passed: {some(rest)}")
    lines.append("For the evidence: " + join(["runjobs", "why", "--run-dir", run.folder]))
    text = "\n".join(map(inert, lines))
    if jobs[0].state is State.FAILED:
        raise JobFailed(text, results)
    heading = "the site's fault, not the test's" if jobs[0].state is State.DEAD else "no verdict"
    if cause := mistake(jobs[0]):
        heading = f"no verdict, and another try will not help ({cause})"
    raise SiteFault(f"{heading}: {text}", results)


def _describe(run: Run, job: JobState) -> Iterator[str]:
    yield f"{job.name}: {outcome(job.state, job.reason, job.detail)}"
    if not job.last:
        return
    ends = tails(run, job, job.last, _LINES, _SIZE)
    yield from (f"  {line}" for line in as_lines(clues(run, job, job.last, ends)))
    for stream, tail in ends.items():
        yield f"  {stream}:"
        yield from (f"    {line}" for line in tail.text.split("\n"))
