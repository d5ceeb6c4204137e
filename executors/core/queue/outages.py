"""A connection's outages: when to try again, and when to give up."""

from enum import Enum, auto
from typing import TypeGuard

from executors.core.context import Context, News
from executors.core.messages import Answer, CallFailed, Reply
from executors.core.queue.timing import Backoff, Timing
from executors.model.words import duration


class Service(Enum):
    """Each of these can be down while the others answer."""

    SCHEDULER = auto()
    ACCOUNTING = auto()
    FILES = auto()


class GaveUp(News):
    """An outage has lasted for `outage_limit`, or cannot end."""

    connection: str
    service: Service
    cause: str


class _Outage:
    def __init__(self, since: float, backoff: Backoff) -> None:
        self.since = self.retry_at = since
        self.backoff = backoff


class Outages:
    def __init__(self, context: Context, name: str, timing: Timing) -> None:
        self._context = context
        self._name = name
        self._timing = timing
        self._outages: dict[Service, _Outage] = {}
        self.scheduler_was_down_at: float | None = None

    def __bool__(self) -> bool:
        return bool(self._outages)

    def retry_at(self, service: Service) -> float | None:
        """None if the service is not known to be down."""
        outage = self._outages.get(service) if self._outages else None
        return outage.retry_at if outage else None

    def may_call(self, service: Service) -> bool:
        return (at := self.retry_at(service)) is None or self._context.due(at)

    def failed(self, service: Service, message: str, permanent: bool) -> None:
        context, timing, now = self._context, self._timing, self._context.now
        if (outage := self._outages.get(service)) is None:
            if not (self._outages or permanent):
                context.notice(
                    f"{self._name}: {message}. No job is changed by that; "
                    f"trying again for up to {duration(timing.outage_limit)}."
                )
            backoff = Backoff(1, max(timing.poll_interval, 1) * 2, context.random)
            outage = self._outages[service] = _Outage(now, backoff)
        if service is Service.SCHEDULER:
            self.scheduler_was_down_at = now
        limit = outage.since + timing.outage_limit
        # A run that is being stopped has only seconds left in which to cancel its jobs.
        retry_at = now + (0.3 if context.stopping else outage.backoff.next())
        outage.retry_at = min(retry_at, limit) if now < limit else retry_at
        if permanent:
            context.tell(GaveUp(self._name, service, message))
        elif now >= limit:
            context.tell(
                GaveUp(self._name, service, f"no answer for {duration(now - outage.since)}: {message}")
            )

    def note(self, answer: Answer, service: Service) -> TypeGuard[Reply]:
        """Takes in how a call to this service went, and tells whether it succeeded."""
        if isinstance(answer, CallFailed) and not answer.is_final:
            self.failed(service, answer.message, answer.permanent)
        else:
            self.answered(service)
        return isinstance(answer, Reply)

    def answered(self, service: Service) -> None:
        if self._outages and (outage := self._outages.pop(service, None)):
            now = self._timing.answering_since = self._context.now
            if not self._outages:
                self._context.notice(f"{self._name}: answering again after {duration(now - outage.since)}.")

    def retry_now(self) -> None:
        for outage in self._outages.values():
            outage.retry_at = self._context.now
