"""Flux: `flux batch`, `flux jobs` and `flux cancel`.

Jobs go to the instance that FLUX_URI names, which inside an allocation is the enclosing one. A batch
script runs in an instance of its own. A job's result says how it ended, and its exception why.
"""

import json
import math
import re
import shlex
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from executors.model import hostlist
from executors.model.jobs import Request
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

_DIGITS = "123456789ABCDEFGHJKLMNPQRSTUVWXYZabcdefghijkmnopqrstuvwxyz"
_F58 = re.compile(rf"[fƒ]([{_DIGITS}]{{1,11}})")
_STATES = {
    "NEW": (Phase.PENDING, "new"),
    "DEPEND": (Phase.PENDING, "waiting for a dependency"),
    "PRIORITY": (Phase.PENDING, "waiting for a priority"),
    "SCHED": (Phase.PENDING, "waiting for resources"),
    "RUN": (Phase.RUNNING, "running"),
    "CLEANUP": (Phase.ENDING, "cleaning up"),
}
_RESULTS = {"COMPLETED": None, "FAILED": None, "CANCELED": Reason.EXTERNAL, "TIMEOUT": Reason.TIMEOUT}
# Fatal exceptions, as `type: note`. The types are an open set: any other is a job that Flux lost.
_CAUSES = {
    r"(alloc|dependency):": Reason.REJECTED,
    r"preempt\w*:": Reason.PREEMPTED,
    r"exec: failed to create guest ns": Reason.LOST,  # the instance was restarted under it
    r"(prolog|exec|alloc-check):": Reason.LAUNCH_FAILED,
}
_NODE_LOST = re.compile(r"node-failure:|exec: (node failure|lost contact)")
_RECORDED = ("name", "queue", "bank", "state", "result", "returncode", "waitstatus", "nodelist", "duration")
_UNKNOWN_ID = re.compile(r"^JobID \S+ unknown$", re.M)
_ALREADY_OVER = re.compile(r"job is inactive|unknown job id")
_FULL = re.compile(r"submission (to \S+ )?is disabled|max(imum)?[ _-]active[ _-]jobs")
_CUT = re.compile(r"Traceback|timed? ?out|[Cc]onnection|Broken pipe|No route to host|not implemented")
_NODE_FORMAT = "{nodelist}|{state}|{status}|{timestamp}|{reason}"
_QUEUE_FORMAT = "{queuem}|{submission}|{scheduling}|{limits.timelimit}"

_KEYS = {
    flag: key
    for key, flags in {
        "nodes": "-N --nodes",
        "tasks": "-n --nslots",
        "cpus_per_task": "-c --cores-per-slot",
        "gpus": "-g --gpus-per-slot",
        "queue": "-q --queue",
        "account": "-B --bank",
        "time": "-t --time-limit",
        "cwd": "--cwd",
    }.items()
    for flag in flags.split()
}
_OURS = ("--job-name", "--output", "--error", "--input")
# Each would make no job, or one that we do not know.
_UNUSABLE = ("--wrap", "--dry-run", "--quiet", "-h", "--help")


def _per_task(request: Request) -> str:
    """A task gets one core and no GPU unless it asks, whatever its allocation holds."""
    gpus = (request.gpus or 0) * (request.nodes or 1) // request.task_count
    return "".join(
        f" {flag} {count}" for flag, count in (("-c", request.cpus_per_task), ("-g", gpus)) if count
    )


class FluxExecutor(BatchExecutor):
    clients = ("flux",)
    telltales = ("flux",)
    abilities = Abilities(
        understands=frozenset(Request._fields) - {"memory", "qos"},
        id_text="${RUNJOBS_FLUX_PACK:-$(flux getattr jobid)}",
        nodes_text="$(flux getattr hostlist)",
        # Each lane is an instance of its own. As plain tasks the lanes would hold every core,
        # and a `flux run` in one of them would wait for ever.
        spread="env RUNJOBS_FLUX_PACK=$(flux getattr jobid)"
        " flux submit --cc=1-{lanes} --quiet --watch $RUNJOBS_FLUX_LANE flux start",
        mpirun="flux run -n",
        per_task=_per_task,
        inherits_env=True,
        safe_path=r"[^{}\n\ud800-\udfff]+",
    )
    drop_env = ("RUNJOBS_FLUX_*",)

    def submit_command(self, submission: Submission) -> list[str]:
        return [
            *self.launcher("flux", "batch"),
            *request_options(submission),
            *submission.request.options,
            f"--job-name={submission.token}",
            f"--cwd={submission.folder}",
            "--input=/dev/null",  # or it stays open, and reading it blocks
            f"--output={submission.folder}/flux.log",
            submission.script,
        ]

    def cancel_command(self, ids: Sequence[str]) -> list[str]:
        return [self.client("flux"), "cancel", *ids]

    def canonical_id(self, text: str) -> str:
        return canonical_id(text)

    @classmethod
    def check_options(cls, options: Sequence[str]) -> None:
        for word in options:
            if (flag := split_option(word)[0]) in _UNUSABLE:
                raise ValueError(f"{flag} cannot be used with runjobs")

    def submitted(self, submission: Submission, reply: Completed) -> Outcome:
        found = [line for line in map(str.strip, reply.stdout.splitlines()) if _F58.fullmatch(line)]
        if found and reply.code == 0:
            return Accepted((canonical_id(found[-1]),))
        text = said(reply._replace(stderr=re.sub(r"(?m)^usage: .*\n", "", reply.stderr)))
        if not found and "Unable to connect to Flux" in reply.stderr:
            return Unavailable(text)
        if found or reply.code not in (1, 2) or not reply.stderr.strip() or _CUT.search(reply.stderr):
            return Unclear(text)
        return QueueFull(text) if _FULL.search(reply.stderr) else Refused(text)

    async def trial(self, submission: Submission) -> Outcome | None:
        """A dry run checks the options, but never meets the instance's queues and limits."""
        reply = await self.call([*self.submit_command(submission)[:-1], "--dry-run", "--wrap", "true"])
        return self.submitted(submission, reply) if reply.code else None

    async def poll(self, tickets: Sequence[Ticket]) -> list[Observation]:
        """The live jobs first: one that ends between the questions is then still in the second answer."""
        tokens = {ticket.token for ticket in tickets}
        rows = await self._jobs("--count=0")
        live = {row.id for row in rows}
        if ended := [ticket.id for ticket in tickets if ticket.id and ticket.id not in live]:
            rows += await self._jobs(*ended)
        for token in {ticket.token for ticket in tickets if not ticket.id}:
            rows += await self._jobs("-a", f"--name={token}")
        return list({row.id: row for row in rows if row.token in tokens}.values())

    async def gather(self, tickets: Sequence[Ticket]) -> list[Observation]:
        """`poll` lists finished jobs too, so one that it misses has been purged."""
        return [Observation(t.token, None, t.id or "", Phase.FORGOTTEN, "forgotten") for t in tickets]

    async def cancel(self, tickets: Sequence[Ticket]) -> None:
        ids = [ticket.id for ticket in tickets if ticket.id]
        if ids and (reply := await self.call(self.cancel_command(ids))).code:
            lines = reply.stderr.strip().splitlines()
            if not (lines and all(map(_ALREADY_OVER.search, lines))):
                raise no_answer("flux cancel", reply)

    async def find(self, prefix: str) -> list[Ticket]:
        rows = await self._jobs("--count=0")
        return [Ticket(row.token, None, row.id, "") for row in rows if row.token.startswith(prefix)]

    async def survey(self) -> Survey:
        queues = parse_queues(await self.ask("flux", "queue", "list", "-no", _QUEUE_FORMAT))
        version = re.search(r"^broker:\s*(\S+)", await self.ask("flux", "version"), re.M)
        return Survey(f"flux-core {version[1] if version else 'of unknown version'}", queues)

    async def node_events(self, nodes: Collection[str], since: float | None = None) -> list[NodeEvent]:
        """Only the instance's owner may read the past, so a drain reason is gone once it is lifted."""
        if not nodes:
            return []
        text = await self.ask(
            "flux", "resource", "status", "-no", _NODE_FORMAT, "-i", ",".join(sorted(nodes))
        )
        return [event for event in parse_node_events(text) if event.node in nodes]

    @classmethod
    def directives(cls, script: str) -> dict[str, str | list[str]]:
        lines = re.findall(r"^[ \t]*#[ \t]*(?:flux|FLUX):(.*)", script, re.M)
        words = [word for line in lines for word in shlex.split(line, comments=True)]
        keys = sort_options(words, _KEYS, _OURS, (*_UNUSABLE, "--dependency"))
        options = list(keys.pop("options", []))
        raw = [word for word in options if word not in ("-x", "--exclusive")]
        if raw != options or ("nodes" in keys and "tasks" not in keys):
            keys["exclusive"] = "true"
        if "time" in keys and (limit := seconds(str(keys.pop("time")))):
            keys["time"] = f"{limit}s"
        # Flux counts GPUs by the slot, and the job file by the node.
        if (gpus := str(keys.pop("gpus", "0"))) != "0":
            if "nodes" in keys:
                nodes = _count(keys["nodes"])
                keys["gpus"] = str(_count(gpus) * math.ceil(_count(keys.get("tasks", keys["nodes"])) / nodes))
            else:
                raw.append(f"--gpus-per-slot={gpus}")
        return keys | ({"options": raw} if raw else {})

    async def _jobs(self, *arguments: str) -> list[Observation]:
        return parse_jobs(await self.call([self.client("flux"), "jobs", "--json", *arguments]))


def canonical_id(text: str) -> str:
    """Base 58 after an ASCII `f`. Flux writes that `ƒ` in some locales, and a plain number in its JSON."""
    if found := _F58.fullmatch(text):
        return f"f{found[1]}"
    if not re.fullmatch(r"[0-9]{1,20}", text):
        return text
    number, digits = int(text), ""
    while number or not digits:
        number, digit = divmod(number, 58)
        digits = _DIGITS[digit] + digits
    return f"f{digits}"


def request_options(submission: Submission) -> list[str]:
    """A slot is a node's share; or one task, where the request says nothing about nodes."""
    request, tasks = submission.request, submission.request.task_count
    nodes, cores = request.nodes, request.cpus_per_task or 1
    if nodes or request.tasks_per_node or request.exclusive or (request.gpus and not submission.lanes):
        nodes = nodes or math.ceil(tasks / (request.tasks_per_node or tasks))
        cores *= request.tasks_per_node or math.ceil(tasks / nodes)
    lane = "-N1" if request.exclusive else f"-n1 -c{cores}" + (f" -g{request.gpus}" if request.gpus else "")
    values = {
        "nodes": nodes,
        "nslots": nodes or tasks,  # without it, --nodes takes whole nodes
        "cores-per-slot": cores > 1 and cores,
        "gpus-per-slot": request.gpus,
        "requires": request.exclude_nodes and f"-host:{','.join(request.exclude_nodes)}",
        "queue": request.queue,
        "bank": request.account,
        "time-limit": request.time and f"{math.ceil(request.time)}s",
        "env": submission.lanes and f"RUNJOBS_FLUX_LANE={lane}",
    }
    return [f"--{flag}={value}" for flag, value in values.items() if value] + [
        "--exclusive"
    ] * request.exclusive


def parse_jobs(reply: Completed) -> list[Observation]:
    """Asked about one id, Flux gives a bare job. If it knows none, it exits as it does in an outage."""
    only_unknown = _UNKNOWN_ID.search(reply.stderr) and not _UNKNOWN_ID.sub("", reply.stderr).strip()
    if reply.code == 1 and only_unknown and not reply.stdout.strip():
        return []
    # An error on one id does not change the exit code, and must not pass for a job that is gone.
    if reply.code or re.search(r"ERROR|^rpc:", reply.stderr, re.M):
        raise no_answer("flux jobs", reply._replace(stdout=""))
    try:
        answer = json.loads(reply.stdout[max(reply.stdout.find("{"), 0) :])
        return [_observation(job) for job in answer.get("jobs", [answer])]
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise no_answer("flux jobs", Completed(0, "", f"its answer cannot be read: {error!r}")) from error


def _observation(job: Mapping[str, Any]) -> Observation:
    state, result, exception = str(job["state"]), str(job.get("result")), job.get("exception", {})
    record = {name: str(job[name]) for name in _RECORDED if name in job}
    phase, text = _STATES.get(state, (Phase.UNKNOWN, f"unknown state {state}"))
    nodes = hostlist.expand(record.get("nodelist", ""))
    seen = Observation(
        record.get("name", ""), None, canonical_id(str(job["id"])), phase, text, nodes, record=record
    )
    if phase is Phase.PENDING:
        reason = job.get("annotations", {}).get("sched", {}).get("reason_pending")
        why = one_line(str(reason or ", ".join(job.get("dependencies", ()))))
        return seen._replace(text="held" if job.get("urgency") == 0 else f"{text}, {why}" if why else text)
    if state != "INACTIVE":
        return seen
    if result not in _RESULTS:
        return seen._replace(text=f"unknown result {result}")

    seen = seen._replace(phase=Phase.ENDED, text=result, cause=_RESULTS[result])
    if exception.get("occurred"):
        raised = record["exception"] = one_line(f"{exception.get('type')}: {exception.get('note', '')}")
        seen = seen._replace(text=f"{result}, {raised.removesuffix(':')}")
        # Losing a node other than the first is not fatal by itself, but explains a failure.
        if result == "FAILED" and _NODE_LOST.match(raised):
            return seen._replace(cause=Reason.NODE_FAIL)
        if result == "FAILED" and exception.get("severity") == 0:
            causes = (cause for pattern, cause in _CAUSES.items() if re.match(pattern, raised))
            return seen._replace(cause=next(causes, Reason.LOST))
    code = job.get("returncode")
    # Flux makes up a code where there is no wait status, and a failure may show 0.
    if (
        seen.cause
        or "waitstatus" not in job
        or type(code) is not int
        or (code == 0) != (result == "COMPLETED")
    ):
        return seen
    return seen._replace(code=code, bare_code=128 < code <= 192)


def parse_node_events(text: str) -> list[NodeEvent]:
    events: list[NodeEvent] = []
    for row in (line.split("|", 4) for line in text.split("\n")):
        if len(row) == 5 and (row[1].startswith("drain") or row[2] == "offline"):
            nodes, state, status, since, reason = row
            down = status == "offline"
            words = ["offline"] * down + [state.rstrip("*")] * state.startswith("drain") + [reason.strip()]
            what = ", ".join(filter(None, words))
            events += (
                NodeEvent(node, _amount(since), None, what, "flux resource status", down)
                for node in hostlist.expand(nodes)
            )
    return events


def parse_queues(text: str) -> tuple[Queue, ...]:
    """An instance with no named queues lists one that has no name."""
    rows = (
        row for line in text.splitlines() if len(row := line.strip().split("|")) == 4 and row[0].strip("*")
    )
    return tuple(
        Queue(
            name.removesuffix("*"),
            name.endswith("*"),
            (taking, running) == ("enabled", "started"),
            _amount(limit),
        )
        for name, taking, running, limit in rows
    )


def _amount(text: str) -> float | None:
    return float(text) or None if re.fullmatch(r"[0-9]{1,12}(\.[0-9]+)?", text) else None


def _count(text: object) -> int:
    if not re.fullmatch(r"[1-9][0-9]{0,8}", str(text)):
        raise ValueError(f"{text!r} is not a count that Flux accepts")
    return int(str(text))


def seconds(text: str) -> int:
    """A Flux standard duration, in which a bare number is minutes; 0 for no limit."""
    if text.lower() in ("inf", "infinity"):
        return 0
    if not (found := re.fullmatch(r"([0-9]{1,9}(?:\.[0-9]*)?|\.[0-9]+)(ms|[smhd])?", text)):
        raise ValueError(f"{text!r} is not a time that Flux accepts")
    return math.ceil(float(found[1]) * {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}[found[2] or "m"])
