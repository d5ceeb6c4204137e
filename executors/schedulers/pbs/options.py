"""Writes the options of PBS's qsub, and reads them from a job's `options` and directives. Pure."""

import math
import re
from collections.abc import Callable, Sequence

from executors.model.jobs import Streams
from executors.model.submissions import Submission
from executors.schedulers.options import (
    JobKeys,
    directive_words,
    job_keys,
    refuse,
    split_option,
    streams,
    take,
)
from executors.schedulers.pbs.parsing import seconds
from executors.schedulers.text import number


def request_options(submission: Submission) -> list[str]:
    """A chunk is a node's share; or one task, where the request says nothing about nodes."""
    request, tasks = submission.request, submission.request.task_count
    by_node = request.nodes or request.tasks_per_node or request.gpus or request.memory
    chunks = request.node_count if by_node else tasks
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
    chunk = "".join(f":{name}={value}" for name, value in amounts.items() if value)
    select = "+".join(f"1{chunk}:host={node}" for node in request.on_nodes) or f"{chunks}{chunk}"
    values = [
        ("-l", f"select={select}"),
        ("-l", place and f"place={':'.join(place)}"),
        ("-l", limit and f"walltime={limit // 3600:02}:{limit // 60 % 60:02}:{limit % 60:02}"),
        ("-q", request.queue),
        ("-A", request.account),
    ]
    return [word for flag, value in values if value for word in (flag, str(value))]


def check_options(options: Sequence[str]) -> None:
    """Each of these would make a job that we do not know, or keep qsub from returning."""
    refuse(options, ("-J", "-I", "-X", "-z", "-u", "--"))
    if any(re.search(r"(^|^-W|,)block=[Tt1Yy]", word) for word in options):
        raise ValueError("-W block cannot be used with runjobs")


def _words(script: str) -> list[str]:
    return directive_words(script, r"[ \t]*#PBS[ \t]", first_command=r"[ \t]*[^#:\s]")


def asked_name(script: str, options: Sequence[str]) -> str:
    # The empty word stands in for the value of a flag that comes last and has none.
    return take([*_words(script), *options, ""], {"name": "-N"})[0].get("name", "")


def read_directives(script: str) -> JobKeys:
    found, options = take(_words(script), {"queue": "-q", "account": "-A", "ours": "-N -k -r -R"})
    resources, raw = _take_resources(options)
    check_options(raw)
    if any(re.search(r"(^|^-W|,)depend=", word) for word in raw):
        raise ValueError("-W depend cannot be used with runjobs")
    limit = {"time": f"{seconds(resources.pop('walltime'))}s"} if "walltime" in resources else {}
    found |= _take_size(resources)
    raw += (word for name, value in resources.items() for word in ("-l", f"{name}={value}"))
    keys = job_keys(found, raw, seconds) | limit
    # PBS hands the script to this shell, which runs it itself if there is no `#!` line.
    if not script.startswith("#!") and (shells := take(options, {"shell": "-S"})[0]):
        choices = sorted(shells["shell"].split(","), key=lambda choice: "@" in choice)
        keys["shell"] = [choices[0].partition("@")[0]]
    return keys


def _take_resources(words: Sequence[str]) -> tuple[dict[str, str], list[str]]:
    """Gives what the `-l` options ask for, and the other words."""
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
    numbers = {name: number(value) or 0 for name, value in {"": count, **amounts}.items()}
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


def take_streams(options: Sequence[str]) -> tuple[Streams, str, tuple[str, ...]]:
    found, rest = take(options, {"output": "-o", "error": "-e", "join": "-j"})
    # A path may begin with a host's name. The nodes share their files with that host.
    output, error = (re.sub(r"^[\w.-]+:", "", found.get(name, "")) for name in ("output", "error"))
    if (join := found.get("join", "n")) not in ("oe", "eo", "n"):
        raise ValueError(f"-j is `oe`, `eo` or `n`, not {join!r}")
    output, error = {"oe": (output, output), "eo": (error, error), "n": (output, error)}[join]
    return streams("", output, error), "", tuple(rest)


def stream_file(pattern: str, stream: str, tag: str, quoted: Callable[[str], str]) -> str:
    """In a folder, PBS names the file after the job's id."""
    path, inside = quoted(pattern), f'"$PBS_JOBID"{tag}.{"ER" if stream == "error" else "OU"}'
    return path + inside if pattern.endswith("/") else f'{path}"$([ ! -d {path} ] || echo /{inside})"'
