"""Removes the staged folders that nothing needs any more."""

from collections import defaultdict
from collections.abc import Awaitable, Callable
from contextlib import suppress

from executors.journal import staged
from executors.journal.replay import JobState
from executors.model.errors import StorageError, Unreachable
from executors.runtime.recorder import Recorder
from executors.runtime.run_directory import RunDirectory
from executors.transport.trees import remove_trees

_MOST_ARGUMENTS = 200


class StagedFolders:
    def __init__(self, log: Recorder, directory_of: Callable[[str], Awaitable[RunDirectory]]) -> None:
        self._log = log
        self._directory_of = directory_of
        self._left: dict[JobState, None] = {}  # The folders of these jobs are there, or are yet to be made.
        self._jobs_seen = 0

    async def remove(self, run_is_over: bool) -> None:
        """What cannot be removed now is left to `runjobs clean`."""
        run = self._log.run
        self._left.update(dict.fromkeys(filter(staged.is_staged, run.jobs[self._jobs_seen :])))
        self._jobs_seen = len(run.jobs)
        jobs = staged.unneeded(run, self._left, run_is_over)
        # A runner that took over before the verdicts were on disk would look for these files again.
        if not (jobs and await self._log.commit()):
            return
        by_executor = defaultdict(list)
        for executor, folder in (each for job in jobs for each in staged.folders(job)):
            by_executor[executor].append(folder)
        for executor, folders in by_executor.items():
            with suppress(Unreachable, StorageError):
                directory = await self._directory_of(executor)
                paths = [f"{directory.paths.folder}/{folder}" for folder in folders]
                for first in range(0, len(paths), _MOST_ARGUMENTS):
                    await remove_trees(directory.transport, paths[first : first + _MOST_ARGUMENTS])
        for job in jobs:
            del self._left[job]
