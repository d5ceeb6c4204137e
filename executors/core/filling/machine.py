"""An executor with no queue. Its host is an allocation of one node, which is already running."""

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
        self._spec = AllocationSpec()  # the first that a job has brought
        self._nodes: Nodes | None = None
        self._held: dict[int, tuple[Share, ...]] = {}
        self._unsorted: list[Ready] = []  # those that came before the host was known
        self._waiting = WaitingJobs(widest_first=False)
        self._last_kind: tuple[Plan, Kind] | None = None  # the cells of a matrix share a plan

    def __len__(self) -> int:
        return len(self._waiting) + len(self._unsorted)

    def has_work(self) -> bool:
        if self._unsorted or self._nodes is None:
            return bool(self)
        [node] = self._nodes.by_name.values()
        return self._has_room(node) and bool(self._waiting)

    def _has_room(self, node: Node) -> bool:
        return node.cpus > 0 and len(self._held) < (self._info.most_at_once or math.inf)

    def describe(self, host: NodeCapacity, with_details: bool) -> None:
        self._host, self._has_details, self._nodes = host, with_details, None
        self.needs_details &= not with_details

    def add(self, ready: Ready) -> None:
        request, spec = ready.plan.request, ready.plan.allocation
        self.needs_details |= bool(request.gpus or (spec and request.memory)) and not self._has_details
        if spec and self._spec == AllocationSpec() != spec:
            self._spec, self._nodes = spec, None
        self._unsorted.append(ready)

    def put_back(self, selection: Selection, jobs: list[Ready], why: str) -> None:
        for ready in reversed(jobs):
            self._waiting.add(self._kind(ready.plan), ready, first=True)

    def refused(self, selection: Selection, jobs: list[Ready], message: str) -> None:
        self.reject(jobs, Verdict(Reason.REJECTED, f"the submit was refused: {message}"))

    def drain(self) -> list[Ready]:
        unsorted, self._unsorted = self._unsorted, []
        return self._waiting.remove_all() + unsorted

    def adopt(self, attempt: ActiveAttempt) -> None:
        cpus = Need.of(attempt.spec.plan.request).cpus
        self._held[attempt.job.number] = attempt.spec.shares or (Share("", 1, cpus),)
        self._nodes = None

    def attempt_left(self, attempt: ActiveAttempt) -> None:
        if self._held.pop(attempt.job.number, None) and self._nodes:
            self._nodes.release(attempt.job.number)

    def select(self) -> list[Selection]:
        nodes = self._nodes = self._nodes or self._count_again()
        unsorted, self._unsorted = self._unsorted, []
        for ready in unsorted:
            self._waiting.add(self._kind(ready.plan), ready)
        usable: list[Node] = list(nodes.by_name.values())
        selections: list[Selection] = []
        for ready, _, shares in (
            self._waiting.place(lambda kind: [(nodes, usable)], max(nodes.cpus // 2, 1))
            if self._has_room(usable[0])
            else ()
        ):
            self._held[ready.job.number] = shares
            plan = ready.plan  # A job that has only CPUs need not be told so, nor need the journal.
            told = shares if plan.allocation or shares[0].gpus else ()
            selections.append(Selection([ready], AllocationSize(plan.request), shares=told))
            if not self._has_room(usable[0]):
                break
        return selections

    def _capacity(self) -> NodeCapacity:
        assert self._host
        host, spec = self._host, self._spec
        return limited(host, spec._replace(cpus=self._info.spec.max_jobs or spec.cpus))

    def _count_again(self) -> Nodes:
        capacity, self._last_kind = self._capacity(), None
        nodes = Nodes([capacity])
        for job, shares in self._held.items():
            nodes.take(job, [share._replace(node=capacity.name) for share in shares])
        for ready in reversed(self._waiting.remove_all()):
            self._waiting.add(self._kind(ready.plan), ready, first=True)
        return nodes

    def _kind(self, plan: Plan) -> Kind:
        """A job that asks for more than the machine has gets all that it has, so that any file runs here."""
        if self._last_kind and self._last_kind[0] is plan:
            return self._last_kind[1]
        need, capacity = Need.of(plan.request), self._capacity()
        memory = min(need.memory, capacity.memory or 0) if plan.allocation else 0
        cpus = capacity.cpus if need.exclusive and plan.allocation else min(need.cpus, capacity.cpus)
        self._last_kind = plan, Kind(Need(1, cpus, gpus=min(need.gpus, len(capacity.gpus)), memory=memory))
        return self._last_kind[1]
