"""Checks one executor without making a job, in the order in which the checks depend on each other."""

import os
import shutil
from collections.abc import AsyncIterator, Iterator, Sequence
from shlex import join
from typing import NamedTuple

from executors.core.filling import batching
from executors.core.filling.pool_request import allocation_request
from executors.core.jobs.demand import PoolKey
from executors.model.errors import Unreachable
from executors.model.jobs import Plan, Request, RunSpec
from executors.model.needs import Need
from executors.model.submissions import Accepted, QueueFull, Refused, Submission, Survey
from executors.model.words import duration, plural
from executors.report.facts import some
from executors.runtime import run_directory
from executors.schedulers import TYPES
from executors.schedulers.base import QUERY_TIMEOUT, BatchExecutor, Executor, no_answer

OK, NOTE, FAILED = "ok", "note", "FAILED"
_MOST_TRIALS = 20
_MISSING = 'for name; do path=$(command -v "$name") && [ -x "$path" ] || echo "$name"; done'
_OBSTACLE = """
while [ ! -e "$1" ] && [ ! -h "$1" ]; do set -- "$(dirname "$1")"; done
[ -d "$1" ] && [ -w "$1" ] || echo "$1"
"""


class Finding(NamedTuple):
    status: str
    check: str
    text: str
    mend: str = ""


def schedulers_here() -> list[str]:
    """Lists the executor types whose clients are on PATH."""
    kinds = ((name, TYPES[name]) for name in TYPES)
    return [
        name
        for name, kind in kinds
        if issubclass(kind, BatchExecutor) and kind.telltales and all(map(shutil.which, kind.telltales))
    ]


class Checkup:
    """`run` and `folder` say where a run would keep its files; `plans` are what it would ask for."""

    def __init__(self, executor: Executor, plans: Sequence[Plan], run: RunSpec, folder: str) -> None:
        self._executor = executor
        self._spec = executor.spec
        self._plans = plans
        self._run = run
        self._folder = folder

    async def findings(self) -> AsyncIterator[Finding]:
        """Stops at a failure that would make the later checks fail too."""
        check, queued = "connection", self._executor.abilities.queued
        try:
            host = await self._executor.transport.host()
            yield Finding(OK, check, f"{host.user} on {host.name}" + ", over SSH" * bool(self._spec.ssh))
            check = "clients"
            yield (clients := await self._clients())
            if clients.status == FAILED:
                return
            check = "version"
            survey = await self._executor.survey()
            yield Finding(OK, check if queued else "host", survey.version)
            if survey.history is not None:
                yield _accounting(survey.history)
            check = "queue"
            requests = _requests(self._plans) if queued and not self._spec.current else []
            for finding in {await self._queue(request, survey): None for request in requests[:_MOST_TRIALS]}:
                yield finding
            if left := len(requests[_MOST_TRIALS:]):
                yield Finding(
                    NOTE, check, f"not tried, to spare the scheduler: {plural(left, 'more request')}"
                )
            check = "folder"
            yield await self._storage(host.home)
        except Unreachable as error:
            yield Finding(FAILED, check, str(error), self._after_silence(check, error))

    def _after_silence(self, check: str, error: Unreachable) -> str:
        if error.permanent:
            return ""  # Such a message has its own advice.
        if check in ("version", "queue"):
            return (
                "Run that client by hand. If it fails there too, the scheduler is down, or this host is not "
                "set up to reach it: use a login node, or give the executor `ssh`. If it works, check `type`."
            )
        if self._spec.ssh:
            return "Check `host` and `port` in the executor's `ssh`, and any VPN or jump host on the way."
        return "Check that this machine's file systems answer."

    async def _clients(self) -> Finding:
        executor = self._executor
        names = [] if executor.abilities.queued else [plan.shell[0] for plan in self._plans]
        if isinstance(executor, BatchExecutor):
            submit = executor.submit_command(self._submission(Request()))[0]
            names += [submit, *map(executor.client, executor.clients)]
        names = list(dict.fromkeys(names + ["tar"] * executor.transport.remote))
        if missing := (await self._shell(_MISSING, *names)).splitlines():
            mend = f"Put them on PATH{' in your login files on that host' * executor.transport.remote}"
            if executor.abilities.queued:
                mend += (
                    ", or name their folder as the executor's `bin`. "
                    "If the scheduler is on another machine, give the executor `ssh`"
                )
            return Finding(FAILED, "clients", f"not found: {', '.join(missing)}", f"{mend}.")
        return Finding(OK, "clients", ", ".join(map(os.path.basename, names)) or "none are needed")

    async def _queue(self, request: Request, survey: Survey) -> Finding:
        """The scheduler's own answer outranks its list of queues, which may leave some out."""
        queue = next(
            (q for q in survey.queues if (q.name == request.queue if request.queue else q.default)), None
        )
        if not self._executor.surveys(request):
            queue, survey = None, survey._replace(queues=())
        elif request.options and not request.queue:
            queue = None  # The options may name another queue.
        asked = ", ".join(_described(request, queue.name if queue else None))
        open_ones = [each.name for each in survey.queues if each.open]
        others = f" Open queues: {some(open_ones, 12)}." if open_ones else ""

        def failed(cause: str, mend: str) -> Finding:
            return Finding(FAILED, "queue", f"{asked}: {cause}", mend)

        if queue and not queue.open:
            return failed("it is not starting jobs now", f"Wait, or set another `queue`.{others}")
        if queue and queue.max_time and (request.time or 0) > queue.max_time:
            cause = f"`time` is over its limit of {duration(queue.max_time)}"
            return failed(cause, f"Lower `time`, or set another `queue`.{others}")
        nodes = request.node_count
        if nodes > 1 and (most := await self._executor.most_nodes(request.queue)) and nodes > most:
            cause = f"it needs {nodes} nodes, and there {'is' if most == 1 else 'are'} only {most}"
            return failed(cause, f"Lower `nodes`, or set another `queue`.{others}")
        outcome = await self._executor.trial(self._submission(request))
        if isinstance(outcome, Accepted):
            return Finding(OK, "queue", f"{asked}: accepted")
        if isinstance(outcome, QueueFull):
            return Finding(NOTE, "queue", f"{asked}: jobs would wait, as {outcome.explanation}")
        if isinstance(outcome, Refused):
            mend = "Compare the message with `queue`, `account`, `qos`, `options` and the job's size."
            return failed(outcome.message, mend + others)
        if outcome is not None:
            raise Unreachable(outcome.message)
        # A name with `@`, `,` or `:` is a queue of another server, or a list.
        if request.queue and not queue and survey.queues and not set(request.queue) & set("@,:"):
            return failed("there is no such queue", f"Set another `queue`.{others}")
        if queue and not request.account:
            return Finding(OK, "queue", f"{asked}: open")
        return Finding(NOTE, "queue", f"{asked}: only a real job shows if this is accepted; --job sends one")

    async def _storage(self, home: str) -> Finding:
        remote, abilities = self._executor.transport.remote, self._executor.abilities
        paths = run_directory.paths_for(self._run, self._folder, self._spec, abilities, home, remote)
        runs = os.path.dirname(paths.run_dir)
        if obstacle := (await self._shell(_OBSTACLE, runs)).strip():
            mend = "Set the executor's `workdir` to" if remote else "Run from"
            text = f"{obstacle} is not a folder in which you can write"
            return Finding(FAILED, "folder", text, f"{mend} a folder of yours that the jobs can see.")
        return Finding(OK, "folder", f"{runs} can be written")

    def _submission(self, request: Request) -> Submission:
        abilities = self._executor.abilities
        key = batching.key_of(Plan(request=request), None, (), abilities)
        size = batching.allocation_size(key, 1, abilities)
        return Submission(f"{self._run.prefix}-0", size.request, "/tmp", "/bin/true")

    async def _shell(self, script: str, *words: str) -> str:
        argv = ["/bin/sh", "-c", script, "sh", *words]
        reply = await self._executor.transport.run(argv, timeout=QUERY_TIMEOUT)
        if reply.code:
            raise no_answer("/bin/sh", reply)
        return reply.stdout


def _requests(plans: Sequence[Plan]) -> list[Request]:
    """Lists what would be asked for. For jobs that share an allocation, that is the allocation."""
    needs: dict[PoolKey, set[Need]] = {}
    for plan in plans:
        if plan.allocation:
            needs.setdefault(PoolKey.of(plan), set()).add(Need.of(plan.request))
    shared = (allocation_request(key, some, None) for key, some in needs.items())
    return list(dict.fromkeys([*shared, *(plan.request for plan in plans if not plan.allocation)]))


def _accounting(history: bool) -> Finding:
    if history:
        return Finding(OK, "accounting", "the scheduler remembers finished jobs")
    return Finding(
        NOTE,
        "accounting",
        "off or out of reach; jobs still get verdicts, but one that is killed may be reported as lost",
    )


def _described(request: Request, default: str | None) -> Iterator[str]:
    yield request.queue or (f"{default} (the default)" if default else "the default")
    yield from (f"{key} {value}" for key in ("account", "qos", "nodes") if (value := getattr(request, key)))
    if request.options:
        yield join(request.options)
