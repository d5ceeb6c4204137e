"""What one command holds of an allocation that several commands use at once, and what it waits for."""

from collections.abc import Iterable
from typing import NamedTuple

from executors.model.attempts import Share


class Holding(NamedTuple):
    number: int = 0  # It grows with each change.
    shares: tuple[Share, ...] = ()  # one for each node
    turn: int = 0  # its place in the line of the commands that wait; 0 if it does not wait
    wanted: tuple[Share, ...] = ()  # where its next job could run once others have left


def total(node: str, shares: Iterable[Share]) -> Share:
    """Adds up the shares that jobs hold of one node."""
    cpus = mask = memory = 0
    gpus: set[str] = set()
    for share in shares:
        cpus, mask, memory = cpus + share.cpus, mask | share.cpu_mask, memory + share.memory
        gpus.update(share.gpus)
    return Share(node, 0, max(cpus, mask.bit_count()), tuple(sorted(gpus)), memory, cpu_mask=mask)


def covering(one: Share, other: Share | None) -> Share:
    """Gives the least share that has both of these in it."""
    if other is None:
        return one
    both = total(one.node, (one, other))
    cpus = max(one.cpus, other.cpus, both.cpu_mask.bit_count())
    return both._replace(cpus=cpus, memory=max(one.memory, other.memory))
