"""Numbers as programs print them."""

import math
import re
from typing import NamedTuple

_DIGITS = r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)"
# Fortran writes D or Q for E, and leaves the letter out before an exponent of three digits.
_NUMBER = rf"({_DIGITS})(?:[edq]([+-]?[0-9]+))?|([+-]?[0-9]*\.[0-9]+)([+-][0-9]{{3}})"


class Unread(NamedTuple):
    """Stands for a figure whose file could not be searched."""

    why: str


Figure = str | Unread | None  # what a metric's pattern took; None for no match


def read_number(text: str) -> float:
    """Raises ValueError, with a sentence that quotes the text, for all but a finite number."""
    text = text.strip()
    if found := re.fullmatch(_NUMBER, text, re.IGNORECASE):
        if math.isfinite(value := float(f"{found[1] or found[3]}e{found[2] or found[4] or 0}")):
            return value
        raise ValueError(f"{text!r} is too large")
    if re.fullmatch(r"[+-]?[0-9.]+(,[0-9.]+)+([ed][+-]?[0-9]+)?", text, re.IGNORECASE):
        raise ValueError(f"{text!r} is ambiguous, since a comma may mark thousands or decimals")
    if re.fullmatch(r"[+-]?inf(inity)?", text, re.IGNORECASE):
        raise ValueError(f"{text!r} is not a finite number")
    raise ValueError(f"{text!r} is not a number")


def figure(value: float) -> str:
    return f"{value:.10g}"
