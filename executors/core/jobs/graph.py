"""Which jobs may start, and which never will, as others end. Pure, and linear in the size of the file."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from executors.journal.replay import JobState, Run
from executors.model.states import State


class WaitList:
    """One `needs` or `after` list, shared by all the jobs that have it, such as a matrix's cells.

    A name in it stands for that job and for all that the job generates.
    """

    __slots__ = ("blocker", "jobs", "must_pass", "names", "open", "skips")

    def __init__(self, names: tuple[str, ...], must_pass: bool) -> None:
        self.names = names
        self.must_pass = must_pass
        self.open = 0
        self.skips = False  # one of its jobs was skipped without harm to the exit code
        self.blocker: JobState | None = None
        self.jobs: list[JobState] = []


class Graph:
    def __init__(self, run: Run) -> None:
        self._run = run
        self._waits: dict[tuple[tuple[str, ...], bool], WaitList] = {}
        self._needs: dict[int, WaitList] = {}  # by job
        self._after: dict[int, WaitList] = {}
        self._last: dict[bool, WaitList] = {}  # the cells of a matrix share one list, which is hashed once
        self._watching: defaultdict[int, list[WaitList]] = defaultdict(list)

    def add(self, job: JobState) -> None:
        for names, must_pass in ((job.spec.needs, True), (job.spec.after, False)):
            if not names:
                continue
            wait = self._last.get(must_pass)
            if (wait is None or wait.names is not names) and (
                wait := self._waits.get((names, must_pass))
            ) is None:
                wait = self._waits[names, must_pass] = WaitList(names, must_pass)
                for other in self._members(names):
                    self._watching[other.number].append(wait)
                    wait.open += not other.final
                    wait.skips |= other.harmless
                self._find_blocker(wait)
            wait.names = names
            wait.jobs.append(job)
            self._last[must_pass] = (self._needs if must_pass else self._after)[job.number] = wait

    def extend(self, generator: JobState) -> None:
        """Whatever waits for this job now waits for those that it has just generated."""
        numbers = self._run.generated[generator.number]
        for wait in self._watching.get(generator.number, ()):
            wait.open += len(numbers)
            for number in numbers:
                self._watching[number].append(wait)

    def _members(self, names: tuple[str, ...]) -> Iterator[JobState]:
        return self._run.with_generated(map(self._run.by_name.__getitem__, names))

    def blocker(self, job: JobState) -> JobState | None:
        """A job that this one needs, and that keeps it from running by not having passed."""
        return self._needs[job.number].blocker if job.spec.needs else None

    def ready(self, job: JobState) -> bool:
        spec = job.spec
        return not (
            (spec.needs and (self._needs[job.number].open or self.blocker(job)))
            or (spec.after and self._after[job.number].open)
        )

    def dependants(self, job: JobState) -> Iterator[JobState]:
        for wait in self._watching.get(job.number, ()):
            yield from wait.jobs

    def wait_lists(self, job: JobState) -> Sequence[WaitList]:
        """Those that have this job in them."""
        return self._watching.get(job.number, ())

    def finished(self, job: JobState) -> Iterator[JobState]:
        """Takes note of a job's end, and gives the jobs for which that may have decided something."""
        for wait in self._watching.get(job.number, ()):
            wait.open -= 1
            blocks = wait.must_pass and _blocks(job) and wait.blocker is None
            if blocks:
                wait.blocker = job
            wait.skips |= job.harmless
            if wait.skips and not (wait.open or wait.blocker):
                self._find_blocker(wait)
            if blocks or not wait.open:
                yield from wait.jobs

    def reopened(self, job: JobState) -> None:
        for wait in self._watching.get(job.number, ()):
            wait.open += 1
            if wait.blocker and (wait.blocker is job or wait.blocker.harmless):
                self._find_blocker(wait)

    def _find_blocker(self, wait: WaitList) -> None:
        names = wait.names if wait.must_pass else ()
        wait.blocker = next(filter(_blocks, self._members(names)), None)
        if wait.skips and not (wait.open or wait.blocker):
            skipped = (job for group in self._run.groups(names) for job in skipped_as_a_whole(group))
            wait.blocker = next(skipped, None)


def skipped_as_a_whole(group: Sequence[JobState]) -> list[JobState]:
    """The skipped jobs of one of `Run.groups`, unless another of its jobs has run."""
    if any(job.spec.may_skip or not (job.harmless or job.spec.generates) for job in group):
        return []
    return [job for job in group if job.harmless]


def _blocks(job: JobState) -> bool:
    """Whether the jobs that need this one will never run, whatever becomes of the others that they need."""
    return job.final and not (job.state is State.PASSED or job.harmless)
