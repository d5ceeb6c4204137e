"""Where a run's files and a job's folder are, as the job sees them. Pure."""

import posixpath
from typing import NamedTuple

from executors.model import layout
from executors.model.attempts import AttemptSpec
from executors.model.jobs import ExecutorSpec, Plan
from executors.model.submissions import Abilities


class RunPaths(NamedTuple):
    """Where an executor keeps a run, as its jobs see it."""

    spec: ExecutorSpec
    abilities: Abilities
    prefix: str
    folder: str  # our files
    run_dir: str  # RUNJOBS_RUN_DIR
    base: str  # where jobs start
    home: str
    inherits_env: bool
    wrapper: str
    bash: str = "/usr/bin/env bash"  # after `#!`
    baselines: str = ""  # their folder, on the submitting host unless it begins with `remote:`
    site: str = ""


def encode(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def working_folder(plan: Plan, paths: RunPaths) -> str:
    return under(paths.base, plan.cwd, paths.home) if plan.cwd else paths.base


def start_folder(task: AttemptSpec, paths: RunPaths) -> str:
    """With `stage`, the working folder is only where the copies come from."""
    if task.plan.stage is None:
        return working_folder(task.plan, paths)
    return f"{paths.folder}/{task.files}{layout.STAGE}"


def under(base: str, path: str, home: str) -> str:
    """`path` made absolute, on a host whose home folder is `home`."""
    if path == "~" or path.startswith("~/"):
        path = home + path[1:]
    return posixpath.join(base, path)
