"""What a run is told of earlier runs, and what it says of its jobs in their light."""

from collections.abc import Mapping, Sequence
from enum import StrEnum
from typing import NamedTuple

from executors.model.jobs import JobSpec


class Label(StrEnum):
    NEW_FAILURE = "new_failure"
    STILL_FAILING = "still_failing"
    FLAKY = "flaky"
    ONLY_ON_NODE = "only_on_node"
    FIXED = "fixed"


class Change(NamedTuple):
    """How the result of a job, or of one of its cases, compares with its earlier ones."""

    job: int
    label: Label
    detail: str
    last_passed_commit: str = ""
    case: str = ""


class PastCase(NamedTuple):
    """A case's last result."""

    passed: bool
    seconds: float
    definition: int  # that of its job's plan; see definition.py
    run: str  # the id, which sorts by time


class NodeFinding(NamedTuple):
    node: str
    kind: str  # `fails` or `slow`
    detail: str


class Baseline(NamedTuple):
    """The two levels that a metric's `drop` and `rise` hold against."""

    recent: float
    fixed: float  # the one that was last accepted, or else the first
    accepted: bool = False


class Expected(NamedTuple):
    """What a job's earlier runs let us expect of it."""

    seconds: float
    most_seconds: float
    generated_seconds: float = 0  # of the longest job that it generated
    baselines: Mapping[str, Baseline] | None = None  # by metric
    fallbacks: Mapping[str, "Expected"] | None = None  # by executor; the fields above are for its first

    def on(self, executor: str) -> "Expected":
        """Run times and baselines never cross from one executor of a job's list to another."""
        return (self.fallbacks or {}).get(executor, self)


class Quarantine(NamedTuple):
    scheduler: str  # its type and, over SSH, its host
    node: str
    until: float  # seconds since the epoch
    offences: int


class Past:
    """The core's view of history. This base remembers nothing."""

    def expected(self, jobs: Sequence[JobSpec]) -> Mapping[str, Expected]:
        """By name, for those that have run before."""
        return {}

    def quarantines(self) -> Sequence[Quarantine]:
        """With those that have lately run out, since a node that offends again stays out for longer."""
        return ()


NO_PAST = Past()
