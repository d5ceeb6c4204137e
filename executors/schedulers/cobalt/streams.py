"""qsub's -i, -o, -e, -O and --cwd. Pure."""

from collections.abc import Callable, Sequence

from executors.model.jobs import Streams
from executors.schedulers.streams import expanded, streams, take

_FLAGS = {
    "input": "-i --inputfile",
    "output": "-o --output",
    "error": "-e --error",
    "prefix": "-O --outputprefix",
    "cwd": "--cwd",
}


def take_streams(options: Sequence[str]) -> tuple[Streams, str, tuple[str, ...]]:
    found, rest = take(options, _FLAGS)
    prefix = found.get("prefix", "")
    output, error = (found.get(name, prefix and f"{prefix}.{name}") for name in ("output", "error"))
    return streams(found.get("input", ""), output, error, append=True), found.get("cwd", ""), rest


def stream_file(pattern: str, stream: str, tag: str, quoted: Callable[[str], str]) -> str:
    field = r"\$(jobid|COBALT_JOBID)\b|\$\{(jobid|COBALT_JOBID)\}"
    return expanded(pattern, field, lambda found: f'"$COBALT_JOBID"{tag}', quoted)
