"""The steps that the executors for Slurm, PBS, Flux and Cobalt share. Each fills in its own words."""

import re
from abc import abstractmethod
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from typing import ClassVar

from executors.model.errors import Unreachable
from executors.model.states import Reason, Verdict
from executors.model.submissions import Observation, Phase, Submission, Ticket
from executors.model.tokens import without_label
from executors.schedulers.base import BatchExecutor, no_answer
from executors.schedulers.options import as_lines
from executors.schedulers.replies import NOTHING

NODE_FAULTS = (Reason.NODE_FAIL, Reason.LAUNCH_FAILED)
_CLOCKS_DIFFER = 5.0  # seconds, between the server and this node


class BuiltInExecutor(BatchExecutor):
    submit_client: ClassVar[Sequence[str]]
    cancel_client: ClassVar[Sequence[str]]
    already_over: ClassVar[str] = NOTHING  # a pattern for what the cancel command says of a job that is gone
    log_name: ClassVar[str]
    directive_mark: ClassVar[str]
    directives_have_quoting: ClassVar[bool] = True

    @abstractmethod
    def request_options(self, submission: Submission) -> list[str]:
        """Gives the options for the keys of its request."""

    @abstractmethod
    def own_options(self, submission: Submission) -> list[str]:
        """Gives the options that let us follow the job. They come last, so that they win over the user's."""

    @abstractmethod
    async def live_jobs(self, prefix: str) -> list[Observation]:
        """Lists the user's jobs that have not ended, or at least those whose names begin with `prefix`."""

    def submit_command(self, submission: Submission) -> list[str]:
        asked = [*self.request_options(submission), *submission.request.options]
        return [*self.launcher(*self.submit_client), *asked, *self.own_options(submission), submission.script]

    def as_directives(self, submission: Submission) -> list[str]:
        asked = [*self.request_options(submission), *submission.request.options]
        return as_lines(self.directive_mark, asked, self.directives_have_quoting)

    def cancel_command(self, ids: Sequence[str]) -> list[str]:
        return [self.client(self.cancel_client[0]), *self.cancel_client[1:], *ids]

    async def cancel(self, tickets: Sequence[Ticket]) -> None:
        ids = list(dict.fromkeys(ticket.id for ticket in tickets if ticket.id))
        if ids and (reply := await self.call(self.cancel_command(ids))).code:
            lines = reply.stderr.strip().splitlines()
            if not (lines and all(re.search(self.already_over, line) for line in lines)):
                raise no_answer(" ".join(self.cancel_client), reply)

    async def find(self, prefix: str) -> list[Ticket]:
        rows = (row for row in await self.live_jobs(prefix) if without_label(row.token).startswith(prefix))
        return [Ticket(row.token, row.element, row.id, "") for row in rows]

    def log_path(self, folder: str, element: int | str | None = None) -> str:
        """Names the file in which the scheduler writes what it has to say to a job."""
        return f"{folder}/{self.log_name}{'' if element is None else f'-{element}'}.log"

    async def with_logs(
        self, rows: Sequence[Observation], tickets: Sequence[Ticket], wanted: Callable[[Observation], bool]
    ) -> list[tuple[Observation, str | None]]:
        """Pairs each job with its log, if that is wanted and exists. One call reads them all."""
        folders = {ticket.token: ticket.folder for ticket in tickets}
        paths = [self.log_path(folders[row.token], row.element) if wanted(row) else "" for row in rows]
        logs = await self.transport.collect(list(filter(None, paths))) if any(paths) else {}
        texts = {path: data.decode(errors="replace") for path, data in logs.items()}
        return [(row, texts.get(path)) for row, path in zip(rows, paths, strict=True)]

    async def with_failed_nodes(
        self, rows: list[Observation], causes: Collection[Reason], only_down: bool
    ) -> list[Observation]:
        """Where a job's status does not name the node at fault, takes those that are out of service."""
        failed: set[str] = set()
        if nodes := {node for row in rows if lacks_failed_node(row, causes) for node in row.nodes}:
            with suppress(Unreachable):  # A site may withhold the client that lists nodes.
                failed = {each.node for each in await self.node_events(nodes) if each.down or not only_down}
        return [
            row._replace(failed_nodes=tuple(node for node in row.nodes if node in failed))
            if lacks_failed_node(row, causes)
            else row
            for row in rows
        ]


def forgotten(ticket: Ticket) -> Observation:
    return Observation(ticket.token, ticket.element, ticket.id or "", Phase.FORGOTTEN, "forgotten")


def if_out_of_time(seconds_left: float) -> Verdict | None:
    """For a scheduler that does not say why it signals the job in which runjobs runs."""
    text = "the allocation that runjobs was started in ran out of time"
    return Verdict(Reason.PREEMPTED, text) if seconds_left <= _CLOCKS_DIFFER else None


def failed_unexplained(row: Observation) -> bool:
    return row.phase is Phase.ENDED and row.cause is None and row.code != 0


def lacks_failed_node(row: Observation, causes: Collection[Reason] = NODE_FAULTS) -> bool:
    return row.cause in causes and len(row.nodes) > 1 and not row.failed_nodes
