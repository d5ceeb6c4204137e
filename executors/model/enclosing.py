"""Allocations that someone else holds: the one in which runjobs itself was started, or one that has an id."""

from collections.abc import Mapping

EXECUTOR = "current allocation"  # the name of the executor that runs jobs in it

ENTERED_BY_ID = ("slurm", "flux")  # These schedulers let a process outside a job start work in it.
_BY_ID = ", by id"

# The innermost first: Flux is often started inside another scheduler's job.
_VARIABLES = {"flux": "FLUX_URI", "pbs": "PBS_JOBID", "cobalt": "COBALT_JOBID", "slurm": "SLURM_JOB_ID"}
VARIABLES = tuple(_VARIABLES.values())


def scheduler_of(environ: Mapping[str, str]) -> str | None:
    """The type of the scheduler whose allocation a process with this environment is in."""
    return next((kind for kind, name in _VARIABLES.items() if environ.get(name)), None)


def named_only(environ: Mapping[str, str]) -> str:
    """The id in SLURM_JOB_ID, if that was set by hand, so that no other variable describes the job."""
    id = environ.get("SLURM_JOB_ID", "") if scheduler_of(environ) == "slurm" else ""
    return "" if environ.get("SLURM_JOB_NODELIST") and environ.get("SLURM_JOBID", id) == id else id


def by_id(executor: str) -> str:
    """The name of the executor that runs jobs in allocations of this one's scheduler, given their ids."""
    return executor + _BY_ID


def is_one(executor: str) -> bool:
    """Whether this is the name of an executor that submits nothing."""
    return executor == EXECUTOR or executor.endswith(_BY_ID)
