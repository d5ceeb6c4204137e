"""Starts and ends a pytest session, which is a fork of this process or several ranks, and talks to it.

Each process of a session has a connection to the supervisor, on which both sides send lines of JSON.
"""

import json
import os
import select
import signal
import socket
import time
from collections import deque
from contextlib import suppress
from functools import lru_cache
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from collections.abc import Collection

TICK = 0.2  # seconds between looks at a session that says nothing
_GRACE = 5.0  # seconds between TERM and KILL
_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36


class Channel:
    def __init__(self, connection: socket.socket) -> None:
        self.connection = connection
        self.rank = 0
        self.is_closed = False
        self.inbox: deque[Any] = deque()
        self._partial = bytearray()

    def fileno(self) -> int:
        return self.connection.fileno()

    def send(self, message: object) -> None:
        self.connection.sendall(json.dumps(message).encode() + b"\n")

    def read(self) -> None:
        """Adds to `inbox` what has come, and waits if nothing has."""
        data = b""
        with suppress(ConnectionError):
            data = self.connection.recv(1 << 16)
        self.is_closed = not data
        self._partial += data
        if b"\n" in data:
            *lines, self._partial = self._partial.split(b"\n")
            self.inbox.extend(map(json.loads, lines))

    def receive(self) -> Any:
        """For a session's side, which has no reason to go on without its supervisor."""
        while not self.inbox:
            self.read()
            if self.is_closed:
                os._exit(1)
        return self.inbox.popleft()


class Forked(BaseException):
    """Raised in the fork that is to be a session, so that it leaves the supervisor's code."""

    def __init__(self, channel: Channel, order: Any) -> None:
        self.channel, self.order = channel, order


class Session:
    """`order` tells the plug-in what to collect.

    `client` is the job's own process, if a server runs the job. When that goes, so does this one.
    """

    size = 1

    def __init__(self, order: Any, client: "socket.socket | None") -> None:
        self.channels: list[Channel] = []
        self.code: int | None = None  # as in subprocess: negative for a signal
        self._client = client
        self._pid = self._start(order)

    def _start(self, order: Any) -> int:
        ours, theirs = socket.socketpair()
        pid = os.fork()
        if not pid:
            os.setpgid(0, 0)
            ours.close()
            if self._client:
                self._client.close()
            raise Forked(Channel(theirs), order)
        theirs.close()
        self.channels.append(Channel(ours))
        return pid

    def listen(self) -> bool:
        """Waits for a moment at most, and tells whether anything came."""
        ready = readable([each for each in self.channels if not each.is_closed] + self._others())
        for source in ready:
            if source is self._client:
                raise SystemExit(1)
            self._take(source)
        if not ready:
            self._reap()
        return bool(ready)

    def _others(self) -> "list[Any]":
        return [self._client] if self._client else []

    def _take(self, source: Any) -> None:
        source.read()

    def tell(self, channel: Channel, message: object) -> None:
        with suppress(ConnectionError):  # The next `listen` finds it closed.
            channel.send(message)

    def _reap(self) -> None:
        """Also collects the orphans that this process has adopted."""
        with suppress(ChildProcessError):
            for pid, status in iter(lambda: os.waitpid(-1, os.WNOHANG), (0, 0)):
                if pid == self._pid:
                    self.code = -os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)

    def wait(self, seconds: float) -> bool:
        began = time.monotonic()
        self._reap()
        while self.code is None and time.monotonic() < began + seconds:
            pause = min(max((time.monotonic() - began) / 50, 0.001), TICK)
            if readable([self._client] if self._client else [], pause):
                raise SystemExit(1)
            self._reap()
        return self.code is not None

    def end(self) -> None:
        """Ends it, with the processes that its tests have started."""
        for number in (signal.SIGTERM, signal.SIGKILL):
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._pid, number)
            self.wait(_GRACE)
        for channel in self.channels:
            channel.connection.close()


class Ranks(Session):
    """Runs under the job's launcher. Each rank connects to us, and shows a secret from a private file.

    That file also holds `program`, and its path follows the `PYTHON -c CODE` with which `command` begins.
    """

    def __init__(self, order: Any, program: str, command: "list[str]") -> None:
        self.size = int(os.environ["RUNJOBS_TASKS"])
        self._secret = os.urandom(16).hex().encode()
        self._program, self._command = program, command
        self._file = os.path.join(os.environ["RUNJOBS_JOB_DIR"], f"rank-{os.urandom(4).hex()}.py")
        self._listener = socket.socket()
        self._strangers: list[socket.socket] = []
        super().__init__(order, None)

    def _start(self, order: Any) -> int:
        import subprocess

        self._listener.bind((_own_address(), 0))
        self._listener.listen(self.size)
        # No launcher hands on every variable, and any user can read a command line.
        with open(
            os.open(self._file, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w", encoding="ascii"
        ) as file:
            file.write(f"RANK = {(self._listener.getsockname(), self._secret, order)!a}\n{self._program}")
        rank = [*self._command[:3], self._file, *self._command[3:]]
        command = ["bash", "-c", 'exec $RUNJOBS_MPIRUN "$@"', "runjobs", *rank]
        self._launcher = subprocess.Popen(command, preexec_fn=os.setpgrp)
        return self._launcher.pid

    def _others(self) -> "list[Any]":
        return [self._listener, *self._strangers]

    def _take(self, source: Any) -> None:
        if source is self._listener:
            self._strangers.append(source.accept()[0])
        elif source in self._strangers:
            self._strangers.remove(source)
            with suppress(OSError):
                if source.recv(len(self._secret)) == self._secret:
                    source.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    self.channels.append(Channel(source))
        else:
            source.read()

    def end(self) -> None:
        super().end()
        self._listener.close()
        os.remove(self._file)


def connect(address: "tuple[str, int]", secret: bytes) -> Channel:
    """A rank's side of `Ranks`."""
    connection = socket.create_connection(address)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    connection.sendall(secret)
    return Channel(connection)


def _own_address() -> str:
    """Gives the address at which the job's other nodes reach this one."""
    nodes = os.environ["RUNJOBS_NODES"].split(",")
    if len(nodes) == 1:
        return "127.0.0.1"
    own = socket.gethostbyname(socket.gethostname())
    if own.startswith("127.") and socket.gethostname().partition(".")[0] == nodes[0].partition(".")[0]:
        # Debian gives a host's own name such an address. To connect a datagram socket sends nothing.
        with socket.socket(type=socket.SOCK_DGRAM) as probe:
            probe.connect((nodes[-1], 9))
            own = probe.getsockname()[0]
    return own


def readable(sources: "list[Any]", seconds: float = TICK) -> "list[Any]":
    """Unlike `select`, this takes the descriptors of more than 1,000 ranks."""
    poll, by_number = select.poll(), {each.fileno(): each for each in sources}
    for number in by_number:
        poll.register(number, select.POLLIN)
    return [by_number[number] for number, _ in poll.poll(seconds * 1000)]


@lru_cache(maxsize=1)
def _prctl() -> Any:
    import ctypes

    return ctypes.CDLL(None).prctl


def adopt_orphans(adopt: bool = True) -> None:
    """A process that does not descend from a job's wrapper has to end what the suite leaves running."""
    _prctl()(_PR_SET_CHILD_SUBREAPER, int(adopt), 0, 0, 0)


def die_with_parent() -> None:
    _prctl()(_PR_SET_PDEATHSIG, int(signal.SIGKILL), 0, 0, 0)


def children() -> "set[int]":
    with suppress(FileNotFoundError), open(f"/proc/self/task/{os.getpid()}/children") as file:
        return set(map(int, file.read().split()))
    return set()


def end_orphans(spared: "Collection[int]" = ()) -> None:
    for orphans in iter(lambda: children().difference(spared), set()):
        for pid in orphans:
            with suppress(ProcessLookupError, ChildProcessError):
                os.kill(pid, signal.SIGKILL)
                os.waitpid(pid, 0)
