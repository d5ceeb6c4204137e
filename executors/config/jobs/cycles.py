"""Finds jobs that wait for each other."""

from collections.abc import Iterator, Sequence
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise

from executors.model.jobs import JobSpec
from executors.model.sharing import Numbering

_MOST = 10  # Each cycle costs another pass over the graph.


def cycles(jobs: Sequence[JobSpec]) -> Iterator[list[str]]:
    """Yields each cycle as the names along it, from the job that was written first.

    The graph's nodes are the distinct `needs` and `after` lists, of which even a large matrix has few.
    One list leads to another if it names a job that waits for the other.
    """
    waiting = {job.name: job for job in jobs if job.needs or job.after}
    number = Numbering()
    lists = {number(names): names for job in waiting.values() for names in (job.needs, job.after) if names}
    for _ in range(_MOST):
        graph = {
            key: {
                number(awaited): name
                for name in reversed(names)
                if (job := waiting.get(name))
                for awaited in (job.needs, job.after)
                if awaited
            }
            for key, names in lists.items()
        }
        try:
            TopologicalSorter(graph).prepare()
        except CycleError as error:
            cycle = [graph[key][following] for key, following in pairwise(reversed(error.args[1]))]
        else:
            return
        first = cycle.index(next(filter(set(cycle).__contains__, waiting)))
        yield cycle[first:] + cycle[:first]
        for name in cycle:
            waiting.pop(name, None)
