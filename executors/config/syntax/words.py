"""Splits text into a command's words. A value from `${{ }}` stays in the word that it was put in."""

import re
import shlex

from executors.config.source import limits
from executors.config.source.problems import shown
from executors.config.source.tree import Node
from executors.config.syntax.values import TEXT, Kind, any_text, each, many, text

_FLAG = r"--?[\w-]+"
_FOR_A_SHELL = re.compile(r"[|&;<>$`*]|\n(?=.*\S)")


def _is_one_value(node: Node) -> bool:
    return node.parts[::2] == ("", "")


def _split(node: Node) -> tuple[str, ...]:
    """A value that is all of the text is split as that text would be."""
    if len(any_text(node)) > limits.ONE_VALUE:
        raise node.error(f"is longer than {limits.ONE_VALUE:,} characters")
    parts = node.parts if node.parts and not _is_one_value(node) else (any_text(node),)
    # While the text is split, each value's place is held by its number between NULs, which no text has.
    held = "".join(f"\0{index}\0" if index % 2 else part for index, part in enumerate(parts))
    with node.blamed():
        words = shlex.split(held)
    return tuple(re.sub("\0([0-9]+)\0", lambda found: parts[int(found[1])], word) for word in words)


def _command(node: Node) -> tuple[str, ...]:
    words = each(node.value, any_text) if isinstance(node.value, list) else _split(node)
    if not (words and words[0]):
        raise node.error("names no command")
    return words


def _program(node: Node) -> tuple[str, ...]:
    words = each(node.value, any_text) if isinstance(node.value, list) else _split(node)
    if not (words and words[0]) or words[0].startswith("-"):
        raise node.error("has to begin with a program")
    if isinstance(node.value, str) and (found := _FOR_A_SHELL.search("".join(node.parts[::2]) or node.value)):
        raise node.error(
            f"no shell reads this, so {shown(found[0])} would be a part of an argument. "
            "If that is meant, give the words as a list; shell text goes in `run`"
        )
    return words


def _args(node: Node) -> tuple[str, ...]:
    """An item of a list is one argument. Text is split as a shell would split it."""
    if isinstance(node.value, list):
        return each(node.value, any_text)
    if _is_one_value(node) and re.search(r"""[\s'"\\]""", found := node.parts[1]):
        raise node.error(
            f"{shown(found)} may be one argument or several. For one, put it in a list, as in "
            '["${{ name }}"]; for several, use a variable that is a list, or write $name in `run`'
        )
    return _split(node)


def _options(node: Node) -> tuple[str, ...]:
    """An item of a list is one argument, unless it is a flag, a space and the flag's value."""
    found: list[str] = []

    def add(item: Node) -> None:
        is_a_flags_value = _is_one_value(item) and found and re.fullmatch(_FLAG, found[-1])
        written = item.parts[0] if item.parts and not _is_one_value(item) else any_text(item)
        found.extend(
            _split(item) if re.match(rf"{_FLAG}\s", written) and not is_a_flags_value else [any_text(item)]
        )

    if isinstance(node.value, list):
        each(node.value, add)
    else:
        text(node)
        for word in _split(node):
            # An empty value is left out, unless a flag may be waiting for it.
            found += [word] if word or (found and re.fullmatch(_FLAG, found[-1])) else []
    if found and not found[0].startswith("-"):  # the submit command would take it for the script
        raise node.error(f"{shown(found[0])} is not an option; it needs its leading - or --")
    return tuple(found)


COMMAND = Kind(_command, many(TEXT).schema)
PROGRAM = Kind(_program, many(TEXT).schema)
ARGS = Kind(_args, many(TEXT).schema)
OPTIONS = Kind(_options, many(TEXT).schema)
