"""What passes between the engine and an executor."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from types import MappingProxyType
from typing import NamedTuple

from executors.model.attempts import Share
from executors.model.jobs import Request, Streams
from executors.model.states import Reason

CLAIM_TAKEN = 199  # the exit code of a wrapper that finds its attempt claimed
# Its exit codes when the job's end record or output cannot be written, by whether the job exited with 0.
FAILED_UNRECORDED, PASSED_UNRECORDED = 198, 197


class RawOptions(NamedTuple):
    """Says what a job's raw options mean to runjobs. Only the built-in executors set this."""

    unpackable: str = r"(?!)"  # A job with an option that matches is not packed.
    memory: str = r"(?!)"  # An option that matches asks for memory, and so replaces a weaker `memory`.
    # For a job in an allocation, gives its request with the options that size it read into fields. Raises
    # ValueError, with the option, if only the scheduler can follow one.
    take_size: Callable[[Request], Request] = lambda request: request
    # Gives the nodes on which the options say that the job is to run.
    named_nodes: Callable[[Sequence[str]], tuple[str, ...]] = lambda options: ()
    # Gives the name that a script's text and raw options ask for.
    asked_name: Callable[[str, Sequence[str]], str] = lambda script, options: ""
    # Gives the files for the job's input and output, its folder, and the other options.
    take_streams: Callable[[Sequence[str]], tuple[Streams, str, tuple[str, ...]]] | None = None
    # Gives a word of shell for such a file. The tag goes after the job's id, and `quote` quotes text.
    stream_file: Callable[[str, str, str, Callable[[str], str]], str] = lambda name, stream, tag, quote: (
        quote(name)
    )


class OwnView(NamedTuple):
    """Makes a shared scheduler job look like each job's own. Only the built-in executors set this."""

    # jobscript/clients.sh stands in for these clients, because a job's id also names other jobs.
    guarded_clients: tuple[str, ...] = ()
    # Gives the variables that tell a job in a pack its own size, in place of the pack's.
    size_variables: Callable[[Request], Mapping[str, int]] = lambda request: {}
    # Gives the variables that tell a job how often it has run before.
    restart_variables: Callable[[Request, int], Mapping[str, int]] = lambda request, earlier: {}
    # Takes the place of `per_task` for a job that runs beside others. In a pack its shares are not known.
    per_share: Callable[[Request, Sequence[Share]], str] | None = None
    # The programs that keep each job's steps to its own CPUs and GPUs: their names, and their shell files.
    # With them a pack's jobs can start steps side by side, by the hooks rj_prepare_pack and rj_list_tasks.
    step_programs: tuple[tuple[str, tuple[str, ...]], ...] = ()
    # These match the launcher's line that the site has refused a step: to any job; to a job whose steps we
    # keep to its own nodes; and because the scheduler job has had all the steps that it may.
    step_refused: str = ""
    narrowed_step_refused: str = ""
    step_limit: str = ""


class Abilities(NamedTuple):
    """Says what an executor can do. The engine asks this, and never which scheduler it has.

    docs/developers/writing-an-executor.md describes each public field in full.
    """

    understands: frozenset[str]  # the fields of Request that it can express

    # This shell text lets a job find out about itself.
    id_text: str
    nodes_text: str = ""  # Only its first word counts.
    restarts_text: str = "0"  # how often it was requeued
    element_text: str = ""  # its number in an array, from 0

    # These say how jobs are submitted.
    queued: bool = True  # If not, jobs start at once on the transport's host, with no shared storage between.
    array_size: int = 1  # the most elements in an array
    labels_tokens: bool = False  # A token may begin with its job's name and a dot.
    safe_path: str = r"[A-Za-z0-9_./+-]+"  # Paths that do not match go through a link.

    # These say what a job finds in its environment.
    inherits_env: bool = False  # It gets the environment of the submit command.
    origin_variable: str = ""  # holds the folder that it was submitted from
    name_variable: str = ""  # holds its name

    # These say how tasks are started on a job's nodes.
    mpirun: str = "mpiexec -n"  # the default RUNJOBS_MPIRUN, before the task count
    per_task: Callable[[Request], str] = lambda request: ""  # the options after that count
    spread: str = ""  # a command that starts {lanes} copies of the rest of its line across a pack's nodes
    allocation_file: str = ""  # the shell file with its hooks, which jobscript/hooks.sh lists

    # These say how a job ends, and how the cause is told.
    kills: bool = False  # The scheduler follows a TERM with KILL. If not, the wrapper does.
    grace_text: str = "3"  # shell text for the seconds between the two, which our own limits also give
    reports_cancels: bool = False  # Its final status names every cancel, so any other TERM was a warning.
    word_lag: float = 0  # the seconds that each job which leaves the queue adds to the wait for a status
    launcher_fault: str = ""  # matches the launcher's line that the site kept it from starting
    stderr_causes: tuple[tuple[str, Reason], ...] = ()  # patterns and their causes, the strongest first

    # The other fields are for the built-in executors, and may change in any release.
    raw_options: RawOptions = RawOptions()
    own_view: OwnView = OwnView()
    names_nodes: bool = False  # It has `list_nodes`, and can express a request's `on_nodes`.


class Submission(NamedTuple):
    """One call of the submit command: a single attempt, an array or a pack."""

    token: str  # unique and plain ASCII; it must become the scheduler's job name
    request: Request  # for one element; `time` is already rounded up to whole minutes
    folder: str  # exists, and is for the scheduler's own logs of this submission
    script: str  # the executable batch script; without a queue, the wrapper for `line` to call
    line: str = ""
    elements: int = 1  # above 1, an array
    lanes: int = 0  # if set, a pack of so many one-task workers; `gpus` and `memory` are per worker
    nodes_given: bool = False  # a pack's jobs have `nodes`, even if `request` leaves the count open
    shared: bool = False  # an allocation that runs agents; it should outlive the death of one of its nodes
    within: str = ""  # for `allocation: {job: ID}`, that id


@dataclass(frozen=True, slots=True)
class Accepted:
    ids: tuple[str, ...]  # one for each element


@dataclass(frozen=True, slots=True)
class Refused:
    """No job was made, and the same request would be refused again."""

    message: str


@dataclass(frozen=True, slots=True)
class QueueFull:
    """No job was made, but there may be room later."""

    message: str
    closed: bool = False  # The queue takes no jobs for now, however few it holds.

    @property
    def explanation(self) -> str:
        return f"the queue {'takes no jobs for now' if self.closed else 'is full'} ({self.message})"


@dataclass(frozen=True, slots=True)
class Unclear:
    """A job may have been made. Only its token can tell."""

    message: str


@dataclass(frozen=True, slots=True)
class Unavailable:
    """No job was made, because the scheduler could not be reached."""

    message: str
    permanent: bool = False


Outcome = Accepted | Refused | QueueFull | Unclear | Unavailable


class Ticket(NamedTuple):
    """Names one scheduler job, or one element of an array. After an unclear submit it has no id."""

    token: str
    element: int | None
    id: str | None
    folder: str
    elements: int = 1
    queue: str | None = None  # that of its request; it may name the server on which to look for the job


class Phase(Enum):
    PENDING = auto()  # queued, held or starting
    STARVED = auto()  # pending, because none of the nodes that it may use is up
    NEVER = auto()  # pending for a reason that cannot clear
    STUCK = auto()  # held after a failed launch; it will not end by itself
    RUNNING = auto()
    SUSPENDED = auto()
    UNKNOWN = auto()  # listed, in a state that we do not know
    ENDING = auto()  # on its way out, with no final status yet
    ENDED = auto()
    FORGOTTEN = auto()  # from `gather` only: no final status will ever come


class Observation(NamedTuple):
    """What the scheduler says of one of its jobs. Facts only: the engine draws the verdict."""

    token: str
    element: int | None
    id: str
    phase: Phase
    text: str  # the scheduler's own words: why it waits, or how it ended
    nodes: tuple[str, ...] = ()
    # What ended it, if not its own exit: TIMEOUT, OUT_OF_MEMORY, NODE_FAIL, PREEMPTED,
    # LAUNCH_FAILED, LOST, REJECTED or EXTERNAL (cancelled, by anyone). It may come before the end.
    cause: Reason | None = None
    code: int | None = None
    signal: int | None = None
    restarts: int = 0
    # The scheduler gives only a code, so that 255 may be a dead node and 128+n a signal.
    bare_code: bool = False
    # Inferred from silence, and true only of a job that never started.
    if_unstarted: bool = False
    record: Mapping[str, str] = MappingProxyType({})
    # For NODE_FAIL or LAUNCH_FAILED: those of its nodes that are at fault, if the scheduler tells.
    failed_nodes: tuple[str, ...] = ()


class NodeEvent(NamedTuple):
    """Something that the scheduler or a person recorded about a node."""

    node: str
    start: float | None
    end: float | None
    text: str
    source: str
    down: bool = False  # the node stopped working, as opposed to being drained or commented on


class NodeState(NamedTuple):
    """A node of a queue, as the scheduler lists it."""

    name: str
    out_of_service: str = ""  # the scheduler's words, if it is down or drained
    idle: bool = False


class Queue(NamedTuple):
    name: str
    default: bool = False
    open: bool = True
    max_time: float | None = None
    min_time: float | None = None
    max_nodes: int | None = None
    min_nodes: int | None = None
    gpus: int | None = None  # the most that a job can get on one node; None if the scheduler does not say


class Survey(NamedTuple):
    """What `doctor` and `init` learn of a scheduler."""

    version: str
    queues: tuple[Queue, ...] = ()
    history: bool | None = None  # whether it remembers finished jobs; None where that is no choice
