"""Tells a job's failure from its node's, and holds the job until that is clear.

A quick failure is held while node_health.py may yet find its node suspect. If it does, the job is tried on
another node. The failure is charged to the node only on proof: this job has passed elsewhere, and so have
enough of those that failed like it. Without that, the failure stands, whatever the further try gave.
"""

from collections.abc import Callable

from executors.core.connection import Connection
from executors.core.context import Context
from executors.core.jobs.life_cycle import Jobs, last_verdict, unexcused_failure
from executors.core.verdicts.node_health import QUICK, STREAK, Failure, Symptom
from executors.journal.replay import Attempt, JobState
from executors.model import events as ev
from executors.model.states import Reason, State, Verdict

_MAY_BE_THE_NODES = frozenset({Reason.EXIT_CODE, Reason.SIGNAL, Reason.EXPECTATION})
_REVIEW_EVERY = 0.5


class _Trial:
    """The failures on one suspect node that are alike."""

    def __init__(self) -> None:
        self.open: dict[Failure, None] = {}  # those that are neither charged to it nor known to be the job's
        self.passed_elsewhere: set[int] = set()  # jobs


class Blame:
    def __init__(self, context: Context, jobs: Jobs, waiting: Callable[[Connection], int]) -> None:
        """`waiting` gives the number of jobs that are ready for a connection."""
        self._context = context
        self._jobs = jobs
        self._waiting = waiting
        self.reported: set[int] = set()  # jobs whose result someone has acted on, so that it must stand
        self._held: dict[int, tuple[Connection, Failure]] = {}  # by job
        self._trials: dict[tuple[Connection, str, Symptom], _Trial] = {}
        self._awaiting_proof: set[int] = set()  # jobs that have passed, but only at a try that we added
        self._review_at = context.now

    def judged(self, connection: Connection, job: JobState) -> bool:
        """Takes note of a job's newest verdict. True if the job is to be held."""
        context = self._context
        self._review_at = context.now
        self._await_proof(job)
        if not connection.blames_nodes:
            return job.number in self._awaiting_proof
        failure = self._note(connection, job, len(job.attempts) - 1, context.now)
        if failure and failure.quick and last_verdict(job):
            self._held[job.number] = connection, failure
        for each in connection.health.suspect(context.now):
            context.notice_once(
                f"{connection.info.spec.name}: {each.nodes[0]} fails one job after another alike, "
                "while other nodes pass theirs. Jobs are kept off it where that is possible."
            )
            self._add_trial(connection, each)
            self._doubt(connection, each)
        return job.number in self._held or job.number in self._awaiting_proof

    def replay(self, connection_of: Callable[[Attempt], Connection]) -> None:
        """Learns again from the journal's verdicts, in their order, all that earlier runners had learned."""
        jobs = self._context.run.jobs
        verdicts = sorted(
            (attempt.judged, job.number, index)
            for job in jobs
            for index, attempt in enumerate(job.attempts)
            if attempt.judged is not None and attempt.started is not None
        )
        for judged, number, index in verdicts:
            connection, at = connection_of(jobs[number].attempts[index]), self._context.from_wall(judged)
            if connection.blames_nodes:
                failure = self._note(connection, jobs[number], index, at)
                for each in connection.health.suspect(at):
                    self._add_trial(connection, each)
                if failure and jobs[number].attempts[index].doubted:
                    self._add_trial(connection, failure)
        for job in jobs if self._trials else ():
            if self._await_proof(job):
                self._jobs.attempt_ended(job, hold=True)

    def _note(self, connection: Connection, job: JobState, index: int, at: float) -> Failure | None:
        attempt, health = job.attempts[index], connection.health
        verdict = attempt.rejudged or attempt.verdict
        assert verdict and attempt.ended is not None
        if attempt.started is None:
            return None
        health.alive(attempt.nodes[:1], attempt.started)
        if verdict.state is State.PASSED:
            health.passed(attempt.nodes, attempt.ended, at)
        if (
            verdict.state is not State.FAILED or job.spec.node
        ):  # No other node can excuse a check of this one.
            return None
        submitted = self._context.from_wall(attempt.submitted)
        failure = Failure(
            job.number,
            index,
            attempt.nodes,
            submitted,
            attempt.started,
            attempt.ended,
            at,
            _symptom(verdict),
        )
        health.failed(failure, verdict.reason in _MAY_BE_THE_NODES)
        connection.watch_nodes()
        return failure

    def node_down(self, connection: Connection, node: str, at: float, why: str) -> None:
        for failure in connection.health.went_down(node, at):
            self._charge(failure, f"{node} turned out to have gone down under it ({why})")

    def release_settled(self) -> None:
        """Lets go of the held jobs whose failures nothing more could excuse."""
        context = self._context
        if self._awaiting_proof or (self._trials and any(each.open for each in self._trials.values())):
            self._review_trials()
        if not (self._held and context.due(self._review_at)):
            return
        prospects: dict[tuple[Connection, str], tuple[int, int]] = {}
        for number, (connection, failure) in list(self._held.items()):
            if (key := (connection, failure.nodes[0])) not in prospects:
                prospects[key] = self._prospects(connection, failure.nodes)
            if not connection.health.undecided(failure, *prospects[key], context.now):
                del self._held[number]
                self._jobs.release(context.run.jobs[number])
        self._review_at = context.now + _REVIEW_EVERY
        context.due(self._review_at)

    def _add_trial(self, connection: Connection, failure: Failure) -> None:
        trial = self._trials.setdefault((connection, failure.nodes[0], failure.symptom), _Trial())
        trial.open[failure] = None

    def _await_proof(self, job: JobState) -> bool:
        if waits := bool(
            not job.final and job.last and job.last.state is State.PASSED and unexcused_failure(job)
        ):
            self._awaiting_proof.add(job.number)
        return waits

    def _doubt(self, connection: Connection, failure: Failure) -> None:
        """Gives the job a try on another node, unless it has just shown that it cannot get one."""
        job = self._context.run.jobs[failure.job]
        earlier, attempt = job.attempts[: failure.attempt], job.attempts[failure.attempt]
        can_avoid = attempt.shares or "exclude_nodes" in connection.info.abilities.understands
        pinned = can_avoid and any(each.doubted and each.nodes == failure.nodes for each in earlier)
        if job.plan.infra_retries and not pinned:
            self._rejudge(failure, "", only_doubted=True)

    def _review_trials(self) -> None:
        jobs, undecided = self._context.run.jobs, set[int]()
        for (connection, node, _), trial in self._trials.items():
            answers = {failure: _passes_elsewhere(jobs[failure.job], failure) for failure in trial.open}
            trial.passed_elsewhere.update(failure.job for failure, passes in answers.items() if passes)
            trying = {failure.job for failure, passes in answers.items() if passes is None}
            proven = len(trial.passed_elsewhere) >= STREAK
            for failure, passes in answers.items():
                if passes and proven:
                    connection.health.prove(node)
                    self._charge(
                        failure, f"{node} failed one job after another alike, and they passed elsewhere"
                    )
                elif passes is None or (passes and len(trial.passed_elsewhere | trying) >= STREAK):
                    undecided.add(failure.job)
                    continue
                del trial.open[failure]
        for number in sorted(self._awaiting_proof - undecided):
            self._awaiting_proof.remove(number)
            self._jobs.release(jobs[number])

    def _prospects(self, connection: Connection, nodes: tuple[str, ...]) -> tuple[int, int]:
        """How many jobs could still fail quickly on these nodes, and how many could still pass on others."""
        may_join = may_pass = self._waiting(connection) + len(connection.output.collecting)
        for attempt in connection.attempts.active.values():
            here = attempt.stored.nodes == nodes
            if attempt.start and attempt.end:
                ran = attempt.end.time - attempt.start.time
            else:
                ran = 0 if attempt.started_at is None else self._context.now - attempt.started_at
            may_join += not attempt.stored.nodes or (here and ran <= QUICK)
            may_pass += not here
        return may_join, may_pass

    def _charge(self, failure: Failure, why: str) -> None:
        """Judges a failed attempt again, as its node's fault."""
        verdict = self._context.run.jobs[failure.job].attempts[failure.attempt].verdict
        assert verdict
        self._rejudge(failure, f"{why}: {verdict.detail}")

    def _rejudge(self, failure: Failure, detail: str, only_doubted: bool = False) -> None:
        context, jobs = self._context, self._jobs
        job = context.run.jobs[failure.job]
        attempt = job.attempts[failure.attempt]
        if attempt.state is not State.FAILED or context.stopping or job.cancel:
            return
        if job.state is State.FAILED and not jobs.may_reopen(job, self.reported):
            return
        context.record(ev.Rejudged(context.wall, job.number, failure.attempt, detail, only_doubted))
        self._held.pop(job.number, None)
        if job.state is State.FAILED:
            jobs.reopen(job)
            jobs.advance([job])
        elif job.number not in self._awaiting_proof:
            jobs.release(job)


def _symptom(verdict: Verdict) -> Symptom:
    """Only the detail tells one unmet expectation from another."""
    return verdict.reason, verdict.returncode, verdict.detail if verdict.reason is Reason.EXPECTATION else ""


def _passes_elsewhere(job: JobState, failure: Failure) -> bool | None:
    """None while the job may yet tell."""
    for attempt in job.attempts[failure.attempt + 1 :]:
        elsewhere = bool(attempt.nodes) and failure.nodes[0] not in attempt.nodes
        if attempt.state is State.PASSED:
            return elsewhere
        if attempt.state is State.FAILED and elsewhere:
            return False
    return False if job.final else None
