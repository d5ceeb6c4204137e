"""What passes between the engine and an executor."""

from collections.abc import Callable, Mapping, Sequence
from enum import Enum, auto
from types import MappingProxyType
from typing import NamedTuple

from executors.model.attempts import Share
from executors.model.jobs import Request, Streams
from executors.model.states import Reason

CLAIM_TAKEN = 199  # the exit code of a wrapper that finds its attempt claimed
# Its exit codes when the job's end record or output cannot be written, by whether the job exited with 0.
FAILED_UNRECORDED, PASSED_UNRECORDED = 198, 197


class Abilities(NamedTuple):
    """What an executor can do. The engine asks this, and never which scheduler it is."""

    # The Request fields that it can express. The others are reported once.
    understands: frozenset[str]
    # Shell text for the wrapper's start record: the job's id, its nodes, how often it was requeued.
    # Of the nodes' text, only the first word counts.
    id_text: str
    nodes_text: str = ""
    restarts_text: str = "0"
    # The most elements in an array, and the shell text that gives an element its number, from 0.
    array_size: int = 1
    element_text: str = ""
    # A command that starts {lanes} copies of the rest of its line across a pack's nodes.
    spread: str = ""
    # Shell text run first in a pack whose jobs start their own parallel steps side by side.
    side_by_side: str = ""
    # The default RUNJOBS_MPIRUN, before the task count; and its options for what each task gets.
    mpirun: str = "mpiexec -n"
    per_task: Callable[[Request], str] = lambda request: ""
    # A regular expression for the line with which that launcher says that the site kept it from starting.
    launcher_fault: str = ""
    # The variable in which batch scripts expect the folder that they were submitted from.
    origin_variable: str = ""
    # Whether a job gets the environment of the submit command.
    inherits_env: bool = False
    # A regular expression for the paths that the scheduler handles. Others go through a link.
    safe_path: str = r"[A-Za-z0-9_./+-]+"
    # Seconds that each job which leaves the queue may add to the wait for a final status.
    word_lag: float = 0
    # False if jobs start at once on the transport's own host: no queue to be polite to,
    # no shared storage in between, no nodes to tell apart.
    queued: bool = True
    # The clients for which jobscript/clients.sh stands in, where a job's id also names other jobs.
    guarded_clients: tuple[str, ...] = ()
    # Variables that give a job in a pack its own size, in place of the pack's.
    own_size: Callable[[Request], Mapping[str, int]] = lambda request: {}
    # Shell text that removes, from a job's environment, the traces of our array, and those of our pack.
    hide_array: str = ""
    hide_pack: str = ""
    # The variable that holds a job's name, and the name that a script's text or raw options ask for.
    name_variable: str = ""
    asked_name: Callable[[str, Sequence[str]], str] = lambda script, options: ""
    # Variables that tell a job how often it has run before, from its request and that number.
    restart_variables: Callable[[Request, int], Mapping[str, int]] = lambda request, earlier: {}
    # Shell text that is not empty in a job from which the submitter's environment was withheld.
    env_withheld_text: str = ""
    # Whether it follows a TERM with KILL. If not, the wrapper does.
    kills: bool = False
    # Shell text for the seconds between the two, which a job also gets at the limits that we keep.
    grace_text: str = "3"
    # Whether its final status names every cancel and limit, so that any other TERM was a warning.
    reports_cancels: bool = False
    # A launcher's program that answers TERM by killing its tasks, and a command that sends them TERM.
    impatient_launcher: tuple[str, str] = ("", ":")
    # A regular expression for the raw options that make no sense in a pack. Such jobs are not packed.
    unpackable: str = ""
    # A regular expression for the raw options that ask for memory, and so replace a weaker `memory`.
    memory_options: str = ""
    # Regular expressions for lines of a job that work otherwise here, each with the warning to give.
    cautions: tuple[tuple[str, str], ...] = ()
    # Regular expressions for lines in a failed job's stderr, each with the cause that it shows:
    # OUT_OF_MEMORY, or SIGNAL with a group `signal` for the signal's description. Earlier ones outrank later.
    stderr_causes: tuple[tuple[str, Reason], ...] = ()
    # The path of a shell file that starts a shared allocation's agents, and narrows the scheduler's
    # variables to one job. Without it, only an allocation's first node is used.
    allocation_file: str = ""
    # In place of `per_task`, for a job that runs beside others. In a pack its shares are not known.
    per_share: Callable[[Request, Sequence[Share]], str] | None = None
    # Set by runjobs, when it runs inside an allocation itself and this executor would submit from there.
    inside_allocation: bool = False
    # Shell text that runs `"$@" NODE` on each node in $rj_others, beside the job's own tasks, and waits.
    # $rj_all has all the nodes of the scheduler job. Without it, only the first node's stacks are taken.
    on_nodes: str = ""
    # Whether a token may begin with its job's name and a dot. `find` then has to look past that.
    labels_tokens: bool = False
    # From raw options: the files for the job's input and output, its folder, and the other options.
    take_streams: Callable[[Sequence[str]], tuple[Streams, str, tuple[str, ...]]] | None = None
    # A word of shell for such a file, from its pattern, its stream, a tag to put after the job's id, and
    # a function that quotes text.
    stream_file: Callable[[str, str, str, Callable[[str], str]], str] = lambda pattern, stream, tag, quoted: (
        quoted(pattern)
    )
    # Shell text that corrects RUNJOBS_MPIRUN for what only the job's environment tells.
    adapt_launcher: str = ""
    # With no queue: how many jobs can run at once within the host's limits on open files and processes.
    most_at_once: int | None = None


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


class _Outcome:
    """Not a named tuple, which would make a refusal equal to a full queue, nor a slow-loading dataclass."""

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    def __hash__(self) -> int:
        return hash(tuple(vars(self).values()))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(map(repr, vars(self).values()))})"


class Accepted(_Outcome):
    def __init__(self, ids: tuple[str, ...]) -> None:
        self.ids = ids  # one for each element


class Refused(_Outcome):
    """No job was made, and the same request would be refused again."""

    def __init__(self, message: str) -> None:
        self.message = message


class QueueFull(_Outcome):
    """No job was made, but there may be room later."""

    def __init__(self, message: str, closed: bool = False) -> None:
        self.message = message
        self.closed = closed  # the queue takes no jobs for now, however few it holds

    @property
    def explanation(self) -> str:
        return f"the queue {'takes no jobs for now' if self.closed else 'is full'} ({self.message})"


class Unclear(_Outcome):
    """A job may have been made. Only its token can tell."""

    def __init__(self, message: str) -> None:
        self.message = message


class Unavailable(_Outcome):
    """No job was made, because the scheduler could not be reached."""

    def __init__(self, message: str, permanent: bool = False) -> None:
        self.message = message
        self.permanent = permanent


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
