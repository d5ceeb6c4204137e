"""Writes a run as JUnit XML, one test case at a time. A job is a test case, or a suite of its own cases."""

import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from html import escape
from typing import TextIO

from executors.journal.replay import JobState, Run
from executors.model.cases import JOINT, Case
from executors.model.past import Change
from executors.model.states import Reason, State
from executors.report import cases, clues, facts, story
from executors.report.tails import Tail, TailBudget
from executors.report.text import printable

_PROBLEMS = {State.FAILED: "failure", State.DEAD: "error"}
_OUTPUTS = {"stdout": "system-out", "stderr": "system-err"}


def write_junit(run: Run, stream: TextIO) -> None:
    now, untested = run.ended or time.time(), run.untested
    jobs, with_cases = list(filter(_is_a_test_case, run.jobs)), [job for job in run.jobs if job.cases]
    counts = Counter(job.state for job in jobs) + Counter({State.DEAD: 1 if untested else 0})
    whole = {"name": run.spec.name, "time": f"{max(now - run.started, 0):.3f}"}
    began = time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(run.started))  # The schema allows no zone.
    totals = _totals(counts + cases.counted(with_cases))
    del totals["skipped"]  # The schema has it only for a suite.
    stream.write('<?xml version="1.0" encoding="UTF-8"?>\n')
    stream.write(f"{_open('testsuites', **whole, **totals)}\n")
    budget = TailBudget(run)
    if counts or not with_cases:
        stream.write(f"{_open('testsuite', **whole, **_totals(counts), timestamp=began)}\n")
        for job in jobs:
            stream.write("".join(_case(run, job, budget, now)))
        if untested:  # A reader of this file alone would otherwise find nothing wrong.
            stream.write(_open("testcase", name="(the run)", classname=run.spec.name, time="0.000"))
            stream.write(_element("error", [untested], message=untested, type="untested") + "</testcase>\n")
        stream.write("</testsuite>\n")
    for job in with_cases:
        stream.writelines(_suite(run, job, budget, now))
    stream.write("</testsuites>\n")


def _is_a_test_case(job: JobState) -> bool:
    """A suite's listing is none, nor is a job whose own cases show each of its failures."""
    if (rule := job.spec.generates) and not (rule.file or job.cases):
        return job.state is not State.PASSED
    return not (
        job.told_by_cases and all(State.FAILED in each.details.case_counts for each in job.attempts[:-1])
    )


def _totals(counts: Mapping[State, int]) -> dict[str, int]:
    tests, failures, errors = sum(counts.values()), counts.get(State.FAILED, 0), counts.get(State.DEAD, 0)
    skipped = tests - counts.get(State.PASSED, 0) - failures - errors
    return {"tests": tests, "failures": failures, "errors": errors, "skipped": skipped}


def _suite(run: Run, job: JobState, budget: TailBudget, now: float) -> Iterator[str]:
    """Writes a job's own cases. Their class is the job, or their file if several jobs may share that."""
    last, prefix = job.attempts[-1], job.case_prefix
    yield _open(
        "testsuite", name=job.name, **_totals(job.case_counts), time=f"{facts.ran(last, now) or 0:.3f}"
    )
    yield from (*_properties(job.metrics, run.changes.get(job.number)), "\n")
    failed_before: dict[str, list[Case]] = {}
    for attempt in job.attempts[:-1]:
        for case in () if attempt.rejudged else attempt.cases:
            if case.state is State.FAILED:
                failed_before.setdefault(case.name, []).append(case)
    for case, _, change in cases.marked(run, job):
        group = job.name if job.plan.case_prefix is None else prefix + case.name.partition(JOINT)[0]
        yield _open("testcase", name=case.name, classname=group, time=f"{case.seconds:.3f}")
        yield from _properties({}, change)
        if case.state is not State.PASSED:
            message = (cases.headline(case) or case.state) + " (allowed to fail)" * facts.allowed(job)
            yield _element(_PROBLEMS.get(case.state, "skipped"), cases.detail_lines(case), message=message)
        for earlier in failed_before.get(case.name, ()):
            tag = "flakyFailure" if case.state is State.PASSED else "rerunFailure"
            yield _open(tag, message=cases.headline(earlier), type=Reason.RESULTS)
            yield _element("stackTrace", cases.detail_lines(earlier)) + f"</{tag}>"
        yield "</testcase>\n"
    yield from (*_outputs(budget.tails(job, last)), "</testsuite>\n")


def _case(run: Run, job: JobState, budget: TailBudget, now: float) -> Iterator[str]:
    ran = facts.ran(job.last, now) if job.last else None
    yield _open("testcase", name=job.name, classname=run.spec.name, time=f"{ran or 0:.3f}")
    yield from _properties(job.metrics, run.changes.get(job.number))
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
    for attempt in (each for each in job.attempts[:-1] if not each.details.outgrown):
        if (verdict := attempt.verdict) and (problem := _PROBLEMS.get(verdict.state)):
            name = ("flaky" if job.state is State.PASSED else "rerun") + problem.title()
            yield _open(name, message=verdict.detail, type=verdict.reason)
            yield _element("stackTrace", story.of_attempt(job, attempt, now))
            yield from _outputs(budget.tails(job, attempt))
            yield f"</{name}>"

    yield from _outputs(tails)
    yield "</testcase>\n"


def _properties(metrics: Mapping[str, float], change: Change | None) -> Iterator[str]:
    found: dict[str, object] = dict(metrics)
    if change:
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
