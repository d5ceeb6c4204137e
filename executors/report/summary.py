"""Makes the closing table, with the last lines of the jobs that did not pass. It also suits a live run."""

import os
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from heapq import nsmallest

from executors.journal.replay import Attempt, JobState, Run
from executors.model.states import State
from executors.model.words import duration, plural
from executors.report import allocations, cases, clues, facts
from executors.report.tails import STREAMS, tails
from executors.report.text import inert, printable, shorten

MOST_ROWS = 300
MOST_EXCERPTS = 20
TAIL_LINES = 15
_HEADINGS = ("STATE", "JOB", "REASON", "CODE", "WAIT", "RUN", "NODES", "CASES", "METRICS", "LOG")
_NUMBERS = frozenset({"CODE", "WAIT", "RUN"})
_WIDEST = 60  # A longer cell pushes its own row aside, and no other.


def summary(run: Run, now: float, tail: int = TAIL_LINES) -> Iterator[str]:
    yield from table(run, now)
    for title, lines in excerpts(run, tail):
        yield from ("", title, *lines)
    yield from ("", *totals(run, now))


def table(run: Run, now: float) -> list[str]:
    rows, left_out = grid(run, now)
    return [*aligned(rows, _NUMBERS), *left_out]


def aligned(rows: Sequence[Sequence[str]], numbers: Collection[str]) -> Iterator[str]:
    """The first row has the headings. The columns in `numbers` are set to the right."""
    widths = [min(max(map(len, column)), _WIDEST) for column in zip(*rows, strict=True)]
    for row in rows:
        padded = (
            cell.rjust(width) if heading in numbers else cell.ljust(width)
            for heading, cell, width in zip(rows[0], row, widths, strict=True)
        )
        yield inert("  ".join(padded).rstrip())


def grid(run: Run, now: float) -> tuple[list[list[str]], list[str]]:
    """Gives the headings and rows, in file order, and a sentence about any jobs that are left out."""
    jobs, left_out = run.shown, []
    if len(jobs) > MOST_ROWS:
        marked = {job for job in jobs if job.flaky or job.number in run.changes}
        notable = (job for job in jobs if job.state is not State.PASSED or job.metrics or job in marked)
        jobs = nsmallest(MOST_ROWS, notable, key=lambda job: (facts.URGENCY[job.state], job not in marked))
        jobs.sort(key=lambda job: job.number)
        rest = run.counts - Counter(job.state for job in jobs)
        states = ", ".join(f"{count} {state}" for state, count in rest.most_common())
        left_out.append(f"Left out of the table: {states}. --json lists all.")
    is_used = {"CASES": any(job.cases for job in jobs), "METRICS": any(job.metrics for job in jobs)}
    headings = [each for each in _HEADINGS if is_used.get(each, True)]
    cells = (_cells(run, job, now) for job in jobs)
    rows = [[printable(each.get(heading, "")) or "-" for heading in headings] for each in cells]
    return [headings, *rows] if rows else [], left_out


def _cells(run: Run, job: JobState, now: float) -> dict[str, str]:
    reason = (job.reason or "") if job.final else shorten(job.detail, _WIDEST)
    if marks := facts.marks(run, job):
        reason = f"{reason} ({', '.join(marks)})".lstrip()
    cells = {"STATE": job.state.value, "JOB": shorten(job.name, 200), "REASON": reason}
    cells["CODE"] = "" if job.returncode is None else str(job.returncode)
    cells["CASES"] = cases.tally(job.case_counts).partition(": ")[2]
    cells["METRICS"] = shorten(facts.metrics(job.metrics), 300)
    if last := job.last:
        cells |= {"WAIT": duration(facts.waited(last, now)), "NODES": facts.some(last.nodes, 2)}
        if (ran := facts.ran(last, now)) is not None:
            cells |= {"RUN": duration(ran), "LOG": nearby(run.files(job, last) + ".out")}
    return cells


def excerpts(run: Run, tail: int = TAIL_LINES) -> Iterator[tuple[str, list[str]]]:
    """Gives a title and lines for each job that did not pass. Jobs that one cause kept back share them."""
    groups: dict[object, list[JobState]] = {}
    for job in facts.troubled(run):
        alone = job.last and job.last.started is not None
        groups.setdefault(job if alone else (job.reason, job.detail), []).append(job)
    ranked = list(groups.values())
    for jobs in ranked[:MOST_EXCERPTS]:
        job = jobs[0]
        names = facts.some([shorten(each.name, 200) for each in jobs])
        cause = f"{job.reason}, allowed" if all(map(facts.allowed, jobs)) else job.reason
        title = f"{job.state} {names} ({cause})" + (f": {job.detail}" if job.detail else "")
        lines = [f"  {line}" for line in facts.history(run, job)]
        lines += cases.failures(run, job, tail)
        lines += last_lines(run, job, job.last, tail) if job.last else ()
        yield inert(title), list(map(inert, lines))
    if rest := sum(map(len, ranked[MOST_EXCERPTS:])):
        yield f"{plural(rest, 'more job')} did not pass. See `runjobs why JOB`.", []


def last_lines(run: Run, job: JobState, attempt: Attempt, most: int) -> Iterator[str]:
    """Gives the clues to its end, the last lines of each stream, and its artifacts."""
    ends = tails(run, job, attempt, most, size=max(4000, 250 * most)) if most else {}
    found = clues.clues(run, job, attempt, ends)
    for stream, tail in ends.items():
        heading = f"end of {stream}" if tail.cut else stream
        found.append(clues.Clue(heading, list(tail.lines), run.files(job, attempt) + STREAMS[stream]))
    for heading, lines, path in (*found, *clues.kept(run, job, attempt)):
        yield f"  {heading}, {nearby(path)}" if path else f"  {heading}"
        yield from (f"  | {line}".rstrip() for line in lines)


def totals(run: Run, now: float) -> Iterator[str]:
    if unconfirmed := [each.id or each.token for each in run.cancelling.values()]:
        yield inert(f"May still be in the scheduler's queue: {facts.some(unconfirmed, 10)}")
    yield from (inert(shorten(wait, 300)) for wait in facts.waits(run.jobs)[:5])
    if tally := facts.case_counts(run):
        names = [shorten(name, 100) for name in cases.flaky_names(run)]
        yield inert(tally + (f" ({len(names)} flaky: {facts.some(names)})." if names else "."))
    flaky, allowed = sum(job.flaky for job in run.jobs), sum(map(facts.allowed, run.jobs))
    notes = [f"{count} {mark}" for count, mark in ((flaky, "flaky"), (allowed, "allowed to fail")) if count]
    line = plural(run.counts.total(), "job") + (f": {facts.counts(run)}" if run.jobs else "")
    line += f" ({', '.join(notes)})" if notes else ""
    if run.ended is None:
        yield f"{line}, {duration(now - run.started)} after the start. The run has not ended."
    else:
        took = duration(run.ended - run.started)
        yield f"{line}, in {took}. Exit code {run.exit_code}: {facts.meaning(run)}."
    if any(job.spec.node for job in run.jobs):
        from executors.report.by_node import odd_nodes  # Most runs never need it.

        yield from map(inert, odd_nodes(run))
    more = *allocations.closing_lines(run, now), facts.site_cost(run), *facts.history_lines(run)
    yield from map(inert, filter(None, more))


def nearby(path: str) -> str:
    """Makes the path relative to the current folder, if it is inside it."""
    with suppress(OSError):  # The current folder may be gone.
        return path.removeprefix(os.getcwd() + "/")
    return path
