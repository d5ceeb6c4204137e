"""Finds the measurements that a test prints for CDash. It is part of the program in `matcher.py`."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from executors.model.numbers import read_number

ELEMENT = re.compile(r"<(?:CTest|Dart)Measurement[^<]*</(?:CTest|Dart)Measurement[a-zA-Z]*>")
_LONGEST = 4096  # of an element that holds a number
_MOST_METRICS = 100


class Measurement(NamedTuple):
    name: str
    kind: str
    value: str
    is_file: bool


def parsed(elements: Iterable[str]) -> Iterator[Measurement]:
    """Passes over those that are no valid XML. None can declare an entity, since it has no `<` inside."""
    for text in elements:
        from xml.etree.ElementTree import ParseError, fromstring  # Most tests print none.

        with suppress(ParseError, UnicodeError):
            found = fromstring(text)
            yield Measurement(
                found.get("name", ""), found.get("type", ""), found.text or "", found.tag.endswith("File")
            )


def metrics(pieces: Iterable[str]) -> dict[str, float]:
    """Gives the numeric ones. Of several with one name, the last counts."""
    found: dict[str, float] = {}
    held = ""
    for piece in pieces:
        text = held + piece
        for each in parsed(ELEMENT.findall(text)):
            has_room = each.name in found or len(found) < _MOST_METRICS
            if each.name and each.kind.startswith("numeric/") and has_room:
                with suppress(ValueError):
                    found[each.name] = read_number(each.value)
        held = text[-_LONGEST:]  # What is found twice gives the same result.
    return found
