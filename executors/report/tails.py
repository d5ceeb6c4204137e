"""The end of a log file, read at a cost that does not depend on the file's size."""

import os
from typing import NamedTuple

from executors.journal.fold import Attempt, JobState, Run
from executors.report.text import output_line, shorten

STREAMS = {"stdout": ".out", "stderr": ".err"}
_LONGEST_LINE = 1000


class Tail(NamedTuple):
    lines: tuple[str, ...] = ()  # printable
    cut: bool = False  # the file holds more

    @property
    def text(self) -> str:
        return "\n".join(("[...]", *self.lines) if self.cut else self.lines)


def tail(path: str, lines: int, size: int) -> Tail:
    """At most so many lines, of about `size` characters in all. A file that cannot be read is empty."""
    try:
        # A job may have put anything in its log's place, and opening a FIFO would wait for ever.
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        try:
            start = max(os.fstat(descriptor).st_size - size, 0)
            data = os.pread(descriptor, size, start)
        finally:
            os.close(descriptor)
    except OSError:
        return Tail()

    found = data.rstrip().split(b"\n") if data.strip() else []
    if start and len(found) > 1:
        del found[0]  # it began before the part that was read
    kept: list[str] = []
    longest = min(size, _LONGEST_LINE)
    for raw in reversed(found[-lines:]):
        line = shorten(output_line(raw), longest)
        if len(line) > size:  # spelling out bytes makes text grow
            break
        size -= len(line) + 1
        kept.append(line)
    return Tail(tuple(reversed(kept)), start > 0 or len(kept) < len(found))


def tails(run: Run, job: JobState, attempt: Attempt, lines: int, size: int) -> dict[str, Tail]:
    """By name, the tail of each stream to which the attempt wrote."""
    files = run.files(job, attempt)
    found = {name: tail(files + ending, lines, size) for name, ending in STREAMS.items()}
    return {name: end for name, end in found.items() if end.lines}
