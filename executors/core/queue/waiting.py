"""The wait in a scheduler's queue, which is the same for a single job, an array, a pack and an allocation.

A wait ends only when a query that began after its limit shows no change. So nothing is given up while the
scheduler cannot be asked.
"""

from enum import Enum, auto
from typing import NamedTuple

from executors.core.context import Context, earliest, reached
from executors.core.queue.scheduler_job import SchedulerJob
from executors.core.queue.timing import Backoff, Timing, Wait
from executors.model.jobs import ExecutorSpec
from executors.model.states import Reason, Verdict
from executors.model.submissions import Phase, QueueFull
from executors.model.words import duration

SUBMIT_SETTLES = 3.0  # For so long after an unclear submit, its job may still turn up.
EARLY_POLLS = (2.0, 8.0)  # We ask this soon after a new kind of request, which may never be able to start.
FREE_LAUNCHES = 2  # So many scheduler jobs in a row may end without starting before that costs a retry.


class Obstacle(Enum):
    """Why nothing more will start in a scheduler job."""

    TOO_FEW_NODES = auto()  # The nodes that we excluded from its request may be the cause.
    IMPOSSIBLE = auto()  # The scheduler can never satisfy its request.
    CANCELLED = auto()
    ENDED = auto()
    NOT_LAUNCHED = auto()  # The scheduler holds it, or has put it back in the queue.
    NEVER_APPEARED = auto()  # An unclear submit has made no job.
    VANISHED = auto()  # It has left the queue, and accounting knows nothing of it.


class Stalled(NamedTuple):
    obstacle: Obstacle
    text: str  # the scheduler's own words, where it has any


def outlook(job: SchedulerJob, timing: Timing, has_exclusions: bool) -> Stalled | Wait | None:
    """Why what waits for this job will not start; or what is needed to tell; or None if it may yet start."""
    seen = job.seen
    if status := seen.final or seen.status:
        impossible = status.phase is Phase.NEVER or status.cause is Reason.REJECTED
        if has_exclusions and (impossible or status.phase is Phase.STARVED):
            return Stalled(Obstacle.TOO_FEW_NODES, status.text)
        if impossible:
            return Stalled(Obstacle.IMPOSSIBLE, status.text)
        if seen.final:
            cancelled = status.cause is Reason.EXTERNAL
            return Stalled(Obstacle.CANCELLED if cancelled else Obstacle.ENDED, status.text)
        if status.phase is Phase.STUCK or (status.restarts and status.phase is Phase.PENDING):
            return Stalled(Obstacle.NOT_LAUNCHED, status.text)
    if job.submitted_at is None:
        return Wait()
    if job.id is None:  # We look for it at once, and again when it has had time to appear.
        settled = job.submitted_at + (SUBMIT_SETTLES if timing.queued else 0)
        if reached(seen.polled_at, settled):
            return Stalled(Obstacle.NEVER_APPEARED, "the submit's outcome was unclear, and no job appeared")
        return Wait(poll_at=settled if reached(seen.polled_at, job.submitted_at) else job.submitted_at)
    if seen.missing_since is not None:
        if not reached(seen.polled_at, lost_at := timing.lost_at(seen.missing_since)):
            return Wait(poll_at=lost_at)
        return (
            Stalled(Obstacle.VANISHED, "it left the queue") if reached(seen.accounted_at, lost_at) else Wait()
        )
    return None


def pend_until(job: SchedulerJob, timing: Timing, deadline: float | None) -> Wait | None:
    """When to ask about a job that waits in the queue, or None if it is known to have waited until then."""
    polled_at = job.seen.polled_at
    if deadline is not None and reached(polled_at, deadline):
        return None
    if not timing.queued or job.submitted_at is None or job.request in timing.proven:
        return Wait(poll_at=deadline)
    early = (job.submitted_at + delay for delay in EARLY_POLLS)
    return Wait(poll_at=earliest(deadline, *(at for at in early if not reached(polled_at, at))))


def pend_timeout(limit: float, why: str) -> Verdict:
    return Verdict(
        Reason.PEND_TIMEOUT, f"it was still waiting after {duration(limit)}" + (why and f" ({why})")
    )


class FullQueue:
    """The wait for room in a queue that has refused one kind of request because it is full."""

    def __init__(self, context: Context, spec: ExecutorSpec) -> None:
        self._context = context
        self._backoff = Backoff(2, max(spec.poll_interval, 2) * 2, context.random)
        self._until: float | None = None
        self.since: float | None = None  # Since then, the queue has accepted no such request.
        self._last = QueueFull("")

    def refused(self, outcome: QueueFull) -> None:
        self._last, self._until = outcome, self._context.now + self._backoff.next()
        if self.since is None:
            self.since = self._context.now

    def accepted(self) -> None:
        self.since = None
        if self._until is None or self._context.now >= self._until:
            self._backoff.reset()

    @property
    def explanation(self) -> str:
        return self._last.explanation

    def may_try(self) -> bool:
        return self._until is None or self._context.due(self._until)

    def has_kept_out(self, ready_since: float, limit: float) -> bool:
        """Whether a job that has been ready since then has reached its pend limit."""
        return self.since is not None and self._context.due(max(ready_since, self.since) + limit)

    def verdict(self, limit: float) -> Verdict:
        return Verdict(
            Reason.PEND_TIMEOUT, f"the queue was still full after {duration(limit)} ({self._last.message})"
        )
