"""Defines the plain kinds of value. Each reads a node, and describes itself as JSON Schema."""

import math
import os
import re
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

from executors.config.source import limits
from executors.config.source.problems import Problems, shown
from executors.config.source.tree import Node
from executors.config.syntax.units import parse_duration, parse_memory
from executors.model import hostlist

Schema = dict[str, Any]
SCALAR: Schema = {"type": ["string", "number", "boolean"]}
IDENTIFIER = r"[A-Za-z_][A-Za-z0-9_]*"
_TEMPLATE: Schema = {"type": "string", "pattern": r"\$\{\{"}
_TRUTH = dict.fromkeys(("true", "yes", "on", "1"), True) | dict.fromkeys(("false", "no", "off", "0"), False)
_READ_ONLY = ("UID", "EUID", "PPID", "SHELLOPTS", "BASHOPTS", "BASH_VERSINFO")


class Kind(NamedTuple):
    read: Callable[[Node], Any]
    schema: Schema

    def then(self, parse: Callable[[Any], Any], schema: Schema | None = None) -> "Kind":
        """Returns a kind whose values also go through `parse`, which refuses one by raising ValueError."""

        def read(node: Node) -> Any:
            value = self.read(node)
            with node.blamed():
                return parse(value)

        return Kind(read, schema or self.schema)


def any_text(node: Node) -> str:
    if not isinstance(node.value, str):
        found, sign = ("a list", "[") if isinstance(node.value, list) else ("a mapping", "{")
        raise node.error(f"expected one value, found {found}; text that begins with {sign} needs quotes")
    return node.value


def text(node: Node) -> str:
    if not (found := any_text(node)).strip():
        raise node.error("has no value")
    return found


def shell_text(node: Node) -> str:
    if isinstance(node.value, list):
        raise node.error("expected text, found a list; put the commands on their own lines below `|`")
    return text(node)


def word(node: Node) -> str:
    found = text(node).strip()
    if "\n" in found:
        raise node.error(f"{shown(found)} must be on one line")
    return found


def mapping(node: Node, example: str = "key: value") -> dict[str, Node]:
    if isinstance(node.value, dict):
        return node.value
    found = "a list" if isinstance(node.value, list) else shown(node.value) if node.value else "nothing"
    raise node.error(f"expected a mapping such as `{example}`, found {found}")


def items(node: Node) -> list[Node]:
    """One value stands for a list of one."""
    return node.value if isinstance(node.value, list) else [node]


def each(nodes: list[Node], read: Callable[[Node], Any]) -> tuple[Any, ...]:
    found, problems = [], Problems()
    for node in nodes:
        with problems:
            found.append(read(node))
    problems.check()
    return tuple(found)


def variable(name: str, node: Node) -> str:
    if not (name.isascii() and name.isidentifier()):
        rule = "use letters, digits and _, and no digit first"
        raise node.error_here(f"{shown(name)} cannot be the name of a shell variable; {rule}")
    if name in _READ_ONLY:
        raise node.error_here(f"bash keeps {name} read-only; choose another name")
    return name


def many(kind: Kind, *, empty: bool = True) -> Kind:
    def read(node: Node) -> tuple[Any, ...]:
        if not empty and node.value == []:
            raise node.error("the list is empty")
        return each(items(node), kind.read)

    return Kind(read, {"anyOf": [kind.schema, {"type": "array", "items": kind.schema}]})


def by_name(schema: Schema, name: str = IDENTIFIER) -> Schema:
    """Describes a mapping whose keys the user chooses."""
    return {"type": "object", "propertyNames": {"pattern": f"^{name}$"}, "additionalProperties": schema}


def or_none(kind: Kind) -> Kind:
    """`none` lifts what a lower level sets."""

    def read(node: Node) -> Any:
        lifted = isinstance(node.value, str) and node.value.lower() in ("none", "off", "no", "false")
        return None if lifted else kind.read(node)

    return Kind(read, {"anyOf": [kind.schema, {"enum": ["none", False]}]})


def whole(least: int, most: int = 10**9) -> Kind:
    def read(node: Node) -> int:
        found = word(node)
        if not re.fullmatch(r"[+-]?[0-9]{1,20}(_[0-9]{3}){0,5}", found):
            raise node.error(f"{shown(found)} is not a whole number")
        if not least <= (number := int(found)) <= most:
            raise node.error(f"must be at least {least}" if number < least else f"must be at most {most:,}")
        return number

    number = {"type": "integer", "minimum": least, "maximum": most}
    return Kind(read, {"anyOf": [number, {"type": "string", "pattern": r"^[0-9]+$|\$\{\{"}]})


def duration(*, bare_seconds: bool = True, zero: bool = False) -> Kind:
    def parse(found: str) -> float:
        if not ((seconds := parse_duration(found, bare_seconds=bare_seconds)) or zero):
            raise ValueError("must be more than 0")
        return float(seconds)

    return TEXT.then(parse, {"type": ["string", "number"] if bare_seconds else "string"})


def choice(*names: str) -> Kind:
    def parse(found: str) -> str:
        if found.lower() not in names:
            raise ValueError(f"{shown(found)} is not one of {', '.join(names)}")
        return found.lower()

    return WORD.then(parse, {"anyOf": [{"enum": list(names)}, _TEMPLATE]})


def _flag(node: Node) -> bool:
    if (found := word(node)).lower() not in _TRUTH:
        raise node.error(f"{shown(found)} is neither true nor false")
    return _TRUTH[found.lower()]


def _pattern(node: Node) -> str:
    if not (found := any_text(node)):
        raise node.error("has no value")
    if len(found) > limits.ONE_VALUE:
        raise node.error(f"is longer than {limits.ONE_VALUE:,} characters")
    try:
        with warnings.catch_warnings(action="error", category=FutureWarning):
            re.compile(found)
    except FutureWarning as error:
        advice = r"write \d for [[:digit:]]; in a set, `[`, `--`, `&&`, `~~` and `||` need a backslash"
        raise node.error(f"{shown(found)} is ambiguous ({error}): {advice}") from None
    except (re.error, OverflowError, RecursionError, ValueError) as error:
        raise node.error(f"{shown(found)} is not a regular expression: {error}") from None
    return found


def _env(node: Node) -> tuple[tuple[str, str], ...]:
    def pair(value: Node) -> tuple[str, str]:
        return variable(value.key, value), any_text(value)

    return each(list(mapping(node, "NAME: value").values()), pair)


def _variable_glob(node: Node) -> str:
    if not re.fullmatch(r"[A-Za-z0-9_*?!\[\]-]+", found := word(node)):
        raise node.error(f"{shown(found)} is not a variable's name or a glob; write a list: [HOME, 'OMP_*']")
    return found


def _hosts(node: Node) -> tuple[str, ...]:
    written = ",".join(each(items(node), word))
    count = 0
    for item in re.findall(r"(?:[^,\s\[\]]|\[[^\[\]]*\])+", written):
        count += math.prod(map(_group_size, re.findall(r"\[([^\[\]]*)\]", item)))
        if count > limits.HOSTS:
            raise node.error(f"{shown(item)} stands for too many nodes")
    return hostlist.expand(written)


def _each_node(node: Node) -> bool | tuple[str, ...]:
    if isinstance(node.value, str) and (found := word(node).lower()) in (*_TRUTH, "none"):
        return _TRUTH.get(found, False)
    if isinstance(node.value, dict) or not (hosts := _hosts(node)):
        raise node.error("expected true, false, or a host list such as nid[001-064]")
    for host in hosts:
        if not re.fullmatch(r"\w[\w.-]*", host, re.ASCII):
            raise node.error(f"{shown(host)} is not a node's name; write a host list such as nid[001-064]")
    for written in map(word, items(node)):
        groups = re.findall(r"\[([^\[\]]*)\]", written)
        pieces = [piece for group in groups for piece in group.split(",")]
        is_balanced = written.count("[") == written.count("]") == len(groups)
        if not (is_balanced and all(re.fullmatch(r"\d+(-\d+)?", p) and _group_size(p) for p in pieces)):
            raise node.error(f"{shown(written)} is not a host list, such as nid[001-064,100]")
    return hosts


def _group_size(group: str) -> int:
    spans = (re.fullmatch(r"([0-9]{1,9})-([0-9]{1,9})", piece) for piece in group.split(","))
    return sum(max(int(span[2]) - int(span[1]) + 1, 0) if span else 1 for span in spans)


def _local_path(node: Node) -> str:
    """The path starts from the folder of the file that names it."""
    return os.path.abspath(os.path.join(os.path.dirname(node.file), os.path.expanduser(word(node))))


TEXT = Kind(text, SCALAR)
SHELL_TEXT = Kind(shell_text, SCALAR)
WORD = Kind(word, SCALAR)
PATH = Kind(text, {"type": "string"})
LOCAL_PATH = Kind(_local_path, {"type": "string"})
FLAG = Kind(_flag, {"anyOf": [{"type": "boolean"}, {"enum": ["yes", "no", "on", "off"]}, _TEMPLATE]})
MEMORY = TEXT.then(parse_memory, {"type": "string"})
PATTERN = Kind(_pattern, SCALAR)
HOSTS = Kind(_hosts, many(WORD).schema)
EACH_NODE = Kind(_each_node, HOSTS.schema)
VARIABLE_GLOB = Kind(_variable_glob, {"type": "string"})
ENV = Kind(_env, by_name({"type": ["string", "number", "boolean", "null"]}))
