"""Runs commands and reaches files on this machine."""

import errno
import os
import re
import shutil
import signal
import subprocess
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from fnmatch import translate
from typing import IO, TypeVar

import anyio

from executors.model.errors import Unreachable
from executors.model.words import duration
from executors.threads import in_thread
from executors.transport.base import NOT_FOUND, TAIL, Completed, File, Host, Process, Transport
from executors.transport.environment import for_children, user_name
from executors.transport.shells import ShellPool

T = TypeVar("T")
_HOPELESS = {errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EACCES, errno.EROFS, errno.EPERM, errno.ENOTDIR}


class LocalTransport(Transport):
    def __init__(self) -> None:
        self._shells = ShellPool()
        self._host: Host | None = None

    async def host(self) -> Host:
        if self._host is None:
            cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
            home, has_bash = os.path.expanduser("~"), bool(shutil.which("bash"))
            self._host = Host(os.uname().nodename, user_name(), home, cpus or 1, has_bash)
        return self._host

    async def run(
        self,
        argv: Sequence[str],
        *,
        timeout: float,
        env: Mapping[str, str] | None = None,
        drop: Sequence[str] = (),
        keep: Sequence[str] = (),
    ) -> Completed:
        dropped = re.compile("|".join(map(translate, drop)) or "$^")
        inherited = for_children()
        environ = {k: v for k, v in inherited.items() if k in keep or not dropped.match(k)} | dict(env or {})
        process = None
        try:
            # The output goes to files, because a client may leave a daemon behind that holds a pipe open.
            # The command gets its own session, so that Ctrl-C does not cut a submit or a cancel short.
            with _scratch() as out, _scratch() as err:
                try:
                    # Cancelled here, asyncio may collect the process twice, and prints a warning.
                    with anyio.CancelScope(shield=True):
                        process = await anyio.open_process(
                            [word.encode(errors="surrogateescape") for word in argv],
                            stdin=subprocess.DEVNULL,
                            stdout=out,
                            stderr=err,
                            env=environ,
                            start_new_session=True,
                        )
                except (FileNotFoundError, PermissionError, NotADirectoryError) as error:
                    return Completed(NOT_FOUND, "", f"{argv[0]}: {error.strerror}")
                assert process
                try:
                    with anyio.move_on_after(timeout):
                        code = await process.wait()
                        out.seek(0)
                        err.seek(0)
                        stdout, stderr = (stream.read().decode(errors="replace") for stream in (out, err))
                        return Completed(code if code >= 0 else 128 - code, stdout, stderr)
                    raise Unreachable(f"{argv[0]} gave no answer in {duration(timeout)}", sent=True)
                finally:
                    if process.returncode is None:
                        with suppress(ProcessLookupError):
                            os.killpg(process.pid, signal.SIGKILL)
                        with anyio.move_on_after(0.5, shield=True):
                            await process.wait()
        except OSError as error:
            raise Unreachable(f"{argv[0]} could not be run: {error.strerror}", sent=bool(process)) from error
        except RuntimeError as error:  # asyncio could not start the thread that waits for the process.
            raise Unreachable(f"{argv[0]} could not be waited for: {error}", sent=True) from error

    async def start(
        self, prelude: str, lines: Sequence[str], label: str, on_end: Callable[[], None]
    ) -> list[Process]:
        """At a limit on processes or open files, only the first lines may be started."""
        if self._shells.may_await_a_reply(prelude, label, len(lines)):
            # A job's end can be seen before its shell's reply is read. Without this, shells would pile up.
            await anyio.sleep(0.001)
        started: list[Process] = []
        try:
            for line in lines:
                started.append(self._shells.start(prelude, line, label, on_end))
        except OSError as error:
            if not started:
                raise Unreachable(f"a shell could not be started: {error.strerror}") from error
        return started

    def refresh_environment(self) -> None:
        """Makes lines that start from now on see the changes to `os.environ`."""
        self._shells.refresh_environment()

    async def write(self, files: Sequence[File], *, quick: bool = False) -> None:
        def write_all() -> None:
            for file in files:
                if file.path.endswith("/"):
                    _make_folder(file.path)
                elif file.shared:
                    _write_once(file)
                else:
                    _write(file, os.O_APPEND if file.append else os.O_TRUNC)

        await _on_files(write_all, quick)

    async def create(self, paths: Collection[str], data: bytes) -> set[str]:
        return await _on_files(lambda: {path for path in paths if _write(File(path, data), os.O_EXCL)})

    async def collect(self, paths: Collection[str], *, quick: bool = False) -> dict[str, bytes]:
        def read_all() -> dict[str, bytes]:
            tails = {path: _read(path, -TAIL, TAIL) for path in (paths if quick else _listed(paths))}
            return {path: data for path, data in tails.items() if data is not None}

        return await _on_files(read_all, quick)

    async def read(self, path: str, offset: int, limit: int) -> bytes:
        return await _on_files(lambda: _read(path, offset, limit)) or b""

    async def remove(self, paths: Collection[str]) -> None:
        def remove_all() -> None:
            for path in paths:
                with suppress(FileNotFoundError):
                    os.unlink(path)

        await _on_files(remove_all)

    async def remove_empty(self, folders: Collection[str]) -> set[str]:
        return await _on_files(lambda: {path for path in folders if not _remove_folder(path)})

    async def close(self) -> None:
        self._shells.close()


def _scratch() -> IO[bytes]:
    """Opens a file in memory if the system can, so that a full disk cannot stop a cancel."""
    if hasattr(os, "memfd_create"):
        with suppress(OSError):
            return open(os.memfd_create("runjobs"), "w+b")
    import tempfile

    return tempfile.TemporaryFile()


async def _on_files(work: Callable[[], T], quick: bool = False) -> T:
    """Shared storage can hang, so it is touched from a thread that we can walk away from."""
    try:
        if quick:
            return work()
        with anyio.move_on_after(300):
            return await in_thread(work)
    except OSError as error:
        message = f"{error.filename or 'a file of the run'}: {error.strerror}"
        raise Unreachable(message, permanent=error.errno in _HOPELESS) from error
    raise Unreachable("the file system does not answer", sent=True)


def _write_once(file: File) -> None:
    with suppress(FileNotFoundError):
        if os.stat(file.path).st_size == len(file.data):
            return
    draft = file._replace(path=f"{file.path}.{os.urandom(4).hex()}")
    _write(draft, os.O_EXCL)
    os.rename(draft.path, file.path)


def _write(file: File, how: int) -> bool:
    flags = os.O_WRONLY | os.O_CREAT | how
    try:
        try:
            fd = os.open(file.path, flags, file.mode)
        except FileNotFoundError:
            os.makedirs(os.path.dirname(file.path), exist_ok=True)
            fd = os.open(file.path, flags, file.mode)
    except FileExistsError:
        if how == os.O_EXCL:
            return False
        raise
    try:
        rest = file.data
        while rest:
            rest = rest[os.write(fd, rest) :]
    except OSError as error:
        error.filename = file.path
        raise
    finally:
        os.close(fd)
    return True


def _make_folder(path: str) -> None:
    """Nearly always its parent exists, and then one call on the file system is enough."""
    try:
        os.mkdir(path)
    except (FileExistsError, FileNotFoundError):
        os.makedirs(path, exist_ok=True)


def _remove_folder(path: str) -> bool:
    """Returns whether it is gone. Only an empty folder can be removed."""
    try:
        os.rmdir(path)
    except OSError as error:
        return error.errno == errno.ENOENT
    return True


def _read(path: str, offset: int, limit: int) -> bytes | None:
    """A negative offset counts from the end."""
    try:
        fd = os.open(path, os.O_RDONLY)
    except (FileNotFoundError, NotADirectoryError):
        return None
    try:
        return os.pread(fd, limit, offset if offset >= 0 else max(os.lseek(fd, 0, os.SEEK_END) + offset, 0))
    finally:
        os.close(fd)


def _listed(paths: Collection[str]) -> list[str]:
    wanted: defaultdict[str, set[str]] = defaultdict(set)
    for path in paths:
        folder, _, name = path.rpartition("/")
        wanted[folder].add(name)
    found: list[str] = []
    for folder, names in wanted.items():
        with suppress(FileNotFoundError, NotADirectoryError):
            found += (f"{folder}/{name}" for name in names.intersection(os.listdir(folder)))
    return found
