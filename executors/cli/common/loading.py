"""Loads a job file with a command's flags applied, and warns of what is allowed but hardly meant."""

import argparse
import glob
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from executors import config
from executors.cli.common.terminal import complain
from executors.config.jobs.cautions import JobWarning
from executors.config.jobs.exclusion import with_dependants, without
from executors.model.jobs import JobSpec
from executors.report.facts import some
from executors.schedulers import TYPES


def options(args: argparse.Namespace) -> config.Options:
    return config.read_options(
        **{key: value for key, value in vars(args).items() if key in config.Options._fields}
    )


def site_without_file(chosen: config.Options) -> config.Site:
    """With no job file, only the site can declare what `--var` sets."""
    site = config.load_site(chosen, TYPES)
    site.variables.refuse_unknown(name for name, _ in chosen.var)
    return site


def load(args: argparse.Namespace, only_checking: bool = False) -> tuple[config.Workflow, config.Options]:
    chosen = options(args)
    with printing_warnings():
        workflow = config.load_file(args.file, chosen, TYPES, only_checking=only_checking)
    for pattern in workflow.upload if any(spec.ssh for spec in workflow.executors) else ():
        if not glob.glob(pattern, root_dir=workflow.base, recursive=True):
            complain(f"warning: {args.file}: upload: nothing matches {pattern} yet")
    if getattr(args, "dry_run", False):  # It shows only what would be submitted.
        notes, skipped = notes_on_skipping(workflow.jobs)
        for note in notes:
            complain(note)
        workflow = workflow._replace(jobs=without(skipped, workflow.jobs))
    return workflow, chosen


@contextmanager
def printing_warnings() -> Iterator[None]:
    """Prints the warnings of a load as `file:line: cause`, also if it fails, since one may explain why."""
    with warnings.catch_warnings(record=True, action="always", category=JobWarning) as caught:
        try:
            yield
        finally:
            for line in dict.fromkeys(map(_line, caught or ())):
                complain(line)


def _line(warning: warnings.WarningMessage) -> str:
    """A warning about an option has no line, and for its file the flag or nothing."""
    where = f"{warning.filename}:{warning.lineno}" if warning.lineno else warning.filename
    return f"warning: {where}: {warning.message}" if where else f"warning: {warning.message}"


def notes_on_skipping(jobs: Sequence[JobSpec]) -> tuple[list[str], set[str]]:
    """Returns sentences about the jobs that cannot run at this site, and their names."""
    by_cause: dict[str, list[str]] = {}
    for job in jobs:
        if job.unsupported:
            by_cause.setdefault(job.unsupported, []).append(job.name)
    skipped = with_dependants([name for names in by_cause.values() for name in names], jobs, by_matrix=True)
    if dependants := [job.name for job in jobs if job.name in skipped and not job.unsupported]:
        by_cause["it needs a job that is skipped"] = dependants
    return [f"{some(names)}: skipped, as {cause}." for cause, names in by_cause.items()], skipped


def notes_on_generating(jobs: Sequence[JobSpec]) -> Iterator[str]:
    """Says what cannot be known before the run."""
    if writers := [job.name for job in jobs if job.generates and job.generates.file]:
        yield f"{some(writers)}: the generated jobs are checked only once their file is written."
    if checks := [job.name for job in jobs if job.generates and job.generates.per_node]:
        yield f"{some(checks)}: the nodes are listed only when the job is ready."
    rules = ((job.name, job.generates) for job in jobs if job.generates)
    if listers := [name for name, rule in rules if not (rule.file or rule.per_node)]:
        advice = "`runjobs ctest DIR --dry-run` or `runjobs pytest --dry-run` shows them beforehand"
        yield f"{some(listers)}: the tests are listed only when the job is ready; {advice}."
