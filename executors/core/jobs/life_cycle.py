"""The life cycle of a job, which may take several attempts.

    BLOCKED -> SUBMITTED -> DONE
                 |  ^   \\-> HELD (until it is clear whether a failure was the job's or its node's)
                 v  |   \\-> COMPARING (until the cells that `spread` compares have all run)
              RETRY_DELAY

`advance` is the only place that moves a job on, and so the only place where a cancel is honoured: a job
with a cancel request gets no further attempt, whatever stage the request found it in.
"""

from collections.abc import Iterable, Sequence
from enum import Enum, auto
from functools import partial
from typing import TYPE_CHECKING

from executors.core.context import Context, News
from executors.core.jobs.demand import Demands
from executors.core.jobs.graph import Graph
from executors.core.jobs.locks import Locks
from executors.core.jobs.priority import Priorities
from executors.core.jobs.ready import Ready
from executors.core.jobs.retry import Next, Try, next_try, nodes_to_avoid
from executors.core.jobs.suites import Suites
from executors.journal.replay import JobState
from executors.model import events as ev
from executors.model.past import Past
from executors.model.spread import has_spread, peer_group
from executors.model.states import Reason, State, Verdict

if TYPE_CHECKING:
    from executors.core.jobs.spread import Peers

_ENDED = {
    State.FAILED: "failed",
    State.DEAD: "got no verdict",
    State.CANCELLED: "was cancelled",
    State.SKIPPED: "was skipped",
}


class JobStage(Enum):
    BLOCKED = auto()  # It waits for other jobs; or, for a moment, its last attempt has just ended.
    SUBMITTED = auto()  # Its executor has it: it is ready to be submitted, or has an active attempt.
    HELD = auto()
    COMPARING = auto()
    RETRY_DELAY = auto()
    DONE = auto()


class JobReady(News):
    """A job's next attempt may be submitted."""

    ready: Ready


class JobFailed(News):
    """A job that is not allowed to fail has failed for good."""

    job: JobState


class Jobs:
    def __init__(self, context: Context, past: Past) -> None:
        self._context = context
        self._run = context.run
        self._past = past
        self._graph = Graph(context.run)
        self._priorities = Priorities(self._graph)
        self._stages: list[JobStage] = []  # by job number
        self._locks = Locks(self._shut_out)
        self._suites = Suites(self._shut_out)
        self._peers: dict[int, Peers] = {}  # by job
        self._peer_groups: dict[str, Peers] = {}
        self.demands = Demands()  # the jobs that may yet need each kind of allocation

    def register(self, jobs: Sequence[JobState]) -> None:
        for job in jobs:
            self._graph.add(job)
            stage = JobStage.SUBMITTED if job.in_flight else JobStage.BLOCKED
            self._stages.append(JobStage.DONE if job.final else stage)
            self._note_failure(job)
            if job.spec.brings and has_spread(job.spec):
                self._join_peers(job)
            if not job.final:
                self._becomes_live(job)
        if expected := self._past.expected([job.spec for job in jobs]):
            self._context.expected.update(expected)
            self._priorities.add(jobs, expected)

    def register_generated(self, generator: JobState) -> list[JobState]:
        """Comes before the generator is handed back, so that nothing finds the run without these jobs."""
        jobs = [self._run.jobs[number] for number in self._run.generated[generator.number]]
        self._graph.extend(generator)
        self.register(jobs)
        return jobs

    def _becomes_live(self, job: JobState) -> None:
        self.demands.change(job.spec.plans, 1)
        if peers := self._peers.get(job.number):
            peers.awaited.add(job.number)
        if job.in_flight and job.plan.locks:
            self._locks.take(job.number, job.plan.locks)
        if job.in_flight and job.spec.suite:
            self._suites.take(job)

    def cancel(self, jobs: Iterable[JobState], verdict: Verdict) -> None:
        """Journals the request, and ends the jobs with no active attempt. The caller stops the others."""
        assert verdict.reason
        # A job that has ended without passing could still be reopened, so it keeps the request too.
        jobs = [job for job in jobs if job.state not in (State.PASSED, State.CANCELLED)]
        if numbers := [job.number for job in jobs if job.cancel is None]:
            self._context.record(
                ev.CancelRequested(self._context.wall, numbers, verdict.reason, verdict.detail)
            )
        self.advance([job for job in jobs if not job.final])

    def attempt_ended(self, job: JobState, hold: bool = False) -> None:
        """The attempt has its verdict, or never ran. With `hold`, the job does not go on until `release`."""
        self._release_locks(job)
        if peers := self._peers.get(job.number):
            peers.figures_changed()
        self._stages[job.number] = JobStage.HELD if hold else JobStage.BLOCKED
        self.advance([job])

    def end_early(self, job: JobState, verdict: Verdict) -> None:
        """For a ready job that cannot be submitted. If it has had an attempt, that one's verdict stands."""
        if not job.final:
            self.advance(self._finish(job, (job.last and job.last.verdict) or verdict))

    def lost_sight_of(self, job: JobState) -> None:
        """Its attempt may still be running, so it keeps its locks. Call this before `attempt_ended`."""
        self._locks.leave_held(job.number)
        if job.spec.suite:
            self._suites.leave_admitted(job)

    def release(self, job: JobState) -> None:
        if self._stages[job.number] is JobStage.HELD:
            self.attempt_ended(job)

    def make_ready_now(self, job: JobState) -> None:
        """For a job whose attempt never ran, or whose retry has waited long enough."""
        self._release_locks(job)
        self._stages[job.number] = JobStage.BLOCKED
        self.advance([job], delay=False)

    def _retry_is_due(self, job: JobState) -> None:
        if self._stages[job.number] is JobStage.RETRY_DELAY:
            self.make_ready_now(job)

    def _shut_out(self, ready: Ready) -> None:
        """The job is ended a moment later, since the locks are in the middle of a change."""

        def finish() -> None:
            if not ready.job.final:
                detail = "a job that may still be running holds one of its locks; `runjobs resume` carries on"
                self.advance(self._finish(ready.job, Verdict(Reason.UNREACHABLE, detail)))

        self._context.at(self._context.now, finish)

    def advance(self, jobs: Iterable[JobState], delay: bool = True) -> None:
        """Moves on each of these jobs that has no active attempt, and then the jobs that wait for it."""
        todo = list(jobs)
        for job in todo:  # It grows as we go.
            if job.final or job.in_flight:
                continue
            if job.cancel:
                self._check_spread(job)
                todo += self._finish(job, last_verdict(job) or job.cancel)
            elif self._stages[job.number] is not JobStage.BLOCKED:
                continue
            elif self._awaits_peers(job):
                todo += self._wait_for_peers(job)
            elif job.attempts:
                todo += self._retry_or_finish(job, delay)
            elif job.spec.unsupported:
                todo += self._finish(job, Verdict(Reason.UNSUPPORTED, job.spec.unsupported))
            elif blocker := self._graph.blocker(job):
                detail = f"it needs {blocker.name}, which {_ENDED[blocker.state]}"
                todo += self._finish(job, Verdict(Reason.DEPENDENCY, detail), blocker.harmless)
            elif not self._graph.ready(job):
                continue
            elif job.spec.disabled:
                todo += self._finish(job, Verdict(Reason.BY_JOB, job.spec.disabled))
            else:
                self._make_ready(job, Next())

    def _retry_or_finish(self, job: JobState, delay: bool) -> Iterable[JobState]:
        context = self._context
        if (step := _next_try(job)) is None:
            verdict = job.attempts[-1].verdict
            assert verdict
            return self._finish(job, verdict)
        if not delay:
            self._make_ready(job, step)
            return ()
        seconds = step.delay * context.random.uniform(0.5, 1.5)
        context.record(ev.Retrying(context.wall, job.number, seconds, step.why))
        self._stages[job.number] = JobStage.RETRY_DELAY
        context.at(context.now + seconds, partial(self._retry_is_due, job))
        return ()

    def _make_ready(self, job: JobState, step: Next) -> None:
        self._stages[job.number] = JobStage.SUBMITTED
        avoid = nodes_to_avoid(job.attempts, job.spec.plans[step.plan].executor) if job.attempts else ()
        ready = Ready(job, step.plan, self._context.now, step.memory, avoid, self._priorities.of(job))
        if not job.spec.suite or self._suites.admit(ready):
            self._take_locks(ready)
        elif job.spec.serial:
            self._context.record(ev.Waiting(self._context.wall, [job.number], "it has to run alone"))

    def _take_locks(self, ready: Ready) -> None:
        if not ready.plan.locks or self._locks.acquire(ready):
            self._context.tell(JobReady(ready))
        else:
            why = f"another job holds one of its locks ({', '.join(ready.plan.locks[:8])})"
            self._context.record(ev.Waiting(self._context.wall, [ready.job.number], why))

    def _finish(self, job: JobState, verdict: Verdict, harmless: bool = False) -> Iterable[JobState]:
        """Gives the jobs for which this may have decided something."""
        if verdict.state is not State.FAILED and verdict.reason is not Reason.UNREACHABLE:
            verdict = unexcused_failure(job) or verdict
        self._stages[job.number] = JobStage.DONE
        self._context.record(
            ev.Finished(self._context.wall, job.number, verdict.reason, verdict.detail, harmless)
        )
        self._note_failure(job)
        self.demands.change(job.spec.plans, -1)
        self._release_locks(job)
        return [*self._graph.finished(job), *self._figures_are_in(job)]

    def _release_locks(self, job: JobState) -> None:
        # The wait for a lock does not count toward `max_pend_time`.
        for ready in self._locks.release(job.number):
            self._context.tell(JobReady(ready._replace(since=self._context.now)))
        for ready in self._suites.release(job) if job.spec.suite else ():
            self._take_locks(ready._replace(since=self._context.now))

    def _note_failure(self, job: JobState) -> None:
        if job.state is State.FAILED and not job.spec.allow_failure:
            self._context.tell(JobFailed(job))

    # A metric's `spread`

    def _join_peers(self, job: JobState) -> None:
        from executors.core.jobs.spread import Peers  # Most runs never need it.

        peers = self._peers[job.number] = self._peer_groups.setdefault(peer_group(job.spec), Peers())
        peers.cells.append(job)

    def _awaits_peers(self, job: JobState) -> bool:
        peers = self._peers.get(job.number)
        return bool(peers and job.number in peers.awaited and job.last and job.last.state is State.PASSED)

    def _wait_for_peers(self, job: JobState) -> list[JobState]:
        self._stages[job.number] = JobStage.COMPARING
        self._peers[job.number].held[job.number] = job
        if not (compared := self._figures_are_in(job)):
            why = "`spread` needs the figures of the other cells"
            self._context.record(ev.Waiting(self._context.wall, [job.number], why))
        return compared

    def _figures_are_in(self, job: JobState) -> list[JobState]:
        """If this cell was the last that was awaited, it gives those that were held, with their verdicts."""
        if (peers := self._peers.get(job.number)) is None:
            return []
        peers.awaited.discard(job.number)
        if peers.awaited:
            return []
        compared, peers.held = [each for each in peers.held.values() if not each.final], {}
        for each in compared:
            self._stages[each.number] = JobStage.BLOCKED
            self._check_spread(each)
        return compared

    def _check_spread(self, job: JobState) -> None:
        """A cell that is cancelled while it waits is compared with those that have run."""
        peers, last = self._peers.get(job.number), job.last
        if peers and last and last.state is State.PASSED and (wrong := peers.too_far(job)):
            wall, index = self._context.wall, len(job.attempts) - 1
            self._context.record(ev.Rejudged(wall, job.number, index, wrong, reason=Reason.METRIC))
            peers.awaited.add(job.number)  # It may have a retry.

    # Going back on a result

    def may_reopen(self, job: JobState, reported: set[int]) -> bool:
        """Not once something was done because it had ended: a clean-up job started, or a caller was told."""
        todo, seen = [job], {job.number}
        for each in todo:
            if each.number in reported:
                return False
            for other in self._graph.dependants(each):
                if other.reason is Reason.DEPENDENCY and other.number not in seen:
                    seen.add(other.number)
                    todo.append(other)
                elif other.attempts or self._stages[other.number] is JobStage.SUBMITTED:
                    return False
        return True

    def reopen(self, job: JobState) -> None:
        """With the jobs that were skipped because of it."""
        todo = [job]
        for each in todo:
            if each.final:
                self._context.record(ev.Reopened(self._context.wall, each.number))
                self._stages[each.number] = JobStage.SUBMITTED if each.in_flight else JobStage.BLOCKED
                self._graph.reopened(each)
                self._becomes_live(each)
                skipped = (
                    other for other in self._graph.dependants(each) if other.reason is Reason.DEPENDENCY
                )
                todo += (other for other in skipped if not self._graph.blocker(other))

    def reopen_unreachable(self, only_if_running: bool) -> None:
        """For a new runner, which may be able to reach what the last one could not."""
        for job in self._run.jobs:
            if job.reason is Reason.UNREACHABLE and (
                not only_if_running or (job.last and job.last.may_still_run)
            ):
                self.reopen(job)
            elif job.reason is Reason.DEPENDENCY and not self._graph.blocker(job):
                self.reopen(job)  # The last runner died while it was reopening jobs.


def last_verdict(job: JobState) -> Verdict | None:
    """The verdict of a job that has no further try. It stands even if a cancel came too."""
    return job.attempts[-1].verdict if job.attempts and _next_try(job) is None else None


def unexcused_failure(job: JobState) -> Verdict | None:
    """The failure that would have been the job's last attempt, had its node not been a suspect."""
    for count, attempt in enumerate(job.attempts, 1):
        if attempt.doubted and attempt.verdict:
            history = [each._replace(doubted=False) for each in _tries(job)[:count]]
            if next_try(job.spec.plans, history) is None:
                detail = (
                    f"{attempt.verdict.detail}, in attempt {count}; "
                    f"trying again did not prove that {attempt.nodes[0]} was at fault"
                )
                return attempt.verdict._replace(detail=detail)
    return None


def _next_try(job: JobState) -> Next | None:
    last = job.attempts[-1].verdict
    if last and (last.reason is Reason.BY_JOB or (last.reason is None and job.plan.passes == 1)):
        return None
    return next_try(job.spec.plans, _tries(job))


def _tries(job: JobState) -> list[Try]:
    return [
        Try(
            each.plan,
            each.verdict.reason,
            each.may_still_run,
            each.nodes[:1] if each.repeatable else (),
            each.cut_off,
            each.doubted,
            each.details.outgrown,
        )
        for each in job.attempts
        if each.verdict
    ]
