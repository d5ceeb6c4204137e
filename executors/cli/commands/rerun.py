"""Starts a new run of an earlier one's jobs, as they were recorded.

examples:
  runjobs rerun --failed
  runjobs rerun --failed --run-dir out/run --json again.json
"""

import argparse
import os
from contextlib import suppress

from executors.cli.commands.report import present
from executors.cli.common import choosing
from executors.cli.common.again import check_environment, every_job, not_passed
from executors.cli.common.reports import Reports, asked_for
from executors.cli.common.terminal import complain
from executors.cli.running import driving
from executors.journal.reader import Reader
from executors.model.errors import RunjobsError
from executors.model.states import State
from executors.runner import naming
from executors.runner.driver import OpenJournal


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--failed", action="store_true", help="only what did not pass, with its dependants")
    choosing.run_argument(parser)
    driving.arguments(parser)


def main(args: argparse.Namespace) -> int:
    run = Reader(choosing.folder(args)).run
    if run.ended is None or any(job.last and job.last.may_still_run for job in run.jobs):
        raise RunjobsError(
            f"jobs of the run in {run.folder} may still be running; `resume` or `cancel` it first"
        )
    jobs = not_passed(run) if args.failed else every_job(run)
    if not jobs:
        complain("every job passed or was skipped, so there is nothing to run again")
        present(run, Reports(args))
        return 3 if run.unwritten or run.untested else 0
    check_environment(jobs)
    with suppress(OSError):
        if run.spec.file and os.path.getmtime(run.spec.file) > run.started:
            complain(
                f"{run.spec.file} has changed since, but a rerun takes the jobs as they were; "
                "to run the new ones, use `runjobs FILE --only JOB`"
            )
    first = run.spec.first or (run.spec.id, run.folder)
    spec = naming.with_commit(naming.renamed(run.spec._replace(first=first, reports=asked_for(args))))
    if args.failed:
        passed = (job for job in run.jobs if job.state is State.PASSED and job.spec.is_test)
        again = {job.name for job in run.with_generated(run.by_name[job.name] for job in jobs)}
        spec = spec._replace(passed_before=run.passed_before or any(job.name not in again for job in passed))
    return driving.drive(args, lambda: OpenJournal.create(spec, naming.folder_for(spec, None)), jobs)
