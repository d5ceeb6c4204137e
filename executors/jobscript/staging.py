"""Writes the program that makes a staged folder. This is pure."""

from shlex import join, quote

from executors.jobscript import source
from executors.jobscript.scripts import settings
from executors.model.attempts import AttemptSpec
from executors.model.baselines import MARKER


def program(task: AttemptSpec, is_remote: bool = False, without_link: str = "exit") -> str:
    """Its arguments are the new folder, and the run's. `without_link` is run if a link cannot be made."""
    code = "".join(map(source, ("globs.sh", "copies.sh", "stage.sh"))) + settings(marker=MARKER)
    code += settings(advice="; to send it to this host, name it in `upload`" * is_remote)
    links = (f'rj_link {quote(name)} "$2"/{quote(folder)} || {without_link}\n' for name, folder in task.links)
    return f'{code}rj_stage "$1" {join(task.plan.stage or ())}\n{"".join(links)}'
