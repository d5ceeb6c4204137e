"""Knows where the files of one download are on each side, and chooses those that have to be fetched."""

import os
import stat
from collections import defaultdict
from collections.abc import Sequence
from pathlib import PurePosixPath
from zlib import crc32

from executors.jobscript.paths import RunPaths, encode, start_folder
from executors.journal.replay import Run
from executors.model.attempts import AttemptSpec
from executors.runtime.transfers import marks, uploads
from executors.runtime.transfers.ledger import Entry, Ledger
from executors.transport.base import Listed
from executors.transport.ssh.archives import Globs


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
        self.source = start_folder(task, paths)
        self.inside = not (cwd.startswith(("/", "~")) or ".." in cwd.split("/"))
        self.folder = cwd if self.inside else ""  # It is relative to the job file's.
        self.target = os.path.join(run.spec.base, self.folder)
        self.uploaded = uploaded if self.inside else {}
        self.globs = Globs(task.plan.download)
        self.jobs = {each.spec.name for each in tasks}
        self.attempt = f"{run.spec.id}/{task.job}.{task.serial}"
        self.first_id = run.spec.first[0] if run.spec.first else run.spec.id
        self.request = f"{self.first_id}/{crc32(encode(repr((self.folder, task.plan.download)))):08x}"
        self.submitted = marks.submitted(paths, task)
        # These lie between the run's remote folder and the job's.
        self.folders_above = [f"{paths.base}/{each}" for each in PurePosixPath(self.folder).parents[:-1]]
        self.listing: dict[str, Listed] = {}
        self.current: set[str] = set()  # These remote files count as the attempt's results.
        self.entries: dict[str, Entry] = {}  # These are to be added to the ledger.
        self.notes: defaultdict[str, list[str]] = defaultdict(list)  # Each sentence has its files' names.
        self.conflicts: defaultdict[str, list[str]] = defaultdict(list)

    def covers(self, name: str) -> bool:
        return not name.startswith("/") and self.globs.cover(PurePosixPath(name).parts)

    def is_before(self, name: str, mark: str) -> bool:
        """Gives False where that is not known. Some file systems keep only whole seconds."""
        if mark not in self.listing:
            return False
        changed, marked = self.listing[name].changed, self.listing[mark].changed
        return changed < (int(marked) if changed.is_integer() else marked)

    def path(self, name: str) -> str:
        return os.path.normpath(os.path.join(self.target, name))

    def key(self, name: str) -> str:
        return os.path.normpath(os.path.join(self.folder, name))

    def origin(self, name: str) -> tuple[str, str]:
        """Gives the `source` and the `version` that the ledger keeps of a remote file."""
        found = self.listing[name]
        return uploads.address(self.paths, f"{self.source}/{name}"), f"{found.size} {found.changed}"

    def choose(self) -> list[str]:
        there = {
            name for name, each in self.listing.items() if self.covers(name) and not stat.S_ISDIR(each.mode)
        }
        old = {name for name in there if not self.inside and self.is_before(name, marks.began(self.paths))}
        inputs = set(filter(self._is_as_uploaded, there))
        fetched = {name: entry for name in there if (entry := self._fetched_as_it_is(name))}
        repeated = {
            name
            for name, entry in fetched.items()
            if entry.job in self.jobs and entry.author not in ("", self.attempt)
        }
        # An attempt that has added to what an earlier one wrote, as from a checkpoint, has taken that over.
        for alone in (Globs([glob]) for glob in self.task.plan.download if repeated):
            matched = {name for name in there - old - inputs if alone.cover(PurePosixPath(name).parts)}
            if not matched <= repeated:
                self.current |= matched
        self.current |= there - old - repeated
        if left := sorted(there - self.current):
            self.notes["left by an earlier run or attempt, and so not fetched"] = left
        if not there:
            self.notes["nothing matched"] = list(self.task.plan.download)
        return sorted(name for name in self.current - inputs if not self._is_here(name, name in fetched))

    def _is_as_uploaded(self, name: str) -> bool:
        sent, mark = self.uploaded.get(self.key(name)), self.listing.get(marks.uploaded(self.paths))
        return sent is not None and sent.is_untouched(self.listing[name], mark)

    def _fetched_as_it_is(self, name: str) -> Entry | None:
        """Gives the file's entry in the ledger, if this run has fetched it and it has not changed since."""
        if self.listing[name].changed.is_integer() and not self.is_before(name, self.submitted):
            return None  # It may have been written twice in that second.
        entry, now = self.ledger.files.get(self.key(name)), (self.first_id, *self.origin(name))
        return entry if entry and (entry.run, entry.source, entry.version) == now else None

    def _is_here(self, name: str, was_fetched: bool) -> bool:
        """It need not have been fetched, since both hosts may see the folder."""
        if not os.path.lexists(path := self.path(name)):
            return False
        here, there = os.lstat(path), self.listing[name]
        return was_fetched or (here.st_ino == there.inode and abs(here.st_ctime - there.changed) < 1e-6)
