"""Each executor's wrapper, and the batch scripts of single jobs, arrays and packs. Pure."""

import math
import posixpath
from collections.abc import Sequence
from shlex import quote

from executors.jobscript import source
from executors.jobscript.paths import RunPaths, encode
from executors.model.attempts import AttemptSpec, agents_idle_limit
from executors.model.jobs import AllocationSpec
from executors.transport.base import File

PART = 10  # the most elements of an array whose lines share a file

# For a shell that took the submitter's options from the environment.
OWN_OPTIONS = "{ set +aCefuvx; } 2>/dev/null\n"

# See clients.sh. PATH cannot hold a folder whose name has a colon.
_GUARD_CLIENTS = """[ -n "$rj_packed${rj_shares_id-}" ] || return 0
case $rj_clients in *:*) return 0 ;; esac
export PATH="$rj_clients:$PATH" RUNJOBS_OWN_ID="$rj_id" RUNJOBS_OWN_RECORDS="${rj_packed:+$rj_records}"
export RUNJOBS_OWN_BIN="$rj_clients" RUNJOBS_OWN_PID=${BASHPID:-$(exec sh -c 'echo $PPID')}"""


def clients(paths: RunPaths) -> list[File]:
    """The scripts that stand in front of the scheduler's clients."""
    text = encode(f"#!{paths.bash}\n{OWN_OPTIONS}{source('clients.sh')}")
    folder = _clients_folder(paths)
    names = paths.abilities.own_view.guarded_clients
    return [File(f"{folder}/{name}", text, 0o555, shared=True) for name in names]


def _clients_folder(paths: RunPaths) -> str:
    return f"{paths.wrapper.removesuffix('.sh')}.bin"


def wrapper(paths: RunPaths) -> File:
    abilities = paths.abilities
    launcher, signal_tasks = abilities.impatient_launcher
    settings = {
        "dir": paths.folder,
        "run": paths.prefix,
        "run_dir": paths.run_dir,
        "base": paths.base,
        "queued": "1" * abilities.queued,
        "scheduler_kills": "1" * abilities.kills,
        "reports_cancels": "1" * abilities.reports_cancels,
        "launcher": launcher,
        "clients": _clients_folder(paths),
        "processes_text": source("processes.sh"),
    }
    functions = {
        "where": f'rj_id="{abilities.id_text}"\n'
        f'rj_restarts="{abilities.restarts_text}"\n'
        f'rj_nodes="{abilities.nodes_text}"\n'
        "rj_nodes=${rj_nodes%% *}\n"
        '[ -n "$rj_nodes" ] || rj_nodes=$(uname -n)',
        "ask_grace": f'rj_grace="{abilities.grace_text}"',
        "signal_tasks": signal_tasks,
        "hide_array": abilities.hide_array or ":",
        "hide_pack": abilities.hide_pack or ":",
        "adapt_launcher": abilities.adapt_launcher or ":",
        "guard_clients": _GUARD_CLIENTS,
    }
    text = OWN_OPTIONS + "".join(f"rj_{name}={quote(value)}\n" for name, value in settings.items())
    text += "".join(f"rj_{name}() {{\n{body}\n}}\n" for name, body in functions.items())
    text += "".join(map(source, ("signals.sh", "own_nodes.sh", "output.sh", "piped.sh", "wrapper.sh")))
    return File(paths.wrapper, encode(text), shared=True)


def allocation_code(paths: RunPaths, folder: str, spec: AllocationSpec | None) -> File:
    """What a shared allocation, or a pack of parallel jobs, reads after the wrapper."""
    settings = {
        "folder": folder,
        "wrapper": paths.wrapper,
        "bin": paths.spec.bin or "",
        "lost_after": str(math.ceil(paths.spec.lost_after)),
        "workers_text": source("workers.sh"),
        "whole_nodes": "1" * bool(spec and spec.cpus is None and not spec.current),
    }
    text = "".join(f"rj_{name}={quote(value)}\n" for name, value in settings.items())
    text += source("node.sh") + source("allocation.sh")
    if paths.abilities.allocation_file:
        with open(paths.abilities.allocation_file, encoding="utf-8") as file:
            text += file.read()
    return File(f"{folder}/allocation.sh", encode(text))


def describe_host() -> str:
    """A script that prints what an agent on this host would report."""
    return f"{source('node.sh')}rj_find_resources\nrj_status\n"


def batch(
    tasks: Sequence[AttemptSpec], lines: Sequence[str], paths: RunPaths, folder: str
) -> tuple[str, list[File]]:
    """The batch script of a single attempt or of an array, and the files in `folder` that it reads.

    The scheduler sends the script to every element, and a shell parses all of it. So the lines of a
    large array are kept in parts.
    """
    head, element = _head(tasks, paths), paths.abilities.element_text
    if len(lines) == 1:
        return f"{head}{lines[0]}\n", []
    cases = [f"{number}) {line} ;;\n" for number, line in enumerate(lines)]
    parts = [
        f'case "{element}" in\n{"".join(cases[first : first + PART])}*) exit 1 ;;\nesac\n'
        for first in range(0, len(cases), PART)
    ]
    if len(parts) == 1:
        return head + parts[0], []
    files = [File(f"{folder}/part-{number}.sh", encode(text)) for number, text in enumerate(parts)]
    return f"{head}. {quote(folder)}/part-$(({element} / {PART})).sh\n", files


def pack(
    tasks: Sequence[AttemptSpec], lines: Sequence[str], paths: RunPaths, path: str, workers: int, spread: bool
) -> str:
    """The batch script of a pack, which runs itself, at `path`, once for each worker."""
    abilities = paths.abilities
    worker = f'"$rj_sh" ${{BASH_VERSION:+-p}} {quote(path)} worker'
    launch = f"1 {abilities.spread.format(lanes=workers)} {worker}" if spread else f"{workers} {worker}"
    calls = "".join(
        f'[ -e "$rj_dir/{task.records}.start" ] || {{ {line}; }}\n'
        for task, line in zip(tasks, lines, strict=True)
    )
    prepare = ""
    if shares_nodes(paths, workers, spread):
        code = quote(f"{posixpath.dirname(path)}/allocation.sh")
        prepare = (
            f". {code} || exit\nrj_worker_number=${{2-}}\n[ $# -gt 0 ] || {{ {abilities.side_by_side}; }}\n"
        )
    many = f'if [ "${{1-}}" != worker ]; then rj_pack {launch}; exit 0; fi\n' if workers > 1 else ""
    return f"{_head(tasks, paths)}{prepare}{many}rj_packed=1\n{calls}exit 0\n"


def shares_nodes(paths: RunPaths, workers: int, spread: bool) -> bool:
    """Whether a pack's jobs start their own parallel steps side by side."""
    return bool(paths.abilities.side_by_side) and workers > 1 and not spread


def _head(tasks: Sequence[AttemptSpec], paths: RunPaths) -> str:
    return _head_for(all(task.plan.needs_only_sh for task in tasks), paths)


def _head_for(only_sh: bool, paths: RunPaths) -> str:
    # dash drops exported functions, such as `module`, and cannot pass every signal on. It serves only
    # jobs that ask for plain sh on a host that may have no bash.
    plain = only_sh and paths.bash.startswith("/usr/bin/env")
    return f"#!{'/bin/sh' if plain else paths.bash}\n. {quote(paths.wrapper)} || exit\n"


def batch_of_agents(paths: RunPaths, folder: str, spec: AllocationSpec, only_sh: bool) -> str:
    """The batch script of a shared allocation, whose submission's files are in `folder`."""
    call = f'rj_allocation {quote(folder)} {math.ceil(agents_idle_limit(spec))} "$@"'
    return f"{_head_for(only_sh, paths)}. {quote(folder)}/allocation.sh || exit\n{call}\n"
