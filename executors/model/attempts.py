"""What the core hands over when a job is to be run: its attempts, and the size of their scheduler job."""

from typing import NamedTuple

from executors.model import layout
from executors.model.jobs import AllocationSpec, ExecutorSpec, JobSpec, Plan, Request

# What a cancelled job is shown to wait for, when nothing more can be done about it.
STOPS_WHEN_CONTINUED = "it is suspended with other jobs, and stops as soon as the scheduler continues them"


class NodeCapacity(NamedTuple):
    name: str
    cpus: int
    gpus: tuple[str, ...] = ()  # device ids
    memory: int | None = None
    threads: int = 1  # the CPUs in a core, where the site binds tasks


class AgentReport(NamedTuple):
    """What the agent on one node of a shared allocation has written in its status file."""

    capacity: NodeCapacity
    ping: int = 0  # the last that it has read
    left: bool = False  # it has ended, and its node was alive then


class Share(NamedTuple):
    """What one attempt holds of one node of an allocation."""

    node: str
    tasks: int
    cpus: int
    gpus: tuple[str, ...] = ()
    memory: int = 0
    cpu_mask: int = 0  # Bit i stands for the i-th CPU that the allocation has on the node. 0 says nothing.
    locks: tuple[str, ...] = ()


class AttemptSpec(NamedTuple):
    """One attempt, as far as its files go."""

    job: int
    spec: JobSpec
    plan: Plan
    serial: int
    number: int
    shares: tuple[Share, ...] = ()  # in an allocation; its script runs on the first of these nodes
    # For `stage`: each name under `needs/`, and the folder in the run's.
    links: tuple[tuple[str, str], ...] = ()

    @property
    def files(self) -> str:
        return layout.job_files(self.job, self.spec.name, self.serial)

    @property
    def records(self) -> str:
        return layout.record_files(self.job, self.serial)


class AllocationSize(NamedTuple):
    """What one scheduler job asks for, and how many of a pack's jobs run in it at once."""

    request: Request
    workers: int = 1
    spread: bool = False  # each worker is one task, which the scheduler places
    shared: AllocationSpec | None = None  # set if it runs agents, which take their jobs from us later


def time_limit(plan: Plan, spec: ExecutorSpec) -> tuple[float | None, str]:
    """The earlier of the job's limit and the site's, and the name of the stop that it causes."""
    own, site = plan.request.time, spec.max_job_time
    return (site, "watchdog") if site and (own is None or site < own) else (own, "timeout")


def agents_idle_limit(spec: AllocationSpec) -> float:
    """How long agents with no job wait for a sign of life from the runner, before they end the allocation."""
    least = 60 if spec.implied else 5  # Thousands of nodes are not to be pinged every few seconds.
    return max(spec.idle, least)
