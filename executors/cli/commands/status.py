"""Shows a run's jobs as its journal has them. It asks no scheduler.

examples:
  runjobs status
  runjobs status --watch
  runjobs status --json - | jq '.jobs[] | select(.state == "failed") | .name'
"""

import argparse
import os
import time

from executors.cli.commands import report
from executors.cli.common import choosing, flags
from executors.cli.common.flags import flag
from executors.cli.common.reports import Reports
from executors.journal.lock import has_writer
from executors.report.display import open_display
from executors.report.outlet import Outlet

_EVERY = 0.25
FLAGS = (flag("--watch", "go on showing the run until it has ended"), flags.RUN, flags.tail(), flags.JSON)


def main(args: argparse.Namespace) -> int:
    """`--watch` shows what the runner itself shows, from the journal as it grows."""
    if not args.watch:
        return report.main(args)
    files, reader = Reports(args), choosing.reader(args)
    run = reader.run
    display = open_display(run, files.stream, os.environ, files.tail)
    display.joined(time.time())
    while True:
        runner_alive = has_writer(run.folder)  # A runner writes its last line before it leaves.
        reader.catch_up(display.on_event)
        if run.ended is not None or not runner_alive:
            break
        display.tick(time.time())
        time.sleep(_EVERY)
    display.close()
    if run.ended is None:
        Outlet(files.stream).lines([report.RUNNER_GONE])
    return files.write(run)
