"""Writes the reports of a live or finished run. With no file named, it prints the closing table.

examples:
  runjobs report --html run.html
  runjobs report --run-dir out/run --junit report.xml
"""

import argparse
import gc
import time

from executors.cli.common import choosing, reports
from executors.cli.common.reports import Reports
from executors.journal.lock import has_writer
from executors.journal.reader import Reader
from executors.journal.replay import Run
from executors.report.outlet import Outlet
from executors.report.summary import summary
from executors.report.text import inert

RUNNER_GONE = "Its runner is gone. Go on with `runjobs resume`, or end it with `runjobs cancel`."


def arguments(parser: argparse.ArgumentParser) -> None:
    choosing.run_argument(parser)
    reports.tail_argument(parser)
    reports.arguments(parser)


def show(args: argparse.Namespace) -> int:
    files, folder = Reports(args), choosing.folder(args)
    runner_alive = has_writer(folder)  # asked first: a runner writes its last line before it leaves
    gc.disable()  # a large run is all in use until the exit
    run = Reader(folder).run
    gc.freeze()
    written = files.write(run)
    _print_table(run, files)
    lines = choosing.others_unfinished(args, run)
    if run.ended is None and not runner_alive:
        lines.insert(0, RUNNER_GONE)
    Outlet(files.stream).lines(map(inert, lines))
    return 0 if written else 3


def present(run: Run, files: Reports) -> None:
    """Reports a finished run for a command that then exits with the run's exit code."""
    files.write_last(run, [*files.files, *files.to_stdout])
    _print_table(run, files)


def _print_table(run: Run, files: Reports) -> None:
    if not files.to_stdout:
        Outlet(files.stream).lines(summary(run, time.time(), files.tail))


main = show
