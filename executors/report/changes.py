"""Turns events into the lines of a log. Jobs that change in the same way share a line."""

import time
from collections.abc import Collection, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from executors.journal.replay import JobState, Run
from executors.model import enclosing
from executors.model import events as ev
from executors.model.states import STATE_OF, Reason, State
from executors.model.words import duration, plural
from executors.report import cases, facts
from executors.report.text import inert, shorten


class Change(NamedTuple):
    at: float
    label: str
    jobs: Collection[int]
    text: str


class Changes:
    """Collects changes, each described while the run still shows it, until they are drained."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._local = {spec.name for spec in run.spec.executors if spec.type == "local"}
        self._changes: dict[object, Change] = {}
        self._latest: tuple[str, str] | None = None  # what the last line says, if more jobs may join it
        self._alike: dict[int, None] = {}  # the jobs of that line, each once

    def add(self, event: ev.Event) -> None:
        jobs = self._run.jobs
        match event:
            case ev.Started(at, number):
                self._note(at, State.RUNNING, (number,), _start(jobs[number]))
            case ev.Judged(at, number, reason, detail) if reason:
                attempt = len(jobs[number].attempts)
                text = f"attempt {attempt} {facts.outcome(STATE_OF[reason], reason, detail)}"
                self._changes[number, attempt] = Change(at, "ended", (number,), text)
            case ev.Finished(at, number) if not jobs[number].is_replaced:
                self._finish(at, jobs[number])
            case ev.Queued(at, numbers, ids) if numbers:
                executor = jobs[numbers[0]].attempts[-1].executor
                if executor not in self._local and not jobs[numbers[0]].attempts[-1].shares:
                    known = facts.some(list(dict.fromkeys(ids)), 2)
                    self._note(at, State.PENDING, numbers, f"queued on {executor} as {known}")
            case ev.Waiting(at, numbers, why) | ev.Returned(at, numbers, why) if numbers and why:
                self._merge(at, jobs[numbers[0]].state, numbers, why)
            case ev.Stopping(at, numbers, _, detail) if numbers:
                self._merge(at, "stopping", numbers, detail)
            case ev.Retrying(at, number, delay, why):
                self._note(at, "retrying", (number,), f"{why} (in {duration(delay)})" if delay else why)
            case ev.Rejudged(at, number, attempt, detail, False, Reason.NODE_FAIL):
                text = f"attempt {attempt + 1} is attributed to its node: {detail}"
                self._note(at, "rejudged", (number,), text)
            case ev.Reopened(at, number):
                self._merge(at, "reopened", (number,), "")
            case ev.JobsAdded(at, added):
                self._note(at, "added", (), plural(len(added), "job"))
            case ev.Resumed(at):
                self._note(at, "resumed", (), facts.counts(self._run))
            case ev.AllocationStarted(at, token, _, nodes):
                allocation = self._run.allocations[token]
                names = facts.some([node.name for node in nodes], 4)
                name = facts.allocation_name(allocation.id, allocation.executor)
                text = f"{name}: {names}, after {duration(at - allocation.requested)}"
                self._note(at, "allocated", (), text)
            case ev.AllocationReleased(at, token, why) if (allocation := self._run.allocations[token]).id:
                if enclosing.is_one(allocation.executor):  # It is the user's, and goes on.
                    self._note(at, "note", (), f"Done with allocation {allocation.id}: {why}.")
                else:
                    name = facts.allocation_name(allocation.id, allocation.executor)
                    self._note(at, "released", (), f"allocation {name}: {why}")
            case ev.Notice(at, text):
                self._note(at, "note", (), text)

    def _note(self, at: float, label: str, jobs: Collection[int], text: str) -> None:
        self._changes[object()] = Change(at, label, jobs, text)
        self._latest = None

    def drain(self) -> Iterator[Change]:
        changes, self._changes = self._changes, {}
        self._latest = None
        return iter(changes.values())

    def line(self, change: Change) -> str:
        jobs = self._run.jobs
        names = ", ".join(shorten(jobs[number].name, 200) for number in islice(change.jobs, 3))
        if len(change.jobs) > 3:
            names = f"{len(change.jobs)} jobs ({names}, ...)"
        clock = time.strftime("%H:%M:%S", time.localtime(change.at))
        return inert(f"{clock} {change.label:<9} {': '.join(filter(None, (names, change.text)))}")

    def _finish(self, at: float, job: JobState) -> None:
        # The job's line says all that the line of its last attempt would.
        self._changes.pop((job.number, len(job.attempts)), None)
        text = f"{job.detail} ({job.reason})".lstrip() if job.reason else ""
        ran = facts.ran(job.last, at) if job.last else None
        if ran is None or job.state is State.CANCELLED:
            self._merge(at, job.state, (job.number,), text)
        else:
            tally = "" if State.FAILED in job.case_counts else cases.tally(job.case_counts)
            parts = (text, tally, f"ran {duration(ran)}", *facts.marks(self._run, job))
            self._note(at, job.state, (job.number,), ", ".join(filter(None, parts)))

    def _merge(self, at: float, label: str, jobs: Sequence[int], text: str) -> None:
        """Joins the line before, if it says the same of other jobs."""
        if self._latest != (label, text):
            self._alike = {}
            self._note(at, label, self._alike, text)
            self._latest = label, text
        self._alike.update(dict.fromkeys(jobs))


def _start(job: JobState) -> str:
    attempt = job.attempts[-1]
    parts = [f"on {facts.some(attempt.nodes) or attempt.executor}"]
    if (waited := facts.waited(attempt, 0)) >= 1:
        parts.append(f"waited {duration(waited)}")
    if len(job.attempts) > 1:
        parts.append(f"attempt {len(job.attempts)}")
    return ", ".join(parts)
