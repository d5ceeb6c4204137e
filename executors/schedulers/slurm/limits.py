"""Tells whether a pending job can ever start, where the reason that Slurm gives does not settle it. Pure.

The reason describes only the last partition or QOS that Slurm tried, and `PartitionNodeLimit` is
also given when too many of a partition's nodes are drained.
"""

from collections.abc import Mapping
from contextlib import suppress

from executors.model.submissions import Phase, Queue
from executors.schedulers.slurm.parsing import node_range, seconds

NEEDS_FORMAT = "JobArrayID:|,Partition:|,QOS:|,TimeLimit:|,NumNodes:"


def phase_of(reason: str, needs: list[str] | None, partitions: Mapping[str, Queue]) -> Phase:
    """Judges a job whose reason, taken by itself, cannot clear. `needs` is its row in NEEDS_FORMAT."""
    if needs is None:  # It has started or ended since.
        return Phase.PENDING
    _, names, qos, time, nodes = needs
    if not any(name not in partitions or _admits(partitions[name], time, nodes) for name in names.split(",")):
        return Phase.NEVER
    if "," in names or "," in qos:
        return Phase.PENDING
    return Phase.STARVED if reason == "PartitionNodeLimit" else Phase.NEVER


def _admits(partition: Queue, time: str, nodes: str) -> bool:
    with suppress(ValueError):  # The job may leave its time limit to the partition.
        if partition.max_time and seconds(time) > partition.max_time:
            return False
    fewest, most = node_range(nodes)
    has_enough = partition.max_nodes is None or fewest <= partition.max_nodes
    return has_enough and most >= (partition.min_nodes or 0)
