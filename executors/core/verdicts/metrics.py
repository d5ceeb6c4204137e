"""Holds the figures that a job printed to their bounds and baselines."""

import math
from collections.abc import Mapping, Sequence

from executors.model.jobs import Metric
from executors.model.numbers import Figure, Unread, figure, read_number
from executors.model.past import Baseline


def check(
    metrics: Sequence[Metric], printed: Sequence[Figure], baselines: Mapping[str, Baseline]
) -> tuple[dict[str, float], str]:
    """The figures that are numbers, and a sentence on all that is wrong."""
    values, wrong = {}, []
    for metric, text in zip(metrics, printed, strict=True):
        if text is None:
            wrong.append(
                f"{metric.name} is missing: {metric.file or 'stdout'} has no match for `{metric.match}`"
            )
            continue
        if isinstance(text, Unread):
            wrong.append(f"{metric.name}: {text.why}")
            continue
        try:
            values[metric.name] = value = read_number(text)
        except ValueError as error:
            wrong.append(f"{metric.name}: {error}")
            continue
        if why := _out_of_bounds(metric, value, baselines.get(metric.name)):
            wrong.append(f"{metric.name} is {figure(value)}, {why}")
    return values, "; ".join(wrong)


def _out_of_bounds(metric: Metric, value: float, baseline: Baseline | None) -> str:
    if metric.min is not None and value < metric.min:
        return f"below its `min` of {figure(metric.min)}"
    if metric.max is not None and value > metric.max:
        return f"above its `max` of {figure(metric.max)}"
    if baseline is None:
        return ""
    fixed = "accepted level" if baseline.accepted else "first level"
    return _too_far(metric, value, baseline.recent, "baseline") or _too_far(
        metric, value, baseline.fixed, fixed
    )


def _too_far(metric: Metric, value: float, level: float, called: str) -> str:
    key, allowed = ("drop", metric.drop) if value < level else ("rise", metric.rise)
    if allowed is None or not (gap := gap_beyond(allowed, value, level)):
        return ""
    return f"{gap} its {called} of {figure(level)}, and `{key}` allows {figure(allowed)}%"


def gap_beyond(allowed: float, value: float, level: float) -> str:
    """Gives words such as `12.0% below`, if the value is more than so many percent from the level."""
    percent = abs(value / level - 1) * 100 if level else math.inf
    if value == level or percent <= allowed or math.isclose(percent, allowed):
        return ""
    return f"{percent:.1f}% " * math.isfinite(percent) + ("below" if value < level else "above")
