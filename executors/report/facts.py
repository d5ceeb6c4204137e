"""Gives the figures and phrases that several reports share, so that they all agree."""

import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence

from executors.journal.replay import Attempt, JobState, Run
from executors.model import enclosing
from executors.model.numbers import figure
from executors.model.past import Label
from executors.model.states import Reason, State
from executors.model.words import duration, plural
from executors.report import cases
from executors.report.text import shorten

# These are the ways to end without passing, the most urgent first.
TROUBLE = (State.FAILED, State.DEAD, State.CANCELLED, State.SKIPPED)
# These are all states, in the order in which they deserve a reader's attention.
_URGENT = (State.FAILED, State.DEAD, State.RUNNING, State.PENDING, State.CANCELLED, State.WAITING)
URGENCY = {state: rank for rank, state in enumerate((*_URGENT, State.SKIPPED, State.PASSED))}
_COUNTED = (State.PASSED, *TROUBLE, State.RUNNING, State.PENDING, State.WAITING)
_MOST_FINDINGS = 10


def clock(moment: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S %Z", time.localtime(moment))


def waited(attempt: Attempt, now: float) -> float:
    """This is never negative, though a node's clock may be behind ours."""
    until = attempt.ended if attempt.started is None else attempt.started
    return max((now if until is None else until) - attempt.submitted, 0)


def ran(attempt: Attempt, now: float) -> float | None:
    if attempt.started is None:
        return None
    return max((now if attempt.ended is None else attempt.ended) - attempt.started, 0)


def some(names: Sequence[str], most: int = 3) -> str:
    """Gives `a, b, c and 7 more`."""
    most += len(names) == most + 1  # One name is shorter than `and 1 more`.
    more = len(names) - most
    return ", ".join(names[:most]) + (f" and {more} more" if more > 0 else "")


def outcome(state: State, reason: Reason | None, detail: str = "") -> str:
    """Gives `failed (exit_code): exit code 3`."""
    return state + (f" ({reason})" if reason else "") + (f": {detail}" if detail else "")


def allowed(job: JobState) -> bool:
    """Tells whether it ended badly, but is kept out of the exit code."""
    return job.spec.allow_failure and job.state in TROUBLE and not job.harmless


def marks(run: Run, job: JobState) -> list[str]:
    """Gives its label from history, and words such as `flaky` and `2 attempts`."""
    change = run.changes.get(job.number)
    own = "flaky" if job.flaky else allowed(job) and "allowed"
    found = change and change.label.value, own, len(job.attempts) > 1 and plural(len(job.attempts), "attempt")
    return [mark for mark in dict.fromkeys(found) if mark]


def metrics(figures: Mapping[str, float]) -> str:
    """Gives `gflops=52.1 residual=1e-07`."""
    return " ".join(f"{name}={figure(value)}" for name, value in figures.items())


def history(run: Run, job: JobState) -> list[str]:
    """Gives `History: new failure; last passed at commit 3f2b39712c01.`, or no line."""
    return [f"History: {run.changes[job.number].detail}."] if job.number in run.changes else []


def history_lines(run: Run) -> Iterator[str]:
    """Sums up the labels, and names the nodes that stand out."""
    of_cases = (change for own in run.case_changes.values() for change in own.values())
    for title, changes in ("History", run.changes.values()), ("History of cases", of_cases):
        names: dict[Label, list[str]] = {label: [] for label in Label}
        for change in changes:
            job = run.jobs[change.job]
            names[change.label].append(
                shorten(job.case_prefix + change.case if change.case else job.name, 60)
            )
        if parts := [f"{len(own)} {label} ({some(own)})" for label, own in names.items() if own]:
            yield f"{title}: {', '.join(parts)}."
    yield from (shorten(finding.detail, 400) for finding in run.node_findings[:_MOST_FINDINGS])
    if len(run.node_findings) > _MOST_FINDINGS:
        yield "More nodes stand out. See `runjobs history`."


def troubled(run: Run) -> list[JobState]:
    """Gives the jobs that ended badly, those that decide the exit code first. A harmless skip is not bad."""
    jobs = [job for job in run.jobs if job.state in TROUBLE and not job.harmless]
    return sorted(jobs, key=lambda job: (job.spec.allow_failure, TROUBLE.index(job.state)))


def present(run: Run) -> list[tuple[State, int]]:
    return [(state, run.counts[state]) for state in _COUNTED if run.counts[state]]


def counts(run: Run) -> str:
    """Gives `7 passed, 1 failed, 2 running`."""
    return ", ".join(f"{count} {state}" for state, count in present(run))


def case_counts(run: Run) -> str:
    """Gives `120 cases: 118 passed, 2 failed`, or nothing."""
    return cases.tally(cases.counted(run.jobs))


def waits(jobs: Iterable[JobState]) -> list[str]:
    """Gives `12 pending: Priority`, for each reason that jobs wait for, the commonest first."""
    found = Counter((job.state, job.detail) for job in jobs if job.detail and not job.final)
    return [f"{count} {state}: {why}" for (state, why), count in found.most_common()]


def meaning(run: Run) -> str:
    """Says what the exit code means."""
    if run.ended is None:
        return "the run has not ended"
    if untested := run.untested:
        return f"{untested} (--allow-empty permits that)"
    code = run.exit_code
    if code != run.verdict_code:
        return f"{run.unwritten} could not be written"
    if code == 0 and not run.counts[State.PASSED]:
        return "the other jobs have passed before" if run.passed_before else "nothing was tested"
    fine = "all jobs passed" if run.counts[State.PASSED] == run.counts.total() else "all required jobs passed"
    if code == 3 and (mistakes := {mistake(job) for job in run.jobs if not allowed(job)} - {""}):
        others = (job for job in run.jobs if job.state in (State.DEAD, State.CANCELLED) and not allowed(job))
        which = "" if all(map(mistake, others)) else " some of them"
        causes = "; ".join(sorted(mistakes))
        return f"some jobs have no verdict, and another try will not help{which}: {causes}"
    meanings = {0: fine, 1: "a job failed", 3: "some jobs have no verdict"}
    return meanings.get(code, f"stopped by signal {run.signal}")


def mistake(job: JobState) -> str:
    """Gives the cause, for a dead job that would end the same way if it were run again unchanged."""
    if job.reason is Reason.REJECTED:
        return "a request was rejected"
    repeatable = (each for each in job.attempts if each.repeatable)
    same = [each for each in repeatable if each.verdict and each.verdict.reason is job.reason]
    if job.last in same and len({each.nodes[:1] for each in same}) > 1:
        return "`setup` or `cwd` failed in the same way on different nodes"
    return ""


def failed_alike(job: JobState, attempt: Attempt) -> Attempt | None:
    """Finds a later attempt that repeated, on another node, a failure that was attributed to its node."""
    if not (first := attempt.rejudged):
        return None
    for later in job.attempts[job.attempts.index(attempt) + 1 :]:
        verdict = later.rejudged or later.verdict
        alike = verdict and (verdict.reason, verdict.returncode) == (first.reason, first.returncode)
        if alike and set(later.nodes).isdisjoint(attempt.nodes):
            return later
    return None


def allocation_name(id: str | None, executor: str) -> str:
    if executor == enclosing.EXECUTOR:
        return f"{id} (the current one)"
    return f"{id}" if enclosing.is_one(executor) else f"{id} on {executor}"


def _nodes_held(run: Run, attempt: Attempt) -> float:
    """In a shared allocation, a job holds only its part of each node's CPUs."""
    if (allocation := run.allocations.get(attempt.token)) is None:
        return max(len(attempt.nodes), 1)
    cpus = {node.name: node.cpus for node in allocation.nodes}
    return sum(share.cpus / cpus[share.node] for share in attempt.shares)


def site_cost(run: Run) -> str:
    """Says what dead attempts cost, if anything.

    A refused request is not counted, as it took no time or node; nor is a failure or a mistake
    that came back on another node.
    """
    reasons: Counter[Reason | None] = Counter()
    nodes: Counter[str] = Counter()
    seconds = 0.0
    for job in run.jobs:
        for attempt in job.attempts:
            if not (attempt.verdict and (reason := attempt.verdict.reason) and attempt.state is State.DEAD):
                continue
            own = (Reason.REJECTED, job.reason if mistake(job) else None)
            if reason not in own and not failed_alike(job, attempt):
                reasons[reason] += 1
                nodes.update(attempt.failed_nodes or attempt.nodes)
                seconds += (ran(attempt, 0) or 0) * _nodes_held(run, attempt)
    if not reasons:
        return ""
    causes = ", ".join(f"{count} {reason}" for reason, count in reasons.most_common())
    cost = f"{plural(reasons.total(), 'attempt')} lost ({causes}), {duration(seconds)} of node time lost"
    involved = some([node for node, _ in nodes.most_common()], 8)
    return f"Site cost: {cost}" + (f", nodes involved: {involved}" if nodes else "")
