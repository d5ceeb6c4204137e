"""Runs the tests of a CMake build folder, each as a job, with ctest's own verdicts.
What follows `--` is for ctest: -R, -E, -L, -C, --timeout and the like.

examples:
  runjobs ctest build
  runjobs ctest build --executor slurm --allocation nodes=4,time=1h --junit report.xml
  runjobs ctest build -- -C Release -L unit
"""

import argparse
import os

import anyio

from executors import config
from executors.cli.common import flags, loading
from executors.cli.common.flags import flag
from executors.cli.common.terminal import complain
from executors.cli.running.starting import start
from executors.config.jobs.draft import read_draft
from executors.config.jobs.generated import tests_of
from executors.config.source.problems import Problems
from executors.config.source.tree import from_python
from executors.ctest import arguments as ctest_arguments
from executors.model import references
from executors.model.errors import ConfigError
from executors.model.jobs import ExecutorSpec, JobSpec
from executors.runner import naming
from executors.runner.connections import logged_in
from executors.schedulers import TYPES

_NAME = "ctest"
_TIME_TO_LIST = 1800.0  # A project may run its programs to discover their tests.
USAGE = "%(prog)s DIR [options] [-- CTEST_ARGS]"
DEFAULTS: dict[str, object] = {"after_dashes": []}
FLAGS = (flag("folder DIR", "the build folder; with SSH, the one on that host"), *flags.FOR_A_SUITE)


def main(args: argparse.Namespace) -> int:
    options, problems = loading.options(args), Problems()
    site = loading.site_without_file(options)
    resolver = config.Resolver(site, options, TYPES, os.getcwd())
    keys = from_python({"ctest": {"dir": args.folder, "args": args.after_dashes}}, "", 0)
    [lister] = resolver.resolve_drafts([read_draft(_NAME, keys, problems)], problems)
    listed = anyio.run(_list, lister, site.executors[lister.plans[0].executor])
    tests = tests_of(lister, listed, "", options.allow_empty)
    with loading.printing_warnings():
        jobs = config.select(tests.jobs, options)
    for note in tests.notes:
        complain(f"warning: {note}")
    name, ctest_config = options.name or _NAME, ctest_arguments.read(args.after_dashes).config
    spec = naming.new_spec(
        name, site, options, resolver.executors, path=args.folder, ctest_config=ctest_config
    )
    return start(args, spec, jobs)


async def _list(lister: JobSpec, executor: ExecutorSpec) -> bytes:
    """Runs the job's text where the executor's clients run, so that a mistake costs no wait in a queue."""
    plan = lister.plans[0]
    command = [*plan.shell, "-c", "\n".join([*plan.setup, lister.run]), "bash", *plan.args]
    env = {name: references.resolved(value, os.environ) for name, value in plan.env}
    async with logged_in([executor]) as connections:
        transport = connections.executor(executor.name).transport
        reply = await transport.run(command, timeout=_TIME_TO_LIST, env=env)
    if reply.code:
        said = " ".join(reply.stderr.split())[-600:]
        raise ConfigError(f"the tests in {plan.args[0]} could not be listed (exit code {reply.code}): {said}")
    return reply.stdout.encode()
