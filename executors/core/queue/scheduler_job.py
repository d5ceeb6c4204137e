"""The life cycle of a scheduler job, which is one job in a scheduler's queue or one element of an array.

    SUBMITTING --> UNCONFIRMED --> QUEUED --> RUNNING --> EXITING --> GONE
         \\______________\\____________\\__________\\___________\\--> CANCELLING --> GONE

`TRANSITIONS` is the whole table, and `watchlist.py` carries it out. It is the same for a single job, an
array's element, a pack and an allocation. These differ only in their members, the attempts that they hold:
one, a fixed list, or whatever is placed in them while they run.

The stage says what we are doing about the job. What the scheduler has said of it is in `SchedulerView`.
"""

from enum import Enum, auto
from typing import NamedTuple

from executors.core.context import Symbol
from executors.journal.replay import Attempt
from executors.model.jobs import Request
from executors.model.submissions import Observation, Phase, Ticket


class Stage(Symbol):
    SUBMITTING = auto()  # The submit command has not returned.
    UNCONFIRMED = auto()  # It may not exist: the submit was unclear, or an earlier runner made it.
    QUEUED = auto()  # The scheduler has it, and nothing has started in it.
    RUNNING = auto()
    EXITING = auto()  # Its members have all ended by themselves, so it should soon leave the queue.
    CANCELLING = auto()  # We cancel it, again if need be, until it is seen to have left the queue.
    GONE = auto()  # We no longer follow it.


class Trigger(Symbol):
    """A stage that has no transition for a trigger ignores it."""

    IDENTIFIED = auto()  # The submit command gave its id, or a listing shows it under our token.
    UNCLEAR = auto()  # The submit may or may not have made it.
    NOT_MADE = auto()  # The submit was refused, found the queue full, or never reached the scheduler.
    STARTED = auto()  # A start record shows that its batch script runs.
    WITHDRAWN = auto()  # That start record has turned out to be a claim of our own.
    EMPTIED = auto()  # Its last member has just exited.
    CANCEL = auto()  # Nothing in it is to go on, as after a cancel or at the pend limit.
    LEFT = auto()  # It is known to have left the queue, or never to have entered it.
    OUT_OF_REACH = auto()  # We cannot follow it any longer, and leave it to `runjobs resume`.


_S, _T = Stage, Trigger
_GIVEN_UP = {_T.CANCEL: _S.CANCELLING, _T.OUT_OF_REACH: _S.GONE}

TRANSITIONS: dict[Stage, dict[Trigger, Stage]] = {
    _S.SUBMITTING: {
        _T.IDENTIFIED: _S.QUEUED,
        _T.UNCLEAR: _S.UNCONFIRMED,
        _T.NOT_MADE: _S.GONE,
        _T.STARTED: _S.RUNNING,
        **_GIVEN_UP,
    },
    _S.UNCONFIRMED: {_T.IDENTIFIED: _S.QUEUED, _T.STARTED: _S.RUNNING, _T.LEFT: _S.GONE, **_GIVEN_UP},
    _S.QUEUED: {_T.STARTED: _S.RUNNING, _T.LEFT: _S.GONE, **_GIVEN_UP},
    _S.RUNNING: {_T.WITHDRAWN: _S.QUEUED, _T.EMPTIED: _S.EXITING, _T.LEFT: _S.GONE, **_GIVEN_UP},
    _S.EXITING: {_T.CANCEL: _S.CANCELLING, _T.LEFT: _S.GONE},
    _S.CANCELLING: {_T.NOT_MADE: _S.GONE, _T.LEFT: _S.GONE, _T.OUT_OF_REACH: _S.GONE},
    _S.GONE: {},
}


class Role(Enum):
    BATCH = auto()  # It is submitted with all its members, and has no use once they have ended.
    ALLOCATION = auto()  # Its pool places members in it while it runs, and keeps it between them.
    DUPLICATE = auto()  # A submit was repeated on its way, and this is the copy that we do not use.


class Cancels(NamedTuple):
    """The cancel commands that have been sent for a job that is `CANCELLING`."""

    number: int
    last_at: float


class SchedulerView:
    """What listings of the queue and the scheduler's accounting have shown of one job."""

    def __init__(self) -> None:
        self.polled_at: float | None = None  # when the last listing that covered it began
        self.status: Observation | None = None
        self.status_since = 0.0  # when it entered the phase of `status`
        self.suspended_for = 0.0  # This does not count the present suspension.
        self.missing_since: float | None = None  # since when the scheduler has not listed it
        self.final: Observation | None = None  # the scheduler's final status
        self.final_at: float | None = None
        self.accounted_at: float | None = None  # when accounting was last asked about it
        self.forgotten = False  # Accounting says that no final status will ever come.
        self.inconclusive: Observation | None = None  # an answer of accounting that was not a final status

    @property
    def ended(self) -> bool:
        return self.final is not None or self.missing_since is not None

    @property
    def suspended(self) -> bool:
        """A state that we do not know counts too, since the job may not be running."""
        return self.status is not None and self.status.phase in (Phase.SUSPENDED, Phase.UNKNOWN)

    def in_phase(self, phase: Phase) -> bool:
        return self.status is not None and self.status.phase is phase

    def listed(self, row: Observation, first_start: float | None, asked_at: float, now: float) -> None:
        self.polled_at, self.missing_since, self.forgotten = asked_at, None, False
        if self.status is None or (self.status.phase, self.status.restarts) != (row.phase, row.restarts):
            if self.suspended and first_start is not None:
                self.suspended_for += now - max(self.status_since, first_start)
            self.status_since = now
        self.status = row
        if row.phase is Phase.ENDED and self.final is None:
            self.final, self.final_at = row, now

    def not_listed(self, has_id: bool, asked_at: float, now: float) -> None:
        """A job that has no id may still be on its way into the queue."""
        self.polled_at = asked_at
        if has_id and self.missing_since is None:
            self.missing_since = now

    def accounted(self, row: Observation | None, has_started: bool, asked_at: float, now: float) -> None:
        self.accounted_at = asked_at
        if row is None or self.missing_since is None:
            return
        if row.phase is Phase.FORGOTTEN or (row.if_unstarted and has_started):
            self.forgotten = True
        elif row.phase is Phase.ENDED:
            self.final, self.final_at = row, now
        else:
            self.inconclusive = row

    def doubt_absence(self) -> None:
        """One listing may have missed the job, and a needless cancel does no harm."""
        if self.final is None:
            self.missing_since = None

    def forget(self) -> None:
        """What the scheduler said was about a duplicate, or was a guess that has proved wrong."""
        self.status = self.final = self.final_at = self.missing_since = None
        self.forgotten = False


class SchedulerJob:
    """Only `watchlist.py` changes it. `ticket` is how the executor's calls name it."""

    def __init__(self, executor: str, ticket: Ticket, request: Request | None, role: Role) -> None:
        self.executor = executor
        self.token, self.element, self.id = ticket.token, ticket.element, ticket.id
        self._ticket = ticket
        self.request = request  # This is not known of a job that an earlier runner submitted.
        self.role = role
        self.is_allocation = role is Role.ALLOCATION

        self.stage = Stage.SUBMITTING
        self.stage_since = 0.0
        self.seen = SchedulerView()
        self.submitted_at: float | None = None  # when the submit command returned
        self.first_start: float | None = None  # when we learned that something had started in it
        self.cancels: Cancels | None = None

        # An id from the journal may by now be another job's, until the scheduler lists it under our token.
        self.id_is_ours = True
        self.duplicates: list[str] = []  # the ids of other live jobs that have its token

        self.members: dict[int, Attempt] = {}  # by the number of the attempt's job
        self.claimed_by: dict[int, str] = {}  # for each member that has started, the id in its start record
        self.size = 0  # how many members it has had
        self.kept = self.is_allocation  # It stays when it has no member, until its pool releases it.
        self.has_unfollowed = False  # An attempt may run on in it, for `resume` to take up.

    @property
    def ticket(self) -> Ticket:
        if self._ticket.id != self.id:
            self._ticket = self._ticket._replace(id=self.id)
        return self._ticket

    @property
    def is_pack(self) -> bool:
        return not self.is_allocation and any(member.packed for member in self.members.values())

    def is_duplicated_by(self, id: str) -> bool:
        """Whether a member whose start record has this id runs in another copy of this job."""
        return id not in ("", self.id) and not self.is_allocation
