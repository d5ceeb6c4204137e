"""OpenPBS and PBS Professional: `qsub`, `qselect`, `qstat`, `qdel` and `pbsnodes`.

Jobs are read from qstat's plain text. Its JSON is not valid on older releases, and on newer ones
silently holds only the first of several jobs. Where the server keeps no history, the only final
status is what the node wrote in the job's log.
"""

import os
import time
from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import suppress

from executors.model.jobs import ExecutorSpec, Request
from executors.model.states import Reason, Verdict
from executors.model.submissions import (
    Accepted,
    NodeEvent,
    NodeState,
    Observation,
    Outcome,
    Phase,
    Submission,
    Survey,
    Ticket,
)
from executors.schedulers.built_in import (
    BuiltInExecutor,
    failed_unexplained,
    forgotten,
    if_out_of_time,
    lacks_failed_node,
)
from executors.schedulers.identity import Owners
from executors.schedulers.pbs import options, parsing
from executors.schedulers.pbs.abilities import ABILITIES
from executors.schedulers.pbs.parsing import array_id, parse_blocks, parse_ids, server_of, with_log
from executors.schedulers.replies import SubmitErrors
from executors.transport.base import Completed, Transport

_NO_HISTORY = "not configured to maintain job history"


def _ended_normally(reply: Completed) -> bool:
    """qsub exits with the server's error code, and names itself. A site's filter may write only on stdout."""
    return reply.code != 0 and "qsub" in reply.stderr if reply.stderr.strip() else reply.code in (1, 2)


_ERRORS = SubmitErrors(
    unavailable=r"cannot connect to server",
    interrupted=r"Error \((?!15002)|[Pp]rotocol|End of [Ff]ile|timed? ?out|[Cc]onnection|[Ss]ystem error",
    closed=r"Queue is not enabled",
    full=r"Maximum number of jobs|would exceed",
    noise=r"(?s)\nusage: qsub .*",
    ended_normally=_ended_normally,
)


class PbsExecutor(BuiltInExecutor):
    abilities = ABILITIES
    clients = ("qstat", "qdel", "qselect")
    telltales = ("qselect", "pbsnodes")
    submit_client = ("qsub",)
    cancel_client = ("qdel",)
    already_over = parsing.OVER.pattern
    log_name = "pbs"
    directive_mark = "#PBS"
    request_options = staticmethod(options.request_options)
    check_options = staticmethod(options.check_options)
    directives = staticmethod(options.read_directives)

    def __init__(self, spec: ExecutorSpec, transport: Transport) -> None:
        super().__init__(spec, transport)
        self._history = True  # until the server says otherwise
        self._names: dict[str, str] = {}  # of the user's live jobs, so that strangers are looked at once
        self._servers = {""}  # the default one, and those that a `queue@server` has named

    def launcher(self, *default: str) -> list[str]:
        """With -f, qsub leaves no process behind. `-m n` turns mail off, unless a raw option asks for it."""
        return [*super().launcher(*default), "-f", "-m", "n"]

    def own_options(self, submission: Submission) -> list[str]:
        last = submission.elements - 1
        return [
            *("-N", submission.token, "-j", "oe", "-k", "doe"),
            *("-o", self.log_path(submission.folder, "^array_index^" if last else None)),
            # PBS insists that an array may be rerun. The claim keeps a second run from doing anything.
            *(("-r", "y", "-J", f"0-{last}") if last else ("-r", "n")),
        ]

    def submitted(self, submission: Submission, reply: Completed) -> Outcome:
        found = parse_ids(reply.stdout)
        if found and reply.code == 0 and ("[]" in found[-1]) == (submission.elements > 1):
            return Accepted(tuple(found[-1].replace("[]", f"[{n}]") for n in range(submission.elements)))
        return _ERRORS.outcome(reply, bool(found))

    async def poll(self, tickets: Sequence[Ticket]) -> list[Observation]:
        wanted = {(ticket.token, ticket.element) for ticket in tickets}
        owners = Owners(tickets, array_id)
        unsure = {ticket.token for ticket in tickets if not ticket.id}
        known = [ticket.id for ticket in tickets if ticket.id]
        covered = {array_id(ticket.id) for ticket in tickets if ticket.id and ticket.token not in unsure}
        self._servers.update(server_of(ticket.queue or "") for ticket in tickets)
        live = await self._select()
        strangers = {id for id, name in self._names.items() if name not in owners.tokens}
        ids = [id for id in live if id not in covered and id not in strangers]
        for token in unsure if self._history else ():
            ids += await self._select("-x", "-N", token)
        # A subjob is named by its own id. Listed with its array, a requeued one seems never to have run.
        listed = await self._status([*ids, *known])
        rows = owners.claimed(listed, _log_of)
        names = self._names | {array_id(row.id): row.token for row in (*listed, *rows)}
        self._names = {id: names[id] for id in live if id in names}
        rows = [row for row in rows if (row.token, row.element) in wanted]
        if not self._history:  # Then every subjob loses its record as it ends, not only one that was deleted.
            rows = [row for row in rows if not row.if_unstarted]
        logged = await self.with_logs(rows, tickets, _needs_log)
        rows = [with_log(row, log) if log else row for row, log in logged]
        return await self.with_failed_nodes(rows, [Reason.NODE_FAIL], only_down=True)

    async def gather(self, tickets: Sequence[Ticket]) -> list[Observation]:
        logged = await self.with_logs(list(map(forgotten, tickets)), tickets, lambda row: True)
        return [parsing.parse_log(row, log or "") for row, log in logged]

    async def cancel(self, tickets: Sequence[Ticket]) -> None:
        """If all subjobs of an array are to go, the array is deleted in their place."""
        counts = Counter(map(array_id, {ticket.id for ticket in tickets if ticket.id}))

        def widened(ticket: Ticket) -> Ticket:
            array = array_id(ticket.id or "")
            return ticket._replace(id=array) if counts[array] == ticket.elements > 1 else ticket

        await super().cancel(list(map(widened, tickets)))

    async def live_jobs(self, prefix: str) -> list[Observation]:
        return [row for row in await self._status(await self._select()) if row.phase is not Phase.ENDED]

    async def why_enclosing_job_ends(self) -> Verdict | None:
        """The server learns of a time limit only when the job has ended, and its count of time lags."""
        for job in await self._status([os.environ.get("PBS_JOBID", "")]):
            if job.cause:
                text = "the allocation that runjobs was started in was preempted"
                return Verdict(job.cause, text) if job.cause is Reason.PREEMPTED else None
            with suppress(KeyError, ValueError):
                limit = parsing.seconds(job.record["Resource_List.walltime"])
                return if_out_of_time(time.mktime(time.strptime(job.record["stime"])) + limit - time.time())
        return None

    async def survey(self) -> Survey:
        return parsing.parse_survey(await self.ask("qstat", "-B", "-f"), await self.ask("qstat", "-Q", "-f"))

    async def most_nodes(self, queue: str | None) -> int | None:
        """A job with several nodes asks for one chunk on each host."""
        if server_of(queue or ""):
            return None
        reply = await self.call([self.client("pbsnodes"), "-a"])
        nodes = parse_blocks(reply.stdout, "") if reply.code == 0 else {}
        return len({fields.get("resources_available.host", name) for name, fields in nodes.items()}) or None

    async def list_nodes(self, request: Request | None) -> list[NodeState]:
        queue, _, server = ((request and request.queue) or "").partition("@")
        if request and not queue:
            found = parse_blocks(await self.ask("qstat", "-B", "-f", *[server] * bool(server)), "Server:")
            queue = next(iter(found.values()), {}).get("default_queue", "")
        text = await self.ask("pbsnodes", "-a", *["-s", server] * bool(server))
        return parsing.parse_node_states(text, queue)

    async def node_events(self, nodes: Collection[str], since: float | None = None) -> list[NodeEvent]:
        """PBS keeps no past, but a comment may have outlasted the trouble that it describes."""
        if not nodes:
            return []
        # Only the JSON gives times that do not depend on the time zone.
        found = parsing.parse_nodes_json(await self.ask("pbsnodes", "-F", "json", *sorted(nodes)))
        if found is None:
            found = parse_blocks((await self.call([self.client("pbsnodes"), *sorted(nodes)])).stdout, "")
        events = (parsing.node_event(name, fields, since is not None) for name, fields in found.items())
        return [event for event in events if event]

    async def _select(self, *arguments: str) -> list[str]:
        """Where there is no history, `-x` selects nothing at all."""
        user = (await self.transport.host()).user
        ids: list[str] = []
        for server in sorted(self._servers):
            where = ("-q", f"@{server}") if server else ()
            ids += parse_ids(await self.ask("qselect", "-u", user, *where, *arguments))
        return ids

    async def _status(self, ids: Sequence[str]) -> list[Observation]:
        if not ids:
            return []
        # Without -E, qstat connects and authenticates once for each id.
        command = [self.client("qstat"), "-E", "-f", "-w", "-t", *["-x"] * self._history, *dict.fromkeys(ids)]
        reply = await self.call(command)
        if "-x" in command and _NO_HISTORY in reply.stderr:
            self._history = False
            return await self._status(ids)
        return parsing.parse_status(reply)


def _log_of(row: Observation) -> str:
    """PBS writes the path as `host:path`."""
    return row.record.get("Output_Path", "").partition(":")[2]


def _needs_log(row: Observation) -> bool:
    """A kill by the cgroups hook shows only in the log. So does the node that a wide job lost."""
    return failed_unexplained(row) or lacks_failed_node(row, [Reason.NODE_FAIL])
