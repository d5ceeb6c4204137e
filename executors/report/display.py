"""Shows a run while it goes on, as lines for a log or as a live view on a terminal."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from time import time
from typing import TextIO

from executors.journal.replay import JobState, Run
from executors.model.events import Event
from executors.model.states import State
from executors.model.words import duration
from executors.report import ci, facts, summary
from executors.report.changes import Change, Changes
from executors.report.follow import Follower
from executors.report.outlet import Background, Outlet
from executors.report.text import inert, shorten

# The quiet before a heartbeat doubles, but stays under the 10 minutes after which some CI systems give up.
FIRST_HEARTBEAT = 30.0
SLOWEST_HEARTBEAT = 300.0
_MOST_HELD = 32_768  # bytes of jobs' output between writes
_JOBS_A_SECOND = 100_000  # A frame looks at every job, so a very large run gets fewer frames.

_IN_THE_VIEW = frozenset({"added", "waiting", "pending", "running", "passed"})
_COLOURS = {"passed": 32, "failed": 31, "dead": 35, "cancelled": 33, "skipped": 33, "retrying": 33}
_FIRST_WORD = re.compile(rf"([\d:]{{8}} )?({'|'.join(_COLOURS)}) ")


def open_display(
    run: Run, stream: TextIO, environ: Mapping[str, str], tail: int = summary.TAIL_LINES
) -> "Display":
    log = ci.Log(environ)
    with suppress(OSError, ValueError, AttributeError):  # The stream may be closed, or missing.
        watched = not (log.system or environ.get("CI"))
        if watched and stream.isatty() and environ.get("TERM", "dumb") != "dumb":
            return TerminalDisplay(run, stream, log, tail, colour=not environ.get("NO_COLOR"))
    return Display(run, stream, log, tail)


class Display:
    """Writes plain lines. Times are seconds since the epoch, as in events."""

    def __init__(self, run: Run, stream: TextIO, log: ci.Log, tail: int) -> None:
        self._tail = tail
        self._run = run
        self._log = log
        self._outlet = Outlet(stream)
        self._changes = Changes(run)
        self._follower = Follower()
        title = inert(f"Run {run.spec.name}, in {summary.nearby(run.folder)}")
        self._lines = [log.begin(title, time(), closed=False)]
        self._held = 0
        self._last_line_at: float | None = None
        self._quiet_limit = FIRST_HEARTBEAT
        self._closed = False

    def joined(self, now: float) -> None:
        """Says how a run stands that is already under way."""
        if self._run.ended is None:
            self._lines.append(self._heartbeat(now))

    def on_event(self, event: Event) -> None:
        """Call this once the event is applied to the run. It writes nothing."""
        self._changes.add(event)

    def output(self, job: JobState, stream_name: str, data: bytes) -> None:
        """Shows a chunk of a job's output. An empty one says that the attempt has ended."""
        self._collect()
        self._lines += self._follower.feed(job, stream_name, data)
        self._held += len(data)
        if self._held > _MOST_HELD:
            self._held = 0
            self._flush()

    def tick(self, now: float) -> None:
        self._collect()
        if self._lines or self._last_line_at is None:
            self._last_line_at, self._quiet_limit = now, FIRST_HEARTBEAT
        elif now - self._last_line_at >= self._quiet_limit:
            self._last_line_at, self._quiet_limit = now, min(self._quiet_limit * 2, SLOWEST_HEARTBEAT)
            self._lines.append(self._heartbeat(now))
        self._flush()

    def close(self) -> None:
        """Prints the closing summary."""
        if not self._closed:
            self._closed = True
            self._collect()
            self._lines += self._follower.finish()
            self._lines += self._closing(self._run.ended or time())
            self._flush()

    def _collect(self) -> None:
        self._lines += map(self._changes.line, filter(self._worth_a_line, self._changes.drain()))

    def _worth_a_line(self, change: Change) -> bool:
        return True

    def _flush(self) -> None:
        self._outlet.lines(self._lines)
        self._lines = []

    def _heartbeat(self, now: float) -> str:
        run = self._run
        parts = [f"{facts.counts(run) or 'no jobs'} after {duration(now - run.started)}"]
        parts += filter(None, [facts.case_counts(run)])
        parts += (shorten(wait, 200) for wait in facts.waits(run.jobs)[:3])
        if running := [shorten(job.name, 60) for job in run.jobs if job.state is State.RUNNING]:
            parts.append(f"running: {facts.some(running)}")
        return self._changes.line(Change(now, "status", (), "; ".join(parts)))

    def _closing(self, now: float) -> Iterator[str]:
        run, log = self._run, self._log
        yield from (*log.end(now), "", *summary.table(run, now))
        for title, lines in summary.excerpts(run, self._tail):
            yield ""
            yield from (log.begin(title, now, closed=True), *lines, *log.end(now)) if lines else (title,)
        yield from (*log.conclude(run, now), "", *summary.totals(run, now))


class TerminalDisplay(Display):
    """Draws a live view again and again, under a line for whatever went wrong."""

    def __init__(self, run: Run, stream: TextIO, log: ci.Log, tail: int, *, colour: bool) -> None:
        super().__init__(run, stream, log, tail)
        self._stream = stream
        self._colour = colour
        self._framed_at: float | None = None
        self._drawn: list[str] = []
        self._load: dict[int, Counter[tuple[str, str]]] = {}

    def tick(self, now: float) -> None:
        self._collect()
        if Background.current and Background.current.backlog and not self._lines:
            return  # The terminal is stopped, as by Ctrl-S, and needs no more frames.
        frame = [] if self._closed else self._drawn
        if self._framed_at is None:  # A run that is over in a blink should not wait for rich to be imported.
            self._framed_at = now
        elif abs(now - self._framed_at) >= len(self._run.jobs) / _JOBS_A_SECOND and not self._closed:
            frame, self._framed_at = self._frame(now), now
        if self._lines or frame != self._drawn:
            self._draw(frame)

    def _worth_a_line(self, change: Change) -> bool:
        return change.label not in _IN_THE_VIEW

    def _flush(self) -> None:
        self._draw([] if self._closed else self._drawn)

    def _frame(self, now: float) -> list[str]:
        from executors.report.live import View

        columns, rows = 0, 0
        with suppress(OSError, ValueError):
            columns, rows = os.get_terminal_size(self._stream.fileno())
        # Terminals differ in what a character in the last column does.
        view = View(self._run, self._stream.encoding, self._colour, self._load)
        return view.frame(now, (columns or 80) - 1, rows or 24)

    def _draw(self, frame: list[str]) -> None:
        """One write keeps it from flickering. The cursor is never hidden, as a kill would leave it so."""
        erase = f"\r\x1b[{len(self._drawn)}A\x1b[J" if self._drawn else ""
        lines = map(_painted, self._lines) if self._colour else self._lines
        self._outlet.write(erase + "".join(f"{line}\n" for line in (*lines, *frame)))
        self._lines, self._drawn = [], frame


def _painted(line: str) -> str:
    if found := _FIRST_WORD.match(line):
        return f"{found[1] or ''}\x1b[{_COLOURS[found[2]]}m{found[2]}\x1b[0m{line[found.end(2) :]}"
    return line
