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
from executors.cli.commands import run
from executors.cli.common import loading
from executors.cli.common.hints import printing_warnings
from executors.cli.common.terminal import complain
from executors.config.jobs.draft import read_draft
from executors.config.jobs.generated import tests_of
from executors.config.source.problems import Problems
from executors.config.source.tree import from_python
from executors.ctest import arguments as ctest_arguments
from executors.model import references
from executors.model.errors import ConfigError
from executors.model.jobs import ExecutorSpec, JobSpec
from executors.runner import naming
from executors.runner.connections import Connections, logged_in
from executors.schedulers import TYPES

_NAME = "ctest"
_TIME_TO_LIST = 1800.0  # a project may run its programs to discover their tests


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s DIR [options] [-- CTEST_ARGS]"
    parser.add_argument("folder", metavar="DIR", help="the build folder; with SSH, the one on that host")
    parser.set_defaults(after_dashes=[])
    loading.option_arguments(parser)
    run.start_arguments(parser)


def main(args: argparse.Namespace) -> int:
    options, problems = loading.options(args), Problems()
    site = config.load_site(options, TYPES)
    site.variables.refuse_unknown(name for name, _ in options.var)
    resolver = config.Resolver(site, options, TYPES, os.getcwd())
    keys = from_python({"ctest": {"dir": args.folder, "args": args.after_dashes}}, "", 0)
    [lister] = resolver.resolve_drafts([read_draft(_NAME, keys, problems)], problems)
    listed = anyio.run(_list, lister, site.executors[lister.plans[0].executor])
    tests = tests_of(lister, listed, "", options.allow_empty)
    with printing_warnings():
        jobs = config.select(tests.jobs, options)
    for note in tests.notes:
        complain(f"warning: {note}")
    spec = naming.new_spec(options.name or _NAME, os.getcwd(), resolver.executors, (), options)
    ctest_config = ctest_arguments.read(args.after_dashes).config
    spec = naming.with_history(spec, site, options, path=args.folder, ctest_config=ctest_config)
    return run.start(args, spec, jobs)


async def _list(lister: JobSpec, executor: ExecutorSpec) -> bytes:
    """Runs the job's text where the executor's clients run, so that a mistake costs no wait in a queue."""
    plan = lister.plans[0]
    command = [*plan.shell, "-c", "\n".join([*plan.setup, lister.run]), "bash", *plan.args]
    env = {name: references.resolved(value, os.environ) for name, value in plan.env}
    async with logged_in([executor]), Connections([executor]) as connections:
        transport = connections.executor(executor.name).transport
        reply = await transport.run(command, timeout=_TIME_TO_LIST, env=env)
    if reply.code:
        said = " ".join(reply.stderr.split())[-600:]
        raise ConfigError(f"the tests in {plan.args[0]} could not be listed (exit code {reply.code}): {said}")
    return reply.stdout.encode()
