"""The jobs that share allocations of one kind: when to ask for an allocation, and when to give it back."""

import math
from functools import lru_cache
from typing import NamedTuple

from executors.core.attempts.life_cycle import (
    EARLY_POLLS,
    FREE_REQUEUES,
    FRESH,
    SUBMIT_SETTLES,
    ActiveAttempt,
)
from executors.core.connection import Connection
from executors.core.context import Context, earliest, reached
from executors.core.filling.allocation import SharedAllocation
from executors.core.filling.placement import Kind, Node, Nodes, WaitingJobs
from executors.core.filling.pool_request import Demand, allocation_request, size_of
from executors.core.jobs.ready import Ready
from executors.core.messages import ExecutorInfo
from executors.core.queue.scheduler_job import Allocation
from executors.core.queue.timing import Backoff
from executors.model import events as ev
from executors.model.attempts import NodeCapacity, Share
from executors.model.jobs import AllocationSpec, Request
from executors.model.needs import Need, too_large
from executors.model.states import Reason, Verdict
from executors.model.submissions import Observation, Phase
from executors.model.words import duration

ENOUGH_RUNS = 3  # to go by how long jobs took, and not by their limit
PAST_MARGIN = 1.2
EXACT_LIMITS = 8  # so many different time limits are told apart; further ones are rounded
MOST_REFUSALS = 3  # in a row, before we stop trying smaller allocations
AWAIT_RETRIES = 10.0  # for so long, what is left after a node's death is kept for jobs that may fit in it


class Start(NamedTuple):
    ready: Ready
    shared: SharedAllocation
    shares: tuple[Share, ...]


class Pool:
    def __init__(self, context: Context, info: ExecutorInfo, connection: Connection, demand: Demand) -> None:
        self._context = context
        self._info = info
        self._connection = connection
        self._demand = demand
        self.spec: AllocationSpec = demand.key.allocation
        self.waiting = WaitingJobs(widest_first=True)
        self.allocations: list[SharedAllocation] = []  # those that are not yet released
        self.rejected: list[tuple[list[Ready], Verdict]] = []  # for the submitter to take
        self._new: list[Ready] = []  # not yet shown as pending
        self._shown: str | None = None  # what the waiting jobs are shown to wait for in the queue
        self._queued_since: float | None = None  # since when jobs have had no running allocation
        self._idle_since: dict[SharedAllocation, float] = {}
        self._node: NodeCapacity | None = None  # the largest that we have seen
        # By time limit: how many jobs ran, and the longest run.
        self._longest: dict[float | None, tuple[int, float]] = {}
        self._exact_limits: set[float] = set()
        self._failed_launches = 0
        self._refusals = 0
        self._left_out: set[Need] = set()  # of requests, since one that allowed for them was refused
        self._impossible_exclusions: set[tuple[str, ...]] = set()
        self._full_until: float | None = None
        self._full_message = ""
        self._backoff = Backoff(2, max(info.spec.poll_interval, 2) * 2, context.random)

    def add(self, ready: Ready) -> None:
        plan, request = ready.plan, ready.plan.request
        need = Need.of(request, ready.memory)
        expected = _expected(ready) or self._as_in_the_past(ready)
        kind = Kind(
            need, self._limit(request), plan.max_pend_time, request.exclude_nodes, ready.avoid, expected
        )
        self.waiting.add(kind, ready, first=bool(ready.job.attempts))
        self._new.append(ready)
        for shared in self.allocations:
            shared.changed = True

    def _limit(self, request: Request) -> float | None:
        """The time limit to plan with. Every placement looks at every kind of job, so there must be few."""
        if not request.time:
            return None
        if len(self._exact_limits) < EXACT_LIMITS:
            self._exact_limits.add(request.time)
        if request.time in self._exact_limits:
            return request.time
        return math.pow(2, math.ceil(2 * math.log2(request.time)) / 2)

    def _as_in_the_past(self, ready: Ready) -> float | None:
        """A little more than its longest recent run. It is rounded up, so that there are few kinds."""
        past = self._context.expected.get(ready.job.name)
        if not (longest := past and past.on(ready.plan.executor).most_seconds):
            return None
        step = self.spec.time / 20
        return min(math.ceil(longest * PAST_MARGIN / step) * step, self.spec.time)

    def attempt_ran(self, attempt: ActiveAttempt) -> None:
        if attempt.start:
            self._failed_launches = self._refusals = 0
        if attempt.start and attempt.end:
            runs, longest = self._longest.get(limit := self._limit(attempt.spec.plan.request), (0, 0.0))
            self._longest[limit] = runs + 1, max(longest, attempt.end.time - attempt.start.time)

    def reject_all(self, verdict: Verdict) -> None:
        self.rejected.append((self.waiting.remove(self.waiting.kinds()), verdict))

    # Placing jobs

    def place(self) -> list[Start]:
        running = {each.nodes: each for each in self.allocations if each.nodes and not each.is_ending}
        if not any(each.changed for each in running.values()):
            return []
        for shared in running.values():
            shared.changed = False
        self.waiting.narrow = max(max(nodes.cpus for nodes in running) // 4, 1)
        known: dict[Kind, list[tuple[Nodes, list[Node]]]] = {}

        def candidates(kind: Kind) -> list[tuple[Nodes, list[Node]]]:
            if kind not in known:
                usable = (each for each in running.values() if not each.allocation.suspended)
                found = ((each, self._nodes_to_keep_off(kind, each)) for each in usable)
                known[kind] = [
                    (e.nodes, e.usable_nodes(off)) for e, off in found if e.nodes and off is not None
                ]
            return known[kind]

        return [
            Start(ready, running[nodes], shares) for ready, nodes, shares in self.waiting.place(candidates)
        ]

    def _nodes_to_keep_off(self, kind: Kind, shared: SharedAllocation) -> frozenset[str] | None:
        """None if such a job cannot run in this allocation, even once other jobs have ended."""
        assert shared.nodes and shared.started_at is not None
        used = self._context.now - shared.started_at
        fresh = used <= self.spec.time * FRESH or not shared.allocation.size
        if not (fresh or self.spec.current or used + self._expected_time(kind) <= self.spec.time):
            return None
        out = shared.unusable.union(kind.excluded)
        quarantined = self._connection.health.quarantined(self._context.now)
        for without in (out.union(kind.avoid, quarantined), out.union(kind.avoid), out):
            if shared.nodes.could_fit(kind.need, without):
                return without
        return None

    def _expected_time(self, kind: Kind) -> float:
        """A job's limit; or twice the longest run of jobs with that limit, if that is less."""
        if kind.expected is not None:
            return min(kind.expected, kind.time or math.inf)
        runs, longest = self._longest.get(kind.time, (0, 0.0))
        if kind.time is None:
            return 2 * longest
        return min(kind.time, 2 * longest) if runs >= ENOUGH_RUNS else kind.time

    # Asking for allocations, and giving them back

    def review(self, more_jobs_may_come: bool) -> None:
        for shared in list(self.allocations):
            if shared.nodes is None:
                self._review_queued(shared)
            elif shared.is_ending and shared.has_run_a_job:
                self.release(shared, "it has ended")
            elif shared.is_ending:
                self._launch_failed(shared, "its allocation ended before any job had started")
            else:
                self._reject_too_large(shared.nodes, self.waiting.kinds())
        kinds = self.waiting.kinds()
        for shared in list(self.allocations):
            self._release_if_unused(shared, kinds, more_jobs_may_come)
        self._watch_the_wait(kinds)

    def _review_queued(self, shared: SharedAllocation) -> None:
        allocation, timer = shared.allocation, self._connection.poll_timer
        status, submitted_at = allocation.final or allocation.status, allocation.submitted_at
        if status and self._can_never_start(shared, status):
            return
        if submitted_at is None:
            return
        if status and status.cause is Reason.EXTERNAL and allocation.cancel_wanted_at is None:
            self.release(shared, "someone else cancelled it")
            if not self.allocations:
                self.reject_all(
                    Verdict(Reason.EXTERNAL, f"someone else cancelled its allocation ({status.text})")
                )
        elif allocation.id is None and reached(allocation.polled_at, submitted_at + SUBMIT_SETTLES):
            self._launch_failed(shared, "the submit's outcome was unclear, and no job appeared")
        elif shared.is_ending:
            why = status.text if status and allocation.missing_since is None else "it left the queue"
            self._launch_failed(shared, f"its allocation ended before any job ran ({why})")
        elif allocation.id is None:
            timer.want(submitted_at + (SUBMIT_SETTLES if reached(allocation.polled_at, submitted_at) else 0))
        elif allocation.first_start is None:
            early = (submitted_at + delay for delay in EARLY_POLLS)
            if (at := earliest(*(at for at in early if not reached(allocation.polled_at, at)))) is not None:
                timer.want(at)

    def _can_never_start(self, shared: SharedAllocation, status: Observation) -> bool:
        impossible = status.phase is Phase.NEVER or status.cause is Reason.REJECTED
        if impossible or (shared.stored.excluded and status.phase is Phase.STARVED):
            self.refused(shared, f"its allocation can never start ({status.text})")
            return True
        return False

    def refused(self, shared: SharedAllocation, detail: str) -> None:
        self.release(shared, detail)
        if shared.stored.excluded:
            self._impossible_exclusions.add(tuple(shared.stored.excluded))
        elif self.allocations:  # the jobs can run in those that we have
            self.spec = self.spec._replace(at_once=len(self.allocations))
        else:
            self._ask_for_less(shared.allocation.request, detail)

    def _ask_for_less(self, refused: Request | None, detail: str) -> None:
        """Where jobs decide an allocation's size, one that is too large must not stop the others."""
        needs, key = self._needs(), self._demand.key
        alone = {need for need in needs if allocation_request(key, [need], self._node) == refused}
        # If no job alone asks for as much, then one job set the nodes and another the GPUs.
        doubted = alone or {need for need in needs if refused and need.gpus == refused.gpus}
        self._refusals += 1
        if refused and (self.spec.nodes is None or (refused.gpus and self.spec.gpus is None)):
            detail += f"; runjobs had asked for {size_of(refused)}"
        if not doubted or self._refusals >= MOST_REFUSALS:
            self._refusals = 0
            self.reject_all(Verdict(Reason.REJECTED, detail))
            return
        self._left_out |= doubted
        kinds = [kind for kind in self.waiting.kinds() if kind.need in alone]
        self.rejected.append((self.waiting.remove(kinds), Verdict(Reason.REJECTED, detail)))

    def _needs(self) -> set[Need]:
        """What the next allocation has to allow for."""
        ready = {kind.need for kind in self.waiting.kinds()}
        return {*ready, *self._demand.needs()} - self._left_out if ready - self._left_out else ready

    def accepted(self) -> None:
        self._full_message = ""
        self._backoff.reset()

    def not_submitted(self, shared: SharedAllocation, why: str, queue_full: bool) -> None:
        self.release(shared, why)
        if queue_full:
            self._full_until, self._full_message = self._context.now + self._backoff.next(), why

    def _launch_failed(self, shared: SharedAllocation, why: str) -> None:
        self.release(shared, why)
        self._failed_launches += 1
        if self._failed_launches > FREE_REQUEUES and not self.allocations:
            self.reject_all(Verdict(Reason.LAUNCH_FAILED, f"{why}, {self._failed_launches} times in a row"))
            self._failed_launches = 0

    def _reject_too_large(self, nodes: Nodes, kinds: list[Kind]) -> None:
        if self._node is None:
            self._node = max((node.capacity for node in nodes.by_name.values()), key=lambda each: each.cpus)
        count = len(nodes.by_name) if self.spec.current else self.spec.nodes
        for kind in kinds:
            fits = nodes.could_fit(kind.need, frozenset(kind.excluded) if self.spec.current else frozenset())
            if not fits and (
                why := too_large(kind.need, self._node, count, nodes.cpus if self.spec.current else None)
            ):
                self.rejected.append((self.waiting.remove([kind]), Verdict(Reason.REJECTED, why)))

    def _release_if_unused(
        self, shared: SharedAllocation, kinds: list[Kind], more_jobs_may_come: bool
    ) -> None:
        context = self._context
        wanted = kinds and (
            shared.nodes is None or any(self._nodes_to_keep_off(k, shared) is not None for k in kinds)
        )
        if wanted or shared.allocation.attempts:
            self._idle_since.pop(shared, None)
        elif kinds and self._awaits_retries(shared, kinds):
            return
        elif kinds and self.spec.current:
            self.reject_all(Verdict(Reason.REJECTED, "too few of the allocation's nodes are left for it"))
        elif kinds and (shared.has_run_a_job or not shared.lacks_nodes):
            self.release(shared, "the jobs that are left do not fit in it")
        elif kinds:  # the next one may be no better
            self._launch_failed(shared, "too few of its allocation's nodes could be used")
        elif not (more_jobs_may_come or self._demand.jobs):
            self.release(shared, "no job is left for it")
        elif shared.nodes is None:
            self.release(shared, "no job waits for it any longer")
        elif context.due(self._idle_since.setdefault(shared, context.now) + self.spec.idle):
            self.release(shared, f"it had nothing to run for {duration(self.spec.idle)}")

    def _awaits_retries(self, shared: SharedAllocation, kinds: list[Kind]) -> bool:
        """A dead node's jobs come back one by one. One that fits should not wait in the queue again."""
        if not (shared.nodes and shared.unusable) or self.spec.current:
            return False
        not_ready = set(self._demand.needs()) - {kind.need for kind in kinds}
        may_fit = any(shared.nodes.could_fit(need, shared.unusable) for need in not_ready)
        since = self._idle_since.setdefault(shared, self._context.now)
        return may_fit and not self._context.due(since + min(AWAIT_RETRIES, self.spec.idle))

    def release_all(self, why: str) -> None:
        for shared in list(self.allocations):
            self.release(shared, why)

    def release(self, shared: SharedAllocation, why: str) -> None:
        context = self._context
        self.allocations.remove(shared)
        self._idle_since.pop(shared, None)
        self._connection.allocations.release(shared.allocation)
        context.record(ev.AllocationReleased(context.wall, shared.allocation.token, why))

    def lose_sight(self) -> None:
        for shared in list(self.allocations):
            if shared.allocation.attempts:
                self.allocations.remove(shared)
                self._connection.allocations.release(shared.allocation)
            else:
                self.release(shared, "it could not be reached")

    def wants_another(self) -> bool:
        """Only while ready jobs do not fit in those that we have, and only one at a time."""
        if len(self.allocations) >= self.spec.at_once or any(each.nodes is None for each in self.allocations):
            return False
        return bool(self.waiting.kinds()) and (
            self._full_until is None or self._context.due(self._full_until)
        )

    def request(self) -> tuple[Request, tuple[str, ...]]:
        """What to ask for, and the nodes that we exclude from it."""
        context, kinds = self._context, self.waiting.kinds()
        request = allocation_request(self._demand.key, self._needs(), self._node)
        excluded: tuple[str, ...] = ()
        if "exclude_nodes" in self._info.abilities.understands and not self.spec.current:
            distrusted = {
                *self._connection.health.quarantined(context.now),
                *(n for k in kinds for n in k.avoid),
            }
            excluded = tuple(sorted(distrusted.difference(request.exclude_nodes)))
            excluded = () if excluded in self._impossible_exclusions else excluded
        return request._replace(exclude_nodes=request.exclude_nodes + excluded), excluded

    def adopt(self, allocation: Allocation) -> SharedAllocation:
        self.allocations.append(
            shared := SharedAllocation(self._context, self._connection, allocation, self.spec)
        )
        return shared

    # The wait in the queue

    def _watch_the_wait(self, kinds: list[Kind]) -> None:
        """Jobs are pending while no allocation runs. Waiting for room in one that does has no limit."""
        context = self._context
        new, self._new = self._new, []
        running = any(each.nodes and not each.allocation.suspended for each in self.allocations)
        if running or not kinds:
            if self._shown is not None and kinds:
                context.record(
                    ev.Waiting(context.wall, [each.job.number for each in self.waiting.jobs()], "", "waiting")
                )
            self._queued_since = self._shown = None
            return
        if self._queued_since is None:
            self._queued_since = context.now
        allocation = self.allocations[0].allocation if self.allocations else None
        if allocation and allocation.id and (self.spec.current or allocation.in_phase(Phase.RUNNING)):
            why = f"its allocation, {allocation.id}, is starting"
        elif allocation and allocation.id:
            said = f" ({allocation.status.text})" if allocation.status else ""
            why = f"its allocation, {allocation.id}, is in the queue{said}"
        else:
            why = self._full_message if self._full_message and not allocation else self._shown or ""
        if why and (
            numbers := [
                each.job.number
                for each in (new if why == self._shown else self.waiting.jobs())
                if not each.job.final
            ]
        ):
            context.record(ev.Waiting(context.wall, numbers, why, "pending"))
            self._shown = why
        for kind in kinds:
            self._reject_overdue(kind, self._queued_since, allocation, why)

    def _reject_overdue(self, kind: Kind, since: float, allocation: Allocation | None, why: str) -> None:
        overdue: list[Ready] = []
        while ready := self.waiting.oldest(kind):
            deadline = max(ready.since, since) + kind.max_pend_time
            if allocation is None:
                if not (self._full_message and self._context.due(deadline)):
                    break
            elif allocation.in_phase(Phase.RUNNING) or not reached(allocation.polled_at, deadline):
                if not allocation.in_phase(Phase.RUNNING):
                    self._connection.poll_timer.want(deadline)
                break
            overdue.append(self.waiting.pop(kind, oldest=True))
        if overdue := [each for each in overdue if not each.job.final]:
            detail = f"it was still waiting after {duration(kind.max_pend_time)}: {why}"
            self.rejected.append((overdue, Verdict(Reason.PEND_TIMEOUT, detail)))


@lru_cache(maxsize=256)
def _expected(ready: Ready) -> float | None:
    """A job that was cut off is expected to need twice the time that it had, rounded up to a power of two."""
    last = ready.job.last
    if last and last.cut_off and last.started is not None and last.ended is not None:
        return 2.0 ** math.ceil(math.log2(max(2 * (last.ended - last.started), 1)))
    return None
