"""Finds the other history folders that have runs of a job file, so that `--failed` sees their failures.

The default history is in the current folder. That beside the job file or in the build folder is always looked
at. A run that uses any other leaves a pointer to it in the user's home, with the run's id.
"""

import json
import os
import time
from binascii import crc32
from collections.abc import Iterator
from contextlib import suppress

from executors.history.store import Store, listing
from executors.journal.notes import user_folder
from executors.journal.reader import RUNS
from executors.model.configuration import of_run
from executors.model.errors import StorageError
from executors.model.jobs import RunSpec

_FOLDER = "histories"
_KEPT_FOR = 30 * 24 * 3600  # seconds, once the job file is gone
_UNREADABLE = (OSError, ValueError, LookupError, TypeError)


def leave_pointer(spec: RunSpec) -> None:
    if not spec.history or os.path.realpath(spec.history) == _usual(spec):
        return
    home, (part, start) = Store(os.path.join(user_folder(), _FOLDER)), _place(spec)
    pointer = {"format": 1, "path": _path(spec), "history": spec.history, "run": spec.id}
    with suppress(OSError, StorageError):
        os.makedirs(home.folder, 0o700, exist_ok=True)
        home.write([part], start + _checksum(spec.history), json.dumps(pointer).encode())
    for name in listing(folder := os.path.join(home.folder, part)):
        with suppress(*_UNREADABLE):
            is_old = os.path.getmtime(path := os.path.join(folder, name)) < time.time() - _KEPT_FOR
            if is_old and not os.path.exists(_read(path)["path"]):
                os.unlink(path)


def other_histories(spec: RunSpec) -> Iterator[tuple[Store, str]]:
    """Gives each with the id of the last run that went there, if that is known."""
    found, (part, start) = {_usual(spec): ""}, _place(spec)
    for name in listing(folder := os.path.join(user_folder(), _FOLDER, part)):
        with suppress(*_UNREADABLE):
            if name.startswith(start):
                pointer = _read(os.path.join(folder, name))
                found[os.path.realpath(pointer["history"])] = str(pointer["run"])
    found.pop(os.path.realpath(spec.history or ""), None)
    return ((Store(folder), run) for folder, run in found.items())


def _path(spec: RunSpec) -> str:
    return (spec.origin and spec.origin.path) or os.path.realpath(spec.file or spec.base)


def _usual(spec: RunSpec) -> str:
    folder = os.path.dirname(_path(spec)) if spec.file else _path(spec)
    return os.path.realpath(os.path.join(folder, RUNS, "history"))


def _place(spec: RunSpec) -> tuple[str, str]:
    """Gives the subfolder of the run's pointers, and the start of their names."""
    checksum = _checksum([_path(spec), of_run(spec)])
    return checksum[:2], f"{checksum}-"


def _checksum(value: object) -> str:
    return f"{crc32(json.dumps(value).encode()):08x}"


def _read(path: str) -> dict[str, str]:
    with open(path, "rb") as stream:
        return dict(json.load(stream))
