"""Sums up the cells of `each_node` and of `spread`: the nodes that stand out, and the figures to plot."""

from collections.abc import Iterator
from itertools import islice

from executors.journal.replay import JobState, Run
from executors.model.spread import has_spread, peer_group
from executors.model.states import Reason, State
from executors.model.words import plural
from executors.report import facts
from executors.report.text import shorten

_MOST_LINES, _MOST_NAMES, _MOST_PLOTS = 20, 10, 48
_ODD = {State.FAILED: "failed on", State.DEAD: "got no verdict on", State.SKIPPED: "skipped"}


def _groups(run: Run) -> dict[str, list[JobState]]:
    groups: dict[str, list[JobState]] = {}
    for job in run.jobs:
        if job.spec.node or (job.spec.brings and has_spread(job.spec)):
            groups.setdefault(peer_group(job.spec), []).append(job)
    return groups


def odd_nodes(run: Run) -> list[str]:
    """Gives `stream, on 4 nodes: failed on n2; skipped n4 (drained).` for each check that has odd ones."""
    lines = []
    for name, cells in _groups(run).items():
        odd = [job for job in cells if job.spec.node and job.reason is not Reason.DEPENDENCY]
        found = {words: [_named(job) for job in odd if job.state is state] for state, words in _ODD.items()}
        if parts := [f"{words} {facts.some(nodes, _MOST_NAMES)}" for words, nodes in found.items() if nodes]:
            lines.append(f"{shorten(name, 200)}, on {plural(len(cells), 'node')}: {'; '.join(parts)}.")
    more = len(lines) - _MOST_LINES
    return lines[:_MOST_LINES] + [f"Nodes stand out in {plural(more, 'more check')}."] * (more > 0)


def _named(job: JobState) -> str:
    node = job.spec.node
    if job.reason is Reason.UNSUPPORTED:
        return f"{node} ({shorten(job.detail.removeprefix(f'{node} is '), 60)})"
    return f"{node} ({shorten(facts.metrics(job.metrics), 60)})" if job.metrics else node


def plots(run: Run) -> list[dict[str, object]]:
    """Those with a failure come first. A point is a cell's label, its figure or None, and its state."""
    groups = sorted(_groups(run).items(), key=lambda each: min(facts.URGENCY[job.state] for job in each[1]))
    return list(islice(_plots(groups), _MOST_PLOTS))


def _plots(groups: list[tuple[str, list[JobState]]]) -> Iterator[dict[str, object]]:
    for name, cells in groups:
        labels = [job.spec.node or ",".join(map("=".join, job.spec.variables)) for job in cells]
        for metric in cells[0].plan.metrics:
            if any(metric.name in job.metrics for job in cells):
                points = [
                    (label, job.metrics.get(metric.name), job.state)
                    for label, job in zip(labels, cells, strict=True)
                ]
                yield {
                    "job": name,
                    "metric": metric.name,
                    "unit": metric.unit,
                    "spread": metric.spread,
                    "points": points,
                }
