"""A program that searches logs for regular expressions, one request after another.

A search cannot be interrupted and may take for ever, so it runs here and not in the runner. Each line of
input is a JSON request, which names a function. Each line of output is a JSON reply: that function's
result, or the text of an error. Of our modules, the program has only those that `expect.py` sends it.
"""

import json
import os
import signal
import sys
from collections.abc import Callable
from typing import Any

from executors.ctest.measurements import metrics
from executors.runtime.figures import take_each
from executors.runtime.log_text import Log, as_ctest_keeps, as_shown, as_written
from executors.runtime.windows import Outcome, Pattern, search

MEGABYTES = 100  # A search gets its CPU time anew for each so many.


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


def take_measurements(_: list[str], log: Log) -> list[tuple[str, float]]:
    return list(metrics(as_written(log)).items())


_SEARCHES: dict[str, Callable[[Any, Log], object]] = {
    each.__name__: each for each in (find_each, find_each_as_ctest, take_each, take_measurements)
}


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


def _answer(name: str, patterns: object, path: str, cpu_seconds: float) -> object:
    try:
        with open(path, "rb", buffering=0) as file:
            log = _File(file.fileno())
            signal.setitimer(signal.ITIMER_PROF, cpu_seconds * max(len(log) / 1e6 / MEGABYTES, 1))
            return _SEARCHES[name](patterns, log)
    except FileNotFoundError:
        return _SEARCHES[name](patterns, b"")
    except (OSError, ValueError, MemoryError) as error:
        return str(error) or "memory ran out"
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


def serve() -> None:
    signal.signal(signal.SIGPROF, signal.SIG_DFL)  # This ends the process when its CPU time is used up.
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    for request in sys.stdin:
        print(json.dumps(_answer(*json.loads(request))), flush=True)
