"""Completes what Slurm lists of an ended job, from the job's log and the state of its nodes."""

from collections.abc import Sequence
from contextlib import suppress

from executors.model.errors import Unreachable
from executors.model.states import Reason
from executors.model.submissions import NodeEvent, Observation, Phase
from executors.schedulers.built_in import NODE_FAULTS, failed_unexplained, lacks_failed_node
from executors.schedulers.slurm.messages import logged_cause, with_log
from executors.schedulers.slurm.queries import Cluster


def needs_log(row: Observation) -> bool:
    if row.phase is not Phase.ENDED:
        return row.phase is Phase.FORGOTTEN
    return row.cause in (Reason.EXTERNAL, *NODE_FAULTS) or failed_unexplained(row)


async def completed(cluster: Cluster, ended: Sequence[tuple[Observation, str | None]]) -> list[Observation]:
    """Takes jobs of one cluster, each with its log if it has one."""
    rows = [row if log is None else with_log(row, log) for row, log in ended]
    # Since 23.02 a failed prolog leaves only a cancelled job that has nodes, and a reason on one of them.
    silent = {
        row.id
        for row, log in ended
        if row.cause is Reason.EXTERNAL and row.nodes and logged_cause(log or "") is None
    }
    unsolved = {row.id for row in rows if lacks_failed_node(row)}
    if not (nodes := {node for row in rows if row.id in silent or row.id in unsolved for node in row.nodes}):
        return rows
    events = await cluster.node_events(nodes)
    for index, row in enumerate(rows):
        own = [event for event in events if event.node in row.nodes]
        if row.id in silent or (row.id in unsolved and row.cause is Reason.LAUNCH_FAILED):
            rows[index] = _with_failed_prolog(row, own)
        elif row.id in unsolved:
            failed = tuple(event.node for event in own if event.down)
            if len(failed) != 1:  # it may be up again, and its neighbours may seem down for a moment
                with suppress(Unreachable):
                    failed = tuple({await cluster.failed_node(row.id)}.intersection(row.nodes)) or failed
            rows[index] = row._replace(failed_nodes=failed)
    return rows


def _with_failed_prolog(row: Observation, events: Sequence[NodeEvent]) -> Observation:
    if failed := tuple(event.node for event in events if "prolog" in event.text.lower()):
        text = f"{row.text}, prolog error on {','.join(failed)}"
        return row._replace(cause=Reason.LAUNCH_FAILED, text=text, failed_nodes=failed)
    if row.cause is Reason.LAUNCH_FAILED:  # Slurm drains a node that it cannot launch on, or marks it down
        return row._replace(failed_nodes=tuple(event.node for event in events))
    return row
