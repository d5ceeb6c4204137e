"""A connection's calls to its scheduler, other than submits: listing the queue, accounting and cancels.

Each call covers all of the connection's scheduler jobs, and at most one of each kind is under way.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from executors.core.context import Calls, Context, News, earliest, reached
from executors.core.messages import Answer, AskAccounting, Cancel, ExecutorInfo, Poll
from executors.core.queue.outages import Outages, Service
from executors.core.queue.scheduler_job import SchedulerJob, Stage, Trigger
from executors.core.queue.timing import PollTimer, Timing, next_query
from executors.core.queue.waiting import SUBMIT_SETTLES
from executors.core.queue.watchlist import Watchlist
from executors.model import events as ev
from executors.model.submissions import Observation, Phase

_WAITS = (Phase.PENDING, Phase.STARVED, Phase.SUSPENDED, Phase.UNKNOWN)


class SchedulerAnswered(News):
    """A listing or the accounting has told something of these jobs, or has been silent on them."""

    connection: str
    jobs: Sequence[SchedulerJob]


class _Asked(NamedTuple):
    """What we knew of a job when a listing began."""

    id: str | None
    submitted: bool


class Queries:
    def __init__(
        self,
        context: Context,
        info: ExecutorInfo,
        timing: Timing,
        poll_timer: PollTimer,
        outages: Outages,
        watchlist: Watchlist,
    ) -> None:
        self._context = context
        self._info = info
        self._timing = timing
        self._poll_timer = poll_timer
        self._outages = outages
        self._watchlist = watchlist
        self._listings, self._accountings, self._cancels = Calls(context), Calls(context), Calls(context)
        self._missing: dict[SchedulerJob, None] = {}  # These may need a final status from accounting.
        self._accounting_began: float | None = None

    def act(self) -> None:
        if self._watchlist.cancelling and not self._cancels.under_way:
            self._cancel()
        if self._missing and not self._accountings.under_way:
            self._ask_accounting()
        if self._watchlist.jobs and not self._listings.under_way:
            self._list()

    # Listing the queue

    def _list(self) -> None:
        context = self._context
        retry_at = self._outages.retry_at(Service.SCHEDULER)
        if not context.due(self._poll_timer.due(context.stopping) if retry_at is None else retry_at):
            return
        # The submit that is being tried again will tell whether the outage is over. A listing might not.
        only_submits = all(job.stage is Stage.SUBMITTING for job in self._watchlist.jobs)
        if retry_at is not None and only_submits and not context.stopping:
            return
        self._poll_timer.asking(context.now)
        asked = {
            job: _Asked(job.id, job.submitted_at is not None)
            for job in self._watchlist.jobs
            if job.seen.final is None
            or job.duplicates
            or any(map(job.is_duplicated_by, job.claimed_by.values()))
        }
        call = Poll(self._info.connection, [job.ticket for job in asked])
        self._listings.make(call, self._listed, asked, context.now)

    def _listed(self, answer: Answer, asked: dict[SchedulerJob, _Asked], began: float) -> None:
        context, watchlist = self._context, self._watchlist
        if not self._outages.note(answer, Service.SCHEDULER):
            self._poll_timer.want(began)
            return
        own_rows = self._own_rows(asked, answer.result)
        watchlist.identify((job, row.id) for job, row in own_rows.items() if row)
        answered: list[SchedulerJob] = []
        waits: defaultdict[str, list[int]] = defaultdict(list)
        for job, row in own_rows.items():
            if row is None and not asked[job].submitted:
                continue
            if row is None and job.id != asked[job].id:
                # We learned the id after this listing began, so its absence from the reply means nothing.
                self._poll_timer.want(context.now)
                continue
            before = job.seen.status
            watchlist.observe(job, row, began)
            if row and row.phase in _WAITS and (before is None or before.text != row.text):
                waits[row.text] += (n for n in job.members if job.seen.suspended or n not in job.claimed_by)
            answered.append(job)
            self._follow_up(job)
        for why, numbers in waits.items():
            if numbers:
                context.record(ev.Waiting(context.wall, numbers, why))
        context.tell(SchedulerAnswered(self._info.connection, answered))

    def _own_rows(
        self, asked: dict[SchedulerJob, _Asked], rows: Sequence[Observation]
    ) -> dict[SchedulerJob, Observation | None]:
        by_name: defaultdict[tuple[str, int | None], list[Observation]] = defaultdict(list)
        for row in rows:
            by_name[row.token, row.element].append(row)
        own_rows: dict[SchedulerJob, Observation | None] = {}
        for job in asked:
            own = self._watchlist.own_row(job, by_name.get((job.token, job.element), []))
            if job.stage is not Stage.GONE:
                own_rows[job] = own
            elif job.first_start is not None:  # It ended during the query, but a duplicate may not have.
                self._watchlist.cancel_duplicates(job)
        return own_rows

    def _follow_up(self, job: SchedulerJob) -> None:
        watchlist, seen = self._watchlist, job.seen
        if job.members or job.kept:
            if seen.missing_since is not None:
                self._missing[job] = None
            # Two copies of a pack share its members out between them, so both are left to finish.
            if job.first_start is not None if job.is_allocation else job.claimed_by and not job.is_pack:
                watchlist.cancel_duplicates(job)
            return
        watchlist.cancel_duplicates(job)
        if seen.ended or (job.id is None and reached(seen.polled_at, self._may_appear_until(job))):
            watchlist.fire(job, Trigger.LEFT)
        elif job.stage is Stage.EXITING and reached(
            seen.polled_at, job.stage_since + self._timing.lost_after
        ):
            watchlist.fire(job, Trigger.CANCEL)

    def _may_appear_until(self, job: SchedulerJob) -> float:
        """How long to look for the job of an unclear submit. The end of the run cuts that short."""
        submitted_at, ending = job.submitted_at, self._context.ending_since
        assert submitted_at is not None
        if not self._timing.queued:
            return submitted_at
        latest = submitted_at + self._timing.lost_after
        return latest if ending is None else min(latest, max(submitted_at + SUBMIT_SETTLES, ending))

    # Accounting may lag or hang, so it is asked apart from the queue.

    def _ask_accounting(self) -> None:
        context, timing = self._context, self._timing
        wanted = (job for job in self._missing if job.members or job.kept)
        jobs = [job for job in wanted if job.seen.ended and not job.seen.final]
        self._missing = dict.fromkeys(jobs)
        timing.status_delay = (
            max(timing.status_delay, self._info.abilities.word_lag * len(jobs)) if jobs else 0
        )
        if (due := earliest(*map(self._next_accounting, jobs))) is None:
            return
        if (retry_at := self._outages.retry_at(Service.ACCOUNTING)) is not None:
            due = max(due, retry_at)
        elif self._accounting_began is not None and timing.queued:
            due = max(due, self._accounting_began + 1)
        if context.due(due):
            self._accounting_began = context.now
            call = AskAccounting(self._info.connection, [job.ticket for job in jobs])
            self._accountings.make(call, self._accounted, jobs, context.now)

    def _next_accounting(self, job: SchedulerJob) -> float:
        missing_since, asked_at, timing = job.seen.missing_since, job.seen.accounted_at, self._timing
        assert missing_since is not None
        if asked_at is None or asked_at < missing_since:
            return missing_since
        # A scheduler that lags keeps its history in log files, which are cheap to read. A database is not.
        longest = 2.0 if self._info.abilities.word_lag else max(timing.lost_after / 4, 1)
        return asked_at + min(max(asked_at - missing_since, 0.5), longest, timing.poll_interval)

    def _accounted(self, answer: Answer, jobs: list[SchedulerJob], began: float) -> None:
        if not self._outages.note(answer, Service.ACCOUNTING):
            return
        by_id = {(row.token, row.id): row for row in answer.result}
        for job in jobs:
            job.seen.accounted(
                by_id.get((job.token, job.id)), job.first_start is not None, began, self._context.now
            )
        self._context.tell(SchedulerAnswered(self._info.connection, jobs))

    # Cancels

    def _cancel(self) -> None:
        """Makes one call for all that has to go, and repeats it for what a later listing still shows."""
        if jobs := list(filter(self._needs_cancel, self._watchlist.cancelling)):
            self._cancels.make(
                Cancel(self._info.connection, [job.ticket for job in jobs]), self._cancelled, jobs
            )

    def _needs_cancel(self, job: SchedulerJob) -> bool:
        context, seen = self._context, job.seen
        if seen.ended or (job.id is None and job.submitted_at is None):
            return False
        if job.id is None or not job.id_is_ours:  # We never cancel an id without knowing that it is ours.
            asked = reached(seen.polled_at, job.stage_since)
            self._poll_timer.want(self._may_appear_until(job) if asked else context.now)
            return False
        if job.cancels is None:
            return True
        number, sent_at = job.cancels
        pause = min(2.0 ** min(number, 20) / 2, self._timing.poll_interval * 2)
        if (
            reached(seen.polled_at, sent_at)
            and not seen.in_phase(Phase.ENDING)
            and context.due(sent_at + pause)
        ):
            return True
        self._poll_timer.want(context.now if context.stopping else next_query(sent_at, seen.polled_at, 0.1))
        return False

    def _cancelled(self, _: Answer, jobs: list[SchedulerJob]) -> None:
        """If the call failed, the listing that follows finds the outage, and the cancel is repeated."""
        for job in jobs:
            self._watchlist.cancel_sent(job)
