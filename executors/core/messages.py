"""What goes into the core (inputs) and what comes out of it (effects).

An effect is one call that the runtime is to make. The runtime answers each with a `Reply` or a
`CallFailed`. The comment on each effect says what its reply holds.
"""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from executors.jobscript.records import EndRecord, StartRecord
from executors.model.attempts import AgentReport, AllocationSize, AttemptSpec
from executors.model.cases import Results
from executors.model.generated import Generated
from executors.model.holdings import Holding
from executors.model.jobs import ExecutorSpec, JobSpec, Request
from executors.model.numbers import Figure
from executors.model.states import Verdict
from executors.model.submissions import Abilities, Ticket

if TYPE_CHECKING:
    from executors.model.baselines import Comparison


class ExecutorInfo(NamedTuple):
    """All that the core knows of an executor."""

    spec: ExecutorSpec
    abilities: Abilities
    remote: bool
    # Executors that reach the same scheduler in the same way share a connection, named after one of them.
    connection: str
    cancel_command: Callable[[Sequence[str]], list[str]]  # for a user who has to cancel ids by hand
    most_at_once: int | None = None  # these two are as in `Executor`
    inside_allocation: bool = False


class Batch(NamedTuple):
    """What one submit command sends: a single attempt, an array, a pack, or an allocation with no attempt."""

    token: str
    attempts: Sequence[AttemptSpec]
    size: AllocationSize
    packed: bool


class Records(NamedTuple):
    start: StartRecord | None
    end: EndRecord | None


class Matches(NamedTuple):
    """For each of a CTest test's lists of patterns, the first that was found, quoted with its line."""

    passing: str = ""
    failing: str = ""
    skipping: str = ""


class Findings(NamedTuple):
    """What was found in the output of an attempt that has ended."""

    complete: bool = True  # false while a file is shorter than the end record says, or is missing
    stderr_tail: str = ""
    unmet: str | None = None  # what is wrong with the output, by the job's `expect`
    shortage: str | None = None  # a limit of the machine that may have made the job fail
    matches: Matches = Matches()
    stdout_tail: str = ""  # read along with it, since CTest tests and some launchers report there
    generated: Generated = Generated()
    figures: Sequence[Figure] = ()  # for each of its metrics
    results: Results | None = None
    comparison: "Comparison | None" = None
    measured: Sequence[tuple[str, float]] = ()  # by a CTest test


class AgentReports(NamedTuple):
    start: StartRecord | None  # the allocation's own, which names all of its nodes
    nodes: Sequence[AgentReport]


# Effects. `target` names the executor for an `ExecutorEffect`, and the connection for the others.


class Prepare(NamedTuple):
    """Log in, upload, and write the wrapper. Reply: the host's `NodeCapacity`, with CPUs alone."""

    target: str


class DescribeHost(NamedTuple):
    """Reply: the host's `NodeCapacity`, with its GPUs and memory."""

    target: str


class Submit(NamedTuple):
    """Put the journal on disk, write the scripts, and then submit. Reply: an `Outcome` for each batch,
    or none if the run was stopped meanwhile."""

    target: str
    batches: Sequence[Batch]


class VerifyRefusal(NamedTuple):
    """Look for a job that was refused. Reply: the scheduler's rows, and whether a start record exists."""

    target: str
    tickets: Sequence[Ticket]
    attempts: Sequence[AttemptSpec]


class RemoveSecrets(NamedTuple):
    """Remove the forwarded variables that these attempts did not remove themselves."""

    target: str
    attempts: Sequence[AttemptSpec]


class ReadAgents(NamedTuple):
    """Read these nodes' status files. With no list, read the allocation's start record and, if it has one,
    the status files of all its nodes. Reply: the `AgentReports`."""

    target: str
    token: str
    nodes: Sequence[str] | None


class SendOrders(NamedTuple):
    """Put the journal on disk. Then have each attempt's first node start it, and ping these nodes."""

    target: str
    token: str
    attempts: Sequence[AttemptSpec]
    nodes: Sequence[str]
    ping: int
    stops: Sequence[AttemptSpec] = ()  # Their nodes are to end them.
    dismissed: Sequence[str] = ()  # The agents of these nodes are to leave.


class ListNodes(NamedTuple):
    """Reply: the `NodeState`s of the nodes that this request could get."""

    target: str
    request: Request


class MakeCells(NamedTuple):
    """Reply: the `Generated` cells of a job with `each_node`, one for each of these nodes."""

    target: str
    job: JobSpec
    nodes: Sequence[str]


class PostHolding(NamedTuple):
    """Hand this node's agent what we hold of an allocation that other commands may use too."""

    target: str
    token: str
    node: str
    holding: Holding


class ReadHoldings(NamedTuple):
    """Reply: each command's `Holding` by its token, as that agent has last seen them; or None."""

    target: str
    token: str


class FindJobs(NamedTuple):
    """Reply: a `Ticket` for each live job whose name begins with the prefix."""

    target: str
    prefix: str


class Poll(NamedTuple):
    """List the queue. Reply: the `Observation`s."""

    target: str
    tickets: Sequence[Ticket]


class AskAccounting(NamedTuple):
    """Ask how jobs that have left the queue ended. Reply: the `Observation`s."""

    target: str
    tickets: Sequence[Ticket]


class Cancel(NamedTuple):
    target: str
    tickets: Sequence[Ticket]


class CheckNodes(NamedTuple):
    """Reply: the `NodeEvent`s of these nodes."""

    target: str
    nodes: Sequence[str]


class ScanRecords(NamedTuple):
    """Read start and end records, given by their paths without the ending. Of those in `starts`, the end
    record is read too once the start record exists. Reply: the `Records` that were found, by path."""

    target: str
    starts: Sequence[str]
    ends: Sequence[str]


class TakeClaims(NamedTuple):
    """Create these attempts' start records. Reply: the paths, as given, of those that did not exist."""

    target: str
    records: Sequence[str]


class WriteCancelFiles(NamedTuple):
    target: str
    attempts: Sequence[AttemptSpec]


class FetchLogs(NamedTuple):
    """Copy these attempts' output, and the scheduler's logs of these submissions, from a remote host.

    On any host, see that their artifacts are kept. The reply has the notes on those, by each attempt's files.
    """

    target: str
    attempts: Sequence[AttemptSpec]
    tokens: Sequence[str]


class InspectOutput(NamedTuple):
    """Reply: the `Findings`."""

    target: str
    attempt: AttemptSpec
    sizes: tuple[int, int]  # of stdout and stderr, by the end record
    only_if_complete: bool
    check_patterns: bool
    read_stderr: bool
    check_limits: bool
    read_results: bool = False


class Download(NamedTuple):
    """Fetch what `download` names, which is the same for these attempts. Reply: notes for the user."""

    target: str
    attempts: Sequence[AttemptSpec]


AgentEffect = ReadAgents | SendOrders | PostHolding | ReadHoldings
ExecutorEffect = Prepare | DescribeHost | Submit | VerifyRefusal | RemoveSecrets | AgentEffect
SchedulerEffect = FindJobs | Poll | AskAccounting | Cancel | CheckNodes | ListNodes | MakeCells
OutputEffect = FetchLogs | InspectOutput | Download
Effect = ExecutorEffect | SchedulerEffect | ScanRecords | TakeClaims | WriteCancelFiles | OutputEffect


# Inputs from the runtime


class Reply(NamedTuple):
    effect: Effect
    result: Any = None


class CallFailed(NamedTuple):
    effect: Effect
    message: str
    permanent: bool = False
    # The host's files can still be read, so the trouble is with this call alone and is no outage.
    isolated: bool = False

    @property
    def is_final(self) -> bool:
        """Whether the call is not worth making again, as on a full disk, though others may be."""
        return self.isolated and self.permanent


Answer = Reply | CallFailed


class Notified(NamedTuple):
    """An executor has learned by itself that a job ended. `unrecorded`: it may have left no end record."""

    connection: str
    unrecorded: bool


# Inputs from the run's owner


class AddJobs(NamedTuple):
    specs: Sequence[JobSpec]


class Resume(NamedTuple):
    """Carry on from what an earlier runner left in the journal."""


class StopSubmitting(NamedTuple):
    """Start no more attempts, since another runner is about to take over."""


class CancelJobs(NamedTuple):
    numbers: Sequence[int]
    verdict: Verdict


class StopRun(NamedTuple):
    """Cancel everything, and finish within so many seconds whatever the schedulers do."""

    verdict: Verdict
    within: float


class Close(NamedTuple):
    """No more jobs will be added."""


Input = Answer | Notified | AddJobs | Resume | StopSubmitting | CancelJobs | StopRun | Close
