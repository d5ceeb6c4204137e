"""Looks after attempts' own folders and artifacts, which are made, copied, fetched, or removed if unused."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress

from executors.jobscript import RUN_BASH, evidence
from executors.jobscript.paths import RunPaths
from executors.model.attempts import AttemptSpec
from executors.model.cases import OWN
from executors.model.errors import Unreachable
from executors.model.evidence import COMMAND, COMPARISON, COPIES, JOB_DIR, NOTES, STACKS
from executors.model.written import WRITTEN
from executors.runtime.debounce import Debounce
from executors.transport.base import File, Transport

_TIMEOUT = 300
_MOST_ARGUMENTS = 200
_REMOVE_AFTER = 0.1


class JobFolders:
    """The runner makes and removes each RUNJOBS_JOB_DIR, since that would cost a shell two programs.

    Removing a folder may wait for the disk. So that no job waits too, they are removed later, in batches.
    """

    def __init__(self) -> None:
        self._in_use: dict[str, str] = {}  # The key is the name of the attempt's records.
        self._unused: defaultdict[Transport, set[str]] = defaultdict(set)
        self._removals = Debounce(_REMOVE_AFTER)

    def folder(self, attempt: AttemptSpec, paths: RunPaths) -> File:
        """Gives the folder that is to be made before the attempt starts."""
        folder = f"{paths.folder}/{attempt.files}{JOB_DIR}"
        if not attempt.plan.keep_processes:  # Such processes may still write there.
            self._in_use[attempt.records] = folder
        return File(f"{folder}/", b"")

    def release(self, records: Iterable[str], transport: Transport | None) -> None:
        """These attempts are over. With no transport, their folders are left for `to_fetch` to remove."""
        for name in records:
            if (folder := self._in_use.pop(name, None)) and transport:
                self._unused[transport].add(folder)
                self._removals.request()

    async def keep_removing(self) -> None:
        while True:
            await self._removals.wait()
            await self.remove()

    async def remove(self) -> None:
        for transport, folders in list(self._unused.items()):
            if batch := list(folders):
                with suppress(Unreachable):
                    await transport.remove_empty(batch)
                folders.difference_update(batch)


async def keep_artifacts(transport: Transport, paths: RunPaths, attempts: Sequence[AttemptSpec]) -> None:
    """Copies the artifacts of those whose wrappers did not live to do it."""
    wanted = {f"{paths.folder}/{each.files}": each.plan for each in attempts if each.plan.artifacts}
    done = await transport.collect([stem + NOTES for stem in wanted]) if wanted else {}
    for stem, plan in wanted.items():
        if stem + NOTES not in done:
            await transport.run([*RUN_BASH, evidence.keeping(plan, paths), "bash", stem], timeout=_TIMEOUT)


async def to_fetch(transport: Transport, paths: RunPaths, attempts: Sequence[AttemptSpec]) -> list[str]:
    """Names all that may be kept with these attempts on a remote host, within the limits."""
    names = [each.files + ending for each in attempts for ending in (COMMAND, STACKS, COPIES, NOTES)]
    names += (each.files + WRITTEN for each in attempts if each.plan.written)
    names += (each.files + OWN for each in attempts if OWN in each.plan.results)
    names += (each.files + COMPARISON for each in attempts if each.plan.compare)
    folders = {f"{paths.folder}/{each.files}{JOB_DIR}": each for each in attempts}
    left = await transport.remove_empty(
        [path for path, each in folders.items() if not each.plan.keep_processes]
    )
    used = [each.files for path, each in folders.items() if path in left or each.plan.keep_processes]
    for first in range(0, len(used), _MOST_ARGUMENTS):
        some = used[first : first + _MOST_ARGUMENTS]
        argv = [*RUN_BASH, evidence.offering(), "bash", *(f"{paths.folder}/{each}" for each in some)]
        small = (await transport.run(argv, timeout=_TIMEOUT)).stdout.split()
        names += (files + JOB_DIR for number, files in enumerate(some) if str(number) in small)
    return names
