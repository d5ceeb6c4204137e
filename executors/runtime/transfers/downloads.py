"""Brings what `download` names to where it would be, had the job run here.

    list the remote files -> choose those that count -> fetch the new ones -> put each in its place

Nothing that is here is lost. A file that is out of date is moved into the run's folder, and one that the
user or another job has a claim to stays, so that the download fails.
"""

import errno
import os
import shutil
import stat
import tempfile
from collections.abc import Callable, Sequence
from pathlib import PurePosixPath
from threading import Lock
from typing import NamedTuple, TypeVar
from zlib import crc32

from executors import privacy
from executors.jobscript.paths import RunPaths, encode, working_folder
from executors.journal.replay import Run
from executors.model.attempts import AttemptSpec
from executors.model.errors import Unreachable
from executors.runtime.transfers import marks, uploads
from executors.runtime.transfers.ledger import Entry, Ledger, digest, stamp
from executors.threads import in_thread
from executors.transport.base import Listed, Transport
from executors.transport.ssh.archives import Globs, stays_inside

T = TypeVar("T")
_NAMES_SHOWN = 3
_SET_ASIDE = "set-aside"  # in the run's folder


class Marks(NamedTuple):
    began: str
    uploaded: str
    submitted: str


class Downloads:
    """Those of one run, from all of its hosts."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._ledger = Ledger(run.spec.base)
        self._lock = Lock()
        self._uploaded: dict[str, dict[str, uploads.Sent]] = {}  # by executor

    async def bring(self, transport: Transport, paths: RunPaths, tasks: Sequence[AttemptSpec]) -> list[str]:
        """For attempts that name the same files. Returns notes for the user."""
        if self._run.spec.upload and paths.spec.name not in self._uploaded:
            self._uploaded[paths.spec.name] = await uploads.read_list(transport, paths)
        one = _Download(self._run, self._ledger, paths, tasks, self._uploaded.get(paths.spec.name, {}))
        listing = await transport.list_files(
            one.source, tasks[0].plan.download, [*one.marks, *one.folders_above]
        )
        names = await self._here(lambda: one.choose(listing))
        draft = await self._here(one.make_draft_folder) if names else ""
        try:
            if names:
                await transport.fetch(one.source, {name: listing[name] for name in names}, draft)
            await self._here(lambda: one.settle(names, draft))
        finally:
            if draft:
                shutil.rmtree(draft, ignore_errors=True)
        if one.conflicts:
            raise Unreachable("; ".join(one.said(one.conflicts)), permanent=True)
        return one.said(one.notes)

    async def _here(self, work: Callable[[], T]) -> T:
        def alone() -> T:
            with self._lock:
                self._ledger.catch_up()
                return work()

        try:
            return await in_thread(alone)
        except OSError as error:
            raise Unreachable(
                f"{error.filename or 'a download'}: {error.strerror}", permanent=True
            ) from error


class _Download:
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
        self._run, self._ledger, self._paths, self._task = run, ledger, paths, task
        self.source = working_folder(task.plan, paths)
        self._inside = not (cwd.startswith(("/", "~")) or ".." in cwd.split("/"))
        self._folder = cwd if self._inside else ""  # under the job file's
        self._target = os.path.join(run.spec.base, self._folder)
        self._uploaded = uploaded if self._inside else {}
        self._globs = Globs(task.plan.download)
        self._jobs = {each.spec.name for each in tasks}
        self._attempt = f"{run.spec.id}/{task.job}.{task.serial}"
        self._first_id = uploads.first_id(run)
        self._request = f"{self._first_id}/{crc32(encode(repr((self._folder, task.plan.download)))):08x}"
        self._aside = os.path.join(run.folder, _SET_ASIDE, f"{task.job}.{task.serial}")
        self.marks = Marks(marks.began(paths), marks.uploaded(paths), marks.submitted(paths, task))
        between = PurePosixPath(self._folder).parents[:-1]  # the run's folder and the job's
        self.folders_above = [f"{paths.base}/{each}" for each in between]
        self._listing: dict[str, Listed] = {}
        self._current: set[str] = set()  # the remote files that count
        self._entries: dict[str, Entry] = {}  # for the ledger
        self.notes: dict[str, list[str]] = {}  # the names for each sentence
        self.conflicts: dict[str, list[str]] = {}

    @staticmethod
    def said(sentences: dict[str, list[str]]) -> list[str]:
        def some(names: list[str]) -> str:
            more = len(names) - _NAMES_SHOWN
            return ", ".join(names[:_NAMES_SHOWN]) + f" and {more} more" * (more > 0)

        return [f"{sentence}: {some(names)}" for sentence, names in sentences.items()]

    # What counts

    def choose(self, listing: dict[str, Listed]) -> list[str]:
        """The files to fetch."""
        self._listing = listing
        there = {name for name, each in listing.items() if self._covers(name) and not stat.S_ISDIR(each.mode)}
        old = {name for name in there if not self._inside and self._is_before(name, self.marks.began)}
        inputs = {name for name in there if self._is_as_uploaded(name)}
        repeated = {name for name in there if self._is_of_an_earlier_attempt(name)}
        # An attempt that has added to what an earlier one wrote, as from a checkpoint, has taken that over.
        for glob in self._task.plan.download if repeated else ():
            alone = Globs([glob])
            matched = {name for name in there - old - inputs if alone.cover(PurePosixPath(name).parts)}
            if not matched <= repeated:
                self._current |= matched
        self._current |= there - old - repeated
        for name in sorted(there - self._current):
            self._note("left by an earlier run or attempt, and so not fetched", name)
        if not there:
            self.notes["nothing matched"] = list(self._task.plan.download)
        return sorted(name for name in self._current - inputs if not self._is_here_already(name))

    def _covers(self, name: str) -> bool:
        return not name.startswith("/") and self._globs.cover(PurePosixPath(name).parts)

    def _is_before(self, name: str, mark: str) -> bool:
        """False where that is not known. Some file systems keep only whole seconds."""
        if mark not in self._listing:
            return False
        changed, marked = self._listing[name].changed, self._listing[mark].changed
        return changed < (int(marked) if changed.is_integer() else marked)

    def _is_as_uploaded(self, name: str) -> bool:
        sent, found, mark = self._uploaded.get(self._key(name)), self._listing[name], self.marks.uploaded
        if sent is None or mark not in self._listing:
            return False
        return (found.size, found.modified) == sent[:2] and found.changed <= self._listing[mark].changed

    def _is_of_an_earlier_attempt(self, name: str) -> bool:
        entry = self._same_version(name)
        return bool(entry and entry.job in self._jobs and entry.author not in ("", self._attempt))

    def _same_version(self, name: str) -> Entry | None:
        """The entry, if this run has fetched the file as it is now."""
        if self._listing[name].changed.is_integer() and not self._is_before(name, self.marks.submitted):
            return None  # it may have been written twice in that second
        entry = self._ledger.files.get(self._key(name))
        now = self._first_id, self._source_of(name), self._version(name)
        return entry if entry and (entry.run, entry.source, entry.version) == now else None

    def _is_here_already(self, name: str) -> bool:
        if not os.path.lexists(path := self._path(name)):
            return False
        here, there = os.lstat(path), self._listing[name]
        # Both hosts may see the folder.
        is_one_file = here.st_ino == there.inode and abs(here.st_ctime - there.changed) < 1e-6
        return is_one_file or bool(self._same_version(name))

    # Where it goes

    def make_draft_folder(self) -> str:
        self._make_folder("")
        return tempfile.mkdtemp(prefix=".download-", dir=self._target)

    def settle(self, names: Sequence[str], draft: str) -> None:
        try:
            self._clear_stale_files()
            for name in names:
                self._place(name, os.path.join(draft, name))
            for name, found in self._listing.items():
                if stat.S_ISDIR(found.mode) and self._covers(name) and not self._no_folder(name):
                    self._make_folder(name)
        finally:
            self._ledger.add(self._entries, self._request, self._jobs)

    def _clear_stale_files(self) -> None:
        """What the job did not leave there must not be found here as its result."""
        prefix = "" if (folder := self._key("")) == "." else f"{folder}/"
        named, all_run_again = self._globs.plain_names, {}
        beginnings = tuple(prefix + each for each in self._globs.beginnings)
        for key in [key for key in self._ledger.files if key.startswith(beginnings)]:
            name, entry = key.removeprefix(prefix), self._ledger.files[key]
            if name in self._current or not self._covers(name):
                continue
            if entry.run == self._first_id:
                is_stale = entry.job in self._jobs
                named.discard(name)
            else:  # a run of only some jobs leaves the results of the others
                if entry.request not in all_run_again:
                    all_run_again[entry.request] = (
                        self._ledger.jobs[entry.request] <= self._run.by_name.keys()
                    )
                is_stale = name in named or all_run_again[entry.request]
            if is_stale and entry.describes(self._path(name)):
                self._set_aside(name, "downloaded earlier but not left by this attempt, and so moved to")
        for name in sorted(named - self._current):
            if os.path.isfile(self._path(name)):
                self._conflict("the job did not write this, so move away the file of that name here", name)

    def _place(self, name: str, new: str) -> None:
        path, key = self._path(name), self._key(name)
        root = os.path.realpath(self._target)
        if not os.path.lexists(new) or (
            os.path.islink(new) and not stays_inside(os.readlink(new), os.path.dirname(path), root)
        ):
            self._note("not fetched, being no plain file or a link that leads outside", name)
            return
        if not os.path.islink(new):
            privacy.restrict(new, self._withheld(name))
        content, entry, sent = digest(new), self._ledger.files.get(key), self._uploaded.get(key)
        is_ours = bool(entry and entry.describes(path))
        if sent and sent.digest == content and not is_ours:
            return
        if why := self._obstacle(name):
            self._keep_apart(name, new, why)
            return
        if os.path.lexists(path):
            here = entry.digest if entry and is_ours else digest(path)
            if here != content and (why := self._claim_to(name, here, entry, is_ours)):
                self._keep_apart(name, new, why)
                return
            if not (os.path.islink(path) or os.path.islink(new)):
                privacy.restrict(new, privacy.withheld_by(os.stat(path).st_mode))
            is_own = entry and is_ours and (entry.run == self._first_id or self._asked_before(entry))
            if not (here == content or is_own or (sent and sent.digest == here)):
                self._set_aside(name, "in the way of the job's own, and so moved to")
        self._make_folder(os.path.dirname(name))
        _move(new, path)
        submit = self.marks.submitted
        author = self._attempt if submit in self._listing and not self._is_before(name, submit) else ""
        about = self._task.spec.name, author, self._request, self._source_of(name), self._version(name)
        self._entries[key] = Entry(content, stamp(path), self._first_id, *about)

    def _asked_before(self, entry: Entry) -> bool:
        return not self._jobs.isdisjoint(self._ledger.jobs[entry.request])

    def _claim_to(self, name: str, here: str, entry: Entry | None, is_ours: bool) -> str:
        """Why the file that is here has to stay, if it does. `here` is its digest."""
        if entry and is_ours:
            from_elsewhere = entry.run == self._first_id and entry.source != self._source_of(name)
            if from_elsewhere and entry.job not in self._jobs:
                return f"{entry.job} has downloaded another file to this name"
            return ""
        if sent := self._uploaded.get(self._key(name)):
            return "" if sent.digest == here else "it was changed here after its upload"
        if entry:
            return "it was changed here after its last download"
        is_new = os.lstat(self._path(name)).st_mtime > self._run.started
        return "it was written here during the run" if is_new else ""

    def _obstacle(self, name: str) -> str:
        if os.path.isdir(path := self._path(name)) and not os.path.islink(path):
            return "a folder has its name here"
        return self._no_folder(os.path.dirname(name))

    def _no_folder(self, name: str) -> str:
        """The user's own links are followed, as a job here would follow them. A host cannot plant any."""
        for folder in (PurePosixPath(name), *PurePosixPath(name).parents):
            path, key = self._path(str(folder)), self._key(str(folder))
            entry = self._entries.get(key) or self._ledger.files.get(key)
            is_planted = entry and os.path.islink(path) and entry.describes(path)
            if is_planted or (os.path.lexists(path) and not os.path.isdir(path)):
                return f"{folder} is no folder here"
        return ""

    def _withheld(self, name: str) -> int:
        """By the remote file and its folders. The run's own is only as private as the folder here."""
        folders = [*self.folders_above, *map(str, PurePosixPath(name).parents)]
        if os.path.normpath(self.source) == os.path.normpath(self._paths.base):
            folders = folders[:-1]
        bits = privacy.withheld_by(self._listing[name].mode)
        for each in filter(None, map(self._listing.get, folders)):
            bits |= privacy.withheld_by(each.mode)
        return bits

    def _make_folder(self, name: str) -> None:
        if not os.path.isdir(path := self._path(name)):
            if name:
                self._make_folder(os.path.dirname(name))
            found = self._listing.get(name or ".")
            os.makedirs(path, found.mode & 0o777 | 0o700 if found else 0o777, exist_ok=True)

    def _set_aside(self, name: str, sentence: str) -> None:
        self._note(f"{sentence} {self._put_aside(self._path(name), 'earlier', name)}", name)

    def _keep_apart(self, name: str, new: str, why: str) -> None:
        folder = self._put_aside(new, "fetched", name)
        self._conflict(f"not replaced, as {why} (the job's own is in {folder})", name)

    def _put_aside(self, path: str, kind: str, name: str) -> str:
        """Returns the folder. It is private, since those that hid the file are left behind."""
        os.makedirs(self._aside, 0o700, exist_ok=True)
        kept = os.path.join(self._aside, kind, name)
        os.makedirs(os.path.dirname(kept), exist_ok=True)
        while kind == "earlier" and os.path.lexists(kept):
            kept += "~"
        _move(path, kept)
        return os.path.join(self._aside, kind)

    def _note(self, sentence: str, name: str) -> None:
        self.notes.setdefault(sentence, []).append(name)

    def _conflict(self, sentence: str, name: str) -> None:
        self.conflicts.setdefault(sentence, []).append(name)

    def _path(self, name: str) -> str:
        return os.path.normpath(os.path.join(self._target, name))

    def _key(self, name: str) -> str:
        return os.path.normpath(os.path.join(self._folder, name))

    def _source_of(self, name: str) -> str:
        return uploads.address(self._paths, f"{self.source}/{name}")

    def _version(self, name: str) -> str:
        return f"{self._listing[name].size} {self._listing[name].changed}"


def _move(source: str, target: str) -> None:
    """The target appears whole, also on another file system. A link there is replaced, and not followed."""
    try:
        os.replace(source, target)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        with tempfile.TemporaryDirectory(prefix=".download-", dir=os.path.dirname(target)) as folder:
            os.replace(shutil.copy2(source, folder, follow_symlinks=False), target)
        os.unlink(source)
