"""Removes finished runs from .runjobs, with their remote folders. History stays, and so does a run that is
live, whose jobs may still be queued, or that a remaining rerun uses. Exit code 3: one could not be removed.

examples:
  runjobs clean --keep 20
  runjobs clean --older-than 30d --dry-run
"""

import argparse
import math
import os
import re
import time
from collections.abc import Collection, Sequence
from contextlib import suppress

import anyio

from executors.cli.common import flags
from executors.cli.common.flags import flag
from executors.cli.common.terminal import complain, say
from executors.config import parse_duration
from executors.history.last_results import note_removal
from executors.history.store import Store, chosen_folder
from executors.journal import catalogue
from executors.journal.catalogue import Entry
from executors.journal.reader import RUNS
from executors.model import layout
from executors.model.errors import ConfigError, RunBusy, RunjobsError
from executors.model.words import plural
from executors.runner.connections import Connections
from executors.runner.removal import Remover, remote_executors

_NOT_FINISHED = {
    catalogue.RUNNING: "it is running",
    catalogue.INTERRUPTED: "its runner is gone, and jobs may still be queued; `resume` or `cancel` it",
    catalogue.UNCONFIRMED: "jobs of it may still be queued; `cancel` it",
}

FLAGS = (
    flag("--keep N", "keep the newest N finished runs", type=int),
    flag("--older-than TIME", "keep the runs that ended less than this long ago, such as 30d"),
    flag("--dry-run", "only say what would be removed"),
    flag("--local-only", "leave the remote folders, as of a host that is gone"),
    flags.HISTORY,
)


def main(args: argparse.Namespace) -> int:
    if args.keep is None and args.older_than is None:
        raise ConfigError("say which runs to remove, with --keep N or --older-than TIME")
    if (args.keep or 0) < 0:
        raise ConfigError(f"--keep: {args.keep} is less than 0")
    try:
        age = -math.inf if args.older_than is None else parse_duration(args.older_than, bare_seconds=False)
    except ValueError as error:
        raise ConfigError(f"--older-than: {error}") from None
    entries, unreadable = catalogue.read_all(RUNS)
    for folder, cause in unreadable.items():
        say([f"Kept {folder}: it cannot be read ({cause})."])
    return anyio.run(_clean, args, entries, due(entries, args.keep or 0, time.time() - age))


def due(entries: Sequence[Entry], keep: int, before: float) -> list[Entry]:
    """Gives the runs, newest first, that the flags do not keep. Only finished runs count towards `keep`."""
    newest = {each.folder for each in [e for e in entries if e.state == catalogue.FINISHED][:keep]}
    return [each for each in entries if each.folder not in newest and (each.ended or each.started) <= before]


async def _clean(args: argparse.Namespace, entries: Sequence[Entry], chosen: Sequence[Entry]) -> int:
    """The newest go first, so a rerun has gone by the turn of the run that it used."""
    history, users = chosen_folder(args.history), _Users()
    histories = {os.path.realpath(each) for each in {history, *(e.spec.history for e in entries)} if each}
    removed: set[str] = set()
    failed = False
    verb = "Would remove" if args.dry_run else "Removed"
    async with Connections() as connections:
        remover = Remover(connections)
        users.read_new_runs()
        for entry in chosen:
            if not args.dry_run:  # A rerun may have started while we removed other runs.
                users.read_new_runs()
            if why := _why_kept(entry, histories, users.of(entry, removed)):
                say([f"Kept {entry.folder}: {why}."])
                continue
            try:
                say([f"{verb} {await _remove(args, entry, remover)}."])
                removed.add(entry.folder)
                for folder in histories if entry.exit_code and not args.dry_run else ():
                    note_removal(Store(folder), entry.spec, entry.folder)
            except RunBusy as error:
                say([f"Kept {entry.folder}: {error}."])
            except RunjobsError as error:
                complain(f"cannot remove {entry.folder}: {error}")
                failed = True
    say([f"{verb} {len(removed)} of {plural(len(entries), 'run')}."])
    return 3 if failed else 0


async def _remove(args: argparse.Namespace, entry: Entry, remover: Remover) -> str:
    if args.dry_run:
        hosts = {spec.ssh.hosts[0]: None for spec in remote_executors(entry) if spec.ssh}
        remote_folders = [f"its folder on {host}" for host in hosts if not args.local_only]
    else:
        remote_folders = await remover.remove(entry, remote=not args.local_only)
    return ", and ".join([f"{entry.folder} ({entry.spec.name})", *remote_folders])


def _why_kept(entry: Entry, histories: Collection[str], user: str | None) -> str | None:
    if any(f"{each}/".startswith(f"{os.path.realpath(entry.folder)}/") for each in histories):
        return "it holds history"
    return _NOT_FINISHED.get(entry.state) or (user and f"the rerun {user} uses its files")


class _Users:
    """Finds the reruns that use a run's folder, also one that has just started or that we cannot read."""

    def __init__(self) -> None:
        self._seen: set[str] = set()
        self._by_first_id: dict[bytes, list[str]] = {}

    def read_new_runs(self) -> None:
        with suppress(OSError):
            for name in set(os.listdir(RUNS)) - self._seen:
                self._read(name)

    def of(self, entry: Entry, removed: Collection[str]) -> str | None:
        users = self._by_first_id.get(os.fsencode(entry.spec.id), ())
        return next((folder for folder in users if folder not in removed), None)

    def _read(self, name: str) -> None:
        """The first line of a rerun's journal has the id of the first run."""
        with suppress(OSError), open(f"{RUNS}/{name}/{layout.JOURNAL}", "rb") as journal:
            if (line := journal.readline()).endswith(b"\n"):
                self._seen.add(name)
                if first := re.search(rb'"first":\["([^"]*)"', line):
                    self._by_first_id.setdefault(first[1], []).append(f"{RUNS}/{name}")
