"""How ready jobs become submissions: what may share one, and what it asks for. Pure."""

import math
import re
from functools import lru_cache
from typing import NamedTuple

from executors.model.attempts import AllocationSize
from executors.model.jobs import ExecutorSpec, Pack, Plan, Request
from executors.model.needs import Need
from executors.model.submissions import Abilities


class BatchKey(NamedTuple):
    """Jobs that agree on this can share an array or a pack."""

    request: Request
    pack: Pack | None
    avoid: tuple[str, ...] = ()  # the nodes of the job's earlier attempts that died
    alone: bool = False  # It shares no array and no pack.


def within(abilities: Abilities, spec: ExecutorSpec) -> Abilities:
    """What an executor can do, and its site allows."""
    return abilities._replace(array_size=min(abilities.array_size, spec.array_size or abilities.array_size))


def key_of(plan: Plan, memory: int | None, avoid: tuple[str, ...], abilities: Abilities) -> BatchKey:
    request = plan.request._replace(memory=memory) if memory else plan.request
    unpackable = any(re.search(abilities.raw_options.unpackable, option) for option in request.options)
    if (pack := None if plan.alone or unpackable else plan.pack) is None:
        request = in_whole_minutes(request)
    return BatchKey(request, pack, avoid if "exclude_nodes" in abilities.understands else (), plan.alone)


@lru_cache(maxsize=256)
def allocation_size(key: BatchKey, jobs: int, abilities: Abilities) -> AllocationSize:
    """What to ask for: room for `at_once` of a pack's jobs, for as long as all of them may take."""
    one = key.request
    if key.pack is None:
        return AllocationSize(one)
    narrow = one.task_count == 1 and not one.exclusive
    # Without a way to place work, only what fits on the first node can run side by side.
    workers = min(key.pack.at_once, jobs) if narrow or abilities.spread else 1
    request = in_whole_minutes(one._replace(time=one.time and one.time * math.ceil(jobs / workers)))
    if workers == 1:
        return AllocationSize(request)
    if one.task_count == 1 and abilities.spread:
        nodes, per_node = (workers, 1) if one.exclusive else (None, None)
        return AllocationSize(
            request._replace(nodes=nodes, tasks=workers, tasks_per_node=per_node), workers, True
        )
    if narrow:
        times = {name: getattr(one, name) and getattr(one, name) * workers for name in ("gpus", "memory")}
        cpus = (one.cpus_per_task or 1) * workers if "cpus_per_task" in abilities.understands else None
        return AllocationSize(request._replace(cpus_per_task=cpus, **times), workers)
    # What is asked for per node only adds up if the workers have nodes of their own.
    nodes = one.node_count if one.nodes or one.gpus or one.memory or one.exclusive else None
    return AllocationSize(
        request._replace(nodes=nodes and nodes * workers, tasks=one.task_count * workers), workers
    )


def most_jobs(key: BatchKey, abilities: Abilities) -> int:
    """In one submission."""
    if key.pack and abilities.queued:
        return key.pack.jobs
    return 1 if key.alone else abilities.array_size


def left_out(plan: Plan, spec: ExecutorSpec, abilities: Abilities, given_gpus: bool = False) -> list[str]:
    """A sentence for each key that is set, and that neither this executor nor we ourselves can honour."""
    ours = {"time", *(Need._fields if plan.allocation else ()), *["gpus"] * given_gpus}
    return [
        f"{spec.name}: `{name}` has no meaning for {spec.type}, and is left out."
        for name, value in zip(Request._fields, plan.request, strict=True)
        if value and name not in ours and name not in abilities.understands and (name, value) != ("nodes", 1)
    ]


def in_whole_minutes(request: Request) -> Request:
    """Schedulers count in minutes. The wrapper keeps the exact limit."""
    return request._replace(time=request.time and math.ceil(request.time / 60) * 60)
