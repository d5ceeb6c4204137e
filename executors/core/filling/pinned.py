"""A pool's jobs with `each_node`: which nodes to ask for, and when each cell starts on its own node.

An array's elements cannot each name a node, so cells always run in allocations. If the job file asks for
none, the idle nodes are asked for together, and the n busy ones in about sqrt(n) groups. So the submits are
few, and a node that stays busy holds up few others.

The work for a cell does not grow with the number of nodes: a node is looked at only when it has changed.
"""

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain

from executors.core.connection import Connection
from executors.core.context import Calls, Context
from executors.core.filling.allocation import Allocation
from executors.core.filling.filler import Filler, NodeUnusable
from executors.core.filling.placement import Node, Placed, shares_for
from executors.core.jobs.demand import PoolKey
from executors.core.jobs.ready import Ready
from executors.core.messages import Answer, CallFailed, ListNodes
from executors.core.queue.outages import Service
from executors.core.queue.waiting import pend_timeout, pend_until
from executors.model import events as ev
from executors.model.needs import Need, too_large
from executors.model.states import Reason, Verdict
from executors.model.submissions import NodeState, Phase
from executors.model.words import plural

RECENT = 5.0  # A list of nodes serves the jobs that become ready within this time after it.
MOST_NODES = 2000  # in a request of our own, whose names have to fit in one argument of a command
MOST_REFUSALS = 3  # If so many single nodes are refused before any is granted, the request is at fault.

Group = tuple[str, ...]


class PinnedJobs:
    def __init__(
        self,
        context: Context,
        connection: Connection,
        pool: Filler,
        key: PoolKey,
        has_time: Callable[[Ready, Allocation], bool],
    ) -> None:
        self._context, self._connection, self._pool, self._key = context, connection, pool, key
        self._spec = key.allocation
        self._has_time = has_time
        self._new: list[Ready] = []  # These wait for a recent list of nodes.
        self._listers: list[Ready] = []  # These wait for an allocation, whose nodes will be their cells'.
        self._waiting: dict[str, deque[Ready]] = {}  # by node
        self._count = 0
        self._states: dict[str, NodeState] = {}
        self._listed_at = -math.inf
        self._listings = Calls(context)
        self._holder: dict[str, Allocation] = {}  # by node: the allocation that has it, or was asked for it
        # For each allocation, those of its nodes for which a cell waits.
        self._wanted: dict[Allocation, dict[str, None]] = {}
        self._nodes: dict[Allocation, dict[str, Node]] = {}  # once it runs
        self._to_try: dict[str, None] = {}
        self._to_ask: dict[str, None] = {}  # nodes for which a cell waits, and that no allocation has
        self._groups: deque[Group] = deque()  # the next requests
        self._pend_limits: dict[Allocation | None, float] = {}  # no waiting cell reaches its limit earlier
        self._shown: dict[Allocation, str] = {}
        self._reviewed: dict[Allocation, float] = {}  # the time of the last list that it was held against
        self._too_short: dict[Allocation, None] = {}  # A cell that waits could not end in their time.
        self._ran_until = -math.inf  # The wait for an allocation that runs counts toward no pend limit.
        self._refusals = 0  # of single nodes
        self._is_refused = self._has_started = False  # whether any request ever was, or has

    @property
    def count(self) -> int:
        return len(self._new) + len(self._listers) + self._count

    def add(self, ready: Ready) -> None:
        self._new.append(ready)

    def jobs(self) -> Iterator[Ready]:
        jobs = chain(self._new, self._listers, *self._waiting.values())
        return (ready for ready in jobs if not ready.job.final)

    def drain(self) -> list[Ready]:
        jobs, self._new, self._listers = [*self._new, *self._listers], [], []
        return jobs + self._take(list(self._waiting))

    def _take(self, nodes: Iterable[str]) -> list[Ready]:
        """Takes out the cells that wait for these nodes."""
        jobs: list[Ready] = []
        for node in nodes:
            jobs += self._waiting.pop(node, ())
            self._to_ask.pop(node, None)
            if holder := self._holder.get(node):
                self._wanted[holder].pop(node, None)
        self._count -= len(jobs)
        return [ready for ready in jobs if not ready.job.final]

    def _note(self, node: str) -> None:
        """A cell waits for this node."""
        if holder := self._holder.get(node):
            self._wanted[holder][node] = self._to_try[node] = None
        else:
            self._to_ask[node] = None
        limit = min(map(self._pend_limit, self._waiting[node]))
        self._pend_limits[holder] = min(limit, self._pend_limits.get(holder, limit))

    def _pend_limit(self, ready: Ready) -> float:
        return max(ready.since, self._ran_until) + ready.plan.max_pend_time

    # What the scheduler says of the nodes

    @property
    def is_listing(self) -> bool:
        return bool(self._new) or (self._listed_at == -math.inf and bool(self._count))

    def _list_nodes(self) -> None:
        """While a request waits, one of its nodes may be drained, and it would then wait for ever."""
        context, connection = self._context, self._connection
        if self._new and self._new[-1].since <= self._listed_at + RECENT:
            self._admit()
        is_queued = any(each.nodes is None and each.stored.on_nodes for each in self._wanted)
        is_due = self.is_listing or (
            is_queued and context.due(self._listed_at + connection.timing.poll_interval)
        )
        if is_due and not self._listings.under_way and connection.outages.may_call(Service.SCHEDULER):
            self._listings.make(ListNodes(self._key.executor, self._key.request), self._listed, context.now)

    def _listed(self, answer: Answer, began: float) -> None:
        if isinstance(answer, CallFailed) and self._spec.current:
            states = []  # Nodes often cannot ask the scheduler. Those that have an agent are in service.
        elif self._connection.outages.note(answer, Service.SCHEDULER):
            states = answer.result
        else:
            return
        self._states, self._listed_at = {each.name: each for each in states}, began
        self._admit()
        for node in [node for node in self._waiting if self._why_skipped(node)]:
            for ready in self._take([node]):
                self._skip(ready)

    def _why_skipped(self, node: str) -> str:
        if node in self._key.request.exclude_nodes:
            return f"{node} is in `exclude_nodes`"
        state = self._states.get(node)
        return f"{node} is {state.out_of_service}" if state and state.out_of_service else ""

    def _skip(self, ready: Ready) -> None:
        verdict = Verdict(Reason.UNSUPPORTED, self._why_skipped(ready.job.spec.node))
        self._context.tell(NodeUnusable(ready.job, verdict))

    def _admit(self) -> None:
        new, self._new = self._new, []
        for ready in new:
            if not (node := ready.job.spec.node):
                self._find_nodes(ready)
            elif self._why_skipped(node):
                self._skip(ready)
            elif node not in self._states and not self._spec.current:
                self._pool.reject([ready], Verdict(Reason.REJECTED, f"{self._queue} has no node {node}"))
            else:
                jobs = self._waiting.setdefault(node, deque())
                (jobs.appendleft if ready.job.attempts else jobs.append)(ready)
                self._count += 1
                self._note(node)
        self._shown = {} if new else self._shown

    @property
    def _queue(self) -> str:
        return f"the queue {self._key.request.queue}" if self._key.request.queue else "the default queue"

    def _in_service(self) -> list[str]:
        return [node for node in self._states if not self._why_skipped(node)]

    def _find_nodes(self, lister: Ready) -> None:
        """An allocation with no `nodes`, or with as many as are in service, stands for the whole queue."""
        nodes = [node for node in self._states if node not in self._key.request.exclude_nodes]
        size = self._spec.nodes
        if self._spec.current or (size and not len(self._in_service()) <= size <= len(nodes)):
            self._listers.append(lister)
        elif nodes:
            self._pool.make_cells(lister, nodes)
        else:
            self._pool.reject([lister], Verdict(Reason.REJECTED, f"{self._queue} has no node"))

    # Following the pool's allocations

    def review(self, in_use: Sequence[Allocation]) -> Iterator[tuple[Allocation, str]]:
        """Yields the allocations that are to be given up before they start, each with the reason."""
        self._list_nodes()
        for allocation in in_use:
            if allocation not in self._wanted:
                self._wanted[allocation] = {}
                self._hold(allocation, allocation.stored.on_nodes)
            if allocation.nodes is None:
                self._watch_the_wait(allocation)
                if why := self._why_outdated(allocation):
                    yield allocation, why
            elif allocation not in self._nodes:
                self._started(allocation)
        running = [each for each in self._nodes if not each.is_ending]
        if running and self._listers:
            nodes = [node.name for each in running for node in each.stored.nodes]
            for lister in self._listers:
                self._pool.make_cells(lister, nodes)
            self._listers = []
        if running and self._spec.current:
            for ready in self._take(list(self._to_ask)):
                why = f"{ready.job.spec.node} is not a working node of the allocation"
                self._pool.reject([ready], Verdict(Reason.REJECTED, why))
        if not self._nodes and not self._wanted:
            self._end_overdue(None, "there was no room in the queue", self._context.due)

    def released(self, allocation: Allocation) -> None:
        if allocation not in self._wanted:
            return
        held = [node for node, each in self._holder.items() if each is allocation]
        if status := allocation.cancelled_by_another:
            why = f"someone else cancelled its allocation ({status.text})"
            self._pool.reject(self._take(held), Verdict(Reason.EXTERNAL, why))
        if allocation.nodes and (allocation in self._too_short or not self._spec.implied):
            self._ran_until = self._context.now
        self._let_go(allocation, held)
        for each in (
            self._wanted,
            self._nodes,
            self._pend_limits,
            self._shown,
            self._reviewed,
            self._too_short,
        ):
            each.pop(allocation, None)

    def _hold(self, allocation: Allocation, nodes: Iterable[str]) -> None:
        for node in nodes:
            if (holder := self._holder.get(node)) and holder is not allocation:
                self._wanted[holder].pop(node, None)
            self._holder[node] = allocation
            self._to_ask.pop(node, None)
            if node in self._waiting:
                self._note(node)

    def _let_go(self, allocation: Allocation, nodes: Iterable[str]) -> None:
        for node in nodes:
            del self._holder[node]
            self._wanted[allocation].pop(node, None)
            if node in self._waiting:
                self._note(node)

    def _started(self, allocation: Allocation) -> None:
        """A scheduler may list a node by its short name, and give a job the full one."""
        assert allocation.nodes
        nodes = allocation.nodes.by_name
        self._nodes[allocation] = nodes = {name.partition(".")[0]: nodes[name] for name in nodes} | nodes
        self._hold(allocation, nodes)
        self._has_started = True
        absent = [node for node in allocation.stored.on_nodes if node not in nodes]
        is_alone = len(allocation.stored.on_nodes) == 1 or self._spec.nodes
        if not is_alone:  # A job on one node needs no launcher and no node file, so that may still work.
            self._groups.extend((node,) for node in absent)
        for ready in self._take(absent) if is_alone else ():
            why = f"no agent started on {ready.job.spec.node}"
            self._pool.reject([ready], Verdict(Reason.LAUNCH_FAILED, why))
        self._let_go(allocation, [node for node in absent if self._holder.get(node) is allocation])
        if self._shown.pop(allocation, None):
            self._show(allocation, "", "waiting")

    def _why_outdated(self, allocation: Allocation) -> str:
        """Each list of nodes is held once against each request that was made before it."""
        submitted = allocation.scheduler_job.submitted_at
        if submitted is None or self._listed_at <= max(submitted, self._reviewed.get(allocation, submitted)):
            return ""
        self._reviewed[allocation] = self._listed_at
        nodes = allocation.stored.on_nodes
        if why := next(filter(None, map(self._why_skipped, nodes)), ""):
            return why
        idle = sum(self._states[node].idle for node in nodes if node in self._states)
        is_held_up = len(nodes) / 2 <= idle < len(nodes) and allocation.seen.in_phase(Phase.PENDING)
        return "its idle nodes need not wait for the busy ones" * (is_held_up and self._spec.implied)

    def _jobs_of(self, allocation: Allocation | None) -> list[Ready]:
        nodes = self._wanted[allocation] if allocation else self._to_ask
        return [*self._listers, *(ready for node in nodes for ready in self._waiting[node])]

    def _show(self, allocation: Allocation, why: str, state: str) -> None:
        if numbers := [ready.job.number for ready in self._jobs_of(allocation) if not ready.job.final]:
            self._context.record(ev.Waiting(self._context.wall, numbers, why, state))

    def _watch_the_wait(self, allocation: Allocation) -> None:
        job, status = allocation.scheduler_job, allocation.seen.status
        if not job.id or allocation.seen.in_phase(Phase.RUNNING):
            return
        why = f"its allocation, {job.id}, is in the queue" + (f" ({status.text})" if status else "")
        if self._shown.get(allocation) != why:
            self._shown[allocation] = why
            self._show(allocation, why, "pending")

        def has_come(limit: float) -> bool:
            if wait := pend_until(job, self._connection.timing, limit):
                self._connection.poll_timer.want(wait.poll_at)
            return wait is None

        self._end_overdue(allocation, why, has_come)

    def _end_overdue(self, holder: Allocation | None, why: str, has_come: Callable[[float], bool]) -> None:
        first = min([self._pend_limits.get(holder, math.inf), *map(self._pend_limit, self._listers)])
        if first == math.inf or not has_come(first):
            return
        jobs = [*self._listers, *self._take(list(self._wanted[holder] if holder else self._to_ask))]
        self._listers = []
        self._pend_limits.pop(holder, None)
        for ready in jobs:
            if has_come(self._pend_limit(ready)):
                self._pool.reject([ready], pend_timeout(ready.plan.max_pend_time, why))
            else:
                self._new.append(ready)
        self._admit()

    def _is_unwanted(self, node: str) -> bool:
        return all(ready.job.final for ready in self._waiting[node])

    def wants(self, allocation: Allocation) -> bool:
        """Cells that were cancelled meanwhile are dropped here."""
        wanted = self._wanted.get(allocation, {})
        while wanted and self._is_unwanted(next(reversed(wanted))):
            self._take([wanted.popitem()[0]])
        self._listers = [ready for ready in self._listers if not ready.job.final]
        return bool(wanted or self._new or self._listers or (self._spec.current and self._count))

    # Placing cells

    def put_back(self, ready: Ready) -> None:
        """This cell was placed, but other commands have not yet left it the room."""
        self._waiting.setdefault(ready.job.spec.node, deque()).appendleft(ready)
        self._count += 1
        self._note(ready.job.spec.node)

    def waits(self, allocation: Allocation) -> Iterator[tuple[Need, frozenset[str]]]:
        """What the cells that wait in this allocation need, each with the nodes that are of no use to it."""
        nodes = self._nodes.get(allocation, {})
        for name in self._wanted[allocation] if nodes else ():
            for ready in self._waiting.get(name, ()):
                yield Need.of(ready.plan.request, ready.memory), frozenset(nodes) - {nodes[name].name}

    def freed(self, nodes: Iterable[str]) -> None:
        for node in nodes:
            self._to_try[node] = self._to_try[node.partition(".")[0]] = None

    def place(self) -> dict[Allocation, list[Placed]]:
        """A node that is slow to answer is tried again, until it answers or is lost."""
        to_try, self._to_try = self._to_try, {}
        placed: dict[Allocation, list[Placed]] = {}
        for name in to_try:
            allocation = self._holder.get(name)
            if not (name in self._waiting and allocation and allocation in self._nodes):
                continue
            node = self._nodes[allocation][name]
            if node.name in allocation.unusable:
                self._let_go(allocation, [name])
            elif allocation.is_ending or allocation.seen.suspended or allocation.doubts(node.name):
                self._to_try[name] = None
            elif some := list(self._fill(allocation, name, node)):
                placed.setdefault(allocation, []).extend(some)
        return placed

    def _fill(self, allocation: Allocation, name: str, node: Node) -> Iterator[Placed]:
        assert allocation.nodes
        jobs = self._waiting[name]
        while jobs:
            ready = jobs[0]
            need = Need.of(ready.plan.request, ready.memory)
            if ready.job.final:
                pass
            elif not self._has_time(ready, allocation):
                # Its node is asked for again together with the others, once this allocation has let it go.
                self._too_short[allocation] = None
                self._wanted[allocation].pop(name, None)
                return
            elif shares := shares_for(need, [node]):
                allocation.nodes.take(ready.job.number, shares)
                yield Placed(ready, allocation.nodes, shares)
            elif shares_for(need, [Node(node.capacity)]):
                return
            else:
                why = too_large(need, node.capacity, 1) or f"it does not fit on {name}"
                self._pool.reject([ready], Verdict(Reason.REJECTED, why))
            jobs.popleft()
            self._count -= 1
        self._take([name])

    # Asking for nodes

    @property
    def needs_allocation(self) -> bool:
        return not self.is_listing and bool(self._to_ask or (self._listers and not self._wanted))

    @property
    def asks_side_by_side(self) -> bool:
        """After a refusal, one request at a time has to show whether any can start."""
        return self._spec.implied and (self._has_started or not self._is_refused)

    def is_held_up_by(self, allocation: Allocation) -> bool:
        return allocation in self._too_short or bool(self._to_ask and not self._spec.implied)

    def next_request(self) -> tuple[Ready, Group] | None:
        """A job that the next allocation is for, and the nodes that it has to have."""
        if self._listers:
            return self._listers[0], ()
        while self._groups or self._to_ask:
            self._groups = self._groups or deque(self._grouped())
            nodes = [node for node in self._groups.popleft() if node in self._to_ask]
            self._take([node for node in nodes if self._is_unwanted(node)])
            if nodes := [node for node in nodes if node in self._to_ask]:
                return self._waiting[nodes[0]][0], () if self._spec.current else self._filled_up(nodes)
        return None

    def _grouped(self) -> Iterator[Group]:
        if not self._spec.implied:
            return _split(list(self._to_ask), self._spec.nodes or len(self._to_ask))
        is_idle = {node: node in self._states and self._states[node].idle for node in self._to_ask}
        idle, busy = ([node for node in is_idle if is_idle[node] == wanted] for wanted in (True, False))
        size = math.ceil(len(busy) / math.isqrt(len(busy))) if busy else 1
        return iter([*_split(idle, MOST_NODES), *_split(busy, size)])

    def _filled_up(self, nodes: list[str]) -> Group:
        """The pool's other jobs count on the allocation's `nodes`."""
        if (missing := (self._spec.nodes or 0) - len(nodes)) <= 0:
            return tuple(nodes)
        others = sorted(
            {*self._in_service()} - {*nodes}, key=lambda node: (not self._states[node].idle, node)
        )
        return (*nodes, *others[:missing])

    def failed(self, nodes: Group, reason: Reason, detail: str) -> None:
        """A request was refused, or did not launch. Halving it finds a limit on size, or a bad node."""
        self._is_refused = True
        if reason is Reason.LAUNCH_FAILED:
            self._listed_at = -math.inf  # The scheduler may have drained the node that was at fault.
        wanted = [node for node in nodes if node in self._waiting]
        if len(wanted) > 1 and not self._spec.nodes:
            self._groups.extendleft(reversed([*_split(wanted, math.ceil(len(wanted) / 2))]))
            return
        self._refusals += 1
        is_hopeless = self._refusals >= MOST_REFUSALS and not self._has_started
        asked = nodes[0] if len(nodes) == 1 else plural(len(nodes), "node")
        verdict = Verdict(reason, detail if is_hopeless else f"{detail}; runjobs had asked for {asked}")
        self._pool.reject(self.drain() if is_hopeless else self._take(wanted), verdict)


def _split(nodes: Sequence[str], size: int) -> Iterator[Group]:
    return (tuple(nodes[start : start + size]) for start in range(0, len(nodes), size))
