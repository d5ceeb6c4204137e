"""Writes the programs that compare a job's files with its baseline, and that replace one. Pure."""

import posixpath
from shlex import join

from executors.jobscript import source
from executors.jobscript.paths import RunPaths, under
from executors.jobscript.scripts import settings
from executors.model import baselines
from executors.model.evidence import MOST_BYTES, ON_THEIR_HOST
from executors.model.jobs import Compare, JobSpec

UPLOADED = "baselines"  # the folder, in a remote run's, that holds the copies of those which are kept here


def is_uploaded(paths: RunPaths) -> bool:
    return bool(paths.spec.ssh) and not paths.baselines.startswith(ON_THEIR_HOST)


def baseline_of(job: JobSpec, paths: RunPaths) -> str:
    """Gives the folder in which the job finds its baseline."""
    kept_in = under(paths.home, paths.baselines.removeprefix(ON_THEIR_HOST), paths.home)
    top = f"{paths.folder}/{UPLOADED}" if is_uploaded(paths) else kept_in
    return posixpath.join(top, baselines.folder_of(job, paths.site))


def known_as(job: JobSpec, paths: RunPaths) -> str:
    """Gives the folder that keeps the job's baseline, as the user would name it."""
    return posixpath.join(paths.baselines, baselines.folder_of(job, paths.site))


def program(compare: Compare) -> str:
    rtol, atol = compare.tolerance or ("", "")
    values = settings(rtol=rtol, atol=atol, most_bytes=MOST_BYTES)
    lists = f"rj_globs=({join(compare.files)})\nrj_command=({join(compare.command)})\n"
    return f'{_code("fresh.sh", "difference.sh", "compare.sh")}{values}{lists}rj_compare "$@"'


def accepting() -> str:
    """Its arguments are a function of accept.sh, and those of that function."""
    return f'{_code("accept.sh")}"$@"'


def _code(*names: str) -> str:
    text = "".join(map(source, ("globs.sh", "copies.sh", "baseline.sh", *names)))
    return text + settings(marker=baselines.MARKER, format=baselines.FORMAT)
