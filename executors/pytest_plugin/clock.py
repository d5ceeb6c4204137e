"""Keeps the wait in the queue out of a test's time, and out of its limit under pytest-timeout."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import pytest

from executors.journal.replay import JobState
from executors.model.states import State

LOOK_EVERY = 0.05


class Clock:
    """It stands still while the test waits for jobs, none of which is running."""

    def __init__(self) -> None:
        self._waits: dict[int, Callable[[], Iterable[JobState]]] = {}
        self._stopped_at: float | None = None
        self._correction = 0.0
        self._timer: tuple[pytest.Item, Any] | None = None  # with pytest-timeout's settings
        self._deadline = 0.0

    @pytest.hookimpl(optionalhook=True, tryfirst=True)
    def pytest_timeout_set_timer(self, item: pytest.Item, settings: Any) -> None:
        self._timer, self._deadline = (item, settings), time.monotonic() + settings.timeout

    @pytest.hookimpl(optionalhook=True, tryfirst=True)
    def pytest_timeout_cancel_timer(self) -> None:
        self._timer = None

    @contextmanager
    def waiting(self, jobs: Callable[[], Iterable[JobState]]) -> Iterator[None]:
        """The test waits for the jobs that `jobs` gives during the block, which has to call `look` often."""
        self._waits[id(jobs)] = jobs
        try:
            self.look()
            yield
        finally:
            del self._waits[id(jobs)]
            self.look()

    def look(self) -> None:
        if threading.current_thread() is not threading.main_thread():  # The test itself may be going on.
            return
        now, waits = time.monotonic(), list(self._waits.values())
        queued = bool(waits) and not any(job.state is State.RUNNING for jobs in waits for job in jobs())
        if queued and self._stopped_at is None:
            self._stopped_at = now
            if timer := self._timer:
                timer[0].ihook.pytest_timeout_cancel_timer(item=timer[0])
                self._timer = timer
        elif not queued and self._stopped_at is not None:
            stopped_at, self._stopped_at = self._stopped_at, None
            self._correction -= now - stopped_at
            if self._timer and self._deadline > stopped_at:
                item, settings = self._timer
                rest = settings._replace(timeout=round(self._deadline - stopped_at + 0.005, 2) or 0.01)
                item.ihook.pytest_timeout_set_timer(item=item, settings=rest)

    @contextmanager
    def uncounted(self) -> Iterator[None]:
        """Leaves the whole block out of the test's time."""
        correction, began = self._correction, time.monotonic()
        try:
            yield
        finally:
            self._correction = correction - (time.monotonic() - began)

    def count(self, seconds: float) -> None:
        self._correction += seconds

    def corrected(self, duration: float) -> float:
        """Corrects the duration of the test's phase that has just ended."""
        correction, self._correction = self._correction, 0.0
        return max(duration + correction, 0.0)
