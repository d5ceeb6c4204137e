"""Fills in `${{ name }}`, `${{ vars.NAME }}` and `${{ env.NAME }}`."""

import os
import re
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

from executors.config.source import limits
from executors.config.source.problems import shown, suggestion
from executors.config.source.tree import Node
from executors.config.syntax.values import ENV, IDENTIFIER, Kind, items, mapping
from executors.model import references
from executors.model.errors import ConfigError

ENV_PREFIX, VARS_PREFIX = "env.", "vars."
Given = Mapping[str, Any]  # a cell's matrix values by name, and `vars` by names such as `vars.big`
_PLACEHOLDER = re.compile(r"\$\{\{\s*((?:env\.|vars\.)?" + IDENTIFIER + r")\s*\}\}")
_PLACEHOLDER_IN_DATA = re.compile(r"\$\{\{\s*((?:env|vars)\." + IDENTIFIER + r")\s*\}\}")


class Template:
    """A value that can be read only once a job's variables are known, and is read only if it is used."""

    __slots__ = ("_fixed", "_kind", "_made", "_read", "names", "node")

    def __init__(self, node: Node, kind: Kind, names: tuple[str, ...]) -> None:
        self.node = node
        self.names = names
        self._kind = kind
        self._read: dict[tuple[Any, ...], Any] = {}
        self._made = 0
        self._fixed: tuple[tuple[str, str], ...] = ()

    def value(self, variables: Given, by_reference: bool = False) -> Any:
        """In `env`, and if `by_reference`, the result refers to an environment variable without its value."""
        by_reference = by_reference or self._kind is ENV
        try:
            given = tuple([_look_up(name, variables, by_reference) for name in self.names])
        except KeyError:
            raise ConfigError(islice(_unknown_names(self.node, variables), limits.PROBLEMS)) from None
        if given not in self._read:
            value = self._kind.read(self._fill(self.node, dict(zip(self.names, given, strict=True))))
            self._read[given] = self._with_fixed(value) if self._kind is ENV else value
        return self._read[given]

    def _with_fixed(self, pairs: tuple[tuple[str, str], ...]) -> tuple[tuple[str, str], ...]:
        """After the first time, only those variables of an `env` that hold `${{ }}` are read again."""
        if self._fixed:
            own = dict(pairs)
            return tuple([(pair[0], own[pair[0]]) if pair[0] in own else pair for pair in self._fixed])
        self._fixed = pairs
        varying = {name: item for name, item in mapping(self.node).items() if any(_texts(item))}
        self.node = self.node.holding(varying)
        return pairs

    def _fill(self, node: Node, given: Given) -> Node:
        if isinstance(node.value, list):
            made: list[Node] = []
            for item in node.value:  # A variable that holds a list gives a list its items.
                new = self._fill(item, given)
                made += items(new) if isinstance(item.value, str) else [new]
            return node.holding(made)
        if isinstance(node.value, dict):
            return node.holding({key: self._fill(item, given) for key, item in node.value.items()})
        if "${{" not in node.value:
            return node
        parts = _placeholder(node).split(node.value)
        lists = [name for name in parts[1::2] if isinstance(given[name], tuple)]
        if lists and parts != ["", lists[0], ""]:
            raise node.error(f"{lists[0]} is a list, so it cannot be part of a longer text")
        parts[1::2] = [given[name] for name in parts[1::2]]
        self._made += sum(len(part) + 1 for part in parts[1]) if lists else sum(map(len, parts))
        if self._made > limits.MADE_TEXT:
            raise node.error(f"${{{{ }}}} expands to more than {limits.MADE_TEXT:,} characters")
        if lists:
            return node.holding([node.holding(text)._replace(parts=("", text, "")) for text in parts[1]])
        return Node("".join(parts), node.file, node.line, node.key, parts=tuple(parts))


def _unknown_names(root: Node, variables: Given) -> Iterator[str]:
    for node, text in _texts(root):
        for name in dict.fromkeys(_placeholder(node).findall(text)):
            try:
                _look_up(name, variables)
            except KeyError as error:
                yield str(node.error(_why_unknown(error.args[0], variables)))


def _look_up(name: str, variables: Given, by_reference: bool = False) -> Any:
    """Raises KeyError with the name that is unknown."""
    if name.startswith(ENV_PREFIX) and (short := name.removeprefix(ENV_PREFIX)) in os.environ:
        return references.to(short) if by_reference else os.environ[short]
    found = variables[name]
    if type(found) is Template:
        return found.value(variables, by_reference)
    if not name.startswith(VARS_PREFIX):
        return found

    # The `vars` that a generated job file gets from the journal hold references.
    def looked_up(text: str) -> str:
        needed = references.names([text])
        values = {each: _look_up(ENV_PREFIX + each, variables, by_reference) for each in needed}
        return references.resolved(text, values)

    return looked_up(found) if isinstance(found, str) else tuple(map(looked_up, found))


def _why_unknown(name: str, variables: Given) -> str:
    if name.startswith(ENV_PREFIX):
        return f"the environment variable {name.removeprefix(ENV_PREFIX)} is not set"
    defined = [each.removeprefix(VARS_PREFIX) for each in variables if each.startswith(VARS_PREFIX)]
    if name.startswith(VARS_PREFIX):
        name = name.removeprefix(VARS_PREFIX)
        hint = suggestion(name, defined, "there are") or f"; set it under `vars`, or with --var {name}=VALUE"
        return f"there is no variable {shown(name)} in `vars`{hint}"
    if name in defined:
        hint = f"; for the one in `vars`, write ${{{{ vars.{name} }}}}"
    else:
        hint = suggestion(name, [each for each in variables if "." not in each], "it has")
        hint = hint or f"; for an environment variable, write ${{{{ env.{name} }}}}"
    return f"{shown(name)} is not in the job's matrix{hint}"


def read(node: Node, kind: Kind) -> Any:
    """Returns the node's value or, if it holds `${{ }}`, a Template."""
    if isinstance(node.value, str) and "${{" not in node.value:
        return kind.read(node)
    names: dict[str, None] = {}
    for each, text in _texts(node):
        found = _placeholder(each).findall(text)
        if len(found) != text.count("${{") and not each.is_data:
            rest = _PLACEHOLDER.sub("", text)
            wrong = "".join(rest[rest.find("${{") :].partition("}}")[:2])
            right = "${{ name }}, ${{ vars.NAME }} or ${{ env.NAME }}"
            raise each.error(f"{shown(wrong)} is not understood; write {right}")
        names.update(dict.fromkeys(found))
    return Template(node, kind, tuple(names)) if names else kind.read(node)


def filled(value: Any, variables: Given) -> Any:
    return value.value(variables) if type(value) is Template else value


def names_in(value: Any) -> tuple[str, ...]:
    return value.names if type(value) is Template else ()


def as_data(node: Node) -> Node:
    """Marks a program's own text, in which `${{ x }}` may stand for itself."""
    if isinstance(node.value, list):
        return node.holding(list(map(as_data, node.value)))
    if isinstance(node.value, dict):
        return node.holding({key: as_data(item) for key, item in node.value.items()})
    return node._replace(is_data=True)


def variables_in(node: Node) -> Iterator[str]:
    """Yields names such as `vars.big` from all of a file, even from keys that do not count here."""
    texts = (text for each, text in _texts(node) if each.key not in ("run", "setup"))
    return (name for text in texts for name in _PLACEHOLDER.findall(text) if name.startswith(VARS_PREFIX))


def _placeholder(node: Node) -> re.Pattern[str]:
    return _PLACEHOLDER_IN_DATA if node.is_data else _PLACEHOLDER


def _texts(node: Node) -> Iterator[tuple[Node, str]]:
    if isinstance(node.value, str):
        if "${{" in node.value:
            yield node, node.value
    else:
        for item in node.value if isinstance(node.value, list) else node.value.values():
            yield from _texts(item)
