"""Sends requests to shell.sh on the remote host, and reads its replies. That file describes the protocol.

Everything travels on one channel, so one login is enough for any `MaxSessions` and for either client.
"""

import asyncio
import itertools
import os
import re
import secrets
from collections.abc import Awaitable, Callable
from contextlib import suppress
from importlib.resources import files
from typing import NamedTuple

import anyio
from anyio.streams.memory import MemoryObjectSendStream

from executors.model.errors import Unreachable
from executors.model.words import duration, one_line
from executors.transport.base import Host
from executors.transport.ssh.channel import Channel

# The user's own shell parses this, and as a login shell then reads `_first_line`. Both are therefore
# in what sh, csh and fish have in common; tcsh takes -l only if it is the sole argument.
COMMAND = 'exec env RUNJOBS_PATH="$PATH" "$SHELL" -l'
BASH = "bash --posix --norc"  # It is preferred to /bin/sh, as dash drops exported functions such as `module`.
KEEPALIVE = 15.0  # We send our own, because we cannot set the keepalive of a user's ControlMaster.
_MISSES = 3

Sink = Callable[[bytes], Awaitable[object]]
_SOURCE = files(__package__).joinpath("shell.sh").read_text()


class Reply(NamedTuple):
    code: str
    stdout: bytes
    stderr: bytes


class Shell:
    host: Host
    umask: int
    variables: list[str]  # These are the names in the login shell's environment.

    def __init__(self, name: str, channel: Channel) -> None:
        self.name = name
        self.lost: str | None = None  # Once the shell cannot be used, this says why.
        self._channel = channel
        self._mark = secrets.token_hex(12)
        self._buffer = bytearray()
        self._ids = itertools.count(1)
        self._calls: dict[int, MemoryObjectSendStream[Reply]] = {}
        self._listener: asyncio.Task[None] | None = None

    async def open(self) -> None:
        """Starts the far end. Until it greets, the login shell would swallow whatever else we sent."""
        self._channel.write(_first_line(self._mark))
        try:
            _, greeting = await self._receive()
        except Unreachable as error:
            if error.permanent or not (said := one_line(self._buffer[-200:].decode(errors="replace"))):
                raise
            raise Unreachable(f"{error}, after saying: {said}") from error
        try:
            name, user, home, cpus, umask, bash, *words = os.fsdecode(greeting.stdout).split("\n")
            self.host, self.umask = Host(name, user, home, int(cpus), bool(bash)), int(umask, 8)
        except ValueError as error:
            raise Unreachable(f"{self.name} gave a garbled greeting: {greeting.stdout[:200]!r}") from error
        self.variables = [word for word in words if is_name(word)]
        self._listener = asyncio.create_task(self._listen())

    async def call(self, script: str, timeout: float, data: bytes = b"", sink: Sink | None = None) -> Reply:
        """Runs a script with `data` as its input, and raises TimeoutError if it is silent for too long.

        What the script streams goes to `sink`. If we stop waiting for it, it is stopped too.
        """
        if self.lost:
            raise Unreachable(self.lost)
        if "\0" in script:
            raise Unreachable("a command or a path cannot hold a NUL character", permanent=True)
        number = self._send(script, data)
        self._calls[number], replies = anyio.create_memory_object_stream[Reply](4)
        try:
            while True:
                with anyio.fail_after(timeout):
                    reply = await replies.receive()
                if reply.code != "more":
                    break
                if sink:
                    await sink(reply.stdout)
        except anyio.EndOfStream:
            raise Unreachable(str(self.lost), sent=True) from None
        except BaseException:
            self._channel.write(b"%d cancel\n" % number)
            raise
        finally:
            self._calls.pop(number).close()
            replies.close()
        if not reply.code.isdecimal():
            raise Unreachable(f"{self.name} has no room left for temporary files", sent=True)
        return reply

    async def close(self) -> None:
        self._give_up(f"the connection to {self.name} was closed")
        if self._listener and self._listener.cancel():
            await asyncio.wait([self._listener])  # A channel allows only one reader at a time.
        await self._channel.close()

    def _send(self, script: str, data: bytes = b"") -> int:
        number, text = next(self._ids), script.encode(errors="surrogateescape")
        self._channel.write(b"%d %d %d\n%b%b\n" % (number, len(text), len(data), text, data))
        return number

    def _give_up(self, reason: str) -> None:
        self.lost = self.lost or reason
        for call in self._calls.values():
            call.close()

    async def _listen(self) -> None:
        try:
            while True:
                number, reply = await self._receive()
                with suppress(KeyError, anyio.BrokenResourceError, anyio.ClosedResourceError):
                    await self._calls[number].send(reply)  # Its caller may have left.
        except Unreachable as error:
            self._give_up(f"lost the connection to {error}")
            await self._channel.close()

    async def _receive(self) -> tuple[int, Reply]:
        """Returns the next reply. Whatever comes before its header is the output of start-up files."""
        header = re.compile(self._mark.encode() + rb" (\d+) (\w+) +(\d+) +(\d+)\n")
        while not (match := header.search(bytes(self._buffer))):
            del self._buffer[:-1000]
            await self._fill()
        middle = match.end() + int(match[3])
        end = middle + int(match[4])
        while len(self._buffer) < end:
            await self._fill()
        stdout, stderr = bytes(self._buffer[match.end() : middle]), bytes(self._buffer[middle:end])
        del self._buffer[:end]
        return int(match[1]), Reply(match[2].decode(), stdout, stderr)

    async def _fill(self) -> None:
        for _ in range(_MISSES) if self._listener else itertools.count():
            with anyio.move_on_after(KEEPALIVE) as wait:
                data = await self._channel.read()
            if not wait.cancelled_caught:
                if not data:
                    raise await self._channel.failure()
                self._buffer += data
                return
            if self._listener:
                self._send(":")
        raise Unreachable(f"{self.name}: no sign of life for {duration(KEEPALIVE * _MISSES)}")


def is_name(word: str) -> bool:
    """Says whether a shell can set and unset a variable of this name."""
    return word.isascii() and word.isidentifier()


def literal(data: bytes) -> str:
    """Returns a shell word from which `_put` prints these bytes."""
    escaped = data.replace(b"\\", b"\\\\").replace(b"\0", b"\\0000").replace(b"'", b"\\0047")
    return f"'{os.fsdecode(escaped)}'"


def _first_line(mark: str) -> bytes:
    """Carries shell.sh in a variable, out of sight of `ps`, with nothing in it that tcsh would touch."""
    code = re.sub(r"(?m)^ *(#.*\n|\n)?", "", _SOURCE)
    escaped = re.sub(r"['!%\\\n]", lambda match: f"\\{ord(match[0]):03o}", code)
    folder = f"runjobs-{secrets.token_hex(6)}"
    start = """'eval "$(printf "$RUNJOBS_SHELL")"'"""
    with_bash, with_sh = (
        f"exec env RUNJOBS_SHELL='{escaped}' {program} -c {start} runjobs {mark} {folder}"
        for program in (BASH, "/bin/sh")
    )
    return f"env {BASH} -c : && {with_bash}; {with_sh}\n".encode()
