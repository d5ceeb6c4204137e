"""Starts a new run of an earlier one's jobs, as they were recorded.

examples:
  runjobs rerun --failed
  runjobs rerun --failed --run-dir out/run --json again.json
"""

import argparse
import os
from contextlib import suppress

from executors.cli.common import choosing, flags
from executors.cli.common.again import every_job, not_passed
from executors.cli.common.flags import flag
from executors.cli.common.reports import Reports
from executors.cli.common.terminal import complain
from executors.cli.running import driving
from executors.model.errors import RunjobsError
from executors.model.states import State
from executors.runner import naming
from executors.runner.driver import Driver
from executors.runner.environment import check_environment

FLAGS = (flag("--failed", "only what did not pass, with its dependants"), flags.RUN, *flags.DRIVING)


def main(args: argparse.Namespace) -> int:
    run = choosing.reader(args).run
    if run.ended is None or any(job.last and job.last.may_still_run for job in run.jobs):
        raise RunjobsError(
            f"jobs of the run in {run.folder} may still be running; `resume` or `cancel` it first"
        )
    jobs = not_passed(run) if args.failed else every_job(run)
    if not jobs:
        complain("every job passed or was skipped, so there is nothing to run again")
        Reports(args).present(run)
        return 3 if run.unwritten or run.untested else 0
    check_environment(jobs)
    with suppress(OSError):
        if run.spec.file and os.path.getmtime(run.spec.file) > run.started:
            complain(
                f"{run.spec.file} has changed since, but a rerun takes the jobs as they were; "
                "to run the new ones, use `runjobs FILE --only JOB`"
            )
    first = run.spec.first or (run.spec.id, run.folder)
    spec = naming.renewed(run.spec._replace(first=first, reports=Reports(args).for_the_journal()))
    if args.failed:
        passed = (job for job in run.jobs if job.state is State.PASSED and job.spec.is_test)
        again = {job.name for job in run.with_generated(run.by_name[job.name] for job in jobs)}
        spec = spec._replace(passed_before=run.passed_before or any(job.name not in again for job in passed))
    return driving.drive(args, lambda: Driver.create(spec, naming.folder_for(spec, None)), jobs)
