"""Runs jobs as processes on the transport's own host.

A job's id is `pid@host`, for the shell that runs its wrapper. That shell outlives us and has the
run's name on its command line, so a later runner finds it, and never mistakes another process
that was given the same pid.
"""

import os
from collections.abc import Sequence
from pathlib import Path
from shlex import quote

from executors.model.errors import Unreachable
from executors.model.jobs import ExecutorSpec
from executors.model.submissions import (
    Abilities,
    Accepted,
    Observation,
    Outcome,
    Phase,
    Submission,
    Survey,
    Ticket,
    Unavailable,
)
from executors.model.words import signal_name
from executors.schedulers.base import QUERY_TIMEOUT, Executor, no_answer, not_sent
from executors.transport.base import Process, Transport
from executors.transport.limits import room_for_jobs
from executors.transport.local import LocalTransport

_SCRIPT = Path(__file__).with_suffix(".sh").read_text(encoding="utf-8")


class LocalExecutor(Executor):
    abilities = Abilities(
        understands=frozenset({"tasks", "tasks_per_node", "cpus_per_task"}),
        id_text="$$@$(uname -n)",
        inherits_env=True,
        safe_path=r"(?s).*",
        queued=False,
    )

    def __init__(self, spec: ExecutorSpec, transport: Transport) -> None:
        super().__init__(spec, transport)
        if isinstance(transport, LocalTransport):
            self.most_at_once = room_for_jobs(spec.max_jobs or os.cpu_count() or 1)
        # These two are kept by token, for the shells that are our own children.
        self._running: dict[str, Process] = {}
        self._statuses: dict[str, int] = {}

    def submit_command(self, submission: Submission) -> list[str]:
        return ["bash", "--posix", "-p", "-c", f". {quote(submission.script)}; {submission.line}"]

    def cancel_command(self, ids: Sequence[str]) -> list[str]:
        return ["kill", *(id.partition("@")[0] for id in ids)]

    async def dispatch(self, submissions: Sequence[Submission]) -> list[Outcome]:
        first, lines = submissions[0], [submission.line for submission in submissions]
        try:
            host = await self.transport.host()
            started = await self.transport.start(
                first.script, lines, f"{_run(first.token)}.shell", self._ended
            )
        except Unreachable as error:
            return [not_sent(error)] * len(submissions)
        self._running.update((s.token, p) for s, p in zip(submissions, started, strict=False) if p.stop)
        later = [Unavailable("no more shells can be started")] * (len(submissions) - len(started))
        return [*(Accepted((f"{process.pid}@{host.name}",)) for process in started), *later]

    def _ended(self) -> None:
        ended = {token: each.status for token, each in self._running.items() if each.status is not None}
        for token in ended:
            del self._running[token]
        self._statuses.update(ended)
        self.nudge(any(ended.values()))

    async def poll(self, tickets: Sequence[Ticket]) -> list[Observation]:
        here = (await self.transport.host()).name
        rows: list[Observation] = []
        unknown: list[Ticket] = []
        for ticket in tickets:
            if ticket.id is None:
                continue  # Its start record will tell.
            host, status = ticket.id.partition("@")[2], self._statuses.get(ticket.token)
            if ticket.token in self._running:
                rows.append(_row(ticket, Phase.RUNNING, "running"))
            elif status is not None and status >= 0:
                rows.append(
                    _row(ticket, Phase.ENDED, f"its wrapper exited with {status}")._replace(code=status)
                )
            elif host != here:
                rows.append(_row(ticket, Phase.UNKNOWN, f"it was started on {host}, and this is {here}"))
            else:
                unknown.append(ticket)
        live = (await self._script("list", unknown)).split() if unknown else []
        return rows + [_row(ticket, Phase.RUNNING, "running") for ticket in unknown if _name(ticket) in live]

    async def gather(self, tickets: Sequence[Ticket]) -> list[Observation]:
        return [_row(ticket, Phase.ENDED, _gone(self._statuses.get(ticket.token))) for ticket in tickets]

    async def cancel(self, tickets: Sequence[Ticket]) -> None:
        here = (await self.transport.host()).name
        others: list[Ticket] = []
        for ticket in tickets:
            if (process := self._running.get(ticket.token)) and process.stop:
                process.stop()
            elif ticket.id and ticket.id.endswith(f"@{here}") and ticket.token not in self._statuses:
                others.append(ticket)
        if others:
            await self._script("cancel", others)

    async def find(self, prefix: str) -> list[Ticket]:
        here = (await self.transport.host()).name
        shells = (name.partition("/") for name in (await self._script("list", [])).split())
        return [
            Ticket(f"{run}-{pid}", None, f"{pid}@{here}", "")
            for run, _, pid in shells
            if run.startswith(prefix)
        ]

    async def survey(self) -> Survey:
        host = await self.transport.host()
        return Survey(f"{host.cpus} CPUs on {host.name}")

    async def _script(self, action: str, tickets: Sequence[Ticket]) -> str:
        argv = ["bash", "--norc", "-pc", _SCRIPT, "bash", action, *map(_name, tickets)]
        reply = await self.transport.run(argv, timeout=QUERY_TIMEOUT)
        if reply.code:
            raise no_answer("the look at this host's processes", reply)
        return reply.stdout


def _run(token: str) -> str:
    return token.rpartition("-")[0]


def _name(ticket: Ticket) -> str:
    return f"{_run(ticket.token)}/{(ticket.id or '').partition('@')[0]}"


def _row(ticket: Ticket, phase: Phase, text: str) -> Observation:
    return Observation(ticket.token, None, ticket.id or "", phase, text)


def _gone(status: int | None) -> str:
    return f"its wrapper was killed by {signal_name(-status)}" if status else "its wrapper is gone"
