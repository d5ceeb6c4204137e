"""How long a pool's jobs are expected to run, which decides whether one may still start in an allocation.

Every placement looks at every kind of job, so times are rounded up to keep the kinds few.
"""

import math
from collections.abc import Mapping

from executors.core.filling.placement import Kind
from executors.core.jobs.ready import Ready
from executors.model.jobs import Request
from executors.model.needs import Need
from executors.model.past import Expected
from executors.model.states import Reason

ENOUGH_RUNS = 3  # After so many, we go by how long jobs took, and not by their limit.
PAST_MARGIN = 1.2
EXACT_LIMITS = 8  # So many different time limits are told apart, and further ones are rounded.


class RunTimes:
    def __init__(self, past: Mapping[str, Expected], allocation_time: float) -> None:
        self._past = past
        self._allocation_time = allocation_time
        self._exact_limits: set[float] = set()
        self._longest: dict[float | None, tuple[int, float]] = {}  # by limit: how many ran, and the longest

    def kind(self, ready: Ready) -> Kind:
        plan, request = ready.plan, ready.plan.request
        need, known = Need.of(request, ready.memory), self._from_earlier_runs(ready)
        return Kind(need, self._limit(request), plan.max_pend_time, request.exclude_nodes, ready.avoid, known)

    def ran(self, request: Request, seconds: float) -> None:
        runs, longest = self._longest.get(limit := self._limit(request), (0, 0.0))
        self._longest[limit] = runs + 1, max(longest, seconds)

    def expected(self, kind: Kind) -> float:
        """A job's limit; or twice the longest run of jobs with that limit, if that is less."""
        if kind.expected is not None:
            return min(kind.expected, kind.time or math.inf)
        runs, longest = self._longest.get(kind.time, (0, 0.0))
        if kind.time is None:
            return 2 * longest
        return min(kind.time, 2 * longest) if runs >= ENOUGH_RUNS else kind.time

    def _limit(self, request: Request) -> float | None:
        if not request.time:
            return None
        if len(self._exact_limits) < EXACT_LIMITS:
            self._exact_limits.add(request.time)
        if request.time in self._exact_limits:
            return request.time
        return math.pow(2, math.ceil(2 * math.log2(request.time)) / 2)

    def _from_earlier_runs(self, ready: Ready) -> float | None:
        """Twice the time that the job had when it was cut off, or a little more than history's longest."""
        last = ready.job.last
        out_of_time = last and last.cut_off and last.verdict and last.verdict.reason is Reason.PREEMPTED
        if last and out_of_time and last.started is not None and last.ended is not None:
            return 2.0 ** math.ceil(math.log2(max(2 * (last.ended - last.started), 1)))
        past = self._past.get(ready.job.name)
        if not (longest := past and past.on(ready.plan.executor).most_seconds):
            return None
        step = self._allocation_time / 20
        return min(math.ceil(longest * PAST_MARGIN / step) * step, self._allocation_time)
