"""Writes to stdout and stderr without ever raising: losing the log must not lose the run."""

import os
import queue
import signal
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from typing import ClassVar, TextIO

MOST_BACKLOG = 16 << 20  # This many characters may wait for a stalled reader. Later ones are dropped.


class Background:
    """Does the writing in a thread, in order, so that a stalled reader holds up nothing else."""

    current: ClassVar["Background | None"] = None

    def __init__(self) -> None:
        self.may_drop = True
        self._has_thread = False
        self._tasks: queue.SimpleQueue[tuple[Callable[[], object], int] | None] = queue.SimpleQueue()
        self._given = self._done = 0  # Each count is changed by one thread only.

    @property
    def backlog(self) -> int:
        """Says how many characters are still to be written."""
        return self._given - self._done

    def put(self, write: Callable[[], object], size: int = 1) -> None:
        if not self._has_thread:
            write()
            return
        self._given += size
        self._tasks.put((write, size))

    def _work(self) -> None:
        signal.pthread_sigmask(signal.SIG_BLOCK, (signal.SIGINT, signal.SIGTERM, signal.SIGHUP))
        for write, size in iter(self._tasks.get, None):
            try:
                write()
            except Exception:
                sys.excepthook(*sys.exc_info())
            self._done += size

    @classmethod
    @contextmanager
    def writing(cls) -> Iterator["Background"]:
        """Inside, every outlet writes through the thread. Leaving does not wait for the backlog."""
        cls.current = background = cls()
        with suppress(RuntimeError):  # At the limit on processes, the caller does the writing.
            threading.Thread(target=background._work, name="runjobs output", daemon=True).start()
            background._has_thread = True
        try:
            yield background
        finally:
            cls.current = None
            background._tasks.put(None)


class Outlet:
    # This says whether output was lost, other than by its reader leaving.
    stdout_failed: ClassVar[bool] = False

    def __init__(self, stream: TextIO | None) -> None:
        self._stream = stream  # It is None once it has failed, as sys.stdout is after `>&-`.
        self._dropped = 0
        self._fd: int | None = None
        # A pipe that its owner left non-blocking would lose text whenever the reader lags.
        with suppress(OSError, ValueError, AttributeError):
            if stream:
                self._fd = stream.fileno()
                os.set_blocking(self._fd, True)

    def lines(self, lines: Iterable[str]) -> None:
        rest = iter(lines)
        while some := list(islice(rest, 10_000)):
            self.write("\n".join(some) + "\n")

    def write(self, text: str) -> None:
        if not (text and self._stream):
            return
        if (background := Background.current) is None:
            self._write(text, direct=False)
        elif background.may_drop and background.backlog > MOST_BACKLOG:
            self._dropped += text.count("\n")
        else:
            if self._dropped:
                text = f"runjobs: {self._dropped} lines were left out, as the output was not read\n{text}"
                self._dropped = 0
            background.put(lambda: self._write(text, direct=True), len(text))

    def _write(self, text: str, direct: bool) -> None:
        """`direct` avoids the stream's own lock, for which Python would wait at exit."""
        if not (stream := self._stream):
            return
        encoding = getattr(stream, "encoding", None) or "utf-8"
        data = text.encode(encoding, "backslashreplace")
        try:
            if direct and self._fd is not None:
                rest = memoryview(data)
                while rest:
                    rest = rest[os.write(self._fd, rest) :]
            else:
                stream.write(data.decode(encoding))
                stream.flush()
        except (OSError, ValueError) as error:
            self._stream = None
            _discard(stream)
            if stream is sys.stdout and not isinstance(error, BrokenPipeError):
                Outlet.stdout_failed = True
            if stream is not sys.stderr:
                warning = f"runjobs: cannot write the output ({error}); going on without it\n"
                Outlet(sys.stderr)._write(warning, direct)


def _discard(stream: TextIO) -> None:
    """Python flushes the stream again at exit, and would then complain and change the exit code to 120."""
    with suppress(OSError, ValueError, AttributeError), open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), stream.fileno())
