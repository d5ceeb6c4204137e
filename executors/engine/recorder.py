"""The one way in which the engine changes a run: an event, applied, journaled and told to listeners."""

from collections.abc import Callable

import anyio

from executors.engine.bell import Bell
from executors.journal.fold import Run
from executors.journal.writer import Journal
from executors.model import events as ev
from executors.model.errors import StorageError

FLUSH_AFTER = 0.05
SYNC_EVERY = 1.0


class Recorder:
    def __init__(self, run: Run, journal: Journal, clock: Callable[[], float]) -> None:
        self.run = run
        self.now = clock
        self.listeners: list[Callable[[ev.Event], None]] = []
        self.on_failure: Callable[[StorageError], None] = lambda error: None
        self.failure: StorageError | None = None
        self._journal = journal
        self._written = Bell()
        self._said: set[str] = set()

    def emit(self, event: ev.Event) -> None:
        self.run.apply(event)
        self._journal.append(event)
        self._written.ring()
        for listener in self.listeners:
            listener(event)

    def notice(self, text: str) -> None:
        self.emit(ev.Notice(self.now(), text))

    def notice_once(self, text: str) -> None:
        if text not in self._said:
            self._said.add(text)
            self.notice(text)

    async def commit(self, sync: bool = True) -> bool:
        """Puts what was emitted on disk. If that fails, nothing new may be submitted."""
        try:
            if sync:
                await self._journal.sync()
            else:
                self._journal.flush()
        except StorageError as error:
            if self.failure is None:
                self.failure = error
                self.on_failure(error)
        return self.failure is None

    async def keep_writing(self) -> None:
        """Events that nothing waits for are written in batches."""
        synced = self.now()
        while True:
            await self._written.wait()
            await anyio.sleep(FLUSH_AFTER)
            await self.commit(sync=False)
            if (rest := synced + SYNC_EVERY - self.now()) > 0:
                await self._written.wait(rest)
                self._written.ring()
            if self.now() >= synced + SYNC_EVERY:
                await self._written.wait(0)
                synced = self.now()
                await self.commit()
