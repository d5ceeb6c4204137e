"""What the readers of results share: their error, and the bounds on the text that they keep."""

import math
import re
from collections.abc import Iterator
from itertools import count
from typing import BinaryIO

from executors.model.cases import LONGEST_DETAIL

LONGEST_LINE = 1 << 20  # bytes
_GAP = "\n[...]\n"
_COLOURS = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]")


class Damaged(Exception):
    """Its text ends a sentence that begins with the file's name."""


def cut(text: str, limit: int = LONGEST_DETAIL, gap: str = _GAP) -> str:
    """Takes out the middle, since a cause is mostly told first or last."""
    half = (limit - len(gap)) // 2
    return text if len(text) <= limit else text[:half] + gap + text[-half:]


def extended(text: str, more: str) -> str:
    """Adds to a text that `cut` will shorten, in bounded memory."""
    text += more
    return text if len(text) < 4 * LONGEST_DETAIL else cut(text, 2 * LONGEST_DETAIL)


def plain(text: str) -> str:
    return _COLOURS.sub("", text) if "\x1b" in text else text


def seconds(value: object) -> float:
    """A run time decides no verdict, so one that cannot be read is 0."""
    try:
        number = float(str(value))
    except ValueError:
        return 0.0
    return number if math.isfinite(number) and number > 0 else 0.0


def lines(stream: BinaryIO) -> Iterator[tuple[int, str]]:
    """Gives each line with its number, less its colours and its end. Of a long one it gives the start."""
    for number in count(1):
        line = rest = stream.readline(LONGEST_LINE)
        if not line:
            return
        while rest and not rest.endswith(b"\n"):
            rest = stream.readline(LONGEST_LINE)
        yield number, plain(line.decode("utf-8", "surrogateescape")).removeprefix("\ufeff").rstrip()
