"""A connection's active attempts: reads their records, and carries out each transition of attempt.py."""

import heapq
from collections.abc import Iterable, Mapping
from itertools import count

from executors.core.attempts import life_cycle
from executors.core.attempts.life_cycle import TRANSITIONS, ActiveAttempt, Stage, Step, Timing, Trigger, Wait
from executors.core.attempts.output import Ending, OutputCollector
from executors.core.context import Context, earliest
from executors.core.messages import (
    CallFailed,
    ExecutorInfo,
    RecordEffect,
    Records,
    Reply,
    ScanRecords,
    TakeClaims,
    WriteCancelFiles,
)
from executors.core.queue.outages import Outages, Service
from executors.core.queue.timing import SHORT_JOB, PollTimer, scan_interval
from executors.core.queue.watchlist import Allocations
from executors.core.verdicts.verdict import judge
from executors.jobscript.records import StartRecord
from executors.model import events as ev
from executors.model.attempts import AttemptSpec
from executors.model.states import Verdict

_WORTH_SAYING = 5.0  # seconds of waiting for a final status
_MAY_HAVE_NEWS = (Stage.QUEUED, Stage.CLAIMING, Stage.RUNNING, Stage.STOPPING, Stage.AWAITING_RECORD)


class Attempts:
    def __init__(
        self,
        context: Context,
        info: ExecutorInfo,
        timing: Timing,
        poll_timer: PollTimer,
        outages: Outages,
        allocations: Allocations,
        output: OutputCollector,
    ) -> None:
        self._context = context
        self._info = info
        self._timing = timing
        self._poll_timer = poll_timer
        self._outages = outages
        self._allocations = allocations
        self._output = output
        self.active: dict[int, ActiveAttempt] = {}  # by job; those that are in an allocation
        # The run takes these three after each input.
        self.exited: list[ActiveAttempt] = []  # have an end record, so their share of an allocation is free
        self.removed: list[ActiveAttempt] = []  # have left their allocations
        self.requeued: dict[tuple[str, Step], list[ActiveAttempt]] = {}  # never ran; by executor and cause
        self.cancel_files: list[AttemptSpec] = []  # yet to be written
        self._to_check: dict[ActiveAttempt, None] = {}
        self._check_after_scan: dict[ActiveAttempt, None] = {}
        self._timers: list[tuple[float, int, ActiveAttempt]] = []
        self._order = count()
        self._to_claim: list[ActiveAttempt] = []
        self._call: RecordEffect | None = None  # one at a time, so that a scan never overtakes a claim
        self._call_is_about: list[ActiveAttempt] = []
        self._call_began = self._scanned_at = context.now
        self._scan_wanted_at: float | None = None
        self._news_at: float | None = None  # when a scan last found something
        self._short_jobs_until = context.now
        self._any_started = False

    def add(self, attempt: ActiveAttempt) -> None:
        if not self.active:
            self._scanned_at = self._context.now
        self.active[attempt.job.number] = attempt
        self._allocations.add(attempt)

    def recheck(self, attempts: Iterable[ActiveAttempt]) -> None:
        self._to_check.update(dict.fromkeys(attempts))

    def scan_now(self) -> None:
        self._scan_wanted_at = self._context.now

    def stop(self, attempts: list[ActiveAttempt], verdict: Verdict) -> None:
        """The stop is journalled before anything is cancelled. The first reason stands."""
        assert verdict.reason
        if numbers := [each.job.number for each in attempts if each.stored.stop is None]:
            self._context.record(ev.Stopping(self._context.wall, numbers, verdict.reason, verdict.detail))
        for allocation in {each.allocation: None for each in attempts}:
            self._allocations.cancel_if_all_stopped(allocation)
        self.recheck(attempts)

    def give_up(self, attempts: Iterable[ActiveAttempt], verdict: Verdict, can_claim: bool) -> None:
        """Their scheduler or their files cannot be reached, and we have waited long enough."""
        for attempt in attempts:
            attempt.unreachable, attempt.can_claim = verdict, can_claim
            self._to_check[attempt] = None

    # News from a shared allocation

    def ordered(self, attempts: list[ActiveAttempt]) -> None:
        for attempt in attempts:
            attempt.ordered_at = self._news_at = self._context.now
        self.recheck(attempts)

    def agents_left(self, attempt: ActiveAttempt) -> None:
        attempt.agent_left = True
        self._to_check[attempt] = None

    def nodes_died(self, attempt: ActiveAttempt, nodes: tuple[str, ...]) -> None:
        attempt.dead_nodes = nodes
        self._to_check[attempt] = None

    def nodes_outlived(self, attempt: ActiveAttempt) -> None:
        attempt.nodes_in_doubt = False
        self._to_check[attempt] = None

    @property
    def has_checks(self) -> bool:
        return bool(self._to_check)

    # Transitions

    def run_checks(self) -> None:
        """Moves each attempt with news, or whose timer is due, as far as it can go."""
        context = self._context
        if not (self._to_check or self._timers):
            return
        while self._timers and context.due(self._timers[0][0]):
            self._to_check[heapq.heappop(self._timers)[2]] = None
        while self._to_check:
            attempts, self._to_check = self._to_check, {}
            for attempt in attempts:
                while isinstance(step := life_cycle.check(attempt, self._timing, context.now), Step):
                    assert step.trigger in TRANSITIONS[attempt.stage], (attempt.stage, step)
                    self.fire(attempt, step.trigger, step.verdict)
                    if step.trigger is Trigger.REQUEUE:
                        self.requeued.setdefault((attempt.executor.name, step), []).append(attempt)
                self._wait(attempt, step)
        if self._timers:
            context.due(self._timers[0][0])

    def fire(self, attempt: ActiveAttempt, trigger: Trigger, own_reason: Verdict | None = None) -> None:
        """Makes one transition, and does what goes with it."""
        if (stage := TRANSITIONS[attempt.stage].get(trigger)) is None:
            return
        attempt.stage, now = stage, self._context.now
        match trigger:
            case Trigger.STARTED | Trigger.ENDED:
                if attempt.started_at is None:
                    attempt.started_at = now
                    self._allocations.attempt_started(attempt.allocation)
                if trigger is Trigger.ENDED:
                    attempt.ended_at = now
                    self.exited += [attempt] * attempt.allocation.shared
                self._news_at, self._any_started = now, True
                self._to_check[attempt] = None
            case Trigger.GIVE_UP:
                step = life_cycle.unstarted_outcome(attempt, self._timing)
                assert isinstance(step, Step)
                attempt.step_once_claimed = step
                self._to_claim.append(attempt)
            case Trigger.CLAIMED:
                attempt.claimed = True
                if attempt.started_at is not None:
                    attempt.started_at = None
                    self._allocations.attempt_withdrawn(attempt.allocation)
                self._to_check[attempt] = None
            case Trigger.STOP:
                attempt.stopping_since = now
                if own_reason:
                    self.stop([attempt], own_reason)
            case Trigger.WRITE_CANCEL_FILE:
                self._write_cancel_file(attempt)
            case Trigger.JUDGE | Trigger.OUT_OF_TIME | Trigger.OUT_OF_REACH:
                self._judge(attempt, own_reason, out_of_reach=trigger is Trigger.OUT_OF_REACH)
            case Trigger.REQUEUE | Trigger.NOT_SUBMITTED:
                self._remove(attempt)

    def _judge(self, attempt: ActiveAttempt, own_reason: Verdict | None, out_of_reach: bool) -> None:
        evidence = life_cycle.evidence(attempt, self._timing, own_reason)
        if stored := self._context.run.allocations.get(attempt.allocation.token):
            cut_off_before = any(each.cut_off for each in attempt.job.attempts)
            evidence = life_cycle.in_shared_allocation(evidence, stored.started or 0, cut_off_before)
        # Once it has started, neither a stop that did not reach it nor an unconfirmed exit code is a verdict.
        unknown = own_reason if out_of_reach and attempt.started_at is not None else None
        ending = Ending(attempt, unknown or judge(evidence), evidence, may_still_run=out_of_reach)
        self._remove(attempt, left_running=out_of_reach and attempt.stored.stop is None)
        if out_of_reach:
            self._output.ended.append(ending)
            return
        unrecorded = attempt.started_at is not None and attempt.end is None
        if unrecorded and self._timing.queued and attempt.cancel_file_at is None:
            self._write_cancel_file(attempt)  # in case it runs on, somewhere
        self._output.collect(ending)

    def _remove(self, attempt: ActiveAttempt, left_running: bool = False) -> None:
        del self.active[attempt.job.number]
        self.removed.append(attempt)
        self._allocations.remove(attempt, left_running)

    def _write_cancel_file(self, attempt: ActiveAttempt) -> None:
        attempt.cancel_file_at = self._context.now
        self.cancel_files.append(attempt.spec)

    def _wait(self, attempt: ActiveAttempt, wait: Wait) -> None:
        context, wake_at = self._context, wait.wake_at
        if wait.poll_at is not None:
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
        if wake_at is not None:
            heapq.heappush(self._timers, (wake_at, next(self._order), attempt))

    # Records

    def act(self) -> None:
        if self._call or not (self.active or self.cancel_files) or not self._outages.may_call(Service.FILES):
            return
        context, name = self._context, self._info.connection
        if claims := [each for each in self._to_claim if each.stage is Stage.CLAIMING]:
            self._begin(TakeClaims(name, [each.records for each in claims]), claims[:])
        elif self.cancel_files:
            jobs = (each.job for each in self.cancel_files if each.job in self.active)
            stopping = [self.active[job] for job in jobs if self.active[job].stage is Stage.STOPPING]
            self._begin(WriteCancelFiles(name, self.cancel_files[:]), stopping)
        elif context.due(earliest(self._scan_wanted_at, self._next_scan())):
            self._scan()
        self._to_claim = claims

    def _next_scan(self) -> float:
        quiet_for = None if self._news_at is None else self._scanned_at - self._news_at
        running = self._any_started or not self._timing.queued
        short_jobs = self._scanned_at < self._short_jobs_until
        interval = scan_interval(quiet_for, running, len(self.active), self._info.remote, short_jobs)
        return self._scanned_at + interval

    def _scan(self) -> None:
        attempts = [each for each in self.active.values() if each.stage in _MAY_HAVE_NEWS]
        # Most of a long queue has not started, and so has no end record to look for. Both records are
        # asked for at once where a second look would cost a round trip, or is sure to follow.
        both = self._info.remote or not self._timing.queued
        ends = [each.records for each in attempts if both or each.started_at is not None]
        # The wrapper adds a stop to the start record, which matters only if there is no end record.
        starts = [a.records for a in attempts if a.start is None or a.allocation.ended or a.stored.stop]
        self._scan_wanted_at = None
        self._any_started = any(each.started_at is not None for each in attempts)
        self._begin(ScanRecords(self._info.connection, starts, ends), attempts)

    def _begin(self, call: RecordEffect, about: list[ActiveAttempt]) -> None:
        self._call, self._call_is_about, self._call_began = call, about, self._context.now
        self._context.effects.append(call)

    def handle(self, answer: Reply | CallFailed) -> None:
        call, attempts, self._call = self._call, self._call_is_about, None
        if isinstance(answer, CallFailed) and not (answer.isolated and answer.permanent):
            self._outages.failed(Service.FILES, answer.message, answer.permanent)
            self.scan_now()
            return
        self._outages.answered(Service.FILES)
        if isinstance(call, WriteCancelFiles):
            del self.cancel_files[: len(call.attempts)]
        if isinstance(answer, CallFailed):  # a full disk, say, which is no trouble for the other attempts
            self.give_up(attempts, self._output.unreachable(answer.message), can_claim=False)
        elif isinstance(call, TakeClaims):
            for attempt in attempts:
                self.fire(attempt, Trigger.CLAIMED if attempt.records in answer.result else Trigger.STARTED)
        elif isinstance(call, ScanRecords):
            self._read_scan(attempts, answer.result)

    def _read_scan(self, attempts: list[ActiveAttempt], found: Mapping[str, Records]) -> None:
        self._timing.scanned_at, self._scanned_at = self._call_began, self._context.now
        for attempt in attempts if found else ():
            if (records := found.get(attempt.records)) and attempt.stage in _MAY_HAVE_NEWS:
                if records.start:
                    self._read_start(attempt, records.start)
                if records.end and not attempt.claimed:
                    attempt.end = records.end
                    self.fire(attempt, Trigger.ENDED)
                    if attempt.ordered_at is not None and self._scanned_at < attempt.ordered_at + SHORT_JOB:
                        self._short_jobs_until = self._scanned_at + SHORT_JOB
        self.recheck(self._check_after_scan)
        self._check_after_scan.clear()

    def _read_start(self, attempt: ActiveAttempt, start: StartRecord) -> None:
        if start.withdrawn:  # by an earlier runner, or by a call of ours whose reply was lost
            self.fire(attempt, Trigger.CLAIMED)
            return
        known, attempt.start = attempt.start, start
        if known:
            return
        context = self._context
        self.fire(attempt, Trigger.STARTED)
        self._to_check[attempt] = None
        if self._timing.queued:
            self._timing.proven.add(attempt.allocation.request)
        if not attempt.allocation.shared:  # whose own start record has told us
            self._allocations.runs_as(attempt.allocation, start.id, attempt.stored.packed)
        if attempt.stored.started is None:
            placed = attempt.spec.shares if attempt.allocation.shared else ()
            nodes = tuple(share.node for share in placed) or start.nodes
            context.record(ev.Started(context.wall, attempt.job.number, start.time, nodes))
