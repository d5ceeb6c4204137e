"""OpenPBS and PBS Professional: `qsub`, `qselect`, `qstat`, `qdel` and `pbsnodes`.

Jobs are read from qstat's plain text. Its JSON is not valid on older releases, and on newer ones
silently holds only the first of several jobs. Where the server keeps no history, the only final
word is what the node wrote in the job's log.
"""

import json
import math
import re
import shlex
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress

from executors.model.jobs import ExecutorSpec, Request
from executors.model.states import Reason
from executors.model.submissions import (
    CLAIM_TAKEN,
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
from executors.schedulers.base import BatchExecutor, no_answer, said
from executors.schedulers.directives import sort_options, split_option
from executors.transport.base import Completed, Transport

_ID = re.compile(r"[0-9]{1,20}(\[([0-9]{0,9})\])?\.[A-Za-z0-9][\w.@:-]*")
_NO_HISTORY = "not configured to maintain job history"
_OVER = re.compile(r"Unknown Job Id|Job has finished|Request invalid for (finished|state)")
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
# Not the variables or the submit's arguments, which may hold secrets.
_RECORDED = re.compile(
    r"Job_Name|job_state|substate|queue|Exit_status|comment|exec_host|run_count|Hold_Types|[qs]time|obittime"
    r"|resources_used\.\w+|Resource_List\.(select|place|walltime)"
)
_FULL = re.compile(r"Maximum number of jobs|would exceed|Queue is not enabled")
_CUT = re.compile(r"Error \((?!15002)|[Pp]rotocol|End of [Ff]ile|timed? ?out|[Cc]onnection|[Ss]ystem error")

_KEYS = {"-q": "queue", "-A": "account"}
_OURS = ("-N", "-o", "-e", "-j", "-k", "-r", "-R")
# Each would make a job that we do not know, or keep qsub from returning.
_UNUSABLE = ("-J", "-I", "-X", "-z", "-u", "--")


class PbsExecutor(BatchExecutor):
    clients = ("qstat", "qdel", "qselect")
    telltales = ("qselect", "pbsnodes")
    abilities = Abilities(
        understands=frozenset(Request._fields) - {"exclude_nodes", "qos"},
        id_text="$PBS_JOBID",
        # Without their domains, as the server names them.
        nodes_text="""$(rj_nodes_in "${PBS_NODEFILE-}" | sed 's/[.][A-Za-z][^,]*//g')""",
        array_size=1000,
        element_text="$PBS_ARRAY_INDEX",
        origin_variable="PBS_O_WORKDIR",
    )

    def __init__(self, spec: ExecutorSpec, transport: Transport) -> None:
        super().__init__(spec, transport)
        self._history = True  # until the server says otherwise
        self._names: dict[str, str] = {}  # of the user's live jobs, so that strangers are looked at once

    def submit_command(self, submission: Submission) -> list[str]:
        last = submission.elements - 1
        return [
            *self.launcher("qsub"),
            "-f",  # leaves no process behind
            *("-m", "n"),
            *request_options(submission.request),
            *submission.request.options,
            *("-N", submission.token, "-j", "oe", "-k", "doe"),
            *("-o", _log(submission.folder, "^array_index^" if last else None)),
            # PBS insists that an array may be rerun. The claim keeps a second run from doing anything.
            *(("-r", "y", "-J", f"0-{last}") if last else ("-r", "n")),
            submission.script,
        ]

    def cancel_command(self, ids: Sequence[str]) -> list[str]:
        return [self.client("qdel"), *ids]

    @classmethod
    def check_options(cls, options: Sequence[str]) -> None:
        for word in options:
            if (flag := split_option(word)[0]) in _UNUSABLE:
                raise ValueError(f"{flag} cannot be used with runjobs")
            if re.search(r"(^|^-W|,)block=[Tt1Yy]", word):
                raise ValueError("-W block cannot be used with runjobs")

    def submitted(self, submission: Submission, reply: Completed) -> Outcome:
        found = _ids(reply.stdout)
        if found and reply.code == 0 and ("[]" in found[-1]) == (submission.elements > 1):
            return Accepted(tuple(found[-1].replace("[]", f"[{n}]") for n in range(submission.elements)))
        stderr = re.sub(r"(?s)\nusage: qsub .*", "", reply.stderr)
        text = said(reply._replace(stderr=stderr))
        if not found and "cannot connect to server" in stderr:
            return Unavailable(text)
        if found or reply.code == 0 or "qsub" not in stderr or _CUT.search(stderr):
            return Unclear(text)
        return QueueFull(text) if _FULL.search(stderr) else Refused(text)

    async def poll(self, tickets: Sequence[Ticket]) -> list[Observation]:
        wanted = {(ticket.token, ticket.element) for ticket in tickets}
        tokens = {ticket.token for ticket in tickets}
        unsure = {ticket.token for ticket in tickets if not ticket.id}
        known = [ticket.id for ticket in tickets if ticket.id]
        covered = {_whole(ticket.id) for ticket in tickets if ticket.id and ticket.token not in unsure}
        live = await self._select()
        ids = [
            id for id in live if id not in covered and (id not in self._names or self._names[id] in tokens)
        ]
        for token in unsure if self._history else ():
            ids += await self._select("-x", "-N", token)
        # Each subjob by its own id: listed with its array, one that was requeued looks as if it never ran.
        rows = await self._status([*ids, *known])
        names = self._names | {_whole(row.id): row.token for row in rows}
        self._names = {id: names[id] for id in live if id in names}
        # Without history every subjob loses its record as it ends, not only one that was deleted.
        return [
            row
            for row in rows
            if (row.token, row.element) in wanted and (self._history or not row.if_unstarted)
        ]

    async def gather(self, tickets: Sequence[Ticket]) -> list[Observation]:
        paths = [_log(ticket.folder, ticket.element) for ticket in tickets]
        logs = await self.transport.collect(paths)
        return [
            parse_log(ticket, logs.get(path, b"").decode(errors="replace"))
            for ticket, path in zip(tickets, paths, strict=True)
        ]

    async def cancel(self, tickets: Sequence[Ticket]) -> None:
        sizes = {ticket.id: ticket.elements for ticket in tickets if ticket.id}
        counts = Counter(map(_whole, sizes))
        ids = {_whole(id) if counts[_whole(id)] == size > 1 else id: None for id, size in sizes.items()}
        if ids and (reply := await self.call(self.cancel_command(list(ids)))).code:
            lines = reply.stderr.strip().splitlines()
            if not (lines and all(map(_OVER.search, lines))):
                raise no_answer("qdel", reply)

    async def find(self, prefix: str) -> list[Ticket]:
        rows = await self._status(await self._select())
        live = (row for row in rows if row.token.startswith(prefix) and row.phase is not Phase.ENDED)
        return [Ticket(row.token, row.element, row.id, "") for row in live]

    async def survey(self) -> Survey:
        return parse_survey(await self.ask("qstat", "-B", "-f"), await self.ask("qstat", "-Q", "-f"))

    async def node_events(self, nodes: Collection[str], since: float | None = None) -> list[NodeEvent]:
        """PBS keeps no past, but a comment may have outlasted the trouble that it describes."""
        if not nodes:
            return []
        # Only the JSON gives times that do not depend on the time zone.
        found = parse_nodes_json(await self.ask("pbsnodes", "-F", "json", *sorted(nodes)))
        if found is None:
            found = _blocks((await self.call([self.client("pbsnodes"), *sorted(nodes)])).stdout, "")
        events = (_node_event(name, fields, since is not None) for name, fields in found.items())
        return [event for event in events if event]

    @classmethod
    def directives(cls, script: str) -> dict[str, str | list[str]]:
        words: list[str] = []
        for line in map(str.strip, script.splitlines()):
            if line and not line.startswith(("#", ":")):
                break
            if re.match(r"#PBS\s", line):
                words += shlex.split(line.removeprefix("#PBS"), comments=True)
        keys = sort_options(words, _KEYS, _OURS, _UNUSABLE)
        resources, raw = _take_resources(keys.pop("options", []))
        cls.check_options(raw)
        if any(re.search(r"(^|^-W|,)depend=", word) for word in raw):
            raise ValueError("-W depend cannot be used with runjobs")
        if "walltime" in resources:
            keys["time"] = f"{seconds(resources.pop('walltime'))}s"
        keys |= _take_size(resources)
        raw += (word for name, value in resources.items() for word in ("-l", f"{name}={value}"))
        return keys | ({"options": raw} if raw else {})

    async def _select(self, *arguments: str) -> list[str]:
        """Where there is no history, `-x` selects nothing at all."""
        return _ids(await self.ask("qselect", "-u", (await self.transport.host()).user, *arguments))

    async def _status(self, ids: Sequence[str]) -> list[Observation]:
        if not ids:
            return []
        # Without -E, qstat connects and authenticates once for each id.
        command = [self.client("qstat"), "-E", "-f", "-w", "-t", *["-x"] * self._history, *dict.fromkeys(ids)]
        reply = await self.call(command)
        if "-x" in command and _NO_HISTORY in reply.stderr:
            self._history = False
            return await self._status(ids)
        return parse_status(reply)


def _log(folder: str, element: int | str | None) -> str:
    return f"{folder}/pbs.log" if element is None else f"{folder}/pbs-{element}.log"


def _ids(text: str) -> list[str]:
    return [line for line in map(str.strip, text.splitlines()) if _ID.fullmatch(line)]


def _whole(id: str) -> str:
    """The array that a subjob belongs to; any other job is itself."""
    return re.sub(r"\[[0-9]+\]", "[]", id)


def _number(text: str) -> int | None:
    return int(text) if re.fullmatch(r"-?[0-9]{1,12}", text) else None


def request_options(request: Request) -> list[str]:
    """A chunk is a node's share; or one task, where the request says nothing about nodes."""
    tasks = request.task_count
    by_node = request.nodes or request.tasks_per_node or request.gpus or request.memory
    chunks = request.nodes or math.ceil(tasks / (request.tasks_per_node or tasks)) if by_node else tasks
    each = request.tasks_per_node or math.ceil(tasks / chunks)
    cpus = request.cpus_per_task or 1
    amounts = {
        "ncpus": (each > 1 or request.cpus_per_task) and each * cpus,
        "mpiprocs": each > 1 and each,
        "ompthreads": each > 1 and cpus,  # or each task would get OMP_NUM_THREADS for the whole chunk
        "mem": request.memory and f"{request.memory}mb",
        "ngpus": request.gpus,
    }
    place = ["scatter" if by_node else "free"] * (chunks > 1) + ["exclhost"] * request.exclusive
    limit = math.ceil(request.time or 0)
    values = [
        ("-l", f"select={chunks}" + "".join(f":{name}={value}" for name, value in amounts.items() if value)),
        ("-l", place and f"place={':'.join(place)}"),
        ("-l", limit and f"walltime={limit // 3600:02}:{limit // 60 % 60:02}:{limit % 60:02}"),
        ("-q", request.queue),
        ("-A", request.account),
    ]
    return [word for flag, value in values if value for word in (flag, str(value))]


def _blocks(text: str, heading: str) -> dict[str, dict[str, str]]:
    """Attributes by the name in their heading. A long line may go on after a tab."""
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
    blocks = _blocks(reply.stdout, "Job Id:")
    errors = re.findall(r"^qstat: .*", reply.stderr, re.M)
    whole = all("Job_Name" in fields and "job_state" in fields for fields in blocks.values())
    if not (reply.code in (0, 35, 153) and (blocks or errors) and whole and all(map(_OVER.search, errors))):
        raise no_answer("qstat", reply._replace(stdout=""))
    ids = filter(None, map(_ID.fullmatch, blocks))
    return [_observation(id, blocks[id[0]]) for id in ids if id[1] != "[]"]


def _observation(id: re.Match[str], fields: Mapping[str, str]) -> Observation:
    state, comment = fields.get("job_state", ""), fields.get("comment", "")
    phase, text = _PHASES.get(state, Phase.UNKNOWN), _STATES.get(state, f"unknown state {state}")
    seen = Observation(fields.get("Job_Name", ""), _number(id[2] or ""), id[0], phase, text)
    # A subjob with no record of its own shows its array's attributes, the exit status among them.
    own = seen.element is None or "array_index" in fields
    if phase is Phase.ENDED and not own:
        return seen._replace(text="it was taken out of its array", cause=Reason.EXTERNAL, if_unstarted=True)
    hosts = (part.partition("/")[0] for part in fields.get("exec_host", "").split("+") if part)
    record = {name: value for name, value in fields.items() if own and _RECORDED.fullmatch(name)}
    seen = seen._replace(nodes=tuple(dict.fromkeys(hosts)), record=record)
    status, runs = _number(record.get("Exit_status", "")), _number(record.get("run_count", "")) or 0
    if phase is Phase.ENDED:
        return _ended(seen, status, runs, fields.get("substate") == _DELETED, comment)
    if phase is not Phase.PENDING:
        # A deleted job may be listed as running for the queue's whole `kill_delay`.
        if deleted := re.search(r"\) and (terminated by (Scheduler@)?.*)", comment):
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
    how = re.sub(r"^Job run at .*\)( and |$)", "", comment) or "ended"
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
        return seen._replace(cause=_CAUSES.get(status, Reason.LOST))
    if status > 256:
        return seen._replace(signal=status % 128)
    # The script is a child of the user's shell, which turns its death by signal n into 128+n.
    restarts = max(runs - 1, 0) if status == CLAIM_TAKEN else 0
    return seen._replace(code=status, bare_code=128 < status <= 192, restarts=restarts)


def parse_log(ticket: Ticket, text: str) -> Observation:
    """The word on a job that the server has forgotten: a node that enforces a limit says so in the log."""
    seen = Observation(ticket.token, ticket.element, ticket.id or "", Phase.FORGOTTEN, "forgotten")
    if found := _KILLED.search(text):
        cause = _LIMITS.get(found[2], Reason.EXTERNAL)
        return seen._replace(phase=Phase.ENDED, text=found[1][:200], cause=cause)
    return seen


def parse_nodes_json(text: str) -> dict[str, dict[str, str]] | None:
    """None if it is not valid: older releases do not escape the quotes in a comment."""
    try:
        nodes = json.loads(text, strict=False)["nodes"]
        return {name: {key: str(value) for key, value in node.items()} for name, node in nodes.items()}
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return None


def _node_event(name: str, fields: Mapping[str, str], with_past: bool) -> NodeEvent | None:
    state, comment = fields.get("state", ""), fields.get("comment", "")
    down = bool(re.search(r"down|stale|state-unknown|unresolvable", state))
    if down or re.search(r"offline|maintenance", state):
        start = _number(fields.get("last_state_change_time", ""))
        return NodeEvent(name, start, None, f"{state}, {comment}" if comment else state, "pbsnodes", down)
    if comment and with_past:
        return NodeEvent(name, None, None, f"in service, with the undated comment: {comment}", "pbsnodes")
    return None


def parse_survey(server_text: str, queues_text: str) -> Survey:
    server = next(iter(_blocks(server_text, "Server:").values()), {})
    queues: list[Queue] = []
    for name, fields in _blocks(queues_text, "Queue:").items():
        limit = None
        with suppress(ValueError):
            limit = seconds(fields.get("resources_max.walltime", ""))
        is_open = fields.get("enabled") == fields.get("started") == "True"
        queues.append(Queue(name, name == server.get("default_queue"), is_open, limit))
    version = server.get("pbs_version", "of unknown version")
    return Survey(f"PBS {version}", tuple(queues), server.get("job_history_enable") == "True")


def seconds(text: str) -> int:
    """[[HH:]MM:]SS, perhaps with a fraction."""
    if not (found := re.fullmatch(r"([0-9]{1,9}(?::[0-9]{1,9}){0,2})(?:\.[0-9]*)?", text)):
        raise ValueError(f"{text!r} is not a time that PBS accepts")
    return sum(
        int(part) * unit for part, unit in zip(reversed(found[1].split(":")), (1, 60, 3600), strict=False)
    )


def _take_resources(words: Sequence[str]) -> tuple[dict[str, str], list[str]]:
    """What the `-l` options ask for, and the other words."""
    resources: dict[str, str] = {}
    others: list[str] = []
    rest = iter(words)
    for word in rest:
        flag, value = split_option(word)
        if flag != "-l":
            others.append(word)
            continue
        # A comma may also be part of a value: `filesystems=home,eagle`.
        for item in re.split(r",(?=\s*[\w-]+=)", value or next(rest, "")):
            name, equals, amount = item.strip().partition("=")
            if not equals:
                raise ValueError(f"-l {item} has no value")
            resources[name] = amount
    return resources, others


def _take_size(resources: dict[str, str]) -> dict[str, str]:
    """Takes the job's size out of `resources` and gives it as keys, if they can say the same."""
    if "select" not in resources:
        _modernise(resources)
    count, *parts = resources.get("select", "").split(":")
    amounts = {name: value for name, _, value in (part.partition("=") for part in parts)}
    memory = amounts.pop("mem", "")
    numbers = {name: _number(value) or 0 for name, value in {"": count, **amounts}.items()}
    if min(numbers.values()) < 1 or numbers.keys() - {"", "ncpus", "mpiprocs", "ngpus"}:
        return {}
    size = re.fullmatch(r"([0-9]{1,9})([mgt])b?", memory.lower())
    each = numbers.get("mpiprocs", 1)
    cpus, spare = divmod(numbers.get("ncpus", 1), each)
    if spare or (memory and not size) or "+" in resources["select"]:
        return {}
    del resources["select"]
    # `nodes` alone would scatter the chunks, so any other placement stays an option.
    place = set(resources.setdefault("place", "free").split(":"))
    if place <= {"scatter", "free", "exclhost"} and (count == "1" or "scatter" in place):
        del resources["place"]
    keys = {
        "nodes": count,
        "tasks_per_node": each > 1 and each,
        "cpus_per_task": "ncpus" in numbers and cpus,
        "gpus": numbers.get("ngpus"),
        "memory": size and size[1] + size[2].upper(),
        "exclusive": "exclhost" in place and "true",
    }
    return {key: str(value) for key, value in keys.items() if value}


def _modernise(resources: dict[str, str]) -> None:
    """Rewrites `nodes=2:ppn=4`, `ncpus` and `mem`, which qsub refuses beside our `select`, as one."""
    old = {name: resources.pop(name) for name in ("nodes", "ncpus", "mem", "ngpus") if name in resources}
    if not old:
        return
    nodes = re.fullmatch(r"([0-9]{1,9})(?::ppn=([0-9]{1,9}))?", old.pop("nodes", "1"))
    if not nodes or (old and nodes[1] != "1"):
        raise ValueError("this form of -l nodes cannot be used with runjobs; write it as -l select")
    amounts = ({"ncpus": nodes[2], "mpiprocs": nodes[2]} if nodes[2] else {}) | old
    resources["select"] = nodes[1] + "".join(f":{name}={value}" for name, value in amounts.items())
    resources.setdefault("place", "scatter")
