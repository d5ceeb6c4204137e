"""Slurm: `sbatch`, `squeue`, `scancel`, and `sacct` where there is accounting.

`squeue` keeps a finished job for a few minutes, so it gives nearly every final word. Accounting is
asked only about jobs that it has forgotten; without accounting, Slurm's lines in the job's log are.
"""

import math
import re
import shlex
import time
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from itertools import pairwise
from types import MappingProxyType

from executors.model import hostlist
from executors.model.errors import Unreachable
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
from executors.transport.base import NOT_FOUND, Completed, Transport

_QUEUE_FIELDS = (
    "JobArrayID",
    "State",
    "exit_code",
    "NodeList",
    "RestartCnt",
    "PreemptTime",
    "Reason",
    "Name",
)
_HISTORY_FIELDS = ("JobID", "JobName", "State", "ExitCode", "NodeList", "Start", "End")
_ID = re.compile(r"([0-9]{1,12})(?:_([0-9]{1,9}))?")
# How Slurm writes more than ten evenly spaced elements of an array: first, last and step.
_STEPPED = re.compile(r"([0-9]{1,5})-([0-9]{1,5}):([1-9][0-9]{0,4})")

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
    "REVOKED": Reason.LOST,
}
_QUEUED = "PENDING CONFIGURING POWER_UP_NODE EXPEDITING REQUEUED REQUEUE_FED REQUEUE_HOLD RESV_DEL_HOLD"
_PHASES = {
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
_LAUNCH_ERROR = 4021  # in place of a wait status, where the job's log could not be opened
_LOGGED = {
    r"Error running slurm prolog|[Pp]rolog (failed|error)": Reason.LAUNCH_FAILED,
    r"oom[-_]kill event|[Ee]xceeded (job )?memory limit": Reason.OUT_OF_MEMORY,
    r"CANCELLED AT \S+ DUE TO TIME LIMIT": Reason.TIMEOUT,
    r"CANCELLED AT \S+ DUE TO PREEMPTION": Reason.PREEMPTED,
    r"CANCELLED AT \S+ DUE TO (NODE FAILURE|JOB REQUEUE)": Reason.NODE_FAIL,
    r"JOB \S+ ON \S+ CANCELLED AT": Reason.EXTERNAL,
}
_FULL = re.compile(r"(Max|Grp)Submit|Resource temporarily unavailable|temporarily unable to accept")
_AWAY = re.compile(
    r"connect failure|standby mode|[Aa]uthentication|Munge|I/O error writing|submissions disabled"
)
_CUT = re.compile(
    r"timed? ?out|Zero Bytes|Connection|Communication|Unable to contact|Unexpected message", re.I
)

_KEYS = {
    flag: key
    for key, flags in {
        "nodes": "-N --nodes",
        "tasks": "-n --ntasks",
        "tasks_per_node": "--ntasks-per-node",
        "cpus_per_task": "-c --cpus-per-task",
        "gpus": "--gpus-per-node",
        "memory": "--mem",
        "exclude_nodes": "-x --exclude",
        "queue": "-p --partition",
        "qos": "-q --qos",
        "account": "-A --account",
        "time": "-t --time",
    }.items()
    for flag in flags.split()
}
_OURS = ("-J", "--job-name", "-o", "--output", "-e", "--error", "--open-mode")
# Each would make a job that we do not know, or cannot see.
_UNUSABLE = (
    "-a",
    "--array",
    "-W",
    "--wait",
    "--wrap",
    "-M",
    "--clusters",
    "--cluster",
    "--test-only",
    "hetjob",
)
_UNUSABLE_ENV = ("SBATCH_WAIT", "SBATCH_ARRAY_INX", "SBATCH_CLUSTERS")


def _own_size(request: Request) -> dict[str, int]:
    """A bare `srun` goes by these."""
    tasks = dict.fromkeys(("SLURM_NTASKS", "SLURM_NPROCS"), request.task_count)
    nodes = request.nodes or (1 if request.task_count == 1 else None)
    return tasks | (dict.fromkeys(("SLURM_NNODES", "SLURM_JOB_NUM_NODES"), nodes) if nodes else {})


class SlurmExecutor(BatchExecutor):
    clients = ("squeue", "scancel", "sinfo")
    telltales = ("sbatch", "scontrol")
    abilities = Abilities(
        understands=frozenset({*_KEYS.values(), "exclusive", "options"}),
        id_text="${SLURM_ARRAY_JOB_ID:-$SLURM_JOB_ID}${SLURM_ARRAY_TASK_ID:+_$SLURM_ARRAY_TASK_ID}",
        nodes_text="${SLURM_STEP_ID:+$SLURMD_NODENAME }$SLURM_JOB_NODELIST",  # a pack's lane has one node
        restarts_text="${SLURM_RESTART_COUNT:-0}",
        array_size=1000,
        element_text="$SLURM_ARRAY_TASK_ID",
        # One element's $SLURM_JOB_ID is also the id of its array.
        hits_others=r"\b(scancel|scontrol\s+(requeue|suspend|u?hold|update))\w*\b.{0,200}SLURM_JOB_?ID",
        own_size=_own_size,
        # With SLURM_OVERLAP, a job in a lane can start a step of its own.
        spread="env SLURM_OVERLAP=1 srun --ntasks={lanes} --cpus-per-task=${{SLURM_CPUS_PER_TASK:-1}}"
        " --export=ALL --wait=0 --kill-on-bad-exit=0",
        side_by_side="export SLURM_EXACT=1",
        mpirun="srun -n",
        # Since 22.05, srun does not take this over from its job.
        per_task=lambda request: f" -c {request.cpus_per_task}" if request.cpus_per_task else "",
        launcher_fault=r"srun: error: .*(Unable to contact slurm controller|Socket timed out on send/recv"
        r"|Task launch for \S+ failed on node \S+ (Communication|Connection|Socket)).*",
        origin_variable="SLURM_SUBMIT_DIR",
        inherits_env=True,
        safe_path=r"[^\\\n]+",
    )
    # These hide jobs from the clients, or leak from an enclosing job into ours.
    drop_env = ("SQUEUE_*", "SCANCEL_*", "SACCT_*", "SINFO_*", "SLURM_*", *_UNUSABLE_ENV)
    keep_env = ("SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_JWT", "SLURM_CLUSTERS", "SLURM_MPI_TYPE")
    set_env = MappingProxyType({"SLURM_TIME_FORMAT": "%s", "SLURM_BITSTR_LEN": "0"})

    def __init__(self, spec: ExecutorSpec, transport: Transport) -> None:
        super().__init__(spec, transport)
        self._accounting = True  # until sacct says otherwise
        self._listed: set[str] = set()  # the names in the last listing
        self._cancelled: set[str | None] = set()

    def submit_command(self, submission: Submission) -> list[str]:
        log = _log(submission.folder.replace("%", "%%"), "%a" if submission.elements > 1 else None)
        return [
            *self.launcher("sbatch"),
            *request_options(submission),
            *submission.request.options,
            "--parsable",
            "--no-requeue",
            "--open-mode=append",
            f"--job-name={submission.token}",
            f"--output={log}",
            f"--error={log}",
            *([f"--array=0-{submission.elements - 1}"] if submission.elements > 1 else []),
            submission.script,
        ]

    def cancel_command(self, ids: Sequence[str]) -> list[str]:
        """`scancel` makes a request for each word, so the elements of an array share one."""
        elements: defaultdict[str, list[str]] = defaultdict(list)
        for job, _, element in (id.partition("_") for id in ids):
            elements[job].append(element)
        words = (f"{job}_[{','.join(some)}]" if all(some) else job for job, some in elements.items())
        return [self.client("scancel"), *words]

    @classmethod
    def check_options(cls, options: Sequence[str]) -> None:
        for word in options:
            flag = split_option(word)[0]
            shortened = len(flag) > 3 and any(each.startswith(flag) for each in _UNUSABLE if "--" in each)
            if flag in _UNUSABLE or shortened:
                raise ValueError(f"{flag} cannot be used with runjobs")

    def submitted(self, submission: Submission, reply: Completed) -> Outcome:
        found = re.findall(
            r"^(?:Submitted batch job )?([0-9]+)(?:;\S+| on cluster \S+)?\s*$", reply.stdout, re.M
        )
        if found and reply.code == 0:
            count = submission.elements
            return Accepted(tuple(f"{found[-1]}_{n}" for n in range(count)) if count > 1 else (found[-1],))
        text = said(reply)
        if _AWAY.search(reply.stderr):
            return Unavailable(text)
        if found or reply.code not in (1, 2, 255) or _CUT.search(reply.stderr) or not reply.stderr.strip():
            return Unclear(text)
        return QueueFull(text) if _FULL.search(reply.stderr) else Refused(text)

    async def trial(self, submission: Submission) -> Outcome | None:
        reply = await self.call([*self.submit_command(submission)[:-1], "--test-only", "--wrap=true"])
        return self.submitted(submission, reply) if reply.code else Accepted(())

    async def poll(self, tickets: Sequence[Ticket]) -> list[Observation]:
        wanted = {(ticket.token, ticket.element): ticket for ticket in tickets}
        listing = await self._queue("all")
        self._listed = {row.token for row in listing}
        rows = [row for row in listing if (row.token, row.element) in wanted]
        return await self._with_logs(rows, [wanted[row.token, row.element] for row in rows])

    async def gather(self, tickets: Sequence[Ticket]) -> list[Observation]:
        history = await self._history(tickets)
        names = self._listed | {token for token, _ in history}
        rows: list[Observation] = []
        asked: list[Ticket] = []
        for ticket in tickets:
            row = history.get((ticket.token, ticket.id or ""))
            blank = Observation(ticket.token, ticket.element, ticket.id or "", Phase.FORGOTTEN, "forgotten")
            if row is None and ticket.element is not None and ticket.token in names:
                # An element that is cancelled while it waits leaves no row anywhere, and no log.
                text = "it was taken out of its array"
                row = blank._replace(phase=Phase.ENDED, text=text, cause=Reason.EXTERNAL, if_unstarted=True)
            if (row.phase is Phase.ENDED) if row else not self._accounting:
                rows.append(row or blank)
                asked.append(ticket)
        return await self._with_logs(rows, asked)

    async def cancel(self, tickets: Sequence[Ticket]) -> None:
        self._cancelled.update(ticket.id for ticket in tickets)
        ids = [ticket.id for ticket in tickets if ticket.id]
        if ids and (reply := await self.call(self.cancel_command(ids))).code:
            raise no_answer("scancel", reply)

    async def find(self, prefix: str) -> list[Ticket]:
        rows = await self._queue("PENDING,RUNNING,SUSPENDED,CONFIGURING")
        return [Ticket(row.token, row.element, row.id, "") for row in rows if row.token.startswith(prefix)]

    async def survey(self) -> Survey:
        version = (await self.ask("sinfo", "--version")).strip()
        queues = parse_partitions(await self.ask("sinfo", "-h", "-o", "%P|%a|%l"))
        history = await self.call([self.client("sacct"), "-nX", "-j", "1", "-o", "JobID"])
        return Survey(version, queues, history.code == 0)

    async def node_events(self, nodes: Collection[str], since: float | None = None) -> list[NodeEvent]:
        names = ",".join(sorted(nodes))
        now = parse_node_events(
            await self.ask("sinfo", "-haRN", "-n", names, "-o", "%N|%H||%T|%u|%E"), "sinfo"
        )
        past: list[NodeEvent] = []
        if since is not None:
            with suppress(Unreachable):  # there may be no accounting
                start = f"start=now-{max(math.ceil(time.time() - since), 0) + 60}"
                fields = "format=NodeName,TimeStart,TimeEnd,State,User,Reason"
                text = await self.ask("sacctmgr", "-nP", "show", "event", f"nodes={names}", start, fields)
                past = parse_node_events(text, "sacctmgr")
        # The two spell a state differently, so the reason is what they have in common.
        ongoing = {(event.node, event.text.partition(",")[2]) for event in past if event.end is None}
        return past + [event for event in now if (event.node, event.text.partition(",")[2]) not in ongoing]

    @classmethod
    def directives(cls, script: str) -> dict[str, str | list[str]]:
        words: list[str] = []
        for line in script.splitlines():
            if line.strip() and not line.lstrip().startswith("#"):
                break
            if line.startswith("#SBATCH"):
                words += shlex.split(line.removeprefix("#SBATCH"), comments=True)
        keys = sort_options(
            words, _KEYS | {"-D": "cwd", "--chdir": "cwd"}, _OURS, (*_UNUSABLE, "-d", "--dependency")
        )
        raw = list(keys.pop("options", []))
        cls.check_options(raw)
        # What Slurm spells in ways that the job file does not stays Slurm's to read.
        for key, flag in (("nodes", "--nodes"), ("gpus", "--gpus-per-node")):
            if not str(keys.get(key, 1)).isdigit():
                raw.append(f"{flag}={keys.pop(key)}")
        if memory := str(keys.pop("memory", "")):
            if re.fullmatch(r"0+\D*", memory):
                raw.append("--mem=0")
            else:
                keys["memory"] = f"{memory}M" if memory.isdigit() else memory
        if "time" in keys and (limit := seconds(str(keys.pop("time")))):
            keys["time"] = f"{limit}s"
        if "--exclusive" in raw:
            raw = [word for word in raw if word != "--exclusive"]
            keys["exclusive"] = "true"
        return keys | ({"options": raw} if raw else {})

    async def _queue(self, states: str) -> list[Observation]:
        """`--me` costs the controller least, and `-a` includes hidden partitions."""
        columns = ":|,".join(_QUEUE_FIELDS) + ":"
        rows = parse_queue(await self.ask("squeue", "-h", "--me", "-a", "-r", "-t", states, "-O", columns))
        if not (before_last := _evenly_spaced(rows)):
            return rows
        # Where an array's waiting elements are evenly spaced, `-r` leaves out the last of them.
        text = await self.ask(
            "squeue", "-h", "--me", "-a", "-t", "PENDING", "-O", "ArrayJobID:|,ArrayTaskID:"
        )
        listed = {row.id for row in rows}
        for job, elements in _rows(text, 2):
            if job in before_last and (span := _STEPPED.match(elements)):
                row = before_last[job]._replace(id=f"{job}_{span[2]}", element=int(span[2]))
                if row.id not in listed:
                    rows.append(row._replace(record={**row.record, "JobArrayID": row.id}))
        return rows

    async def _history(self, tickets: Sequence[Ticket]) -> dict[tuple[str, str], Observation]:
        ids = ",".join({ticket.id.partition("_")[0]: None for ticket in tickets if ticket.id})
        if not (self._accounting and ids):
            return {}
        reply = await self.call([self.client("sacct"), "-nPXD", "-j", ids, "-o", ",".join(_HISTORY_FIELDS)])
        if reply.code == NOT_FOUND or "accounting storage is disabled" in reply.stderr:
            self._accounting = False
            return {}
        if reply.code or ("error" in reply.stderr and not reply.stdout):
            raise no_answer("sacct", reply)
        return parse_history(reply.stdout)

    async def _with_logs(self, rows: list[Observation], tickets: list[Ticket]) -> list[Observation]:
        """A failed prologue looks like a cancel, and only the log tells them apart."""
        paths = {
            place: _log(ticket.folder, ticket.element)
            for place, (row, ticket) in enumerate(zip(rows, tickets, strict=True))
            if (row.cause is Reason.EXTERNAL or row.phase is Phase.FORGOTTEN)
            and row.id not in self._cancelled
        }
        logs = await self.transport.collect(list(paths.values())) if paths else {}
        for place, path in paths.items():
            if path in logs:
                rows[place] = with_log(rows[place], logs[path].decode(errors="replace"))
        return rows


def _log(folder: str, element: int | str | None) -> str:
    return f"{folder}/slurm.log" if element is None else f"{folder}/slurm-{element}.log"


def request_options(submission: Submission) -> list[str]:
    request, per_lane = submission.request, submission.lanes > 0
    memory = request.memory and math.ceil(request.memory / ((per_lane and request.cpus_per_task) or 1))
    values = {
        "nodes": request.nodes,
        "ntasks": request.tasks,
        "ntasks-per-node": request.tasks_per_node,
        "cpus-per-task": request.cpus_per_task,
        "gpus-per-task" if per_lane else "gpus-per-node": request.gpus,
        "mem-per-cpu" if per_lane else "mem": memory and f"{memory}M",
        "exclude": ",".join(request.exclude_nodes),
        "partition": request.queue,
        "qos": request.qos,
        "account": request.account,
        "time": request.time and math.ceil(request.time / 60),
    }
    return [f"--{flag}={value}" for flag, value in values.items() if value] + [
        "--exclusive"
    ] * request.exclusive


def _rows(text: str, width: int) -> Iterator[list[str]]:
    """The last column may hold the separator."""
    return (row for line in text.split("\n") if len(row := line.strip().split("|", width - 1)) == width)


def parse_queue(text: str) -> list[Observation]:
    found: list[Observation] = []
    for row in _rows(text, len(_QUEUE_FIELDS)):
        id, state, status, nodes, restarts, preempted, reason, name = row
        if not (parts := _ID.fullmatch(id)):
            continue
        seen = _observation(
            name, parts, state, status, nodes, preempted not in ("", "N/A", "None", "Unknown")
        )
        if seen.phase is Phase.PENDING:
            if _NEVER.fullmatch(reason):
                seen = seen._replace(phase=Phase.NEVER)
            elif reason.startswith("ReqNodeNotAvail"):
                seen = seen._replace(phase=Phase.STARVED)
            elif "launch failed" in reason:
                seen = seen._replace(phase=Phase.STUCK)
        if reason not in ("", "None") and seen.phase is not Phase.RUNNING:
            seen = seen._replace(text=f"{seen.text}, {reason}")
        record = dict(zip(_QUEUE_FIELDS, row, strict=True))
        found.append(seen._replace(restarts=_number(restarts) or 0, record=record))
    return found


def _evenly_spaced(rows: Sequence[Observation]) -> dict[str, Observation]:
    """By job, the highest waiting element of each array whose last few have equal gaps between them."""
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
    """By name and id, the last of a job's runs."""
    found: dict[tuple[str, str], Observation] = {}
    # Elements that never ran share a row, which may still name some that have since got their own.
    shared: dict[tuple[str, str], Observation] = {}
    for row in _rows(text, len(_HISTORY_FIELDS)):
        ids, name, state, status, nodes = row[:5]
        if state == "RESIZING":  # the same run goes on in the next row
            continue
        for id in hostlist.expand(_STEPPED.sub(_steps, re.sub(r"%[0-9]+", "", ids), count=1)):
            if not (parts := _ID.fullmatch(id)):
                continue
            seen = _observation(name, parts, state, status, "" if " " in nodes else nodes, False)
            if state == "CANCELLED":  # by nobody: the controller lost its state
                seen = seen._replace(cause=Reason.LOST)
            elif state == "FAILED" and status in ("0:0", f"{CLAIM_TAKEN - 128}:0"):
                seen = seen._replace(code=(seen.code or 0) + 128)  # sacct drops the top bit
            seen = seen._replace(record=dict(zip(_HISTORY_FIELDS, row, strict=True)))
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
    word = state.partition(" ")[0]
    phase, cause = _PHASES.get(word, Phase.UNKNOWN), _CAUSES.get(word)
    code, signal = _exit_status(status) if word in ("COMPLETED", "FAILED") else (None, None)
    if word == "FAILED" and code == 0:  # whatever failed it, that was not its exit code
        code = None
    if word == "FAILED" and signal == _LAUNCH_ERROR % 128:
        cause, signal = Reason.LAUNCH_FAILED, None
    elif preempted and cause is None:  # with a grace time, nothing else shows it
        cause, state = Reason.PREEMPTED, f"{state} after preemption"
    text = f"unknown state {state}" if phase is Phase.UNKNOWN else state
    element = _number(id[2] or "")
    return Observation(name, element, id[0], phase, text, hostlist.expand(nodes), cause, code, signal)


def _exit_status(text: str) -> tuple[int | None, int | None]:
    """`code:signal`, or, from squeue before 23.02, a raw wait status."""
    first, colon, second = text.partition(":")
    code, signal = _number(first), _number(second)
    if code is not None and not colon:
        code, signal = code >> 8, code & 127
    return (None, signal) if signal else (code, None)


def _number(text: str) -> int | None:
    return int(text) if re.fullmatch(r"[0-9]{1,12}", text) else None


def with_log(row: Observation, log: str) -> Observation:
    """What Slurm wrote in a job's log outlasts its memory of the job."""
    for pattern, cause in _LOGGED.items():
        if line := next((each for each in log.splitlines() if re.search(pattern, each)), None):
            text = line.rpartition("error: ")[2].strip("* ")[:200]
            if row.phase is Phase.FORGOTTEN or row.if_unstarted:
                return row._replace(phase=Phase.ENDED, cause=cause, text=text, if_unstarted=False)
            return row if cause is row.cause else row._replace(cause=cause, text=f"{row.text}, {text}")
    return Observation(*row[:3], Phase.FORGOTTEN, "forgotten") if row.if_unstarted else row


def parse_node_events(text: str, source: str) -> list[NodeEvent]:
    events: dict[NodeEvent, None] = {}  # sinfo repeats a node for each of its partitions
    for node, start, end, state, user, reason in _rows(text, 6):
        down = state.lower().startswith("down") or state.endswith("*")
        by = f"{source}, set by {user.partition('(')[0]}"
        events[NodeEvent(node, _number(start), _number(end), f"{state.lower()}, {reason}", by, down)] = None
    return list(events)


def parse_partitions(text: str) -> tuple[Queue, ...]:
    queues = {}
    for name, state, limit in _rows(text, 3):
        with suppress(ValueError):
            queues[name] = Queue(
                name.removesuffix("*"), name.endswith("*"), state == "up", seconds(limit) or None
            )
    return tuple(queues.values())


def seconds(text: str) -> int:
    """A time in one of Slurm's six spellings; 0 for no limit."""
    if text.lower() in ("infinite", "unlimited", "n/a", "-1"):
        return 0
    if not (found := re.fullmatch(r"(?:([0-9]{1,9})-)?([0-9]{1,9}(?::[0-9]{1,9}){0,2})", text)):
        raise ValueError(f"{text!r} is not a time that Slurm accepts")
    parts = [int(part) for part in found[2].split(":")]
    units = (3600, 60, 1) if found[1] or len(parts) == 3 else (60, 1)
    return int(found[1] or 0) * 86400 + sum(part * unit for part, unit in zip(parts, units, strict=False))
