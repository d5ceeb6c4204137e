"""Searches text of any length for a regular expression, and keeps none of that text.

`re` needs all of a match in memory. A finite automaton needs only its state, but it is slower, and it cannot
do what looks ahead or back. The pattern is parsed, and each character is tested, by `re` itself, so both
agree on what a pattern means. This is part of the program in `matcher.py`.
"""

import operator
import re
from collections.abc import Iterable, Iterator
from functools import cached_property, reduce
from re import _compiler, _parser  # type: ignore[attr-defined]
from typing import Any

Item = tuple[Any, Any]  # of a parsed pattern: an operation and its argument

ONE_CHARACTER = (_parser.LITERAL, _parser.NOT_LITERAL, _parser.ANY, _parser.IN)
_MOST_STEPS = 20_000
_MOST_REMEMBERED = 50_000  # transitions, and steps in states
_SPELLED = 8  # how many characters of what may follow a state are looked for, to pass over a piece


class NotRegular(Exception):
    """The pattern needs more than a finite automaton of a fair size."""


def parsed(pattern: str) -> tuple[list[Item], int]:
    """Its items, and its flags. `^` and `$` hold at each line."""
    tree = _parser.parse(pattern, re.MULTILINE.value)
    return list(tree), tree.state.flags


def compiled(items: Iterable[Item], flags: int) -> re.Pattern[str]:
    pattern: re.Pattern[str] = _compiler.compile(_parser.SubPattern(_parser.State(), list(items)), flags)
    return pattern


def flags_in(group: Any, flags: int) -> int:
    """Those that count inside a group such as `(?i:...)`."""
    inside: int = _compiler._combine_flags(flags, group[1], group[2])
    return inside


class _Step:
    """Takes one character, or tests a position as `^` does. With no `item`, it only leads to other steps."""

    def __init__(self, then: list["_Step"], item: Item | None = None, flags: int = 0) -> None:
        self.then = then
        self.item = item
        self.flags = flags
        self.takes = bool(item and item[0] in ONE_CHARACTER)

    @cached_property
    def test(self) -> re.Pattern[str]:
        return compiled([self.item] if self.item else [], self.flags)

    @cached_property
    def repeated(self) -> re.Pattern[str]:
        body = _parser.SubPattern(_parser.State(), [self.item])
        return compiled([(_parser.MAX_REPEAT, (0, _parser.MAXREPEAT, body))], self.flags)

    @cached_property
    def spelled(self) -> re.Pattern[str]:
        """The first characters of every match that goes on from here."""
        items: list[Item] = []
        step = self
        while step.item and step.takes and step.flags == self.flags and len(items) < _SPELLED:
            items.append(step.item)
            [step] = step.then
        return compiled(items, self.flags)


class _State(dict[str, "_State"]):
    """By the next character, the next state. Each is worked out when it is first needed."""

    __slots__ = ("automaton", "before", "steps")

    def __init__(self, automaton: "Automaton", steps: frozenset[_Step], before: str) -> None:
        self.automaton = automaton
        self.steps = steps
        self.before = before

    def __missing__(self, character: str) -> "_State":
        self[character] = found = self.automaton.after(self, character)
        return found


class Automaton:
    """Raises NotRegular."""

    def __init__(self, pattern: str) -> None:
        self._size = self._remembered = 0
        self._last = _Step([])
        self._first = self._steps(*parsed(pattern), self._last)
        self._states: dict[tuple[frozenset[_Step], str], _State] = {}
        self._matched = _State(self, frozenset(), "")
        self._state = _State(self, frozenset(), "")

    def feed(self, piece: str) -> int | None:
        """Where the first match ends in this piece of the text, if it does."""
        state = self._state
        needed = piece[-2 * _SPELLED :] if self._nothing_happens_in(piece) else piece
        self._state = reduce(operator.getitem, needed, state)
        if self._state is not self._matched:
            return None
        return next(at for at, each in enumerate(piece) if (state := state[each]) is self._matched)

    def matches_at_the_end(self) -> bool:
        return self._last in self._reached(self._state, "")

    def after(self, state: _State, character: str) -> _State:
        self._remembered += 1
        if self._remembered > _MOST_REMEMBERED:
            for each in (self._matched, *self._states.values()):
                each.clear()
            self._states, self._remembered = {}, 0
        if state is self._matched or self._last in (reached := list(self._reached(state, character))):
            return self._matched
        steps = frozenset(each.then[0] for each in reached if each.test.match(character))
        if (key := (steps, _of_its_kind(character))) not in self._states:
            self._states[key] = _State(self, *key)
            self._remembered += 5 + len(steps)
        return self._states[key]

    def _reached(self, state: _State, character: str | None) -> Iterator[_Step]:
        """The steps that may take the next character, and the last step. With None, any position will do."""
        seen = {self._first, *state.steps}
        ahead = list(seen)
        for step in ahead:
            if step.takes or step is self._last:
                yield step
            elif character is None or step.test.match(state.before + character, len(state.before)):
                ahead += (each for each in step.then if each not in seen)
                seen.update(step.then)

    def _nothing_happens_in(self, piece: str) -> bool:
        """Whether each loop such as `.*` takes all of the piece, and nothing else gets far in it.

        Then only the piece's end decides the state, and `re` finds that out many times faster.
        """
        for step in self._reached(self._state, None):
            if step is self._last:
                return False
            is_loop = step.then[0] in self._state.steps and step in step.then[0].then
            if not step.repeated.fullmatch(piece) if is_loop else step.spelled.search(piece):
                return False
        return True

    def _steps(self, items: Iterable[Item], flags: int, then: _Step) -> _Step:
        """The first of the steps for these items, which lead to `then`."""
        self._count()
        for item in reversed(list(items)):
            self._count()
            kind, argument = item
            if kind is _parser.AT and argument is _parser.AT_END and not flags & re.MULTILINE:
                raise NotRegular  # it looks two characters ahead
            if kind in ONE_CHARACTER or kind is _parser.AT:
                then = _Step([then], item, flags)
            elif kind is _parser.SUBPATTERN:
                then = self._steps(argument[3], flags_in(argument, flags), then)
            elif kind is _parser.BRANCH:
                then = _Step([self._steps(each, flags, then) for each in argument[1]])
            elif kind in (_parser.MAX_REPEAT, _parser.MIN_REPEAT):
                then = self._repeat(argument[0], argument[1], argument[2], flags, then)
            else:
                raise NotRegular
        return then

    def _repeat(self, least: int, most: int, body: Iterable[Item], flags: int, then: _Step) -> _Step:
        if most == _parser.MAXREPEAT:
            loop = _Step([then])
            loop.then.append(once := self._steps(body, flags, loop))
            first, least = (once, least - 1) if least else (loop, 0)
        else:
            first = then
            for _ in range(most - least):
                first = _Step([self._steps(body, flags, first), then])
        for _ in range(least):
            first = self._steps(body, flags, first)
        return first

    def _count(self) -> None:
        self._size += 1
        if self._size > _MOST_STEPS:
            raise NotRegular


def _of_its_kind(character: str) -> str:
    r"""A character that `^` and `\b` cannot tell from this one."""
    if character.isalnum() or character == "_":
        return "a" if character.isascii() else "é"
    return "\n" if character == "\n" else " "
