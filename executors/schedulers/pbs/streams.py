"""qsub's -o, -e and -j. Pure."""

import re
from collections.abc import Callable, Sequence

from executors.model.jobs import Streams
from executors.schedulers.streams import streams, take


def take_streams(options: Sequence[str]) -> tuple[Streams, str, tuple[str, ...]]:
    found, rest = take(options, {"output": "-o", "error": "-e", "join": "-j"})
    # A path may begin with a host's name. The nodes share their files with that host.
    output, error = (re.sub(r"^[\w.-]+:", "", found.get(name, "")) for name in ("output", "error"))
    if (join := found.get("join", "n")) not in ("oe", "eo", "n"):
        raise ValueError(f"-j is `oe`, `eo` or `n`, not {join!r}")
    output, error = {"oe": (output, output), "eo": (error, error), "n": (output, error)}[join]
    return streams("", output, error), "", rest


def stream_file(pattern: str, stream: str, tag: str, quoted: Callable[[str], str]) -> str:
    """In a folder, PBS names the file after the job's id."""
    path, inside = quoted(pattern), f'"$PBS_JOBID"{tag}.{"ER" if stream == "error" else "OU"}'
    return path + inside if pattern.endswith("/") else f'{path}"$([ ! -d {path} ] || echo /{inside})"'
