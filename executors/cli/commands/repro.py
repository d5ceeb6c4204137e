"""Prints a script that repeats a job by hand: its request as directives, its environment, setup and folder.
It changes nothing in the run. Variables that `pass_env` forwards are named, and their values are left out.

examples:
  runjobs repro build > build.sh && bash build.sh
  runjobs repro 'test[ranks=4]' > test.sh && sbatch test.sh
"""

import argparse
import sys
from collections.abc import Iterator

import anyio

from executors.cli.common import choosing, flags
from executors.cli.common.flags import flag
from executors.core.filling import batching
from executors.core.jobs import retry
from executors.jobscript import repro
from executors.jobscript.paths import encode
from executors.journal import staged
from executors.journal.replay import JobState, Run
from executors.model.attempts import AttemptSpec
from executors.model.errors import RunjobsError
from executors.model.jobs import Plan
from executors.model.submissions import Submission
from executors.report.facts import outcome, some
from executors.report.text import printable
from executors.runner.connections import Connections
from executors.runtime.run_directory import paths_for
from executors.schedulers.base import Executor

FLAGS = (flag("job JOB", "not needed if the run has only one", nargs="?"), flags.RUN)


def main(args: argparse.Namespace) -> int:
    run = choosing.reader(args).run
    job = choosing.one_job(run, args.job)
    if cause := job.spec.unsupported or job.spec.disabled:
        raise RunjobsError(f"{job.name} has nothing to repeat: {cause}")
    text = anyio.run(_script, run, job)
    try:
        with open(sys.stdout.fileno(), "wb", closefd=False) as stdout:
            stdout.write(encode(text))
    except BrokenPipeError:
        pass
    except OSError as error:
        raise RunjobsError(f"cannot write the script: {error.strerror}") from error
    return 0


async def _script(run: Run, job: JobState) -> str:
    plan = _last_plan(job)
    [spec] = (each._replace(current=False) for each in run.spec.executors if each.name == plan.executor)
    # Only the host knows where its home folder is.
    from_home = spec.ssh and (not (spec.workdir or "").startswith("/") or plan.cwd.startswith("~"))
    async with Connections([spec]) as connections:
        await connections.log_in([spec] if from_home else [])
        executor = connections.executor(spec.name)
        home = (await (executor.transport if from_home else connections.here).host()).home
    paths = paths_for(run.spec, run.folder, spec, executor.abilities, home, bool(spec.ssh))
    directives = executor.as_directives(Submission("", batching.in_whole_minutes(plan.request), "", ""))
    header = [*directives, *(f"# {line}" for line in _notes(run, job, executor))]
    task = AttemptSpec(job.number, job.spec, plan, 1, max(len(job.attempts), 1), links=staged.links(run, job))
    return repro.script(task, paths, map(printable, header))


def _last_plan(job: JobState) -> Plan:
    """That of its last attempt, with the memory that it had climbed to, in a scheduler job of its own."""
    plan = job.plan._replace(allocation=None, pack=None)
    earlier = [retry.Try(each.plan, each.verdict.reason) for each in job.attempts[:-1] if each.verdict]
    if (step := retry.next_try(job.spec.plans, earlier)) and step.memory:
        return plan._replace(request=plan.request._replace(memory=step.memory))
    return plan


def _notes(run: Run, job: JobState, executor: Executor) -> Iterator[str]:
    yield f"Repeats {job.name} of the run {run.spec.id}, where its state is {outcome(job.state, job.reason)}."
    if job.last and job.last.nodes:
        yield f"It ran on {some(job.last.nodes, 8)}."
    where = f" on {executor.spec.ssh.hosts[0]}" if executor.spec.ssh else ""
    if executor.abilities.queued:
        yield f"Submit it to {executor.spec.type}{where}, or run it with bash inside an allocation."
    else:
        yield f"Run it with bash{where}."
    if job.spec.needs:
        yield f"It does not run what the job needs: {some(job.spec.needs, 8)}."
    if job.plan.compare:
        yield f"It does not compare {some(job.plan.compare.files, 8)} with the baseline."
