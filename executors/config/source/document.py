"""Turns YAML into a tree. It reads the parser's events, so that text stays as typed and limits hold."""

import re
from collections.abc import Iterator
from typing import Any

import yaml

from executors.config.source import limits
from executors.config.source.files import read_text
from executors.config.source.problems import Problems, shown, suggestion
from executors.config.source.tree import Node
from executors.model.errors import ConfigError

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_HARMLESS_TAGS = (
    None,
    *(f"tag:yaml.org,2002:{name}" for name in ("str", "int", "float", "bool", "seq", "map")),
)
_CONTROL = re.compile("[\x01-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ufffe\uffff]")
_TOO_DEEP = f"nested more than {limits.NESTING} levels deep"
_QUOTE = "put the value in single quotes, or on its own lines below `|`"
# Each hint has what the parser said, what the line looks like, and the advice. The first that fits is given.
_HINTS = (
    ("", r"^ *\t", "indent with spaces, not tabs"),
    ("", "^```", "remove the Markdown fence"),
    ("escape|hexdecimal", "", "inside double quotes a backslash must be doubled; or use single quotes"),
    ("flow", r"\$\{\{|\w\[", "inside [...] or {...}, put quotes round a value that holds ${{ }} or [ ]"),
    ("quoted scalar", "", "a quote is not closed"),
    ("", r"""^[^:]*:\s+([\[{*&%@`"']|.*:(\s|$))""", _QUOTE),
    ("flow", "", "a bracket is not closed, or a comma is missing"),
    ("", r"^\s*[\w-]+:\S", "put a space after the colon"),
    ("block|mapping values|simple key", "", "check the indentation, and that each key ends with `: `"),
)


def read(path: str, problems: Problems) -> Node:
    """Raises OSError, or ConfigError for a mistake that hides the rest; others go into `problems`."""
    return parse(path, read_text(path), problems)


def parse(path: str, text: str, problems: Problems) -> Node:
    if found := _CONTROL.search(text):
        line = text.count("\n", 0, found.start()) + 1
        raise ConfigError(f"{path}:{line}: holds the control character {found[0]!r}, which YAML forbids")
    try:
        return _Reader(path, yaml.parse(text, _LOADER), problems).root()
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(path, text, error) from None
    except ConfigError:
        raise
    except (yaml.YAMLError, ValueError, OverflowError) as error:  # the pure parser, on an escape too large
        raise ConfigError(f"{path}:1: not valid YAML: {error}") from None


def _syntax_error(path: str, text: str, error: yaml.MarkedYAMLError) -> ConfigError:
    lines = text.rstrip("\n").split("\n")
    said = " ".join(filter(None, (error.problem, error.context)))
    unclosed = error.context_mark and re.search("quoted scalar|simple key", said)
    mark = error.context_mark if unclosed and "escape" not in said else error.problem_mark
    number = min(mark.line + 1 if mark else 1, len(lines))
    if "flow" in said and error.context_mark and error.context_mark.line + 1 < number:
        said += f" that begins on line {error.context_mark.line + 1}"
    if "nesting" in said:
        return ConfigError(f"{path}:{number}: {_TOO_DEEP}")
    # A no-break space is text to YAML, and often upsets only a later line.
    for index, line in enumerate(lines[: number + 1], 1):
        if re.match(r" *(-|[\w-]+:)?\xa0", line):
            return ConfigError(f"{path}:{index}: not valid YAML: a no-break space stands for a plain one")
    line = lines[number - 1][:500]
    hints = (hint for message, looks, hint in _HINTS if re.search(message, said) and re.search(looks, line))
    return ConfigError("; ".join(filter(None, (f"{path}:{number}: not valid YAML: {said}", next(hints, "")))))


class _Reader:
    def __init__(self, path: str, events: Iterator[Any], problems: Problems) -> None:
        self._path = path
        self._events = events
        self._problems = problems
        self._anchors: dict[str, tuple[Node, int] | None] = {}  # each with its size; None until it has ended
        self._size = 0  # of all that was read, with aliases expanded
        self._aliased = 0

    def root(self) -> Node:
        starts = (event for event in self._events if isinstance(event, yaml.NodeEvent))
        documents = (node for event in starts if (node := self._node(event, "", 0)).value)
        root = next(documents, Node({}, self._path, 1))
        if second := next(documents, None):
            raise second.error_here("a second YAML document begins here; remove the `---` above it")
        return root

    def _node(self, event: Any, key: str, depth: int, line: int = 0) -> Node:
        """Reads the value that begins with this event. A mapping's value is placed on its key's `line`."""
        is_text = type(event) is yaml.ScalarEvent
        bare = is_text and not event.style and event.tag is None
        node = Node(event.value if is_text else "", self._path, line or event.start_mark.line + 1, key, bare)
        if type(event) is yaml.AliasEvent:
            return self._alias(str(event.anchor), node)
        if event.tag not in _HARMLESS_TAGS:
            self._problems.add(node.error(f"YAML takes {shown(event.tag)} for a tag and drops it; {_QUOTE}"))
        if "\0" in node.value:
            raise node.error("holds a NUL character")
        start = self._size
        self._size += 1 + len(node.value) // 100
        if event.anchor:
            self._anchors[event.anchor] = None
        if not is_text and depth >= limits.NESTING:
            raise node.error_here(_TOO_DEEP)
        if type(event) is yaml.SequenceStartEvent:
            node = node.holding(list(self._items(key, depth + 1)))
        elif not is_text:
            node = node.holding(self._mapping(key, depth + 1))
        if event.anchor:
            self._anchors[event.anchor] = node, self._size - start
        return node

    def _items(self, key: str, depth: int) -> Iterator[Node]:
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield self._node(event, key, depth)

    def _mapping(self, own_key: str, depth: int) -> dict[str, Node]:
        """Its own keys win over those that it merges with `<<`, and an earlier merge wins over a later."""
        items: dict[str, Node] = {}
        merged: dict[str, Node] = {}
        for key in self._items(own_key, depth):
            if not isinstance(name := key.value, str):
                raise key.error(f"a list or a mapping stands where a key should be; if it is text, {_QUOTE}")
            node = self._node(next(self._events), name, depth, key.line)
            if name == "<<" and key.bare:
                self._merge(node, merged)
            elif name in items:
                cause = f"{shown(name)} is given twice; the first is on line {items[name].line}"
                self._problems.add(key.error_here(cause))
            else:
                items[name] = node
        return merged | items

    def _merge(self, node: Node, merged: dict[str, Node]) -> None:
        for each in node.value if isinstance(node.value, list) else [node]:
            if isinstance(each.value, dict):
                merged |= {name: item for name, item in each.value.items() if name not in merged}
            else:
                self._problems.add(node.error("only mappings can be merged, as in `<<: *name`"))

    def _alias(self, anchor: str, here: Node) -> Node:
        if anchor not in self._anchors:
            hint = suggestion(anchor, self._anchors) or "; if it is meant as text, put it in quotes"
            raise here.error(f"there is no anchor {shown(anchor)} above this line{hint}")
        if (found := self._anchors[anchor]) is None:
            raise here.error(f"*{anchor} is used inside its own anchor")
        node, size = found
        self._size += size
        self._aliased += size
        if self._aliased > limits.ALIASED_VALUES:
            raise here.error_here(f"aliases expand to more than {limits.ALIASED_VALUES:,} values")
        return here._replace(value=node.value, bare=node.bare)
