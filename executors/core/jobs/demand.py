"""Which jobs share allocations, and how many jobs may yet need each kind of allocation."""

from collections import Counter
from collections.abc import Collection, Iterator
from itertools import pairwise
from typing import NamedTuple

from executors.model.jobs import AllocationSpec, Plan, Request
from executors.model.needs import Need


class PoolKey(NamedTuple):
    """Jobs share allocations if they agree on this. `request` has nothing of a job's size or time."""

    executor: str
    allocation: AllocationSpec
    request: Request

    @classmethod
    def of(cls, plan: Plan) -> "PoolKey":
        assert plan.allocation
        one = plan.request
        if plan.allocation.current:
            return cls(plan.executor, plan.allocation, Request())
        request = Request(
            exclude_nodes=one.exclude_nodes,
            queue=one.queue,
            qos=one.qos,
            account=one.account,
            gpu_type=one.gpu_type,
            options=_without_mail(one.options),
        )
        return cls(plan.executor, plan.allocation, request)


def _by_flag(options: tuple[str, ...]) -> Iterator[tuple[str, tuple[str, ...]]]:
    """Each flag, with the words that give it and its value."""
    starts = [index for index, word in enumerate(options) if index == 0 or word.startswith("-")]
    for start, end in pairwise([*starts, len(options)]):
        yield options[start].partition("=")[0], options[start:end]


def _without_mail(options: tuple[str, ...]) -> tuple[str, ...]:
    """Mail about an allocation would say nothing of the job that asked for it."""
    return tuple(
        word for flag, words in _by_flag(options) if not flag.startswith("--mail-") for word in words
    )


def differences(requests: Collection[Request]) -> list[str]:
    """The keys and raw options on which the requests of some pools disagree."""
    keys = [key for key in Request._fields if len({getattr(each, key) for each in requests}) > 1]
    given = [set(_by_flag(each.options)) for each in requests]
    flags = sorted({flag for some in given for flag, _ in some.difference(set.intersection(*given))})
    return [f"`{key}`" for key in keys if key != "options" or not flags] + flags


class Demand:
    """The jobs that have not ended, and that may come to one pool."""

    def __init__(self, key: PoolKey) -> None:
        self.key = key
        self.jobs = 0
        self._needs: Counter[Need] = Counter()

    def change(self, need: Need, by: int) -> None:
        self.jobs += by
        self._needs[need] += by

    def needs(self) -> Iterator[Need]:
        return (need for need, jobs in self._needs.items() if jobs > 0)


class Demands:
    def __init__(self) -> None:
        self._by_key: dict[PoolKey, Demand] = {}
        self._last: tuple[Plan, Demand, Need] | None = None  # the cells of a matrix share a plan

    def of(self, plan: Plan) -> Demand:
        if self._last is None or self._last[0] is not plan:
            key = PoolKey.of(plan)
            self._last = plan, self._by_key.setdefault(key, Demand(key)), Need.of(plan.request)
        return self._last[1]

    def change(self, plans: Collection[Plan], by: int) -> None:
        for plan in plans:
            if plan.allocation:
                demand = self.of(plan)
                assert self._last
                demand.change(self._last[2], by)
