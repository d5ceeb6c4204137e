"""What a metric's `drop` and `rise` are measured from. Pure."""

from collections.abc import Iterable, Sequence

from executors.history.summary import PASSED, Summary
from executors.model.past import Baseline

BASELINE_PASSES, ENOUGH_PASSES = 10, 3


def median(values: Sequence[float]) -> float:
    """The `statistics` module takes longer to import than a run takes to start."""
    ordered = sorted(values)
    return ordered[len(ordered) // 2] / 2 + ordered[(len(ordered) - 1) // 2] / 2


def baseline(
    runs: Iterable[Summary], job: str, metric: str, accepted: float | None = None
) -> Baseline | None:
    """`runs` are the newest first, and `accepted` is the level that was last accepted.

    The recent level is the median of the last ten passes, once there are three; or of an accepted level and
    the passes since. Only passes count, so a regression never becomes its own baseline. The fixed level is
    the accepted one, or else the median of the first three passes, so small steps cannot add up unseen.

    Each run stores the levels that it was held to. They stand once the passes are out of reach or removed.
    """
    values: list[float] = []
    recent, fixed = None, accepted
    for run in runs:
        if (position := run.jobs.get(job)) is None:
            continue
        if recent is None:
            recent = run.baselines.get(metric, {}).get(position)
        if fixed is None:
            fixed = run.levels.get(metric, {}).get(position)
        value = run.metrics.get(metric, {}).get(position)
        if value is not None and run.results[position] == PASSED:
            values.append(value)
            if run.accepted:
                return Baseline(median(values[:BASELINE_PASSES]), value, accepted=True)
            if len(values) >= BASELINE_PASSES and fixed is not None:
                break
    if len(values) >= ENOUGH_PASSES:
        recent = median(values[:BASELINE_PASSES])
        fixed = median(values[-ENOUGH_PASSES:]) if fixed is None else fixed
    if (recent := accepted if recent is None else recent) is None:
        return None
    return Baseline(recent, recent if fixed is None else fixed, accepted is not None)
