"""Reads what the clients of Cobalt print. Pure."""

import re

from executors.model import hostlist
from executors.model.states import Reason
from executors.model.submissions import NodeState, Observation, Phase, Queue, Ticket
from executors.schedulers.text import number, read_time

_PHASES = {
    **dict.fromkeys(
        ("queued", "starting", "maxrun_hold", "dep_hold", "user_hold", "admin_hold"), Phase.PENDING
    ),
    "dep_fail": Phase.NEVER,
    "running": Phase.RUNNING,
    "preempting": Phase.RUNNING,
    "preempted": Phase.SUSPENDED,
    "killing": Phase.ENDING,
    "exiting": Phase.ENDING,
}
_STAMPED = re.compile(r"^\w{3} \w{3} [ \d]\d \d\d:\d\d:\d\d \d{4} [+-]\d{4} \([^)\n]*\) (.*)$", re.M)
# Arguments and variables are copied into the log as they are, but always ahead of one of these.
_AFTER_USER_TEXT = re.compile(r"submitted with cwd set to:|Info: std(in|out|err) (received from|sent to)")
_EXIT = re.compile(r"Info: task completed normally with an exit code of (\w{1,12}); initiating job cleanup.*")
_MADE_UP = ("None", "1234567", "256")
_CAUSES = {
    r"Info: maximum execution time exceeded": Reason.TIMEOUT,
    r"Info: (user|forced) delete requested": Reason.EXTERNAL,
    r"ERROR: (execution failure|forker's pre-exec methods failed)": Reason.LAUNCH_FAILED,
    r".*(Unable to boot block|Boot terminated on|internal reservation on .* expired)": Reason.LAUNCH_FAILED,
}


def log_path(folder: str, id: str | None) -> str:
    return f"{folder}/{id}.cobaltlog"


def parse_queue(text: str) -> list[Observation]:
    records: list[dict[str, str]] = []
    for line in text.splitlines():
        key, colon, value = line.partition(":")
        if colon and key == "JobID":
            records.append({})
        if colon and records:
            records[-1].setdefault(key.strip(), value.strip())
    return [_observation(record) for record in records if record["JobID"].isdigit() and "JobName" in record]


def _observation(record: dict[str, str]) -> Observation:
    state, location = record.get("State", ""), record.get("Location", "None")
    phase = _PHASES.get(state, Phase.UNKNOWN)
    text = f"unknown state {state}" if phase is Phase.UNKNOWN else state
    nodes = () if location == "None" else hostlist.expand(location)
    return Observation(record["JobName"], None, record["JobID"], phase, text, nodes, record=record)


def parse_log(ticket: Ticket, text: str) -> Observation | None:
    """Gives the final status, if the log has it yet. The job must have left the queue."""
    lines = _STAMPED.findall(text)
    launched = any(line.startswith(("Command: ", "Info: stdout sent to")) for line in lines)
    lines = lines[max((n + 1 for n, line in enumerate(lines) if _AFTER_USER_TEXT.match(line)), default=0) :]

    def status(line: str, cause: Reason | None, code: int | None = None) -> Observation:
        record = {"JobID": ticket.id or "", "cobaltlog": log_path(ticket.folder, ticket.id), "result": line}
        brief = line.removeprefix("Info: ").partition("; initiating")[0]
        ended = Observation(ticket.token, None, ticket.id or "", Phase.ENDED, brief, record=record)
        return ended._replace(cause=cause, code=code, bare_code=True)

    for each in lines:  # the first cause stands
        for pattern, cause in _CAUSES.items():
            if re.match(pattern, each):
                return status(each, cause)
    if found := next(filter(None, map(_EXIT.fullmatch, reversed(lines))), None):
        if found[1] in _MADE_UP or not (found[1].isascii() and found[1].isdigit()):
            return status(found[0], Reason.LOST)
        # A launch that fails gives 255 too. Only the start record tells it from the job's own exit code.
        return status(found[0], None, int(found[1]))
    # A failed prologue is never named: the job's nodes are given back before it was launched.
    # Root's jobs have no launch lines at all, so this holds only if there is no start record.
    if not launched and (line := next((each for each in lines if "resources released" in each), None)):
        return status(line, Reason.LAUNCH_FAILED)._replace(
            text="its nodes were released before launch: a prologue failed", if_unstarted=True
        )
    return None


def parse_queues(text: str) -> tuple[Queue, ...]:
    header, *rows = [line.split() for line in text.splitlines()] or [[]]
    queues: list[Queue] = []
    for fields in (dict(zip(header, row, strict=True)) for row in rows if len(row) == len(header) > 1):
        name = fields.get("Name", "")
        most, least = (_time_limit(fields.get(column, "")) for column in ("MaxTime", "MinTime"))
        counts = (number(fields.get(column, "")) for column in ("MaxUserNodes", "TotalNodes"))
        nodes = min((count for count in counts if count is not None), default=None)
        queues.append(Queue(name, name == "default", fields.get("State") == "running", most, least, nodes))
    return tuple(queues)


def parse_nodes(nodelist: str, queue: str) -> list[NodeState]:
    """Gives a queue's nodes, up or down. A queue that no node names may get any by a reservation."""
    rows = [row for line in nodelist.splitlines()[2:] if len(row := line.split()) >= 3]
    own = [row for row in rows if queue in row[1].split(":")] or rows
    return [NodeState(name, "down" * (state == "down"), state == "idle") for name, _, state, *_ in own]


def _time_limit(text: str) -> int | None:
    return seconds(text) or None if re.fullmatch(r"[0-9]{1,9}(:[0-9]{1,9}){0,3}", text) else None


def seconds(text: str) -> int:
    """A time of 0 stands for the queue's longest."""
    return read_time(text, "Cobalt", "m h:m h:m:s d:h:m:s")
