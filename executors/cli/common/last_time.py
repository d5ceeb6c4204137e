"""`--failed`: today's jobs, less those that are known to have passed in their configuration."""

from collections.abc import Sequence

from executors.config.jobs.selection import without_passes
from executors.history.last_results import last_results
from executors.history.recall import open_suite
from executors.history.store import Store
from executors.model.configuration import Configurations
from executors.model.errors import ConfigError
from executors.model.jobs import JobSpec, RunSpec


def not_passed_last_time(spec: RunSpec, jobs: Sequence[JobSpec]) -> tuple[RunSpec, list[JobSpec]]:
    """The run keeps only the executors that those jobs need, so it logs in to no other host."""
    store, configurations = Store(spec.history or ""), Configurations(spec)
    if not store.folder:
        raise ConfigError("--failed: it reads history, which is turned off")
    if not store.has_runs_named(spec.name, spec.site):
        at_site = f" at the site {spec.site}" if spec.site else ""
        raise ConfigError(f"--failed: {store.folder} has no finished run of {spec.name}{at_site}")
    for configuration in {each for job in jobs for each in configurations.each(job)}:
        open_suite(store, spec, jobs, configuration)
    chosen = without_passes(jobs, last_results(store, spec), configurations.each)
    plans = (plan for job in chosen for plan in (*job.plans, *(job.generates.plans if job.generates else ())))
    used = {plan.executor for plan in plans}
    return spec._replace(executors=tuple(e for e in spec.executors if e.name in used or not e.ssh)), chosen
