"""Says what is allowed in a job file, and most likely not meant, before anything is submitted."""

import glob
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from executors.cli.common.terminal import complain
from executors.config import Workflow
from executors.config.jobs.cautions import JobWarning
from executors.config.jobs.exclusion import with_dependants
from executors.model.jobs import JobSpec, RunSpec
from executors.report.facts import some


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


def hints(workflow: Workflow) -> list[str]:
    if not any(spec.ssh for spec in workflow.executors):
        return []
    unmatched = (
        each for each in workflow.upload if not glob.glob(each, root_dir=workflow.base, recursive=True)
    )
    return [f"upload: nothing matches {each} yet" for each in unmatched]


def stays_on_this_machine(spec: RunSpec, jobs: Sequence[JobSpec]) -> bool:
    """Whether jobs that ask for an allocation of some nodes would all run here, as on a login node."""
    here = {each.name for each in spec.executors if each.type == "local" and not each.ssh}
    plans = (job.plans[0] for job in jobs)
    return all(plan.executor in here and plan.allocation and plan.allocation.nodes for plan in plans)


def notes_on_skipping(jobs: Sequence[JobSpec]) -> tuple[list[str], set[str]]:
    """Sentences about the jobs that cannot run at this site, and their names."""
    by_cause: dict[str, list[str]] = {}
    for job in jobs:
        if job.unsupported:
            by_cause.setdefault(job.unsupported, []).append(job.name)
    skipped = with_dependants([name for names in by_cause.values() for name in names], jobs, by_matrix=True)
    if dependants := [job.name for job in jobs if job.name in skipped and not job.unsupported]:
        by_cause["it needs a job that is skipped"] = dependants
    return [f"{some(names)}: skipped, as {cause}." for cause, names in by_cause.items()], skipped


def notes_on_generating(jobs: Sequence[JobSpec]) -> list[str]:
    """What cannot be known before the run."""
    writers = [job.name for job in jobs if job.generates and job.generates.file]
    listers = [job.name for job in jobs if job.generates and not job.generates.file]
    notes = [f"{some(writers)}: the generated jobs are checked only once their file is written."] * bool(
        writers
    )
    if listers:
        advice = "for a folder that is built, `runjobs ctest DIR --dry-run` shows them"
        notes.append(f"{some(listers)}: the tests are listed only when the job is ready; {advice}.")
    return notes
