"""Makes the files and metrics of a run's jobs their baseline, with no rerun, and says what it replaced.
It takes no job that failed for another reason. Exit code 1: it took none, or not one that you named.

examples:
  runjobs accept
  runjobs accept forecast 'ocean[grid=fine]'
"""

import argparse
from collections.abc import Iterator, Sequence

import anyio

from executors.cli.common import choosing, flags
from executors.cli.common.flags import flag
from executors.cli.common.terminal import complain, say
from executors.config import read_options
from executors.core.verdicts.baselines import why_not_accepted
from executors.journal.replay import JobState, Run
from executors.model import baselines
from executors.model.errors import RunjobsError
from executors.model.numbers import figure
from executors.model.words import plural
from executors.report.differences import comparison_of
from executors.report.facts import some
from executors.report.summary import nearby
from executors.report.text import printable
from executors.runner import accepting
from executors.runner.connections import Connections

_MOST_CHANGES = 20

FLAGS = (
    flag("jobs JOB", "names or globs (default: all jobs with `compare` or `metrics`)", nargs="*"),
    flags.RUN,
    flag("--baselines DIR", "the folder of baselines (default: the run's)"),
)


def main(args: argparse.Namespace) -> int:
    run = choosing.reader(args).run
    compared_with = run.spec.baselines_folder
    if args.baselines:
        run.spec = run.spec._replace(baselines=read_options(baselines=args.baselines).baselines)
    chosen = choosing.jobs(run, args.jobs) if args.jobs else run.jobs
    jobs = list(filter(_has_baseline, dict.fromkeys(run.with_generated(chosen))))
    if not jobs:
        which = f"{some(args.jobs)}: no such job" if args.jobs else f"no job of the run in {run.folder}"
        raise RunjobsError(f"{which} has `compare` or `metrics`, so there is nothing to accept")
    refused = {job: why for job in jobs if (why := why_not_accepted(job, comparison_of(run, job, job.last)))}
    for job, why in refused.items():
        complain(printable(f"{job.name} is not accepted: {why}"))
    fit = [job for job in jobs if job not in refused]
    failed = anyio.run(_accept_files, run, [job for job in fit if job.plan.compare], compared_with)
    _record(run, [job for job in fit if job not in failed])
    named_and_refused = args.jobs and not all(job.harmless for job in refused)
    return 1 if failed or named_and_refused or not fit else 0


def _has_baseline(job: JobState) -> bool:
    """A job with `each_node` only adds its cells."""
    adds_cells = job.spec.generates and job.spec.generates.per_node
    return bool(job.plan.compare or job.plan.metrics) and not adds_cells


async def _accept_files(run: Run, jobs: Sequence[JobState], compared_with: str) -> set[JobState]:
    """Gives those whose files could not be taken. The nodes of a job with `each_node` share a baseline."""
    sharing: dict[str, list[JobState]] = {}
    for job in jobs:
        sharing.setdefault(baselines.folder_of(job.spec, ""), []).append(job)
    failed: set[JobState] = set()
    async with Connections() as connections:
        for group in sharing.values():
            names = some([job.name for job in group])
            checksums = {found.checksum for job in group if (found := comparison_of(run, job, job.last))}
            try:
                if len(checksums) > 1:
                    raise RunjobsError("these nodes wrote different files; name the job that is right")
                if checksums != {""}:
                    replacement = await accepting.accept_files(run, group[0], connections)
                    say(map(printable, _told(names, replacement)))
                elif compared_with == run.spec.baselines_folder:
                    say([printable(f"{names}: its files matched the baseline, so none is replaced.")])
                else:
                    raise RunjobsError(
                        f"its files matched those in {compared_with}, and were not kept; "
                        "copy that baseline, or run the job with this --baselines"
                    )
            except RunjobsError as error:
                complain(printable(f"{names} is not accepted: {error}"))
                failed.update(group)
    return failed


def _told(name: str, replacement: accepting.Replacement) -> Iterator[str]:
    folder, former, changes = nearby(replacement.folder), replacement.former_run, replacement.changes
    if not changes:
        yield f"{name}: the baseline in {folder} has these files already."
    elif former is None:
        yield f"{name}: made the baseline in {folder}."
    else:
        whose = f", which was of the run {former}" if former else ""
        yield f"{name}: replaced the baseline in {folder}{whose}."
    yield from (f"  {change}" for change in changes[:_MOST_CHANGES])
    if len(changes) > _MOST_CHANGES:
        yield f"  and {plural(len(changes) - _MOST_CHANGES, 'more file')}"


def _record(run: Run, jobs: Sequence[JobState]) -> None:
    if not run.spec.history:
        if jobs and not any(job.plan.compare for job in jobs):
            raise RunjobsError("the baselines of metrics are kept in history, which this run had turned off")
        if any(job.metrics for job in jobs):
            complain("no metric is accepted, since this run had history turned off")
        return
    for job, metric, former in accepting.add_to_history(run, jobs):
        was = "" if former is None else f", in place of {figure(former)}"
        say([printable(f"{job.name}: the baseline of {metric} is now {figure(job.metrics[metric])}{was}.")])
