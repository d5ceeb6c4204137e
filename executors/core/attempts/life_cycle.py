"""The life cycle of an attempt, from its submit to its verdict.

    QUEUED ------> RUNNING ------> EXITED ------> COLLECTING --> DONE
      |             |    \\--> AWAITING_RECORD --/    ^
      v             \\-------> STOPPING --------------|
    CLAIMING --> WITHDRAWN ---------------------------/   (or back to the job, as a requeue)

`TRANSITIONS` is the whole table. Some triggers are facts that arrive: a record was read, a claim was
taken. The others come from `check`, which looks at the evidence and the time, and gives either the
next trigger or what to wait for. `attempts.py` calls it whenever either has changed.

Two rules explain most of the checks:

- We give up on an attempt as unstarted only once we hold its claim, that is, once we have created its
  start record ourselves. That proves that it never ran, and makes sure that it never will.
- A pend limit, or a wait for evidence, ends only when a query or scan that began after it shows no change.
  So nothing happens while the scheduler cannot be asked.
"""

from collections.abc import Callable
from enum import Enum, auto
from typing import NamedTuple

from executors.core.context import earliest, reached
from executors.core.queue.scheduler_job import Allocation
from executors.core.queue.timing import next_query
from executors.core.verdicts.verdict import Evidence, passes
from executors.jobscript.records import EndRecord, StartRecord
from executors.journal.replay import JobState
from executors.model.attempts import AttemptSpec, time_limit
from executors.model.jobs import ExecutorSpec, Request
from executors.model.states import Reason, Verdict
from executors.model.submissions import Observation, Phase
from executors.model.words import duration

SUBMIT_SETTLES = 3.0  # how long after an unclear submit its job may still turn up
EARLY_POLLS = (2.0, 8.0)  # when to ask after a new kind of request, which may never be able to start
WRAPPER_STOPS = 10.0  # the longest that a wrapper takes to notice its cancel file and end the job
LEAST_OVERDUE = 25.0  # past its limit, a job may ignore SIGTERM for as long as the scheduler grants
FRESH = 0.1  # a job that starts in this first part of an allocation's time has nearly all of it
FREE_REQUEUES = 2  # how often in a row an attempt may end without starting before that costs a retry


class Stage(Enum):
    QUEUED = auto()  # submitted, or being submitted, with no start record
    CLAIMING = auto()  # we have given up waiting, and are taking its claim
    WITHDRAWN = auto()  # we hold its claim
    RUNNING = auto()
    STOPPING = auto()  # we have asked it to stop, and wait for its end record
    EXITED = auto()  # it has an end record; unless that passes, we wait for the scheduler's final status
    AWAITING_RECORD = auto()  # it has the final status, and its end record may only be late
    COLLECTING = auto()  # it has a verdict, but its output is not yet fetched and checked
    DONE = auto()


class Trigger(Enum):
    # Facts that arrive. A stage with no transition for one of these ignores it.
    STARTED = auto()  # its start record exists
    ENDED = auto()  # its end record was read
    CLAIMED = auto()  # its start record is ours
    NOT_SUBMITTED = auto()  # the submit made no job
    COLLECTED = auto()
    OUT_OF_TIME = auto()  # the run ends now, though the attempt's stop is not confirmed
    # Results of `check`.
    GIVE_UP = auto()  # stop waiting for it to start
    STOP = auto()
    WRITE_CANCEL_FILE = auto()  # its wrapper has to stop it, since the scheduler cannot
    ALLOCATION_ENDED = auto()
    ALLOCATION_LIVES = auto()  # the final status was that of a duplicate
    JUDGE = auto()  # there is enough evidence, or no more will come
    REQUEUE = auto()  # it never ran, so its job goes again at no cost in retries
    OUT_OF_REACH = auto()  # we cannot follow it any longer, and it may still run


_S, _T = Stage, Trigger
_UNSTARTED = {_T.STARTED: _S.RUNNING, _T.ENDED: _S.EXITED, _T.CLAIMED: _S.WITHDRAWN}
_UNSTARTED |= {_T.OUT_OF_REACH: _S.DONE, _T.OUT_OF_TIME: _S.COLLECTING}
# CLAIMED is here because a start record that we could not create may turn out to be an earlier runner's.
_STARTED = {_T.ENDED: _S.EXITED, _T.CLAIMED: _S.WITHDRAWN, _T.JUDGE: _S.COLLECTING}
_STARTED |= {_T.OUT_OF_TIME: _S.COLLECTING}

TRANSITIONS: dict[Stage, dict[Trigger, Stage]] = {
    _S.QUEUED: {**_UNSTARTED, _T.GIVE_UP: _S.CLAIMING, _T.NOT_SUBMITTED: _S.DONE},
    _S.CLAIMING: _UNSTARTED,
    _S.WITHDRAWN: {_T.JUDGE: _S.COLLECTING, _T.REQUEUE: _S.DONE, _T.OUT_OF_TIME: _S.COLLECTING},
    _S.RUNNING: {
        **_STARTED,
        _T.STOP: _S.STOPPING,
        _T.ALLOCATION_ENDED: _S.AWAITING_RECORD,
        _T.WRITE_CANCEL_FILE: _S.RUNNING,
        _T.OUT_OF_REACH: _S.DONE,
    },
    _S.STOPPING: {**_STARTED, _T.WRITE_CANCEL_FILE: _S.STOPPING, _T.OUT_OF_REACH: _S.DONE},
    _S.EXITED: {_T.JUDGE: _S.COLLECTING, _T.OUT_OF_TIME: _S.COLLECTING, _T.OUT_OF_REACH: _S.DONE},
    _S.AWAITING_RECORD: {
        **_STARTED,
        _T.STOP: _S.STOPPING,
        _T.ALLOCATION_LIVES: _S.RUNNING,
        _T.WRITE_CANCEL_FILE: _S.AWAITING_RECORD,
        _T.OUT_OF_REACH: _S.DONE,
    },
    _S.COLLECTING: {_T.COLLECTED: _S.DONE},
    _S.DONE: {},
}


class Adjustment(Enum):
    """What to do differently when a requeued attempt is submitted again."""

    COUNT_FAILED_LAUNCH = auto()
    DROP_EXCLUSIONS = auto()  # the nodes that we excluded left too few
    SMALLER_PACK = auto()


class Step(NamedTuple):
    trigger: Trigger
    verdict: Verdict | None = None  # our own reason to end the attempt, if we have one
    why: str = ""  # for a requeue
    adjustment: Adjustment | None = None


class Wait(NamedTuple):
    poll_at: float | None = None  # a query of the scheduler should begin then
    scan_at: float | None = None  # a scan of the records should begin then
    wake_at: float | None = None  # check again then, even with no news


class Timing:
    """What holds for all attempts on one connection."""

    def __init__(self, spec: ExecutorSpec, queued: bool) -> None:
        # Of the executors that share it, the shortest interval counts, and the longest waits.
        self.poll_interval = spec.poll_interval
        self.lost_after = spec.lost_after
        self.outage_limit = spec.outage_limit
        self.queued = queued  # false where there is no scheduler
        self.scanned_at: float | None = None  # when the last good scan of the records began
        self.answering_since: float | None = None  # when the last outage ended
        self.status_delay = 0.0  # added to `lost_after` while the scheduler's log lags
        self.proven: set[Request | None] = set()  # requests that have been seen to start

    def after_outage(self, since: float) -> float:
        """A wait that an outage interrupted begins again."""
        return since if self.answering_since is None else max(since, self.answering_since)

    def lost_at(self, since: float) -> float:
        return self.after_outage(since) + self.lost_after + self.status_delay if self.queued else since


class ActiveAttempt:
    """An attempt that has no verdict in the journal yet."""

    def __init__(
        self, job: JobState, executor: ExecutorSpec, allocation: Allocation, pending_since: float
    ) -> None:
        self.job = job
        self.stored = job.attempts[-1]  # as the journal has it; `stored.stop` is why we are stopping it
        self.spec = AttemptSpec(
            job.number, job.spec, job.plan, self.stored.serial, len(job.attempts), self.stored.shares
        )
        self.records = self.spec.records
        self.executor = executor
        self.allocation = allocation
        self.pending_since = pending_since
        self.memory: int | None = None  # what it asked for in place of its plan's
        self.failed_launches = 0  # of the attempts that were requeued just before this one
        self.stage = Stage.QUEUED
        self.step_once_claimed: Step | None = None  # what we are taking the claim for
        self.claimed = False
        self.start: StartRecord | None = None
        self.started_at: float | None = None  # by our clock; known even if the record cannot be read yet
        self.end: EndRecord | None = None
        self.ended_at: float | None = None
        self.stopping_since: float | None = None
        self.cancel_file_at: float | None = None
        self.unreachable: Verdict | None = None  # set once we have given up on its scheduler or its files
        self.can_claim = True
        # In a shared allocation:
        self.ordered_at: float | None = None  # when its order had been written
        self.agent_left = False  # on one of its nodes, so that it cannot start
        self.dead_nodes: tuple[str, ...] = ()
        # Until each of its nodes is known to have outlived it, even an exit code of 0 proves nothing.
        self.nodes_in_doubt = len(self.spec.shares) > 1

    @property
    def in_a_duplicate(self) -> bool:
        """Its pack was submitted twice, and the allocation's status is that of the other copy."""
        elsewhere = self.start is not None and self.start.id not in ("", self.allocation.id)
        return elsewhere and not self.allocation.shared


def check(attempt: ActiveAttempt, timing: Timing, now: float) -> Step | Wait:
    return _CHECKS[attempt.stage](attempt, timing, now)


# Before it has started


def _queued(attempt: ActiveAttempt, timing: Timing, now: float) -> Step | Wait:
    has_fallback = attempt.stored.plan + 1 < len(attempt.job.spec.plans)
    if attempt.unreachable and not (attempt.can_claim and (has_fallback or attempt.stored.stop)):
        return Step(Trigger.OUT_OF_REACH, attempt.unreachable)
    next_step = unstarted_outcome(attempt, timing)
    return next_step if isinstance(next_step, Wait) else Step(Trigger.GIVE_UP)


def _claiming(attempt: ActiveAttempt, timing: Timing, now: float) -> Step | Wait:
    return Wait() if attempt.can_claim else Step(Trigger.OUT_OF_REACH, attempt.unreachable)


def _withdrawn(attempt: ActiveAttempt, timing: Timing, now: float) -> Step | Wait:
    if attempt.step_once_claimed and not attempt.stored.stop:
        return attempt.step_once_claimed
    if isinstance(next_step := unstarted_outcome(attempt, timing), Step):
        return next_step
    # An earlier runner took the claim, and died before it wrote why. One query may show the reason.
    return Wait(poll_at=now) if attempt.allocation.polled_at is None else _requeue("it had been withdrawn")


def unstarted_outcome(attempt: ActiveAttempt, timing: Timing) -> Step | Wait:
    """How an attempt that has not started is to end once we hold its claim, or a `Wait` if it may start."""
    allocation = attempt.allocation
    if attempt.stored.stop or attempt.unreachable:
        return Step(Trigger.JUDGE, attempt.unreachable)
    if (status := allocation.final or allocation.status) and (step := _will_not_start(attempt, status)):
        return step
    if allocation.submitted_at is None:
        return Wait()
    if allocation.id is None:
        return _look_for_unconfirmed(attempt, allocation.submitted_at, timing)
    if allocation.missing_since is not None:
        return _left_the_queue_unstarted(attempt, timing.lost_at(allocation.missing_since))
    if allocation.shared and not allocation.suspended:
        return _waiting_for_its_agent(attempt, timing)
    deadline = _pend_deadline(attempt)
    if deadline is not None and reached(allocation.polled_at, deadline):
        return Step(Trigger.JUDGE, _pend_timeout(attempt))
    if allocation.request in timing.proven or not timing.queued:
        return Wait(poll_at=deadline)
    early = (allocation.submitted_at + delay for delay in EARLY_POLLS)
    return Wait(poll_at=earliest(deadline, *(at for at in early if not reached(allocation.polled_at, at))))


def _will_not_start(attempt: ActiveAttempt, status: Observation) -> Step | None:
    allocation, stored = attempt.allocation, attempt.stored
    impossible = status.phase is Phase.NEVER or status.cause is Reason.REJECTED
    if stored.avoided and (impossible or status.phase is Phase.STARVED):
        return _requeue(status.text, Adjustment.DROP_EXCLUSIONS)
    if impossible and allocation.size > 1 and not allocation.shared:
        return _requeue(status.text, Adjustment.SMALLER_PACK)
    if impossible:
        return Step(Trigger.JUDGE, Verdict(Reason.REJECTED, f"it can never start ({status.text})"))
    if allocation.final:
        if stored.packed and status.cause is not Reason.EXTERNAL:
            return _ended_without_starting(attempt, f"its allocation ended first ({status.text})")
        return Step(Trigger.JUDGE)
    if status.phase is Phase.STUCK or (status.restarts and status.phase is Phase.PENDING):
        if stored.packed:
            return _ended_without_starting(attempt, f"the scheduler restarted its allocation ({status.text})")
        detail = f"the scheduler could not launch it ({status.text})"
        return Step(Trigger.JUDGE, Verdict(Reason.LAUNCH_FAILED, detail))
    return None


def _waiting_for_its_agent(attempt: ActiveAttempt, timing: Timing) -> Step | Wait:
    if attempt.dead_nodes or attempt.agent_left:
        return _requeue("its allocation, or a node of it, was gone before it started")
    if attempt.ordered_at is None:
        return Wait()
    # A dead node is found well before this.
    since = max(attempt.ordered_at, attempt.allocation.status_since)
    deadline = timing.after_outage(since) + 3 * max(timing.lost_after, WRAPPER_STOPS)
    if not reached(timing.scanned_at, deadline):
        return Wait(scan_at=deadline)
    return _failed_launch(attempt, "the agent on its node did not start it")


def _look_for_unconfirmed(attempt: ActiveAttempt, submitted_at: float, timing: Timing) -> Step | Wait:
    """The submit's outcome was unclear. We ask at once, and again when its job has had time to appear."""
    polled_at = attempt.allocation.polled_at
    settled = submitted_at + (SUBMIT_SETTLES if timing.queued else 0)
    if reached(polled_at, settled):
        return _ended_without_starting(attempt, "the submit's outcome was unclear, and no job appeared")
    return Wait(poll_at=settled if reached(polled_at, submitted_at) else submitted_at)


def _left_the_queue_unstarted(attempt: ActiveAttempt, lost_at: float) -> Step | Wait:
    if not reached(attempt.allocation.polled_at, lost_at):
        return Wait(poll_at=lost_at)
    if not reached(attempt.allocation.accounted_at, lost_at):
        return Wait()
    if attempt.stored.packed:
        return _ended_without_starting(attempt, "its allocation left the queue")
    return Step(Trigger.JUDGE)


def _ended_without_starting(attempt: ActiveAttempt, why: str) -> Step:
    if attempt.allocation.first_start is not None:  # other jobs ran there, so the launch worked
        return _requeue(why)
    return _failed_launch(attempt, why)


def _failed_launch(attempt: ActiveAttempt, why: str) -> Step:
    if attempt.failed_launches < FREE_REQUEUES:
        return _requeue(why, Adjustment.COUNT_FAILED_LAUNCH)
    detail = f"{why}, {attempt.failed_launches + 1} times in a row"
    return Step(Trigger.JUDGE, Verdict(Reason.LAUNCH_FAILED, detail))


def _requeue(why: str, adjustment: Adjustment | None = None) -> Step:
    return Step(Trigger.REQUEUE, why=why, adjustment=adjustment)


def _pend_deadline(attempt: ActiveAttempt) -> float | None:
    """A job that waits its turn in a running pack is not pending. A suspended one is."""
    allocation = attempt.allocation
    deadline = attempt.pending_since + attempt.spec.plan.max_pend_time
    if allocation.first_start is None:
        return deadline
    if not allocation.suspended:
        return None
    left = min(deadline - allocation.first_start, attempt.spec.plan.max_pend_time) - allocation.suspended_for
    return allocation.status_since + max(left, 0)


def _pend_timeout(attempt: ActiveAttempt) -> Verdict:
    status = attempt.allocation.status
    waited = f"it was still waiting after {duration(attempt.spec.plan.max_pend_time)}"
    return Verdict(Reason.PEND_TIMEOUT, f"{waited} ({status.text})" if status else waited)


# After it has started


def _running(attempt: ActiveAttempt, timing: Timing, now: float) -> Step | Wait:
    allocation = attempt.allocation
    if interrupted := _interrupted(attempt):
        return interrupted
    if final_status(attempt):
        return Step(Trigger.ALLOCATION_ENDED)
    if attempt.dead_nodes:
        # What is left of it on other nodes must not overlap its retry. Or its end record may only be late.
        if attempt.cancel_file_at is None:
            return Step(Trigger.WRITE_CANCEL_FILE)
        stopped_by = attempt.cancel_file_at + min(timing.lost_after, WRAPPER_STOPS)
        return Step(Trigger.JUDGE) if reached(timing.scanned_at, stopped_by) else Wait(scan_at=stopped_by)
    if allocation.ended or allocation.in_phase(Phase.ENDING):
        return _vanishing(attempt, timing)
    deadline = _pend_deadline(attempt)
    if deadline is not None and reached(allocation.polled_at, deadline):
        return Step(Trigger.STOP, _pend_timeout(attempt))
    limit, _ = time_limit(attempt.spec.plan, attempt.executor)
    if not limit or allocation.suspended:
        return Wait(poll_at=deadline)
    # The wrapper enforces the time limit. If it has not, its node is frozen or cut off.
    assert attempt.started_at is not None
    overdue = attempt.started_at + allocation.suspended_for + limit + max(timing.lost_after, LEAST_OVERDUE)
    if reached(allocation.polled_at, overdue):
        detail = f"its node did not stop it at its limit of {duration(limit)}"
        return Step(Trigger.STOP, Verdict(Reason.LOST, detail))
    return Wait(poll_at=earliest(deadline, overdue))


def _interrupted(attempt: ActiveAttempt) -> Step | None:
    if attempt.stored.stop:
        return Step(Trigger.STOP)
    return Step(Trigger.OUT_OF_REACH, attempt.unreachable) if attempt.unreachable else None


def _vanishing(attempt: ActiveAttempt, timing: Timing) -> Step | Wait:
    """Its job is leaving the queue or has left, with neither an end record nor a final status."""
    allocation = attempt.allocation
    missing = allocation.missing_since
    lost_at = timing.lost_at(allocation.status_since if missing is None else missing)
    if not reached(allocation.polled_at, lost_at):
        soon = next_query(allocation.status_since, allocation.polled_at, 1) if missing is None else None
        return Wait(poll_at=earliest(lost_at, soon))
    if not reached(timing.scanned_at, lost_at):
        return Wait(scan_at=lost_at)
    if missing is not None and allocation.final is None and not reached(allocation.accounted_at, lost_at):
        return Wait()
    return Step(Trigger.JUDGE)


def _stopping(attempt: ActiveAttempt, timing: Timing, now: float) -> Step | Wait:
    allocation = attempt.allocation
    # If other jobs go on in its allocation, only its cancel file can stop it.
    by_file = attempt.stored.packed and allocation.cancel_wanted_at is None and not allocation.ended
    if attempt.unreachable:
        return Step(Trigger.OUT_OF_REACH, attempt.unreachable) if by_file else Step(Trigger.JUDGE)
    if by_file and attempt.cancel_file_at is None:
        return Step(Trigger.WRITE_CANCEL_FILE)
    assert attempt.stopping_since is not None
    patience = max(timing.lost_after, WRAPPER_STOPS)
    if by_file:  # a scan comes only after the file has been written
        deadline = timing.after_outage(attempt.stopping_since) + patience
        return Step(Trigger.JUDGE) if reached(timing.scanned_at, deadline) else Wait(scan_at=deadline)
    deadline = attempt.stopping_since + patience
    allocation_ended_at = earliest(allocation.final_at, allocation.missing_since)
    if now >= deadline or (
        allocation_ended_at is not None and reached(timing.scanned_at, allocation_ended_at)
    ):
        return Step(Trigger.JUDGE)
    return Wait(scan_at=allocation_ended_at, wake_at=deadline)


def _exited(attempt: ActiveAttempt, timing: Timing, now: float) -> Step | Wait:
    """An end record that passes is enough. For any other, the scheduler may know of a cause."""
    allocation, end, ended_at = attempt.allocation, attempt.end, attempt.ended_at
    assert end and ended_at is not None
    if _lost_nodes(attempt):
        return Step(Trigger.JUDGE)
    if attempt.nodes_in_doubt and not attempt.stored.stop:
        return Step(Trigger.OUT_OF_REACH, attempt.unreachable) if attempt.unreachable else Wait()
    if passes(end, attempt.spec.plan) or attempt.stored.stop or attempt.unreachable or not timing.queued:
        return Step(Trigger.JUDGE)
    if final_status(attempt) or allocation.forgotten:
        return Step(Trigger.JUDGE)
    status, missing = allocation.status, allocation.missing_since
    lives_on = status and status.phase is Phase.RUNNING and not status.cause and missing is None
    if attempt.stored.packed and lives_on and reached(allocation.polled_at, ended_at) and not end.cut_short:
        return Step(Trigger.JUDGE)  # nothing has happened to its pack, so the failure is its own
    # An epilogue may run for minutes, and the final status comes only after it.
    epilogue = 3 * timing.lost_after if allocation.in_phase(Phase.ENDING) else 0
    deadline = timing.lost_at(max(ended_at + epilogue, ended_at if missing is None else missing))
    if not reached(allocation.polled_at, deadline):
        soon = next_query(timing.after_outage(ended_at), allocation.polled_at) if missing is None else None
        return Wait(poll_at=earliest(deadline, soon))
    # A signal from outside may have been a cancel, which no retry should undo, so accounting has to answer.
    unexplained = end.cut_short and missing is not None and allocation.final is None
    return Wait() if unexplained and not reached(allocation.accounted_at, deadline) else Step(Trigger.JUDGE)


def _awaiting_record(attempt: ActiveAttempt, timing: Timing, now: float) -> Step | Wait:
    allocation, plan = attempt.allocation, attempt.spec.plan
    if interrupted := _interrupted(attempt):
        return interrupted
    if (final := final_status(attempt)) is None:
        return Step(Trigger.ALLOCATION_LIVES)
    since = allocation.status_since if allocation.final_at is None else allocation.final_at
    needs_record = attempt.stored.packed or plan.reads_output or attempt.job.spec.generates
    if final.cause is Reason.LOST:
        # It may still run where the scheduler cannot reach it, and must not overlap its retry.
        if attempt.cancel_file_at is None:
            return Step(Trigger.WRITE_CANCEL_FILE)
        deadline = attempt.cancel_file_at + min(timing.lost_after, WRAPPER_STOPS)
    elif attempt.stored.packed and (final.cause or final.signal):
        # It may have passed shortly before its pack was ended, and must not run again.
        deadline = since + timing.lost_after
    elif final.cause or final.signal or not timing.queued:
        deadline = since
    elif final.code == 0 and attempt.start and not needs_record:
        deadline = since  # the wrapper exits with 0 only for a job that passed
    else:
        deadline = timing.after_outage(since) + timing.lost_after
    return Step(Trigger.JUDGE) if reached(timing.scanned_at, deadline) else Wait(scan_at=deadline)


def _nothing_to_check(attempt: ActiveAttempt, timing: Timing, now: float) -> Wait:
    return Wait()


_CHECKS: dict[Stage, Callable[[ActiveAttempt, Timing, float], Step | Wait]] = {
    Stage.QUEUED: _queued,
    Stage.CLAIMING: _claiming,
    Stage.WITHDRAWN: _withdrawn,
    Stage.RUNNING: _running,
    Stage.STOPPING: _stopping,
    Stage.EXITED: _exited,
    Stage.AWAITING_RECORD: _awaiting_record,
    Stage.COLLECTING: _nothing_to_check,
    Stage.DONE: _nothing_to_check,
}


# The evidence for the verdict


def final_status(attempt: ActiveAttempt) -> Observation | None:
    """The scheduler's final status for that run of the job which took the claim."""
    allocation = attempt.allocation
    if attempt.in_a_duplicate:
        return None
    status = allocation.final or allocation.status
    if status and attempt.start and status.restarts > attempt.start.restarts:
        cause = Reason.PREEMPTED if status.cause is Reason.PREEMPTED else Reason.NODE_FAIL
        text = f"requeued, and now {status.text}"
        return status._replace(cause=cause, text=text, nodes=(), code=None, signal=None)
    return allocation.final


def _early_cause(attempt: ActiveAttempt) -> Observation | None:
    """The cause that the scheduler gave for a signal while it still listed the job."""
    status, end = attempt.allocation.status, attempt.end
    return (
        status if status and status.cause and end and end.cut_short and not attempt.in_a_duplicate else None
    )


def _lost_nodes(attempt: ActiveAttempt) -> tuple[str, ...]:
    """The dead nodes that may have died under it, and not only after its end."""
    ended_first = attempt.end and not (attempt.nodes_in_doubt or attempt.end.stop == "cancel")
    return () if ended_first or attempt.claimed else attempt.dead_nodes


def evidence(attempt: ActiveAttempt, timing: Timing, own_reason: Verdict | None = None) -> Evidence:
    first, started, packed = attempt.allocation.first_start, attempt.started_at, attempt.stored.packed
    return Evidence(
        attempt.spec.plan,
        attempt.start,
        attempt.end,
        final_status(attempt) or _early_cause(attempt),
        never_started=attempt.claimed,
        stop=attempt.stored.stop or own_reason,
        watchdog=attempt.executor.max_job_time,
        packed=packed,
        started_late=packed and first is not None and reached(started, first + WRAPPER_STOPS),
        queued=timing.queued,
        dead_nodes=_lost_nodes(attempt),
        nodes_in_doubt=attempt.nodes_in_doubt,
    )


def in_shared_allocation(evidence: Evidence, allocation_started: float, cut_off_before: bool) -> Evidence:
    """Adds what tells a job that the allocation's end cut off from one that had nearly all of its time.

    A job that started too late for its own `time` gets one more allocation for that reason, and no more.
    """
    assert evidence.plan.allocation
    time, start, end = evidence.plan.allocation.time, evidence.start, evidence.end
    early, own = time * FRESH, evidence.plan.request.time
    if own and own <= time and not cut_off_before:
        early = min(early, time - own)
    return evidence._replace(
        started_late=start is not None and start.time > allocation_started + max(early, 5),
        # Its launcher may have been killed first, so that it seems to have failed by itself.
        outlasted_allocation=end is not None and end.time >= allocation_started + time - 2,
    )
