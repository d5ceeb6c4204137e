"""Keeps the stdout of `runjobs exec` to one attempt's output, though it is shown before the attempt ends.

A retry usually begins by printing what the earlier attempt has printed, and that part is left out. If it
prints something else, a file is cut back to where the two part. A pipe cannot be, so the rest goes to stderr.
"""

import os
import stat
from collections.abc import Callable
from contextlib import suppress

_CHUNK = 1 << 20
_DIFFERS = b"runjobs: stdout holds an earlier attempt's output; this attempt's differs, and follows here\n"


class OneAttempt:
    """Each attempt is named by the path of its log. This runs in the output's thread."""

    def __init__(self, write: Callable[[int, bytes], None]) -> None:
        self._write = write
        self._log = ""  # of the latest attempt
        self._seen = 0  # bytes of that attempt
        self._shown_log = ""  # of the attempt whose output stdout holds
        self._shown = 0
        self._diverted = False
        self._start: int | None = None  # in a file, where our output begins
        self._is_log = True  # stdout is for a person, who also sees our line about the retry
        with suppress(OSError):
            status = os.fstat(1)
            self._is_log = stat.S_ISCHR(status.st_mode) or os.path.samestat(status, os.fstat(2))
            if stat.S_ISREG(status.st_mode) and not self._is_log:
                self._start = status.st_size

    @property
    def is_wrong(self) -> bool:
        """It is wrong if a program that reads our stdout has got anything but the last attempt's output."""
        return self._diverted and not self._is_log

    def add(self, log: str, data: bytes) -> None:
        if log != self._log:
            self._log, self._seen, self._diverted = log, 0, False
        if not self._diverted and (repeated := data[: self._shown - self._seen]):
            if self._earlier(self._seen, len(repeated)) == repeated:
                self._seen += len(repeated)
                data = data[len(repeated) :]
            else:
                self._take_back()
        if data:
            self._write(2 if self._diverted else 1, data)
            self._seen += len(data)
            if not self._diverted:
                self._shown_log, self._shown = log, self._seen

    def close(self) -> None:
        """The last attempt may have printed less than an earlier one."""
        if self._seen < self._shown and not self._diverted:
            self._take_back()

    def _take_back(self) -> None:
        with suppress(OSError):
            # What another program has added to the file is not ours to remove.
            if self._start is not None and os.fstat(1).st_size == self._start + self._shown:
                os.ftruncate(1, self._start + self._seen)
                os.lseek(1, 0, os.SEEK_END)
                self._shown = self._seen
                return
        self._diverted = True
        if not self._is_log:
            self._write(2, _DIFFERS)
        for offset in range(0, self._seen, _CHUNK):
            self._write(2, self._earlier(offset, min(_CHUNK, self._seen - offset)))

    def _earlier(self, offset: int, size: int) -> bytes:
        with suppress(OSError), open(self._shown_log, "rb") as log:
            return os.pread(log.fileno(), size, offset)
        return b""
