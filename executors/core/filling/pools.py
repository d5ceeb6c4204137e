"""One executor's pools: journals what they decide, and routes the answers to their calls."""

from collections.abc import Callable, Sequence

from executors.core.attempts.life_cycle import ActiveAttempt
from executors.core.connection import Connection
from executors.core.context import Context
from executors.core.filling.allocation import SharedAllocation
from executors.core.filling.pool import Pool, Start
from executors.core.filling.pool_request import Demand, Demands, differences
from executors.core.jobs.ready import Ready
from executors.core.messages import AgentEffect, Batch, CallFailed, ExecutorInfo, Reply
from executors.core.queue.scheduler_job import Allocation
from executors.journal.replay import JobState
from executors.model import events as ev
from executors.model.attempts import AllocationSize
from executors.model.jobs import Plan
from executors.model.states import Verdict
from executors.model.submissions import NO_CLIENT, Accepted, Outcome, QueueFull, Refused, Unclear
from executors.model.tokens import new_token


class Pools:
    def __init__(
        self,
        context: Context,
        info: ExecutorInfo,
        connection: Connection,
        demands: Demands,
        follow: Callable[[JobState, Allocation, float], ActiveAttempt],
    ) -> None:
        """`follow` puts a job's new attempt under the connection's watch."""
        self._context = context
        self._info = info
        self._connection = connection
        self._demands = demands
        self._follow = follow
        self._pools: dict[Demand, Pool] = {}
        # By token. One that is released stays while it has attempts, or a call under way.
        self._shared: dict[str, tuple[Pool, SharedAllocation]] = {}
        self._submitting: tuple[Pool, SharedAllocation] | None = None
        if info.abilities.inside_allocation:
            context.notice_once(
                "runjobs was started inside an allocation, and submits new jobs, which may have to wait "
                "for it to end. `--allocation current` runs them in this one."
            )

    def __bool__(self) -> bool:
        return bool(self._pools)

    @property
    def waiting(self) -> int:
        return sum(len(pool.waiting) for pool in self._pools.values())

    @property
    def is_submitting(self) -> bool:
        return self._submitting is not None

    def add(self, ready: Ready) -> None:
        self._pool(ready.plan).add(ready)

    def _pool(self, plan: Plan) -> Pool:
        if (demand := self._demands.of(plan)) not in self._pools:
            self._pools[demand] = Pool(self._context, self._info, self._connection, demand)
        return self._pools[demand]

    def attempt_left(self, attempt: ActiveAttempt) -> None:
        if found := self._shared.get(attempt.allocation.token):
            pool, shared = found
            if shared.attempt_left(attempt):
                pool.attempt_ran(attempt)
            if attempt.unreachable and not (attempt.end or attempt.claimed) and shared in pool.allocations:
                # Its share may still be in use, and only the allocation's end is sure to stop it.
                pool.release(shared, "a job in it could not be stopped")

    def take_rejected(self) -> list[tuple[list[Ready], Verdict]]:
        rejected = [each for pool in self._pools.values() for each in pool.rejected]
        for pool in self._pools.values():
            pool.rejected.clear()
        return rejected

    def act(self, may_start: bool, more_jobs_may_come: bool) -> None:
        for _, shared in self._shared.values():
            shared.look_for_dead_nodes()
        for pool in self._pools.values():
            if self._context.stopping:
                pool.release_all("the run was stopped")
            if may_start:
                self._start(pool.place())
            pool.review(more_jobs_may_come)
        for token, (pool, shared) in list(self._shared.items()):
            if shared in pool.allocations or shared.allocation.attempts:
                shared.act()
            elif not shared.has_call:
                del self._shared[token]

    def _start(self, starts: Sequence[Start]) -> None:
        """Opens an attempt for each job that has been placed. It is on disk before its order is written."""
        context = self._context
        by_allocation: dict[SharedAllocation, list[Start]] = {}
        for start in starts:
            by_allocation.setdefault(start.shared, []).append(start)
        for shared, some in by_allocation.items():
            allocation, jobs = shared.allocation, [each.ready for each in some]
            numbers = [ready.job.number for ready in jobs]
            context.record(
                ev.Submitting(
                    context.wall,
                    allocation.token,
                    allocation.executor,
                    numbers,
                    [ready.plan_index for ready in jobs],
                    packed=True,
                    shares=[each.shares for each in some],
                    ready_since=[context.to_wall(ready.since) for ready in jobs],
                )
            )
            if allocation.id:
                context.record(ev.Queued(context.wall, numbers, [allocation.id] * len(numbers)))
            for ready in jobs:
                shared.order(self._follow(ready.job, allocation, context.now))

    # Asking for an allocation

    def wants_to_submit(self) -> bool:
        return any(pool.wants_another() for pool in self._pools.values())

    def open(self) -> Batch | None:
        """The next allocation to ask for. Its token is in the journal before it is submitted."""
        context = self._context
        if (pool := next((each for each in self._pools.values() if each.wants_another()), None)) is None:
            return None
        request, excluded = pool.request()
        like, name = next(pool.waiting.jobs()), self._info.spec.name
        label = [context.run.spec.name] * self._info.abilities.labels_tokens
        token = new_token(context.run.spec.prefix, context.run.submissions, label)
        context.record(
            ev.AllocationRequested(context.wall, token, name, like.job.number, like.plan_index, excluded)
        )
        allocation = Allocation(name, token)
        allocation.request, allocation.shared = request, True
        self._connection.allocations.watch(allocation)
        self._submitting = self._shared[token] = pool, pool.adopt(allocation)
        demand = self._demands.of(like.plan)
        self._say_why_apart(demand)
        only_sh = demand.jobs_in_sh == demand.jobs > 0
        return Batch(token, (), AllocationSize(request, shared=pool.spec, only_sh=only_sh), False)

    def _say_why_apart(self, demand: Demand) -> None:
        alike = [each.key.request for each in self._pools if each.key.allocation == demand.key.allocation]
        if len(alike) > 1:
            self._context.notice_once(
                f"{self._info.spec.name}: jobs that differ in {', '.join(differences(alike))} get separate "
                "allocations. To share one, give them the same options and directives."
            )

    def submitted(self, outcome: Outcome | None) -> None:
        assert self._submitting
        (pool, shared), self._submitting = self._submitting, None
        allocation, allocations = shared.allocation, self._connection.allocations
        # A site's wrapper may fail after it has made the job, so we look out for one that was refused too.
        doubted = isinstance(outcome, Refused) and not outcome.message.endswith(NO_CLIENT)
        allocations.submit_returned(allocation, made=doubted or isinstance(outcome, Accepted | Unclear))
        if isinstance(outcome, Accepted):
            pool.accepted()
            allocations.identify([(allocation, outcome.ids[0])] if allocation.id is None else [])
            allocations.may_have_duplicate(allocation, outcome.ids[0])
        elif isinstance(outcome, Unclear):
            self._context.notice(
                f"{allocation.executor}: {outcome.message}. Looking for a job named {allocation.token}."
            )
        elif shared not in pool.allocations:
            return
        elif isinstance(outcome, Refused):
            pool.refused(shared, f"the submit of its allocation was refused: {outcome.message}")
        else:
            why = (
                outcome.explanation
                if isinstance(outcome, QueueFull)
                else outcome.message
                if outcome
                else "the run was stopped"
            )
            pool.not_submitted(shared, why, isinstance(outcome, QueueFull))

    def handle(self, effect: AgentEffect, answer: Reply | CallFailed) -> None:
        if found := self._shared.get(effect.token):
            found[1].handle(answer)

    # Losing sight of allocations, and finding them again

    def give_up(self, verdict: Verdict, on_running: bool) -> None:
        """An allocation whose jobs may still be running is left to them, and to `resume`."""
        for pool in self._pools.values():
            pool.reject_all(verdict)
            if on_running:
                pool.lose_sight()

    def adopt(self, allocation: Allocation) -> None:
        """One that an earlier runner asked for."""
        stored = self._context.run.allocations[allocation.token]
        pool = self._pool(self._context.run.jobs[stored.job].spec.plans[stored.plan])
        allocation.shared = True
        self._shared[allocation.token] = pool, (shared := pool.adopt(allocation))
        if stored.released is not None:
            pool.allocations.remove(shared)
            allocation.released = True

    def adopt_attempt(self, attempt: ActiveAttempt) -> None:
        self._shared[attempt.allocation.token][1].order(attempt)
