"""Reads what the clients of Flux print. Pure."""

import json
import re
from collections.abc import Mapping
from typing import Any

from executors.model import hostlist
from executors.model.states import Reason
from executors.model.submissions import NodeEvent, NodeState, Observation, Phase, Queue
from executors.model.words import one_line
from executors.schedulers.base import no_answer
from executors.schedulers.text import split_rows
from executors.transport.base import Completed

_DIGITS = "123456789ABCDEFGHJKLMNPQRSTUVWXYZabcdefghijkmnopqrstuvwxyz"
F58 = re.compile(rf"[fƒ]([{_DIGITS}]{{1,11}})")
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
    r"(alloc|dependency|mf_priority):": Reason.REJECTED,
    r"preempt\w*:": Reason.PREEMPTED,
    r"exec: failed to create guest ns": Reason.LOST,  # the instance was restarted under it
    r"(prolog|exec|alloc-check):": Reason.LAUNCH_FAILED,
}
_NODE_LOST = re.compile(r"node-failure:|exec: (node failure|lost contact)")
_RECORDED = "name username queue bank state result returncode waitstatus nodelist duration cwd"
_UNKNOWN_ID = re.compile(r"^JobID \S+ unknown$", re.M)
# These lines in a job's stderr show why it failed.
_OUT_OF_MEMORY = r"flux-shell\S*: .*Memory cgroup out of memory"
STDERR_CAUSES = (
    (_OUT_OF_MEMORY, Reason.OUT_OF_MEMORY),
    (r"flux-job: task\(s\) (?P<signal>[A-Z].*)", Reason.SIGNAL),
)


def canonical_id(text: str) -> str:
    """Gives base 58 after an ASCII `f`. Flux writes `ƒ` in some locales, and a plain number in JSON."""
    if found := F58.fullmatch(text):
        return f"f{found[1]}"
    if not re.fullmatch(r"[0-9]{1,20}", text):
        return text
    number, digits = int(text), ""
    while number or not digits:
        number, digit = divmod(number, 58)
        digits = _DIGITS[digit] + digits
    return f"f{digits}"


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
    record = {name: str(job[name]) for name in _RECORDED.split() if name in job}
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
            return seen._replace(cause=Reason.NODE_FAIL, failed_nodes=_named(nodes, raised))
        if result == "FAILED" and exception.get("severity") == 0:
            causes = (cause for pattern, cause in _CAUSES.items() if re.match(pattern, raised))
            cause = next(causes, Reason.LOST)
            failed = _named(nodes, raised) if cause is Reason.LAUNCH_FAILED else ()
            return seen._replace(cause=cause, failed_nodes=failed)
    code = job.get("returncode", "")
    # Flux makes up a code where there is no wait status, and a failure may show 0.
    is_real = "waitstatus" in job and type(code) is int and (code == 0) == (result == "COMPLETED")
    if seen.cause or not is_real:
        return seen
    return seen._replace(code=code, bare_code=128 < code <= 192)


def _named(nodes: tuple[str, ...], note: str) -> tuple[str, ...]:
    """Finds those of a job's nodes that an exception names, as in `node failure on n3 (rank 3)`."""
    lists = re.findall(r"\b(?:on|with|host)(?: broker| job shell on)? ([^\s:()]+)", note)
    named = {node for text in lists for node in hostlist.expand(text)}
    return tuple(node for node in nodes if node in named)


def with_log(row: Observation, log: str) -> Observation:
    """Only the job shell's log tells of a kill for memory."""
    if found := re.search(f"{_OUT_OF_MEMORY}.*", log):
        return row._replace(cause=Reason.OUT_OF_MEMORY, text=f"{row.text}, {one_line(found[0], 200)}")
    return row


def parse_node_events(text: str) -> list[NodeEvent]:
    events: list[NodeEvent] = []
    for nodes, state, status, since, reason in split_rows(text, 5):
        if state.startswith("drain") or status == "offline":
            down = status == "offline"
            parts = ["offline"] * down + [state.rstrip("*")] * state.startswith("drain") + [reason.strip()]
            what = ", ".join(filter(None, parts))
            events += (
                NodeEvent(node, _amount(since), None, what, "flux resource status", down)
                for node in hostlist.expand(nodes)
            )
    return events


def parse_node_states(text: str) -> list[NodeState]:
    """An excluded node, such as a login node, takes no jobs at all. Flux does not say here which are idle."""
    out = {event.node: event.text for event in parse_node_events(text)}
    lists = (nodes for nodes, state, *_ in split_rows(text, 5) if not state.startswith("exclude"))
    return [NodeState(name, out.get(name, "")) for name in hostlist.expand(",".join(lists))]


def parse_queues(text: str) -> tuple[Queue, ...]:
    """An instance with no named queues lists one that has no name."""
    return tuple(
        Queue(
            name.removesuffix("*"),
            name.endswith("*"),
            (taking, running) == ("enabled", "started"),
            _amount(limit),
            max_nodes=int(_amount(nodes.partition("-")[2]) or 0) or None,
            min_nodes=int(_amount(nodes.partition("-")[0]) or 0) or None,
        )
        for name, taking, running, limit, nodes in split_rows(text, 5)
        if name.strip("*")
    )


def _amount(text: str) -> float | None:
    return float(text) or None if re.fullmatch(r"[0-9]{1,12}(\.[0-9]+)?", text) else None
