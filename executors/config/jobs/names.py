"""Finds the jobs that a name stands for: one job, a whole matrix, or the matching cells of one."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, islice

from executors.config.source import limits
from executors.config.source.problems import Problems, shown, suggestion
from executors.config.source.tree import Node
from executors.config.syntax.matrix import Cell

Names = tuple[str, ...]


class Group:
    """Holds a job's cells. A plain job has one empty cell, and a matrix with a mistake has none."""

    def __init__(self, names: Names, cells: list[Cell]) -> None:
        self.names = names
        self.cells = cells
        self._variables: dict[str, None] = {}
        self._indexes: dict[Names, dict[tuple[str | None, ...], Names]] = {}

    def matching(self, selector: str) -> Names:
        """Returns the cells for `gpu=a100,ranks=4`. A comma may also be part of a value."""
        self._variables = self._variables or {name: None for cell in self.cells for name, _ in cell}
        wanted: dict[str, str] = {}
        name = ""
        for part in selector.split(","):
            first, equals, value = part.partition("=")
            if equals and first.strip() in self._variables:
                if (name := first.strip()) in wanted:
                    return ()
                wanted[name] = value
            elif name:
                wanted[name] += f",{part}"
            else:
                return ()
        index, given = self._index(tuple(wanted)), wanted.values()
        return index.get(tuple(given)) or index.get(tuple(map(str.strip, given)), ())

    def _index(self, variables: Names) -> dict[tuple[str | None, ...], Names]:
        if variables not in self._indexes:
            index: dict[tuple[str | None, ...], list[str]] = {}
            for name, cell in zip(self.names, self.cells, strict=True):
                index.setdefault(tuple(map(dict(cell).get, variables)), []).append(name)
            self._indexes[variables] = {key: tuple(names) for key, names in index.items()}
        return self._indexes[variables]


class Directory:
    """Holds every name so far. That of a matrix stands for its group, and any other for itself."""

    def __init__(self) -> None:
        self._entries: dict[str, Group | None] = {}
        self._lists: dict[Names, Names] = {}
        self._answers: dict[tuple[Names, Names], Names] = {}
        self._places: dict[str, Node] = {}  # where each job was written
        self._links = 0

    @contextmanager
    def undone_on_error(self) -> Iterator[None]:
        known, self._links = len(self._entries), 0
        try:
            yield
        except BaseException:
            self._entries = dict(islice(self._entries.items(), known))
            self._answers.clear()
            raise

    def add(self, name: str, group: Group, node: Node) -> None:
        is_matrix = group.cells != [()]
        for each in (name, *group.names) if is_matrix else (name,):
            if each in self._entries:
                first = self._places.get(each, node)
                where = f", at {first.file}:{first.line}" if first.file != node.file else ""
                raise node.error_here(f"there is already a job named {shown(each)}{where}")
            self._entries[each] = group if is_matrix and each is name else None
        self._places[name] = node._replace(value="")

    def resolve(self, wanted: Names, node: Node, prefixes: Names = ("",)) -> Names:
        """Returns exact names, each once. Equal lists come out as one object.

        A name is tried with each of the prefixes in turn, which are those of included files.
        """
        if (key := (wanted, prefixes)) not in self._answers:
            problems = Problems()
            parts = []
            for name in dict.fromkeys(wanted):
                prefix = next((each for each in prefixes if self._is_written(each + name)), "")
                if (found := self._lookup(prefix + name)) is None:
                    problems.add(node.error(self._unknown(prefix + name, prefixes)))
                parts.append(found or ())
            problems.check()
            self._links += sum(map(len, parts))
            if self._links > limits.LINKS:
                cause = f"the lists of jobs to wait for hold more than {limits.LINKS:,} names"
                raise node.error(f"{cause}; let one job wait for the many, and the others for that one")
            names = parts[0] if len(parts) == 1 else tuple(dict.fromkeys(chain.from_iterable(parts)))
            self._answers[key] = self._lists.setdefault(names, names)
        return self._answers[key]

    def _is_written(self, name: str) -> bool:
        return name in self._entries or bool(self._selector(name))

    def _lookup(self, name: str) -> Names | None:
        if name in self._entries:
            return matrix.names if (matrix := self._entries[name]) else (name,)
        if selected := self._selector(name):
            group, selector = selected
            return (group.matching(selector) or None) if group.names else ()
        return None

    def _selector(self, name: str) -> tuple[Group, str] | None:
        for bracket in islice(re.finditer(r"\[", name), 20) if name.endswith("]") else ():
            if group := self._entries.get(name[: bracket.start()]):
                return group, name[bracket.end() : -1]
        return None

    def _unknown(self, name: str, prefixes: Names) -> str:
        if selected := self._selector(name):
            return f"{shown(name)} matches no cell; the first is {shown(selected[0].names[0])}"
        if len(parts := name.replace(",", " ").split()) > 1 and all(part in self._entries for part in parts):
            return f"there is no job {shown(name)}; write a list as [{', '.join(parts[:5])}]"
        written = [each for each, entry in self._entries.items() if entry or not each.endswith("]")]
        near = (each.removeprefix(one) for one in prefixes for each in written if each.startswith(one))
        return f"there is no job {shown(name)}{suggestion(name, near)}"
