"""Reads a matrix, and expands it to its cells."""

import math
from collections import Counter
from collections.abc import Iterable
from itertools import product
from typing import NamedTuple

from executors.config.source.problems import Problems, shown, suggestion
from executors.config.source.tree import Node
from executors.config.syntax import values
from executors.config.syntax.tables import Setting
from executors.config.syntax.templates import Given, filled
from executors.config.syntax.values import Kind

Pair = tuple[str, str]
Cell = tuple[Pair, ...]


class Row(NamedTuple):
    cell: Cell
    node: Node


class Matrix(NamedTuple):
    """Has either `axes`, to be combined, or `rows`."""

    axes: tuple[tuple[Pair, ...], ...] = ()
    rows: tuple[Cell, ...] = ()

    @property
    def size(self) -> int:
        return len(self.rows) or math.prod(map(len, self.axes))

    @property
    def name_length(self) -> int:
        """This is about how many characters the values add to the names of all cells."""
        if self.rows:
            return sum(map(_length, self.rows))
        size = self.size
        return sum(_length(axis) * (size // len(axis)) for axis in self.axes)

    def cells(self, exclude: Setting | None, variables: Given, problems: Problems) -> list[Cell]:
        """Returns the cells that the job's `matrix_exclude` leaves."""
        cells = list(self.rows or product(*self.axes))
        if exclude is None:
            return cells
        self._check(excluded := filled(exclude.value, variables), problems)
        by_names: dict[tuple[str, ...], set[tuple[str, ...]]] = {}
        for row in excluded:
            names, texts = zip(*sorted(row.cell), strict=True)
            by_names.setdefault(names, set()).add(texts)
        for names, rows in by_names.items():
            cells = [cell for cell in cells if tuple(map(dict(cell).get, names)) not in rows]
        if not cells:
            raise exclude.node.error("drops every cell of the matrix")
        return cells

    def _check(self, excluded: Iterable[Row], problems: Problems) -> None:
        """An exclusion that can match nothing is a mistake."""
        known: dict[str, dict[str, None]] = {}
        for pairs in self.rows or self.axes:
            for name, value in pairs:
                known.setdefault(name, {})[value] = None
        for cell, node in excluded:
            for name, value in cell:
                if name not in known:
                    hint = suggestion(name, known, "it has")
                    problems.add(node.error(f"{shown(name)} is not in the job's matrix{hint}"))
                elif value not in known[name]:
                    hint = suggestion(value, known[name], "its values are")
                    problems.add(node.error(f"{name} is never {shown(value)}{hint}"))


def _length(pairs: Iterable[Pair]) -> int:
    return sum(len(name) + len(value) + 2 for name, value in pairs)


def _axis(node: Node) -> tuple[Pair, ...]:
    name = values.variable(node.key, node)
    if node.value == [] or (node.bare and not node.value):
        raise node.error("has no values")
    found = values.each(values.items(node), values.any_text)
    if len(set(found)) < len(found):
        raise node.error(f"{shown(Counter(found).most_common(1)[0][0])} is listed twice")
    return tuple([(name, value) for value in found])


def _row(node: Node) -> Row:
    if not values.mapping(node, "compiler: gcc"):
        raise node.error("a row is empty")
    return Row(values.ENV.read(node), node)


def _matrix(node: Node) -> Matrix:
    if not node.value:
        raise node.error("is empty")
    if isinstance(node.value, list):
        return Matrix(rows=tuple(row.cell for row in values.each(node.value, _row)))
    return Matrix(axes=values.each(list(values.mapping(node, "compiler: [gcc, clang]").values()), _axis))


ROWS = values.many(Kind(_row, values.ENV.schema))
_AXES = values.by_name(values.many(values.TEXT).schema)
MATRIX = Kind(_matrix, {"anyOf": [_AXES, {"type": "array", "items": values.ENV.schema}]})
