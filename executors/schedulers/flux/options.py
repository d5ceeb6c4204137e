"""Writes the options of `flux batch`, and reads them from a job's `options` and directives. Pure."""

import json
import math
import re
from collections.abc import Callable, Sequence

from executors.model.jobs import Streams
from executors.model.submissions import Submission
from executors.schedulers.options import (
    HOST,
    JobKeys,
    directive_words,
    expanded,
    job_keys,
    refuse,
    streams,
    take,
)

_KEYS = {
    "nodes": "-N --nodes",
    "tasks": "-n --nslots",
    "cpus_per_task": "-c --cores-per-slot",
    "gpus": "-g --gpus-per-slot",
    "queue": "-q --queue",
    "account": "-B --bank",
    "time": "-t --time-limit",
    "cwd": "--cwd",
    "ours": "--job-name",
}
_STREAMS = {"input": "--input", "output": "--output", "error": "--error", "cwd": "--cwd"}
_TEXTS = {"name": '"$RUNJOBS_JOB"', "node.name": HOST, "node.id": "0"}
_FIELD = (
    r"\{\{ *(?:(?:job)?id(?:\.(f58|f58plain|dec|hex|dothex|words|kvs))?|(name|node\.name|node\.id)) *\}\}"
)


def request_options(submission: Submission) -> list[str]:
    """One of Flux's slots is a node's share; or one task, where the request says nothing about nodes."""
    request, tasks = submission.request, submission.request.task_count
    nodes, cores = request.nodes, request.cpus_per_task or 1
    if nodes or request.tasks_per_node or request.exclusive or (request.gpus and not submission.lanes):
        nodes = request.node_count
        cores *= request.tasks_per_node or math.ceil(tasks / nodes)
    worker = "-N1" if request.exclusive else f"-n1 -c{cores}" + (f" -g{request.gpus}" if request.gpus else "")
    hosts = request.on_nodes or request.exclude_nodes
    values = {
        "nodes": nodes,
        "nslots": nodes or tasks,  # without it, --nodes takes whole nodes
        "cores-per-slot": cores > 1 and cores,
        "gpus-per-slot": request.gpus,
        "requires": hosts and f"{'' if request.on_nodes else '-'}host:{','.join(hosts)}",
        "queue": request.queue,
        # What `--bank` sets, which releases before 0.65 do not have.
        "setattr": request.account and f"system.bank={_text(request.account)}",
        "time-limit": request.time and f"{math.ceil(request.time)}s",
        "env": submission.lanes and f"RUNJOBS_FLUX_LANE={worker}",
    }
    switches = ["--exclusive"] * request.exclusive
    return [f"--{flag}={value}" for flag, value in values.items() if value] + switches


def _text(value: str) -> str:
    """Flux reads an attribute's value as JSON if it can, which would make the account `42` a number."""
    try:
        json.loads(value)
    except ValueError:
        return value
    return json.dumps(value)


def check_options(options: Sequence[str]) -> None:
    """Each of these would make no job, or one that we do not know."""
    refuse(options, ("--wrap", "--dry-run", "--quiet", "-h", "--help"))


def read_directives(script: str) -> JobKeys:
    keys, options = take(directive_words(script, r"[ \t]*#[ \t]*(?:flux|FLUX):"), _KEYS)
    refuse(options, ("--dependency",))
    check_options(options)
    raw = [word for word in options if word not in ("-x", "--exclusive")]
    if raw != options or ("nodes" in keys and "tasks" not in keys):
        keys["exclusive"] = "true"
    # Flux counts GPUs by the slot, and the job file by the node.
    if (gpus := keys.pop("gpus", "0")) != "0":
        if "nodes" in keys:
            slots = _count(keys.get("tasks", keys["nodes"]))
            keys["gpus"] = str(_count(gpus) * math.ceil(slots / _count(keys["nodes"])))
        else:
            raw.append(f"--gpus-per-slot={gpus}")
    return job_keys(keys, raw, _seconds)


def _count(text: str) -> int:
    if not re.fullmatch(r"[1-9][0-9]{0,8}", text):
        raise ValueError(f"{text!r} is not a count that Flux accepts")
    return int(text)


def _seconds(text: str) -> int:
    """Reads a Flux standard duration, in which a bare number is minutes. 0 stands for no limit."""
    if text.lower() in ("inf", "infinity"):
        return 0
    if not (found := re.fullmatch(r"([0-9]{1,9}(?:\.[0-9]*)?|\.[0-9]+)(ms|[smhd])?", text)):
        raise ValueError(f"{text!r} is not a time that Flux accepts")
    return math.ceil(float(found[1]) * {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}[found[2] or "m"])


def take_streams(options: Sequence[str]) -> tuple[Streams, str, tuple[str, ...]]:
    found, rest = take(options, _STREAMS)
    names = (found.get("input", ""), found.get("output", ""), found.get("error", found.get("output", "")))
    input, output, error = ("" if name in ("kvs", "none") else name for name in names)
    append = any(word.endswith("output.mode=append") for word in rest)
    return streams(input, output, error, append), found.get("cwd", ""), tuple(rest)


def stream_file(pattern: str, stream: str, tag: str, quoted: Callable[[str], str]) -> str:
    def value_of(found: re.Match[str]) -> str:
        if found[2]:
            return _TEXTS[found[2]]
        return (f'"$(flux job id --to={found[1]} "$rj_id")"' if found[1] else '"$rj_id"') + tag

    return expanded(pattern, _FIELD, value_of, quoted)
