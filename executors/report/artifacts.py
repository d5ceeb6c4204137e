"""Finds and reads the files that are kept with an attempt, in the run's folder on this machine."""

import os
from collections.abc import Iterator
from contextlib import suppress
from typing import BinaryIO

from executors.model.evidence import COPIES, JOB_DIR, NOTES

_PIECE = 256 * 1024


def artifacts(files: str) -> dict[str, str]:
    """Gives, by path, each file's name within its folder. `files` is the attempt's, without an ending."""
    found: dict[str, str] = {}
    for folder in (files + COPIES, files + JOB_DIR):
        if os.access(folder, os.F_OK) and not os.path.islink(folder):
            found |= {path: path[len(folder) + 1 :] for path in _under(folder)}
    return found


def notes(files: str) -> list[str]:
    """Gives a sentence for whatever was asked for and not kept."""
    return list(dict.fromkeys(head(files + NOTES, 16_000).decode(errors="replace").splitlines()))


def _under(top: str) -> Iterator[str]:
    """No link is followed or listed, so that a report shows nothing from outside."""
    folders = [top]
    while folders:
        with suppress(OSError), os.scandir(folders.pop()) as listing:
            entries = sorted(listing, key=lambda entry: entry.name)
            yield from (entry.path for entry in entries if entry.is_file(follow_symlinks=False))
            folders += (entry.path for entry in reversed(entries) if entry.is_dir(follow_symlinks=False))


def open_log(path: str) -> BinaryIO:
    """A job may have put anything in its log's place, and a plain `open` of a FIFO would wait for ever."""
    return open(path, "rb", buffering=0, opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK))


def pieces(path: str, size: int) -> Iterator[bytes]:
    """Gives a file's first bytes. One that cannot be read is empty."""
    with suppress(OSError), open_log(path) as file:
        size = min(size, os.fstat(file.fileno()).st_size)
        while size > 0 and (piece := file.read(min(size, _PIECE))):
            size -= len(piece)
            yield piece


def head(path: str, size: int) -> bytes:
    return b"".join(pieces(path, size))
