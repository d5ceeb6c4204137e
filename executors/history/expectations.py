"""How long earlier runs let us expect a job to take. Pure."""

from collections.abc import Callable, Iterable, Sequence

from executors.history.baselines import median
from executors.history.summary import PASSED, Summary
from executors.model.jobs import JobSpec
from executors.model.past import Expected

WINDOW = 30  # a run is compared with so many, itself among them
TIMED_PASSES = 5


def run_times(runs: Callable[[], Iterable[Summary]], jobs: Sequence[JobSpec]) -> dict[str, Expected]:
    """`runs` gives them newest first."""
    found = {
        name: Expected(median(times) / 1000, max(times) / 1000)
        for name, times in _milliseconds(runs(), {job.name for job in jobs}).items()
    }
    if generators := {job.name for job in jobs if job.generates and job.name in found}:
        for name, seconds in _longest_generated(runs(), generators).items():
            found[name] = found[name]._replace(generated_seconds=seconds)
    return found


def _milliseconds(runs: Iterable[Summary], wanted: set[str]) -> dict[str, list[int]]:
    """Of each job's last passes. For one that never passed, that of its last failure."""
    passes: dict[str, list[int]] = {}
    failures: dict[str, list[int]] = {}
    for run in runs:
        for name in run.jobs.keys() & wanted:
            if (time := run.milliseconds[position := run.jobs[name]]) < 0:
                continue
            if run.results[position] != PASSED:
                failures.setdefault(name, [time])
                continue
            (times := passes.setdefault(name, [])).append(time)
            if len(times) == TIMED_PASSES:
                wanted.remove(name)
        if not wanted:
            break
    return failures | passes


def _longest_generated(runs: Iterable[Summary], generators: set[str]) -> dict[str, float]:
    """In the latest run in which each of them passed."""
    found: dict[str, float] = {}
    for run in runs:
        here = {name for name in run.jobs.keys() & generators if run.results[run.jobs[name]] == PASSED}
        for name, time in zip(run.jobs, run.milliseconds, strict=True) if here else ():
            while name := name.rpartition("/")[0]:
                if name in here:
                    found[name] = max(found.get(name, 0), time / 1000)
        if not (generators := generators - here):
            break
    return found
