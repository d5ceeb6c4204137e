"""Checks each executor in turn, and says how to fix what fails: connection, clients, version,
accounting, queue and account, and the run's folder. It submits nothing without --job.

It takes the executors that FILE uses, or else those that the site declares. With no site,
it takes local and the schedulers whose clients are on PATH.

examples:
  runjobs doctor
  runjobs doctor build.yaml
  runjobs doctor --site perlmutter --executor debug --account proj1 --job

exit codes: 0 every check passed; 2 bad input; 3 a check failed.
"""

import argparse
import os
from contextlib import suppress
from typing import NamedTuple

import anyio

from executors import config
from executors.cli.common import flags, loading
from executors.cli.common.flags import flag
from executors.cli.common.terminal import complain, say
from executors.cli.diagnosis import probe
from executors.cli.diagnosis.checkup import FAILED, Checkup, Finding, schedulers_here
from executors.journal.reader import RUNS
from executors.model.errors import ConfigError, StorageError
from executors.model.jobs import Plan, Request, Ssh
from executors.model.sharing import distinct
from executors.model.words import duration, plural
from executors.runner import naming
from executors.runner.connections import logged_in
from executors.schedulers import TYPES

_WAIT = 300.0
FLAGS = (
    flag("file FILE", "check what this job file asks for", nargs="?"),
    flags.SITE,
    flag("--executor NAME", "check only this executor"),
    flag("--account ACCOUNT", "try this account"),
    flags.VAR,
    flag("--job", "also run a tiny job, to see the run's folder from a compute node"),
    flag(
        "--max-pend-time TIME", f"cancel that job when it has waited this long (default: {duration(_WAIT)})"
    ),
)


class _Targets(NamedTuple):
    site: config.Site
    options: config.Options
    base: str
    plans: dict[str, list[Plan]]  # by executor
    mistakes: dict[str, None]  # of the executors that are left out

    def default_plans(self, executor: str | None) -> tuple[Plan, ...]:
        """Says how a job that asks for nothing would run there."""
        job = config.Job("doctor", run="true", executor=executor, requires=())
        return config.Resolver(self.site, self.options, TYPES, self.base).resolve([job])[0].plans


def main(args: argparse.Namespace) -> int:
    try:
        os.getcwd()
    except OSError as error:
        raise StorageError(f"the current folder cannot be used: {error.strerror}") from error
    options = loading.options(args)
    targets = _of_site(options) if args.file is None else _of_file(args.file, options)
    for mistake in targets.mistakes:
        complain(mistake)
    if not targets.plans:
        return 2
    say([f"Site: {targets.site.name}" if targets.site.name else "No site file is in use."])
    code = anyio.run(_examine, targets, args.job)
    return 2 if targets.mistakes and code < 128 else code


def _of_file(path: str, options: config.Options) -> _Targets:
    with loading.printing_warnings():
        workflow = config.load_file(path, options, TYPES)
    if not workflow.executors:
        raise ConfigError(f"{path}: every job is skipped at this site, so there is no executor to check")
    plans: dict[str, list[Plan]] = {spec.name: [] for spec in workflow.executors}
    for choices in distinct(job.plans for job in workflow.jobs if not job.unsupported):
        for plan in choices:
            plans[plan.executor].append(plan)
    return _Targets(workflow.site, options, workflow.base, plans, {})


def _of_site(options: config.Options) -> _Targets:
    site = config.load_site(options, TYPES)
    targets = _Targets(site, options, os.getcwd(), {}, {})
    names: list[str | None] = [name for name in site.layers if name in site.declared or name in site.unusable]
    names = list(
        options.executor or names or ["local", *filter(site.executors.__contains__, schedulers_here())]
    )
    if not options.executor and any("executor" in layer for layer in site.defaults):
        names.append(None)  # The site's default may be a built-in executor that it does not declare.
    for name in names:
        try:
            targets.plans.update((plan.executor, [plan]) for plan in targets.default_plans(name))
        except ConfigError as error:
            targets.mistakes.update(dict.fromkeys(error.problems))
    return targets


async def _examine(targets: _Targets, with_job: bool) -> int:
    specs = [targets.site.executors[name] for name in targets.plans]
    options = targets.options._replace(history="none")
    run = naming.new_spec("doctor", targets.site, options, specs, base=targets.base)
    # This name sorts before every run's, so that it does not become the latest.
    folder = os.path.abspath(os.path.join(RUNS, f"0-doctor-{run.id}"))
    failed: list[str] = []
    unreached: dict[Ssh | None, str] = {}
    async with logged_in(specs) as connections:
        for spec in specs:
            say(["", spec.name if spec.name == spec.type else f"{spec.name} ({spec.type})"])
            if spec.ssh in unreached:
                _show(Finding(FAILED, "connection", f"the same as that of {unreached[spec.ssh]}"))
                failed.append(spec.name)
                continue
            checkup = Checkup(connections.executor(spec.name), targets.plans[spec.name], run, folder)
            async for finding in checkup.findings():
                _show(finding)
                if finding.status == FAILED:
                    failed.append(spec.name)
                    if finding.check == "connection":
                        unreached[spec.ssh] = spec.name

        if with_job and (ready := [name for name in targets.plans if name not in failed]):
            wait = options.max_pend_time or _WAIT
            say(["", f"A tiny job on {', '.join(ready)}, which may wait for {duration(wait)}"])
            plans = [_smallest_plan(targets, name) for name in ready]
            try:
                findings, signal = await probe.send(run, folder, plans, wait, connections)
            except StorageError as error:
                findings, signal = [Finding(FAILED, name, str(error)) for name in ready], None
            for finding in findings:
                _show(finding)
            if signal:
                return 128 + signal
            failed += (finding.check for finding in findings if finding.status == FAILED)

    if failed:
        say(["", f"Not ready: {', '.join(dict.fromkeys(failed))}."])
        return 3
    hint = not with_job and any(TYPES[spec.type].abilities.queued for spec in specs)
    say(["", f"{plural(len(specs), 'executor')} passed." + " To try a compute node too, add --job." * hint])
    return 0


def _smallest_plan(targets: _Targets, name: str) -> Plan:
    """Takes the first job's queue, account and options, at the site's default size."""
    plan, size = targets.plans[name][0], Request()
    with suppress(ConfigError):  # The site may rely on a variable of the job file's matrix.
        size = targets.default_plans(name)[0].request
    routing = {
        key: getattr(plan.request, key) for key in ("queue", "qos", "account", "options", "exclude_nodes")
    }
    return plan._replace(request=size._replace(**routing))


def _show(finding: Finding) -> None:
    say([f"  {finding.status:<7} {finding.check:<11} {finding.text}"])
    if finding.mend:
        say([f"  {'':<19} {finding.mend}"])
