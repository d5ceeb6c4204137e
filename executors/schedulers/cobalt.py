"""Cobalt: `qsub`, `qstat` and `qdel`.

`qstat` lists only live jobs, and no exit code. The final word is a line of the job's cobaltlog,
which one thread writes for all users at a line a second, so it can come long after the job has gone.
"""

import math
import re
from collections.abc import Collection, Sequence

from executors.model import hostlist
from executors.model.states import Reason
from executors.model.submissions import (
    Abilities,
    Accepted,
    NodeEvent,
    Observation,
    Outcome,
    Phase,
    Queue,
    QueueFull,
    Refused,
    Submission,
    Survey,
    Ticket,
    Unavailable,
    Unclear,
)
from executors.model.words import one_line
from executors.schedulers.base import BatchExecutor, no_answer, said
from executors.schedulers.directives import sort_options, split_option
from executors.transport.base import Completed

LEAST_MINUTES = 5
DEFAULT_MINUTES = 60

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
_FULL = re.compile(r"limit of \d+ jobs .* has been reached|queue is (draining|stopped)")
_AWAY = re.compile(r"component error|Proxy\.py\s+:L#")
_CUT = re.compile(r"Traceback|timed? ?out|[Cc]onnection")
_KEYS = {
    flag: key
    for key, flags in {
        "nodes": "-n --nodecount",
        "tasks": "--proccount",
        "queue": "-q --queue",
        "account": "-A --project",
        "time": "-t --time",
        "cwd": "--cwd",
    }.items()
    for flag in flags.split()
}
_OURS = ("--jobname", "-O", "--outputprefix", "-o", "--output", "-e", "--error", "--debuglog", "--mode")
_UNUSABLE = ("-I", "--interactive")


class CobaltExecutor(BatchExecutor):
    clients = ("qstat", "qdel")
    telltales = ("qsub", "nodelist")
    abilities = Abilities(
        understands=frozenset({"nodes", "tasks", "tasks_per_node", "queue", "account", "options"}),
        id_text="$COBALT_JOBID",
        # The node file is a site's to write.
        nodes_text='$(rj_nodes_in "${COBALT_NODEFILE-}" | grep . || echo "${COBALT_PARTNAME-}")',
        word_lag=1,
    )

    def submit_command(self, submission: Submission) -> list[str]:
        request = submission.request
        minutes = max(math.ceil(request.time / 60), LEAST_MINUTES) if request.time else DEFAULT_MINUTES
        nodes = request.nodes or math.ceil(
            request.task_count / (request.tasks_per_node or request.task_count)
        )
        values = {
            "-n": nodes,
            "-t": minutes,
            "--proccount": (request.tasks or request.tasks_per_node) and request.task_count,
            "-q": request.queue,
            "-A": request.account,
        }
        return [
            *self.launcher("qsub"),
            *(word for flag, value in values.items() if value for word in (flag, str(value))),
            *request.options,
            *("--mode", "script", "--jobname", submission.token, "--cwd", submission.folder),
            *("-O", f"{submission.folder}/$jobid", "--debuglog", _log(submission.folder, "$jobid")),
            submission.script,
        ]

    def cancel_command(self, ids: Sequence[str]) -> list[str]:
        return [self.client("qdel"), *ids]

    @classmethod
    def check_options(cls, options: Sequence[str]) -> None:
        for word in options:
            if (flag := split_option(word)[0]) in _UNUSABLE:
                raise ValueError(f"{flag} cannot be used with runjobs")
            # In a variable, the first would crash qstat, and the second could forge a line of the log.
            if not word.isascii() or "\n" in word:
                raise ValueError(f"Cobalt cannot take {word!r} as an option; set such a value with `env`")

    def submitted(self, submission: Submission, reply: Completed) -> Outcome:
        # A site's message may follow the id, and a launcher's may come before it.
        alone = re.findall(r"^([0-9]+) *$", reply.stdout, re.M)
        found = alone or re.findall(r"^([0-9]+)(?!\S)", reply.stdout, re.M)
        if found and reply.code == 0:
            return Accepted((found[0],))
        stderr = re.sub(r"No handlers could be found.*\n?|(?s:\AUsage:.*?(?=qsub: error))", "", reply.stderr)
        text = said(reply._replace(stderr=stderr))
        if reply.code == 1 and re.search(r"^Filter \S+ failed$", stderr, re.M):
            return Refused(text)
        if "Fault" not in stderr and _AWAY.search(stderr) and "Traceback" not in stderr:
            return Unavailable(text) if "connect to" in stderr or "Proxy.py" in stderr else Unclear(text)
        if found or reply.code not in (1, 2) or not stderr.strip() or _CUT.search(stderr):
            return Unclear(text)
        return QueueFull(text) if _FULL.search(stderr) else Refused(text)

    async def poll(self, tickets: Sequence[Ticket]) -> list[Observation]:
        tokens = {ticket.token for ticket in tickets}
        rows = await self._queue([ticket.id for ticket in tickets if ticket.id])
        return [row for row in rows if row.token in tokens]

    async def gather(self, tickets: Sequence[Ticket]) -> list[Observation]:
        paths = {_log(ticket.folder, ticket.id): ticket for ticket in tickets if ticket.id}
        logs = await self.transport.collect(list(paths))
        words = (parse_log(paths[path], data.decode(errors="replace")) for path, data in logs.items())
        return [word for word in words if word]

    async def cancel(self, tickets: Sequence[Ticket]) -> None:
        ids = [ticket.id for ticket in tickets if ticket.id]
        if ids and (reply := await self.call(self.cancel_command(ids))).code:
            raise no_answer("qdel", reply)

    async def find(self, prefix: str) -> list[Ticket]:
        return [
            Ticket(row.token, None, row.id, "")
            for row in await self._queue([])
            if row.token.startswith(prefix)
        ]

    async def survey(self) -> Survey:
        queues = parse_queues(await self.ask("qstat", "-Q"))
        version = await self.call([self.client("qstat"), "--version"])
        return Survey(one_line(version.stdout) or "Cobalt, version not given", queues)

    async def node_events(self, nodes: Collection[str], since: float | None = None) -> list[NodeEvent]:
        """Marking a node as down does nothing to its jobs, so it explains a failure but excuses none."""
        rows = (line.split() for line in (await self.ask("nodelist")).splitlines())
        return [
            NodeEvent(row[0], None, None, "marked down", "nodelist")
            for row in rows
            if "down" in row[2:3] and row[0] in nodes
        ]

    @classmethod
    def directives(cls, script: str) -> dict[str, str | list[str]]:
        words: list[str] = []
        for line in script.splitlines()[1:]:
            if not line.startswith("#COBALT"):
                break
            words += line.split()[1:]
        keys = sort_options(words, _KEYS, _OURS, ("--dependencies", *_UNUSABLE))
        cls.check_options(list(keys.get("options", ())))
        if "time" in keys and (limit := seconds(str(keys.pop("time")))):
            keys["time"] = f"{limit}s"
        return keys

    async def _queue(self, ids: Sequence[str]) -> list[Observation]:
        command = [self.client("qstat"), "-l", "--header", "JobID:State:Location:JobName"]
        reply = await self.call([*command, "-u", (await self.transport.host()).user])
        if reply.code and ids and "Traceback" in reply.stderr:
            # Any job of the user's with text that is not ASCII crashes a qstat that lists it.
            reply = await self.call([*command, *ids])
            if reply == (1, "", ""):  # all have left
                return []
        if reply.code:
            raise no_answer("qstat", reply)
        return parse_queue(reply.stdout)


def _log(folder: str, id: str | None) -> str:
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
    """The final word, if the log has it yet. Only for a job that has left the queue."""
    lines = _STAMPED.findall(text)
    launched = any(line.startswith(("Command: ", "Info: stdout sent to")) for line in lines)
    lines = lines[max((n + 1 for n, line in enumerate(lines) if _AFTER_USER_TEXT.match(line)), default=0) :]

    def word(line: str, cause: Reason | None, code: int | None = None) -> Observation:
        record = {"JobID": ticket.id or "", "cobaltlog": _log(ticket.folder, ticket.id), "result": line}
        brief = line.removeprefix("Info: ").partition("; initiating")[0]
        return Observation(
            ticket.token,
            None,
            ticket.id or "",
            Phase.ENDED,
            brief,
            (),
            cause,
            code,
            bare_code=True,
            record=record,
        )

    for each in lines:  # the first cause stands
        for pattern, cause in _CAUSES.items():
            if re.match(pattern, each):
                return word(each, cause)
    if found := next(filter(None, map(_EXIT.fullmatch, reversed(lines))), None):
        if found[1] in _MADE_UP or not (found[1].isascii() and found[1].isdigit()):
            return word(found[0], Reason.LOST)
        if found[1] == "255" and not launched:
            return word(found[0], Reason.LAUNCH_FAILED)
        return word(found[0], None, int(found[1]))
    # A failed prologue is never named: the job's nodes are given back before it was launched.
    if not launched and (line := next((each for each in lines if "resources released" in each), None)):
        return word(line, Reason.LAUNCH_FAILED)._replace(
            text="its nodes were released before launch: a prologue failed"
        )
    return None


def parse_queues(text: str) -> tuple[Queue, ...]:
    header, *rows = [line.split() for line in text.splitlines()] or [[]]
    queues: list[Queue] = []
    for fields in (dict(zip(header, row, strict=True)) for row in rows if len(row) == len(header) > 1):
        name, limit = fields.get("Name", ""), fields.get("MaxTime", "")
        most = seconds(limit) if re.fullmatch(_TIME, limit) else None
        queues.append(Queue(name, name == "default", fields.get("State") == "running", most or None))
    return tuple(queues)


_TIME = r"[0-9]{1,9}(:[0-9]{1,9}){0,3}"


def seconds(text: str) -> int:
    """Minutes, HH:MM, HH:MM:SS or DD:HH:MM:SS; 0 for the queue's longest."""
    if not re.fullmatch(_TIME, text):
        raise ValueError(f"{text!r} is not a time that Cobalt accepts")
    parts = [int(part) for part in text.split(":")]
    units = ((60,), (3600, 60), (3600, 60, 1), (86400, 3600, 60, 1))[len(parts) - 1]
    return sum(part * unit for part, unit in zip(parts, units, strict=True))
