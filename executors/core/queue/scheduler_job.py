"""An allocation: one scheduler job, or one element of an array, and what is known of it.

    submitting -> unconfirmed -> queued -> running -> cancelling -> ended

It may hold one attempt; many, if it is a pack or is shared; or none, if it is shared, is a duplicate, or
still has to leave the queue.
"""

from enum import Enum, auto
from typing import TYPE_CHECKING

from executors.model.jobs import Request
from executors.model.submissions import Observation, Phase, Ticket

if TYPE_CHECKING:
    from executors.core.attempts.life_cycle import ActiveAttempt


class AllocationStage(Enum):
    SUBMITTING = auto()  # the submit command has not returned
    # Its id is unknown, after an unclear submit; or comes from the journal, and may by now be another job's.
    UNCONFIRMED = auto()
    QUEUED = auto()
    RUNNING = auto()
    CANCELLING = auto()
    ENDED = auto()  # the scheduler has given its final status, or no longer lists it


class Allocation:
    def __init__(
        self, executor: str, token: str, element: int | None = None, elements: int = 1, id: str | None = None
    ) -> None:
        self.executor = executor
        self.token = token
        self.element = element
        self.elements = elements
        self.id = id
        self.ours = True  # false until the scheduler lists an id from the journal under our token
        self.request: Request | None = None
        self.submitted_at: float | None = None  # when the submit command returned

        self.attempts: dict[ActiveAttempt, None] = {}
        self.shared = False  # a pool places jobs in it, and keeps it between them
        self.released = False  # by its pool
        self.has_unfollowed = False  # an attempt may run on in it, for `resume` to take up
        self.size = 0  # how many attempts it has held
        self.first_start: float | None = None  # when we learned that one of them had started
        self.emptied_at: float | None = None  # when its last attempt ended

        self.polled_at: float | None = None  # when the last query that covered it began
        self.status: Observation | None = None
        self.status_since = 0.0  # when it entered the phase of `status`
        self.suspended_for = 0.0  # not counting the present suspension
        self.missing_since: float | None = None  # since when the scheduler has not listed it
        self.final: Observation | None = None  # the scheduler's final status
        self.final_at: float | None = None
        self.accounted_at: float | None = None  # when accounting was last asked about it
        self.forgotten = False  # accounting says that no final status will ever come
        self.doubted: Observation | None = None  # an answer of accounting that was not a final status

        # A submit that is repeated on its way makes several jobs with one token.
        self.duplicates: list[str] = []  # the ids of the other live ones
        self.is_duplicate = False

        self.cancel_wanted_at: float | None = None
        self.cancels = 0  # cancel commands sent
        self.cancelled_at: float | None = None

    @property
    def stage(self) -> AllocationStage:
        if self.ended:
            return AllocationStage.ENDED
        if self.id is None and self.submitted_at is None:
            return AllocationStage.SUBMITTING
        if self.id is None or not self.ours:
            return AllocationStage.UNCONFIRMED
        if self.cancel_wanted_at is not None:
            return AllocationStage.CANCELLING
        return AllocationStage.QUEUED if self.first_start is None else AllocationStage.RUNNING

    @property
    def ended(self) -> bool:
        return self.final is not None or self.missing_since is not None

    @property
    def kept(self) -> bool:
        """Whether it stays when it has no attempt."""
        return self.shared and not self.released

    @property
    def suspended(self) -> bool:
        """A state that we do not know counts too: the job may not be running."""
        return self.status is not None and self.status.phase in (Phase.SUSPENDED, Phase.UNKNOWN)

    def in_phase(self, phase: Phase) -> bool:
        return self.status is not None and self.status.phase is phase

    def ticket(self) -> Ticket:
        """The runtime fills in the folder, which depends on the host."""
        first = next(iter(self.attempts), None)  # after a resume, only an attempt knows the request
        request = self.request or (first and first.job.plan.request)
        return Ticket(
            self.token, self.element, self.id, "", self.elements, request.queue if request else None
        )

    def observe(self, row: Observation | None, now: float) -> None:
        """Takes in the job's row in a listing of the queue, or its absence."""
        if row is None or (row.if_unstarted and self.first_start is not None):
            if self.id is not None and self.missing_since is None:
                self.missing_since = now
            return
        self.ours, self.missing_since, self.forgotten = True, None, False
        if self.status is None or (self.status.phase, self.status.restarts) != (row.phase, row.restarts):
            if self.suspended and self.first_start is not None:
                self.suspended_for += now - max(self.status_since, self.first_start)
            self.status_since = now
        self.status = row
        if row.phase is Phase.ENDED and self.final is None:
            self.final, self.final_at = row, now

    def account(self, row: Observation | None, asked_at: float, now: float) -> None:
        """Takes in what accounting says of a job that has left the queue."""
        self.accounted_at = asked_at
        if row is None or self.missing_since is None:
            return
        if row.phase is Phase.FORGOTTEN or (row.if_unstarted and self.first_start is not None):
            self.forgotten = True
        elif row.phase is Phase.ENDED:
            self.final, self.final_at = row, now
        else:
            self.doubted = row

    def forget_status(self) -> None:
        """What the scheduler said was about a duplicate, or was a guess that has proved wrong."""
        self.status = self.final = self.final_at = self.missing_since = None
        self.forgotten = False
