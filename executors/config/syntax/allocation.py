"""The value of the key `allocation`, and of the flag `--allocation`."""

from executors.config.source.problems import shown
from executors.config.source.tree import Node
from executors.config.syntax import tables, values
from executors.config.syntax.tables import Key
from executors.config.syntax.values import Kind, duration, or_none, whole
from executors.model.jobs import AllocationSpec

_KEYS = {
    "nodes": Key(whole(1), "Its nodes. Default: what the widest job needs."),
    "cpus": Key(whole(1), "CPUs on each node. Default: the whole node."),
    "gpus": Key(whole(0, 1024), "GPUs on each node. Default: the whole node's."),
    "memory": Key(values.MEMORY, "Memory on each node. Default: the whole node's."),
    "time": Key(duration(bare_seconds=False), "Its time limit. Default: 1h, or the longest job's."),
    "count": Key(whole(1), "How many there may be at once. Default 1."),
    "idle": Key(duration(zero=True), "How long it is kept with nothing to run. Default 1m."),
}


def _read(node: Node) -> AllocationSpec:
    if not isinstance(node.value, dict):
        if (text := values.word(node)).lower() == "current":
            return AllocationSpec(current=True)
        pairs = [[part.strip() for part in pair.partition("=")] for pair in text.split(",")]
        if not all(equals for _, equals, _ in pairs):
            example = "{nodes: 4, time: 1h}" if node.file else "nodes=4,time=1h"
            raise node.error(
                f"{shown(text)} is not understood; write `current`, `none`, or such as {example}"
            )
        if len({key for key, _, _ in pairs}) < len(pairs):
            raise node.error(f"{shown(text)} gives a key twice")
        prefix = "" if node.file else f"{node.key} "
        node = node.holding({key: Node(value, node.file, node.line, prefix + key) for key, _, value in pairs})
    found = tables.record(node, _KEYS, "`allocation`" if node.file else node.key)
    return AllocationSpec(at_once=found.pop("count", 1), time_named="time" in found, **found)


ALLOCATION = or_none(Kind(_read, {"anyOf": [{"type": "string"}, tables.schema(_KEYS)]}))
