"""Which run and which of its jobs a command is about."""

import argparse
import os
from collections.abc import Iterable
from fnmatch import fnmatchcase

from executors.journal.fold import JobState, Run
from executors.journal.reader import latest
from executors.model.errors import RunjobsError


def run_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--run-dir", metavar="DIR", help="the run's folder (default: the latest in .runjobs)")


def folder(args: argparse.Namespace) -> str:
    return os.path.abspath(os.path.expanduser(args.run_dir) if args.run_dir else latest())


def jobs(run: Run, names: Iterable[str]) -> list[JobState]:
    """Each name is a job's own, a matrix's, or a glob."""
    chosen: dict[JobState, None] = {}
    for name in names:
        if name in run.by_name:
            found = [run.by_name[name]]
        else:
            found = [
                job for job in run.jobs if job.name.startswith(f"{name}[") or fnmatchcase(job.name, name)
            ]
        if not found:
            from difflib import get_close_matches

            hint = "".join(
                f"; did you mean {near}?" for near in get_close_matches(name, list(run.by_name)[:5000], 1)
            )
            raise RunjobsError(f"the run in {run.folder} has no job {name}{hint}")
        chosen.update(dict.fromkeys(found))
    return list(chosen)
