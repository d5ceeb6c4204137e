"""Counts CPUs, GPUs and memory on each node, and chooses which ready job starts where.

A job starts only when all that it needs is free, so nothing ever waits inside a launcher.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import reduce
from itertools import count
from operator import or_
from typing import NamedTuple

from executors.core.jobs.ready import Ready, ReadyQueue
from executors.model.attempts import NodeCapacity, Share
from executors.model.jobs import AllocationSpec
from executors.model.needs import Need

MOST_KINDS = 40


def limited(node: NodeCapacity, spec: AllocationSpec) -> NodeCapacity:
    """What the job file says of each node outranks what was found there."""
    gpus = node.gpus
    if spec.gpus is not None:
        gpus = gpus[: spec.gpus] if len(gpus) >= spec.gpus else tuple(map(str, range(spec.gpus)))
    return node._replace(cpus=spec.cpus or node.cpus, gpus=gpus, memory=spec.memory or node.memory)


class Node:
    """What is free on one node. A `memory` of None is not counted."""

    def __init__(self, capacity: NodeCapacity) -> None:
        self.capacity = capacity
        self.name, self.cpus, self.memory = capacity.name, capacity.cpus, capacity.memory
        self.gpus = list(capacity.gpus)
        # After a resume, a job that has ended may share a CPU or a GPU with its successor for a moment.
        self._gpus_held: list[str] = []
        self._masks_held: list[int] = []
        self._locks_held: list[str] = []

    def tasks_that_fit(self, need: Need) -> int:
        if need.gpus > len(self.gpus) or (self.memory is not None and need.memory > self.memory):
            return 0
        if need.locks and not set(need.locks).isdisjoint(self._locks_held):
            return 0
        if need.exclusive and self.cpus < self.capacity.cpus:
            return 0
        return need.most_tasks(max(self.cpus, 0), len(self.gpus))

    def share(self, need: Need, tasks: int, gpus: tuple[str, ...] | None = None) -> Share:
        """A job gets whole cores, as it would from the scheduler."""
        if need.exclusive:
            return Share(self.name, tasks, self.cpus, tuple(self.gpus), need.memory, self._lowest(self.cpus))
        threads = self.capacity.threads
        cpus = min(math.ceil(tasks * need.cpus_per_task / threads) * threads, self.cpus)
        gpus = gpus or tuple(self.gpus[: need.gpus_for(tasks)])
        return Share(self.name, tasks, cpus, gpus, need.memory, self._lowest(cpus), need.locks)

    def _lowest(self, cpus: int) -> int:
        """The mask of so many free CPUs, which are next to each other if any such are free."""
        free = ((1 << self.capacity.cpus) - 1) & ~reduce(or_, self._masks_held, 0)
        if (first := f"{free:b}"[::-1].find("1" * cpus)) >= 0:
            return ((1 << cpus) - 1) << first
        rest = free
        for _ in range(cpus):
            rest &= rest - 1
        return free ^ rest

    def take(self, share: Share) -> None:
        self.cpus -= share.cpus
        self._masks_held.append(share.cpu_mask)
        self._locks_held += share.locks
        self._gpus_held += share.gpus
        self.gpus = [gpu for gpu in self.gpus if gpu not in share.gpus]
        if self.memory is not None:
            self.memory -= share.memory

    def give_back(self, share: Share) -> None:
        self.cpus += share.cpus
        self._masks_held.remove(share.cpu_mask)
        for lock in share.locks:
            self._locks_held.remove(lock)
        if share.gpus:
            for gpu in share.gpus:
                self._gpus_held.remove(gpu)
            self.gpus = [gpu for gpu in self.capacity.gpus if gpu not in self._gpus_held]
        if self.memory is not None:
            self.memory += share.memory


def shares_for(need: Need, nodes: Iterable[Node]) -> tuple[Share, ...] | None:
    """Where a job would run on these nodes, on as few as it can; or None if it does not fit now."""
    nodes = list(nodes)
    shares = _shares_on(need, nodes)
    if not shares or need.exclusive or need.gpus_per_task or len({share.gpus for share in shares}) == 1:
        return shares
    # mpiexec gives every rank the variables of the first node, so the GPUs should have the same ids on all.
    for gpus in dict.fromkeys(tuple(node.gpus[: need.gpus]) for node in nodes if len(node.gpus) >= need.gpus):
        if same := _shares_on(need, nodes, gpus):
            return same
    return None if len({node.capacity.gpus for node in nodes}) == 1 else shares


def _shares_on(
    need: Need, nodes: list[Node], gpus: tuple[str, ...] | None = None
) -> tuple[Share, ...] | None:
    with_gpus = nodes if gpus is None else (node for node in nodes if set(gpus).issubset(node.gpus))
    usable = [(fit, node) for node in with_gpus if (fit := node.tasks_that_fit(need))]
    usable.sort(key=lambda each: each[0])
    if not usable:
        return None
    if need.tasks == 1:  # This is the commonest case.
        return (usable[0][1].share(need, 1),)
    if need.nodes:
        base, extra = divmod(need.tasks, need.nodes)
        counts = [base + (index < extra) for index in range(need.nodes)]
    else:
        counts = _fewest_nodes(need.tasks, [fit for fit, _ in reversed(usable)])
        largest = max(need.most_tasks(node.capacity.cpus, len(node.capacity.gpus)) for node in nodes)
        fewest = math.ceil(need.tasks / largest)
        # A job that fits on one node waits for one. What it needs on each node is not taken on further ones.
        if len(counts) > fewest and (fewest == 1 or need.gpus or need.memory):
            return None
    chosen: dict[Node, int] = {}
    roomy = [node for fit, node in usable if fit >= counts[0]][: len(counts)] if need.nodes else []
    for tasks in counts:
        # The fullest node that will do, which leaves the emptier ones for wider jobs.
        if (index := next((i for i, (fit, _) in enumerate(usable) if fit >= tasks), None)) is None:
            return None
        chosen[usable.pop(index)[1]] = tasks
    # As under the scheduler, the script and rank 0 run on the first of the nodes, which has the most tasks.
    for some in (set(chosen), set(roomy)):
        pairs = list(zip((node for node in nodes if node in some), counts, strict=False))
        if len(pairs) == len(counts) and all(node.tasks_that_fit(need) >= tasks for node, tasks in pairs):
            return tuple(node.share(need, tasks, gpus) for node, tasks in pairs)
    return tuple(node.share(need, chosen[node], gpus) for node in nodes if node in chosen)


def _fewest_nodes(tasks: int, fits: Sequence[int]) -> list[int]:
    """How many tasks go on each node, given how many fit, the most first. What is left over comes last."""
    counts: list[int] = []
    for fit in fits:
        if tasks:
            counts.append(min(fit, tasks))
            tasks -= counts[-1]
    return [*counts, tasks] if tasks else counts


class Nodes:
    """The nodes of one allocation, and the shares of them that jobs hold."""

    def __init__(self, capacities: Iterable[NodeCapacity]) -> None:
        self.by_name = {capacity.name: Node(capacity) for capacity in capacities}
        self.cpus = sum(node.capacity.cpus for node in self.by_name.values())
        self.held: dict[int, Sequence[Share]] = {}  # by job
        self._could_fit: dict[tuple[Need, frozenset[str]], bool] = {}

    def could_fit(self, need: Need, without: frozenset[str] = frozenset()) -> bool:
        """Whether a job would fit if nothing else ran."""
        if (need, without) not in self._could_fit:
            empty = (Node(node.capacity) for node in self.by_name.values() if node.name not in without)
            self._could_fit[need, without] = shares_for(need, empty) is not None
        return self._could_fit[need, without]

    def take(self, job: int, shares: Sequence[Share]) -> None:
        self.held[job] = shares
        for share in shares:
            if node := self.by_name.get(share.node):
                node.take(share)

    def release(self, job: int) -> bool:
        """False if the job held nothing."""
        shares = self.held.pop(job, ())
        for share in shares:
            if node := self.by_name.get(share.node):
                node.give_back(share)
        return bool(shares)


class Kind(NamedTuple):
    """Ready jobs of one kind can take each other's place, so only the first of each is ever looked at."""

    need: Need
    time: float | None = None
    max_pend_time: float = 0
    excluded: tuple[str, ...] = ()  # by the job file
    avoid: tuple[str, ...] = ()  # after earlier attempts
    expected: float | None = None  # how long it will run, if that is known
    within: NodeCapacity | None = None  # on a host with no queue, the part of it that its `allocation` names


class Placed(NamedTuple):
    ready: Ready
    nodes: Nodes
    shares: tuple[Share, ...]


# For a kind of job: each allocation in which it may start, with the nodes that it may use there.
Candidates = Callable[[Kind], list[tuple[Nodes, list[Node]]]]


class WaitingJobs:
    """Ready jobs, in the order in which they are offered what is free.

    With `widest_first`, narrow jobs fill the gaps that wide ones leave. So that they cannot keep the widest
    waiting for ever, they may overtake it with only so many CPUs; then nothing starts until it does.
    Otherwise no job overtakes another.

    Where history gives jobs a priority, that comes before their width and their arrival. But a job that
    needs much of what there is still goes first: all else would stand idle while it waited for a long one.

    Every placement looks at every kind. So where there are very many, as when each job has a `memory` of
    its own, the jobs of further kinds are deferred until some kind has no job left.
    """

    def __init__(self, widest_first: bool) -> None:
        self._widest_first = widest_first
        self._by_kind: dict[Kind, ReadyQueue] = {}
        self._arrivals = count(1)
        self._deferred = ReadyQueue(arrivals=self._arrivals)
        self._deferred_kinds: dict[int, Kind] = {}  # by job
        self._count = 0
        self._overtaken = 0  # CPUs that were given to others while the first job did not fit
        self._narrow = 1

    def __len__(self) -> int:
        return self._count + len(self._deferred)

    def add(self, kind: Kind, ready: Ready, first: bool = False) -> None:
        if (jobs := self._by_kind.get(kind)) is None:
            if len(self._by_kind) >= MOST_KINDS:
                self._deferred_kinds[ready.job.number] = kind
                self._deferred.add(ready, first)
                return
            jobs = self._by_kind[kind] = ReadyQueue(arrivals=self._arrivals)
        jobs.add(ready, first)
        self._count += 1

    def kinds(self) -> list[Kind]:
        """Those of which a job waits. Jobs that were cancelled meanwhile are dropped here."""
        for kind, jobs in list(self._by_kind.items()):
            while jobs and jobs.next().job.final:
                self.pop(kind)
        while self._deferred and len(self._by_kind) < MOST_KINDS:
            ready = self._deferred.pop()
            kind = self._deferred_kinds.pop(ready.job.number)
            if not ready.job.final:
                self.add(kind, ready)
        return list(self._by_kind)

    def kinds_in_order(self) -> list[Kind]:
        return sorted(self.kinds(), key=self._order)

    def oldest(self, kind: Kind) -> Ready | None:
        return self._by_kind[kind].oldest() if kind in self._by_kind else None

    def jobs(self) -> Iterator[Ready]:
        queues = (*self._by_kind.values(), self._deferred)
        return (ready for jobs in queues for _, ready in jobs if not ready.job.final)

    def pop(self, kind: Kind, oldest: bool = False) -> Ready:
        jobs = self._by_kind[kind]
        ready = jobs.pop_oldest() if oldest else jobs.pop()
        if not jobs:
            del self._by_kind[kind]
        self._count -= 1
        return ready

    def remove(self, kinds: Iterable[Kind]) -> list[Ready]:
        removed = [ready for kind in list(kinds) for _, ready in self._by_kind.pop(kind)]
        self._count -= len(removed)
        return [ready for ready in removed if not ready.job.final]

    def remove_all(self) -> list[Ready]:
        """In the order of their arrival."""
        queues = (*self._by_kind.values(), self._deferred)
        jobs = sorted((each for some in queues for each in some), key=lambda each: each[0])
        self._by_kind, self._deferred_kinds, self._count = {}, {}, 0
        self._deferred = ReadyQueue(arrivals=self._arrivals)
        return [ready for _, ready in jobs if not ready.job.final]

    def place(self, candidates: Candidates, narrow: int = 1) -> Iterator[Placed]:
        """Starts all that can start now. A job of up to `narrow` CPUs is ordered by its priority."""
        self._narrow = narrow
        while placed := self._place_one(candidates):
            yield placed

    def _place_one(self, candidates: Candidates) -> Placed | None:
        """A job that would get only parts of several nodes lets one that fits on a single node go first."""
        best = None
        for fit in self._fits(candidates):
            best = best or fit
            kind, nodes, shares, _ = fit
            if len(shares) == 1 or any(
                each.cpus == nodes.by_name[each.node].capacity.cpus for each in shares
            ):
                best = fit
                break
            if kind.need.nodes or kind.need.gpus:  # It is hard to place, and keeps its turn.
                break
        if best is None:
            return None
        kind, nodes, shares, overtakes = best
        self._overtaken = self._overtaken + kind.need.cpus if overtakes else 0
        ready = self.pop(kind)
        nodes.take(ready.job.number, shares)
        return Placed(ready, nodes, shares)

    def _fits(self, candidates: Candidates) -> Iterator[tuple[Kind, Nodes, tuple[Share, ...], bool]]:
        """Yields each kind that may start now, with where, and whether it would overtake the first."""
        overtaking = False
        for kind in self.kinds_in_order():
            if not (places := candidates(kind)):
                continue  # It waits for another allocation, and holds up nothing in these.
            for nodes, usable in places:
                if shares := shares_for(kind.need, usable):
                    yield kind, nodes, shares, overtaking
                    break
            if not overtaking and (not self._widest_first or self._overtaken >= places[0][0].cpus):
                break
            overtaking = True

    def _order(self, kind: Kind) -> tuple[float, ...]:
        need, (arrival, ready) = kind.need, self._by_kind[kind].next_with_arrival()
        wide = need.cpus if need.cpus > self._narrow else 0
        if not self._widest_first:
            return -wide * bool(ready.priority), -ready.priority, arrival
        return -(need.nodes or 1) * need.exclusive, -need.gpus, -wide, -ready.priority, -need.cpus, arrival
