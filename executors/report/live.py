"""Draws the terminal's live view: progress, counts, the load on allocations, and the jobs under way."""

import io
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from heapq import nsmallest
from itertools import accumulate
from typing import Literal

from executors.journal.replay import JobState, Run
from executors.model.states import LIVE, State
from executors.model.words import duration
from executors.report import facts
from executors.report.text import printable, shorten

_MOST_JOBS, _MOST_NODES, _MOST_WAITS = 12, 6, 3
_SAMPLES = 30  # of the nodes' load, one for each second
_STYLES = {
    State.PASSED: "green",
    State.FAILED: "red",
    State.DEAD: "magenta",
    State.CANCELLED: "yellow",
    State.SKIPPED: "yellow",
    State.RUNNING: "cyan",
    State.PENDING: "blue",
    State.WAITING: "dim",
}

_Line = list[tuple[str, str]]  # pieces of text, each with its style
Load = dict[int, Counter[tuple[str, str]]]  # the CPUs in use: by second, and then by token and node


class View:
    def __init__(self, run: Run, encoding: str, colour: bool, load: Load) -> None:
        """Each frame adds its sample to `load`, which the caller keeps between frames."""
        self._run, self._encoding, self._load = run, encoding, load
        self._colours: Literal["standard"] | None = "standard" if colour else None

    def frame(self, now: float, width: int, height: int) -> list[str]:
        """The lines never wrap and fit the window, or they could not be erased."""
        from rich.console import Console  # It is slow to import, and only a terminal needs it.
        from rich.text import Text

        run = self._run
        live = [job for job in run.jobs if job.state in LIVE]
        active = [job for job in live if job.state is not State.WAITING]
        self._sample(active, now)
        nodes = list(self._nodes(min(_MOST_NODES, height // 4)))
        cases = [[(tally, "")]] if (tally := facts.case_counts(run)) else []
        listed = nsmallest(
            min(_MOST_JOBS, height - len(cases) - len(nodes) - _MOST_WAITS - 5), active, key=_seniority
        )
        counts = [(f"{count} {state}", _STYLES[state]) for state, count in facts.present(run)]
        counts = [piece for each in counts for piece in ((", ", ""), each)][1:]

        lines = [self._progress(now, width), counts, *cases, *nodes, *self._jobs(listed, now, width)]
        if more := len(active) - len(listed):
            lines.append([(f"and {more} more", "dim")])
        waits = facts.waits(job for job in live if job.detail and job not in listed)
        lines += ([(self._shown(wait), "dim")] for wait in waits[:_MOST_WAITS])

        file = io.StringIO()
        console = Console(file=file, width=width, height=height, color_system=self._colours, no_color=False)
        texts = (Text.assemble(*line) for line in lines[: max(height - 1, 1)])
        console.print(*texts, sep="\n", no_wrap=True, overflow="crop")
        return file.getvalue().splitlines()

    def _shown(self, text: str) -> str:
        return printable(text).encode(self._encoding, "backslashreplace").decode(self._encoding)

    def _progress(self, now: float, width: int) -> _Line:
        run, total = self._run, self._run.counts.total()
        label = f"{total - run.live}/{total}  {duration(int(now - run.started))}"
        full, empty = "━─" if self._shown("━") == "━" else "=-"
        length = max(min(width - 24, 50), 0)
        ended = [state for state in _STYLES if state not in LIVE]
        done = accumulate((run.counts[state] for state in ended), initial=0)
        edges = [length * each // max(total, 1) for each in done]
        bar = [(full * (edges[at + 1] - edges[at]), _STYLES[state]) for at, state in enumerate(ended)]
        return [*bar, (empty * (length - edges[-1]), "dim"), (f" {label}" if length else label, "bold")]

    def _jobs(self, jobs: Sequence[JobState], now: float, width: int) -> Iterator[_Line]:
        from rich.cells import cell_len, set_cell_size

        names = [shorten(self._shown(job.name), max(width // 2 - 8, 10)) for job in jobs]
        for job, name in zip(jobs, names, strict=True):
            label = set_cell_size(name, max(map(cell_len, names)))
            yield [(job.state, _STYLES[job.state]), (f"  {label}{self._shown(_doing(job, now))}", "")]

    def _sample(self, active: Sequence[JobState], now: float) -> None:
        self._load[int(now)] = cpus = Counter[tuple[str, str]]()
        if len(self._load) > _SAMPLES:
            del self._load[next(iter(self._load))]
        for attempt in (job.attempts[-1] for job in active if job.state is State.RUNNING):
            cpus.update({(attempt.token, share.node): share.cpus for share in attempt.shares})

    def _nodes(self, most: int) -> Iterator[_Line]:
        """Each node gets a row, or each allocation does if there are too many nodes."""
        held = [each for each in self._run.allocations.values() if each.nodes and each.released is None]
        rows = [(node.name, each, [node]) for each in held for node in each.nodes]
        if len(rows) > most:
            rows = [(f"{each.id}, {len(each.nodes)} nodes", each, list(each.nodes)) for each in held[:most]]
        levels = " ▁▂▃▄▅▆▇█" if self._shown("▁█") == "▁█" else " .:=#"
        for label, allocation, nodes in rows:
            total = sum(node.cpus for node in nodes)
            used = [sum(cpus[allocation.token, node.name] for node in nodes) for cpus in self._load.values()]
            strip = "".join(levels[math.ceil(min(each / total, 1) * (len(levels) - 1))] for each in used)
            is_dead = all(node.name in allocation.lost for node in nodes)
            state = "dead" if is_dead else f"{used[-1]}/{total} CPUs"
            label = self._shown(label).ljust(max(len(row[0]) for row in rows))
            yield [(f"{label} |", ""), (strip.rjust(_SAMPLES), "cyan"), (f"| {state}", "")]


def _seniority(job: JobState) -> tuple[int, float]:
    """Running jobs come before pending ones, and of each kind the oldest comes first."""
    return facts.URGENCY[job.state], (job.last.started or job.last.submitted) if job.last else math.inf


def _doing(job: JobState, now: float) -> str:
    if not job.in_flight:  # Its allocation is in the queue.
        return f"  {job.detail}"
    attempt = job.attempts[-1]
    ran = facts.ran(attempt, now)
    seconds = facts.waited(attempt, now) if ran is None else ran
    where = facts.some(attempt.nodes) or attempt.executor
    note = f"stopping: {attempt.stop.detail}" if attempt.stop else job.detail
    again = f" (attempt {len(job.attempts)})" if len(job.attempts) > 1 else ""
    return f"  {duration(int(seconds)):>6}  {where}{again}" + (f": {note}" if note else "")
