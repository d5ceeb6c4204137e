"""Makes the call that each of the core's effects stands for, and turns its outcome into an input."""

from collections import defaultdict
from collections.abc import Callable
from contextlib import nullcontext
from functools import cached_property
from typing import TYPE_CHECKING

import anyio

from executors.core import messages as m
from executors.core.filling import batching
from executors.model.attempts import NodeCapacity
from executors.model.errors import Unreachable
from executors.model.jobs import BUILT_IN, ExecutorSpec
from executors.model.submissions import Observation, Outcome
from executors.runtime import agents, run_directory
from executors.runtime.evidence import JobFolders
from executors.runtime.inspection import Generate, inspect
from executors.runtime.recorder import Recorder
from executors.runtime.run_directory import RunDirectory
from executors.schedulers.base import Executor
from executors.transport.base import File, Transport

if TYPE_CHECKING:
    from executors.runtime.staged import StagedFolders
    from executors.runtime.transfers.downloads import Downloads

_VERIFY_WITHIN = 10.0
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
        self._directories: dict[str, RunDirectory] = {}
        self._uploading: defaultdict[str, anyio.Lock] = defaultdict(anyio.Lock)
        self.job_folders = JobFolders()

    def describe(self, name: str) -> m.ExecutorInfo:
        info = self._infos[name] = self._describe(name)
        executor = self._executor_for(info.connection)
        executor.nudge = lambda unrecorded: self._post(m.Notified(info.connection, unrecorded))
        return info

    async def make(self, effect: m.Effect) -> m.Answer:
        try:
            directory = self._directories.get(effect.target) or await self._open(effect.target)
            return m.Reply(effect, await self._call(directory, effect))
        except Unreachable as error:
            return await self._failure(effect, error)

    async def _open(self, name: str) -> RunDirectory:
        """The executors that share a connection all make their calls through the first of them."""
        info, run = self._infos[name], self._log.run
        executor = self._executor_for(info.connection)
        host = await executor.transport.host()
        paths = run_directory.paths_for(
            run.spec, run.folder, info.spec, info.abilities, host.home, info.remote
        )
        directory = RunDirectory(run, paths, executor, self._here, self.job_folders)
        return self._directories.setdefault(name, directory)

    async def _call(self, directory: RunDirectory, effect: m.Effect) -> object:
        executor = directory.executor
        match effect:
            case m.ScanRecords():
                return await directory.scan(effect.starts, effect.ends)
            case m.Submit():
                return await self._submit(directory, effect)
            case m.SendOrders():
                if not effect.attempts or await self.commit_before_submit(sync=True):
                    await agents.send(directory, effect)
            case m.PostHolding():
                await agents.post_holding(directory, effect)
            case m.ReadHoldings():
                return await agents.read_holdings(directory, effect.token)
            case m.ReadAgents():
                return await agents.read(directory, effect.token, effect.nodes)
            case m.DescribeHost():
                return await agents.describe_host(executor.transport)
            case m.Prepare():
                return await self._prepare(directory)
            case m.VerifyRefusal():
                return await self._verify_refusal(directory, effect)
            case m.RemoveSecrets():
                await directory.remove_secrets(effect.attempts)
            case m.FindJobs():
                return await executor.find(effect.prefix)
            case m.Poll():
                return await executor.poll(directory.with_folders(effect.tickets)) if effect.tickets else []
            case m.AskAccounting():
                return await executor.gather(directory.with_folders(effect.tickets))
            case m.Cancel():
                with anyio.move_on_after(0.5):  # A stop is journalled first, unless the disk is slow.
                    await self._log.commit()
                await executor.cancel(directory.with_folders(effect.tickets))
            case m.CheckNodes():
                return await executor.node_events(effect.nodes)
            case m.ListNodes():
                return await executor.list_nodes(effect.request)
            case m.MakeCells():
                assert self._generate
                return self._generate(effect.job, "\n".join([effect.target, *effect.nodes]).encode())
            case m.TakeClaims():
                return await directory.claim(effect.records)
            case m.WriteCancelFiles():
                paths = (directory.record(attempt.records, "cancel") for attempt in effect.attempts)
                await executor.transport.write([File(path, b"") for path in paths])
            case m.FetchLogs():
                return await directory.bring_logs(effect.attempts, effect.tokens)
            case m.InspectOutput():
                return await inspect(directory, effect, self._generate)
            case m.Download():
                return await self._downloads.bring(executor.transport, directory.paths, effect.attempts)
        return None

    async def _failure(self, effect: m.Effect, error: Unreachable) -> m.CallFailed:
        """Tells trouble with some files from an outage of the host, or of its file system."""
        directory = self._directories.get(effect.target)
        if directory is None or not isinstance(effect, _ON_SOME_FILES):
            return m.CallFailed(effect, str(error), error.permanent)
        try:
            await directory.check_reachable()
        except Unreachable as outage:
            return m.CallFailed(effect, str(outage), outage.permanent)
        return m.CallFailed(effect, str(error), error.permanent, isolated=True)

    async def tidy(self) -> None:
        for directory in self._directories.values():
            await directory.tidy()

    async def _prepare(self, directory: RunDirectory) -> NodeCapacity:
        # Executors that share a remote folder upload in turn, so that the second finds the work done.
        is_uploading = directory.transport.remote and self._log.run.spec.upload
        async with self._uploading[directory.paths.base] if is_uploading else nullcontext():
            await directory.prepare()
        host = await directory.transport.host()
        return NodeCapacity(host.name, host.cpus)

    async def _submit(self, directory: RunDirectory, effect: m.Submit) -> list[Outcome]:
        attempts = [attempt for batch in effect.batches for attempt in batch.attempts]
        environ = directory.environment_for(attempts)
        built = [run_directory.build(directory.paths, *batch, environ) for batch in effect.batches]
        await directory.stage([file for _, files in built for file in files], attempts)
        # A job with no queue dies with this machine, so its entry need not wait for the disk.
        sync = directory.paths.abilities.queued or directory.transport.remote
        if not await self.commit_before_submit(sync) or self._stopping():
            return []
        return await directory.executor.dispatch([submission for submission, _ in built])

    async def commit_before_submit(self, sync: bool) -> bool:
        return await self._log.commit(sync)

    async def _verify_refusal(
        self, directory: RunDirectory, effect: m.VerifyRefusal
    ) -> tuple[list[Observation], bool]:
        with anyio.move_on_after(_VERIFY_WITHIN):
            rows = await directory.executor.poll(directory.with_folders(effect.tickets))
            starts = [directory.record(attempt.records, "start") for attempt in effect.attempts]
            return rows, bool(await directory.look(starts))
        return [], False

    @cached_property
    def staged_folders(self) -> "StagedFolders":
        from executors.runtime.staged import StagedFolders  # Most runs have none.

        async def directory_of(name: str) -> RunDirectory:
            if name not in self._infos:  # Only an earlier runner has used it.
                self.describe(name)
            return self._directories.get(name) or await self._open(name)

        return StagedFolders(self._log, directory_of)

    @cached_property
    def _downloads(self) -> "Downloads":
        from executors.runtime.transfers.downloads import Downloads  # Most runs move no files.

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
    """It is equal for executors that reach one scheduler in the same way.

    Another package's executor may keep anything in itself, so it gets a connection of its own. So does
    `local`, whose processes only their own executor can watch.
    """
    if spec.type not in BUILT_IN or spec.type == "local":
        return spec
    return ExecutorSpec(
        "", spec.type, spec.launcher, spec.bin, ssh=spec.ssh, workdir=spec.workdir, current=spec.current
    )
