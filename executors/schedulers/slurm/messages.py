"""The messages of sbatch, of srun, in a job's log and on its nodes, and the causes that they show. Pure."""

import re
from collections.abc import Sequence

from executors.model import hostlist
from executors.model.states import Reason
from executors.model.submissions import NodeEvent, Observation, Phase
from executors.schedulers.built_in import NODE_FAULTS, failed_unexplained, lacks_failed_node
from executors.schedulers.replies import SubmitErrors

SUBMIT_ERRORS = SubmitErrors(
    unavailable=r"connect failure|standby mode|[Aa]uthentication|Munge|I/O error writing|submissions disabled"
    r"|can't be reached now|connect to database|talking to the database",
    reached=r"[Ss]ocket (timed out|error)",
    interrupted=r"(?i)timed? ?out|Zero Bytes|Connection|Communication|Unable to contact|Unexpected message"
    r"|socket error|Message (send|receive) failure|Insane message length|\((send|receive|shutdown) failure\)",
    closed=r"partition not available|partition configuration not available now|Required node not available"
    r"|Requested nodes are busy|Licenses currently unavailable",
    full=r"(Max|Grp)Submit|Resource temporarily unavailable|temporarily unable to accept|MaxJobCount"
    r"|Rate limit exceeded",
    refused=r"known by database|not running a supported accounting_storage",  # There is no such cluster.
    ended_normally=lambda reply: reply.code in (1, 2, 255),
)

_OUT_OF_MEMORY = r"oom[-_]kill events?|[Ee]xceeded (job |step )?(virtual )?memory limit"
_TASKS = r"srun: error: \S+ tasks? [-0-9,]+: "

STDERR_CAUSES = (
    (rf"(slurmstepd\S*|srun:|\[[-0-9T:.]+\]) (error: )?.*({_OUT_OF_MEMORY})", Reason.OUT_OF_MEMORY),
    (rf"{_TASKS}Out Of Memory", Reason.OUT_OF_MEMORY),
    (r"srun: error: .* Job prolog failed", Reason.LAUNCH_FAILED),
    # Since 24.05, this is what srun makes of -N beside the host file of `rj_guard_full_path`.
    (r"srun: error: --nodes is incompatible with --distribution=arbitrary", Reason.REJECTED),
    # Once one task has failed, srun ends the others with TERM and KILL. So those two come last.
    (rf"{_TASKS}(?!Terminated|Killed|Exited)(?P<signal>[A-Z].*)", Reason.SIGNAL),
    # An abort has Slurm kill all tasks.
    (r"application called MPI_Abort|MPI_ABORT was invoked", Reason.EXIT_CODE),
    (rf"{_TASKS}Exited with exit code", Reason.EXIT_CODE),
    (rf"{_TASKS}(?P<signal>Killed)", Reason.SIGNAL),
    (rf"{_TASKS}(?P<signal>Terminated)", Reason.SIGNAL),
)

_NO_STEP = r"srun: error: Unable to (create step|confirm allocation) for job \d+: "
STEP_LIMIT = f"{_NO_STEP}Step limit reached"
STEP_REFUSED = (
    rf"{_NO_STEP}(Unable to contact|Socket timed out|Zero Bytes|Communication|Connection|Protocol auth"
    r"|Unexpected message|.*standby mode|.*[Rr]ate limit|Required node not available|Switch resources)"
    r"|srun: error: .*Error configuring interconnect"
)
# Slurm says this of a step that names its nodes, until it has heard from them after a restart.
NODES_UNKNOWN = f"{_NO_STEP}Memory required by task is not available"

_LOG_CAUSES = {
    r"Error running slurm prolog|[Pp]rolog (failed|failure|error)": Reason.LAUNCH_FAILED,
    _OUT_OF_MEMORY: Reason.OUT_OF_MEMORY,
    r"CANCELLED AT \S+ DUE TO TIME LIMIT": Reason.TIMEOUT,
    r"CANCELLED AT \S+ DUE TO PREEMPTION": Reason.PREEMPTED,
    r"CANCELLED AT \S+ DUE TO (NODE FAILURE|JOB REQUEUE)": Reason.NODE_FAIL,
    r"JOB \S+ ON \S+ CANCELLED AT": Reason.EXTERNAL,
}
_FAILED_NODE = re.compile(r"(?:Node failure on|Prolog failure on node|failed on node) ([^\s:]+)")


def _logged_cause(log: str) -> tuple[Reason, str] | None:
    """Finds the cause that Slurm wrote in a job's log, and its words."""
    for pattern, cause in _LOG_CAUSES.items():
        if line := next((each for each in log.splitlines() if re.search(pattern, each)), None):
            return cause, line.rpartition("error: ")[2].strip("* ")[:200]
    return None


def needs_log(row: Observation) -> bool:
    if row.phase is not Phase.ENDED:
        return row.phase is Phase.FORGOTTEN
    return row.cause in (Reason.EXTERNAL, *NODE_FAULTS) or failed_unexplained(row)


def with_log(row: Observation, log: str) -> Observation:
    """The log outlasts Slurm's memory of a job, and tells what its state does not."""
    named = {node for text in _FAILED_NODE.findall(log) for node in hostlist.expand(text)}
    cause, text = _logged_cause(log) or (None, "")
    if row.phase is Phase.FORGOTTEN or row.if_unstarted:
        if cause is None:
            return Observation(*row[:3], Phase.FORGOTTEN, "forgotten")
        row = row._replace(phase=Phase.ENDED, cause=cause, text=text, if_unstarted=False)
    # A failed prolog is listed as a cancel, and a kill for memory as a plain failure.
    elif cause not in (None, row.cause) and (
        row.cause is Reason.EXTERNAL or (row.cause, cause) == (None, Reason.OUT_OF_MEMORY)
    ):
        row = row._replace(cause=cause, text=f"{row.text}, {text}")
    if row.cause in NODE_FAULTS:
        return row._replace(failed_nodes=tuple(sorted(named.intersection(row.nodes or named))))
    return row


def needs_node_events(row: Observation, log: str | None) -> bool:
    """Since 23.02 a failed prolog leaves only a cancelled job that has nodes, and a reason on one of them."""
    is_silent = row.cause is Reason.EXTERNAL and bool(row.nodes) and _logged_cause(log or "") is None
    return is_silent or lacks_failed_node(row)


def with_node_events(row: Observation, events: Sequence[NodeEvent]) -> Observation:
    events = [event for event in events if event.node in row.nodes]
    if row.cause is Reason.NODE_FAIL:
        return row._replace(failed_nodes=tuple(event.node for event in events if event.down))
    if failed := tuple(event.node for event in events if "prolog" in event.text.lower()):
        text = f"{row.text}, prolog error on {','.join(failed)}"
        return row._replace(cause=Reason.LAUNCH_FAILED, text=text, failed_nodes=failed)
    if row.cause is Reason.LAUNCH_FAILED:  # Slurm drains a node that it cannot launch on, or marks it down.
        return row._replace(failed_nodes=tuple(event.node for event in events))
    return row
