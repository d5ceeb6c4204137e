"""Decides which of the things recorded about nodes bear on an attempt. This is pure.

The cause of a failure is seldom known when it happens. A scheduler marks a node "Not responding"
minutes later, and someone replaces that with "bad DIMM" the next morning or the next week, each
event ending where the next begins. So we take the events that overlap the attempt or begin soon
after it, and follow their chains however long they are.
"""

from collections.abc import Iterable
from math import inf

from executors.journal.replay import Attempt
from executors.model.states import State
from executors.model.submissions import NodeEvent

HORIZON = 3 * 86400  # A fault on Friday night is looked at on Monday.
_NOTE_LASTS = 600  # A note has only a moment, and people give that roughly.
_LINK = 5  # between the end of one event and the start of the next in its chain
_NOTICED_WITHIN = 600  # Slurm takes SlurmdTimeout, 300 s by default, to mark a silent node as down.


def related(attempt: Attempt, events: Iterable[NodeEvent]) -> list[NodeEvent]:
    """The oldest comes first, and undated ones come last. What came after a pass explains nothing."""
    began, ended = span(attempt)
    passed = attempt.state is State.PASSED
    nodes = set(attempt.nodes)
    chain_ends: dict[str, float] = {}
    found = []
    for event in sorted((each for each in events if each.node in nodes), key=_start):
        latest = ended if passed else max(ended + HORIZON, chain_ends.get(event.node, -inf) + _LINK)
        in_time = not passed if event.start is None else event.start <= latest
        if in_time and _end(event) >= began:
            found.append(event)
            if event.end is not None:
                chain_ends[event.node] = max(event.end, chain_ends.get(event.node, -inf))
    return found


def went_down_under(attempt: Attempt, events: Iterable[NodeEvent]) -> bool:
    began, ended = span(attempt)
    return any(each.down and began <= _start(each) <= ended + _NOTICED_WITHIN for each in events)


def span(attempt: Attempt) -> tuple[float, float]:
    """Tells when it may have been on its nodes."""
    began = attempt.submitted if attempt.started is None else attempt.started
    return began, inf if attempt.ended is None else attempt.ended


def _start(event: NodeEvent) -> float:
    return inf if event.start is None else event.start


def _end(event: NodeEvent) -> float:
    if event.end is not None:
        return event.end
    return _start(event) + _NOTE_LASTS if event.source.startswith("note") else inf
