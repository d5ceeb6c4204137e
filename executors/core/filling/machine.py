"""An executor with no queue. Its host is an allocation of one node, which is already running.

Jobs whose `allocation` gives the same CPUs, GPUs and memory share that much of the host. Such parts are
counted apart, but no GPU is in two at once, and together they use no more than the host or the largest has.
"""

import math

from executors.core.attempts.life_cycle import ActiveAttempt
from executors.core.connection import Connection
from executors.core.context import Context
from executors.core.filling.filler import Filler, Selection
from executors.core.filling.placement import Kind, Node, Nodes, WaitingJobs, limited
from executors.core.jobs.ready import Ready
from executors.core.messages import ExecutorInfo
from executors.model.attempts import AllocationSize, NodeCapacity, Share
from executors.model.jobs import AllocationSpec, Plan
from executors.model.needs import Need
from executors.model.states import Reason, Verdict


class Machine(Filler):
    def __init__(self, context: Context, info: ExecutorInfo, connection: Connection) -> None:
        super().__init__(context, info, connection)
        self._host: NodeCapacity | None = None
        self._has_details = False  # whether `_host` has its GPUs and memory, which cost a command to find
        self.needs_details = False
        self._parts: dict[NodeCapacity, Nodes] = {}
        self._held: dict[int, tuple[Plan, Share]] = {}  # by job
        self._is_full = False  # whether nothing can start before a job ends or comes
        self._unsorted: list[Ready] = []  # those that came before the host was known
        self._waiting = WaitingJobs(widest_first=False)
        self._last_kind: tuple[Plan, Kind] | None = None  # the cells of a matrix share a plan

    def __len__(self) -> int:
        return len(self._waiting) + len(self._unsorted)

    def has_work(self) -> bool:
        return bool(self._unsorted or (self._waiting and not self._is_full))

    def describe(self, host: NodeCapacity, with_details: bool) -> None:
        self._host, self._has_details = host, with_details
        self.needs_details &= not with_details
        self._parts, self._last_kind, self._unsorted = {}, None, self.drain()

    def add(self, ready: Ready) -> None:
        request, spec = ready.plan.request, ready.plan.allocation
        self.needs_details |= bool(request.gpus or (spec and request.memory)) and not self._has_details
        self._unsorted.append(ready)

    def put_back(self, selection: Selection, jobs: list[Ready], why: str) -> None:
        for ready in reversed(jobs):
            self._waiting.add(self._kind(ready.plan), ready, first=True)
        self._is_full = False

    def refused(self, selection: Selection, jobs: list[Ready], message: str) -> None:
        self.reject(jobs, Verdict(Reason.REJECTED, f"the submit was refused: {message}"))

    def drain(self) -> list[Ready]:
        unsorted, self._unsorted = self._unsorted, []
        return self._waiting.remove_all() + unsorted

    def adopt(self, attempt: ActiveAttempt) -> None:
        """This comes before the host is described."""
        spec = attempt.spec
        [share] = spec.shares or [Share("", 1, Need.of(spec.plan.request).cpus)]
        self._held[attempt.job.number] = spec.plan, share

    def attempt_left(self, attempt: ActiveAttempt) -> None:
        self._held.pop(attempt.job.number, None)
        self._is_full = False
        for nodes in self._parts.values():
            nodes.release(attempt.job.number)

    def select(self) -> list[Selection]:
        unsorted, self._unsorted = self._unsorted, []
        for ready in unsorted:
            if ready.plan.each_node and not ready.job.spec.node:
                assert self._host
                self.make_cells(ready, [self._host.name])
            else:
                self._waiting.add(self._kind(ready.plan), ready)
        selections: list[Selection] = []
        narrow = max(max((part.cpus for part in self._parts), default=0) // 2, 1)
        for ready, own, [share] in self._waiting.place(self._candidates, narrow):
            plan = ready.plan
            self._held[ready.job.number] = plan, share
            for nodes in self._parts.values():
                if nodes is not own:
                    nodes.take(ready.job.number, [Share(share.node, 0, 0, share.gpus)])
            # A job that has only CPUs need not be told so, nor need the journal.
            told = (share,) if plan.allocation or share.gpus else ()
            selections.append(Selection([ready], AllocationSize(plan.request), shares=told))
        self._is_full = not any(
            node.cpus > 0 for nodes in self._parts.values() for node in self._usable(nodes)
        )
        return selections

    def _usable(self, nodes: Nodes) -> list[Node]:
        return list(nodes.by_name.values()) if len(self._held) < (self._info.most_at_once or math.inf) else []

    def _candidates(self, kind: Kind) -> list[tuple[Nodes, list[Node]]]:
        assert kind.within
        nodes = self._parts[kind.within]
        return [
            (nodes, self._usable(nodes) if len(self._parts) == 1 or self._host_has_room(kind.need) else [])
        ]

    def _host_has_room(self, need: Need) -> bool:
        sizes, shares = [self._part(None), *self._parts], [share for _, share in self._held.values()]
        cpus = max(size.cpus for size in sizes) - sum(share.cpus for share in shares)
        memory = max(size.memory or 0 for size in sizes) - sum(share.memory for share in shares)
        return need.cpus <= cpus and need.memory <= max(memory, 0)

    def _part(self, spec: AllocationSpec | None) -> NodeCapacity:
        assert self._host
        spec = spec or AllocationSpec()
        return limited(self._host, spec._replace(cpus=self._info.spec.max_jobs or spec.cpus))

    def _count(self, part: NodeCapacity) -> Nodes:
        nodes = Nodes([part])
        for job, (plan, share) in self._held.items():
            counted = share if self._part(plan.allocation) == part else Share("", 0, 0, share.gpus)
            nodes.take(job, [counted._replace(node=part.name)])
        return nodes

    def _kind(self, plan: Plan) -> Kind:
        """A job that asks for more than its part has gets all of that, so that any file runs here."""
        if self._last_kind and self._last_kind[0] is plan:
            return self._last_kind[1]
        need, part = Need.of(plan.request), self._part(plan.allocation)
        if part not in self._parts:
            self._parts[part] = self._count(part)
        memory = min(need.memory, part.memory or 0) if plan.allocation else 0
        cpus = part.cpus if need.exclusive and plan.allocation else min(need.cpus, part.cpus)
        need = Need(1, cpus, gpus=min(need.gpus, len(part.gpus)), memory=memory)
        self._last_kind = plan, Kind(need, within=part)
        return self._last_kind[1]
