"""A stream that never raises: losing the log must not lose the run."""

import os
import sys
from collections.abc import Iterable
from contextlib import suppress
from typing import TextIO


class Outlet:
    def __init__(self, stream: TextIO | None) -> None:
        self._stream = stream  # None once it has failed, as sys.stdout is after `>&-`
        self._escaping = False
        # A pipe that its owner left non-blocking would lose text whenever the reader lags.
        with suppress(OSError, ValueError, AttributeError):
            if stream:
                os.set_blocking(stream.fileno(), True)

    def lines(self, lines: Iterable[str]) -> None:
        self.write("".join(f"{line}\n" for line in lines))

    def write(self, text: str) -> None:
        if not text or not (stream := self._stream):
            return
        try:
            try:
                stream.write(text)
            except UnicodeEncodeError as error:
                encoding = getattr(stream, "encoding", None) or "ascii"
                stream.write(text.encode(encoding, "backslashreplace").decode(encoding))
                if not self._escaping:
                    self._escaping = True
                    _warn(
                        f"the output cannot hold {error.object[error.start]!a}; such characters are escaped"
                    )
            stream.flush()
        except (OSError, ValueError) as error:
            self._stream = None
            _discard(stream)
            _warn(f"cannot write the output ({error}); going on without it")


def _warn(text: str) -> None:
    if sys.stderr:
        try:
            print(f"runjobs: {text}", file=sys.stderr, flush=True)
        except (OSError, ValueError):
            _discard(sys.stderr)


def _discard(stream: TextIO) -> None:
    """Python flushes the stream again at exit, and would then complain and change the exit code to 120."""
    with suppress(OSError, ValueError, AttributeError), open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), stream.fileno())
