"""Reads a batch script's directives for PBS, and checks raw options. Pure."""

import re
import shlex
from collections.abc import Sequence

from executors.schedulers.directives import last_value, sort_options, split_option
from executors.schedulers.pbs.parsing import number, seconds

_KEYS = {"-q": "queue", "-A": "account"}
_OURS = ("-N", "-k", "-r", "-R")
# Each would make a job that we do not know, or keep qsub from returning.
_UNUSABLE = ("-J", "-I", "-X", "-z", "-u", "--")


def check_options(options: Sequence[str]) -> None:
    for word in options:
        if (flag := split_option(word)[0]) in _UNUSABLE:
            raise ValueError(f"{flag} cannot be used with runjobs")
        if re.search(r"(^|^-W|,)block=[Tt1Yy]", word):
            raise ValueError("-W block cannot be used with runjobs")


def _words(script: str) -> list[str]:
    words: list[str] = []
    for line in map(str.strip, script.splitlines()):
        if line and not line.startswith(("#", ":")):
            break
        if re.match(r"#PBS\s", line):
            words += shlex.split(line.removeprefix("#PBS"), comments=True)
    return words


def asked_name(script: str, options: Sequence[str]) -> str:
    return last_value([*_words(script), *options], "-N")


def read_directives(script: str) -> dict[str, str | list[str]]:
    words = _words(script)
    keys = sort_options(words, _KEYS, _OURS, _UNUSABLE)
    # PBS hands the script to this shell, which runs it itself if there is no `#!` line.
    if not script.startswith("#!") and (shells := last_value(words, "-S")):
        choices = sorted(shells.split(","), key=lambda choice: "@" in choice)
        keys["shell"] = [choices[0].partition("@")[0]]
    resources, raw = _take_resources(keys.pop("options", []))
    check_options(raw)
    if any(re.search(r"(^|^-W|,)depend=", word) for word in raw):
        raise ValueError("-W depend cannot be used with runjobs")
    if "walltime" in resources:
        keys["time"] = f"{seconds(resources.pop('walltime'))}s"
    keys |= _take_size(resources)
    raw += (word for name, value in resources.items() for word in ("-l", f"{name}={value}"))
    return keys | ({"options": raw} if raw else {})


def _take_resources(words: Sequence[str]) -> tuple[dict[str, str], list[str]]:
    """What the `-l` options ask for, and the other words."""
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
