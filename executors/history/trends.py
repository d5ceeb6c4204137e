"""Gathers each job's record over a suite's runs, for `runjobs history`. This is pure."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from executors.history.expectations import BASELINE_PASSES, median
from executors.history.labels import Analysis, Standing
from executors.history.summary import FAILED, PASSED, Row, Summary
from executors.model.configuration import Configuration
from executors.model.past import NodeFinding
from executors.model.words import duration

ABSENT = " "  # in place of a result's letter, for a run that did not have the job

Metrics = dict[str, dict[int, float]]  # by name, and then by run

_NEARLY = 0.8  # of its `time`
_FAR_TOO_LONG, _WORTH_SAVING, _ENOUGH_PASSES = 10, 600, 5  # a factor, and seconds


class Record(NamedTuple):
    """The sequences have an entry for each run, the oldest first."""

    name: str
    results: str
    milliseconds: Sequence[int]
    median_seconds: float | None
    metrics: Metrics
    standing: Standing
    time_advice: str

    @property
    def latest_metrics(self) -> dict[str, float]:
        return {metric: by_run[max(by_run)] for metric, by_run in self.metrics.items()}

    @property
    def runs(self) -> int:
        return len(self.results) - self.results.count(ABSENT)


class Trends(NamedTuple):
    runs: Sequence[Summary]
    records: list[Record]
    nodes: list[NodeFinding]
    kind: str = "job"  # what its records are of; or `case`

    @property
    def configuration(self) -> Configuration:
        return self.runs[-1].configuration

    @property
    def title(self) -> str:
        each = self.configuration
        return f"{each.name} at {each.site}" if each.site else each.name

    @property
    def setting(self) -> str:
        """This is the rest of its configuration, in words."""
        each = self.configuration
        if not each.is_known:
            return "not recorded"
        site = each.site_file and f"--site {each.site_file}"
        parts = [
            each.path,
            each.build,
            f"on {each.executor}",
            site,
            *(f"--var {var}" for var in each.variables),
        ]
        return ", ".join(filter(None, parts))


def trends(runs: Sequence[Summary], names: Sequence[str], accepted: Sequence[Summary] = ()) -> Trends:
    """Gives the records of these jobs. The oldest of `runs` comes first."""
    analysis = Analysis(runs, accepted)
    metrics: dict[str, Metrics] = {}
    for number, run in enumerate(runs):
        jobs = list(run.jobs)
        for metric, values in run.metrics.items():
            for position, value in values.items():
                metrics.setdefault(jobs[position], {}).setdefault(metric, {})[number] = value
    # Runs with the same jobs share one table of them. A job that a run lacks gets the position -1.
    tables = {id(run.jobs): run.jobs for run in runs}
    positions = {key: [jobs.get(name, -1) for name in names] for key, jobs in tables.items()}
    results = (map((run.results + ABSENT).__getitem__, positions[id(run.jobs)]) for run in runs)
    times = (map([*run.milliseconds, -1].__getitem__, positions[id(run.jobs)]) for run in runs)
    rows = zip(names, map("".join, zip(*results, strict=True)), zip(*times, strict=True), strict=True)
    records = [_record(runs, *row, metrics.get(row[0], {}), analysis.standing(row[0])) for row in rows]
    return Trends(runs, records, analysis.node_findings())


def _record(
    runs: Sequence[Summary],
    name: str,
    letters: str,
    times: Sequence[int],
    metrics: Metrics,
    standing: Standing,
) -> Record:
    passes = _times(letters, times, PASSED)
    timed = passes or _times(letters, times, FAILED)
    latest = runs[len(letters.rstrip(ABSENT)) - 1]
    advice = time_advice(latest.limits[latest.jobs[name]], passes)
    return Record(name, letters, times, median(timed) / 1000 if timed else None, metrics, standing, advice)


def _times(letters: str, times: Sequence[int], wanted: str) -> list[int]:
    return [time for letter, time in zip(letters, times, strict=True) if letter == wanted and time >= 0]


def time_advice(limit: int, passes: Sequence[int]) -> str:
    """Says what is wrong with a `time` of so many seconds, given the passes' milliseconds, oldest first."""
    if not (limit and passes):
        return ""
    if (longest := max(passes[-BASELINE_PASSES:]) / 1000) >= _NEARLY * limit:
        return f"its `time` of {duration(limit)} is nearly reached: it has taken {duration(longest)}"
    longest = max(passes) / 1000
    if len(passes) >= _ENOUGH_PASSES and limit >= max(_FAR_TOO_LONG * longest, longest + _WORTH_SAVING):
        return f"its `time` of {duration(limit)} is far too long: it took at most {duration(longest)}"
    return ""


def accepted_level(trends: Trends, names: Collection[str], id: str, now: float) -> Summary:
    """Gives an entry that makes the latest figures of these jobs their baseline, on the runs' branch."""
    entry = Summary(id, trends.configuration, now, accepted=True, branch=trends.runs[-1].branch)
    chosen = (each for each in trends.records if each.name in names)
    return entry.with_rows([Row(each.name, PASSED, metrics=each.latest_metrics) for each in chosen])
