"""A run's files on one executor's host: scripts out, records and logs back. All through a transport."""

import os
import re
import stat
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from zlib import crc32

from executors import privacy
from executors.jobscript import agent_files, own_nodes, scripts
from executors.jobscript.calls import attempt_call, forwards
from executors.jobscript.paths import RunPaths, encode, under
from executors.jobscript.records import WITHDRAWN
from executors.journal.replay import Run
from executors.model import layout
from executors.model.attempts import AllocationSize, AttemptSpec
from executors.model.errors import Unreachable
from executors.model.evidence import NOTES
from executors.model.jobs import ExecutorSpec, RunSpec
from executors.model.submissions import Abilities, Submission
from executors.model.words import one_line
from executors.runtime.evidence import Keeper
from executors.runtime.transfers import marks
from executors.transport.base import TAIL, File, Host, Transport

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
    # Going through `env` costs each job an exec. With -p, bash takes no options from the environment.
    return paths._replace(bash="/bin/bash -p") if not remote and os.path.exists("/bin/bash") else paths


def plain_folder(paths: RunPaths) -> str:
    """Our folder by a name that the scheduler can handle: its own, or that of a link in the home folder."""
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
    """A submission, and every file that it needs. Pure."""
    beside = packed and scripts.shares_nodes(paths, room.workers, room.spread)
    calls = [attempt_call(task, paths, environ, packed, beside_others=beside) for task in tasks]
    files = list({file.path: file for call in calls for file in call.files}.values())
    lines = [call.line for call in calls]
    if not paths.abilities.queued:
        return Submission(token, room.request, paths.folder, paths.wrapper, lines[0]), files
    batch = layout.batch_folder(token)
    path, folder = f"{paths.folder}/{batch}/batch.sh", f"{plain_folder(paths)}/{batch}"
    if room.shared or beside:
        files.append(scripts.allocation_code(paths, f"{paths.folder}/{batch}", room.shared))
    if room.shared:
        text = scripts.batch_of_agents(paths, folder, room.shared, room.only_sh)
        files.append(File(f"{paths.folder}/{batch}/{agent_files.STARTED}", b""))
    elif packed:
        text = scripts.pack(tasks, lines, paths, f"{folder}/batch.sh", room.workers, room.spread)
    else:
        text, parts = scripts.batch(tasks, lines, paths, f"{paths.folder}/{batch}")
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
    )
    return submission, [*files, File(path, encode(text), 0o777)]


class RunDirectory:
    def __init__(
        self, paths: RunPaths, host: Host, transport: Transport, here: Transport, folder: str
    ) -> None:
        self.paths = paths
        self.host = host
        self.keeper = Keeper(paths, transport)
        self._transport = transport
        self._here = here
        self._folder = folder  # the run's own, on this machine
        self._quick = not paths.abilities.queued
        self._plain = plain_folder(paths)
        self._shards: set[int] = set()
        self._written: set[str] = set()  # the shared files
        self._withheld = 0

    async def prepare(self, run: Run) -> None:
        """Before the first submit."""
        paths, transport = self.paths, self._transport
        files = [scripts.wrapper(paths), *scripts.clients(paths)]
        if transport.remote:
            await self._restrict(privacy.withheld(run.spec.base) | privacy.withheld(run.folder))
            if run.spec.upload:
                from executors.runtime.transfers import uploads  # most runs move no files

                await uploads.send(transport, paths, run)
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
            reply = await self._transport.run(
                ["/bin/sh", "-c", change, "sh", self.paths.base, who], timeout=60
            )
            if reply.code:
                raise Unreachable(one_line(reply.stderr), permanent=True)
            self._withheld |= bits

    async def withheld(self, path: str) -> int:
        """From whom a file that a job wrote is hidden. On a remote host, only its own mode is looked at."""
        if not self._transport.remote:
            return privacy.withheld(path)
        found = (await self._transport.list_files("/", (), [path])).get(path)
        return privacy.withheld_by(found.mode) if found else 0

    async def tidy(self) -> None:
        if self._plain != self.paths.folder:
            with suppress(Unreachable):
                await self._transport.remove([self._plain])

    def batch_folder(self, token: str) -> str:
        return f"{self.paths.folder}/{layout.batch_folder(token)}"

    def record(self, task: AttemptSpec, kind: str) -> str:
        return f"{self.paths.folder}/{task.records}.{kind}"

    async def stage(self, files: list[File], tasks: Sequence[AttemptSpec]) -> None:
        # A file in each folder of records and of output makes the folder, which would cost a wrapper an exec.
        shards = {task.job // 100: task for task in tasks if task.job // 100 not in self._shards}
        folders = (os.path.dirname(stem) for task in shards.values() for stem in (task.records, task.files))
        keep = [File(f"{self.paths.folder}/{folder}/.keep", b"") for folder in folders]
        keep += self.keeper.folders(tasks)
        if self._transport.remote:
            await self._restrict(privacy.strictest(task.spec.withheld for task in tasks))
            keep += (File(marks.submitted(self.paths, task), b"") for task in tasks if task.plan.download)
        new = {file.path: file for file in files if file.path not in self._written}
        if keep or new:
            await self._transport.write([*keep, *new.values()], quick=self._quick)
        self._shards.update(shards)
        self._written.update(path for path, file in new.items() if file.shared)

    async def look(self, paths: Sequence[str]) -> dict[str, bytes]:
        return await self._transport.collect(paths, quick=self._quick)

    async def claim(self, paths: Sequence[str]) -> set[str]:
        return await self._transport.create(paths, WITHDRAWN)

    async def halt(self, tasks: Iterable[AttemptSpec]) -> None:
        await self._transport.write([File(self.record(task, "cancel"), b"") for task in tasks])

    def holds_secrets(self, task: AttemptSpec) -> bool:
        return forwards(task.plan, self.paths)

    async def forget_secrets(self, tasks: Iterable[AttemptSpec]) -> None:
        """A job that gets going removes its forwarded variables itself."""
        if secrets := [f"{self.paths.folder}/{task.files}.env" for task in tasks if self.holds_secrets(task)]:
            await self._transport.remove(secrets)

    async def bring_logs(self, tasks: Sequence[AttemptSpec], batches: Iterable[str]) -> dict[str, list[str]]:
        """With their artifacts. Returns the notes on those that were not kept, by the attempts' files."""
        await self.keeper.keep(tasks)
        noted = [task for task in tasks if task.plan.artifacts]
        if self._transport.remote:
            names = [f"{task.files}.{kind}" for task in tasks for kind in ("out", "err")]
            names += await self.keeper.to_fetch(tasks)
            came = set(await self._transport.download(self.paths.folder, [*names, *batches], self._folder))
            noted = [task for task in tasks if task.files + NOTES in came]
        notes = {task.files: await self.read(task, NOTES[1:], 0, TAIL) for task in noted}
        return {files: text.decode(errors="replace").splitlines() for files, text in notes.items()}

    async def has_all(self, task: AttemptSpec, kind: str, size: int) -> bool:
        """Whether our copy of an output file is as long as the wrapper saw it."""
        return not size or bool(await self.read(task, kind, size - 1, 1))

    async def read(self, task: AttemptSpec, kind: str, offset: int, limit: int) -> bytes:
        return await self._here.read(f"{self._folder}/{task.files}.{kind}", offset, limit)
