"""A connection's calls to its scheduler, other than submits: listing the queue, accounting and cancels.

Each call covers all of the connection's allocations, and at most one of each kind is under way.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from executors.core.attempts.life_cycle import SUBMIT_SETTLES, ActiveAttempt, Timing
from executors.core.context import Context, earliest, reached
from executors.core.messages import AskAccounting, CallFailed, CancelAllocations, ExecutorInfo, Poll, Reply
from executors.core.queue.outages import Outages, Service
from executors.core.queue.scheduler_job import Allocation, AllocationStage
from executors.core.queue.timing import PollTimer, next_query
from executors.core.queue.watchlist import Allocations
from executors.model import events as ev
from executors.model.submissions import Observation, Phase

_WAITS = (Phase.PENDING, Phase.STARVED, Phase.SUSPENDED, Phase.UNKNOWN)


class _Asked(NamedTuple):
    """What we knew of an allocation when a query began."""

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
        allocations: Allocations,
        recheck: Callable[[Iterable[ActiveAttempt]], None],
    ) -> None:
        self._context = context
        self._info = info
        self._timing = timing
        self._poll_timer = poll_timer
        self._outages = outages
        self._allocations = allocations
        self._recheck = recheck
        self._missing: dict[Allocation, None] = {}  # those that may need a final status from accounting
        # What the calls that are under way are about, and when the last ones began.
        self._polling: dict[Allocation, _Asked] | None = None
        self._accounting: list[Allocation] = []
        self._cancelling: list[Allocation] = []
        self._poll_began = 0.0
        self._accounting_began: float | None = None

    def act(self) -> None:
        if self._allocations.cancelling and not self._cancelling:
            self._cancel()
        if self._missing and not self._accounting:
            self._ask_accounting()
        if self._allocations.watched and self._polling is None:
            self._poll()

    def handle(self, answer: Reply | CallFailed) -> None:
        if isinstance(answer.effect, CancelAllocations):
            # If it failed, the poll that follows finds the outage, and the cancel is repeated.
            for allocation in self._cancelling:
                allocation.cancels, allocation.cancelled_at = allocation.cancels + 1, self._context.now
            self._cancelling = []
            return
        service = Service.SCHEDULER if isinstance(answer.effect, Poll) else Service.ACCOUNTING
        if isinstance(answer, CallFailed):
            self._outages.failed(service, answer.message, answer.permanent)
        else:
            self._outages.answered(service)
        if service is Service.ACCOUNTING:
            asked, self._accounting = self._accounting, []
            if isinstance(answer, Reply):
                self._read_accounting(asked, answer.result)
        else:
            polled, self._polling = self._polling or {}, None
            if isinstance(answer, Reply):
                self._read_listing(polled, answer.result)
            else:
                self._poll_timer.want(self._poll_began)

    # Listing the queue

    def _poll(self) -> None:
        context = self._context
        retry_at = self._outages.retry_at(Service.SCHEDULER)
        if not context.due(self._poll_timer.due(context.stopping) if retry_at is None else retry_at):
            return
        self._poll_began = context.now
        self._poll_timer.asking(context.now)
        self._polling = {
            each: _Asked(each.id, each.submitted_at is not None)
            for each in self._allocations.watched
            if each.final is None or each.duplicates or any(a.in_a_duplicate for a in each.attempts)
        }
        context.effects.append(Poll(self._info.connection, [each.ticket() for each in self._polling]))

    def _read_listing(self, asked: dict[Allocation, _Asked], rows: Sequence[Observation]) -> None:
        context, allocations = self._context, self._allocations
        by_name: defaultdict[tuple[str, int | None], list[Observation]] = defaultdict(list)
        for row in rows:
            by_name[row.token, row.element].append(row)
        own_rows: dict[Allocation, Observation | None] = {}
        for allocation in asked:
            own = _own_row(allocation, by_name.get((allocation.token, allocation.element), []))
            if allocation in allocations.watched:
                own_rows[allocation] = own
            elif (
                allocation.first_start is not None
            ):  # it ended during the query, but a duplicate may not have
                allocations.cancel_duplicates(allocation)
        allocations.identify((allocation, row.id) for allocation, row in own_rows.items() if row)

        waits: defaultdict[str, list[int]] = defaultdict(list)
        for allocation, own in own_rows.items():
            if own is None and not asked[allocation].submitted:
                continue
            if own is None and allocation.id != asked[allocation].id:
                # We learned the id after this query began, so its absence from the reply means nothing.
                self._poll_timer.want(context.now)
                continue
            before = allocation.status
            allocation.polled_at = self._poll_began
            allocation.observe(own, context.now)
            if own and own.phase in _WAITS and (before is None or before.text != own.text):
                waiting = (a for a in allocation.attempts if allocation.suspended or a.started_at is None)
                waits[own.text] += (attempt.job.number for attempt in waiting)
            self._follow_up(allocation)
        for why, jobs in waits.items():
            if jobs:
                context.record(ev.Waiting(context.wall, jobs, why))

    def _follow_up(self, allocation: Allocation) -> None:
        allocations = self._allocations
        if first := next(iter(allocation.attempts), None):
            self._recheck(allocation.attempts)
            if allocation.missing_since is not None:
                self._missing[allocation] = None
            # Two copies of a pack share its jobs out between them, so both are left to finish.
            if (first.start and not first.stored.packed) or allocation.shared:
                allocations.cancel_duplicates(allocation)
            return
        if allocation.kept:
            if allocation.first_start is not None:
                allocations.cancel_duplicates(allocation)
            return
        # With no attempt left, it is watched until it is known to be out of the queue.
        allocations.cancel_duplicates(allocation)
        emptied_at, polled_at = allocation.emptied_at, allocation.polled_at
        if allocation.ended or (
            allocation.id is None and reached(polled_at, self._may_appear_until(allocation))
        ):
            allocations.let_go(allocation)
        elif emptied_at is not None and reached(polled_at, emptied_at + self._timing.lost_after):
            allocations.cancel(allocation)

    def _may_appear_until(self, allocation: Allocation) -> float:
        """How long to look for the job of an unclear submit. The end of the run cuts that short."""
        submitted_at, ending = allocation.submitted_at, self._context.ending_since
        assert submitted_at is not None
        if not self._timing.queued:
            return submitted_at
        latest = submitted_at + self._timing.lost_after
        return latest if ending is None else min(latest, max(submitted_at + SUBMIT_SETTLES, ending))

    # Accounting. It may lag or hang, so it is asked apart from the queue.

    def _ask_accounting(self) -> None:
        context, timing = self._context, self._timing
        self._missing = {
            each: None
            for each in self._missing
            if each.attempts and each.missing_since is not None and each.final is None
        }
        lag = self._info.abilities.word_lag * len(self._missing)
        timing.status_delay = max(timing.status_delay, lag) if self._missing else 0
        if (due := earliest(*map(self._next_accounting, self._missing))) is None:
            return
        if (retry_at := self._outages.retry_at(Service.ACCOUNTING)) is not None:
            due = max(due, retry_at)
        elif self._accounting_began is not None and timing.queued:
            due = max(due, self._accounting_began + 1)
        if context.due(due):
            self._accounting, self._accounting_began = list(self._missing), context.now
            context.effects.append(
                AskAccounting(self._info.connection, [each.ticket() for each in self._missing])
            )

    def _next_accounting(self, allocation: Allocation) -> float:
        missing_since, asked_at, timing = allocation.missing_since, allocation.accounted_at, self._timing
        assert missing_since is not None
        if asked_at is None or asked_at < missing_since:
            return missing_since
        # A scheduler that lags keeps its history in log files, which are cheap to read. A database is not.
        longest = min(
            timing.poll_interval, 2.0 if self._info.abilities.word_lag else max(timing.lost_after / 4, 1)
        )
        return asked_at + min(max(asked_at - missing_since, 0.5), longest)

    def _read_accounting(self, asked: list[Allocation], rows: Sequence[Observation]) -> None:
        assert self._accounting_began is not None
        by_id = {(row.token, row.id): row for row in rows}
        for allocation in asked:
            row = by_id.get((allocation.token, allocation.id or ""))
            allocation.account(row, self._accounting_began, self._context.now)
            self._recheck(allocation.attempts)

    # Cancels

    def _cancel(self) -> None:
        """One call for all that has to go, repeated for what a later listing still shows."""
        context = self._context
        for allocation in self._allocations.cancelling:
            stage, cancelled_at, polled_at = allocation.stage, allocation.cancelled_at, allocation.polled_at
            if stage is AllocationStage.UNCONFIRMED:  # never cancel an id without knowing that it is ours
                asked = reached(polled_at, allocation.cancel_wanted_at or 0)
                self._poll_timer.want(self._may_appear_until(allocation) if asked else context.now)
            elif stage is not AllocationStage.CANCELLING:
                continue
            elif cancelled_at is None or (
                reached(polled_at, cancelled_at)
                and not allocation.in_phase(Phase.ENDING)
                and context.due(cancelled_at + self._pause_after(allocation.cancels))
            ):
                self._cancelling.append(allocation)
            else:
                soon = next_query(cancelled_at, polled_at, 0.1)
                self._poll_timer.want(context.now if context.stopping else soon)
        if self._cancelling:
            tickets = [allocation.ticket() for allocation in self._cancelling]
            context.effects.append(CancelAllocations(self._info.connection, tickets))

    def _pause_after(self, cancels: int) -> float:
        return min(2.0 ** min(cancels, 20) / 2, self._timing.poll_interval * 2)


def _own_row(allocation: Allocation, rows: list[Observation]) -> Observation | None:
    """Of several jobs with one token, the one that took the claim is ours. The others are duplicates."""
    if len(rows) == 1 and allocation.id in (None, rows[0].id):
        allocation.duplicates = []
        return rows[0]
    claimants = dict.fromkeys(attempt.start.id for attempt in allocation.attempts if attempt.start)
    ranked = [row for id in (*claimants, allocation.id) for row in rows if row.id == id]
    if not allocation.shared and any(attempt.stored.packed for attempt in allocation.attempts):
        ranked.sort(key=lambda row: row.phase is Phase.ENDED)
    own = next(iter(ranked or (rows if allocation.id is None else ())), None)
    if not allocation.is_duplicate:
        allocation.duplicates = [row.id for row in rows if row is not own and row.phase is not Phase.ENDED]
    if own and own.id != allocation.id:
        allocation.forget_status()
    return own
