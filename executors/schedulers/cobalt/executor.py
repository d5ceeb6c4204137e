"""Cobalt: `qsub`, `qstat` and `qdel`.

`qstat` lists only live jobs, and no exit code. The final status is a line of the job's cobaltlog,
which one thread writes for all users at a line a second, so it can come long after the job has gone.
"""

import math
import os
import re
import time
from collections.abc import Collection, Sequence

from executors.model.jobs import Request
from executors.model.states import Verdict
from executors.model.submissions import (
    Accepted,
    NodeEvent,
    NodeState,
    Observation,
    Outcome,
    Submission,
    Survey,
    Ticket,
)
from executors.model.words import one_line
from executors.schedulers.base import no_answer
from executors.schedulers.built_in import BuiltInExecutor, if_out_of_time
from executors.schedulers.cobalt import options
from executors.schedulers.cobalt.abilities import ABILITIES
from executors.schedulers.cobalt.parsing import log_path, parse_log, parse_nodes, parse_queue, parse_queues
from executors.schedulers.identity import Owners
from executors.schedulers.options import take
from executors.schedulers.replies import SubmitErrors
from executors.schedulers.text import number
from executors.transport.base import Completed

LEAST_MINUTES = 5
DEFAULT_MINUTES = 60
_HEADER = "JobID:State:Location:JobName"
_ERRORS = SubmitErrors(
    unavailable=r"(?s)component error.*connect to|Proxy\.py\s+:L#",
    reached=r"Fault|Traceback",
    # A `Fault` is an answer from the server. Any other component error leaves open what the server did.
    interrupted=r"(?s)Traceback|timed? ?out|[Cc]onnection|\A(?!.*Fault).*component error",
    closed=r"queue is (draining|stopped)",
    full=r"limit of \d+ jobs .* has been reached",
    refused=r"(?m)^Filter \S+ failed$",
    noise=r"No handlers could be found.*\n?|(?s:\AUsage:.*?(?=qsub: error))",
)


class CobaltExecutor(BuiltInExecutor):
    abilities = ABILITIES
    clients = ("qstat", "qdel")
    telltales = ("qsub", "nodelist")
    submit_client = ("qsub",)
    cancel_client = ("qdel",)
    directive_mark = "#COBALT"
    directives_have_quoting = False
    check_options = staticmethod(options.check_options)
    directives = staticmethod(options.read_directives)

    def request_options(self, submission: Submission) -> list[str]:
        request = submission.request
        values = {
            "-n": request.node_count,
            "-t": max(math.ceil(request.time / 60), LEAST_MINUTES) if request.time else DEFAULT_MINUTES,
            "--proccount": (request.tasks or request.tasks_per_node) and request.task_count,
            "-q": request.queue,
            "-A": request.account,
        }
        return [word for flag, value in values.items() if value for word in (flag, str(value))]

    def submit_command(self, submission: Submission) -> list[str]:
        """qsub takes `--attrs` only once, so the nodes join the job's own."""
        if nodes := (request := submission.request).on_nodes:
            own, others = take(request.options, {"attrs": "--attrs"})
            attrs = ":".join([*own.values(), f"location={','.join(nodes)}"])
            submission = submission._replace(request=request._replace(options=(*others, "--attrs", attrs)))
        return super().submit_command(submission)

    def own_options(self, submission: Submission) -> list[str]:
        return [
            *("--mode", "script", "--jobname", submission.token, "--cwd", submission.folder),
            *("-O", f"{submission.folder}/$jobid", "--debuglog", log_path(submission.folder, "$jobid")),
        ]

    def submitted(self, submission: Submission, reply: Completed) -> Outcome:
        # A site's message may follow the id, and a launcher's may come before it.
        alone = re.findall(r"^([0-9]+) *$", reply.stdout, re.M)
        found = alone or re.findall(r"^([0-9]+)(?!\S)", reply.stdout, re.M)
        if found and reply.code == 0:
            return Accepted((found[0],))
        return _ERRORS.outcome(reply, bool(found))

    async def poll(self, tickets: Sequence[Ticket]) -> list[Observation]:
        owners = Owners(tickets)
        rows = await self._queue([ticket.id for ticket in tickets if ticket.id])
        others = [row.id for row in rows if row.token not in owners.tokens and owners.has_id(row.id)]
        folders = {row.id: row.record.get("OutputDir") for row in await self._details(others, "OutputDir")}
        return owners.claimed(rows, lambda row: folders.get(row.id) or "")

    async def gather(self, tickets: Sequence[Ticket]) -> list[Observation]:
        paths = {log_path(ticket.folder, ticket.id): ticket for ticket in tickets if ticket.id}
        logs = await self.transport.collect(list(paths))
        rows = (parse_log(paths[path], data.decode(errors="replace")) for path, data in logs.items())
        return [row for row in rows if row]

    async def live_jobs(self, prefix: str) -> list[Observation]:
        return await self._queue([])

    async def why_enclosing_job_ends(self) -> Verdict | None:
        end = number(os.environ.get("COBALT_ENDTIME", ""))
        return if_out_of_time(end - time.time()) if end else None

    async def survey(self) -> Survey:
        queues = parse_queues(await self.ask("qstat", "-Q"))
        version = await self.call([self.client("qstat"), "--version"])
        return Survey(one_line(version.stdout) or "Cobalt, version not given", queues)

    async def most_nodes(self, queue: str | None) -> int | None:
        reply = await self.call([self.client("nodelist")])
        return (len(parse_nodes(reply.stdout, queue or "default")) or None) if reply.code == 0 else None

    async def list_nodes(self, request: Request | None) -> list[NodeState]:
        return parse_nodes(await self.ask("nodelist"), (request.queue or "default") if request else "")

    async def node_events(self, nodes: Collection[str], since: float | None = None) -> list[NodeEvent]:
        """Marking a node as down does nothing to its jobs, so it explains a failure but excuses none."""
        rows = (line.split() for line in (await self.ask("nodelist")).splitlines())
        return [
            NodeEvent(row[0], None, None, "marked down", "nodelist")
            for row in rows
            if "down" in row[2:3] and row[0] in nodes
        ]

    async def _queue(self, ids: Sequence[str]) -> list[Observation]:
        user = (await self.transport.host()).user
        reply = await self.call([self.client("qstat"), "-l", "--header", _HEADER, "-u", user])
        if reply.code and ids and "Traceback" in reply.stderr:
            # Any job of the user's with text that is not ASCII crashes a qstat that lists it.
            return await self._details(ids)
        if reply.code:
            raise no_answer("qstat", reply)
        return parse_queue(reply.stdout)

    async def _details(self, ids: Sequence[str], *more: str) -> list[Observation]:
        if not ids:
            return []
        reply = await self.call([self.client("qstat"), "-l", "--header", ":".join([_HEADER, *more]), *ids])
        if reply.code and reply != (1, "", ""):  # which means that all have left
            raise no_answer("qstat", reply)
        return parse_queue(reply.stdout)
