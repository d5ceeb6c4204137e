"""Reads a batch script's directives for Flux, and checks raw options. Pure."""

import math
import re
import shlex
from collections.abc import Sequence

from executors.schedulers.directives import sort_options, split_option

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
_OURS = ("--job-name",)
# Each would make no job, or one that we do not know.
_UNUSABLE = ("--wrap", "--dry-run", "--quiet", "-h", "--help")


def check_options(options: Sequence[str]) -> None:
    for word in options:
        if (flag := split_option(word)[0]) in _UNUSABLE:
            raise ValueError(f"{flag} cannot be used with runjobs")


def read_directives(script: str) -> dict[str, str | list[str]]:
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
