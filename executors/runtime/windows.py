"""Searches text that comes in pieces, in bounded memory. It is part of the program in `matcher.py`.

`re` searches windows that overlap. That is exact as long as no part of the pattern can repeat over a long
stretch of the text. Where one can, as `.*` in a line that never ends, an automaton searches instead.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from re import _parser  # type: ignore[attr-defined]
from typing import NamedTuple

from executors.runtime.automaton import Automaton, compiled, fits_an_automaton, parse, walk

REACH = 500_000  # A window has so many characters on each side of the part in which a match may begin.
AROUND = 100  # So much of a line is quoted on each side of a match.
_REPEATS = (_parser.MAX_REPEAT, _parser.POSSESSIVE_REPEAT, _parser.GROUPREF)
_LOOKS = (_parser.ASSERT, _parser.ASSERT_NOT, _parser.ATOMIC_GROUP)


class Outcome(NamedTuple):
    line: str | None = None  # The pattern was found in this line.
    certain: bool = True  # This is false if a match may be longer than a window.


class Window(NamedTuple):
    text: str
    start: int  # What comes before this was the last window's part.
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


class Pattern:
    def __init__(self, text: str) -> None:
        self.text = text
        self.compiled = re.compile(text, re.MULTILINE)
        self.parsed = parse(text)
        self._parts = parts = list(walk(self.parsed))
        self._repeats = [part for part in parts if part.kind in _REPEATS]
        # A back-reference may repeat any of the pattern's characters.
        refers_back = any(part.kind is _parser.GROUPREF for part in parts)
        repeated = parts if refers_back else (each for part in self._repeats for each in walk(*part.branches))
        self._repeated = {part for part in repeated if part.takes}
        # With a repeat in a lookaround, text that lies far beyond a match can undo it.
        looked_at = (each for part in parts if part.kind in _LOOKS for each in walk(*part.branches))
        self.looks_far = any(part.kind in _REPEATS for part in looked_at)

    def names(self, characters: str) -> bool:
        """Says whether it asks for one of these, alone or in a set."""
        items = [(part.kind, part.argument) for part in self._parts]
        sets = [members for kind, members in items if kind is _parser.IN]
        items += (each for members in sets if members[0][0] is not _parser.NEGATE for each in members)
        return any((_parser.LITERAL, ord(each)) in items for each in characters)

    def may_reach_out_of(self, window: Window) -> bool:
        """Says whether there is a long stretch of characters that the pattern's repeats could take."""
        half = max(REACH // 4 // max(len(self._repeats), 1), 1)  # A stretch of twice this holds a sample.
        samples = (window.text[at : at + half] for at in range(0, len(window.text) - half + 1, half))

        def is_taken(text: str) -> bool:
            return all(any(compiled(part).match(each) for part in self._repeated) for each in set(text))

        return any(is_taken(sample[:200]) and is_taken(sample) for sample in samples)


def search(patterns: Sequence[str], read: Callable[[], Iterable[str]]) -> dict[str, Outcome]:
    """Gives each pattern's outcome. `read` gives the text from its start, and is called twice at most."""
    outcomes = dict.fromkeys(patterns, Outcome())
    left = [Pattern(each) for each in outcomes]
    automata: dict[str, Automaton] = {}
    for window in windows(read()) if left else ():
        for pattern in list(left):
            is_exact = not pattern.may_reach_out_of(window)
            if not is_exact and fits_an_automaton(pattern.parsed):
                automata[pattern.text] = Automaton(pattern.parsed)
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
