"""Holds input as a tree of text that knows where it was written. Only a value's key gives it a type."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from datetime import timedelta
from itertools import islice
from typing import NamedTuple

from executors.config.source import limits
from executors.model.errors import ConfigError


class Node(NamedTuple):
    value: "str | list[Node] | dict[str, Node]"
    file: str  # empty for an option
    line: int
    key: str = ""  # the key that this value, or its list, belongs to
    bare: bool = False  # text without quotes, where `null` means no value
    is_data: bool = False  # only `${{ vars.NAME }}` and `${{ env.NAME }}` have a meaning in it
    parts: tuple[str, ...] = ()  # once `${{ }}` is filled in: what was written and the values, in turn

    def error(self, cause: str) -> ConfigError:
        """Returns an error in this value, which names its key."""
        return self.error_here(f"{self.key[:80]}: {cause}" if self.key else cause)

    def error_here(self, cause: str) -> ConfigError:
        return ConfigError(f"{self.file}:{self.line}: {cause}" if self.file else cause)

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Turns a ValueError in the block into an error in this value."""
        try:
            yield
        except ValueError as error:
            raise self.error(str(error)) from None

    def holding(self, value: "str | list[Node] | dict[str, Node]") -> "Node":
        return Node(value, self.file, self.line, self.key)


def from_python(value: object, file: str, line: int, key: str = "", depth: int = 0) -> Node:
    """Turns Python values into the text that a file would hold. In a dict, None is a key that is not set."""
    here = Node("", file, line, key)
    if depth > limits.NESTING:
        raise here.error(f"nested more than {limits.NESTING} levels deep")
    if isinstance(value, Mapping):
        given = {_text(name, here): each for name, each in value.items() if each is not None}
        return here.holding(
            {name: from_python(each, file, line, name, depth + 1) for name, each in given.items()}
        )
    if isinstance(value, Iterable) and not isinstance(value, str | bytes):
        items = list(islice(value, limits.JOBS + 1))
        if len(items) > limits.JOBS:
            raise here.error(f"more than {limits.JOBS:,} values")
        if isinstance(value, set | frozenset):
            items.sort(key=str)
        return here.holding([from_python(each, file, line, key, depth + 1) for each in items])
    return here.holding(_text(value, here))


def _text(value: object, here: Node) -> str:
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, timedelta):
        return f"{value.total_seconds():f}".rstrip("0").rstrip(".") + "s"
    if isinstance(value, str | bytes | os.PathLike):
        text = str.__str__(os.fsdecode(value))  # an enum's value, not its name
        if "\0" in text:
            raise here.error("holds a NUL character")
        try:
            text.encode(errors="surrogateescape")
        except UnicodeEncodeError:
            raise here.error("holds half of a surrogate pair, which is not text") from None
        return text
    if hasattr(value, "__float__"):
        return str(value)
    found = "None" if value is None else f"a {type(value).__name__}"
    raise here.error(f"{found} cannot be used here; give text, a number, a list or a dict")
