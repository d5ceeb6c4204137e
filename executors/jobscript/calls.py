"""The line of shell that has the wrapper run one attempt, and the files that this line reads. Pure.

The line defines `rj_job`, which turns a fork of the wrapper into the job, and then calls `rj_attempt`.
It holds only what is short or the attempt's own. Scripts, `setup` and long lists of variables go in
files that are named by their content, so that any number of jobs share one copy.
"""

import math
import posixpath
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from functools import lru_cache, partial
from hashlib import blake2b
from shlex import quote
from typing import NamedTuple

from executors.jobscript import evidence, own_nodes, setup, source, streams
from executors.jobscript.paths import RunPaths, encode, start_folder, working_folder
from executors.model import layout, negation, references
from executors.model.attempts import AttemptSpec, time_limit
from executors.model.jobs import Plan, Streams
from executors.transport.base import File

_SH_FAMILY = frozenset({"sh", "bash", "dash", "ksh", "zsh"})
_IDENTIFIER = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_NEVER_FORWARDED = ("RUNJOBS_ID", "SHELLOPTS", "BASHOPTS")
_SETUP_SHELL = ["bash", "-e", "-o", "pipefail"]
_READY = 'echo ready >>"$rj_start_record"; set +a; rj_record=$rj_start_record; unset rj_start_record'
_LONGEST_INLINE = 400
_NO_STREAMS = Streams()
# A profile or `setup` may have put the scheduler's clients in front of those of clients.sh.
_GUARD_CLIENTS_AGAIN = (
    '{ case $PATH in "${RUNJOBS_OWN_BIN-}":*) ;; *) PATH=${RUNJOBS_OWN_BIN:+$RUNJOBS_OWN_BIN:}$PATH; esac; }'
    " 2>/dev/null"
)
# The wrapper removes this file, or else the runner does.
_SAVE_VARIABLES = "{{ (umask 077; export -p >|{}) || :; }} 2>/dev/null"
REFERENCED = "rj_env_"  # begins the shell variables that hold the values of a plan's references


class Call(NamedTuple):
    line: str  # has no newline, whatever the job's values hold
    files: list[File]


def attempt_call(
    task: AttemptSpec,
    paths: RunPaths,
    environ: Mapping[str, str],
    packed: bool,
    extra: Iterable[tuple[str, str]] = (),
    beside_others: bool = False,
) -> Call:
    """`environ` is the submitter's. `extra` are further variables, which the job's own outrank."""
    plan, abilities = task.plan, paths.abilities
    launch = _launch(plan, paths.folder, bool(abilities.own_view.guarded_clients))
    text = text_to_run(task.spec.run, plan)
    # With an empty line after `run`, failing_command.py can tell its last command from the end of the file.
    script = _shared(paths.folder, text.removesuffix("\n") + ("\n" if plan.from_script else "\n\n"))
    files = [*launch.files, script]
    steps = [launch.find_shell, "rj_hide_array" * (abilities.array_size > 1)]
    if packed and not plan.allocation:
        steps.append("rj_hide_pack")
    if forwards(plan, paths):
        forwarded = encode(_referenced(plan, environ) + _forwarded(plan.pass_env, environ, paths))
        files.append(File(f"{paths.folder}/{task.files}.env", forwarded, 0o600))
        steps.append("rj_read_forwarded")
    folder = working_folder(plan, paths)
    steps.append('rj_enter "$rj_base"' if folder == paths.base else f"rj_enter {_word(folder)}")
    if plan.stage is not None:
        steps.append("rj_enter_stage || rj_cannot_start script")
    if plan.compare:
        steps.append("rj_before_comparing || rj_cannot_start output")
    if generates := task.spec.generates.file if task.spec.generates else "":
        steps.append("rj_set_aside || rj_cannot_start script")
    if plan.written:
        steps.append("rj_look_at_written before || rj_cannot_start output")
    mpirun = ("RUNJOBS_MPIRUN", own_nodes.mpirun(task, paths, packed, beside_others))
    if _may_fail(plan) or text != task.spec.run:  # The text differs if it has a check such as `! srun ./x`.
        extra = [("SLURM_EXIT_ERROR", "126"), *extra]  # what srun exits with for an error of its own, not 1
    steps.append(_export([*_our_variables(task, paths, packed), mpirun, *extra]))
    steps.append(own_nodes.step(task, paths, beside_others))
    if plan.streams != _NO_STREAMS and (redirections := list(streams.steps(task, paths, packed, _word))):
        steps += [f'rj_read "$rj_dir/{_store(files, paths.folder, source("streams.sh"))}"', *redirections]
    steps += [*launch.env, _export(task.spec.variables), launch.command]

    limit, limit_name = time_limit(plan, paths.spec)
    limits = f"{math.ceil(limit or 0)} {limit_name} {math.ceil(plan.silence_timeout or 0)}"
    flags = " setup" * bool(plan.setup) + " piped" * plan.piped + " keep" * plan.keep_processes
    if plan.artifacts or plan.stacks or plan.written or generates or plan.compare or plan.stage is not None:
        extras = evidence.extras(task, paths, partial(_store, files, paths.folder), generates)
        flags += " -" * (2 - len(flags.split())) + f" {extras}"
    attempt = f"rj_attempt {task.files} {task.records} {limits} {_relative(script, paths.folder)}{flags}"
    return Call(f"rj_job() {{ {'; '.join(filter(None, steps))}; }}; {attempt}", files)


def _our_variables(task: AttemptSpec, paths: RunPaths, packed: bool) -> Iterable[tuple[str, str]]:
    plan, abilities = task.plan, paths.abilities
    yield "RUNJOBS_JOB", task.spec.name
    yield "RUNJOBS_ATTEMPT", str(task.number)
    if abilities.origin_variable:
        from_base = plan.cwd_from_script and plan.stage is None
        yield abilities.origin_variable, paths.base if from_base else start_folder(task, paths)
    if abilities.name_variable:
        yield abilities.name_variable, plan.scheduler_name or task.spec.name
    counts = dict(abilities.own_view.restart_variables(plan.request, task.number - 1))
    counts |= abilities.own_view.size_variables(plan.request) if packed else {}
    yield from ((name, str(count)) for name, count in counts.items())
    yield from plan.request.variables or ()


def _may_fail(plan: Plan) -> bool:
    return plan.expect.nonzero or any(plan.expect.returncode)


class _Launch(NamedTuple):
    """The steps that depend on the plan alone."""

    find_shell: str
    env: list[str]
    command: str
    files: list[File]


@lru_cache(maxsize=256)
def _launch(plan: Plan, folder: str, guarded: bool) -> _Launch:
    files: list[File] = []

    def stored(text: str) -> str:
        files.append(_shared(folder, text + "\n"))
        return files[-1].path

    def step(text: str) -> str:
        if len(text) <= _LONGEST_INLINE:
            return text
        stored(text)
        return f'rj_read "$rj_dir/{_relative(files[-1], folder)}"'

    of_job, of_cell = set(plan.job_env), set(plan.cell_env)
    common = [pair for pair in plan.env if pair[0] not in of_cell]
    env = [
        step(_export(pair for pair in common if pair[0] not in of_job)),
        step(_export(pair for pair in common if pair[0] in of_job)),
        _export(pair for pair in plan.env if pair[0] in of_cell),
    ]
    shell, in_shell = plan.shell, is_shell(plan.shell)
    # A login shell reads profiles, which `env` outranks.
    login = in_shell and any(re.fullmatch(r"--login|-[a-z]*l[a-z]*", word) for word in shell)
    relogin = login and plan.env
    first = [f". {quote(stored(env_file(plan.env)))}"] if relogin else []
    if relogin and plan.referenced:
        env.append(f"export {' '.join(REFERENCED + name for name in plan.referenced)}")
    # Each level of `setup` is run by the job's own shell or, if that is another language, by bash.
    first += setup.steps([quote(stored(negation.checked(text))) for text in plan.setup], _READY)
    if plan.setup and in_shell:
        first.append(f"{{ . {quote(stored(setup.NOTE_EXIT))}; }} 2>/dev/null")
    if guarded and (login or plan.setup):
        first.append(_GUARD_CLIENTS_AGAIN)
    prepare = ""
    if evidence.gets_trap(plan):
        store = partial(_store, files, folder)
        # `set -E` hands a job's own ERR trap on to its functions too. So it is added only where a crash
        # inside a function's pipeline could otherwise pass as the failure that is expected.
        trap = evidence.set_trap(folder, store, in_functions=_may_fail(plan))
        if first:
            first.append(f"{{ . {quote(stored(trap))}; }} 2>/dev/null")
        else:
            prepare = f"rj_with_trap {store(evidence.startup_file(trap))}; "
    if plan.setup:
        prepare = 'export rj_start_record="$rj_records.start"; '
    if plan.saves_variables:
        if first:
            first.append(_SAVE_VARIABLES.format('"${RUNJOBS_JOB_DIR%.d}.env"'))
        else:
            prepare = _SAVE_VARIABLES.format('"$rj_files.env"') + f"; {prepare}"
    if first:
        # Either way, $0 is the script and its lines keep their numbers.
        last = '. "$0"' if in_shell else f'exec {" ".join(map(quote, shell))} "$0" "$@"'
        runner = [word for word in shell if word not in ("-", "--")] if in_shell else _SETUP_SHELL
        shell = (*runner, "-c", "; ".join([*first, last]))
    program, find_shell = _word(shell[0]), ""
    if (in_shell or first) and any(name == "PATH" for name, _ in plan.env):
        program, find_shell = '"$rj_shell"', f"rj_shell=$(command -v {program}) || rj_shell={program}"
    elif program == "bash" and not plan.pass_env:
        program = (
            '"${rj_bash:-bash}"'  # This spares two searches of PATH, which may begin in the run's folder.
        )
    words = [program, *map(_word, shell[1:]), '"$rj_script"', *map(_word, plan.args)]
    # A syntax error ends a shell with a code that a program may choose too. `zsh -n` fails for sound texts.
    named = plan.shell[: 1 + (posixpath.basename(plan.shell[0]) == "env")]
    if in_shell and _may_fail(plan) and not named[-1].endswith("zsh"):
        check = " ".join(words[: len(named)])
        check += " -O extglob" * named[-1].endswith("bash")  # which the text may turn on
        prepare = f'[ ! -r "$rj_script" ] || {check} -n "$rj_script" || rj_cannot_start syntax; {prepare}'
    command = f"{prepare}rj_exec {' '.join(words)}"
    return _Launch(find_shell, env, command if len(command) < 4000 else step(command), files)


def text_to_run(run: str, plan: Plan) -> str:
    """A `script` runs unchanged. The shell of a `run` may come after other words, such as a container's."""
    for_a_shell = not plan.from_script and any(posixpath.basename(word) in _SH_FAMILY for word in plan.shell)
    return negation.checked(run) if for_a_shell else run


def is_shell(words: tuple[str, ...]) -> bool:
    names = [posixpath.basename(word) for word in words[:2]]
    return names[-1 if names[0] == "env" else 0] in _SH_FAMILY


@lru_cache(maxsize=256)
def _shared(folder: str, text: str) -> File:
    data = encode(text)
    name = layout.shared_text(blake2b(data, digest_size=12).hexdigest())
    return File(f"{folder}/{name}", data, 0o555, shared=True)


def _store(files: list[File], folder: str, text: str) -> str:
    files.append(_shared(folder, text + "\n"))
    return _relative(files[-1], folder)


def _relative(file: File, folder: str) -> str:
    return file.path[len(folder) + 1 :]


def _word(text: str) -> str:
    """Quoted for the wrapper, on one line."""
    return quote(text).replace("\n", "'\"$rj_newline\"'")


def _export(variables: Iterable[tuple[str, str]], quoted: Callable[[str], str] = _word) -> str:
    def word(value: str) -> str:
        if len(pieces := references.split(value)) == 1:
            return quoted(value)
        parts = enumerate(pieces)
        return "".join(f'"${REFERENCED}{part}"' if place % 2 else quoted(part) for place, part in parts)

    words = " ".join(f"{name}={word(value)}" for name, value in variables)
    return words and f"export {words}"


def env_file(variables: Sequence[tuple[str, str]]) -> str:
    """Sets them in a shell that has inherited the values of their references. `set -x` shows none."""
    text = _export(variables, quote)
    held = " ".join(REFERENCED + name for name in references.names(value for _, value in variables))
    return f"{{ {text}; unset {held}; }} 2>/dev/null" if held else text


def forwards(plan: Plan, paths: RunPaths) -> bool:
    """Also where jobs inherit the environment: a site or an option can turn that off."""
    return bool(plan.referenced or (plan.pass_env and (paths.abilities.queued or not paths.inherits_env)))


def _referenced(plan: Plan, environ: Mapping[str, str]) -> str:
    """A job never starts without a value that it was promised."""
    return "".join(
        f"{REFERENCED}{name}={quote(environ[name])}\n"
        if name in environ
        else f"echo 'runjobs: {name} was not set when this attempt was submitted' >&2; rj_cannot_start env\n"
        for name in plan.referenced
    )


def _forwarded(patterns: Sequence[str], environ: Mapping[str, str], paths: RunPaths) -> str:
    lines = []
    for name, value in environ.items():
        wanted = any(fnmatchcase(name, pattern) for pattern in patterns)
        if not wanted or not _IDENTIFIER.fullmatch(name) or name in _NEVER_FORWARDED:
            continue
        # With `command`, a name that the shell keeps read-only does not end the job.
        line = f"command export {name}={quote(value)} 2>/dev/null || :\n"
        if paths.inherits_env:  # what the scheduler has set or changed stays
            line = f'[ -n "${{{name}+set}}" ] && [ -z "${{rj_env_withheld-}}" ] || {line}'
        lines.append(line)
    return "".join(lines)
