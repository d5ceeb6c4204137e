"""What all parts of the core share: the clock, the journal, calls to the runtime, timers and news.

A part calls the parts below it directly. It tells those above it what has happened by `Context.tell`, and
`run.py` delivers that news in order.
"""

import heapq
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum
from itertools import count
from random import Random
from typing import TypeVarTuple, dataclass_transform

from executors.core.messages import Answer, Effect
from executors.journal.replay import Run
from executors.model import events as ev
from executors.model.past import Expected

About = TypeVarTuple("About")


class Symbol(Enum):
    """A stage or a trigger in a transition table. A plain Enum is several times slower to look up."""

    __hash__ = object.__hash__


@dataclass_transform()
class News:
    """Something that has happened in one part, and that another has to act on. It is not journalled."""

    def __init_subclass__(cls) -> None:
        """News is only made and matched. Further methods would each add to the start of every run."""
        dataclass(eq=False, repr=False)(cls)


class Context:
    """`now` is monotonic, and every deadline is measured by it. `wall` only dates the journal's events."""

    def __init__(self, run: Run, record: Callable[[ev.Event], None], random: Random) -> None:
        self.run = run
        self.record = record  # This applies an event to `run`, and appends it to the journal.
        self.random = random
        self.now = self.wall = 0.0
        self.wake_at: float | None = None
        self.stopping = False  # The whole run is being cancelled.
        self.ending_since: float | None = None  # Since then, only cancels have been left to confirm.
        self.expected: dict[str, Expected] = {}  # by name, for the jobs that history knows
        self.news: deque[News] = deque()
        self.tell = self.news.append
        self._effects: list[Effect] = []
        self._calls: dict[int, tuple[Effect, Callable[[Answer], None]]] = {}
        self._timers: list[tuple[float, int, Callable[[], None]]] = []
        self._order = count()
        self._said: set[str] = set()

    # Time

    def set_clock(self, now: float, wall: float) -> None:
        self.now, self.wall, self.wake_at = now, wall, None

    def due(self, at: float | None) -> bool:
        """Whether this time has come. If it has not, the core is woken when it does."""
        if at is None:
            return False
        if at <= self.now:
            return True
        if self.wake_at is None or at < self.wake_at:
            self.wake_at = at
        return False

    def at(self, time: float, action: Callable[[], None]) -> None:
        """Takes the action when this time has come and all news has been delivered."""
        heapq.heappush(self._timers, (time, next(self._order), action))

    def fire_timer(self) -> bool:
        """Takes the next action that is due, and gives False if there is none."""
        if not (self._timers and self.due(self._timers[0][0])):
            return False
        heapq.heappop(self._timers)[2]()
        return True

    def from_wall(self, at: float) -> float:
        """The monotonic time of a moment in the journal."""
        return self.now - max(self.wall - at, 0)

    def to_wall(self, at: float) -> float:
        return self.wall - (self.now - at)

    # Calls

    def call(self, effect: Effect, then: Callable[[Answer], None]) -> None:
        """Has the runtime make a call, and gives its answer to `then`."""
        self._effects.append(effect)
        self._calls[id(effect)] = effect, then

    def answer(self, answer: Answer) -> None:
        self._calls.pop(id(answer.effect))[1](answer)

    def take_effects(self) -> list[Effect]:
        effects, self._effects = self._effects, []
        return effects

    # Notices for the user

    def notice(self, text: str) -> None:
        self.record(ev.Notice(self.wall, text))

    def notice_once(self, text: str) -> None:
        if text not in self._said:
            self._said.add(text)
            self.notice(text)


class Calls:
    """Counts the calls of one kind that are under way, for a part that makes only so many at once."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self.under_way = 0

    def make(self, effect: Effect, then: Callable[[Answer, *About], None], *about: *About) -> None:
        """`then` is given the answer, followed by the further arguments."""

        def answered(answer: Answer) -> None:
            self.under_way -= 1
            then(answer, *about)

        self.under_way += 1
        self._context.call(effect, answered)


def earliest(*times: float | None) -> float | None:
    first = None
    for each in times:
        if each is not None and (first is None or each < first):
            first = each
    return first


def reached(moment: float | None, deadline: float) -> bool:
    """Whether something, such as the last query, happened at the deadline or after it."""
    return moment is not None and moment >= deadline
