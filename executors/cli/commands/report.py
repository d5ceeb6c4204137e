"""Writes the reports of a live or finished run. With no file named, it prints the closing table.

examples:
  runjobs report --html run.html
  runjobs report --run-dir out/run --junit report.xml
"""

import argparse
import gc

from executors.cli.common import choosing, flags
from executors.cli.common.reports import Reports
from executors.journal.lock import has_writer
from executors.journal.reader import Reader
from executors.report.outlet import Outlet
from executors.report.text import inert

RUNNER_GONE = "Its runner is gone. Go on with `runjobs resume`, or end it with `runjobs cancel`."
FLAGS = (flags.RUN, flags.tail(), *flags.REPORTS)


def main(args: argparse.Namespace) -> int:
    files, folder = Reports(args), choosing.folder(args)
    runner_alive = has_writer(folder)  # This comes first, as a runner writes its last line before it leaves.
    gc.disable()  # A large run is all in use until the exit.
    run = Reader(folder).run
    gc.freeze()
    code = files.write(run)
    files.print_table(run)
    lines = choosing.others_unfinished(args, run)
    if run.ended is None and not runner_alive:
        lines.insert(0, RUNNER_GONE)
    Outlet(files.stream).lines(map(inert, lines))
    return code
