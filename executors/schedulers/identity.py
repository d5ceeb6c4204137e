"""Tells which of the jobs that a scheduler lists are ours. Pure.

A job is ours if its name is one of our tokens. A name can be changed, by the job, its user or the
site, and an id can go to another job. So a job with another name is ours only if the scheduler
shows a path in the folder of our submission: its script, its log or its working folder.
"""

from collections.abc import Callable, Iterable

from executors.model.submissions import Observation, Ticket
from executors.model.tokens import without_label


class Owners:
    """`submission_of` gives the part of an id that all elements of an array share."""

    def __init__(self, tickets: Iterable[Ticket], submission_of: Callable[[str], str] = str) -> None:
        self.tokens: set[str] = set()
        self._submission_of = submission_of
        self._by_id: dict[str, dict[str, Ticket]] = {}
        self._without_id: dict[str, Ticket] = {}
        for ticket in tickets:
            self.tokens.add(ticket.token)
            if ticket.id:
                self._by_id.setdefault(submission_of(ticket.id), {})[ticket.token] = ticket
            else:
                self._without_id[ticket.token] = ticket

    def has_id(self, id: str) -> bool:
        return self._submission_of(id) in self._by_id

    def claimed(self, rows: Iterable[Observation], path: Callable[[Observation], str]) -> list[Observation]:
        """Gives those of these jobs that are ours, each under its token even if it was renamed."""
        tokens = ((row, self.token_of(row.token, row.id, path(row))) for row in rows)
        return [row._replace(token=token) for row, token in tokens if token]

    def token_of(self, name: str, id: str, path: str) -> str | None:
        if name in self.tokens:
            return name
        for ticket in (*self._by_id.get(self._submission_of(id), {}).values(), *self._without_id.values()):
            # An earlier run may have had the same folder. Its jobs have tokens of their own.
            if _in_folder(path, ticket) and not _is_token(name, like=ticket.token):
                return ticket.token
        return None


def _is_token(name: str, like: str) -> bool:
    parts, ours = without_label(name).split("-"), without_label(like).split("-")
    return len(parts) == len(ours) and parts[0] == ours[0] and parts[-1].isdigit()


def _in_folder(path: str, ticket: Ticket) -> bool:
    """A scheduler that cannot handle the folder's own name is given a link, named after the run."""
    path += "/"
    if not ticket.folder:
        return False
    within_run = "/".join(ticket.folder.split("/")[-3:])
    linked = f"/{without_label(ticket.token).rpartition('-')[0]}-" in path and f"/{within_run}/" in path
    return linked or path.startswith(f"{ticket.folder}/")
