"""Keeps long-lived local shells that each run one line at a time.

Starting a shell costs as much as a short job, so a shell that has finished its line gets the next.
Each leads its own session: if we die, it finishes its line, finds its input closed, and exits.
A line that sets `rj_is_spent` is its shell's last.
"""

import asyncio
import os
import shlex
import signal
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial

from executors.transport import environment
from executors.transport.base import Process

_Kind = tuple[str, str]
# A shell reads its commands from a pipe byte by byte, but bash 4.1 and later read a known length at once.
_RUN_NEXT = """rj_next() {
    TMOUT=0 read -r -N "$1" rj_order || TMOUT=0 read -r rj_order || exit
    eval "$rj_order" </dev/null >/dev/null; echo $? ${rj_is_spent-}
}
"""


@cache
def _orphan_adopter() -> Callable[[], object] | None:
    """Gives a call after which a process inherits its descendants' orphans, so that no daemon can hide."""
    if sys.platform != "linux":
        return None
    import ctypes

    set_child_subreaper = 36
    return partial(ctypes.CDLL(None).prctl, set_child_subreaper, 1, 0, 0, 0)


class _Shell:
    def __init__(self, kind: _Kind, idle: "list[_Shell]") -> None:
        prelude, label = kind
        adopt = _orphan_adopter()
        # With -p, bash takes no options or functions from the environment, but still hands them on.
        self._child = subprocess.Popen(
            ["bash", "--posix", "-p", "-s", label],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            bufsize=0,
            start_new_session=True,
            preexec_fn=adopt,
            env=environment.for_children() | {"RUNJOBS_ADOPTS_ORPHANS": "1" if adopt else ""},
        )
        assert self._child.stdin and self._child.stdout
        self._input, self._output = self._child.stdin, self._child.stdout
        self._idle = idle
        self._line: tuple[Process, Callable[[], None]] | None = None
        self._first = f"{_RUN_NEXT}. {shlex.quote(prelude)}\n"
        self.retired = False
        # With anyio, each line would also cost a task's turn, and a change of the files that are watched.
        asyncio.get_running_loop().add_reader(self._output, self._readable)

    def start(self, line: str, on_end: Callable[[], None]) -> Process:
        if line.isascii() and "\n" not in line:
            text = f"rj_next {len(line) + 1}\n{line}\n"
        else:
            text = f"{{ {line}\n}} </dev/null >/dev/null; echo $? ${{rj_is_spent-}}\n"
        text, self._first = self._first + text, ""
        process = Process(self._child.pid, lambda: self._stop(process))
        self._line = process, on_end
        with suppress(BrokenPipeError):  # It has just died, and `_readable` will say so.
            self._input.write(text.encode(errors="surrogateescape"))
        return process

    def _stop(self, process: Process) -> None:
        if process.status is None:
            self.retired = True  # The signal may arrive too late for this line, and must not meet another.
            self._child.send_signal(signal.SIGTERM)

    def _readable(self) -> None:
        reply = self._output.read(64).split()
        line, self._line = self._line, None
        if len(reply) == 1 and not self.retired:
            self._idle.append(self)
        else:
            self.close()
        if line:
            process, on_end = line
            process.status = int(reply[0]) if reply else self._child.wait()
            on_end()

    def close(self) -> None:
        if self._output.closed:
            return
        if self in self._idle:
            self._idle.remove(self)
        asyncio.get_running_loop().remove_reader(self._output)
        self._input.close()
        self._output.close()

    def reap(self) -> bool:
        """Says whether it is closed and gone. One with no line is ended at once."""
        if self._output.closed and self._line is None:
            self._child.kill()
            self._child.wait()
            return True
        return False


class ShellPool:
    def __init__(self) -> None:
        self._all: list[_Shell] = []
        self._idle: dict[_Kind, list[_Shell]] = {}
        self._environ = dict(os.environ)

    def may_await_a_reply(self, prelude: str, label: str, lines: int) -> bool:
        """Says whether so many lines would need new shells, while others have yet to be heard from."""
        return len(self._idle.get((prelude, label), ())) < min(lines, len(self._all))

    def start(self, prelude: str, line: str, label: str, on_end: Callable[[], None]) -> Process:
        if idle := self._idle.setdefault((prelude, label), []):
            return idle.pop().start(line, on_end)
        self._all = [shell for shell in self._all if not shell.reap()]
        self._all.append(_Shell((prelude, label), idle))
        return self._all[-1].start(line, on_end)

    def refresh_environment(self) -> None:
        if self._environ != (environ := dict(os.environ)):
            self._environ = environ
            for shell in self._all:
                shell.retired = True
            for idle in self._idle.values():
                while idle:
                    idle.pop().close()

    def close(self) -> None:
        for shell in self._all:
            shell.close()
            shell.reap()
        self._all.clear()
