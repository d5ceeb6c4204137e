"""Writes the options of sbatch, and reads them from a job's `options` and directives. Pure."""

import math
import re
from collections.abc import Callable, Sequence

from executors.model import hostlist
from executors.model.jobs import Streams
from executors.model.submissions import Submission
from executors.schedulers.options import (
    HOST,
    JobKeys,
    directive_words,
    expanded,
    job_keys,
    refuse,
    split_option,
    streams,
    take,
)
from executors.schedulers.slurm.parsing import seconds

KEYS = {
    "nodes": "-N --nodes",
    "tasks": "-n --ntasks",
    "tasks_per_node": "--ntasks-per-node --tasks-per-node",
    "cpus_per_task": "-c --cpus-per-task",
    "gpus": "--gpus-per-node",
    "memory": "--mem",
    "exclude_nodes": "-x --exclude",
    "queue": "-p --partition",
    "qos": "-q --qos",
    "account": "-A --account",
    "time": "-t --time",
}
_STREAMS = {
    "input": "-i --input",
    "output": "-o --output",
    "error": "-e --error",
    "mode": "--open-mode",
    "cwd": "-D --chdir",
}
_NODE_LIST = {"nodes": "-w --nodelist"}
_NAME = "-J --job-name"
_KNOWN = " ".join([*KEYS.values(), *_STREAMS.values(), _NAME, "--requeue"]).split()
# Each would make a job that we do not know, or cannot see.
_UNUSABLE = ("-a", "--array", "-W", "--wait", "--wrap", "--test-only", "hetjob")
MEMORY_OPTIONS = r"^--mem(-per-[cg]pu)?(=|$)"

# These stand for the letters of sbatch's filename patterns.
_NO_ARRAY = 4294967294  # what Slurm gives for %a in a job that is no array
_NUMBERS = {"a": _NO_ARRAY, "b": _NO_ARRAY % 10, "n": 0, "t": 0}
_TEXTS = {"N": HOST, "s": "batch", "u": '"$(id -un)"', "x": '"$SLURM_JOB_NAME"'}
_WIDEST = 10


def request_options(submission: Submission) -> list[str]:
    request, per_task = submission.request, submission.lanes > 0
    memory = request.memory and math.ceil(request.memory / ((per_task and request.cpus_per_task) or 1))
    # Some sites refuse a request with no node count, so a pack whose jobs have one gives a range.
    node_range = per_task and submission.nodes_given and not request.nodes
    gpus = f"{request.gpu_type}:{request.gpus}" if request.gpu_type and request.gpus else request.gpus
    values = {
        "nodes": f"1-{submission.lanes}" if node_range else request.nodes,
        "ntasks": request.tasks,
        "ntasks-per-node": request.tasks_per_node,
        "cpus-per-task": request.cpus_per_task,
        "gpus-per-task" if per_task else "gpus-per-node": gpus,
        "mem-per-cpu" if per_task else "mem": memory and f"{memory}M",
        "nodelist": ",".join(request.on_nodes),
        "exclude": ",".join(request.exclude_nodes),
        "partition": request.queue,
        "qos": request.qos,
        "account": request.account,
        "time": request.time and math.ceil(request.time / 60),
    }
    switches = ["--exclusive"] * request.exclusive + ["--use-min-nodes"] * node_range
    if submission.shared:
        has_memory = memory or any(re.search(MEMORY_OPTIONS, option) for option in request.options)
        switches += ["--no-kill"] + ["--mem=0"] * (request.exclusive and not has_memory)  # 0 means all
    return [f"--{flag}={value}" for flag, value in values.items() if value] + switches


def node_choice(options: Sequence[str]) -> dict[str, str]:
    """Gives those of the raw options that decide which nodes a job can get."""
    flags = {"cluster": "-M --cluster --clusters", "constraint": "-C --constraint"}
    flags |= _NODE_LIST | {"reservation": "--reservation"}
    return take(map(in_full, options), flags | {key: KEYS[key] for key in ("queue", "exclude_nodes")})[0]


def named_nodes(options: Sequence[str]) -> tuple[str, ...]:
    words = (in_full(word, [*_KNOWN, "--nodelist"]) for word in options)
    return hostlist.expand(take(words, _NODE_LIST)[0].get("nodes", ""))


def without_node_list(options: Sequence[str]) -> tuple[str, ...]:
    return tuple(take(map(in_full, options), _NODE_LIST)[1])


def names_cluster(options: Sequence[str]) -> bool:
    flags = (option.partition("=")[0] for option in options)
    return any(flag.startswith("-M") or flag in ("--cluster", "--clusters") for flag in flags)


def check_options(options: Sequence[str]) -> None:
    """sbatch also takes the beginning of a long option, such as `--arr`."""
    flags = (flag for flag, _ in map(split_option, options) if flag.startswith("--") and len(flag) > 3)
    refuse(options, (*_UNUSABLE, *(flag for flag in flags if _begins(flag, _UNUSABLE))))


def _begins(flag: str, options: Sequence[str]) -> list[str]:
    return [option for option in options if option.startswith(flag)]


def in_full(word: str, options: Sequence[str] = _KNOWN) -> str:
    """sbatch takes any unambiguous beginning of a long option, such as `--part`. `--gpus` is a whole one."""
    flag, equals, value = word.partition("=")
    known = _begins(flag, options)
    return known[0] + equals + value if len(flag) > 4 and len(known) == 1 and flag != "--gpus" else word


def _words(script: str) -> list[str]:
    return list(map(in_full, directive_words(script, "#SBATCH", first_command=r"[ \t]*[^#\s]")))


def asked_name(script: str, options: Sequence[str]) -> str:
    # The empty word stands in for the value of a flag that comes last and has none.
    return take([*_words(script), *options, ""], {"name": _NAME})[0].get("name", "")


def read_directives(script: str) -> JobKeys:
    keys, raw = take(_words(script), KEYS | {"cwd": _STREAMS["cwd"], "ours": _NAME})
    refuse(raw, ("-d", "--dependency"))
    check_options(raw)
    # What Slurm spells in ways that the job file does not stays Slurm's to read.
    for key, flag in (("nodes", "--nodes"), ("gpus", "--gpus-per-node")):
        if not keys.get(key, "1").isdigit():
            raw.append(f"{flag}={keys.pop(key)}")
    if re.fullmatch(r"0+\D*", memory := keys.pop("memory", "")):
        raw.append("--mem=0")
    elif memory:
        keys["memory"] = f"{memory}M" if memory.isdigit() else memory
    if "--exclusive" in raw:
        keys["exclusive"] = "true"
    return job_keys(keys, [word for word in raw if word != "--exclusive"], seconds)


def take_streams(options: Sequence[str]) -> tuple[Streams, str, tuple[str, ...]]:
    found, rest = take(map(in_full, options), _STREAMS)
    names = (found.get("input", ""), found.get("output", ""), found.get("error", found.get("output", "")))
    input, output, error = ("" if name.lower() == "none" else name for name in names)
    if (mode := found.get("mode", "truncate"))[0] not in "aAtT":
        raise ValueError(f"--open-mode is `append` or `truncate`, not {mode!r}")
    return streams(input, output, error, mode[0] in "aA"), found.get("cwd", ""), tuple(rest)


def stream_file(pattern: str, stream: str, tag: str, quoted: Callable[[str], str]) -> str:
    def value_of(found: re.Match[str]) -> str:
        if found[0] == "%%":
            return "%"
        width, letter = min(int(found[1] or 0), _WIDEST), found[2]
        if letter in "AJj":
            return (f'"$(printf %0{width}d "$SLURM_JOB_ID")"' if width else '"$SLURM_JOB_ID"') + tag
        return _TEXTS.get(letter) or str(_NUMBERS[letter]).zfill(width)

    if "\\" in pattern:  # a backslash turns all replacements off
        return quoted(re.sub(r"\\(\\?)", r"\1", pattern))
    return expanded(pattern, r"%%|%([0-9]{0,9})([AJNabjnstux])", value_of, quoted)
