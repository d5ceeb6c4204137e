"""Remembers, from one run to the next, which files under a folder were put there by downloads.

It is a file of JSON lines, in which a later line about a path replaces an earlier one. Several runs may
append to it at once. A line that is lost only makes a file count as the user's own.
"""

import hashlib
import json
import os
import stat
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from executors.journal.reader import RUNS

_FORMAT = 1
_SPARE_LINES = 1000


def digest(path: str) -> str:
    """Stands for a file's content, or for a link's text. It is empty for anything else."""
    mode = os.lstat(path).st_mode
    if stat.S_ISLNK(mode):
        return f"link to {os.readlink(path)}"
    if not stat.S_ISREG(mode):
        return ""
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def stamp(path: str) -> str:
    """While this stays the same, the file need not be read again."""
    found = os.lstat(path)
    return f"{found.st_size} {found.st_mtime_ns} {found.st_ctime_ns}"


class Entry(NamedTuple):
    """Describes one file as a download left it."""

    digest: str
    stamp: str
    run: str  # the id; for a rerun, that of the first run
    job: str
    author: str  # the attempt that fetched it, if the file changed after that attempt's submit
    request: str  # stands for the run, the folder and the globs, which many jobs may have in common
    source: str  # its host and its path there
    version: str  # its size and time there

    def describes(self, path: str) -> bool:
        return os.path.lexists(path) and (stamp(path) == self.stamp or digest(path) == self.digest)


class Ledger:
    """Paths are relative to `base`. Its methods raise OSError."""

    def __init__(self, base: str) -> None:
        self.files: dict[str, Entry] = {}
        self.jobs: defaultdict[str, set[str]] = defaultdict(set)  # Each request has the jobs that made it.
        self._folder = os.path.join(base, RUNS)
        self._path = os.path.join(self._folder, f"downloads-{os.getuid()}.jsonl")
        self._inode = self._offset = 0

    def catch_up(self) -> None:
        """Reads what other runs have added."""
        with suppress(FileNotFoundError), open(self._path, "rb") as file:
            if (inode := os.fstat(file.fileno()).st_ino) != self._inode:
                self._inode, self._offset = inode, 0
            is_first_look, lines = not self._offset, 0
            file.seek(self._offset)
            while (line := file.readline()).endswith(b"\n"):
                self._offset, lines = self._offset + len(line), lines + 1
                with suppress(ValueError, TypeError, KeyError):
                    self._read(line)
            if is_first_look and lines > 2 * len(self.files) + _SPARE_LINES:
                self._shorten()

    def add(self, files: dict[str, Entry], request: str, jobs: Iterable[str]) -> None:
        new = set(jobs) - self.jobs[request]
        self.files |= files
        self.jobs[request] |= new
        if not (files or new):
            return
        if not os.path.isdir(self._folder):
            os.makedirs(self._folder, exist_ok=True)
            with open(os.path.join(self._folder, ".gitignore"), "w") as stream:
                stream.write("*\n")
        _append(self._path, files, {request: new})

    def _read(self, line: bytes) -> None:
        found = json.loads(line)
        if found["format"] != _FORMAT:
            return
        if "path" in found:
            self.files[found["path"]] = Entry(*(found[field] for field in Entry._fields))
        else:
            self.jobs[found["request"]].update(found["jobs"])

    def _shorten(self) -> None:
        draft = f"{self._path}.{os.urandom(4).hex()}"
        _append(draft, self.files, {each.request: self.jobs[each.request] for each in self.files.values()})
        os.replace(draft, self._path)


def _append(path: str, files: dict[str, Entry], jobs: dict[str, set[str]]) -> None:
    lines: list[dict[str, object]] = [{"request": key, "jobs": sorted(names)} for key, names in jobs.items()]
    lines += ({"path": name, **entry._asdict()} for name, entry in files.items())
    text = "".join(json.dumps({"format": _FORMAT} | line) + "\n" for line in lines)
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600), "ab") as file:
        file.write(text.encode())
