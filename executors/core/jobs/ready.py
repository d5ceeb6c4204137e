"""Jobs that are ready to be submitted, and the order in which they are taken."""

from collections import deque
from collections.abc import Iterator
from heapq import heappop, heappush
from itertools import count
from typing import NamedTuple

from executors.journal.replay import JobState
from executors.model.jobs import Plan


class Ready(NamedTuple):
    """A job's next attempt, before it is submitted."""

    job: JobState
    plan_index: int
    since: float
    memory: int | None = None  # in place of the plan's, after it ran out
    avoid: tuple[str, ...] = ()  # the nodes that failed its earlier attempts
    priority: float = 0  # see priority.py; 0 with no history

    @property
    def plan(self) -> Plan:
        return self.job.spec.plans[self.plan_index]


class ReadyQueue:
    """Jobs that were put first are taken first; then the others by priority, and then in order of arrival.

    The oldest can be found too, for the pend limit. So a job with a priority is in both a heap and a deque;
    when it is taken from one, it is left in the other until it comes to the front there.
    """

    def __init__(self, by_priority: bool = True, arrivals: Iterator[int] | None = None) -> None:
        """Queues that share `arrivals` can be compared. A job that is put first gets a negative one."""
        self._by_priority = by_priority
        self._arrivals = arrivals or count(1)
        self._by_age: deque[tuple[int, Ready]] = deque()
        self._heap: list[tuple[float, int, Ready]] = []
        self._taken: set[int] = set()
        self._count = 0

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[tuple[int, Ready]]:
        return (each for each in self._by_age if each[0] not in self._taken)

    def add(self, ready: Ready, first: bool = False) -> None:
        arrival = next(self._arrivals)
        self._count += 1
        if first:
            self._by_age.appendleft((-arrival, ready))
            return
        self._by_age.append((arrival, ready))
        if ready.priority and self._by_priority:
            heappush(self._heap, (-ready.priority, arrival, ready))

    def next(self) -> Ready:
        return self.next_with_arrival()[1]

    def next_with_arrival(self) -> tuple[int, Ready]:
        return self._heap[0][1:] if self._heap and self._by_age[0][0] > 0 else self._by_age[0]

    def oldest(self) -> Ready:
        return self._by_age[0][1]

    def pop(self) -> Ready:
        if not (self._heap and self._by_age[0][0] > 0):
            return self.pop_oldest()
        _, arrival, ready = heappop(self._heap)
        self._taken.add(arrival)
        self._drop_taken()
        return ready

    def pop_oldest(self) -> Ready:
        arrival, ready = self._by_age.popleft()
        if arrival > 0 and ready.priority and self._by_priority:
            self._taken.add(arrival)
        self._drop_taken()
        return ready

    def _drop_taken(self) -> None:
        self._count -= 1
        taken = self._taken
        while taken and self._by_age and self._by_age[0][0] in taken:
            taken.remove(self._by_age.popleft()[0])
        while taken and self._heap and self._heap[0][1] in taken:
            taken.remove(heappop(self._heap)[1])
