"""Writes the wrapper, and the batch scripts of jobs, arrays, packs and allocations. This is pure."""

import math
import posixpath
from collections.abc import Mapping, Sequence
from shlex import quote

from executors.jobscript import source, whole_file
from executors.jobscript.paths import RunPaths, encode
from executors.model.attempts import AttemptSpec, agents_idle_limit
from executors.model.jobs import AllocationSpec
from executors.transport.base import File

PART = 10  # the most elements of an array whose lines share a file

# Over SSH, bash is started without -p, and so takes the submitter's options from the environment.
_OWN_OPTIONS = "{ set +aCefuvx; } 2>/dev/null\n"


def settings(**values: object) -> str:
    """Gives values to variables that a file of shell code declares. True is 1, and False is empty."""
    texts = {name: "1" * value if isinstance(value, bool) else str(value) for name, value in values.items()}
    return "".join(f"rj_{name}={quote(text)}\n" for name, text in texts.items())


def _files(names: str) -> str:
    return "".join(source(f"{name}.sh") for name in names.split())


def clients(paths: RunPaths) -> list[File]:
    """Gives the scripts that stand in front of the scheduler's clients."""
    names = paths.abilities.own_view.guarded_clients
    startup = File(
        f"{_clients_folder(paths)}/runjobs-full-paths", encode(source("full_paths.sh")), shared=True
    )
    return [*_programs(paths, dict.fromkeys(names, _files("guards clients"))), startup] if names else []


def step_programs(paths: RunPaths) -> list[File]:
    """Gives what jobs need to start their steps side by side."""
    programs = paths.abilities.own_view.step_programs
    return _programs(paths, {name: "".join(map(source, files)) for name, files in programs})


def _programs(paths: RunPaths, texts: Mapping[str, str]) -> list[File]:
    folder, head = _clients_folder(paths), f"#!{paths.bash}\n{_OWN_OPTIONS}"
    return [File(f"{folder}/{name}", encode(head + text), 0o555, shared=True) for name, text in texts.items()]


def _clients_folder(paths: RunPaths) -> str:
    return f"{paths.wrapper.removesuffix('.sh')}.bin"


def wrapper(paths: RunPaths) -> File:
    abilities = paths.abilities
    parts = (
        _OWN_OPTIONS,
        source("state.sh"),
        settings(run=paths.prefix, dir=paths.folder, run_dir=paths.run_dir, base=paths.base),
        settings(queued=abilities.queued, scheduler_kills=abilities.kills),
        settings(reports_cancels=abilities.reports_cancels, bin=paths.spec.bin or ""),
        settings(clients=_clients_folder(paths) if abilities.own_view.guarded_clients else ""),
        settings(guarded=" ".join(abilities.own_view.guarded_clients)),
        _files("shell wrapper launch piped job own_nodes output signals timer processes leftovers hooks"),
        f'rj_ask_scheduler() {{\nrj_id="{abilities.id_text}"\nrj_restarts="{abilities.restarts_text}"\n'
        f'rj_nodes="{abilities.nodes_text}"\n}}\n',
        f'rj_ask_grace() {{\necho "{abilities.grace_text}"\n}}\n',
        abilities.allocation_file and whole_file(abilities.allocation_file),
    )
    return File(paths.wrapper, encode("".join(parts)), shared=True)


def describe_host() -> str:
    """Gives a script that prints what an agent on this host would report."""
    return f"{source('node.sh')}rj_find_resources\nrj_status\n"


def batch(lines: Sequence[str], paths: RunPaths, folder: str) -> tuple[str, list[File]]:
    """Gives the batch script of one attempt or of an array, and the files in `folder` that it reads.

    The scheduler sends the script to every element, and a shell parses all of it. So the lines of a
    large array are kept in parts.
    """
    head, element = _head(paths), paths.abilities.element_text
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
    """Gives the batch script of a pack, which runs itself, at `path`, once for each worker."""
    text = _head(paths)
    if workers > 1:
        worker = f'"$BASH" -p {quote(path)} worker'
        launch = f"1 {paths.abilities.spread.format(lanes=workers)}" if spread else workers
        prepare = "rj_prepare_pack; " * shares_nodes(paths, workers, spread)
        text += source("pack.sh") + settings(folder=posixpath.dirname(path))
        text += f"[[ ${{1-}} == worker ]] || {{ {prepare}rj_pack {launch} {worker}; exit 0; }}\n"
        text += "rj_worker_number=$2 HOSTNAME=$(uname -n)\n"  # The launcher has passed on the first node's.
    calls = "".join(
        f"[[ -e $rj_dir/{task.records}.start ]] || {{ {line}; }}\n"
        for task, line in zip(tasks, lines, strict=True)
    )
    return f"{text}rj_packed=1\n{calls}exit 0\n"


def shares_nodes(paths: RunPaths, workers: int, spread: bool) -> bool:
    """Says whether a pack's jobs start their own parallel steps side by side."""
    return bool(paths.abilities.own_view.step_programs) and workers > 1 and not spread


def batch_of_agents(paths: RunPaths, folder: str, spec: AllocationSpec) -> str:
    """Gives the batch script of a shared allocation, whose submission's files are in `folder`."""
    seconds = f"{math.ceil(agents_idle_limit(spec))} {math.ceil(paths.spec.lost_after)}"
    code = _files("node allocation agent" + " holdings" * spec.current)
    code += settings(whole_nodes=spec.cpus is None and not spec.current)
    return f'{_head(paths)}{code}rj_allocation {quote(folder)} {seconds} "$@"\n'


def _head(paths: RunPaths) -> str:
    return f"#!{paths.bash}\n. {quote(paths.wrapper)} || exit\n"
