"""Implements `--detach`: the run goes on in a process of its own, once it is on record."""

import os
from collections.abc import Callable
from shlex import quote

from executors.cli.common.reports import Reports, complain_of
from executors.journal.reader import Reader
from executors.report.outlet import Outlet
from executors.report.summary import nearby
from executors.report.text import inert
from executors.runner.reporting import write_reports

LOG = "runner.log"


def fork(files: Reports) -> int | Callable[[str], None]:
    """The parent gets its exit code. The child gets what to call, with the folder, when the run is under way.

    Until then the child shares the parent's terminal, so it can ask for a password or report a failure.
    """
    read_end, write_end = os.pipe()
    if child := os.fork():
        os.close(write_end)
        with open(read_end, "rb") as pipe:
            folder = os.fsdecode(pipe.read())
        if not folder:
            return abs(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
        complain_of(write_reports(Reader(folder).run, files.to_stdout))
        where = quote(nearby(folder))
        line = f"Detached as process {child}. To see how it goes: runjobs status --run-dir {where}"
        Outlet(files.stream).lines([inert(line)])
        return 0
    os.close(read_end)

    def under_way(folder: str) -> None:
        os.setsid()
        nothing = os.open(os.devnull, os.O_RDONLY)
        log = os.open(os.path.join(folder, LOG), os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o666)
        for source, target in ((nothing, 0), (log, 1), (log, 2)):
            os.dup2(source, target)
        os.write(write_end, os.fsencode(folder))
        for fd in (nothing, log, write_end):
            os.close(fd)

    return under_way
