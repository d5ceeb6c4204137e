"""Searches text that comes in pieces, in bounded memory. It is part of the program in `matcher.py`.

`re` searches windows that overlap. That is exact as long as no part of the pattern can repeat over a long
stretch of the text. Where one can, as `.*` in a line that never ends, an automaton searches instead.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from re import _parser  # type: ignore[attr-defined]
from typing import Any, NamedTuple

from executors.runtime.automaton import ONE_CHARACTER, Automaton, Item, NotRegular, compiled, flags_in, parsed

REACH = 500_000  # characters that a window holds on each side of the part in which a match may begin
AROUND = 100  # how much of a line is quoted on each side of a match
_REPEATS = (_parser.MAX_REPEAT, _parser.MIN_REPEAT, _parser.POSSESSIVE_REPEAT)
_LOOKS = (_parser.ASSERT, _parser.ASSERT_NOT, _parser.ATOMIC_GROUP)


class Outcome(NamedTuple):
    line: str | None = None  # in which the pattern was found
    certain: bool = True  # false if a match may be longer than a window


class Window(NamedTuple):
    text: str
    start: int  # what comes before was the last window's part
    is_last: bool

    def search(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        found = pattern.search(self.text, self.start)
        return found if found and (self.is_last or found.start() < len(self.text) - REACH) else None


def windows(pieces: Iterable[str]) -> Iterator[Window]:
    held: list[str] = []
    size = start = 0
    for piece in pieces:
        if size >= 4 * REACH and piece:
            held = ["".join(held)]
            yield Window(held[0], start, is_last=False)
            held, size, start = [held[0][-2 * REACH :]], 2 * REACH, REACH
        held.append(piece)
        size += len(piece)
    held = ["".join(held)]
    yield Window(held[0], start, is_last=True)


class _Part(NamedTuple):
    item: Item
    flags: int
    inside: tuple[Any, ...]  # the kinds of the items that hold it


def _parts(items: Iterable[Item], flags: int, inside: tuple[Any, ...] = ()) -> Iterator[_Part]:
    for item in items:
        yield _Part(item, flags, inside)
        kind, argument = item
        within = flags_in(argument, flags) if kind is _parser.SUBPATTERN else flags
        held = argument[1] if kind is _parser.BRANCH else argument if type(argument) is tuple else [argument]
        for each in held:
            if isinstance(each, _parser.SubPattern):
                yield from _parts(each, within, (*inside, kind))


class Pattern:
    def __init__(self, text: str) -> None:
        self.text = text
        self.compiled = re.compile(text, re.MULTILINE)
        self._parts = list(_parts(*parsed(text)))

    def names(self, characters: str) -> bool:
        """Whether it asks for one of these, alone or in a set."""
        wanted = [(_parser.LITERAL, ord(each)) for each in characters]
        items = [part.item for part in self._parts]
        sets = (members for kind, members in items if kind is _parser.IN)
        items += (each for members in sets if members[0][0] is not _parser.NEGATE for each in members)
        return any(item in wanted for item in items)

    def may_reach_out_of(self, window: Window) -> bool:
        """Whether there is a long stretch of characters that the pattern's repeats could take."""
        repeats, tests = self._repeats
        half = max(REACH // 4 // max(repeats, 1), 1)  # a stretch of twice this holds one whole sample
        samples = (window.text[at : at + half] for at in range(0, len(window.text) - half + 1, half))

        def is_taken(text: str) -> bool:
            return all(any(test.match(each) for test in tests) for each in set(text))

        return any(is_taken(sample[:200]) and is_taken(sample) for sample in samples)

    @cached_property
    def _repeats(self) -> tuple[int, set[re.Pattern[str]]]:
        """How many there are, and the characters in them. A back-reference may repeat any character."""
        kinds = [part.item[0] for part in self._parts]
        return sum(kind in (*_REPEATS, _parser.GROUPREF) for kind in kinds), {
            compiled([item], flags)
            for item, flags, inside in self._parts
            if item[0] in ONE_CHARACTER and (_parser.GROUPREF in kinds or set(inside) & set(_REPEATS))
        }

    @cached_property
    def looks_far(self) -> bool:
        """Whether text that lies far beyond a match can undo it."""
        repeats = (part for part in self._parts if part.item[0] in (*_REPEATS, _parser.GROUPREF))
        return any(kind in _LOOKS for part in repeats for kind in part.inside)

    @cached_property
    def automaton(self) -> Automaton | None:
        with suppress(NotRegular, RecursionError):
            return Automaton(self.text)
        return None


def search(patterns: Sequence[str], read: Callable[[], Iterable[str]]) -> dict[str, Outcome]:
    """By pattern. `read` gives the text from its start, and is called twice at most."""
    outcomes = dict.fromkeys(patterns, Outcome())
    left = [Pattern(each) for each in outcomes]
    automata: dict[str, Automaton] = {}
    for window in windows(read()) if left else ():
        for pattern in list(left):
            is_exact = not pattern.may_reach_out_of(window)
            if not is_exact and pattern.automaton:
                automata[pattern.text] = pattern.automaton
                left.remove(pattern)
            elif (outcome := _in_window(pattern, window, is_exact)) != Outcome():
                outcomes[pattern.text] = outcome
                if outcome.certain:
                    left.remove(pattern)
        if not left:
            break
    return outcomes | (_by_automata(automata, read()) if automata else {})


def _in_window(pattern: Pattern, window: Window, is_exact: bool) -> Outcome:
    is_exact = is_exact or (window.is_last and not window.start)
    if not is_exact and pattern.looks_far:
        return Outcome(certain=False)
    found = window.search(pattern.compiled)
    if found and (is_exact or window.is_last or found.end() < len(window.text) - REACH // 2):
        return Outcome(_line_at(window.text, found.start()))
    return Outcome(certain=is_exact)


def _by_automata(automata: dict[str, Automaton], pieces: Iterable[str]) -> dict[str, Outcome]:
    outcomes, before = {}, ""
    for piece in pieces:
        for pattern, automaton in list(automata.items()):
            if (end := automaton.feed(piece)) is not None:
                outcomes[pattern] = Outcome(_line_at(before + piece, max(len(before) + end - 1, 0)))
                del automata[pattern]
        if not automata:
            break
        before = (before + piece[-AROUND:])[-AROUND:]
    last = Outcome(_line_at(before, max(len(before) - 1, 0)))
    return outcomes | {pattern: last for pattern, each in automata.items() if each.matches_at_the_end()}


def _line_at(text: str, at: int) -> str:
    return text[max(at - AROUND, 0) : at].rpartition("\n")[2] + text[at : at + AROUND].partition("\n")[0]
