"""Searches text of any length for a regular expression, and keeps none of that text.

`re` needs all of a match in memory. A finite automaton needs only its state, which is what is left of the
pattern for each match that has begun. But it is slower, and it cannot look ahead or back. `re` itself parses
the pattern and tests each character, so both agree on what a pattern means. This is part of the program in
`matcher.py`.
"""

import operator
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache, reduce
from itertools import takewhile
from re import _compiler, _parser  # type: ignore[attr-defined]
from typing import Any

_ONE_CHARACTER = (_parser.LITERAL, _parser.NOT_LITERAL, _parser.ANY, _parser.IN)
_MOST_PARTS = 20_000  # A counted repeat has its body so many times over.
_MOST_REMEMBERED = 50_000  # This counts the transitions, and the parts in states.
_SPELLED = 8  # So many characters of what may follow a state are looked for, to pass over a piece.

Rest = tuple[tuple["Part", int], ...]  # Each part comes with the number of times that it has been repeated.


class Part:
    """One item of a parsed pattern, with the flags that hold there. `branches` has the parts inside it."""

    def __init__(self, kind: Any, argument: Any, flags: int) -> None:
        self.kind = _parser.MAX_REPEAT if kind is _parser.MIN_REPEAT else kind  # Any match will do.
        self.argument = argument
        self.flags = flags
        self.takes = kind in _ONE_CHARACTER
        held = argument[1] if kind is _parser.BRANCH else argument if type(argument) is tuple else [argument]
        self.branches = [_parts(each, flags) for each in held if isinstance(each, _parser.SubPattern)]
        self.least: int = argument[0] if self.kind is _parser.MAX_REPEAT else 1
        self.most: int = argument[1] if self.kind is _parser.MAX_REPEAT else 1
        inside = sum(part.size for branch in self.branches for part, _ in branch)
        self.size: int = (1 + inside) * (self.least + 1 if self.most == _parser.MAXREPEAT else self.most)

    @property
    def is_regular(self) -> bool:
        if self.kind is _parser.AT:  # Without the flag, `$` looks two characters ahead.
            return self.argument is not _parser.AT_END or bool(self.flags & re.MULTILINE)
        return self.takes or self.kind in (_parser.BRANCH, _parser.MAX_REPEAT)


def parse(pattern: str) -> Rest:
    """`^` and `$` hold at each line."""
    tree = _parser.parse(pattern, re.MULTILINE.value)
    return _parts(tree, tree.state.flags)


def _parts(items: Iterable[tuple[Any, Any]], flags: int) -> Rest:
    parts: list[tuple[Part, int]] = []
    for kind, argument in items:
        if kind is _parser.SUBPATTERN:  # A group such as `(?i:...)` changes the flags.
            parts += _parts(argument[3], _compiler._combine_flags(flags, argument[1], argument[2]))
        else:
            parts.append((Part(kind, argument, flags), 0))
    return tuple(parts)


def walk(*branches: Rest) -> Iterator[Part]:
    for branch in branches:
        for part, _ in branch:
            yield part
            yield from walk(*part.branches)


@lru_cache(maxsize=4096)
def compiled(*parts: Part, repeated: bool = False) -> re.Pattern[str]:
    items = _parser.SubPattern(_parser.State(), [(part.kind, part.argument) for part in parts])
    if repeated:
        items = _parser.SubPattern(_parser.State(), [(_parser.MAX_REPEAT, (0, _parser.MAXREPEAT, items))])
    pattern: re.Pattern[str] = _compiler.compile(items, parts[0].flags)
    return pattern


def fits_an_automaton(pattern: Rest) -> bool:
    return sum(part.size for part, _ in pattern) <= _MOST_PARTS and all(e.is_regular for e in walk(pattern))


class _State(dict[str, "_State"]):
    """Maps the next character to the next state, which is worked out when it is first needed."""

    __slots__ = ("automaton", "before", "rests")

    def __init__(self, automaton: "Automaton", rests: frozenset[Rest], before: str) -> None:
        self.automaton = automaton
        self.rests = rests
        self.before = before

    def __missing__(self, character: str) -> "_State":
        self[character] = found = self.automaton.after(self, character)
        return found


class Automaton:
    def __init__(self, pattern: Rest) -> None:
        self._pattern = pattern
        self._remembered = 0
        self._states: dict[tuple[frozenset[Rest], str], _State] = {}
        self._matched = _State(self, frozenset([()]), "")
        self._state = _State(self, frozenset(), "")

    def feed(self, piece: str) -> int | None:
        """Says where the first match ends in this piece of the text, if it does."""
        state = self._state
        needed = piece[-2 * _SPELLED :] if self._nothing_happens_in(piece) else piece
        self._state = reduce(operator.getitem, needed, state)
        if self._state is not self._matched:
            return None
        return next(at for at, each in enumerate(piece) if (state := state[each]) is self._matched)

    def matches_at_the_end(self) -> bool:
        return () in self._reached(self._state, "")

    def after(self, state: _State, character: str) -> _State:
        self._remembered += 1
        if self._remembered > _MOST_REMEMBERED:
            for each in (self._matched, *self._states.values()):
                each.clear()
            self._states, self._remembered = {}, 0
        if () in (reached := list(self._reached(state, character))):
            return self._matched
        rests = frozenset(rest[1:] for rest in reached if compiled(rest[0][0]).match(character))
        if (key := (rests, _of_its_kind(character))) not in self._states:
            self._states[key] = _State(self, *key)
            self._remembered += 5 + len(rests) + sum(map(len, rests)) // 8
        return self._states[key]

    def _reached(self, state: _State, character: str | None) -> Iterator[Rest]:
        """Gives the rests that are empty, or begin by taking a character. With None, any position will do."""
        ahead = list(seen := {self._pattern, *state.rests})
        for rest in ahead:
            if not rest or rest[0][0].takes:
                yield rest
                continue
            (part, times), after = rest[0], rest[1:]
            if part.kind is _parser.AT:
                holds = character is None or compiled(part).match(state.before + character, len(state.before))
                then = {after} if holds else set()
            else:  # Branches are taken once, as a repeat is that has both its bounds at 1.
                again = part, min(times + 1, part.least) if part.most == _parser.MAXREPEAT else times + 1
                then = {(*branch, again, *after) for branch in part.branches if times < part.most}
                then |= {after} if times >= part.least else set()
            ahead += then - seen
            seen |= then

    def _nothing_happens_in(self, piece: str) -> bool:
        """Says whether each loop such as `.*` takes all of the piece, and nothing else gets far in it.

        Then only the piece's end decides the state, and `re` finds that out many times faster.
        """
        return all(rest and self._stays(rest, piece) for rest in self._reached(self._state, None))

    def _stays(self, rest: Rest, piece: str) -> bool:
        first, *others = (part for part, _ in rest[:_SPELLED])
        if others and rest[1:] in self._state.rests:
            repeat, times = rest[1]
            if (repeat.branches, repeat.least, repeat.most) == ([rest[:1]], times, _parser.MAXREPEAT):
                return bool(compiled(first, repeated=True).fullmatch(piece))
        spelled = takewhile(lambda part: part.takes and part.flags == first.flags, others)
        return not compiled(first, *spelled).search(piece)


def _of_its_kind(character: str) -> str:
    r"""Gives a character that `^` and `\b` cannot tell from this one."""
    if character.isalnum() or character == "_":
        return "a" if character.isascii() else "é"
    return "\n" if character == "\n" else " "
