"""Asks the person at the terminal for a password, a one-time code or a passphrase. Answers are not kept."""

import math
import os
import termios
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import anyio

from executors.model.errors import Unreachable

_STDIN = 0


class Prompter:
    """Serves one attempt to log in. Its time limits stand still while a question is open."""

    def __init__(self, *, may_ask: bool = False) -> None:
        self.may_ask = may_ask
        self.asked = False
        self._limits: dict[anyio.CancelScope, float] = {}

    @contextmanager
    def time_limit(self, seconds: float) -> Iterator[anyio.CancelScope]:
        """Works like `anyio.move_on_after`, but the time starts again after each answer."""
        with anyio.move_on_after(seconds) as scope:
            self._limits[scope] = seconds
            try:
                yield scope
            finally:
                self._limits.pop(scope, None)

    def lift(self, limit: anyio.CancelScope) -> None:
        self._limits.pop(limit, None)
        limit.deadline = math.inf

    async def ask(self, question: str) -> str:
        """Reads one line, which is never echoed. Raises Unreachable if the input ends instead."""
        self.asked = True
        for scope in self._limits:
            scope.deadline = math.inf
        try:
            line = await _read_unseen(question)
        except (OSError, termios.error):
            line = b""
        finally:
            for scope, seconds in self._limits.items():
                scope.deadline = anyio.current_time() + seconds
        if not line.endswith(b"\n"):
            raise Unreachable("the login was given up, as its question got no answer", permanent=True)
        return line[:-1].decode(errors="replace")


# A login that starts while this is set may use it. No other login asks anything.
PROMPTER: ContextVar[Prompter | None] = ContextVar("prompter", default=None)


def at_terminal() -> bool:
    """Says whether someone can answer. A background job would be stopped, and CI may fake a terminal."""
    try:
        return not os.environ.get("CI") and os.tcgetpgrp(_STDIN) == os.getpgrp()
    except OSError:
        return False


async def _read_unseen(question: str) -> bytes:
    """Unlike `getpass`, this can be cancelled, and lets other connections work meanwhile."""
    # The text may be the server's, which must not be able to send escape sequences.
    shown = "".join(char if char.isprintable() or char == "\n" else " " for char in question)
    usual, unseen = termios.tcgetattr(_STDIN), termios.tcgetattr(_STDIN)
    unseen[3] = unseen[3] & ~termios.ECHO | termios.ICANON
    # After Ctrl-Z and `fg`, the shell would have turned the echo on again.
    unseen[6][termios.VSUSP] = bytes([os.fpathconf(_STDIN, "PC_VDISABLE")])
    with open("/dev/tty", "wb", buffering=0) as screen:
        termios.tcsetattr(_STDIN, termios.TCSAFLUSH, unseen)
        try:
            screen.write(shown.encode())
            await anyio.wait_readable(_STDIN)
            return os.read(_STDIN, 4096)
        finally:
            termios.tcsetattr(_STDIN, termios.TCSAFLUSH, usual)  # Half a password must not reach the shell.
            screen.write(b"\n")
