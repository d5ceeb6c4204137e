"""Finds our copies of the files that an attempt had to write. jobscript/written.sh has made them."""

import os
from collections.abc import Sequence
from typing import NamedTuple

from executors.model.errors import Unreachable
from executors.model.written import MOST_BYTES, MOST_FILES, WRITTEN
from executors.transport.base import Transport

_MOST_INDEX_BYTES = 1 << 25
_CAUSES = {
    "stale": "{} is from before this attempt, which did not write it",
    "large": f"{{}} is too large: an attempt's files may have {MOST_BYTES >> 20} MB in all",
    "many": f"{{}} is one file too many: an attempt may have {MOST_FILES:,}",
    "unreadable": "{} cannot be read, for want of permission",
}


class Copy(NamedTuple):
    name: str  # as the job knows the file
    path: str


class Grown(Copy):
    """The copy of a metric's file that has its text from before the attempt, and more."""

    @property
    def added(self) -> str:
        return f"{self.path}.added"


async def copies(here: Transport, files: str, globs: Sequence[str]) -> list[Copy] | str | None:
    """Gives the files that these globs of `Plan.written` match, or what is wrong with them.

    It gives None while they have not arrived, and raises Unreachable if one could not be copied.
    """
    folder = files + WRITTEN
    lines = os.fsdecode(await here.read(f"{folder}/index", 0, _MOST_INDEX_BYTES)).split("\n")
    if lines[-2:] != [".", ""]:
        return None
    found: dict[str, Copy] = {}
    unmatched, glob = dict.fromkeys(globs), ""
    for line in lines[:-2]:
        state, _, rest = line.partition(" ")
        number, _, name = rest.partition(" ")
        if state == "glob":
            glob = rest
        elif state == "many" or (glob in globs and state in _CAUSES):
            return _CAUSES[state].format(name)
        elif glob in globs and state in ("fresh", "grown") and number.isdigit():
            unmatched.pop(glob, None)
            kind = Grown if state == "grown" else Copy
            found.setdefault(os.path.normpath(name), kind(name, f"{folder}/{number}"))
        elif glob in globs:
            raise Unreachable(f"{name} could not be copied to the run's folder", permanent=True)
    return next((f"{glob} is missing: the job wrote no such file" for glob in unmatched), [*found.values()])
