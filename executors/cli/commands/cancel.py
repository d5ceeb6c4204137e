"""Cancels a run, or some of its jobs, and waits until the scheduler confirms it.
It also cleans up after a runner that was killed. Exit code 3: some jobs may remain.

examples:
  runjobs cancel
  runjobs cancel 'test[ranks=4,compiler=gcc]'
"""

import argparse

import anyio

from executors.cli.common import choosing, flags
from executors.cli.common.flags import flag
from executors.cli.common.terminal import say
from executors.cli.running.driving import stopped_by_signals
from executors.journal.lock import STALE, request_cancel
from executors.journal.reader import Reader
from executors.journal.replay import JobState
from executors.model.attempts import STOPS_WHEN_CONTINUED
from executors.model.errors import RunBusy
from executors.model.states import State
from executors.model.words import plural
from executors.report.facts import some
from executors.report.summary import nearby
from executors.runner.driver import Driver

_LONGEST = STALE + 10  # That is long enough to take over from a runner that died on another host.
FLAGS = (flag("jobs JOB", "a name or a glob (default: the whole run)", nargs="*"), flags.RUN)


def main(args: argparse.Namespace) -> int:
    reader = choosing.reader(args)
    run, notices_before = reader.run, len(reader.run.notices)
    chosen = list(dict.fromkeys(run.with_generated(choosing.jobs(run, args.jobs)))) if args.jobs else None
    targets = [job for job in chosen or run.jobs if _may_run(job)]
    if not (targets or run.cancelling or (run.jobs and chosen is None and run.ended is None)):
        line = f"There is nothing left to cancel in {nearby(run.folder)}."
        say([line, *choosing.others_unfinished(args, run)])
        return 0
    anyio.run(_cancel, reader, chosen)
    lines = [notice.text for notice in run.notices[notices_before:]]
    count = sum(job.state is State.CANCELLED for job in targets)
    lines.append(f"Cancelled {plural(count, 'job')} of the run in {nearby(run.folder)}.")
    lines += [f"{job.name}: {job.detail}." for job in targets if job.detail == STOPS_WHEN_CONTINUED][:10]
    left = [job.name for job in targets if _may_run(job)]
    left += (each.id or each.token for each in run.cancelling.values())
    if left:
        lines.append(f"Not confirmed: {some(left, 10)}. Run `runjobs cancel` again to make sure.")
    say(lines + choosing.others_unfinished(args, run))
    return 3 if left else 0


async def _cancel(reader: Reader, chosen: list[JobState] | None) -> None:
    """Does the work itself if no runner is active, or if the one that was asked dies."""
    numbers = None if chosen is None else [job.number for job in chosen]
    run, asked, until = reader.run, False, anyio.current_time() + _LONGEST
    while anyio.current_time() < until:
        try:
            driver = Driver.reopen(reader, only_cancel=True)
        except RunBusy:
            if not asked:
                request_cancel(run.folder, numbers)
                asked = True
            await anyio.sleep(0.1)
            reader.catch_up()
            settled = all(job.needs_no_waiting for job in chosen or run.jobs) and not run.cancelling
            if run.ended is not None or settled:
                return
        else:
            await driver.log_in()
            async with stopped_by_signals(driver):
                await driver.clean_up(numbers)
            return


def _may_run(job: JobState) -> bool:
    return not job.final or bool(job.last and job.last.may_still_run)
