"""Tells what happened in each attempt, what has been learned of its nodes since, and what to try."""

import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache, partial

from executors.journal.replay import Attempt, JobState, Run
from executors.model.states import State
from executors.model.submissions import NodeEvent
from executors.model.words import duration, plural
from executors.report import cases, facts, node_history, story
from executors.report.summary import last_lines
from executors.report.text import inert

TAIL_LINES = 5
_MOST_EVENTS = 20


def why(
    run: Run, jobs: Iterable[JobState], node_events: Sequence[NodeEvent], tail: int = TAIL_LINES
) -> Iterator[str]:
    by_node: dict[str, list[NodeEvent]] = {}
    for event in node_events:
        by_node.setdefault(event.node, []).append(event)
    now = run.ended or time.time()
    blockers = cache(partial(_blockers, run))  # Many jobs may wait for the same long list.
    for index, job in enumerate(jobs):
        lines = list(story.remarks(run, job))
        lines += () if job.attempts else blockers(job.spec.needs, job.spec.after)
        for number, attempt in enumerate(job.attempts, 1):
            lines.append(f"Attempt {number} of {len(job.attempts)}")
            told = *story.of_attempt(job, attempt, now), *_later(attempt, by_node)
            lines += (f"  {line}" for line in told)
            lines += last_lines(run, job, attempt, 0 if attempt.state is State.PASSED else tail)
        lines += (line.removeprefix("  ") for line in cases.failures(run, job, tail))
        if index:
            yield ""
        yield inert(f"Job {job.name}: {facts.outcome(job.state, job.reason, job.detail)}")
        yield from (inert(f"  {line}") for line in (*lines, *story.what_to_try(job)))


def _blockers(run: Run, needs: Sequence[str], after: Sequence[str]) -> list[str]:
    needed, earlier = (
        run.with_generated(run.by_name[name] for name in names if name in run.by_name)
        for names in (needs, after)
    )
    unmet = {
        "needs": [f"{job.name} ({job.state})" for job in needed if job.state is not State.PASSED],
        "comes after": [f"{job.name} ({job.state})" for job in earlier if not job.final],
    }
    return [f"It {relation} {facts.some(jobs, 5)}." for relation, jobs in unmet.items() if jobs]


def _later(attempt: Attempt, by_node: Mapping[str, Sequence[NodeEvent]]) -> Iterator[str]:
    events = node_history.related(attempt, (each for node in attempt.nodes for each in by_node.get(node, ())))
    if not events:
        return
    # One fault is often recorded for each node of a rack.
    alike: dict[NodeEvent, dict[str, None]] = {}
    for event in events:
        alike.setdefault(event._replace(node=""), {})[event.node] = None
    yield "Also known of its nodes, which does not change the verdict:"
    shown = list(alike.items())
    if (hidden := len(shown) - _MOST_EVENTS) > 0:  # The first tell what happened, and the last why.
        del shown[_MOST_EVENTS // 2 : -_MOST_EVENTS // 2]
    for event, nodes in shown:
        yield f"  {facts.some(list(nodes))}: {event.text} ({event.source}; {_when(attempt, event)})"
    if hidden > 0:
        yield f"  Left out: {plural(hidden, 'record')} in between."
    if attempt.state is State.FAILED and node_history.went_down_under(attempt, events):
        yield "A node went down about then, so the site may be to blame. Try `runjobs rerun --failed`."


def _when(attempt: Attempt, event: NodeEvent) -> str:
    if event.start is None:
        return "no time given"
    began, ended = node_history.span(attempt)
    relation = "during the attempt"
    if event.start < began:
        relation = f"{duration(began - event.start)} before the attempt began"
    elif event.start > ended:
        relation = f"{duration(event.start - ended)} after the attempt ended"
    lasted = "" if event.end is None else f", for {duration(event.end - event.start)}"
    return f"{facts.clock(event.start)}, {relation}{lasted}"
