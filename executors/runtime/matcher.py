"""A program that searches logs for regular expressions, one request after another.

A search cannot be interrupted and may take for ever, so it runs here and not in the runner. Each line of
input is a JSON request, which names a function. Each line of output is a JSON reply: that function's
result, or the text of an error. Of our modules, the program has only those that `expect.py` sends it.
"""

import json
import os
import re
import signal
import sys

from executors.runtime.log_text import PIECE, Log, as_ctest_keeps, as_shown, as_written, spans_from_the_end
from executors.runtime.windows import AROUND, Outcome, Pattern, search, windows

MEGABYTES = 100  # A search gets its CPU time anew for each so many.
# A comma is taken for part of a number only before any point; `1.5,2.5` is a list.
_NUMBER = re.compile(
    r"(?:(?<![\w)-])[+-])?(?:[0-9]+(?:,[0-9]+)*(?:\.[0-9]+|\.(?=[edqEDQ]))?|(?<![\w.])\.[0-9]+)"
    r"(?:[edqEDQ][+-]?[0-9]+)?"
)


def find_each(patterns: list[str], log: Log) -> list[Outcome]:
    """A pattern that asks for a CR or an escape is also tried on the text that still has them."""
    found = search(patterns, lambda: as_shown(log))
    again = [each for each in patterns if found[each].line is None and Pattern(each).names("\r\x1b")]
    for pattern, outcome in search(again, lambda: as_written(log)).items():
        if outcome != Outcome():
            found[pattern] = outcome
    return [found[each] for each in patterns]


def find_each_as_ctest(patterns: list[str], log: Log) -> list[Outcome]:
    """The patterns have one character for each byte."""
    found = search(patterns, lambda: as_ctest_keeps(log))
    return [
        Outcome(line and line.encode("latin-1").decode(errors="replace"), certain)
        for line, certain in map(found.__getitem__, patterns)
    ]


def last_of_each(patterns: list[str], log: Log) -> list[str | None]:
    """Gives each pattern's group in the last line that it matches, or its whole match if it has no group.

    It reads from the end, since results are mostly printed last.
    """
    left = {each: re.compile(each) for each in patterns}
    figures: dict[str, str] = {}
    for start, end in spans_from_the_end(log):
        for window in windows(as_shown(log, start, end)):
            is_short = end - start <= PIECE
            lines = window.text.splitlines()[::-1] if is_short else []
            line = window._replace(text=window.text.removesuffix("\n"))
            for name, pattern in list(left.items()):
                found = (
                    next(filter(None, map(pattern.search, lines)), None) if is_short else line.search(pattern)
                )
                if found:
                    figures[name] = _whole_number(found)[: 2 * AROUND]
                    del left[name]
            if not left:
                return list(map(figures.get, patterns))
    return list(map(figures.get, patterns))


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
    return found.string[start:end]


class _File:
    """It is read and not mapped, since some file systems refuse that, and mapped pages count as ours."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._size = os.fstat(descriptor).st_size

    def __len__(self) -> int:
        return self._size

    def __getitem__(self, part: slice) -> bytes:
        data = b""
        while len(data) < (size := part.stop - part.start):
            if not (more := os.pread(self._descriptor, size - len(data), part.start + len(data))):
                raise OSError("it shrank while it was read")
            data += more
        return data


def _answer(name: str, patterns: list[str], path: str, cpu_seconds: float) -> object:
    try:
        with open(path, "rb", buffering=0) as file:
            log = _File(file.fileno())
            signal.setitimer(signal.ITIMER_PROF, cpu_seconds * max(len(log) / 1e6 / MEGABYTES, 1))
            return globals()[name](patterns, log)
    except FileNotFoundError:
        return globals()[name](patterns, b"")
    except (OSError, ValueError, MemoryError) as error:
        return str(error) or "memory ran out"
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


def serve() -> None:
    signal.signal(signal.SIGPROF, signal.SIG_DFL)  # This ends the process when its CPU time is used up.
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    for request in sys.stdin:
        print(json.dumps(_answer(*json.loads(request))), flush=True)
