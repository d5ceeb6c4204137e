"""The jobs that are ready for one scheduler's queue, and how they are gathered into arrays and packs."""

from collections.abc import Iterator

from executors.core.connection import Connection
from executors.core.context import Context
from executors.core.filling import batching
from executors.core.filling.batching import BatchKey
from executors.core.filling.filler import Filler, Limits, Selection
from executors.core.jobs.ready import Ready, ReadyQueue
from executors.core.messages import ExecutorInfo
from executors.core.queue.timing import next_query
from executors.core.queue.waiting import FullQueue
from executors.model import events as ev
from executors.model.states import Reason, Verdict
from executors.model.submissions import QueueFull

LINGER = 0.02  # Jobs that become ready within this time of each other go in one array.
LONGEST_LINGER = 0.5


class Group:
    """Ready jobs that can share a submission."""

    def __init__(self, key: BatchKey, limits: Limits, full: FullQueue) -> None:
        self.key = key
        self.limits = limits
        self.full = full
        self._size = limits.most_jobs  # of the next submission
        # The jobs are kept by `max_pend_time`, so that only the oldest of each can be overdue.
        self._jobs: dict[float, ReadyQueue] = {}
        self._probing = False  # Many jobs were refused, and one alone is sent to tell why.
        self._freed = 0  # how many of our own jobs have left the queue since it was last full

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
                if not (ready := jobs.pop()).job.final:  # It may have been cancelled meanwhile.
                    taken.append(ready)
            if not jobs:
                del self._jobs[limit]
        return sorted(taken, key=lambda ready: -ready.priority)

    def take_overdue(self) -> Iterator[tuple[list[Ready], Verdict]]:
        """The jobs that a full queue has kept out for their `max_pend_time`."""
        for limit, jobs in self._jobs.items():
            overdue = []
            while jobs and self.full.has_kept_out(jobs.oldest().since, limit):
                overdue.append(jobs.pop_oldest())
            if overdue:
                yield overdue, self.full.verdict(limit)

    def room_was_freed(self, count: int) -> None:
        self._freed += count

    def allowed(self) -> int:
        """How many jobs the next submission may hold."""
        most = self.limits.most_jobs
        if self.full.may_try():
            return min(self._size, most)
        return min(most, most * self._freed if self.key.pack else self._freed)

    def accepted(self, scheduler_jobs: int) -> None:
        most = self.limits.most_jobs
        self._size = most if self._probing else min(self._size * 2, most)
        self._probing, self._freed = False, max(self._freed - scheduler_jobs, 0)
        self.full.accepted()

    def queue_full(self, scheduler_jobs: int, outcome: QueueFull) -> None:
        """An array is halved until even one job is refused. Then we wait before we try again."""
        if scheduler_jobs > 1:
            self._size, self._freed = scheduler_jobs // 2, min(self._freed, scheduler_jobs // 2)
        else:
            self._size, self._freed = self.limits.most_jobs if self.key.pack else 1, 0
            self.full.refused(outcome)

    def try_one_alone(self) -> None:
        self._size, self._probing = 1, True

    def take_all(self) -> list[Ready]:
        self._size = self.limits.most_jobs
        return self.take(len(self))


class Backlog(Filler):
    def __init__(self, context: Context, info: ExecutorInfo, connection: Connection) -> None:
        super().__init__(context, info, connection)
        self._groups: dict[BatchKey, Group] = {}
        self._limits: dict[BatchKey, Limits] = {}
        self._last: tuple[Ready, Group] | None = None
        self._active: dict[Group, None] = {}  # those that hold jobs, the oldest first
        # Each job may have a group of its own, so only these are looked at while there is no room.
        self._turned_away: dict[Group, None] = {}  # those that hold jobs, and for which the queue was full
        self._first_added = self._last_added = context.now
        self._last_submit: float | None = None
        self._left_queue = 0  # how many of the jobs that have left the queue we have counted
        self._has_priorities = self._in_order = False

    def __len__(self) -> int:
        return sum(map(len, self._active))

    def has_work(self) -> bool:
        return bool(self._active)

    def add(self, ready: Ready) -> None:
        self._last_added = self._context.now
        if not self._active:
            self._first_added = self._last_added
        self._has_priorities |= ready.priority > 0
        self._put(ready, first=False)

    def _put(self, ready: Ready, first: bool) -> None:
        group = self._group_of(ready)
        group.add(ready, first)
        self._active[group], self._in_order = None, False
        if group.full.since is not None:
            self._turned_away[group] = None

    def drain(self) -> list[Ready]:
        groups, self._active, self._turned_away = self._active, {}, {}
        return [ready for group in groups for ready in group.take_all()]

    def _group_of(self, ready: Ready) -> Group:
        # The cells of a matrix come one after another, and need not have their long lists hashed again.
        if self._last and _same_request(self._last[0], ready):
            return self._last[1]
        key = batching.key_of(ready.plan, ready.memory, ready.avoid, self._info.abilities)
        if (group := self._groups.get(key)) is None:
            limits = Limits(batching.most_jobs(key, self._info.abilities))
            limits = self._limits.setdefault(key._replace(avoid=()), limits)
            group = self._groups[key] = Group(key, limits, FullQueue(self._context, self._info.spec))
        self._last = ready, group
        return group

    # What to submit next

    def select(self) -> list[Selection]:
        """There is one submission at a time, since its outcome may change the next."""
        context, connection, spec = self._context, self._connection, self._info.spec
        if not context.due(min(self._last_added + LINGER, self._first_added + LONGEST_LINGER)):
            return []
        room, left_queue = connection.room(spec), connection.watchlist.left_queue[spec.name]
        looked_at, selections = list(self._turned_away), []
        for group in looked_at:
            group.room_was_freed(left_queue - self._left_queue)
            for jobs, verdict in group.take_overdue():
                self.reject(jobs, verdict)
        self._left_queue = left_queue
        if self._has_priorities and not self._in_order:
            self._active, self._in_order = (
                dict.fromkeys(sorted(self._active, key=lambda each: -each.priority)),
                True,
            )
        for group in self._active if room > 0 else ():
            looked_at.append(group)
            count = group.allowed() if group.key.pack else min(group.allowed(), room)
            if not self._too_few(group, count, room) and (jobs := group.take(count)):
                selections, self._last_submit = [self._selection(group, jobs)], context.now
                self._in_order &= not group  # What is left of it may have a lower priority.
                break
        self._drop_empty(looked_at)
        if not selections:
            self._ask_for_room()
        return selections

    def _drop_empty(self, groups: list[Group]) -> None:
        for group in groups:
            if not group:
                self._active.pop(group, None)
                self._turned_away.pop(group, None)

    def _too_few(self, group: Group, count: int, room: int) -> bool:
        """Near `max_jobs`, we wait until a tenth of it is free, so that we submit few arrays."""
        if self._last_submit is None or self._info.abilities.array_size == 1:
            return False
        few = 0 < count == room < min(len(group), self._connection.most_in_queue(self._info.spec) // 10)
        return few and not self._context.due(self._last_submit + self._info.spec.poll_interval)

    def _selection(self, group: Group, jobs: list[Ready]) -> Selection:
        size = batching.allocation_size(group.key, len(jobs), self._info.abilities)
        if excluded := self._exclusions(group.limits, group.key.request, group.key.avoid):
            size = size._replace(
                request=size.request._replace(exclude_nodes=size.request.exclude_nodes + excluded)
            )
        return Selection(jobs, size, group.key.pack is not None and len(jobs) > 1, excluded, group.full.since)

    def _ask_for_room(self) -> None:
        """While jobs wait for room in the queue, we soon ask whether those that have exited have left it."""
        connection, spec, exiting = self._connection, self._info.spec, self._connection.watchlist.exiting
        if self._active and (spec.max_jobs or connection.max_jobs or self._turned_away):
            for name in exiting if connection.max_jobs else [spec.name]:
                for job in exiting[name]:
                    connection.poll_timer.want(next_query(job.stage_since, job.seen.polled_at))

    # What came of a submit

    def accepted(self, selection: Selection, scheduler_jobs: int) -> None:
        self._group_of(selection.jobs[0]).accepted(scheduler_jobs)

    def put_back(self, selection: Selection, jobs: list[Ready], why: str) -> None:
        for ready in reversed(jobs):
            self._put(ready, first=True)

    def queue_full(self, selection: Selection, scheduler_jobs: int, outcome: QueueFull) -> None:
        group = self._group_of(selection.jobs[0])
        group.queue_full(scheduler_jobs, outcome)
        if group:
            self._turned_away[group] = None

    def refused(self, selection: Selection, jobs: list[Ready], message: str) -> None:
        """Whatever we added to the request is taken away again, before the refusal counts against a job."""
        group = self._group_of(first := selection.jobs[0])
        self.put_back(selection, jobs, message)
        if selection.excluded:
            self._adjust(first, exclusions=selection.excluded)
        elif len(selection.jobs) > 1:
            self._adjust(first, most_jobs=len(selection.jobs) // 2)
            group.try_one_alone()
        else:  # The others in its group would be the same command, with the same answer.
            self.reject(group.take_all(), Verdict(Reason.REJECTED, f"the submit was refused: {message}"))
            self._drop_empty([group])

    def learn(self, event: ev.Adjusted) -> None:
        self._group_of(Ready(self._context.run.jobs[event.job], event.plan, 0, event.memory)).limits.learn(
            event
        )


def _same_request(one: Ready, other: Ready) -> bool:
    return one.plan is other.plan and one[3:5] == other[3:5]
