"""What a job needs of an allocation's nodes, and why it may never fit."""

import math
from typing import NamedTuple

from executors.model.attempts import NodeCapacity
from executors.model.jobs import Request
from executors.model.words import plural


class Need(NamedTuple):
    """What a job needs. `gpus` and `memory` are on each of its nodes."""

    tasks: int = 1
    cpus_per_task: int = 1
    nodes: int | None = None
    tasks_per_node: int | None = None
    gpus: int = 0
    memory: int = 0
    exclusive: bool = False
    gpus_per_task: int = 0  # With this, `gpus` is only the least that it needs on a node.
    locks: tuple[str, ...] = ()

    @classmethod
    def of(cls, request: Request, memory: int | None = None) -> "Need":
        tasks, per_node = request.task_count, request.tasks_per_node
        return cls(
            tasks,
            request.cpus_per_task or 1,
            min(request.node_count, tasks) if request.nodes or per_node else None,
            per_node,
            request.gpus or 0,
            memory or request.memory or 0,
            request.exclusive,
            request.gpus_per_task or 0,
            request.node_locks,
        )

    @property
    def cpus(self) -> int:
        return self.tasks * self.cpus_per_task

    def gpus_for(self, tasks: int) -> int:
        return tasks * self.gpus_per_task or self.gpus

    def most_tasks(self, cpus: int, gpus: int) -> int:
        """How many of its tasks fit in so many CPUs and GPUs."""
        tasks = cpus // self.cpus_per_task
        return min(tasks, gpus // self.gpus_per_task) if self.gpus_per_task else tasks


def nodes_needed(need: Need, cpus: int | None) -> int:
    return need.nodes or (math.ceil(need.tasks / max(cpus // need.cpus_per_task, 1)) if cpus else 1)


def too_large(need: Need, node: NodeCapacity, nodes: int | None, all_cpus: int | None = None) -> str | None:
    """Why a job can never fit on so many nodes like this one, or on any number if `nodes` is None.

    With `all_cpus`, the nodes may differ, and the job is known not to fit. So there is always an answer.
    """
    per_node = math.ceil(need.tasks / need.nodes) * need.cpus_per_task if need.nodes else need.cpus_per_task
    for wanted, there, what in (
        (per_node, node.cpus, "CPUs"),
        (need.gpus, len(node.gpus), "GPUs"),
        (need.memory, need.memory if node.memory is None else node.memory, "MiB of memory"),
    ):
        if wanted > there:
            return f"it needs {wanted} {what} on one node, and its allocation's nodes have {there}"
    if nodes is not None and (all_cpus is not None or nodes_needed(need, node.cpus) > nodes):
        if need.nodes:
            return f"it needs {plural(need.nodes, 'node')}, and its allocation has {nodes}"
        if all_cpus not in (None, nodes * node.cpus):
            return f"it needs {need.cpus} CPUs, and its allocation has {all_cpus} on {plural(nodes, 'node')}"
        return (
            f"it needs {need.cpus} CPUs, and its allocation has {plural(nodes, 'node')} of {node.cpus} CPUs"
        )
    return None
