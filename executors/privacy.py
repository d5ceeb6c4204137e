"""From whom a file is hidden, so that its copies can be hidden from them too.

That is given as the permission bits which a copy must not have: none, those of others, or also the group's.
"""

import os
import stat
from collections.abc import Iterable
from contextlib import suppress


def withheld_by(mode: int) -> int:
    """By one file that cannot be read, or one folder that cannot be entered."""
    needed = stat.S_IXOTH if stat.S_ISDIR(mode) else stat.S_IROTH
    if mode & needed:
        return 0
    return stat.S_IRWXO if mode & needed << 3 else stat.S_IRWXG | stat.S_IRWXO


def withheld(path: str, below: str = "/") -> int:
    """By the file itself and the folders above it, but for `below` and those above that."""
    bits, path, top = 0, os.path.realpath(path), os.path.join(os.path.realpath(below), "")
    while not top.startswith(os.path.join(path, "")):
        with suppress(OSError):
            bits |= withheld_by(os.stat(path).st_mode)
        path = os.path.dirname(path)
    return bits


def strictest(each: Iterable[int]) -> int:
    """Each of the three values holds the bits of those below it."""
    return max(each, default=0)


def restrict(file: str, bits: int) -> None:
    if bits and (mode := stat.S_IMODE(os.stat(file).st_mode)) & bits:
        os.chmod(file, mode & ~bits)
