"""Each job's record over a suite's runs, as `runjobs history` shows it. Pure."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from executors.history.baselines import BASELINE_PASSES, median
from executors.history.labels import Analysis, Standing
from executors.history.summary import FAILED, PASSED, Summary
from executors.model.configuration import Configuration
from executors.model.past import NodeFinding
from executors.model.words import duration

ABSENT = " "  # in place of a result's letter, for a run that did not have the job

_NEARLY = 0.8  # of its `time`
_FAR_TOO_LONG, _WORTH_SAVING, _ENOUGH_PASSES = 10, 600, 5  # a factor, and seconds


class Record(NamedTuple):
    """The sequences have an entry for each run, the oldest first."""

    name: str
    results: str
    milliseconds: Sequence[int]
    median_seconds: float | None
    metrics: dict[str, dict[int, float]]  # by name, and then by run
    standing: Standing
    time_advice: str

    @property
    def runs(self) -> int:
        return len(self.results) - self.results.count(ABSENT)


class Trends(NamedTuple):
    runs: Sequence[Summary]
    records: list[Record]
    nodes: list[NodeFinding]

    @property
    def configuration(self) -> Configuration:
        return self.runs[-1].configuration

    @property
    def title(self) -> str:
        each = self.configuration
        return f"{each.name} at {each.site}" if each.site else each.name

    @property
    def setting(self) -> str:
        """The rest of its configuration, in words."""
        each = self.configuration
        if not each.is_known:
            return "not recorded"
        parts = [each.path, each.build, f"on {each.executor}", *(f"--var {var}" for var in each.variables)]
        return ", ".join(filter(None, parts))


def trends(runs: Sequence[Summary], names: Sequence[str]) -> Trends:
    """Of these jobs, in runs that are given oldest first."""
    analysis = Analysis(runs)
    results, times = [], []
    positions: dict[int, list[int]] = {}  # runs with the same jobs share one table of them
    metrics: dict[str, dict[str, dict[int, float]]] = {name: {} for name in names}
    for number, run in enumerate(runs):
        if id(run.jobs) not in positions:
            positions[id(run.jobs)] = [run.jobs.get(name, -1) for name in names]
        results.append(map((run.results + ABSENT).__getitem__, positions[id(run.jobs)]))
        times.append(map([*run.milliseconds, -1].__getitem__, positions[id(run.jobs)]))
        in_run = list(run.jobs) if run.metrics else []
        for metric, values in run.metrics.items():
            for position, value in values.items():
                if (own := metrics.get(in_run[position])) is not None:
                    own.setdefault(metric, {})[number] = value
    records = []
    rows = zip(names, zip(*results, strict=True), zip(*times, strict=True), strict=True)
    for name, own_results, own_times in rows:
        letters = "".join(own_results)
        passes = _times(letters, own_times, PASSED)
        timed = passes or _times(letters, own_times, FAILED)
        latest = runs[len(letters.rstrip(ABSENT)) - 1]
        advice = time_advice(latest.limits[latest.jobs[name]], passes)
        seconds = median(timed) / 1000 if timed else None
        records.append(
            Record(name, letters, own_times, seconds, metrics[name], analysis.standing(name), advice)
        )
    return Trends(runs, records, analysis.node_findings())


def _times(letters: str, times: Sequence[int], wanted: str) -> list[int]:
    return [time for letter, time in zip(letters, times, strict=True) if letter == wanted and time >= 0]


def time_advice(limit: int, passes: Sequence[int]) -> str:
    """What is wrong with a `time` of so many seconds, given the passes' milliseconds, oldest first."""
    if not (limit and passes):
        return ""
    if (longest := max(passes[-BASELINE_PASSES:]) / 1000) >= _NEARLY * limit:
        return f"its `time` of {duration(limit)} is nearly reached: it has taken {duration(longest)}"
    longest = max(passes) / 1000
    if (
        len(passes) >= _ENOUGH_PASSES
        and limit >= _FAR_TOO_LONG * longest
        and limit - longest >= _WORTH_SAVING
    ):
        return f"its `time` of {duration(limit)} is far too long: it took at most {duration(longest)}"
    return ""


def accepted_level(trends: Trends, names: Collection[str], id: str, now: float) -> Summary:
    """An entry of history that makes the latest figures of these jobs their baseline, on the runs' branch."""
    records = [record for record in trends.records if record.name in names]
    metrics: dict[str, dict[int, float]] = {}
    for position, record in enumerate(records):
        for metric, by_run in record.metrics.items():
            metrics.setdefault(metric, {})[position] = by_run[max(by_run)]
    count, last = len(records), trends.runs[-1]
    jobs = {record.name: position for position, record in enumerate(records)}
    entry = Summary(
        id, last.configuration, now, "", jobs, PASSED * count, [-1] * count, [0] * count, [0] * count
    )
    return entry._replace(metrics=metrics, accepted=True, branch=last.branch)
