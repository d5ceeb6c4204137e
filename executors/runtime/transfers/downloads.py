"""Brings what `download` names to where it would be, had the job run here."""

import shutil
from collections.abc import Callable, Sequence
from threading import Lock
from typing import TypeVar

from executors.jobscript.paths import RunPaths
from executors.journal.replay import Run
from executors.model.attempts import AttemptSpec
from executors.model.errors import Unreachable
from executors.runtime.transfers import marks, placing, uploads
from executors.runtime.transfers.choosing import Download
from executors.runtime.transfers.ledger import Ledger
from executors.threads import in_thread
from executors.transport.base import Transport

T = TypeVar("T")


class Downloads:
    """Makes the downloads of one run, from all of its hosts."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._ledger = Ledger(run.spec.base)
        self._lock = Lock()
        self._uploaded: dict[str, dict[str, uploads.Sent]] = {}  # The key is the executor.

    async def bring(self, transport: Transport, paths: RunPaths, tasks: Sequence[AttemptSpec]) -> list[str]:
        """Serves attempts that name the same files, and gives notes for the user."""
        if self._run.spec.upload and paths.spec.name not in self._uploaded:
            self._uploaded[paths.spec.name] = await uploads.read_list(transport, paths)
        one = Download(self._run, self._ledger, paths, tasks, self._uploaded.get(paths.spec.name, {}))
        others = [marks.began(paths), marks.uploaded(paths), one.submitted, *one.folders_above]
        one.listing = await transport.list_files(one.source, tasks[0].plan.download, others)
        names = await self._here(one.choose)
        draft = await self._here(lambda: placing.make_draft_folder(one)) if names else ""
        try:
            if names:
                await transport.fetch(one.source, {name: one.listing[name] for name in names}, draft)
            await self._here(lambda: placing.settle(one, names, draft))
        finally:
            if draft:
                shutil.rmtree(draft, ignore_errors=True)
        if one.conflicts:
            raise Unreachable("; ".join(_said(one.conflicts)), permanent=True)
        return _said(one.notes)

    async def _here(self, work: Callable[[], T]) -> T:
        def alone() -> T:
            with self._lock:
                self._ledger.catch_up()
                return work()

        try:
            return await in_thread(alone)
        except OSError as error:
            message = f"{error.filename or 'a download'}: {error.strerror}"
            raise Unreachable(message, permanent=True) from error


def _said(sentences: dict[str, list[str]]) -> list[str]:
    return [
        f"{sentence}: {', '.join(names[:3])}" + f" and {len(names) - 3} more" * (len(names) > 3)
        for sentence, names in sentences.items()
    ]
