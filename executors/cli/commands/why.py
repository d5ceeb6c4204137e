"""Shows what happened in each attempt, the evidence for its verdict, and what to try.
It asks the scheduler and the node notes afresh, for causes that were recorded later.

examples:
  runjobs why
  runjobs why build
"""

import argparse
from collections.abc import Sequence

import anyio

from executors.cli.common import choosing, flags
from executors.cli.common.flags import flag
from executors.cli.common.terminal import complain, say
from executors.journal.notes import notes_folder, own_folder, read_notes
from executors.journal.replay import JobState, Run
from executors.model.errors import RunjobsError, Unreachable
from executors.model.states import State
from executors.model.submissions import NodeEvent
from executors.model.words import plural
from executors.report.why import TAIL_LINES, why
from executors.runner.connections import logged_in

_MOST_JOBS = 50
_TIMEOUT = 20
FLAGS = (
    flag("jobs JOB", "a name or a glob (default: every job that did not pass at once)", nargs="*"),
    flags.RUN,
    flags.tail(TAIL_LINES),
)


def main(args: argparse.Namespace) -> int:
    run = choosing.reader(args).run
    if args.jobs:
        jobs, rest = choosing.jobs(run, args.jobs), []
    else:
        jobs = [job for job in run.jobs if job.state is not State.PASSED or len(job.attempts) > 1]
        jobs.sort(key=lambda job: not job.attempts)
        jobs, rest = jobs[:_MOST_JOBS], jobs[_MOST_JOBS:]
    if not jobs:
        say([f"{plural(len(run.jobs), 'job')} passed at the first attempt, so there is nothing to explain."])
        return 0
    say(why(run, jobs, anyio.run(_ask, run, jobs), args.tail))
    if rest:
        say(["", f"Left out: {plural(len(rest), 'job')}. Name them, or give a glob such as '*'."])
    return 0


async def _ask(run: Run, jobs: Sequence[JobState]) -> list[NodeEvent]:
    nodes: dict[str, set[str]] = {}
    for attempt in (each for job in jobs for each in job.attempts if each.nodes):
        nodes.setdefault(attempt.executor, set()).update(attempt.nodes)
    folders = {own_folder(), *(notes_folder(spec.node_notes) for spec in run.spec.executors)}
    events = [note for folder in sorted(folders) for note in read_notes(folder, set().union(*nodes.values()))]

    async def ask(name: str) -> None:
        try:
            with anyio.fail_after(_TIMEOUT):
                executor = connections.executor(name)
                for attempt in (each for job in jobs for each in job.attempts if each.executor == name):
                    executor.note_job(attempt.scheduler_id or "", attempt.nodes)
                found = await executor.node_events(nodes[name], run.started)
            events.extend(found)
        except (RunjobsError, TimeoutError) as error:
            complain(f"{name} could not be asked about its nodes: {str(error) or 'it gave no answer'}")

    specs = [spec for spec in run.spec.executors if spec.name in nodes]
    try:
        async with logged_in(specs) as connections, anyio.create_task_group() as tasks:
            for name in nodes:
                tasks.start_soon(ask, name)
    except Unreachable as error:
        complain(f"no scheduler was asked about its nodes: {error}")
    return list(dict.fromkeys(events))
