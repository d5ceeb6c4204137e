"""Finds the size of a test whose command holds a parallel launcher, such as `mpiexec -n 12 ./solver`."""

import posixpath
import re
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

_LAUNCHER = re.compile(r"(mpiexec|mpirun)([._-][\w.-]+)?|srun|aprun|jsrun|lrun|ibrun|orterun|prterun|flux")
_MAY_HAVE_ONE = re.compile(r"mpiexec|run|flux")
_COUNTS = {"-n": "ranks", "-np": "ranks", "--np": "ranks", "--n": "ranks", "--ntasks": "ranks"}
_COUNTS |= dict.fromkeys(("-ppn", "--ppn", "-perhost", "-npernode", "--npernode"), "ranks_per_node")
_COUNTS_OF_SCHEDULERS = _COUNTS | {
    "-N": "nodes",
    "--nodes": "nodes",
    "--ntasks-per-node": "ranks_per_node",
    "--tasks-per-node": "ranks_per_node",
    "-c": "cpus_per_rank",
    "--cpus-per-task": "cpus_per_rank",
    "--cores-per-task": "cpus_per_rank",
    "--gpus-per-task": "gpus_per_rank",
    "--gpus-per-node": "gpus_per_node",
}
_TAKES_NO_VALUE = re.compile(r"--?(oversubscribe|allow-run-as-root|exclusive|exact|overlap|label|l|u|q|v)")
_TAKES_TWO_VALUES = re.compile(r"--?(g?mca|prtemca|g?env)")


class Launch(NamedTuple):
    """0 stands for what the launcher's line does not say."""

    ranks: int = 0
    nodes: int = 0
    cpus_per_rank: int = 0
    spread: int = 0  # With no `nodes`, how many it fills with the ranks that it puts on each.
    gpus_per_rank: int = 0
    gpus_per_node: int = 0


def is_launcher(program: str) -> bool:
    return bool(_LAUNCHER.fullmatch(posixpath.basename(program)))


def launcher_in(text: str) -> str | None:
    """Returns the first launcher that shell text names outside comments. `flux` alone is too common."""
    words = re.findall(r"[^\s;&|()`\"']+", re.sub(r"(?m)(^|\s)#.*", "", text))
    for word, following in pairwise([*words, ""]):
        if is_launcher(name := posixpath.basename(word)) and (name != "flux" or following == "run"):
            return name
    return None


def launch_in(command: Sequence[str]) -> Launch:
    """Also finds a launcher inside an argument, as of `sh -c` or `cmake -DCOMMAND=...`. The widest counts."""
    if not _MAY_HAVE_ONE.search(line := " ".join(command)):
        return Launch()
    # A flag is parted from its value at `=`, but a value such as NAME=TEXT stays one word.
    words = re.findall(r"-[^\s;=\"']*|[^\s;=\"'][^\s;\"']*", line)
    names = (posixpath.basename(word.rpartition("=")[2]) for word in words)
    found = [_read(name, words[index + 1 :]) for index, name in enumerate(names) if _LAUNCHER.fullmatch(name)]
    return max(found, default=Launch())


def _read(launcher: str, words: list[str]) -> Launch:
    flags = _COUNTS_OF_SCHEDULERS if launcher in ("srun", "flux") else _COUNTS
    words = words[1:] if launcher == "flux" else words  # after `run`
    # Colons part the programs of one launch.
    cuts = [-1, *(index for index, word in enumerate(words) if word == ":"), len(words)]
    parts = [_counts(words[start + 1 : end], flags) for start, end in pairwise(cuts)]
    nodes = parts[0].get("nodes", 0)
    ranks = sum(part.get("ranks", 0) for part in parts) or nodes * parts[0].get("ranks_per_node", 1)
    each = 0 if nodes else parts[0].get("ranks_per_node", 0)
    gpus = (parts[0].get(name, 0) for name in ("gpus_per_rank", "gpus_per_node"))
    return Launch(ranks, nodes, parts[0].get("cpus_per_rank", 0), each and -(-ranks // each), *gpus)


def _counts(words: list[str], flags: dict[str, str]) -> dict[str, int]:
    """Stops at the program, whose own -n says nothing of ranks."""
    found: dict[str, int] = {}
    values = 0  # how many more words may belong to the last flag
    for word, following in pairwise([*words, ""]):
        if not word.startswith("-"):
            if not (values or word.isdigit()):
                break
            values = max(values - 1, 0)
            continue
        joined = re.fullmatch(r"(-[a-zA-Z])([0-9]+)", word)
        flag, value = joined.groups() if joined else (word, following)
        if flag.endswith("-map-by") and (each := re.match(r"ppr:([0-9]+):node", value)):
            flag, value = "-ppn", each[1]
        if flag in flags and re.fullmatch(r"[0-9]{1,7}", value):
            found.setdefault(flags[flag], int(value))
        values = (
            0 if joined or _TAKES_NO_VALUE.fullmatch(word) else 2 if _TAKES_TWO_VALUES.fullmatch(word) else 1
        )
    return found
