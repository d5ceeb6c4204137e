"""Gives a job with `each_node` its cells, and the plans that take them to their nodes.

A host list is one more axis of the job's matrix. With `true`, only the scheduler knows the nodes, so the job
becomes one that generates its cells once it is ready.
"""

import math
from collections import ChainMap
from collections.abc import Iterable, Sequence
from typing import Any

from executors.config.site.loading import ExecutorType
from executors.config.source import limits
from executors.config.source.tree import Node
from executors.config.syntax.matrix import Cell
from executors.config.syntax.tables import Layer, Setting
from executors.config.syntax.templates import filled
from executors.config.syntax.variables import Variables
from executors.model.jobs import ANY_NODE, NODE, AllocationSpec, JobSpec, Plan, cell_name
from executors.model.needs import Need

_MOST_AT_ONCE = 1_000_000  # `max_jobs` is the limit on these allocations.
_IDLE = 5.0  # So long are the nodes kept for a retry, or for a job that needs this one.
_NO_LIMIT = 365 * 86400.0


def with_hosts(cells: Sequence[Cell], setting: Setting, variables: Variables, room: int) -> list[Cell]:
    """Returns each cell once for each host of the list. There is `room` for so many."""
    made: list[Cell] = []
    for cell in cells:
        hosts = filled(setting.value, ChainMap(dict(cell), variables))
        if hosts and NODE in dict(cell):
            raise setting.node.error(f"it sets the variable `{NODE}`; give the matrix's another name")
        made += [(*cell, (NODE, host)) for host in hosts] if isinstance(hosts, tuple) else [cell]
        if len(made) > room:
            raise setting.node.error(f"with these nodes there are more than {limits.JOBS:,} jobs")
    return made


def on_one_node(plan: Plan, scheduler: ExecutorType, has_hosts: bool, job: Layer, at: Node) -> Plan:
    """An array's elements cannot each name a node. So with no `allocation`, the cells get one of our own."""
    request, abilities = plan.request, scheduler.abilities
    if "nodes" in job and request.nodes != 1:
        raise job["nodes"].node.error("a job with `each_node` runs on one node at a time")
    if request.tasks_per_node and (request.tasks or 0) > request.tasks_per_node:
        raise at.error("each job runs on one node, but `tasks` is more than `tasks_per_node`")
    plan = plan._replace(each_node=True, request=(request := request._replace(nodes=1)))
    if plan.allocation and plan.allocation.current:
        return plan
    if not abilities.queued:
        if has_hosts:
            raise at.error(f"{plan.executor} has only its own machine; write `true`, or name a scheduler")
        return plan
    if not abilities.names_nodes:
        raise at.error(f"{plan.executor} cannot list its nodes, or send a job to one of them")
    implied = AllocationSpec(
        cpus=None if request.exclusive else Need.of(request).cpus,
        gpus=None if request.exclusive else request.gpus,
        memory=max(plan.more_memory, default=request.memory),
        time=math.ceil(request.time / 60) * 60 if request.time else _NO_LIMIT,
        at_once=_MOST_AT_ONCE,
        idle=_IDLE,
        time_named=bool(request.time),
        implied=True,
    )
    return plan._replace(allocation=plan.allocation or implied)


def cells_of(job: JobSpec, plan: Plan, nodes: Iterable[str]) -> list[JobSpec]:
    """The nodes are those of the plan's executor, so the cells have no other plan."""
    like, name = job._replace(plans=(plan,), generates=None, only_needed=False), job.written_name
    fields = {key: getattr(like, key) for key in ("plans", "tags", "description")}
    varying = {key: value for key, value in fields.items() if ANY_NODE in repr(value)}
    cells = {node: (*job.variables, (NODE, node)) for node in nodes}
    return [
        like._replace(
            name=cell_name(name, cell),
            variables=cell,
            **{key: _with_node(value, node) for key, value in varying.items()},
        )
        for node, cell in cells.items()
    ]


def _with_node(value: Any, node: str) -> Any:
    """Fills in `${{ node }}`, in text at any depth."""
    if isinstance(value, str):
        return value.replace(ANY_NODE, node)
    if not isinstance(value, tuple):
        return value
    items = [_with_node(each, node) for each in value]
    return tuple(items) if type(value) is tuple else type(value)(*items)
