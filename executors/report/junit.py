"""Writes a run as JUnit XML, with one case for each job, and one case at a time."""

import time
from collections.abc import Iterable, Iterator
from html import escape
from typing import TextIO

from executors.journal.replay import JobState, Run
from executors.model.states import State
from executors.report import clues, facts, story
from executors.report.tails import Tail, TailBudget
from executors.report.text import printable

_PROBLEMS = {State.FAILED: "failure", State.DEAD: "error"}
_OUTPUTS = {"stdout": "system-out", "stderr": "system-err"}


def write_junit(run: Run, stream: TextIO) -> None:
    now = run.ended or time.time()
    failures, errors = run.counts[State.FAILED], run.counts[State.DEAD]
    untested = run.untested
    totals = {
        "name": run.spec.name,
        "tests": len(run.jobs) + bool(untested),
        "failures": failures,
        "errors": errors + bool(untested),
        "time": f"{max(now - run.started, 0):.3f}",
    }
    skipped = len(run.jobs) - run.counts[State.PASSED] - failures - errors
    began = time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(run.started))  # The schema allows no zone.
    stream.write('<?xml version="1.0" encoding="UTF-8"?>\n')
    stream.write(f"{_open('testsuites', **totals)}\n")
    stream.write(f"{_open('testsuite', **totals, skipped=skipped, timestamp=began)}\n")
    budget = TailBudget(run)
    for job in run.jobs:
        stream.write("".join(_case(run, job, budget, now)))
    if untested:  # A reader of this file alone would otherwise find nothing wrong.
        stream.write(_open("testcase", name="(the run)", classname=run.spec.name, time="0.000"))
        stream.write(_element("error", [untested], message=untested, type="untested") + "</testcase>\n")
    stream.write("</testsuite>\n</testsuites>\n")


def _case(run: Run, job: JobState, budget: TailBudget, now: float) -> Iterator[str]:
    ran = facts.ran(job.last, now) if job.last else None
    yield _open("testcase", name=job.name, classname=run.spec.name, time=f"{ran or 0:.3f}")
    yield from _properties(run, job)
    tails = budget.tails(job, job.last) if job.last else {}

    if job.state is not State.PASSED:
        # GitLab shows this element's text and little else, so it has to tell everything.
        message = facts.outcome(job.state, job.reason, job.detail)
        message += " (allowed to fail)" if facts.allowed(job) else ""
        lines = [message, *story.remarks(run, job)]
        for number, attempt in enumerate(job.attempts, 1):
            lines += (f"Attempt {number}:", *(f"  {line}" for line in story.of_attempt(job, attempt, now)))
        lines += story.what_to_try(job)
        if job.last and (found := clues.clues(run, job, job.last, {}, budget.searched)):
            lines += ("", *clues.as_lines(found))
        for stream, tail in tails.items():
            lines += ("", f"Last lines of {stream}:", *tail.lines[-10:])
        if name := _PROBLEMS.get(job.state):
            yield _element(name, lines, message=message, type=job.reason)
        else:
            yield _element("skipped", lines, message=message)

    # Earlier attempts are written as by Maven Surefire, so that Jenkins and others show the job as flaky.
    for attempt in job.attempts[:-1]:
        if (verdict := attempt.verdict) and (problem := _PROBLEMS.get(verdict.state)):
            name = ("flaky" if job.state is State.PASSED else "rerun") + problem.title()
            yield _open(name, message=verdict.detail, type=verdict.reason)
            yield _element("stackTrace", story.of_attempt(job, attempt, now))
            yield from _outputs(budget.tails(job, attempt))
            yield f"</{name}>"

    yield from _outputs(tails)
    yield "</testcase>\n"


def _properties(run: Run, job: JobState) -> Iterator[str]:
    found: dict[str, object] = dict(job.metrics)
    if change := run.changes.get(job.number):
        found["runjobs:history"] = change.label
        if change.last_passed_commit:
            found["runjobs:last_passed_commit"] = change.last_passed_commit
    if found:
        yield "<properties>"
        yield from (_element("property", (), name=name, value=value) for name, value in found.items())
        yield "</properties>"


def _outputs(tails: dict[str, Tail]) -> Iterator[str]:
    return (_element(_OUTPUTS[stream], tail.marked) for stream, tail in tails.items())


def _element(tag: str, lines: Iterable[str], **attributes: object) -> str:
    text = escape("\n".join(map(printable, lines)), quote=False)
    return f"{_open(tag, **attributes)}{text}</{tag}>"


def _open(tag: str, **attributes: object) -> str:
    pairs = "".join(f' {key}="{escape(printable(str(value)))}"' for key, value in attributes.items())
    return f"<{tag}{pairs}>"
