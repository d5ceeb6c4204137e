"""Runs jobs as processes on the transport's own host.

A job's id is `pid@host`, for the shell that runs its wrapper. That shell outlives us and has the
run's name on its command line, so a later runner finds it with `ps`, and never mistakes another
process that was given the same pid.
"""

import re
from collections.abc import Sequence
from shlex import quote

from executors.model.errors import Unreachable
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
    Unclear,
)
from executors.schedulers.base import QUERY_TIMEOUT, Executor, no_answer
from executors.transport.base import Process

# /proc where there is one, because small containers have no `ps`. Prints a pid and a run's name.
_LIST = r"""
if [ -r /proc/self/cmdline ]; then
    grep -saoE 'rj-[0-9a-f-]+[.]shell' /proc/[0-9]*/cmdline | sed 's,^/proc/,,; s,/cmdline:, ,' |
    while read -r pid name; do
        read -r stat 2>/dev/null <"/proc/$pid/stat" && set -- ${stat##*) } || continue
        [ "$4" != "$pid" ] || [ ! -O "/proc/$pid" ] || echo "$pid $name"
    done
else
    ps -U "$(id -u)" -o pid= -o args=
fi
"""
_ROW = re.compile(r"^\s*([0-9]+) .*?(rj-[0-9a-f-]+)\.shell", re.MULTILINE)


class LocalExecutor(Executor):
    abilities = Abilities(
        understands=frozenset({"tasks", "tasks_per_node", "cpus_per_task"}),
        id_text="$$@$(uname -n)",
        inherits_env=True,
        safe_path=r"(?s).*",
        queued=False,
    )

    _watched: dict[str, Process]

    def __init__(self, spec: "ExecutorSpec", transport: "Transport") -> None:
        super().__init__(spec, transport)
        self._watched: dict[str, Process] = {}  # by token; only while running, or if it was killed
        self._wrapper: str | None = None

    def submit_command(self, submission: Submission) -> list[str]:
        return ["bash", "--posix", "-c", f". {quote(submission.script)}; {submission.line}"]

    def cancel_command(self, ids: Sequence[str]) -> list[str]:
        hosts = {id.partition("@")[2] for id in ids}
        return [*(["ssh", *hosts] if len(hosts) == 1 else []), "kill", *(id.partition("@")[0] for id in ids)]

    async def dispatch(self, submissions: Sequence[Submission]) -> list[Outcome]:
        first = submissions[0]
        try:
            host = await self.transport.host()
            lines = [submission.line for submission in submissions]
            processes = await self.transport.start(first.script, lines, f"{_run_of(first.token)}.shell", self._ended)
        except Unreachable as error:
            return [Unclear(str(error)) if error.sent else Unavailable(str(error), error.permanent)] * len(submissions)
        self._watched.update((s.token, p) for s, p in zip(submissions, processes, strict=True) if p.stop)
        return [Accepted((f"{process.pid}@{host.name}",)) for process in processes]

    def _ended(self) -> None:
        """A shell that finished its line has written the end record, unless its code says otherwise."""
        ended = {token: process.status for token, process in self._watched.items() if process.status is not None}
        self._last_codes = ended
        self.nudge(any(ended.values()))

    async def poll(self, tickets: Sequence[Ticket]) -> list[Observation]:
        raise NotImplementedError
