"""Decides which instances a test gets for its RESOURCE_GROUPS, and sets the variables that tell it so.

With a resource file, each test is given its instances when the tests are listed, in turns, and holds a
lock on each part of them that it uses: in an allocation, a lock of its own nodes. Without one, a test may get
some of its allocation's GPUs.
"""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from shlex import quote
from typing import NamedTuple

from executors.ctest.listing import Test

GPUS = "gpus"
_MOST_LOCKS = 64  # for one instance; with more slots than this, several share a lock


class Requirement(NamedTuple):
    group: int
    kind: str
    slots: int


class Assignment(NamedTuple):
    commands: tuple[str, ...] = ()  # shell text that sets the variables
    locks: tuple[str, ...] = ()
    gpus: int = 0


def requirements(test: Test) -> list[Requirement]:
    return [
        Requirement(number, each[".type"], each["slots"])
        for number, group in enumerate(test.properties.get("RESOURCE_GROUPS", ()))
        for each in group["requirements"]
    ]


class ResourceFile:
    def __init__(self, instances: Mapping[str, Mapping[str, int]]) -> None:
        self._instances = instances
        self._given: Counter[tuple[str, str]] = Counter()  # the slots of each instance, over all tests so far

    def assign(self, wanted: Sequence[Requirement]) -> Assignment:
        """Raises ValueError if the file has too little."""
        ids: dict[int, str] = {}
        for kind in dict.fromkeys(each.kind for each in wanted):
            sizes = self._instances.get(kind, {})
            indexes = sorted(
                (i for i, each in enumerate(wanted) if each.kind == kind), key=lambda i: -wanted[i].slots
            )
            least_used = sorted(sizes, key=lambda id: self._given[kind, id] / max(sizes[id], 1))
            chosen = _fit([wanted[i].slots for i in indexes], {id: sizes[id] for id in least_used})
            if chosen is None:
                raise ValueError(f"the resource file has too little of {kind!r} for it")
            ids.update(zip(indexes, chosen, strict=True))
        locks = [lock for i, each in enumerate(wanted) for lock in self._take(each.kind, ids[i], each.slots)]
        return Assignment(
            _exports(wanted, [quote(ids[i]) for i in range(len(wanted))]), tuple(dict.fromkeys(locks))
        )

    def _take(self, kind: str, id: str, slots: int) -> Iterator[str]:
        """Yields the locks on the instance's next slots. After the last slot comes the first again."""
        size, first = self._instances[kind][id], self._given[kind, id]
        self._given[kind, id] += slots
        if slots:
            step, first = math.ceil(size / _MOST_LOCKS), first % size
            for start, end in ((first, min(first + slots, size)), (0, first + slots - size)):
                yield from (f"{kind} {id}/{part}" for part in range(start // step, math.ceil(end / step)))


def _fit(slots: Sequence[int], free: dict[str, int]) -> list[str] | None:
    """Finds an instance for each amount, the largest first. It goes back on a choice that leads nowhere."""
    if sum(slots) > sum(free.values()):
        return None
    chosen: list[str] = []
    untried: list[list[str]] = []
    while len(chosen) < len(slots):
        if len(untried) == len(chosen):
            # Of instances with equally much free, one stands for all.
            fitting = {left: id for id, left in reversed(free.items()) if left >= slots[len(chosen)]}
            untried.append([id for id in reversed(free) if fitting.get(free[id]) == id])
        if untried[-1]:
            free[untried[-1][-1]] -= slots[len(chosen)]
            chosen.append(untried[-1].pop())
        elif chosen:
            untried.pop()
            undone = chosen.pop()
            free[undone] += slots[len(chosen)]
        else:
            return None
    return chosen


def from_gpus(wanted: Sequence[Requirement], available: int | None) -> Assignment:
    """Each requirement gets a whole GPU. Raises ValueError if that cannot be."""
    if other := next((each.kind for each in wanted if each.kind != GPUS), None):
        raise ValueError(f"it needs {other!r} beside GPUs, and there is no resource file")
    if available is not None and len(wanted) > available:
        raise ValueError(f"it needs {len(wanted)} GPUs, and a node has {available}")
    exports = _exports(wanted, [f'"${{rj_gpus[{index}]}}"' for index in range(len(wanted))])
    # The ids count all of the node's GPUs, so none may be hidden.
    text = (
        'IFS=, read -ra rj_gpus <<<"${RUNJOBS_GPUS-}"; '
        f"if [ ${{#rj_gpus[@]}} -ge {len(wanted)} ]; then {'; '.join(exports)}; "
        "unset CUDA_VISIBLE_DEVICES ROCR_VISIBLE_DEVICES HIP_VISIBLE_DEVICES ZE_AFFINITY_MASK; "
        f"elif [ ${{#rj_gpus[@]}} != 0 ]; then rj_verdict 'Not Run: it needs {len(wanted)} GPUs'; fi"
    )
    return Assignment((text,), gpus=len(wanted))


def _exports(wanted: Sequence[Requirement], ids: Sequence[str]) -> tuple[str, ...]:
    """`ids` are words of shell."""
    groups: dict[int, dict[str, list[str]]] = {}
    for each, id in zip(wanted, ids, strict=True):
        groups.setdefault(each.group, {}).setdefault(each.kind, []).append(f"id:{id},slots:{each.slots}")
    words = [f"CTEST_RESOURCE_GROUP_COUNT={len(groups)}"]
    for number, kinds in groups.items():
        words.append(f"CTEST_RESOURCE_GROUP_{number}={quote(','.join(sorted(kinds)))}")
        words += (
            quote(f"CTEST_RESOURCE_GROUP_{number}_{kind.upper()}=") + "';'".join(items)
            for kind, items in kinds.items()
        )
    return (f"export {' '.join(words)}",)
