"""Brings what `download` names to where it would be, had the job run here.

list the remote files -> choose those that count -> fetch the new ones -> put each in its place
"""

import shutil
from collections.abc import Callable, Sequence
from threading import Lock
from typing import TypeVar

from executors.jobscript.paths import RunPaths
from executors.journal.replay import Run
from executors.model.attempts import AttemptSpec
from executors.model.errors import Unreachable
from executors.runtime.transfers import choosing, placing, uploads
from executors.runtime.transfers.facts import Download
from executors.runtime.transfers.ledger import Ledger
from executors.threads import in_thread
from executors.transport.base import Transport

T = TypeVar("T")


class Downloads:
    """Those of one run, from all of its hosts."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._ledger = Ledger(run.spec.base)
        self._lock = Lock()
        self._uploaded: dict[str, dict[str, uploads.Sent]] = {}  # by executor

    async def bring(self, transport: Transport, paths: RunPaths, tasks: Sequence[AttemptSpec]) -> list[str]:
        """For attempts that name the same files. Returns notes for the user."""
        if self._run.spec.upload and paths.spec.name not in self._uploaded:
            self._uploaded[paths.spec.name] = await uploads.read_list(transport, paths)
        one = Download(self._run, self._ledger, paths, tasks, self._uploaded.get(paths.spec.name, {}))
        one.listing = await transport.list_files(
            one.source, tasks[0].plan.download, [*one.marks, *one.folders_above]
        )
        names = await self._here(lambda: choosing.choose(one))
        draft = await self._here(lambda: placing.make_draft_folder(one)) if names else ""
        try:
            if names:
                await transport.fetch(one.source, {name: one.listing[name] for name in names}, draft)
            await self._here(lambda: placing.settle(one, names, draft))
        finally:
            if draft:
                shutil.rmtree(draft, ignore_errors=True)
        if one.conflicts:
            raise Unreachable("; ".join(one.said(one.conflicts)), permanent=True)
        return one.said(one.notes)

    async def _here(self, work: Callable[[], T]) -> T:
        def alone() -> T:
            with self._lock:
                self._ledger.catch_up()
                return work()

        try:
            return await in_thread(alone)
        except OSError as error:
            raise Unreachable(
                f"{error.filename or 'a download'}: {error.strerror}", permanent=True
            ) from error
