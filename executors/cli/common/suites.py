"""Runs a suite that is named on the command line: lists its tests at once, and starts a job for each."""

import argparse
import asyncio
import os
import signal
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib import import_module
from shlex import quote

import anyio

from executors import config
from executors.cli.common import flags, loading
from executors.cli.common.flags import flag
from executors.cli.common.terminal import complain
from executors.config.jobs.command import layer_of_flags
from executors.config.jobs.draft import read_draft
from executors.config.source.problems import Problems
from executors.config.source.tree import from_python
from executors.model import references
from executors.model.errors import ConfigError
from executors.model.jobs import ExecutorSpec, JobSpec, Plan, RunSpec
from executors.runner import naming
from executors.runner.connections import logged_in
from executors.runner.preload import load_the_rest
from executors.schedulers import TYPES

_TIME_TO_LIST = 1800.0  # A project may run its programs to discover their tests.
_TO_BE_STARTED = 0.02  # By then the listing is under way.
_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_KEYS = ("queue", "time", "gpus", "memory", "tasks")  # A command's flag of such a name sets that key.
FLAGS = (
    flag("--queue QUEUE", "the queue, or Slurm partition, for every test"),
    flag("--time TIME", "limit on each test's run time, such as 10m"),
    flag("--gpus N", "GPUs on each node, for every test"),
    flag("--memory SIZE", "memory on each node, for every test, such as 4G"),
    *flags.FOR_A_SUITE,
)


class ListedSuite:
    """`keys` are those of the job that would run this suite from a job file. Raises ConfigError."""

    def __init__(self, args: argparse.Namespace, name: str, keys: Mapping[str, object]) -> None:
        self._args, self._name = args, name
        self._options, problems = loading.options(args), Problems()
        self._site = loading.site_without_file(self._options)
        self._resolver = config.Resolver(self._site, self._options, TYPES, os.getcwd())
        given = layer_of_flags({key: getattr(args, key, None) for key in _KEYS})
        draft = read_draft(name, from_python(keys, "", 0), problems)
        [lister] = self._resolver.resolve_drafts([draft._replace(layer=draft.layer | given)], problems)
        if lister.generates and lister.generates.pytest:
            lister = _in_its_folder(lister, self._site.executors)
        self.lister = lister.generating(forced=tuple(given))
        self.output = b""

    def list_tests(self, spec: RunSpec | None = None) -> None:
        """Sets `output`. With `spec`, a listing on this machine is told the run's folder, as a job would be.

        pytest's listing then starts the server that its jobs will use.
        """
        executor, env = self._site.executors[self.lister.plans[0].executor], {}
        if spec and executor.type == "local" and not (executor.ssh or self._args.dry_run):
            env = {"RUNJOBS_RUN_DIR": naming.folder_for(spec, self._args.run_dir), "RUNJOBS_TASKS": "1"}

        async def list_and_load() -> bytes:
            if spec:  # pytest takes longer to start than the rest of runjobs takes to load.
                asyncio.get_running_loop().call_later(_TO_BE_STARTED, _load, spec)
            return await _list(self.lister, executor, env)

        self.output = anyio.run(list_and_load)

    def spec(self, path: str = "", ctest_config: str | None = None) -> RunSpec:
        """History knows the run by `path`."""
        name, executors = self._options.name or self._name, self._resolver.executors
        return naming.new_spec(
            name, self._site, self._options, executors, path=path, ctest_config=ctest_config
        )

    def run(self, spec: RunSpec) -> int:
        """Returns the command's exit code."""
        # The listing need not wait for these imports.
        from executors.cli.running.starting import start
        from executors.config.jobs.generated import tests_of

        tests = tests_of(self.lister, self.output, "", self._options.allow_empty)
        with loading.printing_warnings():
            jobs = config.select(tests.jobs, self._options)
        if self.lister.generates and self.lister.generates.pytest:
            from executors.config.jobs.past_tests import revised  # ctest never needs it.

            jobs, passed_before = revised(jobs, spec, self.lister.generating(only_failed=self._args.failed))
            spec = spec._replace(passed_before=passed_before)
        for note in tests.notes:
            complain(f"warning: {note}")
        return start(self._args, spec, jobs)


def _load(spec: RunSpec) -> None:
    import_module("executors.cli.running.starting")
    load_the_rest(spec)


@contextmanager
def _cancelled_by_signals() -> Iterator[None]:
    """Ends the command at a signal, but only once the block has ended its processes."""
    loop, received = asyncio.get_running_loop(), list[int]()
    numbers = [each for each in _SIGNALS if signal.getsignal(each) is not signal.SIG_IGN]

    def take(number: int) -> None:
        received.append(number)
        scope.cancel()

    with anyio.CancelScope() as scope:
        for each in numbers:
            loop.add_signal_handler(each, take, each)
        try:
            yield
        finally:
            for each in numbers:
                loop.remove_signal_handler(each)
    if received:
        sys.exit(128 + received[0])


def _in_its_folder(lister: JobSpec, executors: Mapping[str, ExecutorSpec]) -> JobSpec:
    """Has pytest list the tests where they will start. Over SSH that is taken from the home folder."""
    rule = lister.generates
    assert rule and rule.pytest

    def placed(plan: Plan) -> Plan:
        if not executors[plan.executor].ssh or plan.cwd.startswith(("/", "~")):
            return plan
        return plan._replace(cwd=f"~/{plan.cwd}".rstrip("/"))

    plans = tuple(map(placed, rule.plans))
    if (cwd := plans[0].cwd) == "~" and not rule.pytest.args:
        raise ConfigError(
            "over SSH, name the suite's folder on that host after `--`; "
            "to send this folder there, use a job file with `upload` and `pytest`"
        )
    folder = '"$HOME"' + quote(cwd[1:]) if cwd.partition("/")[0] == "~" else quote(cwd or ".")
    first = lister.plans[0]._replace(setup=(f"cd {folder}", *lister.plans[0].setup))
    return lister._replace(plans=(first,)).generating(plans=plans)


async def _list(lister: JobSpec, executor: ExecutorSpec, ours: dict[str, str]) -> bytes:
    """Runs the job's text where the executor's clients run, so that a mistake costs no wait in a queue."""
    plan = lister.plans[0]
    command = [*plan.shell, "-c", "\n".join([*plan.setup, lister.run]), "bash", *plan.args]
    env = {name: references.resolved(value, os.environ) for name, value in plan.env} | ours
    async with logged_in([executor]) as connections:
        transport = connections.executor(executor.name).transport
        with _cancelled_by_signals():
            reply = await transport.run(command, timeout=_TIME_TO_LIST, env=env)
    if reply.code:
        said = " ".join(reply.stderr.split())[-600:]
        raise ConfigError(f"the tests could not be listed (exit code {reply.code}): {said}")
    return reply.stdout.encode()
