"""Finds which run and which of its jobs a command is about."""

import argparse
import os
from collections.abc import Collection, Iterable
from fnmatch import fnmatchcase

from executors.journal.lock import was_left_open
from executors.journal.reader import RUNS, Reader, latest
from executors.journal.replay import JobState, Run
from executors.model.errors import RunjobsError
from executors.model.jobs import NODE
from executors.report.facts import some


def folder(args: argparse.Namespace) -> str:
    chosen = os.path.expanduser(args.run_dir) if args.run_dir else latest()
    if not os.path.exists(chosen) and os.path.isdir(by_id := os.path.join(RUNS, chosen)):
        chosen = by_id
    return os.path.abspath(chosen)


def reader(args: argparse.Namespace) -> Reader:
    return Reader(folder(args))


def others_unfinished(args: argparse.Namespace, run: Run) -> list[str]:
    """If the user named no run, gives a line about the other runs that have a runner, or have lost one."""
    if args.run_dir:
        return []
    folders = (os.path.join(RUNS, name) for name in sorted(os.listdir(RUNS), reverse=True))
    others = [each for each in folders if was_left_open(each) and not os.path.samefile(each, run.folder)]
    return [f"Other runs have not ended; choose one with --run-dir: {some(others, 5)}"] if others else []


def jobs(run: Run, names: Iterable[str]) -> list[JobState]:
    chosen: dict[str, None] = {}
    for name in names:
        if not (found := matching(run.by_name, name)):
            from difflib import get_close_matches

            hint = "".join(
                f"; did you mean {near}?" for near in get_close_matches(name, list(run.by_name)[:5000], 1)
            )
            raise RunjobsError(f"the run in {run.folder} has no job {name}{hint}")
        chosen.update(dict.fromkeys(found))
    named = [run.by_name[name] for name in chosen]
    return [job for job in named if not job.is_replaced] or named


def matching(names: Collection[str], wanted: str) -> list[str]:
    """`wanted` is a job's name, a matrix's, or a glob. A name also stands for its cells of `each_node`."""
    if wanted in names:
        cell = f"{wanted[:-1]},{NODE}=" if wanted.endswith("]") else f"{wanted}[{NODE}="
        return [wanted, *(name for name in names if name.startswith(cell))]
    return [name for name in names if name.startswith(f"{wanted}[") or fnmatchcase(name, wanted)]


def one_job(run: Run, name: str | None = None) -> JobState:
    """A run of one job, as that of `exec`, needs no name."""
    found = jobs(run, ["*" if name is None else name])
    if len(found) > 1:
        what = "the run has" if name is None else f"{name} is"
        raise RunjobsError(f"{what} several jobs; name one of {some([each.name for each in found], 5)}")
    return found[0]
