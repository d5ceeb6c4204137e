"""Gives one process the right to write a run's journal. Others may ask it to cancel, or to let go."""

import errno
import fcntl
import json
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress

from executors.model import layout
from executors.model.errors import RunBusy, StorageError
from executors.model.words import duration

STALE = 120  # After this many seconds without a sign of life, a lock file's holder counts as dead.
_HEARTBEAT = 10


class RunLock:
    """Takes a kernel lock, which ends with its process and which jobs do not inherit.

    Some mounts have no locks (Lustre without `flock`), and many lock within one host only (NFS with
    `nolock`, GPFS, FUSE). So the holder also keeps an exclusively created file with its name, and
    touches it. In the lock file it records how far its lock reaches. A free lock proves that a
    holder on another host has died only if that host's lock and ours are known to be the same lock.
    """

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._holder = os.path.join(folder, layout.WRITER)
        self._touched = time.monotonic()
        self._released = False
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
            # On a full disk no folder can be made, and `cancel` must still work there.
            with nullcontext() if locked else self._turn():
                if self._abandoned(locked):
                    with suppress(FileNotFoundError):
                        os.unlink(self._holder)
        try:
            fd = os.open(self._holder, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666)
        except FileExistsError:
            raise self._busy() from None
        with suppress(OSError), open(fd, "w") as stream:  # `cancel` must also work on a full disk.
            stream.write(f"{_own_name()}\n")
        with suppress(OSError):
            os.ftruncate(self._fd, 0)
            if locked:
                os.pwrite(self._fd, self._signature(os.uname().nodename, os.getpid()), 0)

    @contextmanager
    def _turn(self) -> Iterator[None]:
        """If two processes find the same dead holder, the slower must not remove the faster one's file."""
        turn = f"{self._holder}.turn"
        with suppress(OSError):
            if time.time() - os.stat(turn).st_mtime > STALE:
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
        host, pid, age, _ = _read_holder(self._holder)
        if host == os.uname().nodename:
            return locked or not _alive(pid)
        if locked and (not host or os.pread(self._fd, 4096, 0) == self._signature(host, pid)):
            return True
        with suppress(OSError):  # The file system's clock is used, since two hosts' clocks may differ.
            os.utime(self._fd)
            age += os.fstat(self._fd).st_mtime - time.time()
        return age > STALE

    def _signature(self, host: str, pid: int) -> bytes:
        return os.fsencode(f"{host} {pid} {_lock_scope(self._folder)}\n")

    def _busy(self) -> RunBusy:
        host, pid, _, is_detached = _read_holder(self._holder)
        who = f"process {pid} on {host}" if host else "another process"
        elsewhere = host and host != os.uname().nodename
        advice = f"; if it has died, try again in {duration(STALE)}" if elsewhere else ""
        busy = RunBusy(f"{self._folder}: {who} is running this run{advice}")
        busy.holder, busy.is_detached = host and f"{host} {pid}", is_detached
        return busy

    def mark_detached(self) -> None:
        """Tells others that nobody is attending to this holder, so that they may ask it for the run."""
        with suppress(OSError), open(self._holder, "a") as stream:
            stream.write("detached\n")

    def beat(self) -> None:
        if time.monotonic() > self._touched + _HEARTBEAT:
            self._touched = time.monotonic()
            with suppress(OSError):
                os.utime(self._holder)

    def release(self) -> None:
        if self._released:
            return
        self._released = True
        if _read_holder(self._holder)[0] in ("", os.uname().nodename):  # Another host may have taken over.
            with suppress(OSError):
                os.unlink(self._holder)
        with suppress(OSError):  # Closing is not enough while a forked child has the descriptor too.
            fcntl.flock(self._fd, fcntl.LOCK_UN)
        os.close(self._fd)


def has_writer(folder: str) -> bool:
    """Says whether a runner seems to be active. It takes no lock, so it never blocks one."""
    host, pid, age, _ = _read_holder(os.path.join(folder, layout.WRITER))
    return _alive(pid) if host == os.uname().nodename else bool(host) and age <= STALE


def was_left_open(folder: str) -> bool:
    """Says whether a runner is active, or was killed."""
    return os.path.exists(os.path.join(folder, layout.WRITER))


def _read_holder(path: str) -> tuple[str, int, float, bool]:
    age = 0.0
    with suppress(OSError, ValueError), open(path) as stream:
        age = time.time() - os.fstat(stream.fileno()).st_mtime
        host, pid, *marks = stream.read().split()
        return host, int(pid), age, "detached" in marks
    return "", 0, age, False


def _own_name() -> str:
    return f"{os.uname().nodename} {os.getpid()}"


def _alive(pid: int) -> bool:
    with suppress(OSError), open(f"/proc/{pid}/stat") as stream:
        return stream.read().rpartition(")")[2].split()[0] != "Z"
    try:
        os.kill(pid, 0)
    except OSError as error:
        return error.errno == errno.EPERM
    return True


def _lock_scope(folder: str) -> str:
    """Returns a name that is the same for two processes only if each would see the other's lock."""
    path = os.path.realpath(folder) + "/"
    point, kind, options = "", "", set[str]()
    with suppress(OSError, ValueError), open("/proc/mounts", errors="replace") as mounts:
        for _, here, its_kind, flags, *_ in map(str.split, mounts):
            if path.startswith(here.rstrip("/") + "/") and len(here) >= len(point):
                point, kind, options = here, its_kind, set(flags.split(","))
    on_nfs = kind in ("nfs", "nfs4") and "local_lock=none" in options and "nolock" not in options
    if on_nfs or (kind == "lustre" and "flock" in options):
        return kind
    # Containers on one machine have different host names, but one kernel.
    with suppress(OSError), open("/proc/sys/kernel/random/boot_id") as boot:
        return f"{boot.read().strip()}:{os.stat(folder).st_dev}"
    return os.uname().nodename


def request_cancel(folder: str, jobs: list[int] | None) -> None:
    """Leaves a request for the writer. None stands for the whole run."""
    _request(folder, cancel=jobs)


def request_release(folder: str, holder: str) -> None:
    """Asks that writer to give the run up. Any later one ignores the request."""
    _request(folder, release=holder)


def _request(folder: str, **fields: object) -> None:
    path = os.path.join(folder, layout.REQUESTS, f"{time.time_ns()}-{os.getpid()}")
    try:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with open(f"{path}.part", "w") as stream:
            json.dump({"format": 1, **fields}, stream)
        os.rename(f"{path}.part", f"{path}.json")
    except OSError as error:
        raise StorageError(f"cannot write {path}.json: {error.strerror}") from error


def take_requests(folder: str) -> tuple[list[list[int] | None], bool]:
    """Returns the cancel requests since the last call, and whether we were asked to give the run up."""
    taken: list[list[int] | None] = []
    release = False
    with suppress(OSError), os.scandir(os.path.join(folder, layout.REQUESTS)) as entries:
        for path in sorted(entry.path for entry in entries if entry.name.endswith(".json")):
            with suppress(OSError):  # A request that cannot be opened is left for the next call.
                with suppress(ValueError, LookupError, TypeError), open(path) as stream:
                    request = dict(json.load(stream))
                    release |= request.get("release") == _own_name()
                    jobs = request["cancel"]
                    if jobs is None or (isinstance(jobs, list) and all(type(job) is int for job in jobs)):
                        taken.append(jobs)
                os.unlink(path)
    return taken, release
