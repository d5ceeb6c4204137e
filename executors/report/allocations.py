"""Works out how a run's shared allocations were used."""

from typing import NamedTuple

from executors.journal.replay import Attempt, JobState, Run, StoredAllocation
from executors.model.attempts import agents_idle_limit
from executors.model.words import duration, plural
from executors.report import facts

_MOST_LINES = 3


class Usage(NamedTuple):
    allocation: StoredAllocation
    attempts: list[tuple[JobState, Attempt]]  # those that started in it
    started: float
    ended: float
    node_seconds: float  # what it held, not counting a node after its death
    cpu_seconds: float
    cpu_seconds_used: float

    def __str__(self) -> str:
        """Gives `Allocation 41 on slurm: 4 nodes for 2m, 8m of node time, 93% of it used`."""
        stored = self.allocation
        name = facts.allocation_name(stored.id or stored.token, stored.executor)
        size = f"{plural(len(stored.nodes), 'node')} for {duration(self.ended - self.started)}"
        return f"Allocation {name}: {size}, {_node_time([self])}"


def usages(run: Run, now: float) -> list[Usage]:
    """Gives one for each allocation that started."""
    attempts: dict[str, list[tuple[JobState, Attempt]]] = {token: [] for token in run.allocations}
    for job in run.jobs if attempts else ():
        for attempt in job.attempts:
            if attempt.token in attempts and attempt.started is not None:
                attempts[attempt.token].append((job, attempt))
    started = (each for each in run.allocations.values() if each.started is not None)
    return [_usage(run, each, attempts[each.token], run.ended or now) for each in started]


def _usage(run: Run, stored: StoredAllocation, attempts: list[tuple[JobState, Attempt]], now: float) -> Usage:
    started = stored.started or 0
    last_used = max([started, *(now if each.ended is None else each.ended for _, each in attempts)])
    ended = max(last_used, stored.released or now)
    if stored.released and (spec := run.jobs[stored.job].spec.plans[stored.plan].allocation):
        # With no runner it ends by itself, and a later `resume` only notes that.
        ended = min(ended, last_used + agents_idle_limit(spec))
    held = {node: max(min(stored.lost.get(node.name, ended), ended) - started, 0) for node in stored.nodes}
    used = sum((facts.ran(each, now) or 0) * sum(share.cpus for share in each.shares) for _, each in attempts)
    cpu_seconds = sum(node.cpus * seconds for node, seconds in held.items())
    return Usage(stored, attempts, started, ended, sum(held.values()), cpu_seconds, min(used, cpu_seconds))


def closing_lines(run: Run, now: float) -> list[str]:
    found = usages(run, now)
    if len(found) > _MOST_LINES:
        return [f"{len(found)} allocations: {_node_time(found)}"]
    return list(map(str, found))


def _node_time(found: list[Usage]) -> str:
    share = sum(each.cpu_seconds_used for each in found) / (sum(each.cpu_seconds for each in found) or 1)
    return f"{duration(sum(each.node_seconds for each in found))} of node time, {share:.0%} of it used"
