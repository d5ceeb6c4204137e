"""Writes the shell text that runs on the nodes, and reads the records that it leaves. This is pure."""

import os
import re
from functools import cache

# A command that runs the shell text which follows it. With -p, bash takes no options or functions from the
# environment, and with --norc it reads no start-up file under sshd.
RUN_BASH = ("bash", "--norc", "-p", "-c")

# A program that needs such a file has it once, at its start.
_INCLUDE = r"source (\S*state|globs|fresh|copies|baseline|difference)\.sh\n"


@cache
def source(name: str, folder: str = os.path.dirname(__file__)) -> str:
    """Gives a file of our shell code without comments and indents, since every job's shell has to read it."""
    return re.sub(r"(?m)^ *(#.*\n)?", "", whole_file(os.path.join(folder, name)))


@cache
def whole_file(path: str) -> str:
    """Keeps comments and indents, which may matter in another package's here-documents."""
    with open(path, encoding="utf-8") as file:
        return re.sub(f"(?m)^{_INCLUDE}", "", file.read())
