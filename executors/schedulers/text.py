"""Reads the kinds of text that the clients of several schedulers print. Pure."""

import re
from collections.abc import Iterator

_UNITS = {"d": 86400, "h": 3600, "m": 60, "s": 1}


def split_rows(text: str, width: int) -> Iterator[list[str]]:
    """Gives the lines that have so many columns, with `|` between them. The last column may hold a `|`."""
    return (row for line in text.split("\n") if len(row := line.strip().split("|", width - 1)) == width)


def number(text: str) -> int | None:
    return int(text) if re.fullmatch(r"-?[0-9]{1,12}", text) else None


def read_time(text: str, scheduler: str, spellings: str) -> int:
    """Gives the seconds of a time in one of these spellings, such as `m m:s d-h`, or raises ValueError."""
    for spelling in spellings.split():
        if found := re.fullmatch(re.sub("[dhms]", r"(?P<\g<0>>[0-9]{1,9})", spelling), text):
            return sum(int(amount) * _UNITS[unit] for unit, amount in found.groupdict().items())
    raise ValueError(f"{text!r} is not a time that {scheduler} accepts")
