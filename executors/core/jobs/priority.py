"""Longest first: a job's priority is its past run time, plus that of the longest chain that waits for it."""

from collections.abc import Mapping, Sequence

from executors.core.jobs.graph import Graph, WaitList
from executors.journal.replay import JobState
from executors.model.past import Expected

_STEP = 0.25  # In steps of so many seconds, noise alone seldom changes the order of jobs.


class Priorities:
    """They are worked out once, when jobs are added, in time linear in their number."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._known: dict[JobState | WaitList, float] = {}  # a list has the highest of the jobs that wait

    def of(self, job: JobState) -> float:
        return self._known.get(job, 0) // _STEP * _STEP

    def add(self, jobs: Sequence[JobState], expected: Mapping[str, Expected]) -> None:
        """A job that has never run is taken to be an average one."""
        average = sum(each.seconds for each in expected.values()) / len(expected)
        known = self._known
        # Each is taken twice: before all that waits for it, and after. A chain may be too long to recurse.
        todo: list[tuple[JobState | WaitList, bool]] = [(job, False) for job in jobs]
        while todo:
            item, again = todo.pop()
            if item in known and not again:
                continue
            waiting: Sequence[JobState | WaitList]
            if isinstance(item, WaitList):
                waiting, own = item.jobs, 0.0
            else:
                waiting, past = self._graph.wait_lists(item), expected.get(item.name)
                own = max(item.spec.cost or (past.seconds + past.generated_seconds if past else average), 0)
            known[item] = own + max(map(known.__getitem__, waiting)) if again else own
            if waiting and not again:
                todo.append((item, True))
                todo += ((each, False) for each in waiting)
