"""Clears what an earlier run left under a report's name, so that it cannot pass for this run's."""

import os
import re
import stat
from contextlib import suppress

# A report of any kind begins so. No job file or script does.
_BEGINNING = rb'\s*(<|\{\s*"format":)'


def clear(path: str, only_a_report: bool = False) -> None:
    """With `only_a_report`, a file of another kind is kept: the name may be a slip in the arguments."""
    with suppress(OSError, ValueError):
        found = os.stat(path)
        if path == "-" or not stat.S_ISREG(found.st_mode) or _is_one_of_our_streams(found):
            return
        if only_a_report:
            with open(path, "rb") as stream:
                if not re.match(_BEGINNING, stream.read(100)):
                    return
        os.truncate(path, 0)
        # A new file would lose its links, and might be open to more readers.
        if found.st_nlink == 1 and found.st_mode & stat.S_IROTH and not os.path.islink(path):
            os.unlink(path)


def _is_one_of_our_streams(found: os.stat_result) -> bool:
    """`/dev/stdout` is one, when the shell has sent that to a file."""
    for fd in range(3):
        with suppress(OSError):
            if os.path.samestat(found, os.fstat(fd)):
                return True
    return False
