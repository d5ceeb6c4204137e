"""Keeps a `serial` job apart in time from all other jobs of its suite, as CTest's RUN_SERIAL asks."""

from collections import defaultdict, deque
from collections.abc import Callable

from executors.core.jobs.ready import Ready
from executors.journal.replay import JobState


class _Suite:
    def __init__(self) -> None:
        self.admitted: set[int] = set()
        self.has_serial = False  # among those
        self.unseen: set[int] = set()  # those of them that may be running where we cannot see them
        self.serial: deque[Ready] = deque()
        self.others: list[Ready] = []


class Suites:
    """A serial job waits until nothing else is ready or running, which leaves the fewest CPUs idle."""

    def __init__(self, shut_out: Callable[[Ready], None]) -> None:
        """`shut_out` is given each job that would have to wait for one that we cannot see."""
        self._shut_out = shut_out
        self._suites: defaultdict[str, _Suite] = defaultdict(_Suite)

    def leave_admitted(self, job: JobState) -> None:
        suite = self._suites[job.spec.suite]
        suite.unseen.add(job.number)
        for ready in (*suite.serial, *suite.others):
            self._shut_out(ready)
        suite.serial, suite.others = deque(), []

    def take(self, job: JobState) -> None:
        suite = self._suites[job.spec.suite]
        suite.admitted.add(job.number)
        suite.has_serial = job.spec.serial

    def admit(self, ready: Ready) -> bool:
        """If that fails, the job is shut out; or it waits, and a later `release` gives it."""
        spec = ready.job.spec
        suite = self._suites[spec.suite]
        if suite.has_serial or (spec.serial and suite.admitted):
            if suite.unseen:
                self._shut_out(ready)
            else:
                (suite.serial if spec.serial else suite.others).append(ready)
            return False
        self.take(ready.job)
        return True

    def release(self, job: JobState) -> list[Ready]:
        """Gives the jobs that are admitted through this."""
        suite = self._suites[job.spec.suite]
        suite.admitted -= {job.number} - suite.unseen
        if suite.admitted:
            return []
        admitted = [each for each in suite.others if not each.job.final]
        suite.has_serial, suite.others = False, []
        while suite.serial and not admitted:
            admitted = [each for each in [suite.serial.popleft()] if not each.job.final]
        for ready in admitted:
            self.take(ready.job)
        return admitted
