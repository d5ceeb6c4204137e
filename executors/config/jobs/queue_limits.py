"""Compares what a job would ask for with an executor's `limits`."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from executors.model.jobs import Plan, Request
from executors.model.offers import Limits, Offer
from executors.model.words import duration, plural

_ANYTHING = Offer("")


class _Size(NamedTuple):
    """Where the scheduler chooses the number of nodes, only a range is known."""

    fewest_nodes: int
    most_nodes: float
    time: float | None
    gpus: int


def fitted(plans: Sequence[Plan], offers: Mapping[str, Offer]) -> tuple[tuple[Plan, ...], str]:
    """Returns the plans that their executors take. If there is none, all stay, and a sentence says why."""
    plans = [_with_node_count(plan, offers.get(plan.executor, _ANYTHING)) for plan in plans]
    kept, causes = [], []
    for plan in plans:
        offer, request = offers.get(plan.executor, _ANYTHING), plan.request
        limited = offer.limits and offer.queue in (None, request.queue) and offer.qos in (None, request.qos)
        found = _within(plan, offer.limits, offer.has_queue) if limited else plan
        if isinstance(found, str):
            causes.append(f"on {plan.executor} {found}")
        else:
            kept.append(found)
    return (tuple(kept), "") if kept else (tuple(plans), "; ".join(causes))


def _with_node_count(plan: Plan, offer: Offer) -> Plan:
    """Some sites refuse a request that does not say how many nodes it needs."""
    request = plan.request
    if request.nodes or not (offer.cpus_per_node and offer.has_queue):
        return plan
    cpus = (plan.allocation and plan.allocation.cpus) or offer.cpus_per_node
    per_node = request.tasks_per_node or max(cpus // (request.cpus_per_task or 1), 1)
    return plan._replace(request=request._replace(nodes=math.ceil(request.task_count / per_node)))


def _within(plan: Plan, choices: Sequence[Limits], has_queue: bool) -> Plan | str:
    """Returns the plan, with its time raised to the queue's shortest, or why it does not fit."""
    allocation = plan.allocation if has_queue else None
    size = _size(plan.request)
    if allocation:
        # Without `nodes` it is as wide as the widest of its jobs, which may be another than this one.
        size = _Size(
            allocation.nodes or size.fewest_nodes,
            allocation.nodes or math.inf,
            allocation.time,
            size.gpus if allocation.gpus is None else allocation.gpus,
        )
    fitting = next((each for each in choices if not _excess(size, each)), None)
    if fitting is None:
        nearest = min(choices, key=lambda each: _nodes_outside(size, each))
        return f"{'its allocation' if allocation else 'it'} asks for {_excess(size, nearest)}"
    if not (size.time and fitting.min_time and size.time < fitting.min_time):
        return plan
    if allocation:
        return plan._replace(allocation=allocation._replace(time=fitting.min_time))
    return plan._replace(request=plan.request._replace(time=fitting.min_time))


def _size(request: Request) -> _Size:
    most = request.node_count if request.nodes or request.tasks_per_node else request.task_count
    return _Size(request.node_count, most, request.time, request.gpus or 0)


def _nodes_outside(size: _Size, limits: Limits) -> float:
    too_many = size.fewest_nodes - (limits.nodes or math.inf)
    return max(too_many, (limits.min_nodes or 0) - size.most_nodes, 0)


def _excess(size: _Size, limits: Limits) -> str | None:
    if limits.nodes and size.fewest_nodes > limits.nodes:
        return f"{plural(size.fewest_nodes, 'node')}, and the limit is {limits.nodes}"
    if limits.min_nodes and size.most_nodes < limits.min_nodes:
        return f"{plural(size.fewest_nodes, 'node')}, and the minimum is {limits.min_nodes}"
    if limits.time and size.time and size.time > limits.time:
        return f"{duration(size.time)}, and the limit is {duration(limits.time)}"
    if limits.gpus is not None and size.gpus > limits.gpus:
        return f"{plural(size.gpus, 'GPU')} on each node, and the limit is {limits.gpus}"
    return None
