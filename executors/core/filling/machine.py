"""An executor with no queue. Its host is an allocation of one node, which is already running."""

import math

from executors.core.filling.backlog import Selection
from executors.core.filling.placement import Kind, Node, Nodes, WaitingJobs
from executors.core.jobs.ready import Ready
from executors.core.messages import ExecutorInfo
from executors.journal.replay import JobState
from executors.model.attempts import AllocationSize, NodeCapacity, Share
from executors.model.jobs import AllocationSpec, Plan
from executors.model.needs import Need


class Machine:
    def __init__(self, info: ExecutorInfo) -> None:
        self._max_jobs = info.spec.max_jobs
        self._most_at_once = info.abilities.most_at_once or math.inf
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

    @property
    def may_start_a_job(self) -> bool:
        if self._unsorted or self._nodes is None:
            return bool(self)
        return bool(self._waiting) and any(map(self._has_room, self._nodes.by_name.values()))

    def _has_room(self, node: Node) -> bool:
        return node.cpus > 0 and len(self._held) < self._most_at_once

    def describe(self, host: NodeCapacity, with_details: bool) -> None:
        self._host, self._has_details, self._nodes = host, with_details, None
        self.needs_details &= not with_details

    def add(self, ready: Ready) -> None:
        request, spec = ready.plan.request, ready.plan.allocation
        self.needs_details |= bool(request.gpus or (spec and request.memory)) and not self._has_details
        if spec and self._spec == AllocationSpec() != spec:
            self._spec, self._nodes = spec, None
        self._unsorted.append(ready)

    def put_back(self, jobs: list[Ready]) -> None:
        for ready in reversed(jobs):
            self._waiting.add(self._kind(ready.plan), ready, first=True)

    def drain(self) -> list[Ready]:
        unsorted, self._unsorted = self._unsorted, []
        return self._waiting.remove(self._waiting.kinds()) + [each for each in unsorted if not each.job.final]

    def occupy(self, job: JobState) -> None:
        """For a job that an earlier runner started."""
        cpus = Need.of(job.plan.request).cpus
        self._held[job.number] = job.attempts[-1].shares or (Share("", 1, cpus),)
        self._nodes = None

    def release(self, job: JobState) -> None:
        if self._held.pop(job.number, None) and self._nodes:
            self._nodes.release(job.number)

    def select(self) -> list[Selection]:
        nodes = self._nodes = self._nodes or self._count_again()
        unsorted, self._unsorted = self._unsorted, []
        for ready in unsorted:
            self._waiting.add(self._kind(ready.plan), ready)
        usable: list[Node] = list(nodes.by_name.values())
        selections: list[Selection] = []
        for ready, _, shares in (
            self._waiting.place(lambda kind: [(nodes, usable)]) if self._has_room(usable[0]) else ()
        ):
            self._held[ready.job.number] = shares
            plan = ready.plan  # a job that has only CPUs need not be told so, nor need the journal
            told = shares if plan.allocation or shares[0].gpus else ()
            selections.append(Selection([ready], AllocationSize(plan.request), shares=told))
            if not self._has_room(usable[0]):
                break
        return selections

    def _capacity(self) -> NodeCapacity:
        assert self._host
        host, spec = self._host, self._spec
        return limited(host, spec._replace(cpus=self._max_jobs or spec.cpus))

    def _count_again(self) -> Nodes:
        capacity, self._last_kind = self._capacity(), None
        nodes = Nodes([capacity])
        self._waiting.narrow = max(capacity.cpus // 2, 1)
        for job, shares in self._held.items():
            nodes.take(job, [share._replace(node=capacity.name) for share in shares])
        for ready in reversed(self._waiting.remove_in_order()):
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


def limited(node: NodeCapacity, spec: AllocationSpec) -> NodeCapacity:
    """What the job file says of each node outranks what was found there."""
    gpus = node.gpus
    if spec.gpus is not None:
        gpus = gpus[: spec.gpus] if len(gpus) >= spec.gpus else tuple(map(str, range(spec.gpus)))
    return NodeCapacity(node.name, spec.cpus or node.cpus, gpus, spec.memory or node.memory)
