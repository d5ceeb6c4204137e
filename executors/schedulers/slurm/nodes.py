"""Reads which nodes a job could get, and their states, from `sinfo`. Pure."""

import re
from collections.abc import Mapping

from executors.model import hostlist
from executors.model.submissions import NodeState
from executors.model.words import plural
from executors.schedulers.slurm.parsing import gpu_count
from executors.schedulers.text import split_rows

FORMAT = "%N|%P|%T|%G|%f|%E"
# A state may end in signs. `*` is for a node that does not answer. One that is powered down starts for a job.
_OUT_OF_SERVICE = re.compile(r"(?<![a-z_])(down|drain|fail|inval|future|unk|error)|\*")


def parse(text: str, choice: Mapping[str, str] | None = None, gpus: int = 0) -> list[NodeState]:
    """`choice` has the job's queue, which is empty for the default, and what its raw options say of nodes."""
    found: dict[str, NodeState] = {}
    excluded = set(hostlist.expand((choice or {}).get("exclude_nodes", "")))
    lists = [set(hostlist.expand(choice[key])) for key in ("nodes", "reserved") if choice and key in choice]
    idle = ("idle", "idle~", *(("reserved", "maint") if choice and "reserved" in choice else ()))
    for name, partition, state, gres, features, reason in split_rows(text, 6):
        if not all(name in each for each in lists):
            continue
        if name in excluded or (choice and not _is_chosen(partition, features, choice)):
            continue
        why = ""
        if _OUT_OF_SERVICE.search(state):
            why = state.rstrip("*") if "*" not in state or "down" in state else "not responding"
            why += f" ({reason})" * (reason not in ("", "none"))
        elif gpu_count(gres) < gpus:
            why = f"a node with {plural(gpu_count(gres), 'GPU')}"
        found[name] = NodeState(name, why, idle=state in idle)
    return list(found.values())


def of_reservations(text: str, names: str) -> str:
    """Gives the host list of these reservations, from `scontrol -o show reservations`."""
    found = re.findall(r"(?m)^ReservationName=(\S+) .*? Nodes=(\S+)", text)
    return ",".join(nodes for name, nodes in found if name in names.split(","))


def _is_chosen(partition: str, features: str, choice: Mapping[str, str]) -> bool:
    queue, constraint = choice["queue"], choice.get("constraint", "")
    if not (partition.removesuffix("*") in queue.split(",") if queue else partition.endswith("*")):
        return False
    if not constraint or re.search(r"[(\[*]", constraint):  # Such an expression is left to Slurm.
        return True
    has = set(features.split(","))
    return any(has.issuperset(re.split("[&,]", each)) for each in constraint.split("|"))
