"""Keeps a `serial` job apart in time from the others of its suite, and a suite within its slots.

These are CTest's RUN_SERIAL and `-j`.
"""

from collections import defaultdict, deque
from collections.abc import Callable

from executors.core.jobs.ready import Ready, ReadyQueue
from executors.journal.replay import JobState
from executors.model.needs import Need


class _Suite:
    def __init__(self) -> None:
        self.admitted: dict[int, int] = {}  # by job, the slots that it takes
        self.taken = 0
        self.has_serial = False  # among those
        self.unseen: set[int] = set()  # those of them that may be running where we cannot see them
        self.serial: deque[Ready] = deque()
        self.others = ReadyQueue()

    def has_room(self, job: JobState) -> bool:
        """As under ctest, a job that is wider than all the slots runs alone."""
        most = job.spec.suite_rules.slots if job.spec.suite_rules else 0
        is_full = most and self.taken + _slots(job) > most
        return not (self.admitted and (self.has_serial or job.spec.serial or is_full))


def _slots(job: JobState) -> int:
    return Need.of(job.plan.request).cpus


class Suites:
    """A serial job waits until nothing else is ready or running, which leaves the fewest CPUs idle."""

    def __init__(self, shut_out: Callable[[Ready], None]) -> None:
        """`shut_out` is given each job that would have to wait for one that we cannot see."""
        self._shut_out = shut_out
        self._suites: defaultdict[str, _Suite] = defaultdict(_Suite)

    def leave_admitted(self, job: JobState) -> None:
        suite = self._suites[job.spec.suite]
        suite.unseen.add(job.number)
        for ready in (*suite.serial, *(ready for _, ready in suite.others)):
            self._shut_out(ready)
        suite.serial, suite.others = deque(), ReadyQueue()

    def take(self, job: JobState) -> None:
        suite = self._suites[job.spec.suite]
        suite.taken += _slots(job) - suite.admitted.get(job.number, 0)
        suite.admitted[job.number] = _slots(job)
        suite.has_serial = job.spec.serial

    def admit(self, ready: Ready) -> bool:
        """If that fails, the job is shut out; or it waits, and a later `release` gives it."""
        spec = ready.job.spec
        suite = self._suites[spec.suite]
        if suite.has_room(ready.job):
            self.take(ready.job)
            return True
        if suite.unseen:
            self._shut_out(ready)
        elif spec.serial:
            suite.serial.append(ready)
        else:
            suite.others.add(ready)
        return False

    def release(self, job: JobState) -> list[Ready]:
        """Gives the jobs that are admitted through this."""
        suite, admitted = self._suites[job.spec.suite], list[Ready]()
        if job.number not in suite.unseen:
            suite.taken -= suite.admitted.pop(job.number, 0)
        while True:
            if suite.others and (suite.others.next().job.final or suite.has_room(suite.others.next().job)):
                ready = suite.others.pop()
            elif suite.serial and not suite.admitted:
                ready = suite.serial.popleft()
            else:
                return admitted
            if not ready.job.final:
                self.take(ready.job)
                admitted.append(ready)
