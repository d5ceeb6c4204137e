"""The clusters that need no server: this machine, and the stand-ins."""

import os
import signal
from contextlib import suppress
from pathlib import Path

from executors.testing import Cluster

SUBMIT = {"cobalt": ["qsub"], "pbs": ["qsub"], "flux": ["flux", "batch"]}


def local(folder, **keys):
    """Its queue is the processes of the jobs whose files are under this folder."""

    def queued():
        found = []
        for path in Path("/proc").iterdir():
            with suppress(OSError):
                line = (path / "cmdline").read_bytes() if path.name.isdigit() else b""
                if os.fsencode(folder) in line and b"/scripts/" in line:
                    found.append(path.name)
        return found

    def cancel(id):
        with suppress(ProcessLookupError):
            os.kill(int(id.partition("@")[0]), signal.SIGTERM)

    return Cluster({"type": "local", "max_jobs": 4, **keys}, queued, cancel)


def stand_in(scheduler, **keys):
    kind = type(scheduler).__name__.lower()
    first, *rest = SUBMIT[kind]

    def cancel(id):
        with suppress(LookupError):
            scheduler.cancel_as_admin(id)

    return Cluster(
        {"type": kind, "bin": str(scheduler.bin), **keys},
        scheduler.queued,
        cancel,
        submit=[str(scheduler.bin / first), *rest],
        closed_queue="closed",
        short_queue="debug",
    )
