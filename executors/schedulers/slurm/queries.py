"""The questions that are put to one Slurm cluster. Ids in the answers name that cluster."""

import math
import re
import time
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress

from executors.model.errors import Unreachable
from executors.model.submissions import NodeEvent, Observation, Phase
from executors.schedulers.base import QUERY_TIMEOUT, BatchExecutor, no_answer
from executors.schedulers.slurm import limits, parsing
from executors.schedulers.slurm.ids import cluster_option, is_federated, job_number, on_cluster
from executors.schedulers.slurm.parsing import parse_node_events
from executors.schedulers.text import split_rows
from executors.transport.base import NOT_FOUND, Completed

# `--me` costs the controller least, and `-a` includes hidden partitions.
_MY_JOBS = ("-h", "--me", "-a")


class Cluster:
    def __init__(self, executor: BatchExecutor, name: str) -> None:
        self._executor = executor
        self.name = name

    async def call(self, client: str, *arguments: str, timeout: float = QUERY_TIMEOUT) -> Completed:
        """Runs a client against this cluster, whichever one SLURM_CLUSTERS names."""
        argv = [self._executor.client(client), *cluster_option(self.name), *arguments]
        return await self._executor.call(argv, timeout, without=("SLURM_CLUSTERS",))

    async def ask(self, client: str, *arguments: str) -> str:
        reply = await self.call(client, *arguments)
        if reply.code:
            raise no_answer(client, reply)
        return reply.stdout

    async def queue(self, states: str) -> list[Observation]:
        text = await self.ask("squeue", *_MY_JOBS, "-r", "-t", states, "-O", parsing.QUEUE_FORMAT)
        rows = parsing.parse_queue(text)
        if before_last := parsing.evenly_spaced(rows):
            # Where an array's waiting elements are evenly spaced, `-r` leaves out the last of them.
            text = await self.ask("squeue", *_MY_JOBS, "-t", "PENDING", "-O", "ArrayJobID:|,ArrayTaskID:")
            listed = {row.id for row in rows}
            for job, elements in split_rows(text, 2):
                if job in before_last and (span := parsing.STEPPED.match(elements)):
                    row = before_last[job]._replace(id=f"{job}_{span[2]}", element=int(span[2]))
                    if row.id not in listed:
                        rows.append(row._replace(record={**row.record, "JobArrayID": row.id}))
        return [row._replace(id=on_cluster(row.id, self.name)) for row in rows] if self.name else rows

    async def with_limits(self, rows: list[Observation]) -> list[Observation]:
        """Checks each job that seems unable to start against all of its partitions."""

        def in_doubt(row: Observation) -> bool:
            return row.phase is Phase.NEVER and row.record["Reason"] != "DependencyNeverSatisfied"

        if not any(map(in_doubt, rows)):
            return rows
        text = await self.ask("squeue", *_MY_JOBS, "-t", "PENDING", "-O", limits.NEEDS_FORMAT)
        needs = {job_number(row[0]): row for row in split_rows(text, 5)}
        partitions = parsing.parse_partitions(await self.ask("sinfo", "-ha", "-o", parsing.PARTITION_FORMAT))

        def phase_of(row: Observation) -> Phase:
            return limits.phase_of(row.record["Reason"], needs.get(job_number(row.id)), partitions)

        return [row._replace(phase=phase_of(row)) if in_doubt(row) else row for row in rows]

    async def history(self, tokens: Mapping[str, str]) -> list[Observation] | None:
        """Gives what accounting has on the ids in `tokens`, or None if there is no accounting.

        A job that was renamed comes under the token that it was submitted with.
        """
        reply = await self._accounts(list(tokens), *parsing.HISTORY_FIELDS)
        if reply.code == NOT_FOUND or "accounting storage is disabled" in reply.stderr:
            return None
        if reply.code or ("error" in reply.stderr and not reply.stdout):
            raise no_answer("sacct", reply)
        found = parsing.parse_history(reply.stdout).values()
        rows = [row._replace(id=on_cluster(row.id, self.name)) for row in found]
        if others := [row for row in rows if tokens.get(row.id, row.token) != row.token]:
            # The submit command shows whether another name is a new name of our job, or another job's.
            reply = await self._accounts([row.id for row in others], "JobID", "JobName", "SubmitLine")
            lines = [(job_number(id), rest) for id, rest in split_rows(reply.stdout, 2)]
            for row in others:
                own = (rest for job, rest in lines if job == job_number(row.id))
                if any(rest.startswith(f"{row.token}|") and f"={tokens[row.id]} " in rest for rest in own):
                    rows.append(row._replace(token=tokens[row.id]))
        return rows

    async def _accounts(self, ids: Sequence[str], *fields: str) -> Completed:
        numbers = ",".join(dict.fromkeys(map(job_number, ids)))
        scope = ["--federation"] * (not self.name and any(map(is_federated, ids)))
        return await self.call("sacct", *scope, "-nPXD", "-j", numbers, "-o", ",".join(fields))

    async def failed_node(self, id: str) -> str:
        """Slurm 23.02 and later name the node whose failure ended a job, even if it is up again."""
        with suppress(Unreachable):
            reply = await self.call("scontrol", "show", "job", id.partition(";")[0])
            if found := re.search(r"(?<!\S)FailedNode=(\S+)", reply.stdout):
                return found[1]
        return ""

    async def node_events(self, nodes: Collection[str], since: float | None = None) -> list[NodeEvent]:
        names = ",".join(sorted(nodes))
        text = await self.ask("sinfo", "-haRN", "-n", names, "-o", "%N|%H||%T|%u|%E")
        now = parse_node_events(text, "sinfo")
        past: list[NodeEvent] = []
        if since is not None:
            with suppress(Unreachable):  # there may be no accounting
                text = await self._executor.ask(
                    *("sacctmgr", "-nP", "show", "event", f"nodes={names}"),
                    *[f"clusters={self.name}"] * bool(self.name),
                    f"start=now-{max(math.ceil(time.time() - since), 0) + 60}",
                    "format=NodeName,TimeStart,TimeEnd,State,User,Reason",
                )
                past = parse_node_events(text, "sacctmgr")
        # The two spell a state differently, so the reason is what they have in common.
        ongoing = {(event.node, event.text.partition(",")[2]) for event in past if event.end is None}
        return past + [event for event in now if (event.node, event.text.partition(",")[2]) not in ongoing]
