"""Makes the call that each of the core's effects stands for, and turns its outcome into an input."""

from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable
from contextlib import nullcontext, suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any

import anyio

from executors.core import messages as m
from executors.core.filling import batching
from executors.core.verdicts import stderr
from executors.jobscript import records
from executors.jobscript.paths import under, working_folder
from executors.model import layout
from executors.model.attempts import AttemptSpec, NodeCapacity
from executors.model.errors import Unreachable
from executors.model.generated import MOST_BYTES, Generated
from executors.model.jobs import BUILT_IN, ExecutorSpec, JobSpec
from executors.model.submissions import Observation, Outcome, Ticket
from executors.runtime import agents, run_directory
from executors.runtime.recorder import Recorder
from executors.runtime.run_directory import RunDirectory
from executors.schedulers.base import Executor
from executors.transport import environment, limits
from executors.transport.base import File, Transport

if TYPE_CHECKING:
    from executors.runtime.transfers.downloads import Downloads

Generate = Callable[[JobSpec, bytes], Generated]  # from a job, and the file or the list that it wrote

_VERIFY_WITHIN = 10.0
_TRIAL_BYTES = 8192  # more than a file system keeps in a file's inode
_MOST_FILE_BYTES = 1 << 24  # more than a job file may have
_ON_SOME_FILES = (
    m.TakeClaims | m.WriteCancelFiles | m.OutputEffect | m.Prepare | m.Submit | m.RemoveSecrets | m.SendOrders
)


class Calls:
    def __init__(
        self,
        log: Recorder,
        executor_for: Callable[[str], Executor],
        here: Transport,
        post: Callable[[m.Input], None],
        stopping: Callable[[], bool],
        generate: Generate | None,
    ) -> None:
        self._generate = generate
        self._log = log
        self._executor_for = executor_for
        self._describe = Descriptions(executor_for)
        self._here = here
        self._post = post
        self._stopping = stopping
        self._infos: dict[str, m.ExecutorInfo] = {}
        self._executors: dict[str, Executor] = {}  # by executor; those on one connection share an object
        self._directories: dict[str, RunDirectory] = {}
        self._uploading: defaultdict[str, anyio.Lock] = defaultdict(anyio.Lock)
        self._handlers: dict[type, Callable[[Any], Awaitable[Any]]] = {
            m.Prepare: self._prepare,
            m.DescribeHost: self._describe_host,
            m.ReadAgents: self._read_agents,
            m.SendOrders: self._send_orders,
            m.Submit: self._submit,
            m.VerifyRefusal: self._verify_refusal,
            m.RemoveSecrets: self._remove_secrets,
            m.FindJobs: self._find_jobs,
            m.Poll: self._poll,
            m.AskAccounting: self._ask_accounting,
            m.Cancel: self._cancel,
            m.CheckNodes: self._check_nodes,
            m.ScanRecords: self._scan,
            m.TakeClaims: self._take_claims,
            m.WriteCancelFiles: self._write_cancel_files,
            m.FetchLogs: self._fetch_logs,
            m.InspectOutput: self._inspect,
            m.Download: self._download,
        }

    def describe(self, name: str) -> m.ExecutorInfo:
        info = self._infos[name] = self._describe(name)
        executor = self._executors[name] = self._executor_for(info.connection)
        executor.nudge = lambda unrecorded: self._post(m.Notified(info.connection, unrecorded))
        return info

    async def make(self, effect: m.Effect) -> m.Reply | m.CallFailed:
        try:
            return m.Reply(effect, await self._handlers[type(effect)](effect))
        except Unreachable as error:
            return await self._failure(effect, error)

    async def tidy(self) -> None:
        for directory in self._directories.values():
            await directory.tidy()

    async def _failure(self, effect: m.Effect, error: Unreachable) -> m.CallFailed:
        """Tells trouble with some files from an outage of the host, or of its file system."""
        directory = self._directories.get(effect.target)
        if directory is None or not isinstance(effect, _ON_SOME_FILES):
            return m.CallFailed(effect, str(error), error.permanent)
        try:
            await directory.look([directory.paths.wrapper])
        except Unreachable as outage:
            return m.CallFailed(effect, str(outage), outage.permanent)
        return m.CallFailed(effect, str(error), error.permanent, isolated=True)

    async def _directory(self, name: str) -> RunDirectory:
        if name not in self._directories:
            info, transport, run = self._infos[name], self._executors[name].transport, self._log.run
            host = await transport.host()
            paths = run_directory.paths_for(
                run.spec, run.folder, info.spec, info.abilities, host.home, info.remote
            )
            self._directories.setdefault(name, RunDirectory(paths, host, transport, self._here, run.folder))
        return self._directories[name]

    async def _with_folders(self, name: str, tickets: Iterable[Ticket]) -> list[Ticket]:
        directory = await self._directory(name)
        folders: dict[str, str] = {}
        for ticket in tickets:
            if ticket.token not in folders:
                folders[ticket.token] = directory.batch_folder(ticket.token)
        return [ticket._replace(folder=folders[ticket.token]) for ticket in tickets]

    # Submitting

    async def _prepare(self, effect: m.Prepare) -> NodeCapacity:
        directory = await self._directory(effect.target)
        # Executors that share a remote folder upload in turn, so that the second finds the work done.
        is_uploading = self._infos[effect.target].remote and self._log.run.spec.upload
        async with self._uploading[directory.paths.base] if is_uploading else nullcontext():
            await directory.prepare(self._log.run)
        return NodeCapacity(directory.host.name, directory.host.cpus)

    async def _submit(self, effect: m.Submit) -> list[Outcome]:
        directory, info = await self._directory(effect.target), self._infos[effect.target]
        environ = environment.for_children()
        built = [run_directory.build(directory.paths, *batch, environ) for batch in effect.batches]
        attempts = [attempt for batch in effect.batches for attempt in batch.attempts]
        await directory.stage([file for _, files in built for file in files], attempts)
        # A job with no queue dies with this machine, so its entry need not wait for the disk.
        if not await self.commit_before_submit(sync=info.abilities.queued or info.remote) or self._stopping():
            return []
        return await self._executors[effect.target].dispatch([submission for submission, _ in built])

    async def commit_before_submit(self, sync: bool) -> bool:
        return await self._log.commit(sync)

    async def _verify_refusal(self, effect: m.VerifyRefusal) -> tuple[list[Observation], bool]:
        with anyio.move_on_after(_VERIFY_WITHIN):
            directory = await self._directory(effect.target)
            rows = await self._poll(m.Poll(effect.target, effect.tickets))
            return rows, bool(
                await directory.look([directory.record(each, "start") for each in effect.attempts])
            )
        return [], False

    async def _remove_secrets(self, effect: m.RemoveSecrets) -> None:
        await (await self._directory(effect.target)).forget_secrets(effect.attempts)

    # Allocations

    async def _describe_host(self, effect: m.DescribeHost) -> NodeCapacity:
        return await agents.describe_host(self._executors[effect.target])

    async def _read_agents(self, effect: m.ReadAgents) -> m.AgentReports:
        directory = await self._directory(effect.target)
        return await agents.read(self._executors[effect.target], directory, effect.token, effect.nodes)

    async def _send_orders(self, effect: m.SendOrders) -> None:
        directory = await self._directory(effect.target)
        if effect.attempts and not await self.commit_before_submit(sync=True):
            return  # the run is being stopped
        await agents.send(self._executors[effect.target], directory, *effect[1:])

    # The scheduler

    async def _find_jobs(self, effect: m.FindJobs) -> list[Ticket]:
        return await self._executors[effect.target].find(effect.prefix)

    async def _poll(self, effect: m.Poll) -> list[Observation]:
        tickets = await self._with_folders(effect.target, effect.tickets)
        return await self._executors[effect.target].poll(tickets) if tickets else []

    async def _ask_accounting(self, effect: m.AskAccounting) -> list[Observation]:
        return await self._executors[effect.target].gather(
            await self._with_folders(effect.target, effect.tickets)
        )

    async def _cancel(self, effect: m.Cancel) -> None:
        with anyio.move_on_after(0.5):  # a stop is journalled first, but a slow disk does not hold it up
            await self._log.commit()
        await self._executors[effect.target].cancel(await self._with_folders(effect.target, effect.tickets))

    async def _check_nodes(self, effect: m.CheckNodes) -> object:
        return await self._executors[effect.target].node_events(effect.nodes)

    # Records

    async def _scan(self, effect: m.ScanRecords) -> dict[str, m.Records]:
        directory = await self._directory(effect.target)
        root = directory.paths.folder + "/"
        paths = [f"{root}{name}.end" for name in effect.ends] + [
            f"{root}{name}.start" for name in effect.starts
        ]
        found = await directory.look(paths) if paths else {}
        names = {path[len(root) :].rpartition(".")[0]: None for path in found}
        if more := names.keys() - effect.ends:
            found |= await directory.look([f"{root}{name}.end" for name in names if name in more])
        canonical_id = self._executors[effect.target].canonical_id
        result: dict[str, m.Records] = {}
        for name in names:
            start_data, end_data = found.get(f"{root}{name}.start"), found.get(f"{root}{name}.end")
            start = records.parse_start(start_data) if start_data else None
            end = records.parse_end(end_data) if end_data else None
            if end and end_data and not start:  # an end record repeats the start record
                start = records.parse_start(end_data)
            result[name] = m.Records(
                start._replace(id=canonical_id(start.id)) if start and start.id else start, end
            )
        ended = [name for name, each in result.items() if each.end]
        await directory.keeper.release(ended, fetched_later=self._infos[effect.target].remote)
        return result

    async def _take_claims(self, effect: m.TakeClaims) -> set[str]:
        directory = await self._directory(effect.target)
        names = {f"{directory.paths.folder}/{name}.start": name for name in effect.records}
        taken = {names[path] for path in await directory.claim(list(names))}
        with suppress(Unreachable):  # the claims are ours, whatever becomes of the folders
            await directory.keeper.release(taken, fetched_later=False)
        return taken

    async def _write_cancel_files(self, effect: m.WriteCancelFiles) -> None:
        await (await self._directory(effect.target)).halt(effect.attempts)

    # Output

    async def _fetch_logs(self, effect: m.FetchLogs) -> dict[str, list[str]]:
        directory = await self._directory(effect.target)
        return await directory.bring_logs(effect.attempts, map(layout.batch_folder, effect.tokens))

    async def _inspect(self, effect: m.InspectOutput) -> m.Findings:
        directory, attempt = await self._directory(effect.target), effect.attempt
        out, err = effect.sizes
        complete = await directory.has_all(attempt, "out", out) and await directory.has_all(
            attempt, "err", err
        )
        findings = m.Findings(complete)
        if effect.only_if_complete and not complete:
            return findings
        if effect.check_limits:
            findings = findings._replace(shortage=await self._shortage(effect.target, attempt))
        if effect.read_stderr:
            stdout = await self._tail(attempt, "out", out)
            errors = stdout if attempt.plan.has_one_log else await self._tail(attempt, "err", err)
            findings = findings._replace(stderr_tail=errors, stdout_tail=stdout)
        if effect.check_patterns:
            from executors.runtime.searches import search_output  # most runs have no patterns

            findings = await search_output(self._here, self._log.run.folder, attempt, findings)
            if attempt.spec.generates and not findings.unmet:
                findings = await self._read_generated(effect, findings)
        return findings

    async def _tail(self, attempt: AttemptSpec, kind: str, size: int) -> str:
        """The wrapper measures the output of every job whose exit code is not 0."""
        path = f"{self._log.run.folder}/{attempt.files}.{kind}"
        data = await self._here.read(path, max(size - stderr.TAIL_BYTES, 0), stderr.TAIL_BYTES)
        return data.decode(errors="replace")

    async def _read_generated(self, effect: m.InspectOutput, findings: m.Findings) -> m.Findings:
        directory, attempt = await self._directory(effect.target), effect.attempt
        assert attempt.spec.generates and self._generate
        withheld = 0
        if file := attempt.spec.generates.file:
            path = under(working_folder(attempt.plan, directory.paths), file, directory.paths.home)
            try:
                data = await self._executors[effect.target].transport.read(path, 0, _MOST_FILE_BYTES)
                withheld = await directory.withheld(path) if data else 0
            except Unreachable as error:
                if not (await self._failure(effect, error)).isolated:
                    raise
                if effect.only_if_complete:  # the trouble may pass
                    return findings._replace(complete=False)
                return findings._replace(generated=Generated(mistake=f"{file} cannot be read: {error}"))
        else:
            data = await directory.read(attempt, "out", 0, MOST_BYTES)
        if effect.only_if_complete and not data:  # it may be on its way through shared storage
            return findings._replace(complete=False)
        made = self._generate(attempt.spec, data)
        if withheld:
            made = made._replace(jobs=[job._replace(withheld=job.withheld | withheld) for job in made.jobs])
        return findings._replace(generated=made)

    async def _shortage(self, name: str, attempt: AttemptSpec) -> str | None:
        if trouble := await self._why_not_writable(name, attempt):
            return f"it could not write in the run's folder ({trouble})"
        runs_here = self._infos[name].most_at_once is not None
        if runs_here and limits.free_processes(limits.FEW_PROCESSES) < limits.FEW_PROCESSES:
            return "it failed while the limit on processes (`ulimit -u`, or a cgroup's) was nearly reached"
        return None

    async def _why_not_writable(self, name: str, attempt: AttemptSpec) -> str | None:
        """A job whose output cannot be written fails, through no fault of its own."""
        transport, folder = self._executors[name].transport, self._directories[name].paths.folder
        trial = File(f"{folder}/{attempt.files}.space", bytes(_TRIAL_BYTES))
        trouble = None
        try:
            await transport.write([trial])
        except Unreachable as error:
            if not error.permanent:
                raise
            trouble = str(error).replace(f"{trial.path}: ", "")
        with suppress(Unreachable):
            await transport.remove([trial.path])
        return trouble

    async def _download(self, effect: m.Download) -> list[str]:
        directory = await self._directory(effect.target)
        transport = self._executors[effect.target].transport
        return await self._downloads.bring(transport, directory.paths, effect.attempts)

    @cached_property
    def _downloads(self) -> "Downloads":
        from executors.runtime.transfers.downloads import Downloads  # most runs move no files

        return Downloads(self._log.run)


class Descriptions:
    """Tells the core of each executor. A connection is named after the first executor that uses it."""

    def __init__(self, executor_for: Callable[[str], Executor]) -> None:
        self._executor_for = executor_for
        self._connections: dict[ExecutorSpec, str] = {}

    def __call__(self, name: str) -> m.ExecutorInfo:
        executor = self._executor_for(name)
        connection = self._connections.setdefault(_connection_key(executor.spec), name)
        abilities = batching.within(executor.abilities, executor.spec)
        host = executor.most_at_once, executor.inside_allocation
        return m.ExecutorInfo(
            executor.spec, abilities, executor.transport.remote, connection, executor.cancel_command, *host
        )


def _connection_key(spec: ExecutorSpec) -> ExecutorSpec:
    """Equal for executors that reach one scheduler in the same way.

    Another package's executor may keep anything in itself, so it gets a connection of its own. So does
    `local`, whose processes only their own executor can watch.
    """
    if spec.type not in BUILT_IN or spec.type == "local":
        return spec
    return ExecutorSpec(
        "", spec.type, spec.launcher, spec.bin, ssh=spec.ssh, workdir=spec.workdir, current=spec.current
    )
