"""Tells what a submit has come to, when its command gave no job id or failed. Pure."""

import re
from collections.abc import Callable
from typing import NamedTuple

from executors.model.submissions import Outcome, QueueFull, Refused, Unavailable, Unclear
from executors.schedulers.base import said
from executors.transport.base import Completed

NOTHING = r"(?!)"  # a pattern that never matches
_FULL_BY_FILTER = "Too many simultaneous jobs"  # a site's filter says this, whatever its scheduler


class SubmitErrors(NamedTuple):
    """Holds the patterns for what one scheduler's submit command says when it fails."""

    unavailable: str  # The scheduler was never reached.
    interrupted: str  # The request may have arrived, and only the answer been lost.
    closed: str  # The queue takes no jobs for now.
    full: str  # There may be room later.
    refused: str = NOTHING  # No job was made, whatever else the message says.
    reached: str = NOTHING  # The scheduler may have been reached, although `unavailable` matches.
    noise: str = NOTHING  # This part of stderr is left out.
    # Tells whether the command ended as it does when it refuses a job, and was not killed or the like.
    ended_normally: Callable[[Completed], bool] = lambda reply: reply.code in (1, 2)

    def outcome(self, reply: Completed, has_id: bool) -> Outcome:
        reply = reply._replace(stderr=re.sub(self.noise, "", reply.stderr))
        cause = _complaint(reply)
        text = said(reply._replace(stderr=cause))
        if re.search(self.refused, cause):
            return Refused(text)
        if not has_id and re.search(self.unavailable, cause) and not re.search(self.reached, cause):
            return Unavailable(text)
        if has_id or not cause or not self.ended_normally(reply) or re.search(self.interrupted, cause):
            return Unclear(text)
        if re.search(self.closed, cause):
            return QueueFull(text, closed=True)
        return QueueFull(text) if re.search(self.full, cause) or _FULL_BY_FILTER in cause else Refused(text)


def _complaint(reply: Completed) -> str:
    """Finds why a submit failed. A site's filter may say so on stdout, below a banner and its checks."""
    lines = [line for line in reply.stdout.splitlines() if re.search(r"[^\W_]", line)] if reply.code else []
    passed = [index for index, line in enumerate(lines) if re.search(r"\.\.\. ?OK\s*$", line)]
    lines = lines[passed[-1] + 1 :] if passed else lines
    # Beside a message on stderr, stdout may be only a banner.
    if reply.stderr.strip() and not any(re.search(r"FAILED|ERROR|[Ee]rror", line) for line in lines):
        lines = []
    return "\n".join([*lines[-6:], reply.stderr]).strip()
