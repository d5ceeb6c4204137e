"""Reads a run's journal, whole or as it grows."""

import gc
import json
import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from executors.journal import codec
from executors.journal.replay import Run
from executors.model import events as ev
from executors.model import layout
from executors.model.errors import StorageError
from executors.model.words import one_line

RUNS = ".runjobs"


class Reader:
    """`run` is the replay of the lines read so far, and `size` is their length in bytes."""

    run: Run

    def __init__(self, folder: str) -> None:
        self._path = os.path.join(folder, layout.JOURNAL)
        self._decoder = codec.Decoder()
        self._line = self.size = 0
        self._damage = ""  # Nothing is read after a damaged line.
        self.catch_up()

    def catch_up(self, listener: Callable[[ev.Event], None] | None = None) -> Run:
        """Reads the new lines. The listener gets each event once it has been applied."""
        if self._damage:
            raise StorageError(self._damage)
        collecting = gc.isenabled()
        gc.disable()  # Nothing here is garbage, and looking for some doubles the time.
        try:
            for line, fields in self._new_lines():
                self._line += 1
                self.size += len(line)
                event = self._decoder.take(fields, line)
                if self._line == 1:
                    if not isinstance(event, ev.RunStarted):
                        break
                    self.run = Run(os.path.abspath(os.path.dirname(self._path)), event)
                elif event is not None:
                    self.run.apply(event)
                    if listener:
                        listener(event)
        except codec.TooNew as error:
            raise self._stop(f"{error}; use the newer runjobs that wrote it") from None
        except (LookupError, TypeError, ValueError, AttributeError, AssertionError) as error:
            raise self._stop(f"this line is damaged ({one_line(repr(error), 200)})") from error
        finally:
            if collecting:
                gc.enable()
        if not hasattr(self, "run"):
            raise StorageError(f"{self._path}: no run was recorded here")
        return self.run

    def _new_lines(self) -> Iterator[tuple[bytes, Any]]:
        """Yields each line with its JSON, but leaves a last line that is not complete."""
        try:
            with open(self._path, "rb") as stream:
                stream.seek(self.size)
                while lines := stream.readlines(1 << 18):
                    torn = not lines[-1].endswith(b"\n")
                    parsed = _parsed(lines[:-1] if torn else lines)
                    yield from zip(lines, parsed, strict=False)
                    # A crash can also leave a last line of the right length, with the wrong bytes.
                    if unread := len(lines) - len(parsed):
                        if unread == 1 and (torn or not stream.read(1)):
                            return
                        self._line += 1
                        raise ValueError("it is not JSON")
        except FileNotFoundError:
            raise StorageError(f"{os.path.dirname(self._path)}: there is no run in this folder") from None
        except OSError as error:
            raise StorageError(f"{self._path}: {error.strerror}") from error

    def _stop(self, why: str) -> StorageError:
        self._damage = f"{self._path}:{self._line}: {why}"
        return StorageError(self._damage)


def _parsed(lines: list[bytes]) -> list[Any]:
    """Parses the lines up to the first that is not JSON."""
    with suppress(ValueError, RecursionError):  # One call for all lines is several times faster.
        together: list[Any] = json.loads((b"[%b]" % b",".join(lines)).decode())
        if len(together) == len(lines):
            return together
    parsed = []
    with suppress(ValueError, RecursionError):
        for line in lines:
            parsed.append(json.loads(line.decode()))
    return parsed


def latest(parent: str = RUNS) -> str:
    """Returns the folder of the newest run. A run's id begins with the time, so the names are in order."""
    try:
        names = sorted(os.listdir(parent), reverse=True)
    except OSError:
        names = []
    for name in names:
        if os.path.exists(os.path.join(parent, name, layout.JOURNAL)):
            return os.path.join(parent, name)
    raise StorageError(f"there is no run in {os.path.abspath(parent)}; name its folder with --run-dir")
