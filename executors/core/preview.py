"""For `--dry-run`: the submissions that the jobs' first attempts would make, if every job passed."""

from collections.abc import Callable, Iterator, Sequence
from random import Random

from executors.core.context import Context
from executors.core.filling.backlog import Backlog
from executors.core.filling.pool_request import PoolKey, allocation_request
from executors.core.jobs.ready import Ready
from executors.core.messages import Batch, ExecutorInfo
from executors.journal.replay import Run
from executors.model import events as ev
from executors.model.attempts import AllocationSize, AttemptSpec
from executors.model.jobs import JobSpec, RunSpec
from executors.model.needs import Need
from executors.model.tokens import new_token


def preview(
    spec: RunSpec, jobs: Sequence[JobSpec], describe: Callable[[str], ExecutorInfo]
) -> Iterator[tuple[ExecutorInfo, Batch]]:
    """Jobs that wait for the same others become ready together, and go through a backlog as in a run.

    The batch of a shared allocation has the attempts that would be placed in it later.
    """
    run = Run("", ev.RunStarted(0, spec))
    run.apply(ev.JobsAdded(0, jobs))
    context = Context(run, run.apply, Random(0))
    waves: dict[tuple[str, tuple[str, ...], tuple[str, ...]], list[Ready]] = {}
    pools: dict[PoolKey, list[Ready]] = {}
    for job in run.jobs:
        if job.plan.allocation and describe(job.plan.executor).abilities.queued:
            pools.setdefault(PoolKey.of(job.plan), []).append(Ready(job, 0, 0))
        else:
            waves.setdefault((job.plan.executor, job.spec.needs, job.spec.after), []).append(Ready(job, 0, 0))
    for count, (key, members) in enumerate(pools.items()):
        request = allocation_request(key, {Need.of(each.plan.request) for each in members}, None)
        size = AllocationSize(request, shared=key.allocation)
        info = describe(key.executor)
        token = new_token(spec.prefix, count, [spec.name] * info.abilities.labels_tokens)
        yield info, Batch(token, _first_attempts(members), size, False)
    count = len(pools)
    for (executor, _, _), wave in waves.items():
        info = describe(executor)
        for ready, size, packed in _selections(context, info, wave):
            names = (each.job.name for each in ready if info.abilities.labels_tokens)
            yield info, Batch(new_token(spec.prefix, count, names), _first_attempts(ready), size, packed)
            count += 1


def _first_attempts(jobs: list[Ready]) -> list[AttemptSpec]:
    return [AttemptSpec(each.job.number, each.job.spec, each.plan, 1, 1) for each in jobs]


def _selections(
    context: Context, info: ExecutorInfo, wave: list[Ready]
) -> Iterator[tuple[list[Ready], AllocationSize, bool]]:
    if not info.abilities.queued:
        yield from (([ready], AllocationSize(ready.plan.request), False) for ready in wave)
        return
    backlog = Backlog(context, info)
    for ready in wave:
        backlog.add(ready)
    for group in backlog.active:
        while selection := backlog.select(group, group.allowed(context), ()):
            yield selection.jobs, selection.size, selection.packed
