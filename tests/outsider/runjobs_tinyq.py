"""An executor for tinyq, the made-up scheduler beside this file."""

from collections.abc import Sequence

from executors.plugin import (
    Abilities,
    Accepted,
    BatchExecutor,
    Completed,
    Observation,
    Outcome,
    Phase,
    Queue,
    Reason,
    Refused,
    Submission,
    Survey,
    Ticket,
    Unclear,
    said,
)

REFUSED = 2  # tinyq's exit code when it has made no job
PHASES = {"queued": Phase.PENDING, "running": Phase.RUNNING, "done": Phase.ENDED, "cancelled": Phase.ENDED}


class TinyqExecutor(BatchExecutor):
    abilities = Abilities(understands=frozenset({"queue", "time"}), id_text="$TINYQ_ID", inherits_env=True)
    clients = ("tinyq",)

    def submit_command(self, submission: Submission) -> list[str]:
        request = submission.request
        queue, minutes = request.queue or "main", int((request.time or 0) / 60)
        log = f"{submission.folder}/tinyq.log"
        return [
            *self.launcher("tinyq", "submit"),
            submission.token,
            queue,
            str(minutes),
            log,
            submission.script,
        ]

    def submitted(self, submission: Submission, reply: Completed) -> Outcome:
        if reply.code == 0 and reply.stdout.strip().isdecimal():
            return Accepted((reply.stdout.strip(),))
        return Refused(said(reply)) if reply.code == REFUSED else Unclear(said(reply))

    async def poll(self, tickets: Sequence[Ticket]) -> list[Observation]:
        tokens = {ticket.token for ticket in tickets}
        return [job for job in await self._jobs() if job.token in tokens]

    async def gather(self, tickets: Sequence[Ticket]) -> list[Observation]:
        """tinyq lists ended jobs too, and has no other record of them."""
        return [Observation(t.token, None, t.id or "", Phase.FORGOTTEN, "not listed") for t in tickets]

    def cancel_command(self, ids: Sequence[str]) -> list[str]:
        return [self.client("tinyq"), "cancel", *ids]

    async def cancel(self, tickets: Sequence[Ticket]) -> None:
        await self.call(self.cancel_command([ticket.id for ticket in tickets if ticket.id]))

    async def find(self, prefix: str) -> list[Ticket]:
        live = (job for job in await self._jobs() if job.phase is not Phase.ENDED)
        return [Ticket(job.token, None, job.id, "") for job in live if job.token.startswith(prefix)]

    async def survey(self) -> Survey:
        rows = map(str.split, (await self.ask("tinyq", "queues")).splitlines())
        queues = (
            Queue(name, name == "main", state == "open", int(most) * 60 or None) for name, state, most in rows
        )
        return Survey((await self.ask("tinyq", "version")).strip(), tuple(queues))

    async def _jobs(self) -> list[Observation]:
        return [parse(line) for line in (await self.ask("tinyq", "list")).splitlines()]


def parse(line: str) -> Observation:
    id, name, state, *code = line.split()
    return Observation(
        token=name,
        element=None,
        id=id,
        phase=PHASES.get(state, Phase.UNKNOWN),
        text=state,
        cause=Reason.EXTERNAL if state == "cancelled" else None,
        code=int(code[0]) if code else None,
        bare_code=True,
    )
