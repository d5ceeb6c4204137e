"""Takes the figures for a job's `metrics` from a log. It is part of the program in `matcher.py`."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from re import _compiler, _parser  # type: ignore[attr-defined]
from typing import Any

from executors.model.numbers import read_number
from executors.runtime.log_text import PIECE, Log, as_shown, spans_from_the_end
from executors.runtime.windows import AROUND, REACH, windows

# A comma is taken for part of a number only before any point; `1.5,2.5` is a list.
_NUMBER = re.compile(
    r"(?:(?<![\w)-])[+-])?(?:[0-9]+(?:,[0-9]+)*(?:\.[0-9]+|\.(?=[edqEDQ]))?|(?<![\w.])\.[0-9]+)"
    r"(?:[edqEDQ][+-]?[0-9]+)?"
)
# This is how programs print a result that is no finite number. The `inf` of `L-inf` or `inf norm` is a label.
_NOT_FINITE = (
    r"(?i: {0,40}(?<![\w.])(?<!\w-)[+-]?"
    r"(?:[qs]?nan[qs]?(?:\(\w*\))?|inf(?:inity)?(?![ -]norm|\)? *[:=])|1\.#[a-z]+0*|∞))"
)
_ASSERTIONS = (_parser.AT, _parser.ASSERT, _parser.ASSERT_NOT)


def take_each(wanted: Sequence[Sequence[str]], log: Log) -> list[str | None]:
    """Gives the figure for each pair of a pattern and a `take`, or None if the pattern matches no line."""
    lasts = iter(last_of_each([pattern for pattern, take in wanted if take == "last"], log))
    return [next(lasts) if take == "last" else _taken(pattern, take, log) for pattern, take in wanted]


def last_of_each(patterns: list[str], log: Log) -> list[str | None]:
    """Gives each pattern's group in the last line that it matches, or its whole match if it has no group.

    It reads from the end, since results are mostly printed last.
    """
    left = {each: _compiled(each) for each in patterns}
    figures: dict[str, str] = {}
    for start, end in spans_from_the_end(log) if left else ():
        for window in windows(as_shown(log, start, end)):
            is_short = end - start <= PIECE
            lines = window.text.splitlines()[::-1] if is_short else []
            line = window._replace(text=window.text.removesuffix("\n"))
            for name, pattern in list(left.items()):
                found = (
                    next(filter(None, map(pattern.search, lines)), None) if is_short else line.search(pattern)
                )
                if found:
                    figures[name] = _whole_number(found)
                    del left[name]
            if not left:
                return list(map(figures.get, patterns))
    return list(map(figures.get, patterns))


def _taken(pattern: str, take: str, log: Log) -> str | None:
    """The first match that is no finite number is the result, so that no other can hide it."""
    count, total, least, most = 0, 0.0, float("inf"), float("-inf")
    for text in map(_whole_number, _matches(_compiled(pattern), log)):
        if take == "first":
            return text
        try:
            value = read_number(text)
        except ValueError:
            return text
        count, total, least, most = count + 1, total + value, min(least, value), max(most, value)
    return repr({"min": least, "max": most, "sum": total, "mean": total / count}[take]) if count else None


def _matches(pattern: re.Pattern[str], log: Log) -> Iterator[re.Match[str]]:
    """Yields every match in every line, from the start."""
    for start, end in reversed(list(spans_from_the_end(log))):
        if end - start <= PIECE:
            for line in "".join(as_shown(log, start, end)).splitlines():
                yield from pattern.finditer(line)
            continue
        overlap = 0  # So much of the last match lies in this window's part of the line.
        for text, first, is_last in windows(as_shown(log, start, end)):
            limit, at, overlap = len(text) - REACH * (not is_last), first + overlap, 0
            for found in pattern.finditer(text.removesuffix("\n"), at):
                if found.start() >= limit:
                    break
                overlap = max(found.end() - limit, 0)
                yield found


@lru_cache(maxsize=256)
def _compiled(pattern: str) -> re.Pattern[str]:
    """Lets the number's place also hold a NaN or an infinity, whose line a pattern of digits would skip."""
    tree = _parser.parse(pattern)
    if found := _group(tree):
        place, following = found
    else:  # The number is all of the match.
        place, following = tree, None
    taking = [at for at, (kind, _) in enumerate(place.data) if kind not in _ASSERTIONS] or [0]
    middle = slice(taking[0], taking[-1] + 1)
    # A unit may follow without a space, as in `nanms`, if the pattern spells it out.
    other = _parser.parse(_NOT_FINITE + ("" if following is _parser.LITERAL else r"(?!\w)"))
    place.data[middle] = [(_parser.BRANCH, (None, [other, place[middle]]))]
    _forget_widths(tree)
    try:
        compiled: re.Pattern[str] = _compiler.compile(tree)
    except re.error:  # The group is in a lookbehind, whose width is fixed.
        return re.compile(pattern)
    return compiled


def _inside(argument: Any) -> Iterator[Any]:
    """Yields the parsed patterns in one item's argument."""
    if isinstance(argument, _parser.SubPattern):
        yield argument
    elif isinstance(argument, tuple | list):
        for each in argument:
            yield from _inside(each)


def _group(tree: Any) -> tuple[Any, Any] | None:
    """Gives what the pattern's group holds, and the kind of the item that follows the group."""
    for (kind, argument), (following, _) in zip(tree.data, [*tree.data[1:], (None, None)], strict=False):
        if kind is _parser.SUBPATTERN and argument[0] == 1:
            return argument[3], following
        if found := next(filter(None, map(_group, _inside(argument))), None):
            return found
    return None


def _forget_widths(tree: Any) -> None:
    """`re` passes over a line that is shorter than the least width which the parser has noted."""
    tree.width = None
    for each in _inside(tree.data):
        _forget_widths(each)


def _whole_number(found: re.Match[str]) -> str:
    """Widens the group to a number in which it begins or ends: it is not 1.5 for 1.5e+09, nor 5 for -5.

    What the pattern spells out beside the group, such as a comma between two fields, stays out.
    """
    group = min(found.re.groups, 1)
    start, end = span = found.span(group)
    if start == end:
        return ""

    def matches_without(first: int, last: int) -> bool:
        masked = found.string[:first] + "\0" * (last - first) + found.string[last:]
        again = found.re.match(masked, found.start(), found.endpos)
        return bool(again and again.span(group) == span)

    for number in _NUMBER.finditer(found.string, max(start - AROUND, 0), end + AROUND):
        if number.start() < start < number.end() and (
            start == found.start() or matches_without(number.start(), start)
        ):
            start = number.start()
        if number.start() < end < number.end() and (end == found.end() or matches_without(end, number.end())):
            end = number.end()
    return found.string[start:end].strip()[: 2 * AROUND]
