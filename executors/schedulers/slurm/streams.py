"""sbatch's --input, --output, --error, --open-mode and --chdir, and its filename patterns. Pure."""

import re
from collections.abc import Callable, Sequence

from executors.model.jobs import Streams
from executors.schedulers.slurm.directives import in_full
from executors.schedulers.streams import HOST, expanded, streams, take

_FLAGS = {
    "input": "-i --input",
    "output": "-o --output",
    "error": "-e --error",
    "mode": "--open-mode",
    "cwd": "-D --chdir",
}
_NO_ARRAY = 4294967294  # what Slurm gives for %a in a job that is no array
_NUMBERS = {"a": _NO_ARRAY, "b": _NO_ARRAY % 10, "n": 0, "t": 0}
_TEXTS = {"N": HOST, "s": "batch", "u": '"$(id -un)"', "x": '"$SLURM_JOB_NAME"'}
_WIDEST = 10


def take_streams(options: Sequence[str]) -> tuple[Streams, str, tuple[str, ...]]:
    found, rest = take(list(map(in_full, options)), _FLAGS)
    names = (found.get("input", ""), found.get("output", ""), found.get("error", found.get("output", "")))
    input, output, error = ("" if name.lower() == "none" else name for name in names)
    if (mode := found.get("mode", "truncate"))[0] not in "aAtT":
        raise ValueError(f"--open-mode is `append` or `truncate`, not {mode!r}")
    return streams(input, output, error, mode[0] in "aA"), found.get("cwd", ""), rest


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
