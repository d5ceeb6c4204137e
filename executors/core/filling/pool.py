"""The jobs that share allocations of one kind: when to ask for an allocation, and when to give it back."""

from collections.abc import Callable, Iterator
from itertools import chain, filterfalse
from typing import TYPE_CHECKING

from executors.core.attempts.checks import FRESH
from executors.core.attempts.life_cycle import ActiveAttempt
from executors.core.connection import Connection
from executors.core.context import Context
from executors.core.filling.allocation import Allocation
from executors.core.filling.filler import Filler, Limits, Selection
from executors.core.filling.placement import Kind, Node, Nodes, Placed, WaitingJobs
from executors.core.filling.pool_request import allocation_request, size_of
from executors.core.filling.run_times import RunTimes
from executors.core.jobs.demand import Demand
from executors.core.jobs.ready import Ready
from executors.core.messages import ExecutorInfo
from executors.core.queue.scheduler_job import SchedulerJob
from executors.core.queue.timing import Wait
from executors.core.queue.waiting import (
    FREE_LAUNCHES,
    FullQueue,
    Obstacle,
    Stalled,
    outlook,
    pend_timeout,
    pend_until,
)
from executors.model import events as ev
from executors.model.attempts import AllocationSize, NodeCapacity
from executors.model.jobs import Request
from executors.model.needs import Need, too_large
from executors.model.states import Reason, Verdict
from executors.model.submissions import Phase, QueueFull
from executors.model.words import duration

if TYPE_CHECKING:
    from executors.core.filling.pinned import PinnedJobs
    from executors.core.filling.sharing import Sharing

MOST_REFUSALS = 3  # After so many in a row, we stop trying smaller allocations.
FRESH_WITH_NO_LIMIT = 60.0  # For so long, jobs start in an allocation that has the queue's default limit.
AWAIT_RETRIES = 10.0  # For so long, what is left after a node's death is kept for jobs that may fit in it.


class Pool(Filler):
    def __init__(self, context: Context, info: ExecutorInfo, connection: Connection, demand: Demand) -> None:
        super().__init__(context, info, connection)
        self._demand = demand
        self._spec = demand.key.allocation
        self._limits = Limits(self._spec.at_once)
        self._full = FullQueue(context, info.spec)
        self._waiting = WaitingJobs(widest_first=True)
        self._pinned: PinnedJobs | None = None  # the jobs with `each_node`, once one has come
        self._in_use: list[Allocation] = []  # those that are not yet released
        self._followed: dict[str, Allocation] = {}  # by token, with released ones that still have members
        self._submitted: Allocation | None = None  # the last that was asked for
        self._new: list[Ready] = []  # These are not yet shown as pending.
        self._has_new_jobs = False  # These have not yet been offered what is free.
        self._shown: str | None = None  # what the waiting jobs are shown to wait for in the queue
        self._queued_since: float | None = None  # since when jobs have had no running allocation
        self._idle_since: dict[Allocation, float] = {}
        self._node: NodeCapacity | None = None  # the largest that we have seen
        self._run_times = RunTimes(context.expected, self._spec.time)
        self._failed_launches = 0
        self._launch_failure = Verdict(Reason.LAUNCH_FAILED)  # the last of them
        self._refusals = 0
        self._most_members: int | None = None  # in one allocation, after one has reached a limit on steps
        self._out_of_steps: set[Allocation] = set()
        self._sharing: Sharing | None = None
        self._cancelled: tuple[Verdict, int] | None = None  # by a person, when the run had so many jobs

    def __len__(self) -> int:
        return len(self._waiting) + (self._pinned.count if self._pinned else 0)

    def drain(self) -> list[Ready]:
        return self._waiting.remove_all() + (self._pinned.drain() if self._pinned else [])

    def add(self, ready: Ready) -> None:
        if ready.plan.each_node:
            self._add_pinned(ready)
            return
        self._waiting.add(self._run_times.kind(ready), ready, first=bool(ready.job.attempts))
        self._new.append(ready)
        self._has_new_jobs = True

    def _add_pinned(self, ready: Ready) -> None:
        from executors.core.filling.pinned import PinnedJobs  # Most runs never need it.

        def has_time(ready: Ready, allocation: Allocation) -> bool:
            return self._has_time(self._run_times.kind(ready), allocation)

        if self._pinned is None:
            self._pinned = PinnedJobs(self._context, self._connection, self, self._demand.key, has_time)
        self._pinned.add(ready)

    def act(self, may_start: bool, more_jobs_may_come: bool) -> None:
        for allocation in self._followed.values():
            allocation.look_for_dead_nodes()
        for allocation in self._in_use[:] if self._context.stopping else ():
            self._release(allocation, "the run was stopped")
        sharing = self._share()
        if may_start:
            if sharing and sharing.keep_off_others():
                self._offer_all_again(sharing.allocation)
            self._place_pinned()
            self._place()
            if sharing:
                self._wait_in_line(sharing)
        self._review(more_jobs_may_come)
        for token, allocation in list(self._followed.items()):
            if allocation in self._in_use or allocation.scheduler_job.members:
                allocation.act()
            else:
                del self._followed[token]
        if sharing and sharing.allocation.stored.token in self._followed:
            sharing.act()

    def adopt(self, attempt: ActiveAttempt) -> None:
        (allocation := self._followed[attempt.stored.token]).order(attempt)
        if (sharing := self._share()) and sharing.allocation is allocation:
            sharing.adopt(attempt.job.number, attempt.spec.shares)

    def stop(self, attempt: ActiveAttempt) -> None:
        if allocation := self._followed.get(attempt.stored.token):
            allocation.stop(attempt)

    def ran_out_of_steps(self, attempt: ActiveAttempt) -> bool:
        """Each allocation then takes half as many jobs, until it is clear that one job alone has too many."""
        if self._spec.current:
            return False
        size, allocation = attempt.scheduler_job.size, self._followed.get(attempt.stored.token)
        if allocation and allocation not in self._out_of_steps:
            self._out_of_steps.add(allocation)
            self._most_members = size // 2 or None
        return size > 1

    def attempt_left(self, attempt: ActiveAttempt) -> None:
        if (allocation := self._followed.get(attempt.stored.token)) is None:
            return
        if self._pinned:
            self._pinned.freed(share.node for share in attempt.spec.shares)
        if self._sharing and self._sharing.allocation is allocation:
            self._sharing.attempt_left(attempt.job.number, attempt.spec.shares)
        if allocation.attempt_left(attempt) and attempt.start:
            self._failed_launches = self._refusals = 0
            if attempt.end:
                self._run_times.ran(attempt.spec.plan.request, attempt.end.time - attempt.start.time)
        if attempt.unreachable and not (attempt.end or attempt.claimed) and allocation in self._in_use:
            # Its share may still be in use, and only the allocation's end is sure to stop it.
            self._release(allocation, "a job in it could not be stopped")

    # Placing jobs

    def _place_pinned(self) -> None:
        if not self._pinned:
            return
        for allocation, why in list(self._pinned.review(self._in_use)):
            self._release(allocation, why)
        for allocation, placed in self._pinned.place().items():
            self._start(allocation, placed)

    def _place(self) -> None:
        running = {each.nodes: each for each in self._in_use if each.nodes and not each.is_ending}
        changed = [each for each in running.values() if each.has_changed() or self._has_new_jobs]
        if not changed:
            return
        self._has_new_jobs = False
        narrow = max(max(nodes.cpus for nodes in running) // 4, 1)
        known: dict[Kind, list[tuple[Nodes, list[Node]]]] = {}

        def candidates(kind: Kind) -> list[tuple[Nodes, list[Node]]]:
            if kind not in known:
                usable = (each for each in running.values() if not each.seen.suspended)
                found = ((each, self._nodes_to_keep_off(kind, each)) for each in usable)
                known[kind] = [
                    (e.nodes, e.usable_nodes(off)) for e, off in found if e.nodes and off is not None
                ]
            return known[kind]

        by_allocation: dict[Allocation, list[Placed]] = {}
        for placed in self._waiting.place(candidates, narrow):
            allocation = running[placed.nodes]
            by_allocation.setdefault(allocation, []).append(placed)
            if allocation.scheduler_job.size + len(by_allocation[allocation]) == self._most_members:
                self._has_new_jobs = True  # The others have yet to be offered what is left.
                break
        for allocation, some in by_allocation.items():
            self._start(allocation, some)

    def _start(self, allocation: Allocation, placed: list[Placed]) -> None:
        """Opens an attempt for each job that has been placed. It is on disk before its order is written."""
        if self._sharing and not (placed := self._sharing.admit(placed)):
            return
        context, within, jobs = self._context, allocation.scheduler_job, [each.ready for each in placed]
        self._open_attempts(within.token, jobs, [each.shares for each in placed])
        if within.id:
            context.record(
                ev.Queued(context.wall, [ready.job.number for ready in jobs], [within.id] * len(jobs))
            )
        for ready in jobs:
            allocation.order(
                self._connection.attempts.follow(ready.job, self._info.spec, within, context.now)
            )

    def _has_time(self, kind: Kind, allocation: Allocation) -> bool:
        """An allocation that can start no further job has no time for any."""
        assert allocation.usable_since is not None
        if allocation in self._out_of_steps or allocation.is_outdated:
            return False
        used = self._context.now - allocation.usable_since
        if self._spec.implied and not self._spec.time_named:
            return used <= FRESH_WITH_NO_LIMIT or not allocation.scheduler_job.size
        fresh = used <= self._spec.time * FRESH or not allocation.scheduler_job.size
        return fresh or self._spec.current or used + self._run_times.expected(kind) <= self._spec.time

    def _nodes_to_keep_off(self, kind: Kind, allocation: Allocation) -> frozenset[str] | None:
        """None if such a job cannot run in this allocation, even once other jobs have ended."""
        assert allocation.nodes
        has_had_enough = self._most_members and allocation.scheduler_job.size >= self._most_members
        if has_had_enough or not self._has_time(kind, allocation):
            return None
        out = allocation.unusable.union(kind.excluded)
        quarantined = self._connection.health.quarantined(self._context.now)
        for without in (out.union(kind.avoid, quarantined), out.union(kind.avoid), out):
            if allocation.nodes.could_fit(kind.need, without):
                return without
        return None

    # Other commands, in an allocation that someone else holds

    def _share(self) -> "Sharing | None":
        """There is only one such allocation in use at a time."""
        if not self._spec.current:
            return None
        from executors.core.filling.sharing import Sharing  # Most runs never need it.

        for allocation in self._in_use:
            if allocation.nodes and not (self._sharing and self._sharing.allocation is allocation):
                self._sharing = Sharing(self._context, self._connection, allocation)
        return self._sharing

    def _offer_all_again(self, allocation: Allocation) -> None:
        self._has_new_jobs = True
        if self._pinned and allocation.nodes:
            self._pinned.freed(allocation.nodes.by_name)

    def _wait_in_line(self, sharing: "Sharing") -> None:
        for ready in reversed(sharing.claim_the_rest()):
            if self._pinned and ready.plan.each_node:
                self._pinned.put_back(ready)
            else:
                self._waiting.add(self._run_times.kind(ready), ready, first=True)
        waits = self._waits(sharing.allocation) if sharing.has_company else iter(())
        sharing.wait_for(*next(waits, (None, frozenset())))

    def _waits(self, allocation: Allocation) -> Iterator[tuple[Need, frozenset[str]]]:
        """What the jobs that wait for room in it need, each with the nodes that it keeps off."""
        if allocation not in self._in_use:
            return
        for kind in self._waiting.kinds_in_order():
            if (without := self._nodes_to_keep_off(kind, allocation)) is not None:
                yield kind.need, without
        yield from self._pinned.waits(allocation) if self._pinned else ()

    # Asking for allocations

    def has_work(self) -> bool:
        """We ask for another only while ready jobs do not fit in those that we have, and one at a time."""
        pinned = self._pinned
        if len(self._in_use) >= self._limits.most_jobs or (pinned and pinned.is_listing):
            return False
        if not (pinned and pinned.asks_side_by_side) and any(each.nodes is None for each in self._in_use):
            return False
        if any(each.awaits_cause() for each in self._in_use):
            return False
        return bool(self._waiting.kinds() or (pinned and pinned.needs_allocation)) and self._full.may_try()

    def select(self) -> list[Selection]:
        if self._connection.room(self._info.spec) <= 0:
            return []
        if self._pinned and (wanted := self._pinned.next_request()):
            ready, nodes = wanted
            request = allocation_request(self._demand.key, list(self._demand.needs()), self._node, nodes)
            return [Selection([ready], AllocationSize(request, shared=self._spec))]
        if not self._waiting.kinds():
            return []
        request = allocation_request(self._demand.key, self._needs(), self._node)
        avoid = [node for kind in self._waiting.kinds() for node in kind.avoid]
        excluded = () if self._spec.current else self._exclusions(self._limits, request, avoid)
        request = request._replace(exclude_nodes=request.exclude_nodes + excluded)
        size = AllocationSize(request, shared=self._spec)
        return [Selection([next(self._waiting.jobs())], size, excluded=excluded)]

    def _needs(self) -> set[Need]:
        """What the next allocation has to allow for."""
        ready, refused = {kind.need for kind in self._waiting.kinds()}, self._limits.too_large
        return {*ready, *self._demand.needs()} - refused if ready - refused else ready

    def opened(self, scheduler_job: SchedulerJob) -> None:
        allocation = Allocation(self._context, self._connection, scheduler_job, self._spec)
        self._submitted = self._followed[scheduler_job.token] = allocation
        if allocation.stored.released is None:
            self._in_use.append(allocation)
        else:
            self._connection.watchlist.release(scheduler_job)

    def accepted(self, selection: Selection, scheduler_jobs: int) -> None:
        self._full.accepted()

    def put_back(self, selection: Selection, jobs: list[Ready], why: str) -> None:
        if self._submitted and self._submitted in self._in_use:
            self._release(self._submitted, why)

    def queue_full(self, selection: Selection, scheduler_jobs: int, outcome: QueueFull) -> None:
        self._full.refused(outcome)

    def refused(self, selection: Selection, jobs: list[Ready], message: str) -> None:
        if self._spec.current and self._submitted and self._submitted in self._in_use:
            self._release(self._submitted, message)
            self.reject(self.drain(), Verdict(Reason.REJECTED, message))
        elif self._submitted and self._submitted in self._in_use:
            self._ask_for_less(self._submitted, f"the submit of its allocation was refused: {message}")

    def learn(self, event: ev.Adjusted) -> None:
        self._limits.learn(event)

    def _job_like(self, allocation: Allocation) -> Ready:
        return Ready(self._context.run.jobs[allocation.stored.job], allocation.stored.plan, self._context.now)

    def _ask_for_less(self, allocation: Allocation, detail: str) -> None:
        self._release(allocation, detail)
        stored, like = allocation.stored, self._job_like(allocation)
        if self._pinned and stored.on_nodes:
            self._pinned.failed(stored.on_nodes, Reason.REJECTED, detail)
        elif self._pinned and not self._waiting.kinds():
            self.reject(self.drain(), Verdict(Reason.REJECTED, detail))
        elif stored.excluded:
            self._adjust(like, exclusions=stored.excluded)
        elif self._in_use:  # The jobs can run in those that we have.
            self._adjust(like, most_jobs=len(self._in_use))
        else:
            self._leave_out_the_largest(like, allocation.scheduler_job.request, detail)

    def _leave_out_the_largest(self, like: Ready, refused: Request | None, detail: str) -> None:
        """Where jobs decide an allocation's size, one that is too large must not stop the others."""
        needs, key = self._needs(), self._demand.key
        alone = {need for need in needs if allocation_request(key, [need], self._node) == refused}
        # If no job alone asks for as much, then one job set the nodes and another the GPUs.
        doubted = alone or {need for need in needs if refused and need.gpus == refused.gpus}
        self._refusals += 1
        if refused and (self._spec.nodes is None or (refused.gpus and self._spec.gpus is None)):
            detail += f"; runjobs had asked for {size_of(refused)}"
        if not doubted or self._refusals >= MOST_REFUSALS:
            self._refusals = 0
            self.reject(self.drain(), Verdict(Reason.REJECTED, detail))
            return
        self._adjust(like, too_large=list(doubted))
        kinds = [kind for kind in self._waiting.kinds() if kind.need in alone]
        self.reject(self._waiting.remove(kinds), Verdict(Reason.REJECTED, detail))

    # Giving allocations back

    def _review(self, more_jobs_may_come: bool) -> None:
        for allocation in self._in_use[:]:
            if allocation.awaits_cause():
                continue
            if status := allocation.cancelled_by_another:
                self._was_cancelled(allocation, status.text)
            elif allocation.is_outdated and not allocation.scheduler_job.members:
                self._release(allocation, "an earlier release of runjobs has started its agents")
            elif allocation.nodes is None:
                self._review_queued(allocation)
            elif allocation.is_ending and allocation.has_run_a_job:
                self._release(allocation, "it has ended")
            elif allocation.is_ending:
                self._launch_failed(allocation, "its allocation ended before any job had started")
            else:
                self._reject_too_large(allocation.nodes, self._waiting.kinds())
        self._reject_hopeless()
        kinds = self._waiting.kinds()
        for allocation in self._in_use[:]:
            if not (len(self) and allocation.awaits_cause()):
                self._release_if_unused(allocation, kinds, more_jobs_may_come)
        self._watch_the_wait(kinds)

    def _was_cancelled(self, allocation: Allocation, text: str) -> None:
        """It does not come back. Its jobs go on in the others, or are cancelled with the last."""
        self._release(allocation, "someone else cancelled it")
        if self._in_use:
            self._adjust(self._job_like(allocation), most_jobs=len(self._in_use))
        else:
            verdict = Verdict(Reason.EXTERNAL, f"someone else cancelled its allocation ({text})")
            self._cancelled = verdict, len(self._context.run.jobs)

    def _reject_hopeless(self) -> None:
        """Ends the attempts for which no further allocation is to be asked."""
        if self._in_use or not (self._new or self._cancelled):
            return
        if self._cancelled:  # This holds for jobs that become ready later, unless they were added later.
            verdict, count = self._cancelled
            self._reject_if(lambda ready: ready.job.number < count, verdict)
        if self._failed_launches > FREE_LAUNCHES:  # A retry gets no more submits than it would alone.
            self._reject_if(
                lambda ready: bool(ready.job.attempts) and self._failed_launches > ready.plan.infra_retries,
                self._launch_failure,
            )

    def _reject_if(self, hopeless: Callable[[Ready], bool], verdict: Verdict) -> None:
        # If the job file names no allocation, what becomes of one request says nothing of other nodes.
        pinned = self._pinned.jobs() if self._pinned and not self._spec.implied else ()
        if any(map(hopeless, chain(self._waiting.jobs(), pinned))):
            jobs = self.drain()
            self.reject(filter(hopeless, jobs), verdict)
            for ready in filterfalse(hopeless, jobs):
                self.add(ready)

    def _review_queued(self, allocation: Allocation) -> None:
        job, seen, timing = allocation.scheduler_job, allocation.seen, self._connection.timing
        status = seen.final or seen.status
        match outlook(job, timing, bool(allocation.stored.excluded)):
            case Stalled(Obstacle.TOO_FEW_NODES | Obstacle.IMPOSSIBLE, text):
                self._ask_for_less(allocation, f"its allocation can never start ({text})")
            case Stalled(Obstacle.NEVER_APPEARED, text):
                self._launch_failed(allocation, text)
            case _ if job.submitted_at is None:
                pass
            case _ if allocation.is_ending:
                why = status.text if status and seen.missing_since is None else "it left the queue"
                self._launch_failed(allocation, f"its allocation ended before any job ran ({why})")
            case Wait(poll_at):
                self._connection.poll_timer.want(poll_at)

    def _launch_failed(self, allocation: Allocation, why: str) -> None:
        self._release(allocation, why)
        self._connection.launch_failed()
        if self._pinned and allocation.stored.on_nodes:
            self._pinned.failed(allocation.stored.on_nodes, Reason.LAUNCH_FAILED, why)
            return
        self._failed_launches += 1
        self._launch_failure = Verdict(Reason.LAUNCH_FAILED, f"{why}, {self._failed_launches} times in a row")
        if self._failed_launches > FREE_LAUNCHES and not self._in_use:
            self.reject(self.drain(), self._launch_failure)

    def _reject_too_large(self, nodes: Nodes, kinds: list[Kind]) -> None:
        if self._node is None:
            self._node = max((node.capacity for node in nodes.by_name.values()), key=lambda each: each.cpus)
        count = len(nodes.by_name) if self._spec.current else self._spec.nodes
        for kind in kinds:
            fits = nodes.could_fit(kind.need, frozenset(kind.excluded) if self._spec.current else frozenset())
            if not fits and (
                why := too_large(kind.need, self._node, count, nodes.cpus if self._spec.current else None)
            ):
                self.reject(self._waiting.remove([kind]), Verdict(Reason.REJECTED, why))

    def _release_if_unused(self, allocation: Allocation, kinds: list[Kind], more_jobs_may_come: bool) -> None:
        context = self._context
        wanted = kinds and (
            allocation.nodes is None or any(self._nodes_to_keep_off(k, allocation) is not None for k in kinds)
        )
        if wanted or allocation.scheduler_job.members or (self._pinned and self._pinned.wants(allocation)):
            self._idle_since.pop(allocation, None)
        elif self._pinned and self._pinned.is_held_up_by(allocation):
            self._release(allocation, "the jobs that are left need other nodes, or more time")
        elif kinds and self._awaits_retries(allocation, kinds):
            return
        elif kinds and self._spec.current:
            self.reject(
                self.drain(), Verdict(Reason.REJECTED, "too few of the allocation's nodes are left for it")
            )
        elif kinds and (allocation.has_run_a_job or not allocation.lacks_nodes):
            self._release(allocation, "the jobs that are left do not fit in it")
        elif kinds:  # The next one may be no better.
            self._launch_failed(allocation, "too few of its allocation's nodes could be used")
        elif not (more_jobs_may_come or self._demand.jobs):
            self._release(allocation, "no job is left for it")
        elif allocation.nodes is None:
            self._release(allocation, "no job waits for it any longer")
        elif context.due(self._idle_since.setdefault(allocation, context.now) + self._spec.idle):
            self._release(allocation, f"it had nothing to run for {duration(self._spec.idle)}")

    def _awaits_retries(self, allocation: Allocation, kinds: list[Kind]) -> bool:
        """A dead node's jobs come back one by one. One that fits should not wait in the queue again."""
        if not (allocation.nodes and allocation.unusable) or self._spec.current:
            return False
        not_ready = set(self._demand.needs()) - {kind.need for kind in kinds}
        may_fit = any(allocation.nodes.could_fit(need, allocation.unusable) for need in not_ready)
        since = self._idle_since.setdefault(allocation, self._context.now)
        return may_fit and not self._context.due(since + min(AWAIT_RETRIES, self._spec.idle))

    def _release(self, allocation: Allocation, why: str | None) -> None:
        """With no reason, the journal keeps it open, for `resume` to go on with."""
        self._in_use.remove(allocation)
        self._idle_since.pop(allocation, None)
        if self._pinned:
            self._pinned.released(allocation)
        self._connection.watchlist.release(allocation.scheduler_job)
        if why is not None:
            self._context.record(ev.AllocationReleased(self._context.wall, allocation.stored.token, why))

    def lose_sight(self) -> None:
        for allocation in self._in_use[:]:
            self._release(allocation, None if allocation.scheduler_job.members else "it could not be reached")

    # The wait in the queue

    def _watch_the_wait(self, kinds: list[Kind]) -> None:
        """Jobs are pending while no allocation runs. Waiting for room in one that does has no limit."""
        context = self._context
        new, self._new = self._new, []
        if not kinds or any(each.nodes and not each.seen.suspended for each in self._in_use):
            if self._shown is not None and kinds:
                context.record(
                    ev.Waiting(
                        context.wall, [each.job.number for each in self._waiting.jobs()], "", "waiting"
                    )
                )
            self._queued_since = self._shown = None
            return
        if self._queued_since is None:
            self._queued_since = context.now
        job = self._in_use[0].scheduler_job if self._in_use else None
        why = self._what_is_awaited(job)
        to_show = new if why == self._shown else self._waiting.jobs()
        if why and (numbers := [each.job.number for each in to_show if not each.job.final]):
            context.record(ev.Waiting(context.wall, numbers, why, "pending"))
            self._shown = why
        for kind in kinds:
            limit, overdue = kind.max_pend_time, []
            while (ready := self._waiting.oldest(kind)) and self._has_waited(
                job, max(ready.since, self._queued_since), limit
            ):
                overdue.append(self._waiting.pop(kind, oldest=True))
            if overdue:
                self.reject(overdue, pend_timeout(limit, why) if job else self._full.verdict(limit))

    def _what_is_awaited(self, job: SchedulerJob | None) -> str:
        if job and job.id and (self._spec.current or job.seen.in_phase(Phase.RUNNING)):
            return f"its allocation, {job.id}, is starting"
        if job and job.id:
            return f"its allocation, {job.id}, is in the queue" + (
                f" ({job.seen.status.text})" if job.seen.status else ""
            )
        if job is None and self._full.since is not None:
            return self._full.explanation
        return self._shown or ""

    def _has_waited(self, job: SchedulerJob | None, since: float, limit: float) -> bool:
        if job is None:
            return self._full.has_kept_out(since, limit)
        if job.seen.in_phase(Phase.RUNNING):
            return False
        if wait := pend_until(job, self._connection.timing, since + limit):
            self._connection.poll_timer.want(wait.poll_at)
        return wait is None
