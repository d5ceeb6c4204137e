"""`locks`: keeps jobs that have a name in common apart in time, on whatever executors they run."""

from collections import deque
from collections.abc import Callable, Iterator

from executors.core.jobs.ready import Ready


class Locks:
    """A job takes all of its locks at once or none, so no two jobs can wait for each other."""

    def __init__(self, shut_out: Callable[[Ready], None]) -> None:
        """`shut_out` is given each job that needs a lock which will not come free."""
        self._shut_out = shut_out
        self._held: dict[int, tuple[str, ...]] = {}  # by job
        self._stuck: set[str] = set()  # locks that this runner will never see released
        self._waiting: dict[str, deque[Ready]] = {}  # has an entry for each lock that is held

    def leave_held(self, job: int) -> None:
        """For a job that may be running where we cannot see it."""
        names = self._held.pop(job, ())
        self._stuck.update(names)
        for name in names:
            for ready in self._waiting.pop(name, ()):
                self._shut_out(ready)

    def take(self, job: int, names: tuple[str, ...]) -> None:
        self._held[job] = names
        for name in names:
            self._waiting.setdefault(name, deque())

    def acquire(self, ready: Ready) -> bool:
        """If that fails, the job is shut out; or it waits, and a later `release` gives it."""
        if not self._stuck.isdisjoint(ready.plan.locks):
            self._shut_out(ready)
            return False
        if (taken := next((name for name in ready.plan.locks if name in self._waiting), None)) is not None:
            self._waiting[taken].append(ready)
            return False
        self.take(ready.job.number, ready.plan.locks)
        return True

    def release(self, job: int) -> Iterator[Ready]:
        """Gives the jobs that have got their locks through this."""
        queues = {name: self._waiting.pop(name, deque()) for name in self._held.pop(job, ())}
        for name, waiting in queues.items():
            while waiting and name not in self._waiting:
                if not (ready := waiting.popleft()).job.final and self.acquire(ready):
                    yield ready
            if waiting:  # The lock has a new holder, and those that were here first stay first.
                waiting.extend(self._waiting[name])
                self._waiting[name] = waiting
