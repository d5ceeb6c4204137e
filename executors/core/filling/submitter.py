"""Submits what one executor's fillers select, one call at a time, and acts on each submit's outcome."""

from collections.abc import Sequence
from itertools import zip_longest
from typing import NamedTuple, TypeGuard

from executors.core.attempts import life_cycle
from executors.core.attempts.life_cycle import ActiveAttempt
from executors.core.connection import Connection
from executors.core.context import Calls, Context
from executors.core.filling import batching
from executors.core.filling.backlog import Backlog
from executors.core.filling.filler import Filler, Selection
from executors.core.filling.machine import Machine
from executors.core.filling.pool import Pool
from executors.core.jobs.demand import Demand, Demands, differences
from executors.core.jobs.ready import Ready
from executors.core.messages import (
    Answer,
    Batch,
    CallFailed,
    DescribeHost,
    ExecutorInfo,
    Prepare,
    RemoveSecrets,
    Reply,
    Submit,
    VerifyRefusal,
)
from executors.core.queue.outages import Service
from executors.core.queue.scheduler_job import Role, SchedulerJob, Stage, Trigger
from executors.jobscript import agent_files
from executors.model import events as ev
from executors.model.attempts import AttemptSpec
from executors.model.jobs import Plan
from executors.model.states import Verdict
from executors.model.submissions import (
    Accepted,
    Outcome,
    Phase,
    QueueFull,
    Refused,
    Ticket,
    Unavailable,
    Unclear,
)
from executors.model.tokens import new_token

# A site's own submit script may fail after it has made the job. So we look for the jobs of the first
# refusals, and trust later ones.
DOUBTED_REFUSALS = 3


class _Sent(NamedTuple):
    filler: Filler
    selection: Selection
    batch: Batch
    scheduler_jobs: list[SchedulerJob]
    attempts: list[ActiveAttempt]


class Submitter:
    def __init__(
        self, context: Context, info: ExecutorInfo, connection: Connection, demands: Demands
    ) -> None:
        self._context = context
        self.info = info
        self.connection = connection
        self._demands = demands
        self._plain: Filler = (Backlog if info.abilities.queued else Machine)(context, info, connection)
        self._pools: dict[Demand, Pool] = {}
        self._fillers: list[Filler] = [self._plain]  # The pools go in front, and are offered room first.
        self.secrets_left: list[AttemptSpec] = []
        self._calls = Calls(context)
        self._prepared = False
        self._true_refusals = 0
        self._last_plan: Plan | None = None
        if info.inside_allocation:
            context.notice_once(
                "runjobs was started inside an allocation, and submits new jobs, which may have to wait "
                "for it to end. `--allocation current` runs them in this one."
            )

    @property
    def waiting(self) -> int:
        return sum(map(len, self._fillers))

    def filler(self, plan: Plan) -> Filler:
        if not (plan.allocation and self.info.abilities.queued):
            return self._plain
        if (demand := self._demands.of(plan)) not in self._pools:
            self._pools[demand] = Pool(self._context, self.info, self.connection, demand)
            self._fillers = [*self._pools.values(), self._plain]
        return self._pools[demand]

    def attempt_left(self, attempt: ActiveAttempt) -> None:
        self.filler(attempt.spec.plan).attempt_left(attempt)
        # A job that gets going removes its forwarded variables itself.
        got_going = attempt.end and attempt.end.code == 0
        may_yet_start = attempt.unreachable and not (attempt.claimed or attempt.end)
        plan = attempt.spec.plan
        has_saved = plan.saves_variables and not attempt.unreachable  # One that still runs needs them.
        if not (got_going or may_yet_start) and (plan.pass_env or plan.referenced or has_saved):
            self.secrets_left.append(attempt.spec)

    def give_up(self, verdict: Verdict, on_running: bool) -> None:
        self.secrets_left.clear()
        for filler in self._fillers:
            filler.reject(filler.drain(), verdict)
            if on_running:
                filler.lose_sight()

    # Making the calls

    def act(self, may_submit: bool, more_jobs_may_come: bool) -> None:
        for pool in self._pools.values():
            pool.act(may_submit and not self.secrets_left, more_jobs_may_come)
        if self._calls.under_way:
            return
        name = self.info.spec.name
        if self.secrets_left:  # This comes first, since a job that was put back uses the same file names.
            if self.connection.outages.may_call(Service.FILES):
                self._calls.make(
                    RemoveSecrets(name, self.secrets_left[:]), self._secrets_removed, len(self.secrets_left)
                )
            return
        fillers = [each for each in self._fillers if each.has_work()] if may_submit else []
        if not (fillers and self.connection.may_submit()):
            return
        if not self._prepared:
            self._calls.make(Prepare(name), self._host_described)
        elif isinstance(self._plain, Machine) and self._plain.needs_details:
            self._calls.make(DescribeHost(name), self._host_described)
        else:
            for filler in fillers:
                if sent := [self._open(filler, selection) for selection in filler.select()]:
                    self._calls.make(Submit(name, [each.batch for each in sent]), self._submitted, sent)
                    break

    def _succeeded(self, answer: Answer) -> TypeGuard[Reply]:
        """If nothing can be written in the run's folder, nothing more is submitted. What runs goes on."""
        if isinstance(answer, CallFailed) and answer.is_final:
            self.give_up(self.connection.output.unreachable(answer.message), on_running=False)
        return self.connection.outages.note(answer, Service.FILES)

    def _secrets_removed(self, answer: Answer, count: int) -> None:
        self.connection.outages.note(answer, Service.FILES)
        if isinstance(answer, Reply) or answer.is_final:
            del self.secrets_left[:count]

    def _host_described(self, answer: Answer) -> None:
        if self._succeeded(answer):
            self._prepared = True
            if isinstance(self._plain, Machine):
                self._plain.describe(answer.result, with_details=isinstance(answer.effect, DescribeHost))

    # Opening scheduler jobs and attempts. Their token is in the journal before anything is submitted.

    def _open(self, filler: Filler, selection: Selection) -> _Sent:
        context, name, jobs = self._context, self.info.spec.name, selection.jobs
        is_allocation = selection.size.shared is not None
        labels = [context.run.spec.name] if is_allocation else (each.job.name for each in jobs)
        token = new_token(
            context.run.spec.prefix,
            context.run.submissions,
            labels if self.info.abilities.labels_tokens else (),
        )
        request = selection.size.request
        elements = 1 if selection.packed else len(jobs)
        scheduler_jobs = [
            self.connection.watchlist.submit(
                name,
                Ticket(token, element if elements > 1 else None, None, "", elements, request.queue),
                request,
                Role.ALLOCATION if is_allocation else Role.BATCH,
            )
            for element in range(elements)
        ]
        numbers, plans, excluded = (
            [e.job.number for e in jobs],
            [e.plan_index for e in jobs],
            selection.excluded,
        )
        attempts = []
        if is_allocation:
            asked = ev.AllocationRequested(context.wall, token, name, numbers[0], plans[0], excluded)
            context.record(asked._replace(on_nodes=request.on_nodes, agents=agent_files.FORMAT))
            filler.opened(scheduler_jobs[0])
            self._say_why_apart(jobs[0].plan)
        else:
            shares = [selection.shares] if selection.shares else ()
            context.record(
                ev.Submitting(
                    context.wall,
                    token,
                    name,
                    numbers,
                    plans,
                    selection.packed,
                    bool(excluded),
                    excluded,
                    shares,
                )
            )
            for index, ready in enumerate(jobs):
                since = (
                    context.now if selection.full_since is None else max(selection.full_since, ready.since)
                )
                within = scheduler_jobs[index % elements]
                attempts.append(
                    self.connection.attempts.follow(ready.job, self.info.spec, within, since, ready.memory)
                )
                self._say_what_is_left_out(ready.plan, selection)
        batch = Batch(token, [each.spec for each in attempts], selection.size, selection.packed)
        return _Sent(filler, selection, batch, scheduler_jobs, attempts)

    def _say_what_is_left_out(self, plan: Plan, selection: Selection) -> None:
        if plan is self._last_plan:
            return
        self._last_plan, spec = plan, self.info.spec
        given_gpus = bool(selection.shares and selection.shares[0].gpus)
        for sentence in batching.left_out(plan, spec, self.info.abilities, given_gpus):
            self._context.notice_once(sentence)
        if (
            selection.packed
            and plan.pack
            and selection.size.workers < min(plan.pack.at_once, len(selection.jobs))
        ):
            self._context.notice_once(f"{spec.name}: {spec.type} runs a pack's parallel jobs one at a time.")

    def _say_why_apart(self, plan: Plan) -> None:
        alike = [each.key.request for each in self._pools if each.key.allocation == plan.allocation]
        if len(alike) > 1:
            self._context.notice_once(
                f"{self.info.spec.name}: jobs that differ in {', '.join(differences(alike))} get separate "
                "allocations. To share one, give them the same options and directives."
            )

    # Outcomes

    def _submitted(self, answer: Answer, sent: list[_Sent]) -> None:
        if isinstance(answer, CallFailed):
            self._take_outcomes(sent, [Unavailable(answer.message)] * len(sent))
        if not self._succeeded(answer):
            return
        outages, outcomes = self.connection.outages, answer.result
        if failed := next((each for each in outcomes if isinstance(each, Unavailable)), None):
            outages.failed(Service.SCHEDULER, failed.message, failed.permanent)
        elif outcomes and not any(isinstance(each, Unclear) for each in outcomes):
            outages.answered(Service.SCHEDULER)
        doubted = self.info.abilities.queued and self._true_refusals < DOUBTED_REFUSALS
        if doubted and outcomes and isinstance(outcomes[0], Refused):
            [one] = sent
            call = VerifyRefusal(
                self.info.spec.name, [job.ticket for job in one.scheduler_jobs], one.batch.attempts
            )
            self._calls.make(call, self._verified, one, outcomes[0])
        else:
            self._take_outcomes(sent, outcomes)

    def _verified(self, answer: Answer, sent: _Sent, refusal: Refused) -> None:
        rows, started = answer.result if isinstance(answer, Reply) else ((), False)
        # Slurm lists a job that it refused as failed, but gives it no node.
        made = started or any(row.phase is not Phase.ENDED or row.nodes for row in rows)
        self._true_refusals += not made
        self._take_outcomes([sent], [Unclear(refusal.message) if made else refusal])

    def _take_outcomes(self, all_sent: list[_Sent], outcomes: Sequence[Outcome]) -> None:
        """What has no outcome was not sent, because the run was stopped."""
        # The last comes first, so that jobs which are put back keep their order.
        for sent, outcome in reversed(list(zip_longest(all_sent, outcomes))):
            if isinstance(outcome, Accepted):
                self._accepted(sent, outcome.ids)
            elif isinstance(outcome, Unclear) or _shows_signs_of_life(sent):
                self._unclear(sent, outcome)
            else:
                self._not_made(sent, outcome)

    def _accepted(self, sent: _Sent, ids: Sequence[str]) -> None:
        watchlist, given = self.connection.watchlist, list(zip(sent.scheduler_jobs, ids, strict=True))
        # A start record that came first knows better which of two duplicates runs.
        watchlist.identify((job, id) for job, id in given if job.first_start is None or job.id is None)
        for job, id in given:
            watchlist.submit_returned(job, Trigger.IDENTIFIED)
            watchlist.may_have_duplicate(job, id)
        sent.filler.accepted(sent.selection, len(given))
        self.connection.attempts.recheck(*sent.attempts)

    def _unclear(self, sent: _Sent, outcome: Refused | QueueFull | Unavailable | Unclear | None) -> None:
        for job in sent.scheduler_jobs:
            self.connection.watchlist.submit_returned(job, Trigger.UNCLEAR)
        if outcome:
            self._context.notice(
                f"{self.info.spec.name}: {outcome.message}. Looking for a job named {sent.batch.token}."
            )
        self.connection.attempts.recheck(*sent.attempts)

    def _not_made(self, sent: _Sent, outcome: Refused | QueueFull | Unavailable | None) -> None:
        connection, filler, selection = self.connection, sent.filler, sent.selection
        for job in sent.scheduler_jobs:
            connection.watchlist.submit_returned(job, Trigger.NOT_MADE)
        again: list[Ready] = []
        for ready, attempt in zip(selection.jobs, sent.attempts, strict=False):
            if attempt.stage is life_cycle.Stage.QUEUED:
                connection.attempts.fire(attempt, life_cycle.Trigger.NOT_SUBMITTED)
                again.append(ready)
            else:  # We were about to take its claim. With no job, there is no need to.
                connection.attempts.fire(attempt, life_cycle.Trigger.CLAIMED)
        why = outcome.message if outcome else "the run is being stopped"
        why = outcome.explanation if isinstance(outcome, QueueFull) else why
        if again:
            numbers = [ready.job.number for ready in again]
            self._context.record(
                ev.Returned(self._context.wall, numbers, "" if isinstance(outcome, Refused) else why)
            )
        if isinstance(outcome, Refused):
            filler.refused(selection, again, why)
        else:
            filler.put_back(selection, again, why)
        if isinstance(outcome, QueueFull):
            filler.queue_full(selection, len(sent.scheduler_jobs), outcome)


def _shows_signs_of_life(sent: _Sent) -> bool:
    """Whether a listing has shown the job, or it has a start record that we did not write to stop it."""
    return any(job.id or job.stage in (Stage.QUEUED, Stage.RUNNING) for job in sent.scheduler_jobs) or any(
        each.started_at is not None or (each.claimed and not (each.stored.stop or each.unreachable))
        for each in sent.attempts
    )
