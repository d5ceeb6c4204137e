"""Starts a new run for a command that has made its jobs, or shows what it would submit."""

import argparse
from collections.abc import Sequence

from executors.cli.common.loading import notes_on_generating
from executors.cli.common.reports import Reports
from executors.cli.common.terminal import complain
from executors.cli.running import driving
from executors.config.jobs.selection import leaves_out_a_test, without_passes
from executors.history.recall import open_suite
from executors.history.store import Store
from executors.model.configuration import Configurations
from executors.model.errors import ConfigError
from executors.model.jobs import JobSpec, RunSpec
from executors.report.outlet import Outlet
from executors.runner import naming
from executors.runner.driver import Driver


def start(args: argparse.Namespace, spec: RunSpec, jobs: Sequence[JobSpec], is_exec: bool = False) -> int:
    if args.failed and (jobs or spec.passed_before):
        spec, jobs = without_passed_jobs(spec, jobs)
        if not jobs:
            complain("--failed: all of these jobs have passed, so there is nothing to run")
            return 0
    spec = spec._replace(reports=Reports(args).for_the_journal())
    folder = naming.folder_for(spec, args.run_dir)
    if args.allocation and not args.executor and _stays_on_this_machine(spec, jobs):
        complain("warning: --allocation: all jobs run on this machine; name a scheduler with --executor")
    if args.dry_run:
        from executors.runner import preview

        for note in notes_on_generating(jobs):
            complain(note)
        Outlet(Reports(args).stream).lines(preview.lines(spec, folder, jobs))
        return 0
    return driving.drive(args, lambda: Driver.create(spec, folder), jobs, is_exec)


def without_passed_jobs(spec: RunSpec, jobs: Sequence[JobSpec]) -> tuple[RunSpec, list[JobSpec]]:
    """The run keeps only the executors that the other jobs need, so it logs in to no other host."""
    from executors.history.last_results import last_results  # Most runs never need it.

    store, configurations = Store(spec.history or ""), Configurations(spec)
    if not store.folder:
        raise ConfigError("--failed: it reads history, which is turned off")
    if not store.has_runs_named(spec.name, spec.site):
        at_site = f" at the site {spec.site}" if spec.site else ""
        raise ConfigError(f"--failed: {store.folder} has no finished run of {spec.name}{at_site}")
    for configuration in {each for job in jobs for each in configurations.each(job)}:
        open_suite(store, spec, jobs, configuration)
    chosen = without_passes(jobs, last_results(store, spec), spec)
    plans = (plan for job in chosen for plan in (*job.plans, *(job.generates.plans if job.generates else ())))
    used = {plan.executor for plan in plans}
    executors = tuple(each for each in spec.executors if each.name in used or not each.ssh)
    passed_before = spec.passed_before or leaves_out_a_test(jobs, chosen)
    return spec._replace(executors=executors, passed_before=passed_before), chosen


def _stays_on_this_machine(spec: RunSpec, jobs: Sequence[JobSpec]) -> bool:
    """Tells whether jobs that ask for an allocation of some nodes would all run here, as on a login node."""
    here = {each.name for each in spec.executors if each.type == "local" and not each.ssh}
    plans = (job.plans[0] for job in jobs)
    return all(plan.executor in here and plan.allocation and plan.allocation.nodes for plan in plans)
