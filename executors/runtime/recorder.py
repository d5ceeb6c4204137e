"""Changes a run in the one way that there is: an event is applied, journalled, and passed to listeners."""

from collections.abc import Callable

from executors.journal.replay import Run
from executors.journal.writer import Journal
from executors.model import events as ev
from executors.model.errors import StorageError
from executors.runtime.debounce import Debounce

FLUSH_AFTER = 0.05
SYNC_AFTER = 1.0


class Recorder:
    def __init__(self, run: Run, journal: Journal, clock: Callable[[], float]) -> None:
        self.run = run
        self.now = clock
        self.listeners: list[Callable[[ev.Event], None]] = []
        self.on_failure: Callable[[StorageError], None] = lambda error: None
        self.failure: StorageError | None = None
        self._journal = journal
        self._flushes, self._syncs = Debounce(FLUSH_AFTER), Debounce(SYNC_AFTER)

    def emit(self, event: ev.Event) -> None:
        self.run.apply(event)
        self._journal.append(event)
        self._flushes.request()
        for listener in self.listeners:
            listener(event)

    def notice(self, text: str) -> None:
        self.emit(ev.Notice(self.now(), text))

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

    async def keep_flushing(self) -> None:
        """Events that nothing waits for are written in batches."""
        while True:
            await self._flushes.wait()
            await self.commit(sync=False)
            self._syncs.request()

    async def keep_syncing(self) -> None:
        while True:
            await self._syncs.wait()
            await self.commit()
