"""The files through which the runner and a shared allocation's agents talk. Pure.

In the folder of the allocation's submission:

    started               made empty by the runner; the batch script writes a start record in it
    nodes/NAME.status     one line, which the node's agent writes anew whenever it changes
    nodes/NAME.orders     made empty by the agent, before its status; the runner only appends to it

Both sides open files that they know to exist, since NFS may hide a new name for a minute.
"""

from collections.abc import Iterable

from executors.jobscript.records import fields_of
from executors.model.attempts import AgentReport, NodeCapacity

FORMAT = 2  # of the orders, and of the functions that they call. Agents of another one get no job.
STARTED = "started"
LEAVE = "leave"  # the order that ends an agent and its jobs
_WHOLE = " #."  # ends each order, so that half of one is recognised


def status_file(node: str) -> str:
    return f"nodes/{node}.status"


def orders_file(node: str) -> str:
    return f"nodes/{node}.orders"


def run(line: str) -> str:
    return f"run {line}"


def cancel(records: str) -> str:
    """For a job's first node."""
    return f"cancel {records}"


def watch(records: str) -> str:
    """For each further node of a job that may ask for its stacks."""
    return f"watch {records}"


def clear(records: str) -> str:
    """For each further node of a job that was stopped, to end the ranks that are left there."""
    return f"clear {records}"


def orders(some: Iterable[str], ping: int | None) -> str:
    """It begins with a newline, which ends whatever an append that was cut off has left."""
    all_orders = [*some, *([f"ping {ping}"] if ping else [])]
    return "\n" + "".join(f"{order}{_WHOLE}\n" for order in all_orders)


def parse_status(node: str, data: bytes) -> AgentReport | None:
    """From `cpus=8 gpus=0,1 memory=4000 threads=2 ping=17 left= .`, in MiB. None unless it is whole."""
    if not data.endswith(b"\n") or (fields := fields_of(data[:-1].decode(errors="replace"))) is None:
        return None
    try:
        gpus = tuple(filter(None, fields["gpus"].split(",")))
        memory, threads = int(fields["memory"] or 0) or None, int(fields.get("threads") or 1)
        capacity = NodeCapacity(node, int(fields["cpus"]), gpus, memory, threads)
        return AgentReport(capacity, int(fields["ping"] or 0), bool(fields["left"]))
    except (KeyError, ValueError):
        return None
