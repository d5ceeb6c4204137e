"""The size at which a CTest test runs again, if its srun asks for more than the test declared. Pure."""

import math
import re

from executors.journal.replay import JobState
from executors.model.jobs import Request
from executors.model.needs import Need
from executors.model.states import Reason, Verdict
from executors.model.words import plural

_MOST_TIMES = 5
# The stand-in for srun writes this as the attempt's stop. 0 nodes are any number.
_STOP = re.compile(r"outgrown:([0-9]{1,9}):([0-9]{1,9}):([0-9]{1,9}):([0-9]{1,9}):([0-9]{1,9})")


def asked_for(stop: str) -> Request | None:
    if not (found := _STOP.fullmatch(stop)):
        return None
    tasks, nodes, cpus, gpus, gpus_per_task = (int(each) or None for each in found.groups())
    return Request(nodes, tasks, cpus_per_task=cpus, gpus=gpus_per_task or gpus, gpus_per_task=gpus_per_task)


def described(asked: Request) -> str:
    cpus = f" of {asked.cpus_per_task} CPUs" * ((asked.cpus_per_task or 1) > 1)
    nodes = f" on {plural(asked.nodes, 'node')}" if asked.nodes else ""
    each = "task" if asked.gpus_per_task else "node"
    gpus = f", with {plural(asked.gpus, 'GPU')} for each {each}" if asked.gpus else ""
    return f"its srun asked for {plural(asked.task_count, 'task')}{cpus}{nodes}{gpus}, which it did not have"


def next_request(job: JobState, verdict: Verdict, stop: str) -> Request | None:
    if not (verdict.reason is Reason.REJECTED and job.plan.grows and (asked := asked_for(stop))):
        return None
    times = sum(attempt.details.outgrown for attempt in job.attempts)
    return grown(job.plan.request, asked) if times < _MOST_TIMES else None


def grown(had: Request, asked: Request) -> Request | None:
    """Has the shape of what was asked for, and no less than before. None if that would change nothing."""
    old, cpus = Need.of(had), asked.cpus_per_task or 1
    per_task = asked.gpus_per_task or (None if asked.gpus else had.gpus_per_task)
    tasks = max(asked.task_count, math.ceil(old.cpus / cpus))
    if asked.gpus_per_task and tasks > asked.task_count:  # More tasks would take more GPUs.
        tasks, cpus = asked.task_count, math.ceil(old.cpus / asked.task_count)
    new = had._replace(
        tasks=tasks,
        tasks_per_node=None,
        nodes=max(asked.nodes or 0, old.nodes or 0) or None,
        cpus_per_task=cpus if cpus > 1 else None,
        gpus=per_task or max(asked.gpus or 0, old.gpus) or None,
        gpus_per_task=per_task,
        variables=() if per_task else None,
    )
    return None if Need.of(new) == old else new
