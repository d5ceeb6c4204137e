"""Finds a `--var` that nothing declares or reads, and that would leave the run on a default."""

from collections.abc import Sequence

from executors.config.source.problems import slip_for
from executors.config.syntax.templates import VARS_PREFIX
from executors.config.syntax.variables import Variables
from executors.model.jobs import JobSpec


def with_variables_checked(
    jobs: list[JobSpec], given: Sequence[str], variables: Variables, is_last_reader: bool = True
) -> list[JobSpec]:
    """Refuses each `--var` that nothing declares or reads, or leaves that to the files that jobs will write.

    Where a file that is yet to be written may read it, only a slip for a known name is refused.
    """
    if not (unknown := tuple(name for name in given if name not in variables.known)):
        return jobs
    writers = {job.name for job in jobs if job.generates and job.generates.file}
    is_certain = is_last_reader and not writers
    unset = [name.removeprefix(VARS_PREFIX) for name in variables.known.difference(given)]
    slips = (name for name in unknown if slip_for(name.removeprefix(VARS_PREFIX), unset))
    variables.refuse_unknown(unknown if is_certain else slips)
    is_last_reader = is_last_reader and len(writers) == 1
    return [
        job._replace(
            generates=job.generates._replace(unknown_variables=unknown, is_last_reader=is_last_reader)
        )
        if job.generates
        else job
        for job in jobs
    ]
