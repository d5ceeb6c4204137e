"""Makes text fit to show. Nothing that a job prints or is called may drive a terminal or a CI system."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping

# The first two are compiled on first use, since a run that passes seldom needs them.
# This finds colours and cursor moves, window titles and links, and two-byte escapes.
_ESCAPE = r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|[ -/]*[0-~])"
# This finds controls, line separators, marks that reorder text, and what neither UTF-8 nor XML can hold.
_UNPRINTABLE = "[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
# GitHub obeys `::x::` only at the start of a line, so `std::vector` is left alone. It obeys `##[x]`
# anywhere, as Azure does `##vso[x]`, TeamCity `##teamcity[x]` and GitLab `section_start:1:x`.
_COMMAND = re.compile(r"^\s*:(?=:)|##(?:vso|teamcity)?(?=\[)|section_(?:start|end)(?=:)", re.IGNORECASE)


def printable(text: str) -> str:
    """Gives one line, with whatever cannot be shown spelled out: `\\n`, `\\x1b`, `\\xff`."""
    return text if text.isprintable() else re.sub(_UNPRINTABLE, _spelled, text)


def _spelled(match: re.Match[str]) -> str:
    code = ord(match[0])
    if 0xDC80 <= code <= 0xDCFF:  # A surrogate escape stands for a byte that was not UTF-8.
        return f"\\x{code - 0xDC00:02x}"
    return match[0].encode("unicode_escape").decode()


def inert(line: str) -> str:
    """Makes a whole line of a log printable, and puts a space into anything that reads as a CI command."""
    line = printable(line)
    if "::" in line or "##" in line or "_" in line:
        return _COMMAND.sub(r"\g<0> ", line)
    return line


def output_line(data: bytes) -> str:
    """Gives a line of a job's output, less its escapes. Of a progress bar, only the last state is kept."""
    text = re.sub(_ESCAPE, "", data.decode(errors="surrogateescape"))
    return printable(text.rstrip("\r").rpartition("\r")[2].expandtabs())


def shorten(text: str, limit: int) -> str:
    """Cuts out the middle, since names differ at their end as often as at their start."""
    if len(text) <= limit:
        return text
    head = max(limit - 3, 0) // 2
    return text[:head] + "..." + text[len(text) - max(limit - 3 - head, 0) :]


def json_pieces(
    head: Mapping[str, object],
    key: str,
    rows: Iterable[object],
    encode: Callable[[object], str] = json.dumps,
    **more: Iterable[object],
) -> Iterator[str]:
    """Gives an object that has `rows` under `key`, one to a line, so that they are never all in memory.

    The same goes for a row's own `cases`, if they are an iterator.
    """
    yield encode(head).removesuffix("}")
    for name, own in {key: rows, **more}.items():
        yield f', "{name}": ['
        for index, row in enumerate(own):
            start = ",\n" if index else "\n"
            if isinstance(row, dict) and isinstance(row.get("cases"), Iterator):
                yield start
                yield from json_pieces(row, "cases", row.pop("cases"), encode)
            else:
                yield start + encode(row)
        yield "\n]"
    yield "}\n"
