"""The --input, --output, --error and --cwd of `flux batch`, and its templates in file names. Pure."""

import re
from collections.abc import Callable, Sequence

from executors.model.jobs import Streams
from executors.schedulers.streams import HOST, expanded, streams, take

_FLAGS = {"input": "--input", "output": "--output", "error": "--error", "cwd": "--cwd"}
_TEXTS = {"name": '"$RUNJOBS_JOB"', "node.name": HOST, "node.id": "0"}
_FIELD = (
    r"\{\{ *(?:(?:job)?id(?:\.(f58|f58plain|dec|hex|dothex|words|kvs))?|(name|node\.name|node\.id)) *\}\}"
)


def take_streams(options: Sequence[str]) -> tuple[Streams, str, tuple[str, ...]]:
    found, rest = take(options, _FLAGS)
    names = (found.get("input", ""), found.get("output", ""), found.get("error", found.get("output", "")))
    input, output, error = ("" if name in ("kvs", "none") else name for name in names)
    append = any(word.endswith("output.mode=append") for word in rest)
    return streams(input, output, error, append), found.get("cwd", ""), rest


def stream_file(pattern: str, stream: str, tag: str, quoted: Callable[[str], str]) -> str:
    def value_of(found: re.Match[str]) -> str:
        if found[2]:
            return _TEXTS[found[2]]
        return (f'"$(flux job id --to={found[1]} "$rj_id")"' if found[1] else '"$rj_id"') + tag

    return expanded(pattern, _FIELD, value_of, quoted)
