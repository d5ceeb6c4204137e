"""Writes the shell code for a failing command, `artifacts` and `stacks`. This is pure."""

import math
import posixpath
import re
from collections.abc import Callable
from shlex import join, quote

from executors.jobscript import source
from executors.jobscript.paths import RunPaths, start_folder, under, working_folder
from executors.jobscript.scripts import settings
from executors.model import written
from executors.model.attempts import AttemptSpec, time_limit
from executors.model.evidence import HELPERS, MOST_BYTES, MOST_FILES, STACK_SECONDS
from executors.model.jobs import Plan
from executors.model.layout import STAGE

Store = Callable[[str], str]  # keeps a text in a shared file, and gives its path within the run's folder

# Other options, such as -v or --posix, would show the trap or keep bash from reading it.
_PLAIN_OPTIONS = r"(-[eEu]*o (pipefail|errexit|nounset|errtrace) |-[eEu]+ )*"
_BEFORE_THE_SCHEDULER = STACK_SECONDS + 10


def gets_trap(plan: Plan) -> bool:
    """Says whether an ERR trap notes the command that fails. A `script` has to run just as it would alone."""
    program, *options = plan.shell
    return (
        not (plan.from_script or plan.expect.ctest)
        and posixpath.basename(program) == "bash"
        and bool(re.fullmatch(_PLAIN_OPTIONS, " ".join([*options, ""])))
        and not any(name in ("SHELLOPTS", "POSIXLY_CORRECT") for name, _ in plan.env)
    )


def set_trap(folder: str, store: Store, in_functions: bool) -> str:
    """Gives the command that sets it. It keeps `$?` and `$_`, and acts only where `set -e` ends the job.

    There is no EXIT trap: with one, bash may lose a signal that is sent to a child which it has just forked.
    """
    path = quote(f"{folder}/{store(source('failing_command.sh'))}")
    note = f'(builtin . {path} "$?" "${{PIPESTATUS[*]}}" "$rj_command") && ((1))'
    note = f"case ${{rj_command=$BASH_COMMAND}} in *) {note} ;; esac"  # A subshell has its own BASH_COMMAND.
    action = f"{{ case $-:$BASH_SUBSHELL in *e*:0) {note} ;; esac; }} 2>/dev/null"
    return f"trap {quote(action)} ERR" + "; set -E" * in_functions


def startup_file(trap: str) -> str:
    """Bash reads this as BASH_ENV; see rj_with_trap. Calling a function with `$_` leaves that as it was."""
    return (
        f"rj_begin() {{ unset -f rj_begin; {trap}\n"
        "BASH_ENV=$RUNJOBS_BASH_ENV; unset RUNJOBS_TRAP RUNJOBS_BASH_ENV\n"
        '[[ $BASH_ENV ]] || unset BASH_ENV; }; rj_begin "$_"\n'
        'if [[ ${BASH_ENV-} ]]; then . "$BASH_ENV"; fi'
    )


def extras(task: AttemptSpec, paths: RunPaths, store: Store, generates: str = "") -> str:
    """Stores what the wrapper reads for a job with `artifacts`, `stacks`, `stage`, or files to write."""
    plan = task.plan
    generated = generates and under(start_folder(task, paths), generates, paths.home)
    folder, name = posixpath.split(generated)
    shared = plan.allocation if paths.abilities.queued else None
    values = settings(
        artifacts_program=store(keeping(plan, paths)) if plan.artifacts else "",
        written_program=store(written_program(plan)) if plan.written else "",
        stacks_program=store(_stacks_program(plan, paths)) if plan.stacks else "",
        stacks_at=_stacks_at(plan, paths),
        allocation_ends=_whole_minutes(shared.time) if shared and not shared.current else 0,
        lead=_BEFORE_THE_SCHEDULER,
        generated=generated,
        old_generated=generated and f"{folder}/.{name}.runjobs-old",
    )
    if plan.stage is not None:
        from executors.jobscript import staging  # Most runs have neither of these.

        values += settings(stage_program=store(staging.program(task, bool(paths.spec.ssh))))
    if plan.compare:
        from executors.jobscript import comparing

        values += settings(
            compare_program=store(comparing.program(plan.compare)),
            start_folder=start_folder(task, paths),
            baseline=comparing.baseline_of(task.spec, paths),
            passing_codes=" ".join(map(str, plan.expect.returncode)) or "nonzero",
        )
    return store(source("extras.sh") + values)


def keeping(plan: Plan, paths: RunPaths) -> str:
    """Gives a program that copies the artifacts of the attempt whose files its argument names."""
    folder = quote(working_folder(plan, paths)) if plan.stage is None else f'"$1"{STAGE}'
    return _artifacts_program(f'rj_keep "$1" {folder} {join(plan.artifacts)}')


def offering() -> str:
    """Gives a program that holds some attempts' own folders to the limits, before they are fetched."""
    return _artifacts_program('rj_offer "$@"')


def _artifacts_program(call: str) -> str:
    limits = settings(most_bytes=MOST_BYTES, most_files=MOST_FILES)
    return source("globs.sh") + source("artifacts.sh") + limits + call


def written_program(plan: Plan) -> str:
    """Gives a program that notes the files of `plan.written` before the job, and copies them after it."""
    limits = settings(most_bytes=written.MOST_BYTES, most_files=written.MOST_FILES)
    code = "".join(map(source, ("globs.sh", "fresh.sh", "written.sh")))
    logs = f"rj_logs=({join({each.file: None for each in plan.metrics if each.file})})\n"
    return f'{code}{limits}{logs}rj_written "$1" "$2" {join(dict.fromkeys(plan.written))}'


def _stacks_program(plan: Plan, paths: RunPaths) -> str:
    text = f". {quote(paths.wrapper)} || exit\n{source('stacks.sh')}"
    if plan.allocation:
        text += "rj_on_nodes() { :; }\n"  # The agents of the other nodes find the request themselves.
    return text + settings(seconds=STACK_SECONDS, helpers=" ".join(HELPERS)) + 'rj_stacks "$@"'


def _whole_minutes(seconds: float) -> int:
    return math.ceil(seconds / 60) * 60


def _stacks_at(plan: Plan, paths: RunPaths) -> int:
    """Gives the second at which stacks are taken at the latest.

    A scheduler's limit is `time` in whole minutes. To ask it for a minute more would get a job refused
    whose `time` is all that its queue allows.
    """
    never = 2**31 - 1
    if not (plan.request.time and paths.abilities.queued) or plan.allocation:
        return never
    latest = _whole_minutes(plan.request.time) - _BEFORE_THE_SCHEDULER
    return latest if latest < (time_limit(plan, paths.spec)[0] or 0) else never
