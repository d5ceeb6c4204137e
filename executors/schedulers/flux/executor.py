"""Flux: `flux batch`, `flux jobs` and `flux cancel`.

Jobs go to the instance that FLUX_URI names, which inside an allocation is the enclosing one. A batch
script runs in an instance of its own. A job's result says how it ended, and its exception why.
"""

import re
from collections.abc import Collection, Sequence

from executors.model.jobs import Request
from executors.model.states import Verdict
from executors.model.submissions import (
    Accepted,
    NodeEvent,
    NodeState,
    Observation,
    Outcome,
    Phase,
    Refused,
    Submission,
    Survey,
    Ticket,
)
from executors.schedulers.base import said
from executors.schedulers.built_in import (
    NODE_FAULTS,
    BuiltInExecutor,
    failed_unexplained,
    forgotten,
    if_out_of_time,
)
from executors.schedulers.flux import options, parsing
from executors.schedulers.flux.abilities import ABILITIES
from executors.schedulers.identity import Owners
from executors.schedulers.replies import SubmitErrors
from executors.schedulers.text import number
from executors.transport.base import Completed

_ERRORS = SubmitErrors(
    unavailable=r"Unable to connect to Flux",
    interrupted=r"Traceback|timed? ?out|[Cc]onnection|Broken pipe|No route to host|not implemented",
    closed=r"submission (to \S+ )?is disabled",
    full=r"max(imum)?[ _-]active[ _-]jobs",
    noise=r"(?m)^usage: .*\n",
)
_NODE_FORMAT = "{nodelist}|{state}|{status}|{timestamp}|{reason}"
_QUEUE_FORMAT = "{queuem}|{submission}|{scheduling}|{limits.timelimit}|{limits.range.nnodes}"


class FluxExecutor(BuiltInExecutor):
    abilities = ABILITIES
    clients = ("flux",)
    telltales = ("flux",)
    drop_env = ("RUNJOBS_FLUX_*",)
    submit_client = ("flux", "batch")
    cancel_client = ("flux", "cancel")
    already_over = r"job is inactive|unknown job id"
    log_name = "flux"
    directive_mark = "#flux:"
    request_options = staticmethod(options.request_options)
    check_options = staticmethod(options.check_options)
    directives = staticmethod(options.read_directives)
    canonical_id = staticmethod(parsing.canonical_id)

    def own_options(self, submission: Submission) -> list[str]:
        return [
            f"--job-name={submission.token}",
            f"--cwd={submission.folder}",
            "--input=/dev/null",  # Otherwise the input stays open, and reading it blocks.
            f"--output={self.log_path(submission.folder)}",
        ]

    def submitted(self, submission: Submission, reply: Completed) -> Outcome:
        found = [line for line in map(str.strip, reply.stdout.splitlines()) if parsing.F58.fullmatch(line)]
        if found and reply.code == 0:
            return Accepted((self.canonical_id(found[-1]),))
        return _ERRORS.outcome(reply, bool(found))

    async def trial(self, submission: Submission) -> Outcome | None:
        """A dry run checks the options, but never meets the instance's queues and limits."""
        reply = await self.call([*self.submit_command(submission)[:-1], "--dry-run", "--wrap", "true"])
        return self.submitted(submission, reply) if reply.code else None

    async def poll(self, tickets: Sequence[Ticket]) -> list[Observation]:
        """Live jobs are listed first, so one that ends between the questions is in the second answer."""
        rows = await self._jobs("--count=0")
        live = {row.id for row in rows}
        if ended := [ticket.id for ticket in tickets if ticket.id and ticket.id not in live]:
            rows += await self._jobs(*ended)
        for token in {ticket.token for ticket in tickets if not ticket.id}:
            rows += await self._jobs("-a", f"--name={token}")
        latest = {row.id: row for row in rows}.values()
        rows = Owners(tickets).claimed(latest, lambda row: row.record.get("cwd", ""))
        logged = await self.with_logs(rows, tickets, failed_unexplained)
        rows = [parsing.with_log(row, log) if log else row for row, log in logged]
        # A prolog's exception may name no node, but Flux drains the node on which it failed.
        return await self.with_failed_nodes(rows, NODE_FAULTS, only_down=False)

    async def gather(self, tickets: Sequence[Ticket]) -> list[Observation]:
        """`poll` lists finished jobs too, so one that it misses has been purged."""
        return list(map(forgotten, tickets))

    async def live_jobs(self, prefix: str) -> list[Observation]:
        return await self._jobs("--count=0")

    async def enter(self, id: str) -> dict[str, str] | Refused:
        known = parsing.F58.fullmatch(self.canonical_id(id))
        if not (rows := await self._jobs(known[0]) if known else []):
            return Refused(f"Flux shows you no job {id}: the id is wrong, or the job has ended")
        job, user = rows[0], (await self.transport.host()).user
        if (owner := job.record.get("username", user)) != user:
            return Refused(f"job {id} belongs to {owner}, and only your own can be used")
        if job.phase in (Phase.ENDED, Phase.ENDING):
            return Refused(f"job {id} has ended ({job.text})")
        if job.phase is not Phase.RUNNING:
            return Refused(f"job {id} is not running ({job.text})")
        if (reply := await self.call([self.client("flux"), "uri", job.id])).code:
            return Refused(f"job {id} has no Flux instance to run jobs in ({said(reply)})")
        return {"FLUX_URI": reply.stdout.strip()}

    async def why_enclosing_job_ends(self) -> Verdict | None:
        left = number((await self.ask("flux", "job", "timeleft")).strip())
        return None if left is None else if_out_of_time(left)

    async def survey(self) -> Survey:
        queues = parsing.parse_queues(await self.ask("flux", "queue", "list", "-no", _QUEUE_FORMAT))
        version = re.search(r"^broker:\s*(\S+)", await self.ask("flux", "version"), re.M)
        return Survey(f"flux-core {version[1] if version else 'of unknown version'}", queues)

    async def most_nodes(self, queue: str | None) -> int | None:
        reply = await self.call([self.client("flux"), "resource", "status", "-no", "{nnodes}"])
        return sum(map(int, re.findall(r"^ *([0-9]{1,9}) *$", reply.stdout, re.M))) or None

    async def list_nodes(self, request: Request | None) -> list[NodeState]:
        if not (queue := request and request.queue) and request:
            queues = parsing.parse_queues(await self.ask("flux", "queue", "list", "-no", _QUEUE_FORMAT))
            queue = next((each.name for each in queues if each.default), None)
        chosen = [f"--queue={queue}"] if queue else []
        return parsing.parse_node_states(
            await self.ask("flux", "resource", "status", "-no", _NODE_FORMAT, *chosen)
        )

    async def node_events(self, nodes: Collection[str], since: float | None = None) -> list[NodeEvent]:
        """Only the instance's owner may read the past, so a drain reason is gone once it is lifted."""
        if not nodes:
            return []
        names = ",".join(sorted(nodes))
        text = await self.ask("flux", "resource", "status", "-no", _NODE_FORMAT, "-i", names)
        return [event for event in parsing.parse_node_events(text) if event.node in nodes]

    async def _jobs(self, *arguments: str) -> list[Observation]:
        return parsing.parse_jobs(await self.call([self.client("flux"), "jobs", "--json", *arguments]))
