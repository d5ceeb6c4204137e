"""Appends events to a run's journal, as its only writer."""

import os
from typing import Protocol

import anyio.to_thread

from executors.journal import codec
from executors.model import events as ev
from executors.model import layout
from executors.model.errors import StorageError


class Journal(Protocol):
    def append(self, event: ev.Event) -> None:
        """Keeps the event for the next flush."""

    def flush(self) -> None:
        """From now on, what was appended survives our death. Raises StorageError."""

    async def sync(self) -> None:
        """From now on, it survives this machine's too, and other hosts see it. Raises StorageError."""


class JournalFile:
    """The caller holds the run's lock. `size` is where the last whole line ends."""

    def __init__(self, folder: str, size: int = 0) -> None:
        self._path = os.path.join(folder, layout.JOURNAL)
        self._lines: list[str] = []
        self._rest = b""  # what a failed write left over; it goes first if there is room again
        self._written = self._synced = 0  # counts of writes
        try:
            self._fd = os.open(self._path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o666)
            os.ftruncate(self._fd, size)
        except OSError as error:
            raise self._error(error) from error

    def append(self, event: ev.Event) -> None:
        self._lines.append(codec.encode(event))

    def flush(self) -> None:
        if self._lines:
            self._rest += "".join(self._lines).encode()
            self._lines.clear()
        try:
            while self._rest:
                self._rest = self._rest[os.write(self._fd, self._rest) :]
                self._written += 1
        except OSError as error:
            raise self._error(error) from error

    async def sync(self) -> None:
        self.flush()
        if (written := self._written) > self._synced:
            try:
                await anyio.to_thread.run_sync(os.fsync, self._fd, abandon_on_cancel=True)
            except OSError as error:
                raise self._error(error) from error
            self._synced = max(self._synced, written)

    def close(self) -> None:
        try:
            try:
                self.flush()
                os.fsync(self._fd)
            finally:
                os.close(self._fd)
        except OSError as error:
            raise self._error(error) from error

    def _error(self, error: OSError) -> StorageError:
        return StorageError(f"cannot write {self._path}: {error.strerror}")
