"""When to ask a scheduler, when to try again, and how long to wait for evidence."""

import math
from random import Random
from typing import NamedTuple

from executors.model.jobs import ExecutorSpec, Request

BURST = 5  # So many queries may be brought forward at once.
REFILL = 3.0  # After so many seconds, one more may be.
LEAST_GAP = 0.3
FREE_GAP = 0.05  # This is the gap where there is no scheduler to be polite to.
WHILE_QUEUED = 1.0  # Scans are so far apart while jobs only wait in the queue.
SCANS_PER_JOB = 100  # in a shared allocation, where a job's CPUs stay idle until a scan finds its end
BETWEEN_JOBS = 2.0  # A job that ends makes room, and the next is likely to start within this time.


class Wait(NamedTuple):
    """What has to happen before something can be decided."""

    poll_at: float | None = None  # A query of the scheduler should begin then.
    scan_at: float | None = None  # A scan of the records should begin then.
    wake_at: float | None = None  # Check again then, even with no news.


class Timing:
    """The waits that hold for all jobs on one connection."""

    def __init__(self, spec: ExecutorSpec, queued: bool) -> None:
        self.poll_interval = spec.poll_interval
        self.lost_after = spec.lost_after
        self.outage_limit = spec.outage_limit
        self.queued = queued  # This is false where there is no scheduler.
        self.scanned_at: float | None = None  # when the last good scan of the records began
        self.answering_since: float | None = None  # when the last outage ended
        self.status_delay = 0.0  # This is added to `lost_after` while the scheduler's log lags.
        self.proven: set[Request | None] = set()  # requests that have been seen to start

    def join(self, spec: ExecutorSpec) -> None:
        """Of the executors that share a connection, the shortest interval counts, and the longest waits."""
        self.poll_interval = min(self.poll_interval, spec.poll_interval)
        self.lost_after = max(self.lost_after, spec.lost_after)
        self.outage_limit = max(self.outage_limit, spec.outage_limit)

    def after_outage(self, since: float) -> float:
        """A wait that an outage interrupted begins again."""
        return since if self.answering_since is None else max(since, self.answering_since)

    def lost_at(self, since: float) -> float:
        return self.after_outage(since) + self.lost_after + self.status_delay if self.queued else since


class PollTimer:
    """A steady, jittered interval. A query may be brought forward, within a rate limit."""

    def __init__(self, interval: float, random: Random, limited: bool) -> None:
        self._interval = interval
        self._random = random
        self._refill = min(REFILL, interval) if limited else 0
        self._gap = min(LEAST_GAP if limited else FREE_GAP, interval)
        self._steady = self._wanted = math.inf
        self._last = self._full_at = -math.inf

    def shorten(self, interval: float, now: float) -> None:
        self._interval = min(self._interval, interval)
        self._refill, self._gap = min(self._refill, interval), min(self._gap, interval)
        self._steady = min(self._steady, now + interval * 1.1)

    def want(self, at: float | None) -> None:
        """Asks for a query that begins at this time or soon after."""
        if at is not None and at < self._wanted:
            self._wanted = at

    def begin(self, now: float) -> None:
        """There is something to watch, after a time with nothing."""
        self._steady = now + self._interval * self._random.uniform(0.9, 1.1)

    def due(self, urgent: bool) -> float:
        allowed = self._last + self._gap
        if not urgent:
            allowed = max(allowed, self._full_at - (BURST - 1) * self._refill)
        return min(self._steady, max(self._wanted, allowed))

    def asking(self, now: float) -> None:
        self._full_at = min(max(self._full_at, now) + self._refill, now + BURST * self._refill)
        self._last = now
        self._wanted = math.inf  # whoever still needs a query after this one asks again
        self.begin(now)


class Backoff:
    """Doubling waits, with jitter."""

    def __init__(self, first: float, longest: float, random: Random) -> None:
        self._first = self._next = min(first, longest)
        self._longest = longest
        self._random = random

    def next(self) -> float:
        wait, self._next = self._next, min(self._next * 2, self._longest)
        return wait * self._random.uniform(0.8, 1.2)

    def reset(self) -> None:
        self._next = self._first


def next_query(since: float, last_query: float | None, first: float = 0.2) -> float:
    """When to ask about something expected soon after `since`: at once, then twice as late each time."""
    return since + first if last_query is None else max(since + first, last_query + (last_query - since))


def scan_interval(
    quiet_for: float | None, running: bool, attempts: int, remote: bool, last_job: float = math.inf
) -> float:
    """The time between scans of the records: short while jobs start and end, and a scan is cheap.

    `quiet_for` is the time since a scan last found a new record, if one ever has. `last_job` is how long the
    last job that ended in a shared allocation took. Others are likely to end within twice that time.
    """
    if not remote and quiet_for is not None and last_job < 10 and quiet_for < max(2 * last_job, 0.5):
        return max(last_job / SCANS_PER_JOB, 0.01) + min(attempts / 4000, 0.25)
    if not running and (quiet_for is None or quiet_for > BETWEEN_JOBS):
        return WHILE_QUEUED
    return min(max((quiet_for or 0) / 10, 0.2 if remote else 0.05), 0.5) + min(attempts / 1000, 0.25)
