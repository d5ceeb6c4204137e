"""Translates CMake's regular expressions into Python's and those of POSIX. All three work on bytes."""

import re
from collections.abc import Iterator
from functools import lru_cache

MOST_GROUPS = 31

# A token is an operator, or the bytes that one position may hold.
_Token = str | frozenset[int]
_ANY = frozenset(range(1, 256))
_FOR_PYTHON = {"^": rb"\A", "$": rb"\Z", "(": b"(?:"}


def mistake(pattern: str, most_groups: int = MOST_GROUPS) -> str | None:
    """Returns why CMake cannot compile the pattern. It then never matches."""
    try:
        tokens = list(_tokens(pattern))
        _check(tokens)
    except ValueError as error:
        return str(error)
    return f"it has more than {most_groups} groups" if tokens.count("(") > most_groups else None


@lru_cache(maxsize=1024)
def for_python(pattern: str) -> bytes:
    """Takes a pattern with no mistake. The result needs no flags."""
    return b"".join(
        _FOR_PYTHON.get(each, each.encode()) if isinstance(each, str) else _python_set(each)
        for each in _without_optional_anchors(pattern)
    )


def for_posix(pattern: str) -> bytes:
    """Takes a pattern with no mistake. The result is an extended expression for the C locale."""
    return b"".join(
        each.encode() if isinstance(each, str) else _posix_set(each)
        for each in _without_optional_anchors(pattern)
    )


def escaped(text: str) -> str:
    """Returns a pattern that matches this text."""
    return re.sub(r"[\^$.\[\]*+?|()\\]", r"\\\g<0>", text)


def _tokens(pattern: str) -> Iterator[_Token]:
    rest = pattern.encode(errors="surrogateescape")
    for found in re.finditer(rb"(?s)\[(\^?+)(\]?+[^]]*+)\]|\\.|.", rest):
        text = found[0]
        if found[2] is not None:
            members = _members(found[2])
            yield _ANY - members if found[1] else members
        elif text == b"[":
            raise ValueError("a [ is not closed")
        elif text == b"\\":
            raise ValueError("it ends in a backslash")
        elif text in b"^$*+?|()":
            yield text.decode()
        else:
            yield _ANY if text == b"." else frozenset(text[-1:])


def _without_optional_anchors(pattern: str) -> list[_Token]:
    """`^?` and `$?` say nothing, and the other dialects refuse them."""
    tokens: list[_Token] = []
    for token in _tokens(pattern):
        if token == "?" and tokens[-1] in ("^", "$"):
            tokens.pop()
        else:
            tokens.append(token)
    return tokens


def _members(inside: bytes) -> frozenset[int]:
    """A range begins after the byte before its dash, even if that byte ended another range."""
    members, index = set[int](), 0
    while index < len(inside):
        if inside[index] == ord("-") and 0 < index < len(inside) - 1:
            if inside[index - 1] > inside[index + 1]:
                raise ValueError("a range in [] runs backwards")
            members.update(range(inside[index - 1], inside[index + 1] + 1))
            index += 2
        else:
            members.add(inside[index])
            index += 1
    return frozenset(members)


def _check(tokens: list[_Token]) -> None:
    # For each open group, a list for each of its branches: whether each piece takes at least one byte.
    groups: list[list[list[bool]]] = [[[]]]
    previous: _Token = "("
    for token in tokens:
        if token == "(":
            groups.append([[]])
        elif token == ")":
            if len(groups) == 1:
                raise ValueError("a ) has no (")
            closed = groups.pop()
            groups[-1][-1].append(all(map(any, closed)))
        elif token == "|":
            groups[-1].append([])
        elif token in ("*", "+", "?"):
            if previous in ("(", "|", "*", "+", "?"):
                raise ValueError(f"a {token} has nothing to repeat")
            if token != "?" and not groups[-1][-1][-1]:
                raise ValueError(f"a {token} repeats what can be empty")
            groups[-1][-1][-1] = token == "+"
        else:
            groups[-1][-1].append(not isinstance(token, str))
        previous = token
    if len(groups) > 1:
        raise ValueError("a ( is not closed")


def _python_set(members: frozenset[int]) -> bytes:
    if len(members) == 1:
        return re.escape(bytes(members))
    if len(members) > 128:
        return b"[^\\x00%s]" % re.escape(bytes(sorted(_ANY - members)))
    return b"[%s]" % re.escape(bytes(sorted(members))) if members else b"(?:(?!))"


def _posix_set(members: frozenset[int]) -> bytes:
    def listed(some: frozenset[int]) -> bytes:
        return b"".join(b"[.%c.]" % each if each in b"[]^-" else b"%c" % each for each in sorted(some))

    if members == _ANY:
        return b"."
    return b"[^%s]" % listed(_ANY - members) if len(members) > 128 else b"[%s]" % listed(members)
