"""What is known of one download: where its files are on each side, and what the user is to be told."""

import os
from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import NamedTuple
from zlib import crc32

from executors.jobscript.paths import RunPaths, encode, working_folder
from executors.journal.replay import Run
from executors.model.attempts import AttemptSpec
from executors.runtime.transfers import marks, uploads
from executors.runtime.transfers.ledger import Entry, Ledger
from executors.transport.base import Listed
from executors.transport.ssh.archives import Globs

_NAMES_SHOWN = 3
_SET_ASIDE = "set-aside"  # in the run's folder


class Marks(NamedTuple):
    began: str
    uploaded: str
    submitted: str


class Download:
    """A file's `name` is its path under the job's folder, on either side."""

    def __init__(
        self,
        run: Run,
        ledger: Ledger,
        paths: RunPaths,
        tasks: Sequence[AttemptSpec],
        uploaded: dict[str, uploads.Sent],
    ) -> None:
        task, cwd = tasks[0], tasks[0].plan.cwd
        self.run, self.ledger, self.paths, self.task = run, ledger, paths, task
        self.source = working_folder(task.plan, paths)
        self.inside = not (cwd.startswith(("/", "~")) or ".." in cwd.split("/"))
        self.folder = cwd if self.inside else ""  # under the job file's
        self.target = os.path.join(run.spec.base, self.folder)
        self.uploaded = uploaded if self.inside else {}
        self.globs = Globs(task.plan.download)
        self.jobs = {each.spec.name for each in tasks}
        self.attempt = f"{run.spec.id}/{task.job}.{task.serial}"
        self.first_id = uploads.first_id(run)
        self.request = f"{self.first_id}/{crc32(encode(repr((self.folder, task.plan.download)))):08x}"
        self.aside = os.path.join(run.folder, _SET_ASIDE, f"{task.job}.{task.serial}")
        self.marks = Marks(marks.began(paths), marks.uploaded(paths), marks.submitted(paths, task))
        between = PurePosixPath(self.folder).parents[:-1]  # the run's folder and the job's
        self.folders_above = [f"{paths.base}/{each}" for each in between]
        self.listing: dict[str, Listed] = {}
        self.current: set[str] = set()  # the remote files that count
        self.entries: dict[str, Entry] = {}  # for the ledger
        self.notes: dict[str, list[str]] = {}  # the names for each sentence
        self.conflicts: dict[str, list[str]] = {}

    @staticmethod
    def said(sentences: dict[str, list[str]]) -> list[str]:
        def some(names: list[str]) -> str:
            more = len(names) - _NAMES_SHOWN
            return ", ".join(names[:_NAMES_SHOWN]) + f" and {more} more" * (more > 0)

        return [f"{sentence}: {some(names)}" for sentence, names in sentences.items()]

    def covers(self, name: str) -> bool:
        return not name.startswith("/") and self.globs.cover(PurePosixPath(name).parts)

    def is_before(self, name: str, mark: str) -> bool:
        """False where that is not known. Some file systems keep only whole seconds."""
        if mark not in self.listing:
            return False
        changed, marked = self.listing[name].changed, self.listing[mark].changed
        return changed < (int(marked) if changed.is_integer() else marked)

    def note(self, sentence: str, name: str) -> None:
        self.notes.setdefault(sentence, []).append(name)

    def conflict(self, sentence: str, name: str) -> None:
        self.conflicts.setdefault(sentence, []).append(name)

    def path(self, name: str) -> str:
        return os.path.normpath(os.path.join(self.target, name))

    def key(self, name: str) -> str:
        return os.path.normpath(os.path.join(self.folder, name))

    def source_of(self, name: str) -> str:
        return uploads.address(self.paths, f"{self.source}/{name}")

    def version(self, name: str) -> str:
        return f"{self.listing[name].size} {self.listing[name].changed}"
