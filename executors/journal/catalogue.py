"""Lists the runs in one folder, and tells whether anything may still need each of them."""

import os
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from executors.journal.lock import has_writer
from executors.journal.reader import Reader
from executors.model import layout
from executors.model.errors import StorageError
from executors.model.jobs import RunSpec

RUNNING, INTERRUPTED, UNCONFIRMED, FINISHED = "running", "interrupted", "unconfirmed", "finished"


class Entry(NamedTuple):
    folder: str
    spec: RunSpec
    state: str
    started: float
    ended: float | None
    exit_code: int | None
    counts: dict[str, int]  # This has the number of jobs in each state.
    executors: frozenset[str]  # Only those that were sent something are named.


def run_folders(parent: str) -> Iterator[str]:
    """A link is left out, since the run that it leads to lives elsewhere."""
    with suppress(FileNotFoundError, NotADirectoryError), os.scandir(parent) as entries:
        for each in entries:
            if each.is_dir(follow_symlinks=False) and os.path.exists(f"{each.path}/{layout.JOURNAL}"):
                yield each.path


def read_entry(folder: str, locked: bool = False) -> Entry:
    """`locked` says that the caller holds the run's lock. Raises StorageError."""
    # This is asked before the journal is read, because a runner writes its last line before it leaves.
    running = not locked and has_writer(folder)
    run = Reader(folder).run
    if running:
        state = RUNNING
    elif run.ended is None and run.jobs:
        state = INTERRUPTED
    elif run.cancelling or any(job.last and job.last.may_still_run for job in run.jobs):
        state = UNCONFIRMED
    else:
        state = FINISHED
    executors = {attempt.executor for job in run.jobs for attempt in job.attempts}
    executors.update(each.executor for each in run.allocations.values())
    counts = {name.value: count for name, count in run.counts.items() if count}
    code = None if run.ended is None else run.exit_code
    return Entry(folder, run.spec, state, run.started, run.ended, code, counts, frozenset(executors))


def read_all(parent: str) -> tuple[list[Entry], dict[str, str]]:
    """Returns the runs, the newest first, and for each folder that cannot be read, the reason."""
    entries, unreadable = [], {}
    try:
        folders = list(run_folders(parent))
    except OSError as error:
        raise StorageError(f"cannot list {parent}: {error.strerror}") from error
    for folder in folders:
        try:
            entries.append(read_entry(folder))
        except StorageError as error:
            unreadable[folder] = str(error)
    return sorted(entries, key=lambda entry: entry.started, reverse=True), unreadable
