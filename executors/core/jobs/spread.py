"""Holds each cell's figures to the median of its peers', once all of them have theirs."""

from statistics import median

from executors.core.verdicts.metrics import gap_beyond
from executors.journal.replay import JobState
from executors.model.numbers import figure


class Peers:
    """The cells that a metric's `spread` compares with each other."""

    def __init__(self) -> None:
        self.cells: list[JobState] = []
        self.awaited: set[int] = set()  # the cells that may yet give a figure
        self.held: dict[int, JobState] = {}  # those that have passed so far
        self._medians: dict[str, float] = {}

    def figures_changed(self) -> None:
        self._medians = {}

    def too_far(self, job: JobState) -> str:
        """Says which of a cell's figures are further from the median than is allowed."""
        wrong = []
        for metric in job.plan.metrics:
            if metric.spread is None or (value := job.metrics.get(metric.name)) is None:
                continue
            middle = self._median(metric.name)
            if gap := gap_beyond(metric.spread, value, middle):
                wrong.append(
                    f"{metric.name} is {figure(value)}, {gap} the median of {figure(middle)}, "
                    f"and `spread` allows {figure(metric.spread)}%"
                )
        return "; ".join(wrong)

    def _median(self, name: str) -> float:
        if name not in self._medians:
            self._medians[name] = median(each.metrics[name] for each in self.cells if name in each.metrics)
        return self._medians[name]
