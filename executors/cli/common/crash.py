"""What the command says of an error that nothing else has dealt with. Its exit code is never a job's."""

import errno
import sys

from executors.cli.common.terminal import complain

_AT_A_LIMIT = {
    errno.EMFILE,
    errno.ENFILE,
    errno.EAGAIN,
    errno.ENOMEM,
    errno.ENOSPC,
    errno.EDQUOT,
    errno.EFBIG,
}


def exit_code(is_exec: bool) -> int:
    """It says that there is no verdict. For `exec`, a 3 would read as the job's own code."""
    return 125 if is_exec else 3


def is_a_limit(error: BaseException | None) -> bool:
    """Whether it comes of the machine's limits on open files, processes, memory or disk."""
    if error is None:
        return False
    return (
        isinstance(error, MemoryError)
        or (isinstance(error, OSError) and error.errno in _AT_A_LIMIT)
        or (isinstance(error, RuntimeError) and str(error) == "can't start new thread")
        or is_a_limit(error.__cause__)
    )


def explain(error: BaseException) -> None:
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
