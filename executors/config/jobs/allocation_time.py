"""Makes an allocation that names no `time` as long as the longest job that shares it."""

from collections.abc import Hashable, Sequence
from itertools import chain

from executors.config.jobs.exclusion import once_each
from executors.model.jobs import JobSpec, Plan
from executors.model.sharing import distinct


def lengthened(plan: Plan, seconds: float) -> Plan:
    """Returns the plan with an allocation of at least so many seconds, if it has one that is submitted."""
    if not plan.allocation or plan.allocation.current or seconds <= plan.allocation.time:
        return plan
    return plan._replace(allocation=plan.allocation._replace(time=seconds))


class AllocationTimes:
    """Jobs share allocations only if they agree on the time, so the shorter jobs take the longest's."""

    def __init__(self) -> None:
        self._longest: dict[Hashable, float] = {}

    def agreed(self, jobs: Sequence[JobSpec]) -> list[JobSpec]:
        """Jobs of a later call also get the times of an earlier one."""
        for plan in chain.from_iterable(distinct(job.plans for job in jobs)):
            if plan.allocation and (key := _sharing(plan)):
                self._longest[key] = max(self._longest.get(key, 0), plan.allocation.time)
        if not self._longest:
            return list(jobs)
        longer = once_each(self._plans)
        jobs = [job.generating(plans=longer(job.generates.plans)) if job.generates else job for job in jobs]
        return [job._replace(plans=longer(job.plans)) for job in jobs]

    def _plans(self, plans: tuple[Plan, ...]) -> tuple[Plan, ...]:
        return tuple(lengthened(plan, self._longest.get(_sharing(plan), 0)) for plan in plans)


def _sharing(plan: Plan) -> Hashable:
    """Returns what jobs that could share an allocation have in common, if its time is ours to choose."""
    spec, request = plan.allocation, plan.request
    if spec is None or spec.current or spec.time_named:
        return None
    return plan.executor, spec._replace(time=0), request.queue, request.qos, request.account, request.options
