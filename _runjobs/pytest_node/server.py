"""Waits inside pytest's start, before any conftest.py is loaded, and forks for each job of client.py."""

import array
import atexit
import ctypes
import gc
import importlib
import json
import marshal
import os
import select
import socket
import struct
import sys
import tempfile
import time
from contextlib import suppress
from typing import Any

from . import sessions

_IDLE_SECONDS, _IDLE_WITH_A_WORKER = 1.0, 10.0
_shared_modules: "dict[str, Any]" = {}


class Traces:
    """Tells whether the import of the plug-ins has done anything that each session must do for itself.

    That is to start a thread or a process, to keep a file open, to make a temporary file, or to read one of
    the job's own variables.
    """

    def __init__(self) -> None:
        self._has_read = False
        self._descriptors = len(os.listdir("/proc/self/fd"))
        self._plain = type(os.environ)

        def read(environ: Any, name: str) -> str:
            self._has_read = self._has_read or str(name).startswith("RUNJOBS_")
            return self._plain.__getitem__(environ, name)

        os.environ.__class__ = type("Watched", (self._plain,), {"__getitem__": read})
        sessions.adopt_orphans()

    def are_found(self) -> bool:
        """This also ends the watch."""
        os.environ.__class__ = self._plain
        return bool(
            self._has_read
            or sessions.children()
            or len(os.listdir("/proc/self/task")) > 1
            or len(os.listdir("/proc/self/fd")) > self._descriptors
            or getattr(tempfile, "_name_sequence", None)
        )

    def remove(self) -> None:
        """Does what the end of pytest would, so that nothing is in the way of the jobs' own imports."""
        atexit._run_exitfuncs()
        sessions.end_orphans()
        for descriptor in map(int, os.listdir("/proc/self/fd")):
            if descriptor > 3:
                os.dup2(0, descriptor)  # A thread may still use its number.


def prepare() -> Traces:
    """Call this before pytest is imported, so that its exit handler runs after those of the suite."""
    if hasattr(ctypes, "pythonapi"):
        atexit.register(_keep_shared_modules)
    return Traces()


def _keep_shared_modules() -> None:
    """Has Python free only the modules that a session has imported itself, as it exits.

    To free those of the server, a fork would first have to copy them, which takes a fifth of a short session.
    """
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(_shared_modules))
    for name in _shared_modules.keys() - {"builtins", "sys", "__main__"}:
        sys.modules.pop(name, None)


def next_job(traces: Traces) -> "tuple[socket.socket, Any]":
    """Returns only in a fork, which has the job's streams and variables. It gives the client and the job.

    The server ends when it has taken all of the suite's jobs, or has had none for a moment. It waits longer
    while the last job's wrapper lives, since that may be a worker which is about to start another.
    """
    listener = socket.socket(socket.AF_UNIX, fileno=3)
    can_fork = not traces.are_found()
    if not can_fork:
        traces.remove()
    sessions.adopt_orphans(False)
    for name in ("pdb", "readline"):  # Every session imports them.
        with suppress(ImportError):
            importlib.import_module(name)
    _shared_modules.update(sys.modules)
    if hasattr(gc, "freeze"):
        gc.freeze()  # Otherwise each fork would copy every object when it collects garbage.
    first, taken, busy, wrapper = None, 0, time.monotonic(), None
    while time.monotonic() - busy < (
        _IDLE_WITH_A_WORKER if os.path.exists(f"/proc/{wrapper}") else _IDLE_SECONDS
    ):
        with suppress(ChildProcessError):
            os.waitpid(-1, os.WNOHANG)
            busy = time.monotonic()
        if not select.select([listener], [], [], 0.2)[0]:
            continue
        client, streams = listener.accept()[0], array.array("i")
        is_last = False
        with suppress(OSError, EOFError, ValueError):
            key, wrapper, variables, text = _request(client, streams)
            job, first = json.loads(text), first or key
            taken, busy = taken + bool(job), time.monotonic()  # The listing is none of the suite's jobs.
            if can_fork and key == first and not os.fork():
                listener.close()
                _become_the_job(streams, variables)
                return client, job
            is_last = bool(job) and taken >= job["jobs"]
        client.close()
        for descriptor in streams:
            os.close(descriptor)
        if is_last:
            break
    listener.close()
    # As orphans, the forks would go to the wrapper that started us, which would end them with its own job.
    with suppress(ChildProcessError):
        while True:
            os.wait()
    os._exit(0)


def _request(client: socket.socket, streams: "array.array[int]") -> Any:
    _, user, _ = struct.unpack("3I", client.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
    if user != os.geteuid():
        raise PermissionError
    length, extras, _, _ = client.recvmsg(8, socket.CMSG_SPACE(8))
    streams.frombytes(b"".join(data for _, _, data in extras))
    with client.makefile("rb") as file:
        return marshal.loads(file.read(int.from_bytes(length, "big")))


def _become_the_job(streams: "array.array[int]", variables: "dict[bytes, bytes]") -> None:
    os.setsid()
    for target, descriptor in enumerate(streams, 1):
        os.dup2(descriptor, target)
        os.close(descriptor)
    for name in [name for name in os.environ if name.startswith("RUNJOBS_")]:
        del os.environ[name]
    os.environb.update(variables)
