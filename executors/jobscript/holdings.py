"""Writes a command's holding as an order for holdings.sh, and reads everybody's back. Pure.

    TOKEN NUMBER SHARE... | TURN SHARE...

A share is NODE:CPUS:MASK:MEMORY:GPUS, with the mask of its CPUs in hexadecimal. Commands of different
releases read each other's lines, so this form must not change.
"""

from collections.abc import Iterable

from executors.model.attempts import Share
from executors.model.holdings import Holding

FILE = "holdings"  # in the folder of the allocation's submission; the runner makes it, and an agent writes it
LONGEST = 2**24


def order(token: str, holding: Holding) -> str:
    held, wanted = (_words(holding.number, holding.shares), _words(holding.turn, holding.wanted))
    return f"hold {token} {held}" + f" | {wanted}" * bool(holding.turn)


def _words(number: int, shares: Iterable[Share]) -> str:
    words = (f"{s.node}:{s.cpus}:{s.cpu_mask:x}:{s.memory}:{','.join(s.gpus)}" for s in shares)
    return " ".join([str(number), *words])


def parse(data: bytes) -> dict[str, Holding] | None:
    """Gives the holdings by token, or None unless the file is whole, and so ends with its first line."""
    lines = data.decode(errors="replace").split("\n")
    if len(lines) < 3 or lines[0] != lines[-2] or lines[-1]:
        return None
    found = {}
    try:
        for line in lines[1:-2]:
            held, _, wanted = line.partition("|")
            (token, number, *shares), (turn, *more) = held.split(), wanted.split() or ["0"]
            found[token] = Holding(int(number), _shares(shares), int(turn), _shares(more))
    except ValueError:
        return None
    return found


def _shares(words: Iterable[str]) -> tuple[Share, ...]:
    return tuple(
        Share(node, 0, int(cpus), tuple(filter(None, gpus.split(","))), int(memory), cpu_mask=int(mask, 16))
        for node, cpus, mask, memory, gpus in (word.split(":", 4) for word in words)
    )
