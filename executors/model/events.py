"""What happens in a run. The journal is these, one to a line; everything shown comes from them.

`at` is seconds since the epoch and `job` is a job's place in the run, from 0. A job has at most one
active attempt, its last. Fields may be added, with a default; none may change its meaning.
"""

from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple

from executors.model.attempts import NodeCapacity, Share
from executors.model.cases import Case
from executors.model.jobs import JobSpec, Request, RunSpec
from executors.model.needs import Need
from executors.model.past import Change, NodeFinding
from executors.model.states import Reason


class RunStarted(NamedTuple):
    at: float
    spec: RunSpec


class Resumed(NamedTuple):
    at: float


class JobsAdded(NamedTuple):
    at: float
    jobs: Sequence[JobSpec]


class Submitting(NamedTuple):
    """Opens an attempt for each job. On disk before the submit command runs.

    The token is empty for attempts that ended before they could be submitted.
    """

    at: float
    token: str
    executor: str
    jobs: Sequence[int]
    plans: Sequence[int]
    packed: bool = False
    avoided: bool = False  # the request left out nodes that the run had learned to distrust
    excluded: Sequence[str] = ()  # those nodes
    # For jobs that were placed in an allocation that is already running: what each holds of which nodes,
    # and since when it had waited for that. The token is then the allocation's.
    shares: Sequence[Sequence[Share]] = ()
    ready_since: Sequence[float] = ()


class AllocationRequested(NamedTuple):
    """An allocation for jobs like this one, with this plan, to share. On disk before the submit runs."""

    at: float
    token: str
    executor: str
    job: int
    plan: int
    excluded: Sequence[str] = ()  # the nodes that we added to the request's own exclusions
    on_nodes: Sequence[str] = ()  # those that it asks for by name
    agents: int = 1  # the format of its agents' orders


class AllocationQueued(NamedTuple):
    at: float
    token: str
    id: str


class AllocationStarted(NamedTuple):
    at: float
    token: str
    started: float  # by its first node's clock
    nodes: Sequence[NodeCapacity]


class NodeLost(NamedTuple):
    at: float
    token: str
    node: str


class AllocationReleased(NamedTuple):
    """No further job is placed in it."""

    at: float
    token: str
    why: str


class Queued(NamedTuple):
    at: float
    jobs: Sequence[int]
    ids: Sequence[str]


class Waiting(NamedTuple):
    """Why these jobs have not started, or are not moving, in the scheduler's words."""

    at: float
    jobs: Sequence[int]
    why: str
    state: str = ""  # for jobs with no attempt yet: `pending` while their allocation is, and then `waiting`


class Returned(NamedTuple):
    """These jobs' open attempts never ran, and do not count. If `claimed`, their file names are used up."""

    at: float
    jobs: Sequence[int]
    why: str
    claimed: bool = False
    failed_launch: bool = False  # their scheduler job ended, and none of its attempts had started


class Adjusted(NamedTuple):
    """What a refusal has shown about requests like this job's, with this plan and memory."""

    at: float
    job: int
    plan: int
    memory: int | None
    most_jobs: int = 0  # in one array or pack; or, for a job with `allocation`, how many allocations at once
    impossible_exclusions: Sequence[str] = ()  # Without these nodes, too few are left.
    too_large: Sequence[Need] = ()  # An allocation that allowed for jobs of these sizes was refused.


class Started(NamedTuple):
    at: float
    job: int
    started: float
    nodes: Sequence[str]
    id: str | None = None


class CancelRequested(NamedTuple):
    """These jobs start no further attempt."""

    at: float
    jobs: Sequence[int]
    reason: Reason
    detail: str


class Stopping(NamedTuple):
    """We are about to stop these jobs' attempts. On disk before the cancel command runs."""

    at: float
    jobs: Sequence[int]
    reason: Reason
    detail: str


class Judged(NamedTuple):
    """The verdict on a job's open attempt."""

    at: float
    job: int
    reason: Reason | None
    detail: str
    returncode: int | None
    signal: int | None
    ended: float
    nodes: Sequence[str] = ()
    record: Mapping[str, str] = MappingProxyType({})
    evidence: Sequence[str] = ()
    adrift: bool = False  # we lost sight of it and it may still run: only `resume` may go on with it
    failed_nodes: Sequence[str] = ()  # those that a retry should avoid
    repeatable: bool = False  # `setup` or `cwd` went wrong, as a mistake in the job file would make it
    cut_off: bool = False  # its allocation's time or steps ran out, which costs no retry
    # The jobs that it adds to the run. They are on the line of its pass, so a kill cannot part the two.
    generated: Sequence[JobSpec] = ()
    grown: Request | None = None  # its plan's request from now on; the next attempt costs no retry
    metrics: Mapping[str, float] = MappingProxyType({})
    found: tuple[tuple[str, str], ...] = ()  # these two are as in `Generated`
    passed_before: bool = False
    cases: Sequence[Case] = ()
    lacks_cases: bool = False  # One of its results files was at fault.


class Rejudged(NamedTuple):
    """A failed attempt is charged to its node, or a pass fails by `spread`. `attempt` counts from 0."""

    at: float
    job: int
    attempt: int
    detail: str
    only_doubted: bool = False  # its node is a suspect; the failure stands unless a try elsewhere proves it
    reason: Reason = Reason.NODE_FAIL


class Retrying(NamedTuple):
    at: float
    job: int
    delay: float
    why: str


class Finished(NamedTuple):
    at: float
    job: int
    reason: Reason | None
    detail: str
    harmless: bool = False  # it was skipped because of a job whose own skip leaves the exit code at 0


class Reopened(NamedTuple):
    """A finished job goes on after all. An `unreachable` last attempt is taken up again, or dropped."""

    at: float
    job: int


class Abandoned(NamedTuple):
    """A scheduler job that must leave the queue, though no attempt may need it any longer."""

    at: float
    executor: str
    token: str
    element: int | None
    id: str | None


class Cleared(NamedTuple):
    """An abandoned scheduler job was seen to have left."""

    at: float
    token: str
    element: int | None
    id: str | None


class Notice(NamedTuple):
    at: float
    text: str


class Compared(NamedTuple):
    """What history says of the run's jobs and nodes. It holds until the run is resumed."""

    at: float
    changes: Sequence[Change] = ()
    nodes: Sequence[NodeFinding] = ()
    cases: Sequence[Change] = ()


class Fingerprinted(NamedTuple):
    """Stands for the values that jobs take from this runner's environment; see history/fingerprints.py."""

    at: float
    fingerprints: Mapping[str, str]  # by a variable's name, or a glob of `pass_env`
    optional: bool  # It is always true, so that a reader which does not know the event skips it.


class RunEnded(NamedTuple):
    at: float
    signal: int | None = None


Event = (
    RunStarted
    | Resumed
    | JobsAdded
    | Submitting
    | AllocationRequested
    | AllocationQueued
    | AllocationStarted
    | NodeLost
    | AllocationReleased
    | Queued
    | Waiting
    | Returned
    | Adjusted
    | Started
    | CancelRequested
    | Stopping
    | Judged
    | Rejudged
    | Retrying
    | Finished
    | Reopened
    | Abandoned
    | Cleared
    | Notice
    | Compared
    | Fingerprinted
    | RunEnded
)
