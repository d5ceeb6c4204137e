"""Lists a job's attempts over several runs as evidence, which a dead attempt is not. This is pure."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

from executors.history.summary import CHARGED, FAILED, PASSED, Nodes, Summary

_ENOUGH_TO_BE_MOST = 5


class Try(NamedTuple):
    run: int  # its run's position among those that are compared, from the oldest
    failed: bool
    nodes: Nodes
    charged: bool = False  # Its own run found the node at fault, so it is evidence only against that.


def tries_of_troubled_jobs(runs: Sequence[Summary]) -> dict[str, list[Try]]:
    """Gives the tries of each job that has ever failed, oldest first."""
    found: dict[str, list[Try]] = {}
    for run in runs:
        names = list(run.jobs)
        failed = (each.start() for each in re.finditer(FAILED, run.results))
        found.update((names[position], []) for position in (*failed, *run.retried))
    for number, run in enumerate(runs):
        passes = [Try(number, False, nodes) for nodes in run.nodes]  # Most tries are one of these few.
        for name in run.jobs.keys() & found.keys():
            position, tries = run.jobs[name], found[name]
            for letter, nodes in run.retried.get(position, ()):
                tries.append(Try(number, letter != PASSED, run.nodes[nodes], letter == CHARGED))
            if (result := run.results[position]) == PASSED:
                tries.append(passes[run.ran_on[position]])
            elif result == FAILED:
                tries.append(Try(number, True, run.nodes[run.ran_on[position]]))
    return found


def streaks(tries: Sequence[Try]) -> Iterator[tuple[int, int]]:
    """Tells where each stretch of failures begins, and where the next pass is."""
    start = 0
    for failed, some in groupby(tries, key=attrgetter("failed")):
        end = start + len(list(some))
        if failed:
            yield start, end
        start = end


def broken_runs(runs: Sequence[Summary]) -> set[int]:
    """Finds the runs in which most jobs failed. That has one cause, and says nothing of a job or a node."""
    return {
        number
        for number, run in enumerate(runs)
        if run.results.count(FAILED) >= max(_ENOUGH_TO_BE_MOST, 2 * run.results.count(PASSED) + 1)
    }
