"""Reads a batch script's directives for Cobalt, and checks raw options. Pure."""

from collections.abc import Sequence

from executors.schedulers.cobalt.parsing import seconds
from executors.schedulers.cobalt.streams import take_streams
from executors.schedulers.directives import sort_options, split_option

_KEYS = {
    flag: key
    for key, flags in {
        "nodes": "-n --nodecount",
        "tasks": "--proccount",
        "queue": "-q --queue",
        "account": "-A --project",
        "time": "-t --time",
        "cwd": "--cwd",
    }.items()
    for flag in flags.split()
}
_OURS = ("--jobname", "--debuglog", "--mode")
_UNUSABLE = ("-I", "--interactive")


def check_options(options: Sequence[str]) -> None:
    for word in take_streams(options)[2]:
        if (flag := split_option(word)[0]) in _UNUSABLE:
            raise ValueError(f"{flag} cannot be used with runjobs")
        # In a variable, the first would crash qstat, and the second could forge a line of the log.
        if not word.isascii() or "\n" in word:
            raise ValueError(f"Cobalt cannot take {word!r} as an option; set such a value with `env`")


def read_directives(script: str) -> dict[str, str | list[str]]:
    words: list[str] = []
    for line in script.splitlines()[1:]:
        if not line.startswith("#COBALT"):
            break
        words += line.split()[1:]
    keys = sort_options(words, _KEYS, _OURS, ("--dependencies", *_UNUSABLE))
    check_options(list(keys.get("options", ())))
    if "time" in keys and (limit := seconds(str(keys.pop("time")))):
        keys["time"] = f"{limit}s"
    return keys
