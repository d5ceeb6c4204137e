"""Carries on a run whose runner was killed or gave up on a scheduler. No job runs twice.
A finished run is only reported.

examples:
  runjobs resume
  runjobs resume --run-dir out/run --junit report.xml
"""

import argparse

from executors.cli.commands.report import present
from executors.cli.common import choosing
from executors.cli.common.again import check_environment
from executors.cli.common.reports import Reports
from executors.cli.running import driving
from executors.journal.reader import Reader
from executors.journal.replay import Run
from executors.model.errors import StorageError
from executors.model.states import Reason
from executors.runner.driver import OpenJournal


def arguments(parser: argparse.ArgumentParser) -> None:
    choosing.run_argument(parser)
    driving.arguments(parser)


def main(args: argparse.Namespace) -> int:
    reader = Reader(choosing.folder(args))
    run = reader.run
    if not _unfinished(run):
        present(run, Reports(args))
        return run.exit_code

    if not run.cancelling:
        check_environment(job.spec for job in run.jobs if not (job.final or job.in_flight))
    for kind, path in run.spec.reports:
        if getattr(args, kind) is None:
            setattr(args, kind, path)

    def reopen() -> OpenJournal:
        journal = OpenJournal.reopen(reader)
        if not run.jobs:
            journal.close()
            raise StorageError(f"{run.folder}: the run ended before it had any jobs; start it again")
        return journal

    return driving.drive(args, reopen)


def _unfinished(run: Run) -> bool:
    return bool(
        run.ended is None or run.cancelling or any(job.reason is Reason.UNREACHABLE for job in run.jobs)
    )
