"""The shell code for a failing command, `artifacts` and `stacks`. A job reads only what it needs. Pure."""

import math
import posixpath
import re
from collections.abc import Callable
from functools import lru_cache
from shlex import join, quote

from executors.jobscript import source
from executors.jobscript.paths import RunPaths, under, working_folder
from executors.jobscript.scripts import OWN_OPTIONS
from executors.model.attempts import time_limit
from executors.model.evidence import HELPERS, MOST_BYTES, MOST_FILES, STACK_SECONDS, is_one_command
from executors.model.jobs import Plan

Store = Callable[[str], str]  # keeps a text in a shared file, and gives its path within the run's folder

# These are compiled on first use, since a job of one command needs none.
_PLAIN_OPTIONS = r"(-[eEu]*o (pipefail|errexit|nounset|errtrace) |-[eEu]+ )*"
# These guesses only choose to know less. A text that lists its traps, or shows what they run, gets none.
_WOULD_SEE_A_TRAP = (
    r"(?m)\btrap[ \t]*(-p|$|[|;>)`])|\bset\b.*\s(-[a-zA-Z]*[vT]|verbose|functrace)"
    r"|\b(DEBUG|RETURN|CHLD|SIGCHLD)[ \t]*($|[;#])|XTRACEFD"
)
_FUNCTION = r"\(\s*\)\s*\{|\bfunction\s"
# Functions get the trap only with `set -E`. That also hands on traps that the text or a sourced file
# sets, and makes a subshell with several commands fork for its last.
_WOULD_SEE_ERRTRACE = (
    r"(?m)\b(trap|source|eval|SHELLOPTS)\b|(^|[;&|{\s])\.\s|\$\{?-|\bset\s+[-+]o[ \t]*($|[|;>)`])|`"
    r"|\([^()]*[;&\n]|\([^()]*\("
)
_BEFORE_THE_SCHEDULER = STACK_SECONDS + 10


@lru_cache(maxsize=256)
def trap_options(run: str, plan: Plan) -> str | None:
    """The shell options with which an ERR trap finds the command that fails; None if the job gets no trap."""
    program, *options = plan.shell
    if plan.from_script or plan.expect.ctest or is_one_command(run):
        return None
    if posixpath.basename(program) != "bash" or not re.fullmatch(_PLAIN_OPTIONS, " ".join([*options, ""])):
        return None
    own_options = any(name in ("SHELLOPTS", "POSIXLY_CORRECT") for name, _ in plan.env)
    if own_options or re.search(_WOULD_SEE_A_TRAP, run):
        return None
    return "-E" * bool(
        re.search(_FUNCTION, run) and not plan.setup and not re.search(_WOULD_SEE_ERRTRACE, run)
    )


def set_trap(folder: str, store: Store) -> str:
    """The trap keeps `$?` and `$_`, and acts only where `set -e` is about to end the job's own shell.

    There is no EXIT trap: with one, bash may lose a signal that is sent to a child which it has just forked.
    """
    path = quote(f"{folder}/{store(source('failing_command.sh'))}")
    note = f'(builtin . {path} "$?" "${{PIPESTATUS[*]}}" "$rj_command") && ((1))'
    note = f"case ${{rj_command=$BASH_COMMAND}} in *) {note} ;; esac"  # a subshell has its own BASH_COMMAND
    return f"trap {quote(f'{{ case $-:$BASH_SUBSHELL in *e*:0) {note} ;; esac; }} 2>/dev/null')} ERR"


def startup_file(trap: str, options: str) -> str:
    """Bash reads it as BASH_ENV; see rj_with_trap. Calling a function with `$_` leaves that as it was."""
    return (
        f"rj_begin() {{ unset -f rj_begin; {trap}\n"
        "BASH_ENV=$RUNJOBS_BASH_ENV; unset RUNJOBS_TRAP RUNJOBS_BASH_ENV\n"
        f'[[ $BASH_ENV ]] || {{ unset BASH_ENV; {f"set {options}; " * bool(options)}}}; }}; rj_begin "$_"\n'
        'if [[ ${BASH_ENV-} ]]; then . "$BASH_ENV"; fi'
    )


def extras(plan: Plan, paths: RunPaths, store: Store, generates: str = "") -> str:
    """The file that the wrapper reads for a job with `artifacts`, `stacks` or a file that it `generates`."""
    settings = {
        "generated": generates and under(working_folder(plan, paths), generates, paths.home),
        "artifacts_program": store(keeping(plan, paths)) if plan.artifacts else "",
        "stacks_program": store(_stacks_program(plan, paths)) if plan.stacks else "",
        "stacks_at": str(_stacks_at(plan, paths)),
    }
    return store(_settings(settings) + source("extras.sh") + (generates and source("generating.sh")))


def keeping(plan: Plan, paths: RunPaths) -> str:
    """A program that copies the artifacts of the attempt whose files its argument names."""
    return _artifacts_program(f'rj_keep "$1" {join([working_folder(plan, paths), *plan.artifacts])}')


def offering() -> str:
    """A program that holds some attempts' own folders to the limits, before they are fetched."""
    return _artifacts_program('rj_offer "$@"')


def _artifacts_program(call: str) -> str:
    limits = _settings({"most_bytes": str(MOST_BYTES), "most_files": str(MOST_FILES)})
    return f"{OWN_OPTIONS}{limits}{source('artifacts.sh')}{call}"


def _stacks_program(plan: Plan, paths: RunPaths) -> str:
    on_nodes = paths.abilities.on_nodes or "echo 'this scheduler has no way to reach it'"
    if paths.spec.bin:
        on_nodes = f"PATH={quote(paths.spec.bin)}:$PATH\n{on_nodes}"
    return (
        OWN_OPTIONS
        + _settings({"seconds": str(STACK_SECONDS), "helpers": " ".join(HELPERS)})
        + f"rj_on_nodes() {{\n{':' if plan.allocation else on_nodes}\n}}\n"
        + "".join(map(source, ("processes.sh", "own_nodes.sh", "stacks.sh")))
    )


def _stacks_at(plan: Plan, paths: RunPaths) -> int:
    """The second at which stacks are taken at the latest. A scheduler's limit is `time` in whole minutes.

    To ask it for a minute more would get a job refused whose `time` is all that its queue allows.
    """
    never = 2**31 - 1
    if not (plan.request.time and paths.abilities.queued) or plan.allocation:
        return never
    latest = math.ceil(plan.request.time / 60) * 60 - _BEFORE_THE_SCHEDULER
    return latest if latest < (time_limit(plan, paths.spec)[0] or 0) else never


def _settings(values: dict[str, str]) -> str:
    return "".join(f"rj_{name}={quote(value)}\n" for name, value in values.items())
