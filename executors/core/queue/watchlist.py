"""A connection's allocations: their ids, their duplicates, and when each is cancelled or let go."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from executors.core.attempts.life_cycle import ActiveAttempt, Timing
from executors.core.context import Context
from executors.core.queue.scheduler_job import Allocation
from executors.core.queue.timing import PollTimer
from executors.model import events as ev


class Allocations:
    def __init__(self, context: Context, timing: Timing, poll_timer: PollTimer) -> None:
        self._context = context
        self._timing = timing
        self._poll_timer = poll_timer
        self.watched: dict[Allocation, None] = {}
        # Those of them that we have cancelled, or will as soon as their id is confirmed.
        self.cancelling: dict[Allocation, None] = {}
        # Those whose attempts have all ended by themselves, and which should soon leave the queue.
        self.exiting: defaultdict[str, dict[Allocation, None]] = defaultdict(dict)  # by executor
        self.in_queue: Counter[str] = Counter()  # by executor: how many are watched
        self.left_queue: Counter[str] = Counter()  # by executor: how many have been let go

    def watch(self, allocation: Allocation) -> Allocation:
        if not self.watched:
            self._poll_timer.begin(self._context.now)
        self.watched[allocation] = None
        self.in_queue[allocation.executor] += 1
        return allocation

    def watch_again(self, allocation: Allocation) -> None:
        """One from the journal. Its id may by now belong to another job."""
        allocation.ours, allocation.submitted_at = False, self._context.now
        self.watch(allocation)
        self._poll_timer.want(self._context.now)

    def let_go(self, allocation: Allocation, confirmed: bool = True) -> None:
        """Stops watching. One whose cancel is not `confirmed` stays in the journal, for `resume`."""
        if allocation not in self.watched:
            return
        del self.watched[allocation]
        self.exiting[allocation.executor].pop(allocation, None)
        self.in_queue[allocation.executor] -= 1
        self.left_queue[allocation.executor] += 1
        if allocation in self.cancelling:
            del self.cancelling[allocation]
            if confirmed:
                self._record_cleared(allocation)

    # Ids

    def submit_returned(self, allocation: Allocation, made: bool) -> None:
        """`made` is false if it is certain that the submit made no job."""
        allocation.submitted_at = self._context.now
        if not made:
            allocation.missing_since = self._context.now
            self.let_go(allocation)

    def identify(self, pairs: Iterable[tuple[Allocation, str]]) -> None:
        """Gives allocations their ids, in the journal too."""
        context = self._context
        jobs: list[int] = []
        ids: list[str] = []
        for allocation, id in pairs:
            if allocation.id == id:
                continue
            if allocation in self.cancelling:
                self._record_cancel(allocation, id)
                self._record_cleared(allocation)
            allocation.id = id
            if allocation.shared:
                context.record(ev.AllocationQueued(context.wall, allocation.token, id))
            jobs += (attempt.job.number for attempt in allocation.attempts)
            ids += [id] * len(allocation.attempts)
        if jobs:
            context.record(ev.Queued(context.wall, jobs, ids))

    def may_have_duplicate(self, allocation: Allocation, id: str) -> None:
        """Another job may carry this allocation's token. The next listing tells which of them runs."""
        if id != allocation.id:
            allocation.duplicates.append(id)
            if allocation.attempts or allocation.kept:
                self._poll_timer.want(self._context.now)
            else:
                self.cancel_duplicates(allocation)

    def cancel_duplicates(self, allocation: Allocation) -> None:
        for id in allocation.duplicates:
            if not any(each.token == allocation.token and each.id == id for each in self.cancelling):
                duplicate = Allocation(allocation.executor, allocation.token, allocation.element, 1, id)
                duplicate.submitted_at, duplicate.is_duplicate = self._context.now, True
                self.cancel(self.watch(duplicate))
        allocation.duplicates = []

    # Attempts come and go

    def add(self, attempt: ActiveAttempt) -> None:
        attempt.allocation.attempts[attempt] = None
        attempt.allocation.size += 1

    def attempt_started(self, allocation: Allocation) -> None:
        if allocation.first_start is None:
            allocation.first_start = self._context.now
            if allocation.final and allocation.final.if_unstarted:
                allocation.forget_status()
                self._poll_timer.want(self._context.now)

    def attempt_withdrawn(self, allocation: Allocation) -> None:
        if not allocation.shared and all(attempt.started_at is None for attempt in allocation.attempts):
            allocation.first_start = None

    def runs_as(self, allocation: Allocation, id: str, packed: bool) -> None:
        """A start record names the job that runs. It differs after a doubled submit or a lost reply."""
        if id in ("", allocation.id):
            if allocation.duplicates:
                self._poll_timer.want(self._context.now)
        elif allocation.id is not None and packed:
            self.may_have_duplicate(allocation, id)
        else:
            if allocation.id is not None:
                others = (other for other in allocation.duplicates if other not in (id, allocation.id))
                allocation.duplicates = [allocation.id, *others]
                if allocation.ours:  # otherwise the next listing shows whether that id is still our job's
                    self.cancel_duplicates(allocation)
                allocation.forget_status()
                self._poll_timer.want(self._context.now)
            self.identify([(allocation, id)])

    def remove(self, attempt: ActiveAttempt, left_running: bool = False) -> None:
        """If the attempt was the last one there, its allocation is let go, cancelled, or left to exit."""
        allocation, now = attempt.allocation, self._context.now
        del allocation.attempts[attempt]
        allocation.has_unfollowed |= left_running
        if allocation.attempts or allocation.kept:
            self.cancel_if_all_stopped(allocation)
            return
        self.cancel_duplicates(allocation)
        allocation.emptied_at = now
        restarts = attempt.start.restarts if attempt.start else 0
        restarted = allocation.status is not None and allocation.status.restarts > restarts
        just_exited = attempt.ended_at is not None and now < attempt.ended_at + self._timing.lost_after
        if allocation.has_unfollowed:
            self.let_go(allocation, confirmed=False)
        elif allocation.shared and allocation.final is None and self._timing.queued:
            allocation.missing_since = None  # its agents outlive their jobs, and a listing may have missed it
            self.cancel(allocation)
        elif allocation.ended or (attempt.end and not self._timing.queued):
            self.let_go(allocation)
        elif allocation.shared or attempt.in_a_duplicate or restarted or not just_exited:
            self.cancel(allocation)
        elif allocation.cancel_wanted_at is None and allocation in self.watched:
            self.exiting[allocation.executor][allocation] = None

    # Cancels

    def release(self, allocation: Allocation) -> None:
        """A shared allocation gets no further attempt, and is cancelled when it has none that is to go on."""
        allocation.released = True
        self.cancel_duplicates(allocation)
        if allocation.final is None and not allocation.attempts:
            allocation.missing_since = None  # one listing may have missed it, and a cancel does no harm
        self.cancel_if_all_stopped(allocation)
        if (allocation.final or allocation.has_unfollowed) and not allocation.attempts:
            self.let_go(allocation, confirmed=allocation.final is not None)

    def cancel_if_all_stopped(self, allocation: Allocation) -> None:
        if (
            allocation.final is None
            and not (allocation.kept or allocation.has_unfollowed)
            and all(attempt.stored.stop for attempt in allocation.attempts)
        ):
            self.cancel(allocation)

    def cancel(self, allocation: Allocation) -> None:
        """From now on the job is cancelled, again if need be, until it is seen to have left the queue."""
        if allocation.cancel_wanted_at is not None or allocation not in self.watched:
            return
        allocation.cancel_wanted_at = self._context.now
        if allocation.attempts and allocation.final is None:
            allocation.missing_since = None  # one listing may have missed it, and a cancel does no harm
        self.exiting[allocation.executor].pop(allocation, None)
        self.cancelling[allocation] = None
        if (allocation.token, allocation.element, allocation.id) not in self._context.run.cancelling:
            self._record_cancel(allocation, allocation.id)

    def _record_cancel(self, allocation: Allocation, id: str | None) -> None:
        context = self._context
        context.record(
            ev.Abandoned(context.wall, allocation.executor, allocation.token, allocation.element, id)
        )

    def _record_cleared(self, allocation: Allocation) -> None:
        self._context.record(
            ev.Cleared(self._context.wall, allocation.token, allocation.element, allocation.id)
        )
