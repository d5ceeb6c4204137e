"""Works out from earlier runs a job's run time and the baselines of its metrics. This is pure."""

from collections.abc import Iterable, Sequence

from executors.history.summary import PASSED, Summary
from executors.model.jobs import JobSpec
from executors.model.past import Baseline, Expected

WINDOW = 30  # A run is compared with so many runs, itself among them.
TIMED_PASSES, BASELINE_PASSES, ENOUGH_PASSES = 5, 10, 3


def median(values: Sequence[float]) -> float:
    """The `statistics` module takes longer to import than a run takes to start."""
    ordered = sorted(values)
    return ordered[len(ordered) // 2] / 2 + ordered[(len(ordered) - 1) // 2] / 2


def run_times(runs: Iterable[Summary], jobs: Sequence[JobSpec]) -> dict[str, Expected]:
    """A job's last passes count, or else its last failure. The newest of `runs` comes first."""
    wanted, generators = {job.name for job in jobs}, {job.name for job in jobs if job.generates}
    passes: dict[str, list[int]] = {}
    failures: dict[str, list[int]] = {}
    longest: dict[str, int] = {}  # of the jobs that each one generated
    for run in runs:
        for name in run.jobs.keys() & wanted:
            if (time := run.milliseconds[position := run.jobs[name]]) < 0:
                continue
            if run.results[position] != PASSED:
                failures.setdefault(name, [time])
                continue
            passes.setdefault(name, []).append(time)
            if len(passes[name]) == TIMED_PASSES:
                wanted.remove(name)
        # The latest run in which a job passed tells what it generates.
        if fresh := generators & passes.keys():
            generators -= fresh
            for name, time in zip(run.jobs, run.milliseconds, strict=True):
                while name := name.rpartition("/")[0]:
                    if name in fresh:
                        longest[name] = max(longest.get(name, 0), time)
        if not wanted:
            break
    return {
        name: Expected(median(times) / 1000, max(times) / 1000, longest.get(name, 0) / 1000)
        for name, times in (failures | passes).items()
    }


def baseline(
    runs: Iterable[Summary], job: str, metric: str, accepted: float | None = None
) -> Baseline | None:
    """The newest of `runs` comes first, and `accepted` is the level that was last accepted.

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
