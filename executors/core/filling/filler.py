"""What the ways to fill a scheduler job have in common.

A filler holds one executor's ready jobs of some kind, and chooses what is submitted next. There are three:
`Backlog` makes single jobs, arrays and packs; `Pool` asks for allocations and places jobs in them; and
`Machine` deals out a host that has no queue. `submitter.py` submits for all of them in the same way.
"""

from abc import abstractmethod
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from executors.core.attempts.life_cycle import ActiveAttempt, Adjustment
from executors.core.connection import Connection
from executors.core.context import Context, News
from executors.core.jobs.ready import Ready
from executors.core.messages import Answer, ExecutorInfo, MakeCells, Reply
from executors.core.queue.scheduler_job import SchedulerJob
from executors.journal.replay import JobState
from executors.model import events as ev
from executors.model.attempts import AllocationSize, Share
from executors.model.generated import Generated
from executors.model.jobs import Request
from executors.model.needs import Need
from executors.model.states import Verdict
from executors.model.submissions import QueueFull


class NotSubmitted(News):
    """These jobs' attempts have got their verdicts without a submit."""

    jobs: Sequence[JobState]


class CellsMade(News):
    """A job with `each_node: true` has got its cells. It runs nothing itself, so this ends its attempt."""

    job: JobState
    made: Generated


class NodeUnusable(News):
    """A cell of `each_node` gets no further attempt, as its node is out of service."""

    job: JobState
    verdict: Verdict


class Selection(NamedTuple):
    """What goes in one submit. An allocation holds no job yet, and `jobs` has one of those that it is for."""

    jobs: list[Ready]
    size: AllocationSize
    packed: bool = False
    excluded: tuple[str, ...] = ()  # the nodes that we added to the request's own exclusions
    full_since: float | None = None  # since when a full queue has kept them out
    shares: tuple[Share, ...] = ()  # of this machine, for a single job on an executor with no queue


class Limits:
    """What the scheduler's refusals have shown about one kind of request. It comes from the journal alone."""

    def __init__(self, most_jobs: int) -> None:
        self.most_jobs = most_jobs  # in one array or pack; or how many allocations at once
        self.too_large: set[Need] = set()
        self._impossible_exclusions: set[tuple[str, ...]] = set()

    def learn(self, event: ev.Adjusted) -> None:
        self.most_jobs = min(self.most_jobs, event.most_jobs or self.most_jobs)
        self.too_large.update(Need(*each) for each in event.too_large)
        if event.impossible_exclusions:
            self._impossible_exclusions.add(tuple(event.impossible_exclusions))

    def exclusions(
        self, request: Request, avoid: Sequence[str], quarantined: Iterable[str]
    ) -> tuple[str, ...]:
        """All the nodes that we distrust; or, if that has left too few, the jobs' own; or none."""
        for nodes in ({*avoid, *quarantined}, set(avoid)):
            added = tuple(sorted(nodes.difference(request.exclude_nodes)))
            if added not in self._impossible_exclusions:
                return added
        return ()


class Filler:
    def __init__(self, context: Context, info: ExecutorInfo, connection: Connection) -> None:
        self._context = context
        self._info = info
        self._connection = connection

    @abstractmethod
    def __len__(self) -> int:
        """How many ready jobs it holds."""

    @abstractmethod
    def add(self, ready: Ready) -> None: ...

    @abstractmethod
    def drain(self) -> list[Ready]:
        """Takes all of its ready jobs out."""

    @abstractmethod
    def has_work(self) -> bool:
        """Whether `select` may have something to give."""

    @abstractmethod
    def select(self) -> list[Selection]:
        """What to submit now."""

    @abstractmethod
    def put_back(self, selection: Selection, jobs: list[Ready], why: str) -> None:
        """The submit made nothing. `jobs` are those of the selection that are still to run."""

    @abstractmethod
    def refused(self, selection: Selection, jobs: list[Ready], message: str) -> None:
        """Likewise, and the same request would be refused again."""

    # A filler has no need of some of the following.

    def opened(self, scheduler_job: SchedulerJob) -> None:
        """An allocation is being submitted, or is taken over from an earlier runner."""

    def accepted(self, selection: Selection, scheduler_jobs: int) -> None:
        """The submit has made so many scheduler jobs."""

    def queue_full(self, selection: Selection, scheduler_jobs: int, outcome: QueueFull) -> None:
        """This follows `put_back`."""

    def adopt(self, attempt: ActiveAttempt) -> None:
        """An earlier runner has started this attempt."""

    def attempt_left(self, attempt: ActiveAttempt) -> None:
        """What the attempt held is free."""

    def stop(self, attempt: ActiveAttempt) -> None:
        """The attempt is in an allocation, and has a cancel file."""

    def lose_sight(self) -> None:
        """The scheduler or the files cannot be reached, and we have waited long enough."""

    def learn(self, event: ev.Adjusted) -> None:
        """Goes by what a refusal has shown, in this run or before it was resumed."""

    # What all of them do alike

    def requeued(self, attempt: ActiveAttempt, adjustment: Adjustment | None) -> None:
        like = Ready(attempt.job, attempt.stored.plan, self._context.now, attempt.memory)
        if adjustment is Adjustment.DROP_EXCLUSIONS:
            self._adjust(like, exclusions=attempt.stored.excluded)
        elif adjustment is Adjustment.SMALLER_PACK:
            self._adjust(like, most_jobs=attempt.scheduler_job.size // 2)

    def ran_out_of_steps(self, attempt: ActiveAttempt) -> bool:
        """The site allows its scheduler job no further step. True if it can try again with fewer others."""
        if shared := attempt.stored.packed and attempt.scheduler_job.size > 1:
            self.requeued(attempt, Adjustment.SMALLER_PACK)
        return shared

    def _adjust(
        self, like: Ready, most_jobs: int = 0, exclusions: Sequence[str] = (), too_large: Sequence[Need] = ()
    ) -> None:
        """Journals what a refusal has shown about requests like this job's, and goes by it from now on."""
        job, plan, memory = like.job.number, like.plan_index, like.memory
        event = ev.Adjusted(self._context.wall, job, plan, memory, most_jobs, exclusions, too_large)
        self._context.record(event)
        self.learn(event)

    def _exclusions(self, limits: Limits, request: Request, avoid: Sequence[str]) -> tuple[str, ...]:
        if "exclude_nodes" not in self._info.abilities.understands:
            return ()
        return limits.exclusions(request, avoid, self._connection.health.quarantined(self._context.now))

    def reject(self, jobs: Iterable[Ready], verdict: Verdict) -> None:
        """Ends an attempt for each of these jobs, without a submit."""
        context = self._context
        if jobs := [ready for ready in jobs if not ready.job.final]:
            self._open_attempts("", jobs)
            for ready in jobs:
                context.record(ev.Judged(context.wall, ready.job.number, *verdict, ended=context.wall))
            context.tell(NotSubmitted([ready.job for ready in jobs]))

    def make_cells(self, ready: Ready, nodes: Sequence[str]) -> None:
        def answered(answer: Answer) -> None:
            if not isinstance(answer, Reply):
                self.reject([ready], self._connection.output.unreachable(answer.message))
            elif not ready.job.final:
                self._open_attempts("", [ready])
                self._context.tell(CellsMade(ready.job, answer.result))

        self._context.call(MakeCells(self._info.spec.name, ready.job.spec, nodes), answered)

    def _open_attempts(self, token: str, jobs: list[Ready], shares: Sequence[Sequence[Share]] = ()) -> None:
        """Journals an attempt for each of these jobs, which get no submit of their own."""
        context = self._context
        numbers, plans = [ready.job.number for ready in jobs], [ready.plan_index for ready in jobs]
        since = [context.to_wall(ready.since) for ready in jobs]
        context.record(
            ev.Submitting(
                context.wall,
                token,
                self._info.spec.name,
                numbers,
                plans,
                True,
                shares=shares,
                ready_since=since,
            )
        )
