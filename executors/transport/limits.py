"""Finds how near this process is to the machine's limits on open files and processes."""

import os
import resource
from collections.abc import Iterator
from contextlib import suppress

FEW_PROCESSES = 32  # With fewer left than this, a sound job may fail.
_PROCESSES_OF_A_JOB = 8  # A job has a wrapper, a timer, two copiers of output, a shell and a pipeline.
_OWN_FILES = 32  # These are kept for the journal, records, searches and the scheduler's clients.
_FILES_OF_A_JOB = 2  # These are the pipes to its shell.
_NO_LIMIT = 1 << 30


def room_for_jobs(wanted: int) -> int:
    """Says how many local jobs can run at once, at least one. An answer above `wanted` may be too low."""
    processes = free_processes(FEW_PROCESSES + wanted * _PROCESSES_OF_A_JOB) - FEW_PROCESSES
    return max(1, min(processes // _PROCESSES_OF_A_JOB, (_free_files() - _OWN_FILES) // _FILES_OF_A_JOB))


def free_processes(enough: int) -> int:
    """Says how many more processes or threads may start. An answer above `enough` may be too low."""
    return min(_free_for_user(enough), *_free_in_cgroups(), _NO_LIMIT)


def _soft_limit(kind: int) -> int:
    limit = resource.getrlimit(kind)[0]
    return _NO_LIMIT if limit == resource.RLIM_INFINITY else limit


def _free_files() -> int:
    limit = _soft_limit(resource.RLIMIT_NOFILE)
    with suppress(OSError):
        return limit - len(os.listdir("/dev/fd"))
    return limit


def _free_for_user(enough: int) -> int:
    limit, user = _soft_limit(resource.RLIMIT_NPROC), os.getuid()
    if user == 0:  # The limit does not hold for root.
        return _NO_LIMIT
    with suppress(OSError, ValueError, IndexError):
        everybodys = int(_text("/proc/loadavg").split()[3].partition("/")[2])
        if limit - everybodys >= enough:  # This nearly always holds, and spares a search of /proc.
            return limit - everybodys
        for pid in filter(str.isdigit, os.listdir("/proc")):
            with suppress(OSError):
                if (threads := os.stat(f"/proc/{pid}/task")).st_uid == user:
                    limit -= threads.st_nlink - 2
    return limit


def _free_in_cgroups() -> Iterator[int]:
    with suppress(OSError, ValueError):
        for line in _text("/proc/self/cgroup").splitlines():
            _, controllers, path = line.split(":", 2)
            parts = path.rstrip("/").split("/")
            for depth in range(len(parts)) if controllers in ("", "pids") else ():
                folder = f"/sys/fs/cgroup/{controllers}{'/'.join(parts[: depth + 1])}"
                with suppress(OSError, ValueError):  # Without a limit, the file is missing or says `max`.
                    yield int(_text(f"{folder}/pids.max")) - int(_text(f"{folder}/pids.current"))


def _text(path: str) -> str:
    with open(path, "rb") as file:
        return os.fsdecode(file.read())
