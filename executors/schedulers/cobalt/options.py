"""Reads the options of Cobalt's qsub, from a job's `options` and from a script's directives. Pure."""

from collections.abc import Callable, Sequence
from itertools import takewhile

from executors.model.jobs import Streams
from executors.schedulers.cobalt.parsing import seconds
from executors.schedulers.options import JobKeys, expanded, job_keys, refuse, streams, take

_KEYS = {
    "nodes": "-n --nodecount",
    "tasks": "--proccount",
    "queue": "-q --queue",
    "account": "-A --project",
    "time": "-t --time",
    "cwd": "--cwd",
    "ours": "--jobname --debuglog --mode",
}
_STREAMS = {
    "input": "-i --inputfile",
    "output": "-o --output",
    "error": "-e --error",
    "prefix": "-O --outputprefix",
    "cwd": "--cwd",
}


def check_options(options: Sequence[str]) -> None:
    words = take(options, _STREAMS)[1]
    refuse(words, ("-I", "--interactive"))
    for word in words:
        # In a variable, the first would crash qstat, and the second could forge a line of the log.
        if not word.isascii() or "\n" in word:
            raise ValueError(f"Cobalt cannot take {word!r} as an option; set such a value with `env`")


def read_directives(script: str) -> JobKeys:
    lines = takewhile(lambda line: line.startswith("#COBALT"), script.splitlines()[1:])
    found, raw = take((word for line in lines for word in line.split()[1:]), _KEYS)
    refuse(raw, ("--dependencies",))
    check_options(raw)
    return job_keys(found, raw, seconds)


def take_streams(options: Sequence[str]) -> tuple[Streams, str, tuple[str, ...]]:
    found, rest = take(options, _STREAMS)
    prefix = found.get("prefix", "")
    output, error = (found.get(name, prefix and f"{prefix}.{name}") for name in ("output", "error"))
    return streams(found.get("input", ""), output, error, append=True), found.get("cwd", ""), tuple(rest)


def stream_file(pattern: str, stream: str, tag: str, quoted: Callable[[str], str]) -> str:
    field = r"\$(jobid|COBALT_JOBID)\b|\$\{(jobid|COBALT_JOBID)\}"
    return expanded(pattern, field, lambda found: f'"$COBALT_JOBID"{tag}', quoted)
