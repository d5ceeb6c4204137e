"""The life cycle of an attempt, from its submit to its verdict.

    QUEUED ------> RUNNING ------> EXITED ------> COLLECTING --> DONE
      |             |    \\--> AWAITING_RECORD --/    ^
      v             \\-------> STOPPING --------------|
    CLAIMING --> WITHDRAWN ---------------------------/   (or back to the job, as a requeue)

`TRANSITIONS` is the whole table, and `tracker.py` carries it out. Some triggers are facts that arrive, such
as a record that was read. The others come from `checks.py`, which looks at the evidence and the time.
"""

from enum import Enum, auto
from typing import NamedTuple

from executors.core.context import Symbol
from executors.core.queue.scheduler_job import SchedulerJob
from executors.jobscript.records import EndRecord, StartRecord
from executors.journal.replay import JobState
from executors.model.attempts import AttemptSpec
from executors.model.jobs import ExecutorSpec
from executors.model.states import Verdict


class Stage(Symbol):
    QUEUED = auto()  # It is submitted, or being submitted, and has no start record.
    CLAIMING = auto()  # We have given up waiting, and are taking its claim.
    WITHDRAWN = auto()  # We hold its claim.
    RUNNING = auto()
    STOPPING = auto()  # We have asked it to stop, and wait for its end record.
    EXITED = auto()  # It has an end record. Unless that passes, we wait for the scheduler's final status.
    AWAITING_RECORD = auto()  # It has the final status, and its end record may only be late.
    COLLECTING = auto()  # It has a verdict, but its output is not yet fetched and checked.
    DONE = auto()


class Trigger(Symbol):
    # These are facts that arrive. A stage with no transition for one of them ignores it.
    STARTED = auto()  # Its start record exists.
    ENDED = auto()  # Its end record was read.
    CLAIMED = auto()  # Its start record is ours.
    NOT_SUBMITTED = auto()  # The submit made no job.
    COLLECTED = auto()
    OUT_OF_TIME = auto()  # The run ends now. An attempt that we stop is CLAIMING or STOPPING by then.
    # These are the results of `check`.
    GIVE_UP = auto()  # We stop waiting for it to start.
    STOP = auto()
    WRITE_CANCEL_FILE = auto()  # Its wrapper has to stop it, since the scheduler cannot.
    SCHEDULER_JOB_ENDED = auto()
    SCHEDULER_JOB_LIVES = auto()  # The final status was that of a duplicate.
    JUDGE = auto()  # There is enough evidence, or no more will come.
    REQUEUE = auto()  # It never ran, so its job goes again at no cost in retries.
    OUT_OF_REACH = auto()  # We cannot follow it any longer, and it may still run.


_S, _T = Stage, Trigger
_UNSTARTED = {_T.STARTED: _S.RUNNING, _T.CLAIMED: _S.WITHDRAWN, _T.OUT_OF_REACH: _S.DONE}
# CLAIMED is here because a start record that we could not create may turn out to be an earlier runner's.
_STARTED = {_T.ENDED: _S.EXITED, _T.CLAIMED: _S.WITHDRAWN, _T.JUDGE: _S.COLLECTING, _T.OUT_OF_REACH: _S.DONE}

TRANSITIONS: dict[Stage, dict[Trigger, Stage]] = {
    _S.QUEUED: {**_UNSTARTED, _T.GIVE_UP: _S.CLAIMING, _T.NOT_SUBMITTED: _S.DONE},
    _S.CLAIMING: {**_UNSTARTED, _T.OUT_OF_TIME: _S.COLLECTING},
    _S.WITHDRAWN: {_T.JUDGE: _S.COLLECTING, _T.REQUEUE: _S.DONE},
    _S.RUNNING: {
        **_STARTED,
        _T.STOP: _S.STOPPING,
        _T.SCHEDULER_JOB_ENDED: _S.AWAITING_RECORD,
        _T.WRITE_CANCEL_FILE: _S.RUNNING,
    },
    _S.STOPPING: {**_STARTED, _T.WRITE_CANCEL_FILE: _S.STOPPING, _T.OUT_OF_TIME: _S.COLLECTING},
    _S.EXITED: {_T.JUDGE: _S.COLLECTING, _T.OUT_OF_REACH: _S.DONE},
    _S.AWAITING_RECORD: {
        **_STARTED,
        _T.STOP: _S.STOPPING,
        _T.SCHEDULER_JOB_LIVES: _S.RUNNING,
        _T.WRITE_CANCEL_FILE: _S.AWAITING_RECORD,
    },
    _S.COLLECTING: {_T.COLLECTED: _S.DONE},
    _S.DONE: {},
}


class Adjustment(Enum):
    """What to do differently when a requeued attempt is submitted again."""

    COUNT_FAILED_LAUNCH = auto()
    DROP_EXCLUSIONS = auto()  # The nodes that we excluded left too few.
    SMALLER_PACK = auto()


class Step(NamedTuple):
    trigger: Trigger
    verdict: Verdict | None = None  # our own reason to end the attempt, if we have one
    why: str = ""  # for a requeue
    adjustment: Adjustment | None = None


class ActiveAttempt:
    """An attempt that has no verdict in the journal yet. Only `tracker.py` changes it."""

    def __init__(
        self,
        job: JobState,
        executor: ExecutorSpec,
        scheduler_job: SchedulerJob,
        pending_since: float,
        memory: int | None,
        failed_launches: int,
        links: tuple[tuple[str, str], ...] = (),
    ) -> None:
        self.job = job
        self.stored = stored = job.attempts[-1]  # This is the journal's. `stored.stop` is why we stop it.
        self.spec = AttemptSpec(
            job.number, job.spec, job.plan, stored.serial, len(job.attempts), stored.shares, links
        )
        self.records = self.spec.records
        self.executor = executor
        self.scheduler_job = scheduler_job
        self.seen = scheduler_job.seen
        self.pending_since = pending_since
        self.memory = memory  # what it asked for in place of its plan's
        self.failed_launches = failed_launches  # of the attempts that were requeued just before this one

        self.stage = Stage.QUEUED
        self.step_once_claimed: Step | None = None  # what we are taking the claim for
        self.claimed = False
        self.start: StartRecord | None = None
        self.started_at: float | None = None  # This is by our clock, and known before the record can be read.
        self.end: EndRecord | None = None
        self.ended_at: float | None = None
        self.stopping_since: float | None = None
        self.cancel_file_at: float | None = None
        self.unreachable: Verdict | None = None  # This is set when we give up on its scheduler or its files.
        self.can_claim = True

        # The rest is for an attempt in an allocation.
        self.ordered_at: float | None = None  # when its order had been written
        self.agent_left = False  # The agent on one of its nodes has ended, so it cannot start.
        self.dead_nodes: tuple[str, ...] = ()
        # Until each of its nodes is known to have outlived it, even an exit code of 0 proves nothing.
        self.nodes_in_doubt = len(self.spec.shares) > 1

    @property
    def has_left(self) -> bool:
        """Whether it is no longer a member of its scheduler job."""
        return self.stage in (Stage.COLLECTING, Stage.DONE)

    @property
    def in_a_duplicate(self) -> bool:
        """Its pack was submitted twice, and what we have seen of the scheduler job is the other copy."""
        return self.start is not None and self.scheduler_job.is_duplicated_by(self.start.id)
