"""Reads durations and sizes as people write them."""

import math
import re

from executors.config.source.problems import shown

_NUMBER = r"(?:[0-9]{1,15}(?:\.[0-9]{0,20})?|\.[0-9]{1,20})"
_SECONDS = {
    name: seconds
    for seconds, names in {
        0.001: "ms",
        1: "s sec secs second seconds",
        60: "m min mins minute minutes",
        3600: "h hr hrs hour hours",
        86400: "d day days",
    }.items()
    for name in names.split()
}
_LONGEST = 3650 * 86400
_MIB = {"k": 1 / 1024, "m": 1, "g": 1024, "t": 1024**2}


def parse_duration(text: str, *, bare_seconds: bool = True) -> float:
    """Returns seconds. Raises ValueError, with the cause."""
    seconds = _seconds(text.strip().lower(), bare_seconds) if len(text) < 100 else None
    if seconds is None:
        raise ValueError(f"{shown(text)} is not a duration; write it like 90s, 10m, 1h30m, 2d or 01:30:00")
    if seconds > _LONGEST:
        raise ValueError(f"{shown(text)} is more than ten years")
    return seconds


def _seconds(text: str, bare_seconds: bool) -> float | None:
    if re.fullmatch(_NUMBER, text):
        if not bare_seconds:
            raise ValueError(f"{text} has no unit, and schedulers disagree on it; write {text}m or {text}s")
        return float(text)
    if found := re.fullmatch(r"([0-9]+):([0-9]{1,2})", text):
        first, second = int(found[1]), int(found[2])
        raise ValueError(f"{text} can be read in two ways; write {first}m{second}s or {first}h{second}m")
    if found := re.fullmatch(r"(?:([0-9]+)-)?([0-9]+):([0-9]{1,2}):([0-9]{1,2})", text):
        days, hours, minutes, seconds = (int(part or 0) for part in found.groups())
        return float(((days * 24 + hours) * 60 + minutes) * 60 + seconds)
    part = rf"({_NUMBER})\s*([a-z]+)\s*"
    if not re.fullmatch(f"(?:{part})+", text):
        return None
    amounts = [(float(number), _SECONDS.get(unit, 0)) for number, unit in re.findall(part, text)]
    units = [unit for _, unit in amounts]
    if 0 in units or len(set(units)) < len(units):
        return None
    return round(sum(number * unit for number, unit in amounts), 6)


def parse_memory(text: str) -> int:
    """Returns MiB, rounded up. As at the schedulers, G, GB and GiB all mean 1024 MiB."""
    plain = text.strip().lower()
    if re.fullmatch(_NUMBER, plain):
        raise ValueError(f"{plain} has no unit; write {plain}M or {plain}G")
    if not (found := re.fullmatch(rf"({_NUMBER})\s*([kmgt])i?b?", plain)):
        raise ValueError(f"{shown(text)} is not an amount of memory; write it like 512M or 4G")
    if not float(found[1]):
        raise ValueError("must be more than 0")
    return math.ceil(float(found[1]) * _MIB[found[2]])
