"""Keeps what many jobs have in common once in memory."""

from collections.abc import Hashable, Iterable
from typing import Any, TypeVar

T = TypeVar("T", bound=Hashable)


class Numbering:
    """Gives equal values the same number, so that work on a value can be done once.

    The cost is that of reading each distinct object once, whether or not its maker shares equal ones.
    """

    def __init__(self) -> None:
        self._by_value: dict[Hashable, int] = {}
        self._by_identity: dict[int, tuple[int, object]] = {}  # Holding the object keeps its id from reuse.

    def __call__(self, value: Hashable) -> int:
        if (known := self._by_identity.get(id(value))) is None:
            number = self._by_value.setdefault(value, len(self._by_value))
            known = self._by_identity[id(value)] = number, value
        return known[0]


def distinct(values: Iterable[T]) -> list[T]:
    """Returns each value once, in order, at the cost that `Numbering` has."""
    number = Numbering()
    return list({number(value): value for value in values}.values())


class Pool:
    """Gives one object for equal values, and for the equal fields of values that differ."""

    def __init__(self) -> None:
        self._known: dict[tuple[type, Hashable], Any] = {}

    def share(self, value: T) -> T:
        if not (value and isinstance(value, str | tuple)):
            return value
        shared: Any = value
        if (known := self._known.get((type(shared), shared))) is None:
            if type(shared) is tuple:
                shared = tuple(map(self.share, shared))
            elif hasattr(shared, "_make"):
                shared = shared._make(map(self.share, shared))
            known = self._known[type(shared), shared] = shared
        found: T = known
        return found
