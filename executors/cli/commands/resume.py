"""Carries on a run whose runner was killed or gave up on a scheduler. No job runs twice.
A finished run is only reported.

examples:
  runjobs resume
  runjobs resume --run-dir out/run --junit report.xml
"""

import argparse

from executors.cli.common import choosing, flags
from executors.cli.common.reports import Reports
from executors.cli.running import driving
from executors.model.errors import StorageError
from executors.model.states import Reason
from executors.runner.driver import Driver
from executors.runner.environment import check_can_carry_on

FLAGS = (flags.RUN, *flags.DRIVING)


def main(args: argparse.Namespace) -> int:
    reader = choosing.reader(args)
    run = reader.run
    given_up = any(job.reason is Reason.UNREACHABLE for job in run.jobs)
    if not (run.ended is None or run.cancelling or given_up):
        Reports(args).present(run)
        return run.exit_code

    check_can_carry_on(run)
    for kind, path in run.spec.reports:
        if getattr(args, kind) is None:
            setattr(args, kind, path)

    def reopen() -> Driver:
        driver = Driver.reopen(reader)
        if not run.jobs:
            driver.close()
            raise StorageError(f"{run.folder}: the run ended before it had any jobs; start it again")
        return driver

    return driving.drive(args, reopen)
