"""The right to write a run's journal, and the way to ask its holder for a cancel."""

import errno
import fcntl
import json
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress

from executors.model import layout
from executors.model.errors import RunBusy, StorageError

_STALE = 120  # seconds without a sign of life, after which a lock file's holder counts as dead
_BEAT = 10


class RunLock:
    """A kernel lock, which ends with its process and which jobs do not inherit.

    Some mounts have no locks (Lustre without `flock`), and some lock within one host only (NFS with
    `nolock`). So the holder also keeps an exclusively created file with its name, and touches it.
    """

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._holder = os.path.join(folder, layout.WRITER)
        self._beaten = time.monotonic()
        try:
            self._fd = os.open(os.path.join(folder, layout.LOCK), os.O_RDWR | os.O_CREAT, 0o666)
            try:
                self._acquire()
            except BaseException:
                os.close(self._fd)
                raise
        except OSError as error:
            raise StorageError(f"cannot write in {folder}: {error.strerror}") from error

    def _acquire(self) -> None:
        try:
            fcntl.flock(self._fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
            locked = True
        except OSError as error:
            if error.errno in (errno.EAGAIN, errno.EACCES):
                raise self._busy() from None
            locked = False
        if os.path.exists(self._holder):
            with nullcontext() if locked else self._turn():
                if self._abandoned(locked):
                    with suppress(FileNotFoundError):
                        os.unlink(self._holder)
        try:
            fd = os.open(self._holder, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666)
        except FileExistsError:
            raise self._busy() from None
        with suppress(OSError), open(fd, "w") as stream:  # on a full disk, `cancel` must still work
            stream.write(f"{os.uname().nodename} {os.getpid()}\n")

    @contextmanager
    def _turn(self) -> Iterator[None]:
        """Of two that find the same dead holder, the slower must not remove the faster one's file."""
        turn = f"{self._holder}.turn"
        with suppress(OSError):
            if time.time() - os.stat(turn).st_mtime > _STALE:
                os.rmdir(turn)
        try:
            os.mkdir(turn)
        except FileExistsError:
            raise self._busy() from None
        try:
            yield
        finally:
            os.rmdir(turn)

    def _abandoned(self, locked: bool) -> bool:
        host, pid, age = _read_holder(self._holder)
        if host == os.uname().nodename:
            return locked or not _alive(pid)
        return age > _STALE or (locked and (not host or _locks_reach_other_hosts(self._folder)))

    def _busy(self) -> RunBusy:
        host, pid, _ = _read_holder(self._holder)
        who = f"process {pid} on {host}" if host else "another process"
        return RunBusy(f"{self._folder}: {who} is running this run")

    def beat(self) -> None:
        if time.monotonic() > self._beaten + _BEAT:
            self._beaten = time.monotonic()
            with suppress(OSError):
                os.utime(self._holder)

    def release(self) -> None:
        with suppress(OSError):
            os.unlink(self._holder)
        with suppress(OSError):  # closing is not enough while a forked child has the descriptor too
            fcntl.flock(self._fd, fcntl.LOCK_UN)
        os.close(self._fd)


def has_writer(folder: str) -> bool:
    """Whether a runner seems to be at work. It takes no lock, so it never gets in one's way."""
    host, pid, age = _read_holder(os.path.join(folder, layout.WRITER))
    return _alive(pid) if host == os.uname().nodename else bool(host) and age <= _STALE


def was_left_open(folder: str) -> bool:
    """Whether a runner is at work, or was killed at it."""
    return os.path.exists(os.path.join(folder, layout.WRITER))


def _read_holder(path: str) -> tuple[str, int, float]:
    age = 0.0
    with suppress(OSError, ValueError), open(path) as stream:
        age = time.time() - os.fstat(stream.fileno()).st_mtime
        host, pid = stream.read().split()
        return host, int(pid), age
    return "", 0, age


def _alive(pid: int) -> bool:
    with suppress(OSError), open(f"/proc/{pid}/stat") as stream:
        return stream.read().rpartition(")")[2].split()[0] != "Z"
    try:
        os.kill(pid, 0)
    except OSError as error:
        return error.errno == errno.EPERM
    return True


def _locks_reach_other_hosts(folder: str) -> bool:
    path = os.path.realpath(folder) + "/"
    point, options = "", ""
    with suppress(OSError, ValueError), open("/proc/mounts", errors="replace") as mounts:
        for _, here, _, flags, *_ in map(str.split, mounts):
            if path.startswith(here.rstrip("/") + "/") and len(here) >= len(point):
                point, options = here, flags
    return not {"nolock", "localflock", "local_lock=all", "local_lock=flock"} & set(options.split(","))


def request_cancel(folder: str, jobs: list[int] | None) -> None:
    """Leaves a request for the writer. None stands for the whole run."""
    path = os.path.join(folder, layout.REQUESTS, f"{time.time_ns()}-{os.getpid()}")
    try:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with open(f"{path}.part", "w") as stream:
            json.dump({"format": 1, "cancel": jobs}, stream)
        os.rename(f"{path}.part", f"{path}.json")
    except OSError as error:
        raise StorageError(f"cannot write {path}.json: {error.strerror}") from error


def take_requests(folder: str) -> list[list[int] | None]:
    """The cancel requests that have come in since the last call."""
    taken: list[list[int] | None] = []
    with suppress(OSError), os.scandir(os.path.join(folder, layout.REQUESTS)) as entries:
        for path in sorted(entry.path for entry in entries if entry.name.endswith(".json")):
            with suppress(OSError):  # one that cannot be read stays, and hides no other
                with suppress(ValueError, LookupError, TypeError), open(path) as stream:
                    jobs = json.load(stream)["cancel"]
                    if jobs is None or (isinstance(jobs, list) and all(type(job) is int for job in jobs)):
                        taken.append(jobs)
                os.unlink(path)
    return taken
