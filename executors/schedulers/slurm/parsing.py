"""Reads what the clients of Slurm print. Pure."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from itertools import pairwise

from executors.model import hostlist
from executors.model.states import Reason, Verdict
from executors.model.submissions import CLAIM_TAKEN, NodeEvent, Observation, Phase, Queue
from executors.schedulers.text import number, read_time, split_rows

QUEUE_FORMAT = (
    "JobArrayID:|,State:|,exit_code:|,NodeList:|,RestartCnt:|,PreemptTime:|,Reason:|,Command:|,Name:"
)
_QUEUE_FIELDS = re.findall(r"\w+", QUEUE_FORMAT)
PARTITION_FORMAT = "%P|%a|%l|%s|%D|%G"
HISTORY_FIELDS = ("JobID", "JobName", "State", "ExitCode", "NodeList", "Start", "End")
_ID = re.compile(r"([0-9]{1,12})(?:_([0-9]{1,9}))?")
# How Slurm writes more than ten evenly spaced elements of an array: first, last and step.
STEPPED = re.compile(r"([0-9]{1,5})-([0-9]{1,5}):([1-9][0-9]{0,4})")

# In a federation, the state of a job on the clusters that do not run it.
REVOKED = "REVOKED"
# Final states. Exit code 0 is shown for most of them, so the state is read first.
_CAUSES = {
    "COMPLETED": None,
    "FAILED": None,
    "CANCELLED": Reason.EXTERNAL,
    "TIMEOUT": Reason.TIMEOUT,
    "OUT_OF_MEMORY": Reason.OUT_OF_MEMORY,
    "NODE_FAIL": Reason.NODE_FAIL,
    "PREEMPTED": Reason.PREEMPTED,
    "BOOT_FAIL": Reason.LAUNCH_FAILED,
    "DEADLINE": Reason.REJECTED,
}
_QUEUED = "PENDING CONFIGURING POWER_UP_NODE EXPEDITING REQUEUED REQUEUE_FED REQUEUE_HOLD RESV_DEL_HOLD"
PHASES = {
    **dict.fromkeys(_CAUSES, Phase.ENDED),
    **dict.fromkeys(_QUEUED.split(), Phase.PENDING),
    **dict.fromkeys(("LAUNCH_FAILED", "RECONFIG_FAIL", "SPECIAL_EXIT"), Phase.STUCK),
    **dict.fromkeys(("RUNNING", "RESIZING", "SIGNALING", "UPDATE_DB"), Phase.RUNNING),
    **dict.fromkeys(("SUSPENDED", "STOPPED"), Phase.SUSPENDED),
    **dict.fromkeys(("COMPLETING", "STAGE_OUT"), Phase.ENDING),
}
# InvalidAccount is not here: with no accounting, jobs that go on to run show it for a while.
_NEVER = re.compile(
    r"Partition(TimeLimit|NodeLimit|Config)|(Assoc|QOS)Max\w+Per(Job|Node)\w*|QOSMin\w+"
    r"|BadConstraints|DependencyNeverSatisfied|MaxMemPerLimit|(Account|QOS)NotAllowed"
)
_NO_TIME = ("", "N/A", "None", "Unknown")
_LAUNCH_ERROR = 4021  # in place of a wait status, where the job's log could not be opened


def parse_queue(text: str) -> list[Observation]:
    found: list[Observation] = []
    for *row, rest in split_rows(text, len(_QUEUE_FIELDS) - 1):
        id, state, status, nodes, restarts, preempted, reason = row
        # Both may hold the separator. The start of a path and the whole of a token still come out right.
        command, _, name = rest.rpartition("|")
        row += (command, name)
        if not (parts := _ID.fullmatch(id)):
            continue
        seen = _observation(name, parts, state, status, nodes, preempted not in _NO_TIME)
        if seen.phase is Phase.PENDING:
            if _NEVER.fullmatch(reason):
                seen = seen._replace(phase=Phase.NEVER)
            elif reason.startswith("ReqNodeNotAvail"):
                seen = seen._replace(phase=Phase.STARVED)
            elif "launch failed" in reason:
                seen = seen._replace(phase=Phase.STUCK)
        elif state == "COMPLETING" and reason == "TimeLimit":
            seen = seen._replace(cause=seen.cause or Reason.TIMEOUT)
        elif state == "FAILED" and reason == "BadConstraints" and not nodes:
            seen = seen._replace(cause=Reason.REJECTED, code=None, signal=None)
        if reason not in ("", "None") and seen.phase is not Phase.RUNNING:
            seen = seen._replace(text=f"{seen.text}, {reason}")
        record = dict(zip(_QUEUE_FIELDS, row, strict=True))
        found.append(seen._replace(restarts=number(restarts) or 0, record=record))
    return found


def parse_enclosing_end(text: str, restarts_at_start: str) -> Verdict | None:
    """Reads `reason|time of preemption|restarts`. A job that gets its TERM is merely COMPLETING."""
    ours = "the allocation that runjobs was started in"
    for reason, preempted, restarts in split_rows(text, 3):
        if reason == "NodeDown":
            return Verdict(Reason.NODE_FAIL, f"{ours} was ended because a node of it died")
        if reason == "TimeLimit":
            return Verdict(Reason.PREEMPTED, f"{ours} ran out of time")
        if preempted not in _NO_TIME:
            return Verdict(Reason.PREEMPTED, f"{ours} was preempted")
        if restarts != restarts_at_start:
            return Verdict(Reason.PREEMPTED, f"{ours} was put back in the queue")
    return None


def evenly_spaced(rows: Sequence[Observation]) -> dict[str, Observation]:
    """Gives, by job, the highest waiting element of each array whose last few are evenly spaced."""
    arrays: defaultdict[str, dict[int, Observation]] = defaultdict(dict)
    for row in rows:
        if row.element is not None and row.record["State"] == "PENDING":
            arrays[row.id.partition("_")[0]][row.element] = row
    found = {}
    for job, waiting in arrays.items():
        last = sorted(waiting)[-5:]
        gaps = {second - first for first, second in pairwise(last)}
        if len(last) == 5 and len(gaps) == 1 and gaps != {1}:
            found[job] = waiting[last[-1]]
    return found


def parse_history(text: str) -> dict[tuple[str, str], Observation]:
    """Gives, by name and id, the last of a job's runs."""
    found: dict[tuple[str, str], Observation] = {}
    # Elements that never ran share a row, which may still name some that have since got their own.
    shared: dict[tuple[str, str], Observation] = {}
    for row in split_rows(text, len(HISTORY_FIELDS)):
        ids, name, state, status, nodes = row[:5]
        if state in ("RESIZING", REVOKED):  # the same run goes on in another row
            continue
        for id in hostlist.expand(STEPPED.sub(_steps, re.sub(r"%[0-9]+", "", ids), count=1)):
            if not (parts := _ID.fullmatch(id)):
                continue
            seen = _observation(name, parts, state, status, "" if " " in nodes else nodes, False)
            if state == "CANCELLED":  # by nobody: the controller lost its state
                seen = seen._replace(cause=Reason.LOST)
            elif state == "FAILED" and status in ("0:0", f"{CLAIM_TAKEN - 128}:0"):
                seen = seen._replace(code=(seen.code or 0) + 128)  # sacct drops the top bit
            seen = seen._replace(record=dict(zip(HISTORY_FIELDS, row, strict=True)))
            if "[" in ids:
                shared[name, id] = seen
            else:
                earlier = found.get((name, id))
                found[name, id] = seen._replace(restarts=earlier.restarts + 1 if earlier else 0)
    return shared | found


def _steps(span: re.Match[str]) -> str:
    return ",".join(map(str, range(int(span[1]), int(span[2]) + 1, int(span[3]))))


def _observation(
    name: str, id: re.Match[str], state: str, status: str, nodes: str, preempted: bool
) -> Observation:
    base = state.partition(" ")[0]
    phase, cause = PHASES.get(base, Phase.UNKNOWN), _CAUSES.get(base)
    code, signal = _exit_status(status) if base in ("COMPLETED", "FAILED") else (None, None)
    if base == "FAILED" and code == 0:  # whatever failed it, that was not its exit code
        code = None
    if base == "FAILED" and signal == _LAUNCH_ERROR % 128:
        cause, signal = Reason.LAUNCH_FAILED, None
    elif preempted and cause is None:  # with a grace time, nothing else shows it
        cause, state = Reason.PREEMPTED, f"{state} after preemption"
    text = f"unknown state {state}" if phase is Phase.UNKNOWN else state
    if base == REVOKED:
        text = f"{REVOKED}, taken by another cluster of the federation"
    element = number(id[2] or "")
    return Observation(name, element, id[0], phase, text, hostlist.expand(nodes), cause, code, signal)


def _exit_status(text: str) -> tuple[int | None, int | None]:
    """Reads `code:signal` or, from squeue before 23.02, a raw wait status."""
    first, colon, second = text.partition(":")
    code, signal = number(first), number(second)
    if code is not None and not colon:
        code, signal = code >> 8, code & 127
    return (None, signal) if signal else (code, None)


def parse_node_events(text: str, source: str) -> list[NodeEvent]:
    events: dict[NodeEvent, None] = {}  # sinfo repeats a node for each of its partitions
    for node, start, end, state, user, reason in split_rows(text, 6):
        down = state.lower().startswith("down") or state.endswith("*")
        by = f"{source}, set by {user.partition('(')[0]}"
        events[NodeEvent(node, number(start), number(end), f"{state.lower()}, {reason}", by, down)] = None
    return list(events)


def parse_partitions(text: str) -> dict[str, Queue]:
    """A partition has a line for each kind of node: its job sizes, how many such nodes, and their GRES."""
    queues = {}
    nodes: dict[str, float] = {}
    gpus: dict[str, int] = {}
    for marked, state, limit, sizes, count, gres in split_rows(text, 6):
        name = marked.removesuffix("*")
        nodes[name] = nodes.get(name, 0) + node_range(count)[1]
        fewest, most = node_range(sizes)
        most = min(most, nodes[name])
        with suppress(ValueError):
            gpus[name] = max(gpus.get(name, 0), gpu_count(gres))
            queues[name] = Queue(
                name,
                marked.endswith("*"),
                state == "up",
                seconds(limit) or None,
                max_nodes=None if most == math.inf else int(most),
                min_nodes=fewest if fewest > 1 else None,
                gpus=gpus[name],
            )
    return queues


def node_range(text: str) -> tuple[int, float]:
    """Reads `4`, `1-8`, `1-infinite` or `1-2K`, which ends at 2048. What cannot be read sets no bound."""
    bounds = [re.fullmatch(r"([0-9]{1,9})(K?)", part) for part in text.split("-")]
    least, most = (each and int(each[1]) * (1024 if each[2] else 1) for each in (bounds[0], bounds[-1]))
    return least or 0, math.inf if most is None else most


def gpu_count(gres: str) -> int:
    """Reads a list such as `gpu:a100:4(S:0-1),gpu:t4:1,mps:200`."""
    items = (item.split(":") for item in re.sub(r"\([^)]*\)", "", gres).split(","))
    return sum(int(item[-1]) if item[-1].isdecimal() else 1 for item in items if item[0] == "gpu")


def seconds(text: str) -> int:
    """0 stands for no limit."""
    if text.lower() in ("infinite", "unlimited", "n/a", "-1"):
        return 0
    return read_time(text, "Slurm", "m m:s h:m:s d-h d-h:m d-h:m:s")
