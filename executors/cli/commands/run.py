"""Runs a file's jobs, and exits with the verdict.

examples:
  runjobs build.yaml --executor slurm --account proj1
  runjobs build.yaml --only 'test*' --follow
  runjobs build.yaml --failed
  runjobs build.yaml --deadline 2h --junit report.xml
"""

import argparse
from collections.abc import Sequence
from typing import TYPE_CHECKING

from executors.cli.common import loading, reports
from executors.cli.common.hints import notes_on_generating, stays_on_this_machine
from executors.cli.common.terminal import complain
from executors.cli.running import driving
from executors.config.jobs.selection import leaves_out_a_test
from executors.model.jobs import JobSpec, RunSpec
from executors.runner import naming
from executors.runner.driver import OpenJournal
from executors.runner.generating import with_their_executors

if TYPE_CHECKING:
    from executors.cli.running.passthrough import Passthrough


def arguments(parser: argparse.ArgumentParser) -> None:
    loading.arguments(parser)
    start_arguments(parser)


def start_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--failed", action="store_true", help="only what is not known to have passed, and what it needs"
    )
    folder_arguments(parser)
    driving.arguments(parser)


def folder_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--run-dir", metavar="DIR", help="keep the run here (default: a new folder in .runjobs)"
    )
    parser.add_argument(
        "--dry-run", action="store_true", help="print the scripts and submit commands instead"
    )


def main(args: argparse.Namespace) -> int:
    workflow, options = loading.load(args)
    spec = naming.spec_for(args.file, workflow, options)
    return start(args, with_their_executors(spec, workflow.site, workflow.jobs), workflow.jobs)


def start(args: argparse.Namespace, spec: RunSpec, jobs: Sequence[JobSpec]) -> int:
    """For a command that has `start_arguments`."""
    if args.failed and jobs:
        from executors.cli.common.last_time import not_passed_last_time

        chosen = jobs
        spec, jobs = not_passed_last_time(spec, chosen)
        spec = spec._replace(passed_before=leaves_out_a_test(chosen, jobs))
        if not jobs:
            complain("--failed: all of these jobs have passed, so there is nothing to run")
            return 0
    return start_all(args, spec, jobs)


def start_all(
    args: argparse.Namespace,
    spec: RunSpec,
    jobs: Sequence[JobSpec],
    passthrough: "type[Passthrough] | None" = None,
) -> int:
    """For a command that has `folder_arguments`."""
    spec = spec._replace(reports=reports.asked_for(args))
    folder = naming.folder_for(spec, args.run_dir)
    if args.allocation and not args.executor and stays_on_this_machine(spec, jobs):
        complain("warning: --allocation: all jobs run on this machine; name a scheduler with --executor")
    if args.dry_run:
        from executors.cli.running.dry_run import show

        for note in notes_on_generating(jobs):
            complain(note)
        return show(args, spec, folder, [job for job in jobs if not (job.disabled or job.unsupported)])
    return driving.drive(args, lambda: OpenJournal.create(spec, folder), jobs, passthrough)
