"""The jobs that are ready for one scheduler's queue, and how they are gathered into arrays and packs."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from executors.core.context import Context
from executors.core.filling import batching
from executors.core.filling.batching import BatchKey
from executors.core.jobs.ready import Ready, ReadyQueue
from executors.core.messages import ExecutorInfo
from executors.core.queue.timing import Backoff
from executors.model import events as ev
from executors.model.attempts import AllocationSize, Share


class Selection(NamedTuple):
    """Ready jobs that go in one submit."""

    jobs: list[Ready]
    size: AllocationSize
    packed: bool = False
    excluded: tuple[str, ...] = ()  # the nodes that we added to the request's own exclusions
    full_since: float | None = None  # since when a full queue has kept them out
    shares: tuple[Share, ...] = ()  # of this machine, for a single job on an executor with no queue


class Limits:
    """What the scheduler's refusals have shown about one kind of request. Each change is journalled."""

    def __init__(self, most_jobs: int) -> None:
        self.most_jobs = most_jobs  # the largest submission that is not known to be refused
        self.impossible_exclusions: set[tuple[str, ...]] = set()  # each leaves too few nodes


class Group:
    """Ready jobs that can share a submission."""

    def __init__(self, key: BatchKey, limits: Limits, backoff: Backoff) -> None:
        self.key = key
        self.limits = limits
        self.size = limits.most_jobs  # of the next submission
        # By `max_pend_time`, so that only the oldest of each can be overdue.
        self._jobs: dict[float, ReadyQueue] = {}
        self._probing = False  # many jobs were refused, and one alone is sent to tell why
        self._backoff = backoff
        self.full_since: float | None = None
        self.full_until: float | None = None
        self.full_message = ""
        self.freed = 0  # how many of our own jobs have left the queue since it was last full

    def __len__(self) -> int:
        return sum(map(len, self._jobs.values()))

    def add(self, ready: Ready, first: bool = False) -> None:
        if (jobs := self._jobs.get(limit := ready.plan.max_pend_time)) is None:
            # By priority, the longest jobs would all share the first pack, and run one after another.
            jobs = self._jobs[limit] = ReadyQueue(by_priority=self.key.pack is None)
        jobs.add(ready, first)

    @property
    def priority(self) -> float:
        return max((jobs.next().priority for jobs in self._jobs.values() if jobs), default=0)

    def take(self, count: int) -> list[Ready]:
        taken: list[Ready] = []
        for limit, jobs in list(self._jobs.items()):
            while jobs and len(taken) < count:
                if not (ready := jobs.pop()).job.final:  # it may have been cancelled meanwhile
                    taken.append(ready)
            if not jobs:
                del self._jobs[limit]
        return sorted(taken, key=lambda ready: -ready.priority)

    def take_overdue(self, context: Context) -> Iterator[Ready]:
        """The jobs that a full queue has kept out for their `max_pend_time`."""
        for limit, jobs in self._jobs.items() if self.full_since is not None else ():
            while jobs and context.due(max(jobs.oldest().since, self.full_since or 0) + limit):
                if not (ready := jobs.pop_oldest()).job.final:
                    yield ready

    def allowed(self, context: Context) -> int:
        """How many jobs the next submission may hold."""
        most = self.limits.most_jobs
        if self.full_until is None or context.due(self.full_until):
            return min(self.size, most)
        return min(most, most * self.freed if self.key.pack else self.freed)

    def accepted(self, allocations: int, now: float) -> None:
        most = self.limits.most_jobs
        self.size = most if self._probing else min(self.size * 2, most)
        self.full_since, self._probing = None, False
        self.freed = max(self.freed - allocations, 0)
        if self.full_until is None or now >= self.full_until:
            self._backoff.reset()

    def queue_full(self, allocations: int, message: str, now: float) -> None:
        """An array is halved until even one job is refused. Then we wait before we try again."""
        self.full_message = message
        if allocations > 1:
            self.size, self.freed = allocations // 2, min(self.freed, allocations // 2)
            return
        self.size, self.freed = self.limits.most_jobs if self.key.pack else 1, 0
        self.full_until = now + self._backoff.next()
        if self.full_since is None:
            self.full_since = now

    def try_one_alone(self) -> None:
        self.size, self._probing = 1, True


class Backlog:
    def __init__(self, context: Context, info: ExecutorInfo) -> None:
        self._context = context
        self._info = info
        self._groups: dict[BatchKey, Group] = {}
        self._limits: dict[BatchKey, Limits] = {}
        self._last: tuple[Ready, Group] | None = None
        self.active: dict[Group, None] = {}  # those that hold jobs, oldest first
        self.found_full: dict[Group, None] = {}  # those of them that a full queue has turned away
        self.first_added = self.last_added = context.now
        self._has_priorities = self._in_order = False

    def __len__(self) -> int:
        return sum(map(len, self.active))

    @property
    def blocked(self) -> bool:
        """Whether jobs wait for room in a full queue."""
        return bool(self.found_full)

    def add(self, ready: Ready) -> None:
        self.last_added = self._context.now
        if not self.active:
            self.first_added = self.last_added
        self._has_priorities |= ready.priority > 0
        group = self.group_of(ready)
        group.add(ready)
        self.activate(group)

    def activate(self, group: Group) -> None:
        self.active[group], self._in_order = None, False
        if group.full_message or group.full_since is not None:
            self.found_full[group] = None

    def drop_empty(self, groups: Iterable[Group]) -> None:
        for group in groups:
            if not group:
                self.active.pop(group, None)
                self.found_full.pop(group, None)

    def in_order(self) -> Iterable[Group]:
        """The active groups, in the order in which they are offered room in the queue."""
        if self._has_priorities and not self._in_order:
            self.active = dict.fromkeys(sorted(self.active, key=lambda group: -group.priority))
            self._in_order = True
        return self.active

    def put_back(self, jobs: list[Ready]) -> None:
        for ready in reversed(jobs):
            group = self.group_of(ready)
            group.add(ready, first=True)
            self.activate(group)

    def drain(self) -> list[Ready]:
        groups, self.active, self.found_full = self.active, {}, {}
        return [ready for group in groups for ready in group.take(len(group))]

    def group_of(self, ready: Ready) -> Group:
        # The cells of a matrix come one after another, and need not have their long lists hashed again.
        if self._last and _same_request(self._last[0], ready):
            return self._last[1]
        key = batching.key_of(ready.plan, ready.memory, ready.avoid, self._info.abilities)
        if (group := self._groups.get(key)) is None:
            limits = Limits(batching.most_jobs(key, self._info.abilities))
            limits = self._limits.setdefault(key._replace(avoid=()), limits)
            backoff = Backoff(2, max(self._info.spec.poll_interval, 2) * 2, self._context.random)
            group = self._groups[key] = Group(key, limits, backoff)
        self._last = ready, group
        return group

    def select(self, group: Group, count: int, quarantined: Iterable[str]) -> Selection | None:
        if not (jobs := group.take(count)):
            return None
        self._in_order &= not group  # what is left of it may have a lower priority
        size = batching.allocation_size(group.key, len(jobs), self._info.abilities)
        excluded = self._exclusions(group, quarantined)
        if excluded:
            request = size.request._replace(exclude_nodes=size.request.exclude_nodes + excluded)
            size = size._replace(request=request)
        return Selection(jobs, size, group.key.pack is not None and len(jobs) > 1, excluded, group.full_since)

    def _exclusions(self, group: Group, quarantined: Iterable[str]) -> tuple[str, ...]:
        """All the nodes that we distrust; or, if that has left too few, the job's own; or none."""
        if "exclude_nodes" in self._info.abilities.understands:
            for nodes in ({*group.key.avoid, *quarantined}, set(group.key.avoid)):
                added = tuple(sorted(nodes.difference(group.key.request.exclude_nodes))) if nodes else ()
                if added not in group.limits.impossible_exclusions:
                    return added
        return ()

    def adjust(self, ready: Ready, most_jobs: int = 0, impossible_exclusions: tuple[str, ...] = ()) -> None:
        """Journals what a refusal has shown about requests like this job's, and goes by it from now on."""
        context = self._context
        event = ev.Adjusted(
            context.wall, ready.job.number, ready.plan_index, ready.memory, most_jobs, impossible_exclusions
        )
        context.record(event)
        self.replay(event)

    def replay(self, event: ev.Adjusted) -> None:
        limits = self.group_of(Ready(self._context.run.jobs[event.job], event.plan, 0, event.memory)).limits
        if event.most_jobs:
            limits.most_jobs = min(limits.most_jobs, event.most_jobs)
        if event.impossible_exclusions:
            limits.impossible_exclusions.add(tuple(event.impossible_exclusions))


def _same_request(one: Ready, other: Ready) -> bool:
    return one.plan is other.plan and one.job.spec.run is other.job.spec.run and one[3:5] == other[3:5]
