"""The scheduler jobs that one connection follows. This carries out the table in `scheduler_job.py`."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from executors.core.context import Context
from executors.core.queue.scheduler_job import TRANSITIONS, Cancels, Role, SchedulerJob, Stage, Trigger
from executors.core.queue.timing import PollTimer
from executors.journal.replay import JobState
from executors.model import events as ev
from executors.model.jobs import Request
from executors.model.submissions import Observation, Phase, Ticket


class Watchlist:
    def __init__(self, context: Context, poll_timer: PollTimer) -> None:
        self._context = context
        self._poll_timer = poll_timer
        # These three hold the jobs that are not GONE, those that are CANCELLING, and those that are EXITING.
        self.jobs: dict[SchedulerJob, None] = {}
        self.cancelling: dict[SchedulerJob, None] = {}
        self.exiting: defaultdict[str, dict[SchedulerJob, None]] = defaultdict(dict)  # by executor
        self.in_queue: Counter[str] = Counter()  # by executor, how many are not GONE
        self.left_queue: Counter[str] = Counter()  # by executor, how many have given up their room

    def fire(self, job: SchedulerJob, trigger: Trigger) -> None:
        """Makes one transition, and does what goes with it."""
        if (stage := TRANSITIONS[job.stage].get(trigger)) is None:
            return
        if job.stage is Stage.EXITING:
            del self.exiting[job.executor][job]
        elif job.stage is Stage.CANCELLING:
            del self.cancelling[job]
            if trigger is not Trigger.OUT_OF_REACH:  # An unconfirmed cancel stays open for `resume`.
                self._record_cleared(job)
        job.stage, job.stage_since = stage, self._context.now
        if stage is Stage.GONE:
            del self.jobs[job]
            self.in_queue[job.executor] -= 1
            self.left_queue[job.executor] += trigger is not Trigger.NOT_MADE
        elif stage is Stage.EXITING:
            self.exiting[job.executor][job] = None
        elif stage is Stage.CANCELLING:
            self.cancelling[job] = None
            if job.members or job.is_allocation:
                job.seen.doubt_absence()
            if (job.token, job.element, job.id) not in self._context.run.cancelling:
                self._record_cancel(job, job.id)

    def _record_cancel(self, job: SchedulerJob, id: str | None) -> None:
        self._context.record(ev.Abandoned(self._context.wall, job.executor, job.token, job.element, id))

    def _record_cleared(self, job: SchedulerJob) -> None:
        self._context.record(ev.Cleared(self._context.wall, job.token, job.element, job.id))

    # How a job comes to be followed

    def submit(self, executor: str, ticket: Ticket, request: Request | None, role: Role) -> SchedulerJob:
        if not self.jobs:
            self._poll_timer.begin(self._context.now)
        job = SchedulerJob(executor, ticket, request, role)
        self.jobs[job] = None
        self.in_queue[executor] += 1
        return job

    def submit_returned(self, job: SchedulerJob, outcome: Trigger) -> None:
        job.submitted_at = self._context.now
        self.fire(job, outcome)

    def take_over(self, executor: str, ticket: Ticket, role: Role) -> SchedulerJob:
        """Follows a job that the journal names."""
        job = self.submit(executor, ticket, None, role)
        job.id_is_ours = False
        self.submit_returned(job, Trigger.UNCLEAR)
        self._poll_timer.want(self._context.now)
        return job

    def cancel_stray(self, executor: str, ticket: Ticket, role: Role = Role.BATCH) -> None:
        """Cancels a job that the scheduler has listed, and that holds no attempt of this run."""
        job = self.submit(executor, ticket, None, role)
        self.submit_returned(job, Trigger.IDENTIFIED)
        self.fire(job, Trigger.CANCEL)

    # Ids and duplicates

    def identify(self, pairs: Iterable[tuple[SchedulerJob, str]]) -> None:
        """Gives jobs their ids, in the journal too."""
        context = self._context
        numbers: list[int] = []
        ids: list[str] = []
        for job, id in pairs:
            if job.id == id:
                continue
            if job.stage is Stage.CANCELLING:
                self._record_cancel(job, id)
                self._record_cleared(job)
            job.id = id
            if job.is_allocation:
                context.record(ev.AllocationQueued(context.wall, job.token, id))
            numbers += job.members
            ids += [id] * len(job.members)
        if numbers:
            context.record(ev.Queued(context.wall, numbers, ids))

    def own_row(self, job: SchedulerJob, rows: list[Observation]) -> Observation | None:
        """Of several rows with the job's token, the one that took the claim is its own."""
        if len(rows) == 1 and job.id in (None, rows[0].id):
            job.duplicates = []
            return rows[0]
        ids = (*dict.fromkeys(job.claimed_by.values()), job.id)
        ranked = [row for id in ids for row in rows if row.id == id]
        if job.is_pack:
            ranked.sort(key=lambda row: row.phase is Phase.ENDED)
        own = next(iter(ranked or (rows if job.id is None else ())), None)
        if job.role is not Role.DUPLICATE:
            job.duplicates = [row.id for row in rows if row is not own and row.phase is not Phase.ENDED]
        if own and own.id != job.id:
            job.seen.forget()
        return own

    def observe(self, job: SchedulerJob, row: Observation | None, asked_at: float) -> None:
        """Takes in the job's row in a listing of the queue, or its absence."""
        if row is None or (row.if_unstarted and job.first_start is not None):
            job.seen.not_listed(job.id is not None, asked_at, self._context.now)
        else:
            job.id_is_ours = True
            job.seen.listed(row, job.first_start, asked_at, self._context.now)
            self.fire(job, Trigger.IDENTIFIED)

    def runs_as(self, job: SchedulerJob, id: str) -> None:
        """A start record names the job that runs. That is news after a doubled submit or a lost reply."""
        if id in ("", job.id):
            if job.duplicates:
                self._poll_timer.want(self._context.now)
        elif job.id is not None and job.is_pack:
            self.may_have_duplicate(job, id)
        else:
            if job.id is not None:
                job.duplicates = [job.id, *(other for other in job.duplicates if other not in (id, job.id))]
                if job.id_is_ours:  # Otherwise the next listing shows whether that id is still our job's.
                    self.cancel_duplicates(job)
                job.seen.forget()
                self._poll_timer.want(self._context.now)
            self.identify([(job, id)])

    def may_have_duplicate(self, job: SchedulerJob, id: str) -> None:
        """Another job may carry this one's token. The next listing tells which of them runs."""
        if id != job.id:
            job.duplicates.append(id)
            if job.members or job.kept:
                self._poll_timer.want(self._context.now)
            else:
                self.cancel_duplicates(job)

    def cancel_duplicates(self, job: SchedulerJob) -> None:
        for id in job.duplicates:
            if not any(each.token == job.token and each.id == id for each in self.cancelling):
                self.cancel_stray(job.executor, job.ticket._replace(id=id, elements=1), Role.DUPLICATE)
        job.duplicates = []

    # Members come and go

    def add_member(self, job: SchedulerJob, member: JobState) -> None:
        job.members[member.number] = member.attempts[-1]
        job.size += 1

    def started(self, job: SchedulerJob) -> None:
        if job.first_start is None:
            job.first_start = self._context.now
            self.fire(job, Trigger.STARTED)
            if job.seen.final and job.seen.final.if_unstarted:
                job.seen.forget()
                self._poll_timer.want(self._context.now)

    def not_started_after_all(self, job: SchedulerJob) -> None:
        job.first_start = None
        self.fire(job, Trigger.WITHDRAWN)

    def member_claimed(self, job: SchedulerJob, number: int, id: str) -> None:
        job.claimed_by[number] = id
        if not job.is_allocation:  # An allocation has a start record of its own, which has told us.
            self.runs_as(job, id)

    def remove_member(self, job: SchedulerJob, number: int, then: Trigger) -> None:
        """`then` is what becomes of the job if this was its last member, and the job is still listed."""
        del job.members[number]
        job.claimed_by.pop(number, None)
        job.has_unfollowed |= then is Trigger.OUT_OF_REACH
        if job.members or job.kept:
            self.cancel_if_all_stopped(job)
        else:
            self._dispose_of(job, then)

    def release(self, job: SchedulerJob) -> None:
        """An allocation gets no further member, and is cancelled when it has none that is to go on."""
        job.kept = False
        if job.members:
            self.cancel_duplicates(job)
            self.cancel_if_all_stopped(job)
        else:
            self._dispose_of(job, Trigger.CANCEL)

    def _dispose_of(self, job: SchedulerJob, trigger: Trigger) -> None:
        self.cancel_duplicates(job)
        if job.is_allocation:  # Its agents outlive their jobs, so it never exits by itself in time.
            job.seen.doubt_absence()
            trigger = Trigger.CANCEL
        if job.has_unfollowed:
            trigger = Trigger.OUT_OF_REACH
        elif job.seen.ended:
            trigger = Trigger.LEFT
        self.fire(job, trigger)

    # Cancels

    def cancel_if_all_stopped(self, job: SchedulerJob) -> None:
        if job.seen.final or job.kept or job.has_unfollowed:
            return
        if all(member.stop for member in job.members.values()):
            self.fire(job, Trigger.CANCEL)

    def cancel_sent(self, job: SchedulerJob) -> None:
        job.cancels = Cancels(job.cancels.number + 1 if job.cancels else 1, self._context.now)
