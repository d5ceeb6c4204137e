"""What an allocation asks the scheduler for."""

import math
from collections.abc import Collection

from executors.core.jobs.demand import PoolKey
from executors.model.attempts import NodeCapacity
from executors.model.jobs import Request
from executors.model.needs import Need, nodes_needed
from executors.model.words import plural


def size_of(request: Request) -> str:
    size = plural(request.nodes, "node") if request.nodes else plural(request.task_count, "task")
    return f"{size} with {plural(request.gpus, 'GPU')} on each node" if request.gpus else size


def allocation_request(
    key: PoolKey, needs: Collection[Need], node: NodeCapacity | None, on_nodes: tuple[str, ...] = ()
) -> Request:
    """`node` is what an earlier allocation has shown a node to have."""
    spec = key.allocation
    request = key.request._replace(
        tasks_per_node=spec.cpus,
        exclusive=spec.cpus is None,
        # Whole nodes come with all their GPUs, but only a request for some makes sure that there are any.
        gpus=(max(need.gpus for need in needs) if spec.gpus is None else spec.gpus) or None,
        memory=spec.memory,
        time=None if spec.implied and not spec.time_named else math.ceil(spec.time / 60) * 60,
    )
    if on_nodes:
        return request._replace(nodes=len(on_nodes), on_nodes=on_nodes)
    if spec.nodes:
        return request._replace(nodes=spec.nodes)
    cpus = spec.cpus or (node.cpus if node else None)
    nodes = max(nodes_needed(need, cpus) for need in needs)
    widest = max(needs, key=lambda need: need.cpus)
    if cpus is None and nodes == 1 and widest.tasks > 1 and not widest.nodes:
        # Only the scheduler knows how many nodes that takes.
        return request._replace(
            tasks=widest.tasks, cpus_per_task=widest.cpus_per_task if widest.cpus_per_task > 1 else None
        )
    return request._replace(nodes=nodes)
