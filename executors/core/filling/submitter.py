"""Decides what one executor submits and when, and what follows from each submit's outcome."""

from collections.abc import Iterable, Sequence
from itertools import zip_longest
from typing import NamedTuple

from executors.core.attempts.life_cycle import ActiveAttempt, Adjustment, Stage, Step, Trigger
from executors.core.connection import Connection
from executors.core.context import Context
from executors.core.filling import batching
from executors.core.filling.backlog import Backlog, Group, Selection
from executors.core.filling.machine import Machine
from executors.core.filling.pool_request import Demands
from executors.core.filling.pools import Pools
from executors.core.jobs.ready import Ready
from executors.core.messages import (
    AgentEffect,
    Batch,
    CallFailed,
    DescribeHost,
    ExecutorEffect,
    ExecutorInfo,
    Prepare,
    RemoveSecrets,
    Reply,
    Submit,
    VerifyRefusal,
)
from executors.core.queue.outages import Service
from executors.core.queue.scheduler_job import Allocation, AllocationStage
from executors.core.queue.timing import next_query
from executors.journal.replay import JobState
from executors.model import events as ev
from executors.model.attempts import AttemptSpec
from executors.model.jobs import Plan
from executors.model.states import Reason, Verdict
from executors.model.submissions import (
    Accepted,
    Outcome,
    Phase,
    QueueFull,
    Refused,
    Unavailable,
    Unclear,
)
from executors.model.tokens import new_token
from executors.model.words import duration

MAX_JOBS = 2000  # of ours in a queue, unless the site says; Slurm's default for everyone together is 10,000
LINGER = 0.02  # jobs that become ready within this time of each other go in one array
LONGEST_LINGER = 0.5
# Check the first refusals by polling, since a site's wrapper may fail after submitting. Trust later ones.
DOUBTED_REFUSALS = 3


class _Sent(NamedTuple):
    selection: Selection
    allocations: list[Allocation]
    attempts: list[ActiveAttempt]


class Submitter:
    def __init__(
        self, context: Context, info: ExecutorInfo, connection: Connection, demands: Demands
    ) -> None:
        self._context = context
        self.info = info
        self.connection = connection
        self.backlog = Backlog(context, info)
        self._machine = Machine(info)  # takes the backlog's place where there is no queue
        self.pools = Pools(context, info, connection, demands, self._follow)
        self.rejected: list[JobState] = []  # jobs whose attempts ended without a submit, for the run to take
        self.secrets_left: list[AttemptSpec] = []
        self._prepared = False
        self._call: ExecutorEffect | None = None
        self._sent: list[_Sent] = []  # what the submit that is under way holds
        self._refusal: Refused | None = None  # the one that is being verified
        self._true_refusals = 0
        self._last_submit: float | None = None
        self._left_queue = 0  # how many of the allocations that have left the queue we have counted
        self._last_plan: Plan | None = None

    @property
    def waiting(self) -> int:
        return len(self.backlog) + len(self._machine) + self.pools.waiting

    def add(self, ready: Ready) -> None:
        if not self.info.abilities.queued:
            self._machine.add(ready)
        else:
            (self.pools if ready.plan.allocation else self.backlog).add(ready)

    def attempt_left(self, attempt: ActiveAttempt) -> None:
        self._machine.release(attempt.job)
        self.pools.attempt_left(attempt)
        # A job that gets going removes its forwarded variables itself.
        got_going = attempt.end and attempt.end.code == 0
        may_yet_start = attempt.unreachable and not (attempt.claimed or attempt.end)
        plan = attempt.spec.plan
        if not (got_going or may_yet_start) and (plan.pass_env or plan.referenced):
            self.secrets_left.append(attempt.spec)

    def adopt(self, job: JobState, allocation: Allocation) -> None:
        """Follows an attempt that an earlier runner submitted."""
        attempt = self._follow(job, allocation, self._context.from_wall(job.attempts[-1].submitted))
        self.connection.attempts.recheck([attempt])
        self.connection.attempts.scan_now()
        if not self.info.abilities.queued:
            self._machine.occupy(job)
        elif allocation.shared:
            self.pools.adopt_attempt(attempt)

    def _follow(self, job: JobState, allocation: Allocation, pending_since: float) -> ActiveAttempt:
        attempt = ActiveAttempt(job, self.info.spec, allocation, pending_since)
        attempt.failed_launches = self._context.run.failed_launches.get(job.number, 0)
        self.connection.attempts.add(attempt)
        return attempt

    def give_up(self, verdict: Verdict, on_running: bool) -> None:
        self.pools.give_up(verdict, on_running)
        self.secrets_left.clear()
        self._reject([*self.backlog.drain(), *self._machine.drain()], verdict)

    # Deciding what to submit

    def act(self, may_submit: bool, more_jobs_may_come: bool) -> None:
        if self.pools:
            self.pools.act(may_submit and not self.secrets_left, more_jobs_may_come)
            for jobs, verdict in self.pools.take_rejected():
                self._reject(jobs, verdict)
        if self._call:
            return
        name = self.info.spec.name
        if self.secrets_left:  # first, since a job that was put back uses the same file names again
            if self.connection.outages.may_call(Service.FILES):
                self._begin(RemoveSecrets(name, self.secrets_left[:]))
            return
        has_work = (
            self.backlog.active
            or self._machine.may_start_a_job
            or (self.pools and self.pools.wants_to_submit())
        )
        if not (may_submit and has_work and self.connection.may_submit()):
            return
        if not self._prepared:
            self._begin(Prepare(name))
        elif self._machine.needs_details:
            self._begin(DescribeHost(name))
        elif self.pools and self._room() > 0 and (batch := self.pools.open()):
            self._begin(Submit(name, [batch]))
        elif selections := self._select() if self.info.abilities.queued else self._machine.select():
            self._begin(Submit(name, [self._open(selection) for selection in selections]))

    def _begin(self, call: ExecutorEffect) -> None:
        self._call = call
        self._context.effects.append(call)

    def _select(self) -> list[Selection]:
        """At most one submission at a time, since its outcome may change the next."""
        context, backlog, spec = self._context, self.backlog, self.info.spec
        if not context.due(min(backlog.last_added + LINGER, backlog.first_added + LONGEST_LINGER)):
            return []
        most = min(filter(None, (spec.max_jobs or MAX_JOBS, self.connection.max_jobs)))
        free = self._room()
        left_queue = self.connection.allocations.left_queue[spec.name]
        # Each job may have a group of its own, so only those that something has happened to are looked at.
        seen, selection = list(backlog.found_full), None
        for group in seen:
            group.freed += left_queue - self._left_queue
            self._reject_overdue(group)
        self._left_queue = left_queue
        for group in backlog.in_order() if free > 0 else ():
            seen.append(group)
            count = group.allowed(context) if group.key.pack else min(group.allowed(context), free)
            if count > 0 and not self._too_few(group, count, free, most):
                selection = backlog.select(group, count, self.connection.health.quarantined(context.now))
            if selection:
                break
        backlog.drop_empty(seen)
        if selection:
            return [selection]
        if backlog.active and (spec.max_jobs or backlog.blocked or self.connection.max_jobs):
            exiting = self.connection.allocations.exiting
            for name in exiting if self.connection.max_jobs else [spec.name]:
                for each in exiting[name]:  # we are waiting for its room
                    self.connection.poll_timer.want(next_query(each.emptied_at or 0, each.polled_at))
        return []

    def _room(self) -> int:
        """How many more jobs we may have in the queue.

        One that has ended but is still listed counts only against a limit that the site has set.
        """
        allocations, spec, shared_limit = (
            self.connection.allocations,
            self.info.spec,
            self.connection.max_jobs,
        )
        unconfirmed = [
            each.executor for each in allocations.cancelling if each.id is None and not each.attempts
        ]
        own = allocations.in_queue[spec.name] - unconfirmed.count(spec.name)
        room = spec.max_jobs - own if spec.max_jobs else MAX_JOBS - own + len(allocations.exiting[spec.name])
        return min(room, shared_limit - len(allocations.watched) + len(unconfirmed)) if shared_limit else room

    def _too_few(self, group: Group, count: int, free: int, most: int) -> bool:
        """Near `max_jobs`, wait until a tenth of the limit is free, so that we submit one array and not
        many single jobs."""
        if self._last_submit is None or self.info.abilities.array_size == 1:
            return False
        few = count == free < min(len(group), most // 10)
        return few and not self._context.due(self._last_submit + self.info.spec.poll_interval)

    def _reject_overdue(self, group: Group) -> None:
        by_limit: dict[float, list[Ready]] = {}
        for ready in group.take_overdue(self._context):
            by_limit.setdefault(ready.plan.max_pend_time, []).append(ready)
        for limit, jobs in by_limit.items():
            detail = f"the queue was still full after {duration(limit)} ({group.full_message})"
            self._reject(jobs, Verdict(Reason.PEND_TIMEOUT, detail))

    def _open(self, selection: Selection) -> Batch:
        """Opens an attempt for each job. The token is in the journal before anything is submitted."""
        context, connection, spec = self._context, self.connection, self.info.spec
        names = (each.job.name for each in selection.jobs if self.info.abilities.labels_tokens)
        token = new_token(context.run.spec.prefix, context.run.submissions, names)
        numbers, plans = _numbers_and_plans(selection.jobs)
        avoided = bool(selection.excluded)
        context.record(
            ev.Submitting(
                context.wall,
                token,
                spec.name,
                numbers,
                plans,
                selection.packed,
                avoided,
                selection.excluded,
                [selection.shares] if selection.shares else (),
            )
        )
        sent = _Sent(selection, [], [])
        for ready in selection.jobs:
            stored = ready.job.attempts[-1]
            if not (selection.packed and sent.allocations):
                allocation = Allocation(spec.name, token, stored.element, stored.elements)
                allocation.request = selection.size.request
                sent.allocations.append(connection.allocations.watch(allocation))
            pending_since = (
                context.now if selection.full_since is None else max(selection.full_since, ready.since)
            )
            attempt = self._follow(ready.job, sent.allocations[-1], pending_since)
            attempt.memory = ready.memory
            sent.attempts.append(attempt)
            self._warn(ready.plan, selection)
        self._sent.append(sent)
        return Batch(token, [each.spec for each in sent.attempts], selection.size, selection.packed)

    def _warn(self, plan: Plan, selection: Selection) -> None:
        if plan is self._last_plan:
            return
        self._last_plan, spec = plan, self.info.spec
        for sentence in batching.left_out(
            plan, spec, self.info.abilities, bool(selection.shares and selection.shares[0].gpus)
        ):
            self._context.notice_once(sentence)
        if (
            selection.packed
            and plan.pack
            and selection.size.workers < min(plan.pack.at_once, len(selection.jobs))
        ):
            self._context.notice_once(f"{spec.name}: {spec.type} runs a pack's parallel jobs one at a time.")

    def _reject(self, jobs: Sequence[Ready], verdict: Verdict) -> None:
        """Ends an attempt for each of these jobs, without a submit."""
        context = self._context
        if jobs := [ready for ready in jobs if not ready.job.final]:
            numbers, plans = _numbers_and_plans(jobs)
            context.record(
                ev.Submitting(
                    context.wall,
                    "",
                    self.info.spec.name,
                    numbers,
                    plans,
                    packed=True,
                    ready_since=[context.to_wall(ready.since) for ready in jobs],
                )
            )
        for ready in jobs:
            context.record(ev.Judged(context.wall, ready.job.number, *verdict, ended=context.wall))
            self.rejected.append(ready.job)

    # Outcomes

    def handle(self, answer: Reply | CallFailed) -> None:
        if isinstance(answer.effect, AgentEffect):
            self.pools.handle(answer.effect, answer)
            return
        call, self._call = answer.effect, None
        if isinstance(call, VerifyRefusal):
            self._verified(answer)
            return
        if isinstance(answer, CallFailed) and not (answer.isolated and answer.permanent):
            self.connection.outages.failed(Service.FILES, answer.message, answer.permanent)
            self._take_outcomes([Unavailable(answer.message)] * max(len(self._sent), 1))
            return
        self.connection.outages.answered(Service.FILES)
        if isinstance(call, RemoveSecrets):
            del self.secrets_left[: len(call.attempts)]
        elif isinstance(answer, CallFailed):
            # Nothing can be written there, so nothing more can be submitted. What is running goes on.
            self._take_outcomes([Unavailable(answer.message)] * max(len(self._sent), 1))
            self.give_up(self.connection.output.unreachable(answer.message), on_running=False)
        elif isinstance(call, Prepare | DescribeHost):
            self._prepared = True
            self._machine.describe(answer.result, with_details=isinstance(call, DescribeHost))
        else:
            self._submitted(answer.result)

    def _submitted(self, outcomes: list[Outcome]) -> None:
        outages = self.connection.outages
        self._last_submit = self._context.now
        if failed := next((each for each in outcomes if isinstance(each, Unavailable)), None):
            outages.failed(Service.SCHEDULER, failed.message, failed.permanent)
        elif outcomes and not any(isinstance(each, Unclear) for each in outcomes):
            outages.answered(Service.SCHEDULER)
        doubt = self._sent and self.info.abilities.queued and self._true_refusals < DOUBTED_REFUSALS
        if outcomes and isinstance(outcomes[0], Refused) and doubt:
            [sent], self._refusal = self._sent, outcomes[0]
            tickets = [allocation.ticket() for allocation in sent.allocations]
            self._begin(VerifyRefusal(self.info.spec.name, tickets, [each.spec for each in sent.attempts]))
        else:
            self._take_outcomes(outcomes)

    def _verified(self, answer: Reply | CallFailed) -> None:
        assert self._refusal
        rows, started = answer.result if isinstance(answer, Reply) else ((), False)
        # Slurm lists a job that it refused as failed, but gives it no node.
        made = started or any(row.phase is not Phase.ENDED or row.nodes for row in rows)
        self._true_refusals += not made
        self._take_outcomes([Unclear(self._refusal.message) if made else self._refusal])

    def _take_outcomes(self, outcomes: Sequence[Outcome]) -> None:
        if self.pools.is_submitting:
            self.pools.submitted(outcomes[0] if outcomes else None)
        all_sent, self._sent = self._sent, []
        # The last first, so that jobs which are put back keep their order.
        for sent, outcome in reversed(list(zip_longest(all_sent, outcomes[: len(all_sent)]))):
            seen = any(each.stage is not AllocationStage.SUBMITTING for each in sent.allocations)
            if isinstance(outcome, Accepted | Unclear) or seen or any(map(_has_record, sent.attempts)):
                self._made(sent, outcome)
            else:
                self._not_made(sent, outcome)

    def _made(self, sent: _Sent, outcome: Outcome | None) -> None:
        """Or perhaps made: unless it was accepted, the job is looked for by its token."""
        allocations = self.connection.allocations
        for allocation in sent.allocations:
            allocations.submit_returned(allocation, made=True)
        if isinstance(outcome, Accepted):
            if self.info.abilities.queued:
                self.backlog.group_of(sent.selection.jobs[0]).accepted(
                    len(sent.allocations), self._context.now
                )
            given = list(zip(sent.allocations, outcome.ids, strict=True))
            # A start record that came first knows better which of two duplicates runs.
            allocations.identify(
                (each, id) for each, id in given if each.first_start is None or each.id is None
            )
            for allocation, id in given:
                allocations.may_have_duplicate(allocation, id)
        elif outcome:
            token = sent.allocations[0].token
            self._context.notice(
                f"{self.info.spec.name}: {outcome.message}. Looking for a job named {token}."
            )
        self.connection.attempts.recheck(sent.attempts)

    def _not_made(self, sent: _Sent, outcome: Refused | QueueFull | Unavailable | None) -> None:
        connection, selection = self.connection, sent.selection
        why = outcome.message if outcome else "the run is being stopped"
        for allocation in sent.allocations:
            connection.allocations.submit_returned(allocation, made=False)
            self._left_queue += 1  # it never took up room
        again: list[Ready] = []
        for ready, attempt in zip(selection.jobs, sent.attempts, strict=True):
            if attempt.stage is not Stage.QUEUED:
                connection.attempts.fire(attempt, Trigger.CLAIMED)  # with no job, there is no need to take it
            else:
                connection.attempts.fire(attempt, Trigger.NOT_SUBMITTED)
                again.append(ready)
        if again:
            text = outcome.explanation if isinstance(outcome, QueueFull) else why
            numbers = [ready.job.number for ready in again]
            self._context.record(
                ev.Returned(self._context.wall, numbers, "" if isinstance(outcome, Refused) else text)
            )
        if isinstance(outcome, Refused):
            self._refused(selection, again, Verdict(Reason.REJECTED, f"the submit was refused: {why}"))
            return
        (self.backlog if self.info.abilities.queued else self._machine).put_back(again)
        if isinstance(outcome, QueueFull):
            group = self.backlog.group_of(selection.jobs[0])
            group.queue_full(len(sent.allocations), why, self._context.now)
            self.backlog.activate(group)

    def _refused(self, selection: Selection, jobs: list[Ready], verdict: Verdict) -> None:
        """Whatever we added to the request is taken away again, before the refusal counts against a job."""
        if not self.info.abilities.queued:
            self._reject(jobs, verdict)
            return
        first = selection.jobs[0]
        group = self.backlog.group_of(first)
        self.backlog.put_back(jobs)
        if selection.excluded:
            self.backlog.adjust(first, impossible_exclusions=selection.excluded)
        elif len(selection.jobs) > 1:
            self.backlog.adjust(first, most_jobs=len(selection.jobs) // 2)
            group.try_one_alone()
        else:
            # The others in its group would be the same command, with the same answer.
            group.size = group.limits.most_jobs
            self._reject(group.take(len(group)), verdict)
            self.backlog.drop_empty([group])

    def requeued(self, attempts: Sequence[ActiveAttempt], step: Step) -> None:
        """These attempts were submitted but never ran. Their jobs go again, at no cost in retries."""
        context = self._context
        numbers = [attempt.job.number for attempt in attempts]
        failed_launch = step.adjustment is Adjustment.COUNT_FAILED_LAUNCH
        context.record(ev.Returned(context.wall, numbers, step.why, True, failed_launch))
        for attempt in {attempt.stored.token: attempt for attempt in attempts}.values():
            like = Ready(attempt.job, attempt.stored.plan, context.now, attempt.memory)
            if step.adjustment is Adjustment.DROP_EXCLUSIONS:
                self.backlog.adjust(like, impossible_exclusions=attempt.stored.excluded)
            elif step.adjustment is Adjustment.SMALLER_PACK:
                self.backlog.adjust(like, most_jobs=attempt.allocation.size // 2)


def _has_record(attempt: ActiveAttempt) -> bool:
    """Whether it has a start record that we did not write in order to stop it."""
    return attempt.started_at is not None or (
        attempt.claimed and not (attempt.stored.stop or attempt.unreachable)
    )


def _numbers_and_plans(jobs: Iterable[Ready]) -> tuple[list[int], list[int]]:
    return [ready.job.number for ready in jobs], [ready.plan_index for ready in jobs]
