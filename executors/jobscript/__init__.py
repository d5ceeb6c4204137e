"""The shell text that runs on the nodes, and the records that it writes. Pure."""

import os
import re
from functools import cache


def source(name: str, folder: str = os.path.dirname(__file__)) -> str:
    """A file of our shell code, without comments and indents, since every job's shell has to read it."""
    return _read(os.path.join(folder, name))


@cache
def _read(path: str) -> str:
    with open(path, encoding="utf-8") as file:
        return re.sub(r"(?m)^ *(#.*\n)?", "", file.read())
