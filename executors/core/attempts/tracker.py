"""A connection's active attempts. This reads their records, and carries out the table in `life_cycle.py`."""

import math
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import TypeGuard

from executors.core.attempts import checks
from executors.core.attempts.life_cycle import TRANSITIONS, ActiveAttempt, Adjustment, Stage, Step, Trigger
from executors.core.attempts.output import AttemptOver, Ending, OutputCollector
from executors.core.context import Calls, Context, News, earliest
from executors.core.messages import (
    Answer,
    CallFailed,
    ExecutorInfo,
    Records,
    Reply,
    ScanRecords,
    TakeClaims,
    WriteCancelFiles,
)
from executors.core.queue import scheduler_job
from executors.core.queue.outages import Outages, Service
from executors.core.queue.scheduler_job import SchedulerJob
from executors.core.queue.timing import PollTimer, Timing, Wait, scan_interval
from executors.core.queue.watchlist import Watchlist
from executors.core.verdicts.verdict import judge
from executors.jobscript.records import StartRecord
from executors.journal import staged
from executors.journal.replay import JobState
from executors.model import events as ev
from executors.model.attempts import STOPS_WHEN_CONTINUED, AttemptSpec
from executors.model.jobs import ExecutorSpec
from executors.model.states import Verdict

_WORTH_SAYING = 5.0  # After so many seconds, the user is told that we wait for a final status.
_MAY_HAVE_NEWS = (Stage.QUEUED, Stage.CLAIMING, Stage.RUNNING, Stage.STOPPING, Stage.AWAITING_RECORD)


class AttemptExited(News):
    """An attempt in an allocation has an end record, so its share is free before it has a verdict."""

    attempt: ActiveAttempt


class AttemptToStop(News):
    """An attempt in an allocation has a cancel file, which its nodes may be slow to see."""

    attempt: ActiveAttempt


class AttemptLeft(News):
    """An attempt is no longer a member of its scheduler job."""

    attempt: ActiveAttempt


class Requeued(News):
    """These attempts of one submission never ran. Their jobs go again, at no cost in retries."""

    attempts: Sequence[ActiveAttempt]
    adjustment: Adjustment | None


class Tracker:
    def __init__(
        self,
        context: Context,
        info: ExecutorInfo,
        timing: Timing,
        poll_timer: PollTimer,
        outages: Outages,
        watchlist: Watchlist,
        output: OutputCollector,
    ) -> None:
        self._context = context
        self._info = info
        self._timing = timing
        self._poll_timer = poll_timer
        self._outages = outages
        self._watchlist = watchlist
        self._output = output
        self.active: dict[int, ActiveAttempt] = {}  # by job, those that are members of a scheduler job
        self.cancel_files: list[AttemptSpec] = []  # These are yet to be written.
        self._to_check: dict[ActiveAttempt, None] = {}
        self._check_after_scan: dict[ActiveAttempt, None] = {}
        self._to_claim: list[ActiveAttempt] = []
        self._calls = Calls(context)  # We make one at a time, so that a scan never overtakes a claim.
        self._scanned_at = context.now
        self._scan_wanted_at: float | None = None
        self._news_at: float | None = None  # when a scan last found something
        self._last_job = math.inf  # how long the last job that ended in an allocation took
        self._any_started = False

    def follow(
        self,
        job: JobState,
        executor: ExecutorSpec,
        within: SchedulerJob,
        pending_since: float,
        memory: int | None = None,
    ) -> ActiveAttempt:
        """Begins to follow the attempt that the journal has opened for this job."""
        if not self.active:
            self._scanned_at = self._context.now
        failed_launches = self._context.run.failed_launches.get(job.number, 0)
        links = () if job.plan.stage is None else staged.links(self._context.run, job)
        attempt = ActiveAttempt(job, executor, within, pending_since, memory, failed_launches, links)
        self.active[job.number] = attempt
        self._watchlist.add_member(within, job)
        return attempt

    def members(self, of: SchedulerJob) -> list[ActiveAttempt]:
        return [self.active[number] for number in of.members]

    def scan_now(self) -> None:
        self._scan_wanted_at = self._context.now

    def stop(self, attempts: list[ActiveAttempt], verdict: Verdict) -> None:
        """The stop is journalled before anything is cancelled. The first reason stands."""
        assert verdict.reason
        if numbers := [each.job.number for each in attempts if each.stored.stop is None]:
            self._context.record(ev.Stopping(self._context.wall, numbers, verdict.reason, verdict.detail))
        for each in dict.fromkeys(attempt.scheduler_job for attempt in attempts):
            self._watchlist.cancel_if_all_stopped(each)
        self.recheck(*attempts)

    def give_up(self, attempts: Iterable[ActiveAttempt], verdict: Verdict, can_claim: bool) -> None:
        """Their scheduler or their files cannot be reached, and we have waited long enough."""
        for attempt in attempts:
            attempt.unreachable, attempt.can_claim = verdict, can_claim
            self.recheck(attempt)

    def give_up_cancel_files(self) -> None:
        self.cancel_files = []

    # What an allocation has learned from its agents

    def ordered(self, attempts: list[ActiveAttempt]) -> None:
        for attempt in attempts:
            attempt.ordered_at = self._news_at = self._context.now
        self.recheck(*attempts)

    def agents_left(self, attempt: ActiveAttempt) -> None:
        attempt.agent_left = True
        self.recheck(attempt)

    def nodes_died(self, attempt: ActiveAttempt, nodes: tuple[str, ...]) -> None:
        attempt.dead_nodes = nodes
        self.recheck(attempt)

    def nodes_outlived(self, attempt: ActiveAttempt) -> None:
        attempt.nodes_in_doubt = False
        self.recheck(attempt)

    # Transitions

    def recheck(self, *attempts: ActiveAttempt) -> None:
        """They are checked when all that has arrived together has been taken in."""
        if attempts and not self._to_check:
            self._context.at(self._context.now, self._check)
        for attempt in attempts:
            self._to_check[attempt] = None

    def _check(self) -> None:
        """Moves each attempt that has news as far as it can go."""
        context = self._context
        requeued: dict[tuple[str, Step], list[ActiveAttempt]] = {}
        attempts, self._to_check = self._to_check, {}
        for attempt in attempts:
            while isinstance(step := checks.check(attempt, self._timing, context.now), Step):
                assert step.trigger in TRANSITIONS[attempt.stage], (attempt.stage, step)
                self.fire(attempt, step.trigger, step.verdict)
                if step.trigger is Trigger.REQUEUE:
                    requeued.setdefault((attempt.stored.token, step), []).append(attempt)
            self._wait(attempt, step)
        for (_, step), some in requeued.items():
            numbers = [attempt.job.number for attempt in some]
            failed_launch = step.adjustment is Adjustment.COUNT_FAILED_LAUNCH
            context.record(ev.Returned(context.wall, numbers, step.why, True, failed_launch))
            context.tell(Requeued(some, step.adjustment))

    def fire(self, attempt: ActiveAttempt, trigger: Trigger, own_reason: Verdict | None = None) -> None:
        """Makes one transition, and does what goes with it."""
        if (stage := TRANSITIONS[attempt.stage].get(trigger)) is None:
            return
        attempt.stage, now, within = stage, self._context.now, attempt.scheduler_job
        match trigger:
            case Trigger.STARTED:
                attempt.started_at, self._news_at, self._any_started = now, now, True
                self._watchlist.started(within)
                self.recheck(attempt)
            case Trigger.ENDED:
                attempt.ended_at, self._news_at, self._any_started = now, now, True
                if within.is_allocation:
                    self._context.tell(AttemptExited(attempt))
                self.recheck(attempt)
            case Trigger.JUDGE | Trigger.OUT_OF_TIME | Trigger.OUT_OF_REACH:
                self._judge(attempt, own_reason, out_of_reach=trigger is Trigger.OUT_OF_REACH)
            case Trigger.GIVE_UP:
                step = checks.unstarted_outcome(attempt, self._timing)
                assert isinstance(step, Step)
                attempt.step_once_claimed = step
                self._to_claim.append(attempt)
            case Trigger.CLAIMED:
                seemed_started, attempt.started_at, attempt.claimed = (
                    attempt.started_at is not None,
                    None,
                    True,
                )
                if seemed_started and not within.is_allocation and not self.any_started_in(within):
                    self._watchlist.not_started_after_all(within)
                self.recheck(attempt)
            case Trigger.STOP:
                attempt.stopping_since = now
                if own_reason:
                    self.stop([attempt], own_reason)
            case Trigger.WRITE_CANCEL_FILE:
                self._write_cancel_file(attempt)
            case Trigger.REQUEUE | Trigger.NOT_SUBMITTED:
                self._remove(attempt, scheduler_job.Trigger.CANCEL)

    def any_started_in(self, within: SchedulerJob) -> bool:
        return any(self.active[number].started_at is not None for number in within.members)

    def _judge(self, attempt: ActiveAttempt, own_reason: Verdict | None, out_of_reach: bool) -> None:
        allocation = self._context.run.allocations.get(attempt.stored.token)
        evidence = checks.evidence(
            attempt, self._timing, own_reason, allocation.started if allocation else None
        )
        # A stop that did not reach it is no verdict, nor is an unconfirmed exit code. One that has not
        # started is stopped by the cancel of its scheduler job, but may yet start in one that goes on.
        cancelled = attempt.scheduler_job.stage is scheduler_job.Stage.CANCELLING
        unknown = own_reason if out_of_reach and (attempt.started_at is not None or not cancelled) else None
        ending = Ending(attempt, unknown or judge(evidence), evidence, may_still_run=out_of_reach)
        self._remove(attempt, self._what_is_left(attempt, out_of_reach))
        if out_of_reach:
            self._context.tell(AttemptOver(ending))
            return
        unrecorded = attempt.started_at is not None and attempt.end is None
        if unrecorded and self._timing.queued and attempt.cancel_file_at is None:
            self._write_cancel_file(attempt)  # It may be running on, somewhere.
        self._output.collect(ending)

    def _what_is_left(self, attempt: ActiveAttempt, out_of_reach: bool) -> scheduler_job.Trigger:
        """What becomes of the attempt's scheduler job, if this is its last member."""
        if out_of_reach and attempt.stored.stop is None:
            return scheduler_job.Trigger.OUT_OF_REACH
        if attempt.end and not self._timing.queued:
            return scheduler_job.Trigger.LEFT
        status, ended_at = attempt.seen.status, attempt.ended_at
        restarted = status is not None and status.restarts > (attempt.start.restarts if attempt.start else 0)
        just_exited = ended_at is not None and self._context.now < ended_at + self._timing.lost_after
        exits_by_itself = just_exited and not (restarted or attempt.in_a_duplicate)
        return scheduler_job.Trigger.EMPTIED if exits_by_itself else scheduler_job.Trigger.CANCEL

    def _remove(self, attempt: ActiveAttempt, then: scheduler_job.Trigger) -> None:
        del self.active[attempt.job.number]
        self._context.tell(AttemptLeft(attempt))
        self._watchlist.remove_member(attempt.scheduler_job, attempt.job.number, then)

    def _write_cancel_file(self, attempt: ActiveAttempt) -> None:
        attempt.cancel_file_at = self._context.now
        self.cancel_files.append(attempt.spec)
        if attempt.scheduler_job.is_allocation:
            self._context.tell(AttemptToStop(attempt))

    def _wait(self, attempt: ActiveAttempt, wait: Wait) -> None:
        context, wake_at = self._context, wait.wake_at
        self._poll_timer.want(wait.poll_at)
        if wait.scan_at is not None:
            self._scan_wanted_at = earliest(self._scan_wanted_at, wait.scan_at)
            self._check_after_scan[attempt] = None
        if attempt.stage is Stage.EXITED and not attempt.job.detail:
            assert attempt.end and attempt.ended_at is not None
            if context.now < attempt.ended_at + _WORTH_SAYING:
                wake_at = attempt.ended_at + _WORTH_SAYING
            else:
                why = f"it exited with {attempt.end.code}; waiting for the scheduler's final status"
                context.record(ev.Waiting(context.wall, [attempt.job.number], why))
        if checks.stops_when_continued(attempt, self._timing) and attempt.job.detail != STOPS_WHEN_CONTINUED:
            context.record(ev.Waiting(context.wall, [attempt.job.number], STOPS_WHEN_CONTINUED))
        if wake_at is not None:
            context.at(wake_at, partial(self.recheck, attempt))

    # Records

    def act(self) -> None:
        if self._calls.under_way or not (self.active or self.cancel_files):
            return
        if not self._outages.may_call(Service.FILES):
            return
        context, name = self._context, self._info.connection
        if self._to_claim:
            self._to_claim = [each for each in self._to_claim if each.stage is Stage.CLAIMING]
        if claims := self._to_claim[:]:
            self._calls.make(TakeClaims(name, [each.records for each in claims]), self._claims_taken, claims)
        elif files := self.cancel_files[:]:
            attempts = filter(None, (self.active.get(each.job) for each in files))
            stopping = [each for each in attempts if each.stage is Stage.STOPPING]
            self._calls.make(WriteCancelFiles(name, files), self._cancel_files_written, stopping, len(files))
        elif context.due(self._scan_wanted_at) or context.due(self._next_scan()):
            self._scan()

    def _next_scan(self) -> float:
        quiet_for = None if self._news_at is None else self._scanned_at - self._news_at
        running = self._any_started or not self._timing.queued
        interval = scan_interval(quiet_for, running, len(self.active), self._info.remote, self._last_job)
        return self._scanned_at + interval

    def _scan(self) -> None:
        attempts = [each for each in self.active.values() if each.stage in _MAY_HAVE_NEWS]
        # Most of a long queue has not started, and so has no end record to look for. Both records are
        # asked for at once where a second look would cost a round trip, or is sure to follow.
        both = self._info.remote or not self._timing.queued
        ends = [
            each.records
            for each in attempts
            if both or each.started_at is not None or each.ordered_at is not None
        ]
        # The wrapper adds a stop to the start record, which matters only if there is no end record.
        starts = [
            each.records for each in attempts if each.start is None or each.seen.ended or each.stored.stop
        ]
        self._scan_wanted_at = None
        self._any_started = any(each.started_at is not None for each in attempts)
        self._calls.make(
            ScanRecords(self._info.connection, starts, ends), self._scanned, attempts, self._context.now
        )

    def _succeeded(self, answer: Answer, attempts: list[ActiveAttempt]) -> TypeGuard[Reply]:
        if isinstance(answer, CallFailed) and answer.is_final:
            self.give_up(attempts, self._output.unreachable(answer.message), can_claim=False)
        elif isinstance(answer, CallFailed):
            self.scan_now()
        return self._outages.note(answer, Service.FILES)

    def _claims_taken(self, answer: Answer, attempts: list[ActiveAttempt]) -> None:
        if self._succeeded(answer, attempts):
            for attempt in attempts:
                self.fire(attempt, Trigger.CLAIMED if attempt.records in answer.result else Trigger.STARTED)

    def _cancel_files_written(self, answer: Answer, stopping: list[ActiveAttempt], count: int) -> None:
        self._succeeded(answer, stopping)
        if isinstance(answer, Reply) or answer.is_final:
            del self.cancel_files[:count]

    def _scanned(self, answer: Answer, attempts: list[ActiveAttempt], began: float) -> None:
        if not self._succeeded(answer, attempts):
            return
        found: Mapping[str, Records] = answer.result
        self._timing.scanned_at, self._scanned_at = began, self._context.now
        for attempt in attempts if found else ():
            if (records := found.get(attempt.records)) and attempt.stage in _MAY_HAVE_NEWS:
                if records.start:
                    self._read_start(attempt, records.start)
                if records.end and not attempt.claimed:
                    attempt.end = records.end
                    self.fire(attempt, Trigger.STARTED)  # Its start record may be damaged.
                    self.fire(attempt, Trigger.ENDED)
                    ordered_at = attempt.ordered_at
                    self._last_job = math.inf if ordered_at is None else self._scanned_at - ordered_at
        self.recheck(*self._check_after_scan)
        self._check_after_scan.clear()

    def _read_start(self, attempt: ActiveAttempt, start: StartRecord) -> None:
        if start.withdrawn:  # An earlier runner took the claim, or a call of ours whose reply was lost.
            self.fire(attempt, Trigger.CLAIMED)
            return
        known, attempt.start = attempt.start, start
        if known:
            return
        context, within = self._context, attempt.scheduler_job
        self.fire(attempt, Trigger.STARTED)
        self.recheck(attempt)
        if self._timing.queued:
            self._timing.proven.add(within.request)
        self._watchlist.member_claimed(within, attempt.job.number, start.id)
        if attempt.stored.started is None:
            placed = attempt.spec.shares if within.is_allocation else ()
            nodes = tuple(share.node for share in placed) or start.nodes
            context.record(ev.Started(context.wall, attempt.job.number, start.time, nodes))
