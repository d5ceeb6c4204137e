"""Reads what the clients of PBS print. Pure."""

import json
import re
import signal
from collections.abc import Mapping
from contextlib import suppress

from executors.model.states import Reason
from executors.model.submissions import CLAIM_TAKEN, NodeEvent, NodeState, Observation, Phase, Queue, Survey
from executors.schedulers.base import no_answer
from executors.schedulers.text import number, read_time
from executors.transport.base import Completed

_ID = re.compile(r"[0-9]{1,20}(\[([0-9]{0,9})\])?\.[A-Za-z0-9][\w.@:-]*")
OVER = re.compile(r"Unknown Job Id|Job has finished|Request invalid for (finished|state)")
_PHASES = {
    **dict.fromkeys("QWTH", Phase.PENDING),
    "R": Phase.RUNNING,
    **dict.fromkeys("SU", Phase.SUSPENDED),
    "E": Phase.ENDING,
    **dict.fromkeys("FX", Phase.ENDED),
}
_STATES = {"Q": "queued", "W": "waiting", "T": "in transit", "H": "held", "R": "running", "E": "exiting"}
_STATES |= {"S": "suspended", "U": "suspended", "F": "finished", "X": "finished", "M": "moved elsewhere"}
_STARTING, _DELETED = "41", "91"  # substates
_FIRST_NODE_DOWN = -20
# The negative exit statuses, from job.h. Any other is a job that the scheduler lost.
_CAUSES = {
    status: cause
    for cause, statuses in {
        Reason.TIMEOUT: (-28, -29),
        Reason.OUT_OF_MEMORY: (-26, -27),
        Reason.NODE_FAIL: (-4, -5, -6, -14, -20),
        Reason.PREEMPTED: (-11, -12, -15),
        Reason.LAUNCH_FAILED: (-1, -2, -3, -7, -10, -13, -16, -17, -18, -21, -22, -23, -30),
        Reason.EXTERNAL: (-19, -24, -25),  # a site's hook, or its limit on CPUs: a retry would fare no better
    }.items()
    for status in statuses
}
# Sites also use "Can Never Run" for a resource of their own that is only down, such as a file system.
_NEVER = re.compile(
    r"Can Never Run: (Not enough total nodes|Insufficient amount of resource: (ncpus|mem|ngpus|host|vnode) )"
)
_KILLED = re.compile(r"^=>> PBS: (job killed: (\w+) .*)", re.M)
_LIMITS = {
    **dict.fromkeys(("walltime", "cput"), Reason.TIMEOUT),
    **dict.fromkeys(("mem", "vmem"), Reason.OUT_OF_MEMORY),
    "node": Reason.NODE_FAIL,
}
# The cgroups hook also writes these words when the limit was only touched, as by the page cache.
# It adds the kernel's message when a process was killed.
_CGROUP_LIMIT = r"Cgroup mem(ory|sw)? limit exceeded"
_CGROUP_KILL = rf"{_CGROUP_LIMIT}: *\S"
STDERR_CAUSES = ((_CGROUP_KILL, Reason.OUT_OF_MEMORY),)
# The variables and the submit's arguments are not recorded, because they may hold secrets.
_RECORDED = re.compile(
    r"Job_Name|job_state|substate|queue|Exit_status|comment|exec_host|run_count|Hold_Types|[qs]time|obittime"
    r"|resources_used\.\w+|Resource_List\.(select|place|walltime)"
)


def parse_ids(text: str) -> list[str]:
    return [line for line in map(str.strip, text.splitlines()) if _ID.fullmatch(line)]


def array_id(id: str) -> str:
    """Gives the id of a subjob's array, and any other id as it is."""
    return re.sub(r"\[[0-9]+\]", "[]", id)


def parse_blocks(text: str, heading: str) -> dict[str, dict[str, str]]:
    """Gives the attributes by the name in their heading. A long line may go on after a tab."""
    blocks: dict[str, dict[str, str]] = {}
    fields: dict[str, str] = {}
    for line in text.replace("\n\t", "").split("\n"):
        if line.startswith("    "):
            name, _, value = line.partition(" = ")
            fields.setdefault(name.strip(), value.strip())
        elif line.startswith(heading) and (name := line.removeprefix(heading).strip()):
            fields = blocks[name] = {}
    return blocks


def parse_status(reply: Completed) -> list[Observation]:
    """Ids that are not found are left out in silence; if that is all of them, qstat fails."""
    blocks = parse_blocks(reply.stdout, "Job Id:")
    errors = re.findall(r"^qstat: .*", reply.stderr, re.M)
    whole = all("Job_Name" in fields and "job_state" in fields for fields in blocks.values())
    if not (reply.code in (0, 35, 153) and (blocks or errors) and whole and all(map(OVER.search, errors))):
        raise no_answer("qstat", reply._replace(stdout=""))
    ids = filter(None, map(_ID.fullmatch, blocks))
    return [_observation(id, blocks[id[0]]) for id in ids if id[1] != "[]"]


def _observation(id: re.Match[str], fields: Mapping[str, str]) -> Observation:
    state, comment = fields.get("job_state", ""), fields.get("comment", "")
    phase, text = _PHASES.get(state, Phase.UNKNOWN), _STATES.get(state, f"unknown state {state}")
    seen = Observation(fields.get("Job_Name", ""), number(id[2] or ""), id[0], phase, text)
    # A subjob with no record of its own shows its array's attributes, the exit status among them.
    own = seen.element is None or "array_index" in fields
    record = {name: value for name, value in fields.items() if own and _RECORDED.fullmatch(name)}
    record["Output_Path"] = fields.get("Output_Path", "")
    if phase is Phase.ENDED and not own:
        text = "it was taken out of its array"
        return seen._replace(text=text, cause=Reason.EXTERNAL, if_unstarted=True, record=record)
    hosts = (part.partition("/")[0] for part in fields.get("exec_host", "").split("+") if part)
    seen = seen._replace(nodes=tuple(dict.fromkeys(hosts)), record=record)
    status, runs = number(record.get("Exit_status", "")), number(record.get("run_count", "")) or 0
    if phase is Phase.ENDED:
        return _ended(seen, status, runs, fields.get("substate") == _DELETED, comment)
    if phase is not Phase.PENDING:
        # A deleted job may be listed as running for the queue's whole `kill_delay`.
        if deleted := re.search(r"(?:\)|\.\.\.) and (terminated by (Scheduler@)?.*)", comment):
            return seen._replace(text=deleted[1], cause=Reason.PREEMPTED if deleted[2] else Reason.EXTERNAL)
        starting = fields.get("substate") == _STARTING
        return seen._replace(phase=Phase.PENDING, text="starting") if starting else seen
    if "too many failed attempts to run" in comment:
        seen = seen._replace(phase=Phase.STUCK)
    elif _NEVER.match(comment):
        seen = seen._replace(phase=Phase.NEVER)
    # A start that failed counts as a run too, but PBS tries those again by itself, and no harm is done.
    cause = _CAUSES.get(status or 0)
    if runs and fields.get("Rerunable") == "True" and cause is not Reason.LAUNCH_FAILED:
        seen = seen._replace(restarts=runs, cause=cause if cause is Reason.PREEMPTED else None)
    # The amount that is free changes all the time, and a wait is reported whenever its text does.
    why = re.sub(r" A: \S+(?= T: )|^Job (Array Began|run) at .*", "", comment)
    return seen._replace(text=f"{text}, {why}" if why else text)


def _ended(seen: Observation, status: int | None, runs: int, deleted: bool, comment: str) -> Observation:
    # A long list of nodes is cut short with dots, and the ending is added after those.
    how = re.sub(r"^Job run at .*(\)|\.\.\.)( and |$)", "", comment) or "ended"
    seen = seen._replace(text=how if status is None or deleted else f"{how}, exit status {status}")
    if how.startswith("terminated by Scheduler@"):
        return seen._replace(cause=Reason.PREEMPTED)
    if "rejected by all possible destinations" in how:
        return seen._replace(cause=Reason.REJECTED)
    if deleted:
        return seen._replace(cause=Reason.EXTERNAL)
    if status is None:
        return seen
    if status < 0:
        first = seen.nodes[:1] if status == _FIRST_NODE_DOWN else ()
        return seen._replace(cause=_CAUSES.get(status, Reason.LOST), failed_nodes=first)
    if status > 256:
        return seen._replace(signal=status % 128)
    # The script is a child of the user's shell, which turns its death by signal n into 128+n.
    restarts = max(runs - 1, 0) if status == CLAIM_TAKEN else 0
    return seen._replace(code=status, bare_code=128 < status <= 192, restarts=restarts)


def parse_log(seen: Observation, text: str) -> Observation:
    """Explains a job that the server has forgotten. A node that enforces a limit says so in the log."""
    if found := _KILLED.search(text):
        cause = _LIMITS.get(found[2], Reason.EXTERNAL)
        return seen._replace(phase=Phase.ENDED, text=found[1][:200], cause=cause, failed_nodes=_lost(text))
    if found := re.search(rf"{_CGROUP_KILL}.*", text):
        return seen._replace(phase=Phase.ENDED, text=found[0][:200], cause=Reason.OUT_OF_MEMORY)
    return seen


def with_log(row: Observation, text: str) -> Observation:
    """Adds what only its log tells to the status of a job that did not pass."""
    if row.cause is Reason.NODE_FAIL:
        lost = {name.partition(".")[0] for name in _lost(text)}
        return row._replace(failed_nodes=tuple(node for node in row.nodes if node.partition(".")[0] in lost))
    killed = row.signal == signal.SIGKILL or row.code == 128 + signal.SIGKILL
    if row.cause is None and (found := re.search(rf"{_CGROUP_LIMIT if killed else _CGROUP_KILL}.*", text)):
        return row._replace(cause=Reason.OUT_OF_MEMORY, text=f"{row.text}, {found[0][:200].strip(': ')}")
    return row


def _lost(log: str) -> tuple[str, ...]:
    return tuple(re.findall(r"^=>> PBS: job killed: node [0-9]+ \((\S+)\) requested job die", log, re.M)[:1])


def server_of(destination: str) -> str:
    """Gives the server in `queue@server`, which is empty for the default one."""
    return destination.partition("@")[2]


def parse_nodes_json(text: str) -> dict[str, dict[str, str]] | None:
    """Gives None if it is not valid: older releases do not escape the quotes in a comment."""
    try:
        nodes = json.loads(text, strict=False)["nodes"]
        return {name: {key: str(value) for key, value in node.items()} for name, node in nodes.items()}
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return None


def node_event(name: str, fields: Mapping[str, str], with_past: bool) -> NodeEvent | None:
    state, comment = fields.get("state", ""), fields.get("comment", "")
    down = bool(re.search(r"down|stale|state-unknown|unresolvable", state))
    if down or re.search(r"offline|maintenance", state):
        start = number(fields.get("last_state_change_time", ""))
        return NodeEvent(name, start, None, f"{state}, {comment}" if comment else state, "pbsnodes", down)
    if comment and with_past:
        return NodeEvent(name, None, None, f"in service, with the undated comment: {comment}", "pbsnodes")
    return None


def parse_node_states(text: str, queue: str) -> list[NodeState]:
    """A queue that some nodes name has only those. Any other has the nodes that name none."""
    nodes = parse_blocks(text, "")
    queues = {
        name: {each.get("queue", ""), *each.get("resources_available.Qlist", "").split(",")} - {""}
        for name, each in nodes.items()
    }
    own = [name for name in nodes if queue in queues[name]]
    found: dict[str, NodeState] = {}
    for name in own or [name for name in nodes if not (queue and queues[name])]:
        fields = nodes[name]
        host, event = fields.get("resources_available.host", name), node_event(name, fields, False)
        is_idle = fields.get("state") == "free" and "jobs" not in fields
        found.setdefault(host, NodeState(host, event.text if event else "", is_idle))
    return list(found.values())


def parse_survey(server_text: str, queues_text: str) -> Survey:
    server = next(iter(parse_blocks(server_text, "Server:").values()), {})
    queues: list[Queue] = []
    for name, fields in parse_blocks(queues_text, "Queue:").items():
        limits: dict[str, int] = {}
        for key in ("max.walltime", "min.walltime", "max.nodect", "min.nodect", "max.ngpus"):
            with suppress(ValueError):  # a plain number reads as itself
                limits[key] = seconds(fields.get(f"resources_{key}", ""))
        queues.append(
            Queue(
                name,
                name == server.get("default_queue"),
                fields.get("enabled") == fields.get("started") == "True",
                max_time=limits.get("max.walltime"),
                min_time=limits.get("min.walltime"),
                max_nodes=limits.get("max.nodect"),
                min_nodes=limits.get("min.nodect"),
                gpus=limits.get("max.ngpus"),
            )
        )
    version = server.get("pbs_version", "of unknown version")
    return Survey(f"PBS {version}", tuple(queues), server.get("job_history_enable") == "True")


def seconds(text: str) -> int:
    """A fraction of a second is allowed, and ignored."""
    return read_time(re.sub(r"\.[0-9]*$", "", text), "PBS", "s m:s h:m:s")
