"""Runs a shared allocation's batch script for a scheduler job that someone else holds.

That is the job in which runjobs was started, or one whose id was given. Nothing is submitted, and that job is
never cancelled. The script is a detached process on the executor's host. It and its agents end when the file
`stop` in its folder has a line, and it then says why in `ended`.
"""

import os
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from executors.model import enclosing
from executors.model.errors import Unreachable
from executors.model.jobs import Request
from executors.model.states import Reason, Verdict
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
    Unavailable,
    Unclear,
)
from executors.schedulers.base import QUERY_TIMEOUT, Executor, no_answer, not_sent, said
from executors.schedulers.built_in import forgotten
from executors.transport.base import File

# From outside an allocation, no variable may speak of another job that runjobs happens to run in.
_OF_ANOTHER_JOB = (*enclosing.VARIABLES, "RUNJOBS_HOSTFILE", "HYDRA_HOST_FILE", "*_VISIBLE_DEVICES")
_SCRIPT = Path(__file__).with_suffix(".sh").read_text(encoding="utf-8")


class CurrentExecutor(Executor):
    def __init__(self, scheduler: Executor) -> None:
        super().__init__(scheduler.spec, scheduler.transport)
        self.abilities = scheduler.abilities  # type: ignore[misc]
        self._scheduler = scheduler
        # An allocation is known by the id that was given for it, which is empty for the one that we are in.
        self._started: dict[str, str] = {}  # by token, where each script of this runner's was started
        self._over: dict[str, str] = {}  # by allocation, why no further script is started in it
        self._entered: dict[str, Mapping[str, str]] = {}  # by allocation, the variables for its next script

    def submit_command(self, submission: Submission) -> list[str]:
        return [submission.script]

    def cancel_command(self, ids: Sequence[str]) -> list[str]:
        return ["true"]  # the agents end by themselves, and the enclosing job is not ours to cancel

    def canonical_id(self, text: str) -> str:
        return self._scheduler.canonical_id(text.partition(";")[0]) if text else text

    async def dispatch(self, submissions: Sequence[Submission]) -> list[Outcome]:
        return [await self._start(submission) for submission in submissions]

    async def enter(self, id: str) -> Mapping[str, str] | Refused:
        if not (id or enclosing.scheduler_of(os.environ) == self.spec.type):
            return Refused(f"runjobs was not started in an allocation of {self.spec.type}")
        if id in self._over:
            return Refused(self._over[id])
        if id not in self._entered:
            named = id or enclosing.named_only(os.environ)
            if isinstance(found := await self._scheduler.enter(named) if named else {}, Refused):
                return found
            self._entered[id] = found
        return self._entered[id]

    async def _start(self, submission: Submission) -> Outcome:
        try:
            if isinstance(variables := await self.enter(submission.within), Refused):
                return variables
        except Unreachable as error:
            return Unavailable(str(error), error.permanent)
        del self._entered[submission.within]
        text = f'{_SCRIPT}rj_start "$@" "{self.abilities.id_text}"'
        argv = ["/bin/sh", "-c", text, "sh", submission.folder, submission.script]
        dropped = (*getattr(self._scheduler, "drop_env", ()), *_OF_ANOTHER_JOB) if variables else ()
        kept = getattr(self._scheduler, "keep_env", ())
        try:
            reply = await self.transport.run(
                argv, timeout=QUERY_TIMEOUT, env=variables, drop=dropped, keep=kept
            )
        except Unreachable as error:
            return not_sent(error)
        if reply.code:
            return Unclear(f"the agents could not be started: {said(reply)}")
        self._started[submission.token] = submission.within
        return Accepted((self.canonical_id(reply.stdout.split()[-1]),))

    async def poll(self, tickets: Sequence[Ticket]) -> list[Observation]:
        argv = ["/bin/sh", "-c", f'{_SCRIPT}rj_look "$@"', "sh", *(ticket.folder for ticket in tickets)]
        if (reply := await self.transport.run(argv, timeout=QUERY_TIMEOUT)).code:
            raise no_answer("the look at this host's processes", reply)
        lines = zip(tickets, reply.stdout.splitlines(), strict=True)
        return [self._row(ticket, *line.split()) for ticket, line in lines if line]

    def _row(self, ticket: Ticket, id: str, state: str) -> Observation:
        """The state is `unused` if the script was stopped or idle. holdings.sh explains `yielded`."""
        row = Observation(ticket.token, None, self.canonical_id(id), Phase.RUNNING, "running")
        if state == "running":
            return row
        if state == "unused":
            return row._replace(phase=Phase.ENDED, text="its agents have left", code=0)
        if state == "yielded":
            text = "its CPUs were given to another command, since its runner was silent"
            return row._replace(phase=Phase.ENDED, text=text, cause=Reason.PREEMPTED)
        text = f"allocation {row.id} has ended, or our agents cannot run in it; see {ticket.folder}/log"
        if ticket.token in self._started:
            self._over[self._started[ticket.token]] = text
        return row._replace(phase=Phase.ENDED, text=text, cause=Reason.PREEMPTED)

    async def gather(self, tickets: Sequence[Ticket]) -> list[Observation]:
        return [forgotten(ticket)._replace(text="it was never started") for ticket in tickets]

    async def cancel(self, tickets: Sequence[Ticket]) -> None:
        await self.transport.write([File(f"{ticket.folder}/stop", b"stop\n") for ticket in tickets])

    async def find(self, prefix: str) -> list[Ticket]:
        return []  # nothing of ours is in the queue

    async def why_enclosing_job_ends(self) -> Verdict | None:
        return await self._scheduler.why_enclosing_job_ends()

    async def survey(self) -> Survey:
        return await self._scheduler.survey()

    async def list_nodes(self, request: Request | None) -> list[NodeState]:
        return await self._scheduler.list_nodes(None)

    async def node_events(self, nodes: Collection[str], since: float | None = None) -> list[NodeEvent]:
        return await self._scheduler.node_events(nodes, since)
