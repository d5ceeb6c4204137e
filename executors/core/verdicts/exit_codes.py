"""What the exit codes that shells reserve say about a command. Pure.

A shell ends with the code of the command that failed. So these hold through pipelines, substitutions, traps
and redirections, in any shell and any language.
"""

import signal

from executors.model.states import Reason, Verdict
from executors.model.words import signal_name

CRASHES = (signal.SIGILL, signal.SIGABRT, signal.SIGBUS, signal.SIGFPE, signal.SIGSEGV)
# When one task has failed, `srun` ends the others, and then exits with their code.
OF_OTHER_TASKS = (128 + signal.SIGKILL, 128 + signal.SIGTERM)
_NOT_STARTED = {126: "could not be run", 127: "was not found"}


def crash(code: int) -> Verdict | None:
    return no_own_exit(code) if code - 128 in CRASHES else None


def no_own_exit(code: int) -> Verdict | None:
    """The verdict for a command that was killed or never started; None for one that chose its code."""
    if code in _NOT_STARTED:
        return Verdict(Reason.NOT_RUN, f"a command {_NOT_STARTED[code]} (exit code {code})", code)
    if 0 < code - 128 < 32:
        return Verdict(Reason.SIGNAL, f"killed by {signal_name(code - 128)}", code, code - 128)
    return None
