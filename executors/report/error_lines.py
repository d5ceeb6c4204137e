"""Finds the first lines of a log that look like errors. This is pure."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice

from executors.report.text import output_line, shorten

MOST = 5
_MOST_CANDIDATES = 20_000
_LONGEST = 4000  # bytes of a line that are looked at
# Looking for plain words is many times quicker than a pattern, so the pattern sees only lines that have one.
_WORDS = (b"error", b"fatal", b"fail", b"fault", b"abort", b"assert", b"exception", b"undefined", b"panic")
_PHRASES = (b"not found", b"no such file", b"denied", b"killed", b"forrtl", b"signal")
_ERROR = re.compile(
    r"(?i:(^|[:\]] *|\b(fatal|internal compiler|syntax|cmake|runtime|cuda|hip|mpi) )(error|fatal)\b"
    r"(?![./_-]\w)(?! *[:=]? *[-+]?\d*\.\d)(?! (norm|estimate|tolerance)))"
    r"|\b(ERROR|FATAL|FAILED|FAIL)\b(?![./_-]\w)(?! *[:=] *0\b)|\w(Error|Exception)(:|$)|\*\*\* .*Error \d"
    r"|(?i:segmentation fault|bus error|floating.point exception|assertion\b.*\bfailed|undefined reference"
    r"|undefined symbol|command not found|no such file or directory|permission denied"
    r"|\baborted\b|mpi_abort|\bpanic(ked)?\b|forrtl: severe|(received|caught|exited on) signal|\bkilled\b)"
)
# These are warnings, counts of none, a compiler's quotes of the source, and what follows from a stop.
_HARMLESS = re.compile(
    r"(?i)\b(warning|note|remark)\b *[:#]|\b(0|no) (errors?|failed)\b|^ *\d+ \| "
    r"|: Terminated$|\bCANCELLED AT\b|Job step aborted|\bsignal 15\b"
)


def error_lines(pieces: Iterable[bytes]) -> list[tuple[int, str]]:
    """Each has its line number. Of lines that differ only in their numbers, as ranks' do, one is kept."""
    found: dict[str, tuple[int, str]] = {}
    for number, raw in islice(_candidates(pieces), _MOST_CANDIDATES):
        line = output_line(raw)
        if _ERROR.search(line.strip()) and not _HARMLESS.search(line):
            found.setdefault(re.sub(r"\d+", "", line), (number, shorten(line, 400)))
            if len(found) == MOST:
                break
    return list(found.values())


def _candidates(pieces: Iterable[bytes]) -> Iterator[tuple[int, bytes]]:
    """Gives the lines that hold one of the words, with their numbers."""
    number, rest = 1, b""
    for piece in chain(pieces, [b"\n"]):
        data, newline, rest = (rest + piece).rpartition(b"\n")
        data, rest, counted = data + newline, rest[:_LONGEST], 0
        lower = data.lower()
        ends = {found.end() for word in (*_WORDS, *_PHRASES) for found in re.finditer(word + b".*", lower)}
        for end in sorted(ends):
            start = data.rfind(b"\n", 0, end) + 1
            number, counted = number + data.count(b"\n", counted, start), start
            yield number, data[start:end][:_LONGEST]
        number += data.count(b"\n", counted)
