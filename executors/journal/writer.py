"""Appends events to a run's journal, as its only writer."""

import os
from contextlib import suppress
from typing import Protocol

from executors import privacy
from executors.journal import codec
from executors.model import events as ev
from executors.model import layout
from executors.model.errors import RunBusy, StorageError
from executors.threads import in_thread

_MOST_UNWRITTEN = 1 << 20  # At this many bytes, they are written without waiting for a flush.
_FOLDERS_WITH_TEXT = ("scripts", "batches", "jobs")


class Journal(Protocol):
    def append(self, event: ev.Event) -> None:
        """Keeps the event for the next flush."""

    def flush(self) -> None:
        """Afterwards, what was appended survives the end of this process. Raises StorageError."""

    async def sync(self) -> None:
        """Afterwards, it survives a machine crash too, and other hosts see it. Raises StorageError."""


class JournalFile:
    """The caller holds the run's lock. `size` is where the last whole line ends."""

    def __init__(self, folder: str, size: int = 0) -> None:
        self._path = os.path.join(folder, layout.JOURNAL)
        self._encoder = codec.Encoder(self._keep)
        self._unwritten = bytearray()  # What a failed write leaves over stays here, in case space is freed.
        self._write_at = _MOST_UNWRITTEN
        self._needs_format_line = size > 0
        self._size = self._synced = size
        self._closed = False
        self._withheld = 0
        try:
            self._fd = os.open(self._path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o666)
            os.ftruncate(self._fd, size)
        except OSError as error:
            raise self._error(error) from error

    def append(self, event: ev.Event) -> None:
        if self._needs_format_line:
            self._needs_format_line = False
            self._keep(codec.FORMAT_LINE)
        if isinstance(event, ev.JobsAdded):
            self._hide(privacy.strictest(job.withheld for job in event.jobs))
        elif isinstance(event, ev.Judged) and event.generated:
            self._hide(privacy.strictest(job.withheld for job in event.generated))
        self._encoder.add(event)

    def _hide(self, bits: int) -> None:
        """Before a job's text is stored, hides its copies from those who cannot read the original."""
        if bits & ~self._withheld:
            self._withheld |= bits
            folder = os.path.dirname(self._path)
            if bits & ~privacy.withheld(folder):
                with suppress(OSError):  # as on a file system that has no modes
                    privacy.restrict(self._path, bits)
                    for path in (os.path.join(folder, name) for name in _FOLDERS_WITH_TEXT):
                        os.makedirs(path, exist_ok=True)
                        privacy.restrict(path, bits)

    def _keep(self, line: str) -> None:
        self._unwritten += line.encode()
        if len(self._unwritten) > self._write_at:
            with suppress(StorageError):  # The next flush reports the error.
                self.flush()
            self._write_at = len(self._unwritten) + _MOST_UNWRITTEN

    def flush(self) -> None:
        if self._closed:
            return
        try:
            # An open file can still be written after its folder was removed, but no job's records can.
            if not os.path.exists(self._path):
                raise StorageError(f"cannot write {self._path}: the run's folder was removed")
            # This runner may have been suspended for so long that one on another host took its place.
            if os.fstat(self._fd).st_size > self._size:
                raise RunBusy(f"cannot write {self._path}: another process has taken over this run")
            while self._unwritten:
                count = os.write(self._fd, self._unwritten)
                self._size += count
                del self._unwritten[:count]
        except OSError as error:
            raise self._error(error) from error

    async def sync(self) -> None:
        self.flush()
        if (written := self._size) > self._synced:
            try:
                await in_thread(os.fsync, self._fd)
            except OSError as error:
                raise self._error(error) from error
            self._synced = max(self._synced, written)

    def close(self) -> None:
        if self._closed:
            return
        try:
            try:
                self.flush()
                os.fsync(self._fd)
            finally:
                self._closed = True
                os.close(self._fd)
        except OSError as error:
            raise self._error(error) from error

    def _error(self, error: OSError) -> StorageError:
        return StorageError(f"cannot write {self._path}: {error.strerror}")
