"""The core's one entry point: `Core.handle(inputs, now, wall)` gives the effects.

The core changes a run only by recording events, and decides from the run as those events leave it. So
`Resume` needs nothing but the journal. Each input is taken in, and the news that it causes is delivered from
one part to the next. Then every part is asked what is due.
"""

from collections.abc import Callable, Sequence
from random import Random

from executors.core.attempts.life_cycle import ActiveAttempt, Trigger
from executors.core.attempts.output import AttemptOver, Ending
from executors.core.attempts.tracker import AttemptExited, AttemptLeft, AttemptToStop, Requeued
from executors.core.blame import Blame
from executors.core.connection import Connection, NodeDown
from executors.core.context import Context, News, earliest
from executors.core.filling.filler import CellsMade, Filler, NodeUnusable, NotSubmitted
from executors.core.filling.submitter import Submitter
from executors.core.jobs.life_cycle import JobFailed, JobReady, Jobs
from executors.core.jobs.retry import failed_nodes, was_cut_off, would_repeat
from executors.core.messages import (
    AddJobs,
    CallFailed,
    CancelJobs,
    Close,
    Effect,
    ExecutorInfo,
    Input,
    Notified,
    Reply,
    Resume,
    StopRun,
    StopSubmitting,
)
from executors.core.queue.outages import GaveUp, Service
from executors.core.queue.queries import SchedulerAnswered
from executors.core.takeover import follow_again
from executors.core.verdicts import growth
from executors.core.verdicts.verdict import recount
from executors.journal.replay import JobState, Run
from executors.model import events as ev
from executors.model.generated import MOST_JOBS, MOST_LEVELS, Generated
from executors.model.jobs import JobSpec
from executors.model.past import NO_PAST, Past, Quarantine
from executors.model.states import Reason, Verdict
from executors.model.words import duration

EXIT_AFTER_SIGNAL = 4.5  # After a signal, the report is written within so many seconds.
CONFIRM_CANCELS = 30.0  # Other cancels get so long to be confirmed.


class Core:
    def __init__(
        self,
        run: Run,
        record: Callable[[ev.Event], None],
        describe: Callable[[str], ExecutorInfo],
        random: Random,
        *,
        past: Past = NO_PAST,
        only_cancel: bool = False,
    ) -> None:
        """With `only_cancel`, it submits nothing, and finishes when the cancels that it was given hold."""
        self._context = Context(run, record, random)
        self._run = run
        self._describe = describe
        self._only_cancel = only_cancel
        self._submits = not only_cancel
        self._past = past
        self._jobs = Jobs(self._context, past)
        self._blame = Blame(self._context, self._jobs, self._waiting_for)
        self._connections: dict[str, Connection] = {}
        self._submitters: dict[str, Submitter] = {}
        self._resumed = False
        self._deadline: float | None = None
        self._stop: Verdict | None = None
        self._stop_by: float | None = None
        self._cancelled: list[JobState] = []  # with `only_cancel`: those that have not yet ended
        self.closed = False
        self.finished = False
        self.reported = self._blame.reported

    @property
    def wake_at(self) -> float | None:
        """When `handle` is to be called again, if no input comes first."""
        return self._context.wake_at

    @property
    def stopping(self) -> bool:
        return self._context.stopping

    def quarantines(self) -> list[Quarantine]:
        """The nodes that this run has found bad, for later runs to keep off."""
        return [each for connection in self._connections.values() for each in connection.quarantines()]

    def handle(self, inputs: Sequence[Input], now: float, wall: float) -> list[Effect]:
        context = self._context
        context.set_clock(now, wall)
        for each in inputs:
            self._take(each)
            self._settle()
        if not inputs:
            self._settle()
        if not self.finished:
            self._act()
        effects = context.take_effects()
        return [] if self.finished else effects

    def _take(self, message: Input) -> None:
        match message:
            case Reply() | CallFailed():
                self._context.answer(message)
            case Notified(name, unrecorded):
                self._connections[name].attempts.scan_now()
                if unrecorded:
                    self._connections[name].poll_timer.want(self._context.now)
            case AddJobs(specs):
                self._add(specs)
            case Resume():
                self._resume()
            case CancelJobs(numbers, verdict):
                named = (self._run.jobs[number] for number in numbers)
                self._cancel(list(dict.fromkeys(self._run.with_generated(named))), verdict)
            case StopRun(verdict, within):
                self._stop_run(verdict, within)
            case StopSubmitting():
                self._submits = False
            case Close():
                self.closed = True

    def _act(self) -> None:
        self._check_deadline()
        self._fill()
        while self._settle():  # A job that was rejected, say, is now ready for its next executor.
            self._fill()
        if self._is_over():
            self._wind_up()
        for connection in self._connections.values():
            connection.act()

    def _fill(self) -> None:
        self._blame.release_settled()
        self._settle()
        may_submit = self._submits and not self._context.stopping
        for submitter in self._submitters.values():
            submitter.act(may_submit, more_jobs_may_come=not self.closed)

    # News from one part to another

    def _settle(self) -> bool:
        """Delivers all news, and fires the timers that are due. It gives False if there was neither."""
        context, busy = self._context, False
        while context.news or context.fire_timer():
            busy = True
            if context.news:
                self._deliver(context.news.popleft())
        return busy

    def _deliver(self, news: News) -> None:
        match news:
            case JobReady(ready):
                self._submitter(ready.plan.executor).filler(ready.plan).add(ready)
            case AttemptLeft(attempt):
                self._submitters[attempt.executor.name].attempt_left(attempt)
            case AttemptOver(ending):
                self._conclude(self._submitters[ending.attempt.executor.name].connection, ending)
            case AttemptExited(attempt):
                self._filler_of(attempt).attempt_left(attempt)
            case AttemptToStop(attempt):
                self._filler_of(attempt).stop(attempt)
            case SchedulerAnswered(name, scheduler_jobs):
                attempts = self._connections[name].attempts
                for each in scheduler_jobs:
                    attempts.recheck(*attempts.members(each))
            case Requeued(requeued, adjustment):
                self._filler_of(requeued[0]).requeued(requeued[0], adjustment)
                for attempt in requeued:
                    self._jobs.make_ready_now(attempt.job)
            case NotSubmitted(jobs):
                for job in jobs:
                    self._jobs.attempt_ended(job)
            case CellsMade(job, made):
                self._add_cells(job, made)
            case NodeUnusable(job, verdict):
                self._jobs.end_early(job, verdict)
            case JobFailed(job) if self._run.spec.fail_fast and not (self._stop or self._only_cancel):
                self._stop_run(Verdict(Reason.FAIL_FAST, f"{job.name} failed, and --fail-fast is on"))
            case JobFailed(job) if (rules := job.spec.suite_rules) and rules.stops_on_failure:
                # As under ctest, the tests that are running go on.
                tests = (each for each in self._run.jobs if each.spec.suite_rules == rules and not each.final)
                waiting = [each for each in tests if not any(one.started for one in each.attempts)]
                self._cancel(
                    waiting, Verdict(Reason.FAIL_FAST, f"{job.name} failed, and its suite stops there")
                )
            case NodeDown(name, event):
                since = event.start or self._context.wall
                self._blame.node_down(self._connections[name], event.node, since, event.text)
            case GaveUp(name, service, cause):
                self._give_up(self._connections[name], service, cause)

    def _filler_of(self, attempt: ActiveAttempt) -> Filler:
        return self._submitters[attempt.executor.name].filler(attempt.spec.plan)

    def _give_up(self, connection: Connection, service: Service, cause: str) -> None:
        connection.give_up(service, verdict := connection.output.unreachable(cause))
        for submitter in self._submitters.values():
            if submitter.connection is connection and service is not Service.ACCOUNTING:
                submitter.give_up(verdict, on_running=True)

    def _conclude(self, connection: Connection, ending: Ending) -> None:
        """Journals an attempt's verdict, and hands its job back."""
        context, attempt, verdict, evidence = self._context, ending.attempt, ending.verdict, ending.evidence
        stored, seen = attempt.stored, attempt.seen
        connection.attempts.fire(attempt, Trigger.COLLECTED)
        generated = () if verdict.reason else ending.generated.jobs
        if generated and (refusal := self._why_not_added(attempt.job, generated)):
            verdict, generated = verdict._replace(reason=Reason.EXPECTATION, detail=refusal), ()
        for note in ending.generated.notes:
            context.notice(f"{attempt.job.name}: {note}.")
        status = evidence.final or seen.status
        nodes = stored.nodes or (status.nodes if status and not stored.packed else ())
        at_fault = () if ending.refusal else failed_nodes(verdict, evidence, nodes)
        cut_off = attempt.scheduler_job.is_allocation and was_cut_off(verdict, evidence)
        if ending.refusal and ending.refusal.at_limit:
            cut_off = self._filler_of(attempt).ran_out_of_steps(attempt)
        told = recount(evidence) if verdict.reason else []
        if told and seen.inconclusive and not evidence.final:
            told.append(f"Accounting said only: {seen.inconclusive.text}, which is no final status.")
        # What the scheduler said while the job was under way is out of date once the job has ended by itself.
        outdated = not evidence.final and attempt.end and not (stored.packed and verdict.reason)
        grown = growth.next_request(attempt.job, verdict, attempt.end.stop) if attempt.end else None
        if grown:
            self._jobs.demands.change(attempt.job.spec.plans, -1)
        context.record(
            ev.Judged(
                context.wall,
                attempt.job.number,
                *verdict,
                ended=attempt.end.time if attempt.end else context.wall,
                nodes=() if stored.nodes else nodes,
                record=status.record if status and not outdated else {},
                evidence=tuple(told),
                adrift=ending.may_still_run,
                failed_nodes=at_fault,
                repeatable=would_repeat(verdict, evidence),
                cut_off=cut_off,
                generated=generated,
                grown=grown,
                metrics=ending.metrics,
                cases=ending.results.cases,
                lacks_cases=bool(ending.results.wrong),
                found=ending.generated.found,
                passed_before=ending.generated.passed_before and not verdict.reason,
            )
        )
        if grown:
            self._jobs.demands.change(attempt.job.spec.plans, 1)
        added = self._jobs.register_generated(attempt.job) if generated else []
        if verdict.reason is Reason.LAUNCH_FAILED and evidence.never_started:
            connection.launch_failed()
        if attempt.end:
            connection.health.alive(nodes[:1], attempt.end.time)
        if ending.may_still_run and not attempt.end:
            self._jobs.lost_sight_of(attempt.job)
        self._jobs.attempt_ended(attempt.job, hold=self._blame.judged(connection, attempt.job))
        self._jobs.advance(added)
        if verdict.reason is Reason.NODE_FAIL:
            for node in at_fault:
                self._blame.node_down(connection, node, context.wall, f"{attempt.job.name} was lost with it")

    def _add_cells(self, job: JobState, made: Generated) -> None:
        wall, mistake = self._context.wall, made.mistake or self._why_not_added(job, made.jobs)
        if mistake:
            self._context.record(ev.Judged(wall, job.number, *Verdict(Reason.REJECTED, mistake), ended=wall))
        else:
            passed = ev.Judged(wall, job.number, *Verdict(None), ended=wall, generated=made.jobs)
            self._context.record(passed._replace(found=made.found, passed_before=made.passed_before))
        added = self._jobs.register_generated(job) if made.jobs and not mistake else []
        self._jobs.attempt_ended(job)
        self._jobs.advance(added)

    def _why_not_added(self, generator: JobState, specs: Sequence[JobSpec]) -> str | None:
        run, number, levels = self._run, generator.number, 1
        while number in run.generator:
            number, levels = run.generator[number], levels + 1
        if levels > MOST_LEVELS:
            return f"its jobs would be generated more than {MOST_LEVELS} levels deep"
        if len(run.jobs) + len(specs) > MOST_JOBS:
            return f"with its jobs, the run would have more than {MOST_JOBS:,}"
        taken = next((spec.name for spec in specs if spec.name in run.by_name), None)
        return taken and f"it generates {taken}, and the run already has a job of that name"

    # Executors and connections are made at their first use

    def _submitter(self, name: str) -> Submitter:
        if (submitter := self._submitters.get(name)) is None:
            info = self._describe(name)
            if (connection := self._connections.get(info.connection)) is None:
                connection = self._connections[info.connection] = Connection(self._context, info)
                if info.abilities.queued and info.spec.blame_nodes:
                    connection.remember(self._past.quarantines())
                if self._run.spec.supersede and not self._resumed:
                    connection.supersede()
            connection.join(info.spec)
            submitter = self._submitters[name] = Submitter(
                self._context, info, connection, self._jobs.demands
            )
        return submitter

    def _waiting_for(self, connection: Connection) -> int:
        return sum(each.waiting for each in self._submitters.values() if each.connection is connection)

    # What the owner asks for

    def _add(self, specs: Sequence[JobSpec]) -> None:
        first = len(self._run.jobs)
        self._context.record(ev.JobsAdded(self._context.wall, specs))
        jobs = self._run.jobs[first:]
        self._jobs.register(jobs)
        if self._stop:
            self._jobs.cancel(jobs, self._stop)
            return
        if self._run.spec.supersede:
            for name in {
                plan.executor: None for spec in specs if not spec.unsupported for plan in spec.plans
            }:
                self._submitter(name)
        self._jobs.advance(jobs)

    def _cancel(self, jobs: list[JobState], verdict: Verdict) -> None:
        self._jobs.cancel(jobs, verdict)
        self._stop_attempts([job for job in jobs if job.in_flight])

    def _stop_attempts(self, jobs: list[JobState]) -> None:
        """For jobs that have a cancel request. An attempt that has already ended needs no stop."""
        if self._only_cancel:
            self._cancelled += jobs
        groups: dict[tuple[Connection, Verdict], list[ActiveAttempt]] = {}
        for job in jobs:
            connection = self._submitter(job.attempts[-1].executor).connection
            if (attempt := connection.attempts.active.get(job.number)) and (
                why := attempt.stored.stop or job.cancel
            ):
                groups.setdefault((connection, why), []).append(attempt)
        for (connection, verdict), attempts in groups.items():
            connection.attempts.stop(attempts, verdict)

    def _stop_run(self, verdict: Verdict, within: float = CONFIRM_CANCELS) -> None:
        context = self._context
        self._stop_by = earliest(self._stop_by, context.now + within)
        if self._stop is None:
            self._stop, context.stopping = verdict, True
            for connection in self._connections.values():
                connection.outages.retry_now()
            self._cancel([job for job in self._run.jobs if not job.final], verdict)

    def _check_deadline(self) -> None:
        if (limit := self._run.spec.deadline) and not self._stop:
            if self._deadline is None:
                self._deadline = self._context.from_wall(self._run.started) + limit
            if self._context.due(self._deadline):
                self._stop_run(Verdict(Reason.DEADLINE, f"the run reached its deadline of {duration(limit)}"))
                self._settle()

    def _resume(self) -> None:
        """Takes over what an earlier runner left: active attempts, cancels under way, unreachable jobs."""
        context, run = self._context, self._run
        self._resumed = True
        self._jobs.register(run.jobs)
        self._jobs.reopen_unreachable(only_if_running=self._only_cancel)
        self._blame.replay(lambda attempt: self._submitter(attempt.executor).connection)
        for event in run.adjustments:
            plan = run.jobs[event.job].spec.plans[event.plan]
            self._submitter(plan.executor).filler(plan).learn(event)
        never_sent = [job for job in run.jobs if job.in_flight and not job.attempts[-1].token]
        if never_sent:
            context.record(ev.Returned(context.wall, [job.number for job in never_sent], ""))
        active = [job for job in run.jobs if job.in_flight]
        follow_again(context, active, self._submitter)
        self._stop_attempts([job for job in active if job.cancel or job.attempts[-1].stop])
        self._cancelled = [job for job in self._cancelled if job.cancel]
        for job in never_sent:
            self._jobs.make_ready_now(job)
        self._jobs.advance(run.jobs)

    # The end of the run

    def _is_over(self) -> bool:
        context, connections = self._context, self._connections.values()
        while self._cancelled and self._cancelled[-1].needs_no_waiting:
            self._cancelled.pop()
        if self._only_cancel and not self._stop:
            idle = self.closed and not self._cancelled
        else:
            idle = (self.closed or context.stopping) and not self._run.live
        if not (idle or context.stopping):
            context.ending_since = None  # A job was added, or reopened.
            return False
        if context.ending_since is None:
            context.ending_since = context.now
        if context.due(earliest(self._stop_by, context.ending_since + CONFIRM_CANCELS)):
            return True
        for connection in connections:
            connection.cancel_unconfirmed_exits()
        loose_ends = any(connection.has_loose_ends for connection in connections)
        return idle and not (loose_ends or any(each.secrets_left for each in self._submitters.values()))

    def _wind_up(self) -> None:
        self.finished = True
        for connection in self._connections.values():
            connection.wind_up()
        self._settle()
