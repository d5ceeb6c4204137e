"""Runs one command, measures it, and ends whatever it leaves behind."""

import ctypes
import os
import signal
import site
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parent.parent
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
WALL, CPU, MEMORY = "Wall (s)", "CPU (s)", "Peak (MiB)"

Figures = dict[str, float]  # by the heading of their column

_DEADLINE = 1800
_PR_SET_CHILD_SUBREAPER = 36
_KEPT_VARIABLES = ("PATH", "LANG", "LC_ALL", "USER", "LOGNAME", "LD_LIBRARY_PATH")
# A process's peak memory starts at its parent's, so the command is forked from `setsid`, which is
# tiny, and adopted by us. It then waits for its input to close, which is when the clock starts.
_LAUNCHER = ("setsid", "--fork", "sh", "-c", 'echo $$; read go; exec "$@" </dev/null >stdout 2>stderr', "sh")


class Failure(Exception):
    """A contender did not do its work, so its time means nothing."""


class Process:
    """A command that `started` has started. Its output is in `stdout` and `stderr` in its folder."""

    def __init__(self, argv: Sequence[str], folder: Path, env: Mapping[str, str]) -> None:
        self._folder = folder
        self._cpu = self._memory = 0.0
        self._code: int | None = None
        with subprocess.Popen(
            [*_LAUNCHER, *argv],
            cwd=folder,
            env=_environment(folder) | dict(env),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        ) as launcher:
            assert launcher.stdout
            self.pid = int(launcher.stdout.readline())
            launcher.wait()
            self._began = time.monotonic()

    def wait(self, expected_code: int = 0) -> Figures:
        signal.signal(signal.SIGALRM, _overdue)
        signal.alarm(_DEADLINE)
        try:
            while self._code is None:
                self._reap(0)
        finally:
            signal.alarm(0)
        wall = time.monotonic() - self._began
        while self._reap(os.WNOHANG):
            pass
        if self._code != expected_code:
            raise self._ended()
        return {WALL: wall, CPU: self._cpu, MEMORY: self._memory}

    def check_running(self) -> None:
        while self._reap(os.WNOHANG):
            pass
        if self._code is not None:
            raise self._ended()

    def cpu_so_far(self) -> float:
        """Its own seconds, and those of its descendants, living or ended."""
        table = _process_table()
        family = [self.pid]
        for member in family:
            family += (pid for pid, (parent, _) in table.items() if parent == member)
        return self._cpu + sum(table[pid][1] for pid in family)

    def _reap(self, flags: int) -> bool:
        """Collects the command, or an orphan of it."""
        try:
            pid, status, usage = os.wait4(-1, flags)
        except ChildProcessError:
            if self._code is None:
                raise
            return False
        if pid:
            self._cpu += usage.ru_utime + usage.ru_stime
            self._memory = max(self._memory, usage.ru_maxrss / 1024)
        if pid == self.pid:
            self._code = os.waitstatus_to_exitcode(status)
        return bool(pid)

    def _ended(self) -> Failure:
        tails = [
            (self._folder / name).read_text(errors="replace").splitlines()[-15:]
            for name in ("stdout", "stderr")
        ]
        return Failure("\n".join([f"exit code {self._code}", *tails[0], *tails[1]]))


@contextmanager
def started(argv: Sequence[str], folder: Path, env: Mapping[str, str] | None = None) -> Iterator[Process]:
    """Leaving the block kills the command and all its descendants, even those that detached themselves."""
    others = _children()
    prctl = ctypes.CDLL(None).prctl
    prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    try:
        yield Process(argv, folder, env or {})
    finally:
        with uninterrupted():
            while left := _children() - others:
                for pid in left:
                    os.kill(pid, signal.SIGKILL)
                for pid in left:
                    os.waitpid(pid, 0)
            prctl(_PR_SET_CHILD_SUBREAPER, 0, 0, 0, 0)


def measure(argv: Sequence[str], folder: Path, env: Mapping[str, str] | None = None) -> Figures:
    with started(argv, folder, env) as process:
        return process.wait()


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Holds Ctrl-C back until the block ends, from us and from the commands that it runs."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def wait_for(what: str, condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + 180
    while not condition():
        if time.monotonic() > deadline:
            raise Failure(f"gave up waiting for {what}")
        time.sleep(0.1)


def _environment(folder: Path) -> dict[str, str]:
    """None of the user's settings, SSH agent or home, so that every tool runs at its defaults."""
    kept = {name: os.environ[name] for name in _KEPT_VARIABLES if name in os.environ}
    python = {"PYTHONPATH": str(CHECKOUT), "PYTHONUSERBASE": site.getuserbase()}
    return kept | python | {"HOME": str(folder), "TMPDIR": str(folder)}


def _overdue(*_: object) -> None:
    raise Failure(f"still running after {_DEADLINE} s")


def _children() -> set[int]:
    return {pid for pid, (parent, _) in _process_table().items() if parent == os.getpid()}


def _process_table() -> dict[int, tuple[int, float]]:
    """Each process's parent, and its CPU seconds with those of the children that it has collected."""
    table = {}
    for name in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError, IndexError):
            fields = Path("/proc", name, "stat").read_bytes().rpartition(b")")[2].split()
            table[int(name)] = int(fields[1]), sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK")
    return table
