"""Gives a log as the text that patterns see, a piece at a time. It is part of the program in `matcher.py`."""

import codecs
import re
from collections.abc import Iterable, Iterator
from typing import Protocol

PIECE = 1 << 16
_LONGEST_ESCAPE = 2100
# This finds colours and cursor movements, the character set that `tput sgr0` chooses, titles and links.
_ESCAPE = re.compile(
    r"\x1b(?:\[[0-?]{0,200}[ -/]{0,4}[@-~]\x0f?|[()][0-~]|\][^\x07\x1b\n]{0,2048}(?:\x07|\x1b\\))"
)
_CTEST_TAG = re.compile(rb"(?m)^.*<(CTestDetails|CTestLabel)>.*</\1>.*\n")


class Log(Protocol):
    """Bytes, or a file that is sliced as bytes are."""

    def __len__(self) -> int: ...

    def __getitem__(self, part: slice, /) -> bytes: ...


def _blocks(log: Log, start: int, end: int) -> Iterator[bytes]:
    return (log[at : min(at + PIECE, end)] for at in range(start, end, PIECE))


def as_written(log: Log, start: int = 0, end: int | None = None) -> Iterator[str]:
    return codecs.iterdecode(_blocks(log, start, len(log) if end is None else end), "utf-8", "replace")


def as_shown(log: Log, start: int = 0, end: int | None = None) -> Iterator[str]:
    """Leaves out escape sequences. CRLF ends a line as LF does, and so does the lone CR of a progress bar."""
    held = ""
    for piece in _without_escapes(as_written(log, start, end)):
        piece = held + piece
        text = piece.rstrip("\r")
        held = "\r" * (len(text) < len(piece))
        while "\r" in text and "\r\r" in text:
            text = text.replace("\r\r", "\r")
        yield text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text
    yield "\n" * len(held)


def _without_escapes(pieces: Iterable[str]) -> Iterator[str]:
    held = ""
    for piece in pieces:
        text, held = held + piece, ""
        if "\x1b" in text:
            # The last sequence may go on in the next piece, and so may one that is not yet complete.
            last = text.rfind("\x1b", -_LONGEST_ESCAPE)
            if last >= 0 and _ESCAPE.fullmatch(text, last):
                text, held = text[:last], text[last:]
            text = _ESCAPE.sub("", text)
            if (cut := text.find("\x1b", -_LONGEST_ESCAPE)) >= 0:
                text, held = text[:cut], text[cut:] + held
        yield text
    yield _ESCAPE.sub("", held)


def as_ctest_keeps(log: Log) -> Iterator[str]:
    """Gives one character for each byte, since CMake's patterns work on bytes."""
    held, in_a_line = b"", False
    for block in _blocks(log, 0, len(log)):
        text = held + block.replace(b"\0", b"\n")
        cut = max(text.rfind(b"\n") + 1, len(text) - PIECE)
        text, held, in_a_line = text[:cut], text[cut:], not text.endswith(b"\n")
        if b"\r" in text:
            text = re.sub(rb"(?<!\r)\r+\n", b"\n", text.replace(b"\r\n", b"\n"))
        yield _without_tags(text)
    yield _without_tags(held + b"\n" * in_a_line)


def _without_tags(text: bytes) -> str:
    return (_CTEST_TAG.sub(b"", text) if b"<CTest" in text else text).decode("latin-1")


def spans_from_the_end(log: Log) -> Iterator[tuple[int, int]]:
    """Gives the bounds of stretches of whole lines. One that is over a PIECE long has only one line."""
    end = len(log)
    while end > 0:
        start = max(end - PIECE, 0)
        if start and (first := re.search(rb"[\r\n]", log[start : end - 1])):
            start += first.end()
        else:
            start = _start_of_line(log, start)
        yield start, end
        end = start


def _start_of_line(log: Log, at: int) -> int:
    while at > 0:
        block = log[(start := max(at - PIECE, 0)) : at]
        if (last := max(block.rfind(b"\n"), block.rfind(b"\r"))) >= 0:
            return start + last + 1
        at = start
    return 0
