"""Prints a command's lines and errors. Users' text never acts as a terminal escape or a CI command."""

import errno
import sys
from collections.abc import Iterable

from executors.report.outlet import Outlet
from executors.report.text import inert

_AT_A_LIMIT = {
    errno.EMFILE,
    errno.ENFILE,
    errno.EAGAIN,
    errno.ENOMEM,
    errno.ENOSPC,
    errno.EDQUOT,
    errno.EFBIG,
}


def say(lines: Iterable[str]) -> None:
    Outlet(sys.stdout).lines(map(inert, lines))


def complain(text: str) -> None:
    Outlet(sys.stderr).lines(inert(f"runjobs: {line}") for line in text.split("\n"))


def explain(error: BaseException) -> None:
    """Describes an error that nothing else has dealt with."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if is_a_limit(error):
        complain(f"stopped by a limit of this machine: {str(error) or 'out of memory'}")
    elif isinstance(error, ImportError):
        complain(f"a part of runjobs cannot be loaded; was it upgraded or removed meanwhile? ({error})")
    elif isinstance(error, OSError):
        complain(f"cannot go on: {error}")
    else:
        sys.excepthook(type(error), error, error.__traceback__)
        complain("this is a bug in runjobs")


def is_a_limit(error: BaseException) -> bool:
    """Tells whether it comes of the machine's limits on open files, processes, memory or disk."""
    return (
        isinstance(error, MemoryError)
        or (isinstance(error, OSError) and error.errno in _AT_A_LIMIT)
        or (isinstance(error, RuntimeError) and str(error) == "can't start new thread")
        or (error.__cause__ is not None and is_a_limit(error.__cause__))
    )


def no_verdict(is_exec: bool) -> int:
    """Gives the exit code after such an error. For `exec`, a 3 would read as the job's own code."""
    return 125 if is_exec else 3
