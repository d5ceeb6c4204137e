"""Reads a batch script's directives for Slurm, and checks raw options. Pure."""

import re
import shlex
from collections.abc import Sequence

from executors.schedulers.directives import last_value, sort_options, split_option
from executors.schedulers.slurm.parsing import seconds

KEYS = {
    flag: key
    for key, flags in {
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
    }.items()
    for flag in flags.split()
}
_OURS = ("-J", "--job-name")
_OF_STREAMS = ("--output", "--error", "--open-mode", "--input", "--chdir")
_OTHER_OPTIONS = ("--gpus",)  # whole options that look like the beginning of one above
# Each would make a job that we do not know, or cannot see.
_UNUSABLE = (
    "-a",
    "--array",
    "-W",
    "--wait",
    "--wrap",
    "--test-only",
    "hetjob",
)


def check_options(options: Sequence[str]) -> None:
    for word in options:
        flag = split_option(word)[0]
        shortened = len(flag) > 3 and any(each.startswith(flag) for each in _UNUSABLE if "--" in each)
        if flag in _UNUSABLE or shortened:
            raise ValueError(f"{flag} cannot be used with runjobs")


def _words(script: str) -> list[str]:
    words: list[str] = []
    for line in script.splitlines():
        if line.strip() and not line.lstrip().startswith("#"):
            break
        if line.startswith("#SBATCH"):
            words += shlex.split(line.removeprefix("#SBATCH"), comments=True)
    return [in_full(word) for word in words]


def in_full(word: str) -> str:
    """sbatch takes any unambiguous beginning of a long option, such as `--part` or `--ntasks-per-no`."""
    flag, equals, value = word.partition("=")
    known = [each for each in (*KEYS, *_OURS, *_OF_STREAMS, "--requeue") if each.startswith(flag)]
    if len(flag) < 5 or not flag.startswith("--") or flag in _OTHER_OPTIONS or len(known) != 1:
        return word
    return known[0] + equals + value


def asked_name(script: str, options: Sequence[str]) -> str:
    return last_value([*_words(script), *options], "-J", "--job-name")


def read_directives(script: str) -> dict[str, str | list[str]]:
    keys = sort_options(
        _words(script), KEYS | {"-D": "cwd", "--chdir": "cwd"}, _OURS, (*_UNUSABLE, "-d", "--dependency")
    )
    raw = list(keys.pop("options", []))
    check_options(raw)
    # What Slurm spells in ways that the job file does not stays Slurm's to read.
    for key, flag in (("nodes", "--nodes"), ("gpus", "--gpus-per-node")):
        if not str(keys.get(key, 1)).isdigit():
            raw.append(f"{flag}={keys.pop(key)}")
    if memory := str(keys.pop("memory", "")):
        if re.fullmatch(r"0+\D*", memory):
            raw.append("--mem=0")
        else:
            keys["memory"] = f"{memory}M" if memory.isdigit() else memory
    if "time" in keys and (limit := seconds(str(keys.pop("time")))):
        keys["time"] = f"{limit}s"
    if "--exclusive" in raw:
        raw = [word for word in raw if word != "--exclusive"]
        keys["exclusive"] = "true"
    return keys | ({"options": raw} if raw else {})
