"""A script that repeats one attempt by hand, with no wrapper and none of a run's files. Pure."""

import re
from collections.abc import Iterable, Iterator, Sequence
from shlex import join, quote

from executors.jobscript import own_nodes, setup, staging, streams
from executors.jobscript.calls import REFERENCED, env_file, is_shell, text_to_run
from executors.jobscript.paths import RunPaths, working_folder
from executors.model import negation
from executors.model.attempts import AttemptSpec
from executors.model.jobs import DEFAULT_SHELL, Plan

# The nodes of whichever allocation the script finds itself in, and a host file with a line for each task.
_NODES = r"""nodes=$(
    if [ -n "${FLUX_URI-}" ]; then flux hostlist --expand instance | tr ' ' '\n'
    elif [ -n "${PBS_NODEFILE-}${COBALT_NODEFILE-}" ]; then cat "${PBS_NODEFILE:-$COBALT_NODEFILE}"
    elif [ -n "${SLURM_JOB_NODELIST-}" ]; then scontrol show hostnames
    fi | awk '!seen[$1]++' | grep . || uname -n
)
export RUNJOBS_NODES="$(echo $nodes | tr ' ' ,)" RUNJOBS_HOSTFILE="$repro/hosts"
export RUNJOBS_GPUS="${CUDA_VISIBLE_DEVICES:-${ROCR_VISIBLE_DEVICES:-${ZE_AFFINITY_MASK-}}}"
echo $nodes | awk -v n="$RUNJOBS_TASKS" '{ for (i = 0; i < n; i++) print $(int(i * NF / n) + 1) }' \
    >"$RUNJOBS_HOSTFILE"
"""
_FOLDER = """\
# The job's text and its RUNJOBS_JOB_DIR go in a new folder, which stays only if the job leaves files there.
repro=$(mktemp -d "$PWD/repro.XXXXXX") && mkdir "$repro/files" || exit
trap 'rmdir "$repro/files" 2>/dev/null && rm -r "$repro"' EXIT
"""
_STAGED_FOLDER = """\
# The job's text, its RUNJOBS_JOB_DIR and its staged folder go in a new folder, which stays.
repro=$(mktemp -d "$PWD/repro.XXXXXX") && mkdir "$repro/files" || exit
echo "The job starts in $repro/stage" >&2
"""


def script(task: AttemptSpec, paths: RunPaths, header: Iterable[str]) -> str:
    """`header` is the lines after `#!`: the scheduler's directives, and comments."""
    plan = task.plan
    setups = {f"setup-{number}": negation.checked(text) for number, text in enumerate(plan.setup, 1)}
    lines = [
        "#!/usr/bin/env bash",
        *header,
        *_forwarded(plan.pass_env),
        *_referenced(plan.referenced),
        "",
        _FOLDER if plan.stage is None else _STAGED_FOLDER,
        *(_write(name, text) for name, text in (setups | {"job": text_to_run(task.spec.run, plan)}).items()),
        f"cd {quote(working_folder(plan, paths))} || exit",
        *_exports(_our_variables(task, paths)),
        *_staging(task, paths),
        'export RUNJOBS_JOB_DIR="$repro/files"',
        _NODES,
        *_command(plan, list(setups), [*plan.env, *task.spec.variables], _input(plan, paths)),
    ]
    return "\n".join(lines) + "\n"


def _staging(task: AttemptSpec, paths: RunPaths) -> Iterator[str]:
    if task.plan.stage is not None:
        yield _write("staging", staging.program(task, without_link=":"))
        yield f'bash -p "$repro/staging" "$repro/stage" {quote(paths.folder)} || exit'
        yield 'export RUNJOBS_SOURCE_DIR="$PWD"; cd "$repro/stage" || exit'
        if paths.abilities.origin_variable:
            yield f'export {paths.abilities.origin_variable}="$PWD"'


def _forwarded(patterns: Sequence[str]) -> Iterator[str]:
    if patterns:
        yield f"# The values of `pass_env` were not recorded. Set these for the job: {' '.join(patterns)}"
    for name in filter(str.isidentifier, patterns):
        yield f'[ -n "${{{name}+set}}" ] || echo "warning: {name} is not set" >&2'


def _referenced(names: Sequence[str]) -> Iterator[str]:
    if names:
        yield f"# The values that `env` reads were not recorded. Set these for the job: {' '.join(names)}"
    for name in names:
        yield f'export {REFERENCED}{name}="${{{name}?is not set}}"'


def _our_variables(task: AttemptSpec, paths: RunPaths) -> Iterator[tuple[str, str]]:
    plan, abilities = task.plan, paths.abilities
    yield "RUNJOBS_JOB", task.spec.name
    yield "RUNJOBS_ATTEMPT", str(task.number)
    yield "RUNJOBS_RUN_DIR", paths.run_dir
    yield "RUNJOBS_TASKS", str(plan.request.task_count)
    yield "RUNJOBS_MPIRUN", own_nodes.mpirun(task, paths, packed=False, beside_others=False)
    if abilities.origin_variable:
        yield abilities.origin_variable, paths.base if plan.cwd_from_script else working_folder(plan, paths)
    if abilities.name_variable:
        yield abilities.name_variable, plan.scheduler_name or task.spec.name


def _input(plan: Plan, paths: RunPaths) -> str:
    if plan.streams.input:
        return paths.abilities.raw_options.stream_file(plan.streams.input, "input", "", quote)
    return quote(streams.fed_input(paths)) if plan.streams.fed else "/dev/null"


def _command(
    plan: Plan, setups: Sequence[str], variables: Sequence[tuple[str, str]], input: str
) -> Iterator[str]:
    """As in a run, `setup` shares the job's shell, and `env` outranks the profiles of a login shell."""
    in_shell = is_shell(plan.shell)
    words = [word for word in plan.shell if word not in ("-", "--")] if in_shell else DEFAULT_SHELL
    steps = ['. "${0%/*}/env"'] * bool(variables)
    steps += setup.steps([f'"${{0%/*}}/{name}"' for name in setups])
    if variables:
        yield _write("env", env_file(variables))
    if steps:
        steps.append('. "$0"' if in_shell else f'exec {join(plan.shell)} "$0" "$@"')
    shell = [*words, "-c", "; ".join(steps)] if steps else plan.shell
    yield " ".join([join(shell), '"$repro/job"', *map(quote, plan.args), f"<{input}"])


def _exports(variables: Iterable[tuple[str, str]]) -> Iterator[str]:
    return (f"export {name}={quote(value)}" for name, value in variables)


def _write(name: str, text: str) -> str:
    text += "\n" * (not text.endswith("\n"))
    # Flux refuses a script that has one of its directives below the first command.
    if (split := re.sub("(flux|FLUX):", r"\1'':", quote(text))) != quote(text):
        return f'printf %s {split} >"$repro/{name}"\n'
    end = "END"
    while end in text:
        end += "_"
    return f"cat >\"$repro/{name}\" <<'{end}'\n{text}{end}\n"
