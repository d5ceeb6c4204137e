"""Looks at an attempt's evidence and the time, and gives its next trigger or what to wait for. Pure.

Two rules explain most of the checks:

- We give up on an attempt as unstarted only once we hold its claim, that is, once we have created its
  start record ourselves. That proves that it never ran, and makes sure that it never will.
- A wait for evidence ends only when a query or scan that began after its limit shows no change.
"""

from collections.abc import Callable

from executors.core.attempts.life_cycle import ActiveAttempt, Adjustment, Stage, Step, Trigger
from executors.core.context import earliest, reached
from executors.core.queue import scheduler_job
from executors.core.queue.timing import Timing, Wait, next_query
from executors.core.queue.waiting import FREE_LAUNCHES, Obstacle, Stalled, outlook, pend_timeout, pend_until
from executors.core.verdicts.verdict import Evidence, passes
from executors.model.attempts import time_limit
from executors.model.states import Reason, Verdict
from executors.model.submissions import Observation, Phase
from executors.model.words import duration

WRAPPER_STOPS = 10.0  # A wrapper takes at most so long to notice its cancel file and end the job.
LEAST_OVERDUE = 25.0  # Past its limit, a job may ignore SIGTERM for as long as the scheduler grants.
AGENTS_ARE_READ = 2.0  # Within so long, an allocation reads the status of an agent that owes it an answer.
FRESH = 0.1  # A job that starts in this first part of an allocation's time has nearly all of it.


def check(attempt: ActiveAttempt, timing: Timing, now: float) -> Step | Wait:
    return Wait() if attempt.has_left else _CHECKS[attempt.stage](attempt, timing, now)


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
    return Wait(poll_at=now) if attempt.seen.polled_at is None else _requeue("it had been withdrawn")


def unstarted_outcome(attempt: ActiveAttempt, timing: Timing) -> Step | Wait:
    """How an attempt that has not started is to end once we hold its claim, or a `Wait` if it may start."""
    if attempt.stored.stop or attempt.unreachable:
        return Step(Trigger.JUDGE, attempt.unreachable)
    if (found := outlook(attempt.scheduler_job, timing, attempt.stored.avoided)) is not None:
        return found if isinstance(found, Wait) else _will_not_start(attempt, found)
    if attempt.scheduler_job.is_allocation and not attempt.seen.suspended:
        return _waiting_for_its_agent(attempt, timing)
    wait = pend_until(attempt.scheduler_job, timing, _pend_deadline(attempt))
    return wait or Step(Trigger.JUDGE, _pend_timeout(attempt))


def _will_not_start(attempt: ActiveAttempt, stalled: Stalled) -> Step:
    """A job that was to share its scheduler job with others is not to blame, and goes again."""
    text, packed = stalled.text, attempt.stored.packed
    match stalled.obstacle:
        case Obstacle.TOO_FEW_NODES:
            return _requeue(text, Adjustment.DROP_EXCLUSIONS)
        case Obstacle.IMPOSSIBLE if attempt.scheduler_job.is_pack and attempt.scheduler_job.size > 1:
            return _requeue(text, Adjustment.SMALLER_PACK)
        case Obstacle.IMPOSSIBLE:
            return Step(Trigger.JUDGE, Verdict(Reason.REJECTED, f"it can never start ({text})"))
        case Obstacle.NEVER_APPEARED:
            return _ended_without_starting(attempt, text)
        case Obstacle.ENDED if packed:
            return _ended_without_starting(attempt, f"its allocation ended first ({text})")
        case Obstacle.VANISHED if packed:
            return _ended_without_starting(attempt, "its allocation left the queue")
        case Obstacle.NOT_LAUNCHED if packed:
            return _ended_without_starting(attempt, f"the scheduler restarted its allocation ({text})")
        case Obstacle.NOT_LAUNCHED:
            return Step(
                Trigger.JUDGE, Verdict(Reason.LAUNCH_FAILED, f"the scheduler could not launch it ({text})")
            )
    return Step(Trigger.JUDGE)


def _waiting_for_its_agent(attempt: ActiveAttempt, timing: Timing) -> Step | Wait:
    if attempt.dead_nodes or attempt.agent_left:
        return _requeue("its allocation, or a node of it, was gone before it started")
    if attempt.ordered_at is None:
        return Wait()
    # A dead node is found well before this.
    since = max(attempt.ordered_at, attempt.seen.status_since)
    deadline = timing.after_outage(since) + 3 * max(timing.lost_after, WRAPPER_STOPS)
    if not reached(timing.scanned_at, deadline):
        return Wait(scan_at=deadline)
    return _failed_launch(attempt, "the agent on its node did not start it")


def _ended_without_starting(attempt: ActiveAttempt, why: str) -> Step:
    if attempt.scheduler_job.first_start is not None:  # Other jobs ran there, so the launch worked.
        return _requeue(why)
    return _failed_launch(attempt, why)


def _failed_launch(attempt: ActiveAttempt, why: str) -> Step:
    if attempt.failed_launches < FREE_LAUNCHES:
        return _requeue(why, Adjustment.COUNT_FAILED_LAUNCH)
    detail = f"{why}, {attempt.failed_launches + 1} times in a row"
    return Step(Trigger.JUDGE, Verdict(Reason.LAUNCH_FAILED, detail))


def _requeue(why: str, adjustment: Adjustment | None = None) -> Step:
    return Step(Trigger.REQUEUE, why=why, adjustment=adjustment)


def _pend_deadline(attempt: ActiveAttempt) -> float | None:
    """A job that waits its turn in a running pack is not pending. A suspended one is."""
    first_start, seen, limit = (
        attempt.scheduler_job.first_start,
        attempt.seen,
        attempt.spec.plan.max_pend_time,
    )
    if first_start is None:
        return attempt.pending_since + limit
    if not seen.suspended:
        return None
    waited = max(first_start - attempt.pending_since, 0) + seen.suspended_for
    return seen.status_since + max(limit - waited, 0)


def _pend_timeout(attempt: ActiveAttempt) -> Verdict:
    status = attempt.seen.status
    return pend_timeout(attempt.spec.plan.max_pend_time, status.text if status else "")


# After it has started


def _running(attempt: ActiveAttempt, timing: Timing, now: float) -> Step | Wait:
    seen = attempt.seen
    if interrupted := _interrupted(attempt):
        return interrupted
    if final_status(attempt):
        return Step(Trigger.SCHEDULER_JOB_ENDED)
    if attempt.dead_nodes:
        # What is left of it on other nodes must not overlap its retry. Or its end record may only be late.
        if attempt.cancel_file_at is None:
            return Step(Trigger.WRITE_CANCEL_FILE)
        stopped_by = _stopped_by(attempt.cancel_file_at, timing)
        return Step(Trigger.JUDGE) if reached(timing.scanned_at, stopped_by) else Wait(scan_at=stopped_by)
    if seen.ended or seen.in_phase(Phase.ENDING):
        return _vanishing(attempt, timing)
    deadline = _pend_deadline(attempt)
    if deadline is not None and reached(seen.polled_at, deadline):
        return Step(Trigger.STOP, _pend_timeout(attempt))
    limit, _ = time_limit(attempt.spec.plan, attempt.executor)
    if not limit or seen.suspended:
        return Wait(poll_at=deadline)
    # The wrapper enforces the time limit. If it has not, its node is frozen or cut off.
    assert attempt.started_at is not None
    overdue = attempt.started_at + seen.suspended_for + limit + max(timing.lost_after, LEAST_OVERDUE)
    if reached(seen.polled_at, overdue):
        detail = f"its node did not stop it at its limit of {duration(limit)}"
        return Step(Trigger.STOP, Verdict(Reason.LOST, detail))
    return Wait(poll_at=earliest(deadline, overdue))


def _stopped_by(cancel_file_at: float, timing: Timing) -> float:
    """By then a wrapper that still lives has acted on its cancel file."""
    return timing.after_outage(cancel_file_at) + min(timing.lost_after, WRAPPER_STOPS)


def _interrupted(attempt: ActiveAttempt) -> Step | None:
    if attempt.stored.stop:
        return Step(Trigger.STOP)
    return Step(Trigger.OUT_OF_REACH, attempt.unreachable) if attempt.unreachable else None


def _vanishing(attempt: ActiveAttempt, timing: Timing) -> Step | Wait:
    """Its job is leaving the queue or has left, with neither an end record nor a final status."""
    seen = attempt.seen
    missing = seen.missing_since
    lost_at = timing.lost_at(seen.status_since if missing is None else missing)
    if not reached(seen.polled_at, lost_at):
        soon = next_query(seen.status_since, seen.polled_at, 1) if missing is None else None
        return Wait(poll_at=earliest(lost_at, soon))
    if not reached(timing.scanned_at, lost_at):
        return Wait(scan_at=lost_at)
    if missing is not None and seen.final is None and not reached(seen.accounted_at, lost_at):
        return Wait()
    return Step(Trigger.JUDGE)


def _stopping(attempt: ActiveAttempt, timing: Timing, now: float) -> Step | Wait:
    seen = attempt.seen
    # If other jobs go on in its pack or allocation, only its cancel file can stop it.
    goes_on = attempt.scheduler_job.stage is not scheduler_job.Stage.CANCELLING and not seen.ended
    by_file = attempt.stored.packed and goes_on
    if attempt.unreachable:
        return Step(Trigger.OUT_OF_REACH, attempt.unreachable) if by_file else Step(Trigger.JUDGE)
    if by_file and attempt.cancel_file_at is None:
        return Step(Trigger.WRITE_CANCEL_FILE)
    assert attempt.stopping_since is not None
    patience = max(timing.lost_after, WRAPPER_STOPS)
    if by_file:  # A scan comes only after the file has been written.
        deadline = timing.after_outage(attempt.stopping_since) + patience
        if reached(timing.scanned_at, deadline):
            return Step(Trigger.JUDGE)
        slow = attempt.stopping_since + AGENTS_ARE_READ  # One query then tells whether it is suspended.
        return Wait(poll_at=None if reached(seen.polled_at, slow) else slow, scan_at=deadline)
    deadline = attempt.stopping_since + patience
    left_at = earliest(seen.final_at, seen.missing_since)
    if now >= deadline or (left_at is not None and reached(timing.scanned_at, left_at)):
        return Step(Trigger.JUDGE)
    return Wait(scan_at=left_at, wake_at=deadline)


def stops_when_continued(attempt: ActiveAttempt, timing: Timing) -> bool:
    """Whether it has its cancel file, and its wrapper is suspended."""
    asked_at = attempt.cancel_file_at if attempt.stage is Stage.STOPPING else None
    written = asked_at is not None and reached(timing.scanned_at, asked_at + AGENTS_ARE_READ)
    return written and attempt.seen.in_phase(Phase.SUSPENDED)


def _exited(attempt: ActiveAttempt, timing: Timing, now: float) -> Step | Wait:
    """An end record that passes is enough. For any other, the scheduler may know of a cause."""
    seen, end, ended_at = attempt.seen, attempt.end, attempt.ended_at
    assert end and ended_at is not None
    if _lost_nodes(attempt):
        return Step(Trigger.JUDGE)
    if attempt.nodes_in_doubt and not attempt.stored.stop:
        return Step(Trigger.OUT_OF_REACH, attempt.unreachable) if attempt.unreachable else Wait()
    if passes(end, attempt.spec.plan) or attempt.stored.stop or attempt.unreachable or not timing.queued:
        return Step(Trigger.JUDGE)
    if final_status(attempt) or seen.forgotten:
        return Step(Trigger.JUDGE)
    status, missing = seen.status, seen.missing_since
    lives_on = status and status.phase is Phase.RUNNING and not status.cause and missing is None
    if attempt.stored.packed and lives_on and reached(seen.polled_at, ended_at) and not end.cut_short:
        return Step(Trigger.JUDGE)  # Nothing has happened to its pack, so the failure is its own.
    # An epilogue may run for minutes, and the final status comes only after it.
    epilogue = 3 * timing.lost_after if seen.in_phase(Phase.ENDING) else 0
    deadline = timing.lost_at(max(ended_at + epilogue, ended_at if missing is None else missing))
    if not reached(seen.polled_at, deadline):
        soon = next_query(timing.after_outage(ended_at), seen.polled_at) if missing is None else None
        return Wait(poll_at=earliest(deadline, soon))
    # A signal from outside may have been a cancel, which no retry should undo, so accounting has to answer.
    unexplained = end.cut_short and missing is not None and seen.final is None
    return Wait() if unexplained and not reached(seen.accounted_at, deadline) else Step(Trigger.JUDGE)


def _awaiting_record(attempt: ActiveAttempt, timing: Timing, now: float) -> Step | Wait:
    seen, plan = attempt.seen, attempt.spec.plan
    if interrupted := _interrupted(attempt):
        return interrupted
    if (final := final_status(attempt)) is None:
        return Step(Trigger.SCHEDULER_JOB_LIVES)
    since = seen.status_since if seen.final_at is None else seen.final_at
    needs_record = attempt.stored.packed or plan.reads_output or attempt.job.spec.generates
    if final.cause is Reason.LOST:
        # It may still run where the scheduler cannot reach it, and must not overlap its retry.
        if attempt.cancel_file_at is None:
            return Step(Trigger.WRITE_CANCEL_FILE)
        deadline = _stopped_by(attempt.cancel_file_at, timing)
    elif attempt.stored.packed and (final.cause or final.signal):
        # It may have passed shortly before its pack was ended, and must not run again.
        deadline = since + timing.lost_after
        if attempt.scheduler_job.is_allocation:  # Or its node had died, which takes as long to find out.
            deadline = timing.after_outage(since) + timing.lost_after + AGENTS_ARE_READ
    elif final.cause or final.signal or not timing.queued:
        deadline = since
    elif final.code == 0 and attempt.start and not needs_record:
        deadline = since  # The wrapper exits with 0 only for a job that passed.
    else:
        deadline = timing.after_outage(since) + timing.lost_after
    return Step(Trigger.JUDGE) if reached(timing.scanned_at, deadline) else Wait(scan_at=deadline)


_CHECKS: dict[Stage, Callable[[ActiveAttempt, Timing, float], Step | Wait]] = {
    Stage.QUEUED: _queued,
    Stage.CLAIMING: _claiming,
    Stage.WITHDRAWN: _withdrawn,
    Stage.RUNNING: _running,
    Stage.STOPPING: _stopping,
    Stage.EXITED: _exited,
    Stage.AWAITING_RECORD: _awaiting_record,
}


# The evidence for the verdict


def final_status(attempt: ActiveAttempt) -> Observation | None:
    """The scheduler's final status for that run of the job which took the claim."""
    seen = attempt.seen
    if attempt.in_a_duplicate:
        return None
    status = seen.final or seen.status
    if status and attempt.start and status.restarts > attempt.start.restarts:
        cause = Reason.PREEMPTED if status.cause is Reason.PREEMPTED else Reason.NODE_FAIL
        text = f"requeued, and now {status.text}"
        return status._replace(cause=cause, text=text, nodes=(), code=None, signal=None)
    return seen.final


def _early_cause(attempt: ActiveAttempt) -> Observation | None:
    """What the scheduler said of a job that it still listed explains a signal, or a missing end record."""
    status, end = attempt.seen.status, attempt.end
    cut_short = end.cut_short if end else attempt.started_at is not None
    return status if status and status.cause and cut_short and not attempt.in_a_duplicate else None


def _lost_nodes(attempt: ActiveAttempt) -> tuple[str, ...]:
    """The dead nodes that may have died under it, and not only after its end."""
    ended_first = attempt.end and not (attempt.nodes_in_doubt or attempt.end.stop == "cancel")
    return () if ended_first or attempt.claimed else attempt.dead_nodes


def evidence(
    attempt: ActiveAttempt, timing: Timing, own_reason: Verdict | None, allocation_started: float | None
) -> Evidence:
    """`allocation_started` is by the clock of the allocation's first node, as the records' times are."""
    first, start, end, plan = attempt.scheduler_job.first_start, attempt.start, attempt.end, attempt.spec.plan
    started_late = (
        attempt.stored.packed and first is not None and reached(attempt.started_at, first + WRAPPER_STOPS)
    )
    outlasted = False
    if allocation_started is not None and plan.allocation:
        time, own_time = plan.allocation.time, plan.request.time
        early = time * FRESH
        # A job that started too late for its own `time` gets one more allocation for that, and no more.
        if own_time and own_time <= time and not any(each.cut_off for each in attempt.job.attempts):
            early = min(early, time - own_time)
        started_late = start is not None and start.time > allocation_started + max(early, 5)
        # Its launcher may have been killed first, so that it seems to have failed by itself.
        outlasted = end is not None and end.time >= allocation_started + time - 2
    return Evidence(
        plan,
        start,
        end,
        final_status(attempt) or _early_cause(attempt),
        never_started=attempt.claimed,
        stop=attempt.stored.stop or own_reason,
        watchdog=attempt.executor.max_job_time,
        packed=attempt.stored.packed,
        started_late=started_late,
        queued=timing.queued,
        dead_nodes=_lost_nodes(attempt),
        nodes_in_doubt=attempt.nodes_in_doubt,
        outlasted_allocation=outlasted,
    )
