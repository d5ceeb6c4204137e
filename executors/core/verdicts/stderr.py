"""What the end of a failed job's output says about the cause. Pure."""

import re
import signal
from typing import NamedTuple

from executors.core.verdicts import exit_codes
from executors.model.states import Reason, Verdict
from executors.model.submissions import Abilities, OwnView
from executors.model.words import one_line, signal_name

TAIL_BYTES = 64000  # A wide step ends with a line for each node, or a traceback for each task.
_TAIL_LINES = 6  # A line has to be so near the end, unless the exit code bears it out.
# What a launcher prints while it ends a step, which does not show that the job went on.
_LAUNCHER_LINE = re.compile(r"(srun|slurmstepd\S*|flux-\w+\S*): |\[[-0-9T:.]+\] error: |[0-9.]+s: ")
# As the C library describes them.
_SIGNALS = {
    "Hangup": signal.SIGHUP,
    "Interrupt": signal.SIGINT,
    "Quit": signal.SIGQUIT,
    "Illegal instruction": signal.SIGILL,
    "Trace/breakpoint trap": signal.SIGTRAP,
    "Aborted": signal.SIGABRT,
    "Bus error": signal.SIGBUS,
    "Floating point exception": signal.SIGFPE,
    "Killed": signal.SIGKILL,
    "User defined signal 1": signal.SIGUSR1,
    "Segmentation fault": signal.SIGSEGV,
    "User defined signal 2": signal.SIGUSR2,
    "Broken pipe": signal.SIGPIPE,
    "Alarm clock": signal.SIGALRM,
    "Terminated": signal.SIGTERM,
    "CPU time limit exceeded": signal.SIGXCPU,
    "File size limit exceeded": signal.SIGXFSZ,
    "Bad system call": signal.SIGSYS,
}
# What the launchers of Slurm, MPICH and Open MPI print for a program that they cannot start.
_NOT_STARTED = re.compile(
    r"error: execve\(\): |\bexecvp error on file "
    r"| was unable to ((launch|start) the specified application|find the specified executable)"
)
# srun names the tasks that fail. So an error of its own, with no task named, means that none ran.
_SRUN_GAVE_UP = re.compile(r'srun: (error|fatal): |Try "srun --help"')
_SRUN_NAMES_TASK = re.compile(r"srun: error: \S+ tasks? \d")
# MPICH's and Intel MPI's launcher exits with the bare number of a rank's signal, and names it on stdout.
_RANK_KILLED = re.compile(
    r"(?m)^(?:YOUR APPLICATION TERMINATED WITH THE EXIT STRING: .* \(signal|= +KILLED BY SIGNAL:) (\d+)\b.*"
)
_LAUNCHER_BROKE = "process manager error waiting for completion"  # MPICH's, as when the ranks end at once
_LAST_LINES_OF_STDOUT = 40  # Intel MPI gives a few lines to each rank
_TASK_EXITED = re.compile(r"Exited with exit code (\d+)")


def may_explain(verdict: Verdict, abilities: Abilities) -> bool:
    """Whether it is worth reading the end of the output of an attempt with this verdict."""
    if verdict.reason is Reason.TIMEOUT:
        return bool(abilities.stderr_causes)
    return verdict.reason in (Reason.EXIT_CODE, Reason.SIGNAL, Reason.NOT_RUN)


def explained(
    verdict: Verdict,
    tail: str,
    abilities: Abilities,
    stdout: str = "",
    nonzero: bool = False,
    at_command: bool = False,
) -> Verdict:
    """A failure in the light of the last `TAIL_BYTES` of the job's stderr, and of its stdout."""
    found = _by_launcher(verdict, tail, abilities, stdout)
    # A command that `set -e` stopped at, unlike the job's own `exit`, has a code above 128 from a signal.
    if not found and at_command and verdict.reason is Reason.EXIT_CODE and (verdict.returncode or 0) > 128:
        found = exit_codes.no_own_exit(verdict.returncode or 0)
    found = found or verdict
    if found.reason is Reason.NOT_RUN and verdict.reason is not Reason.NOT_RUN and not nonzero:
        return found._replace(reason=Reason.EXIT_CODE)  # A missing program gives the same.
    return found


class Refusal(NamedTuple):
    """The site has refused one of a job's steps."""

    line: str
    at_limit: bool  # Its scheduler job will get no further step.


def refusal(lines: str, view: OwnView, packed: bool) -> Refusal | None:
    """Takes the launcher's errors from the end record. Most are the job's own mistakes."""
    for pattern in filter(None, (view.step_limit, view.step_refused, view.narrowed_step_refused * packed)):
        if found := re.search(f"(?:{pattern}).*", lines):
            return Refusal(one_line(found[0], 200), pattern == view.step_limit)
    return None


def unexpected(failure: Verdict, tail: str, abilities: Abilities, stdout: str = "") -> Verdict | None:
    """For a job that was expected to fail: the verdict, if its program did not choose to."""
    for text in (tail, stdout):  # `2>&1 | tee log` sends the launcher's errors to stdout.
        if found := _by_launcher(failure, text, abilities, stdout):
            return None if found.reason is Reason.EXIT_CODE else found
        lines = text.splitlines()[-_TAIL_LINES:]
        if failure.returncode == 255 and _LAUNCHER_BROKE in "".join(lines):
            detail = f"its launcher failed before it told how the program ended ({_LAUNCHER_BROKE})"
            return failure._replace(reason=Reason.LAUNCH_FAILED, detail=detail)
        if lines and _SRUN_GAVE_UP.match(lines[-1]) and not _SRUN_NAMES_TASK.search(text):
            return _with_cause(failure, Reason.NOT_RUN, lines[-1], None)
    return exit_codes.no_own_exit(failure.returncode or 0)


def _by_launcher(verdict: Verdict, tail: str, abilities: Abilities, stdout: str) -> Verdict | None:
    lines = tail.splitlines()
    if verdict.reason in (Reason.EXIT_CODE, Reason.NOT_RUN) and abilities.launcher_fault:
        for line in lines[-_TAIL_LINES:]:
            if re.fullmatch(abilities.launcher_fault, line):
                return _with_cause(verdict, Reason.LAUNCH_FAILED, line, None)
    # A script may have carried on after a step that failed, and then failed for a cause of its own.
    if verdict.reason is Reason.TIMEOUT or (verdict.returncode or 0) <= 128:
        own = [index for index, line in enumerate(lines) if not _LAUNCHER_LINE.match(line)]
        lines = lines[own[-_TAIL_LINES] :] if len(own) >= _TAIL_LINES else lines
    if failure := next(filter(_NOT_STARTED.search, lines), None):
        return _with_cause(verdict, Reason.NOT_RUN, failure, None)
    for pattern, cause in abilities.stderr_causes:
        matches = filter(None, (re.search(pattern, line) for line in reversed(lines)))
        if found := min(matches, key=lambda match: _precedence(match.string), default=None):
            description = (found.groupdict().get("signal") or "").removesuffix(" (core dumped)")
            exited = _TASK_EXITED.search(found.string)
            # A task may be a script, which passes on what became of its program.
            if exited and (passed_on := exit_codes.no_own_exit(int(exited[1]))) and passed_on.reason:
                return _with_cause(verdict, passed_on.reason, found.string, passed_on.signal)
            return _with_cause(verdict, cause, found.string, _SIGNALS.get(description))
    # It also names the signal with which it has ended the other ranks, so only a crash counts.
    for rank in _RANK_KILLED.finditer("\n".join(stdout.splitlines()[-_LAST_LINES_OF_STDOUT:])):
        if int(rank[1]) in exit_codes.CRASHES:
            return _with_cause(verdict, Reason.SIGNAL, rank[0], int(rank[1]))
    return None


def _precedence(line: str) -> int:
    """Of the tasks that exited, one whose program crashed says most, and one that was told to end least."""
    exited = _TASK_EXITED.search(line)
    code = int(exited[1]) if exited else 0
    return 2 if code in exit_codes.OF_OTHER_TASKS else 0 if exit_codes.no_own_exit(code) else 1


def _with_cause(verdict: Verdict, cause: Reason, line: str, number: int | None) -> Verdict:
    quoted, is_crash = one_line(line, 200), number in exit_codes.CRASHES
    if verdict.reason is Reason.TIMEOUT:
        # The other tasks may have waited for one that had died. Other signals may come from the limit itself.
        if cause is not Reason.OUT_OF_MEMORY and not is_crash:
            return verdict
        quoted += f"; then {verdict.detail}"
    if cause is Reason.OUT_OF_MEMORY:
        return verdict._replace(reason=cause, detail=f"it ran out of memory ({quoted})")
    if cause is Reason.NOT_RUN:
        return Verdict(cause, f"its launcher could not start the program ({quoted})", verdict.returncode)
    if verdict.reason is Reason.SIGNAL and not is_crash:
        return verdict
    if cause is Reason.LAUNCH_FAILED:
        return verdict._replace(reason=cause, detail=f"its parallel launcher could not start ({quoted})")
    if cause is Reason.SIGNAL and number:
        detail = f"a task was killed by {signal_name(number)} ({quoted})"
        return verdict._replace(reason=cause, detail=detail, signal=int(number))
    return (
        verdict._replace(detail=f"{verdict.detail} ({quoted})")
        if (verdict.returncode or 0) > 128
        else verdict
    )
