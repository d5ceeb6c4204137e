"""Writes a run's scripts on one executor's host, and reads its records and logs back, through a transport."""

import os
import re
import stat
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from zlib import crc32

import anyio

from executors import privacy
from executors.core.messages import Records
from executors.jobscript import agent_files, holdings, own_nodes, records, scripts
from executors.jobscript.calls import attempt_call, forwards
from executors.jobscript.paths import RunPaths, encode, under
from executors.journal.replay import Run
from executors.model import layout
from executors.model.attempts import AllocationSize, AttemptSpec
from executors.model.errors import Unreachable
from executors.model.evidence import NOTES
from executors.model.jobs import ExecutorSpec, RunSpec
from executors.model.submissions import Abilities, Submission, Ticket
from executors.model.words import one_line
from executors.runtime import evidence
from executors.runtime.transfers import marks
from executors.schedulers.base import Executor
from executors.transport.base import TAIL, File, Transport
from executors.transport.environment import for_children

DEFAULT_WORKDIR = "~/.runjobs"


def paths_for(
    run: RunSpec, folder: str, spec: ExecutorSpec, abilities: Abilities, home: str, remote: bool
) -> RunPaths:
    base, (first_id, run_dir) = run.base, run.first or (run.id, folder)
    if remote:
        run_dir = base = f"{under(home, spec.workdir or DEFAULT_WORKDIR, home)}/{first_id}"
        folder = f"{run_dir}/.runjobs/{run.id}"
    wrapper = f"{folder}/{layout.wrapper([each.name for each in run.executors].index(spec.name))}"
    inherits_env = abilities.inherits_env and not remote
    paths = RunPaths(spec, abilities, run.prefix, folder, run_dir, base, home, inherits_env, wrapper)
    paths = paths._replace(baselines=run.baselines_folder, site=run.site or "")
    # Going through `env` costs each job an exec. With -p, bash takes no options from the environment.
    return paths._replace(bash="/bin/bash -p") if not remote and os.path.exists("/bin/bash") else paths


def plain_folder(paths: RunPaths) -> str:
    """Names our folder in a way that the scheduler can handle, if need be by a link in the home folder."""
    if re.fullmatch(paths.abilities.safe_path, paths.folder):
        return paths.folder
    # The name leaves out the wrapper's version, so that a resumed run finds the link that it made.
    checksum = crc32(encode(re.sub(r"\.v\d+\.sh$", ".sh", paths.wrapper)))
    return f"{paths.home}/.cache/runjobs/{paths.prefix}-{checksum:08x}"


def build(
    paths: RunPaths,
    token: str,
    tasks: Sequence[AttemptSpec],
    room: AllocationSize,
    packed: bool,
    environ: Mapping[str, str],
) -> tuple[Submission, list[File]]:
    """Gives a submission, and every file that it needs. It writes nothing."""
    beside = packed and scripts.shares_nodes(paths, room.workers, room.spread)
    calls = [attempt_call(task, paths, environ, packed, beside_others=beside) for task in tasks]
    files = list({file.path: file for call in calls for file in call.files}.values())
    lines = [call.line for call in calls]
    if not paths.abilities.queued:
        return Submission(token, room.request, paths.folder, paths.wrapper, lines[0]), files
    batch = layout.batch_folder(token)
    path, folder = f"{paths.folder}/{batch}/batch.sh", f"{plain_folder(paths)}/{batch}"
    if room.shared or beside:
        files += scripts.step_programs(paths)
    if room.shared:
        text = scripts.batch_of_agents(paths, folder, room.shared)
        files.append(File(f"{paths.folder}/{batch}/{agent_files.STARTED}", b""))
        files += [File(f"{paths.folder}/{batch}/{holdings.FILE}", b"")] * room.shared.current
    elif packed:
        text = scripts.pack(tasks, lines, paths, f"{folder}/batch.sh", room.workers, room.spread)
    else:
        text, parts = scripts.batch(lines, paths, f"{paths.folder}/{batch}")
        files += parts
    elements, workers = 1 if packed or room.shared else len(tasks), room.workers if room.spread else 0
    nodes_given = any(task.plan.request.nodes for task in tasks[:1])
    submission = Submission(
        token,
        own_nodes.evenly(room.request) if beside else room.request,
        folder,
        f"{folder}/batch.sh",
        "",
        elements,
        workers,
        nodes_given,
        bool(room.shared),
        room.shared.job if room.shared else "",
    )
    return submission, [*files, File(path, encode(text), 0o777)]


class RunDirectory:
    def __init__(
        self, run: Run, paths: RunPaths, executor: Executor, here: Transport, job_folders: evidence.JobFolders
    ) -> None:
        self.run = run
        self.paths = paths
        self.executor = executor
        self.transport = executor.transport
        self.here = here
        self._job_folders = job_folders
        self._quick = not paths.abilities.queued
        self._plain = plain_folder(paths)
        self._shards: set[int] = set()
        self._written: set[str] = set()  # These are the shared files.
        self._baselines_sent: set[str] = set()
        self._sending_baselines = anyio.Lock()
        self._withheld = 0

    async def prepare(self) -> None:
        """Writes what has to be there before the first submit."""
        run, paths, transport = self.run, self.paths, self.transport
        if not (host := await transport.host()).has_bash:
            raise Unreachable(
                f"{host.name} has no bash on its PATH, and runjobs needs one to run jobs", permanent=True
            )
        files = [scripts.wrapper(paths), *scripts.clients(paths)]
        if transport.remote:
            await self._restrict(privacy.withheld(run.spec.base) | privacy.withheld(run.folder))
            if run.spec.upload:
                from executors.runtime.transfers import uploads  # Most runs move no files.

                await uploads.send(transport, paths, run)
            files += (File(f"{paths.base}/{each}/", b"") for each in run.spec.folders)
            if not any(attempt.executor == paths.spec.name for job in run.jobs for attempt in job.attempts):
                files.append(File(marks.began(paths), b"\n", shared=True))
        await transport.write(files, quick=self._quick)
        if self._plain != paths.folder:
            link = 'mkdir -p "${2%/*}" && { [ -h "$2" ] || ln -s "$1" "$2"; }'
            reply = await transport.run(["/bin/sh", "-c", link, "sh", paths.folder, self._plain], timeout=60)
            if reply.code:
                raise Unreachable(
                    f"the scheduler cannot handle the path {paths.folder}, and no link to it could be made "
                    f"({one_line(reply.stderr)}); give --run-dir a plainer one",
                    permanent=True,
                )

    async def _restrict(self, bits: int) -> None:
        """Hides a remote folder from those who cannot read, here, what it is about to be given."""
        if bits & ~self._withheld:
            change = 'mkdir -p "$1" && chmod "$2" "$1"'
            who = "go-rwx" if bits & stat.S_IRWXG else "o-rwx"
            reply = await self.transport.run(
                ["/bin/sh", "-c", change, "sh", self.paths.base, who], timeout=60
            )
            if reply.code:
                raise Unreachable(one_line(reply.stderr), permanent=True)
            self._withheld |= bits

    async def tidy(self) -> None:
        if self._plain != self.paths.folder:
            with suppress(Unreachable):
                await self.transport.remove([self._plain])

    def batch_folder(self, token: str) -> str:
        return f"{self.paths.folder}/{layout.batch_folder(token)}"

    def with_folders(self, tickets: Sequence[Ticket]) -> list[Ticket]:
        folders = {token: self.batch_folder(token) for token in {ticket.token for ticket in tickets}}
        return [ticket._replace(folder=folders[ticket.token]) for ticket in tickets]

    def environment_for(self, attempts: Iterable[AttemptSpec]) -> Mapping[str, str]:
        """Copying the environment is slow, so it is empty if none of these attempts forwards any of it."""
        return for_children() if any(forwards(each.plan, self.paths) for each in attempts) else {}

    async def stage(self, files: list[File], attempts: Sequence[AttemptSpec]) -> None:
        """Writes the files that these attempts need before they start."""
        # A file in each folder of records and of output makes the folder, which would cost a wrapper an exec.
        shards = {each.job // 100: each for each in attempts if each.job // 100 not in self._shards}
        folders = [os.path.dirname(stem) for each in shards.values() for stem in (each.records, each.files)]
        first = [File(f"{self.paths.folder}/{folder}/.keep", b"") for folder in folders]
        first += [self._job_folders.folder(each, self.paths) for each in attempts]
        if self.transport.remote:
            await self._restrict(privacy.strictest(each.spec.withheld for each in attempts))
            first += [File(marks.submitted(self.paths, each), b"") for each in attempts if each.plan.download]
            if comparing := [each.spec for each in attempts if each.plan.compare]:
                from executors.runtime.baselines import upload  # Most runs have none.

                async with self._sending_baselines:
                    await upload(self.transport, self.paths, comparing, self._baselines_sent)
        new = {file.path: file for file in files if file.path not in self._written}
        if first or new:
            await self.transport.write([*first, *new.values()], quick=self._quick)
        self._shards.update(shards)
        self._written.update(path for path, file in new.items() if file.shared)

    async def remove_secrets(self, attempts: Iterable[AttemptSpec]) -> None:
        """A job that gets going removes its forwarded variables itself."""
        paths = self.paths
        attempts = [each for each in attempts if forwards(each.plan, paths) or each.plan.saves_variables]
        if secrets := [f"{paths.folder}/{each.files}.env" for each in attempts]:
            await self.transport.remove(secrets)

    # Records

    def record(self, name: str, kind: str) -> str:
        return f"{self.paths.folder}/{name}.{kind}"

    async def look(self, paths: Sequence[str]) -> dict[str, bytes]:
        return await self.transport.collect(paths, quick=self._quick) if paths else {}

    async def check_reachable(self) -> None:
        await self.look([self.paths.wrapper])

    async def scan(self, starts: Sequence[str], ends: Sequence[str]) -> dict[str, Records]:
        root = f"{self.paths.folder}/"
        found = await self.look(
            [f"{root}{name}.end" for name in ends] + [f"{root}{name}.start" for name in starts]
        )
        names = {path[len(root) :].rpartition(".")[0]: None for path in found}
        if more := names.keys() - ends:
            found |= await self.look([f"{root}{name}.end" for name in names if name in more])
        result, needs_start = {}, set(starts)
        for name in names:
            start_data, end_data = found.get(f"{root}{name}.start"), found.get(f"{root}{name}.end")
            start = records.parse_start(start_data) if start_data else None
            end = records.parse_end(end_data) if end_data else None
            # An end record repeats the start record.
            if end and end_data and not start and name in needs_start:
                start = records.parse_start(end_data)
            if start and start.id and (id := self.executor.canonical_id(start.id)) != start.id:
                start = start._replace(id=id)
            result[name] = Records(start, end)
        # A remote folder is removed when the logs are fetched, which saves a round trip.
        ended = [name for name, each in result.items() if each.end]
        self._job_folders.release(ended, None if self.transport.remote else self.transport)
        return result

    async def claim(self, names: Sequence[str]) -> set[str]:
        paths = {self.record(name, "start"): name for name in names}
        taken = {paths[path] for path in await self.transport.create(paths, records.WITHDRAWN)}
        self._job_folders.release(taken, self.transport)
        return taken

    async def bring_logs(
        self, attempts: Sequence[AttemptSpec], tokens: Iterable[str]
    ) -> dict[str, list[str]]:
        """Brings their artifacts too, and gives the notes on those that were not kept, by attempt."""
        transport, folder = self.transport, self.run.folder
        await evidence.keep_artifacts(transport, self.paths, attempts)
        noted = [each.files for each in attempts if each.plan.artifacts]
        if transport.remote:
            names = [f"{each.files}.{kind}" for each in attempts for kind in ("out", "err")]
            names += await evidence.to_fetch(transport, self.paths, attempts)
            names += map(layout.batch_folder, tokens)
            came = set(await transport.download(self.paths.folder, names, folder))
            noted = [each.files for each in attempts if each.files + NOTES in came]
        notes = {files: await self.here.read(f"{folder}/{files}{NOTES}", 0, TAIL) for files in noted}
        return {files: text.decode(errors="replace").splitlines() for files, text in notes.items()}
