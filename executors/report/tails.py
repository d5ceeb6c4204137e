"""Reads the end of a log file, at a cost that does not depend on the file's size."""

import os
from contextlib import suppress
from typing import NamedTuple

from executors.journal.replay import Attempt, JobState, Run
from executors.model.states import State
from executors.report.artifacts import open_log
from executors.report.text import output_line, shorten

STREAMS = {"stdout": ".out", "stderr": ".err"}
_LONGEST_LINE = 1000


class Tail(NamedTuple):
    lines: tuple[str, ...] = ()  # printable
    cut: bool = False  # the file holds more

    @property
    def marked(self) -> tuple[str, ...]:
        return ("[...]", *self.lines) if self.cut else self.lines

    @property
    def text(self) -> str:
        return "\n".join(self.marked)


def tail(path: str, lines: int, size: int) -> Tail:
    """Gives at most so many lines, of about `size` characters in all. An unreadable file is empty."""
    start, data = 0, b""
    with suppress(OSError), open_log(path) as file:
        start = max(os.fstat(file.fileno()).st_size - size, 0)
        data = os.pread(file.fileno(), size, start)
    found = data.rstrip().split(b"\n") if data.strip() else []
    if start and len(found) > 1:
        del found[0]  # It began before the part that was read.
    kept: list[str] = []
    longest = min(size, _LONGEST_LINE)
    for raw in reversed(found[-lines:]):
        line = shorten(output_line(raw), longest)
        if len(line) > size:  # Spelling out bytes makes text grow.
            break
        size -= len(line) + 1
        kept.append(line)
    return Tail(tuple(reversed(kept)), start > 0 or len(kept) < len(found))


def tails(run: Run, job: JobState, attempt: Attempt, lines: int, size: int) -> dict[str, Tail]:
    """Gives, by name, the tail of each stream to which the attempt wrote."""
    files = run.files(job, attempt)
    found = {name: tail(files + ending, lines, size) for name, ending in STREAMS.items()}
    return {name: end for name, end in found.items() if end.lines}


class TailBudget:
    """Divides a report's space for output. Attempts that passed get little, and in a large run none."""

    _LEAST = 200

    def __init__(self, run: Run) -> None:
        self._run = run
        passed = run.counts[State.PASSED]
        others = sum(len(job.attempts) for job in run.jobs) - passed
        self._for_a_pass = min(500_000 // max(passed, 1), 4000)
        self._for_others = max(min(2_000_000 // max(others, 1), 16_000), self._LEAST)
        self.searched = self._for_others * 1024  # the bytes of each log in which to look for errors

    def tails(self, job: JobState, attempt: Attempt) -> dict[str, Tail]:
        size = self._for_a_pass if attempt.state is State.PASSED else self._for_others
        if attempt is not job.last:
            size = min(size, 4000)
        return tails(self._run, job, attempt, 200, size) if size >= self._LEAST else {}
