"""The live view on a terminal."""

import io
import re

import pytest
from rich.cells import cell_len

from executors.model import events as ev
from executors.model.states import Reason
from executors.report.display import open_display
from executors.report.live import View
from tests.report.builder import NASTY_NAME, harmless

COLOUR = re.compile(r"\x1b\[[\d;]*m")


class Terminal(io.StringIO):
    encoding = "utf-8"

    def isatty(self):
        return True

    def screen(self):
        """The lines left once all that was erased is gone."""
        first, *rest = re.split(r"\r\x1b\[(\d+)A\x1b\[J", COLOUR.sub("", self.getvalue()))
        lines = first.splitlines()
        for erased, text in zip(rest[::2], rest[1::2], strict=True):
            lines = lines[: -int(erased)] + text.splitlines()
        return lines


def show(build, **environ):
    terminal = Terminal()
    display = open_display(build.run, terminal, {"TERM": "xterm", **environ})
    build.listener = display.on_event
    build.job("done")
    jobs = build.add("build[gcc]", "[/tmp/x]", "later")
    build.submit(*jobs[:2])
    build.start(jobs[0])
    build.emit(ev.Waiting, [2], "Priority")
    build.emit(ev.Waiting, [3], "max_jobs is reached")
    for _ in range(3):
        build.now += 10
        display.tick(build.now)
    return terminal, display


def test_the_view_shows_progress_and_the_reason_for_each_wait(build):
    terminal, _ = show(build)
    assert terminal.screen()[1:] == [
        "━" * 12 + "─" * 38 + " 1/4  1m35s",
        "1 passed, 1 running, 1 pending, 1 waiting",
        "running  build[gcc]     30s  n1",
        "pending  [/tmp/x]       30s  debug: Priority",
        "1 waiting: max_jobs is reached",
    ]


def test_trouble_stays_on_the_screen_and_the_view_does_not(build):
    terminal, display = show(build)
    job = build.run.jobs[1]
    build.judge(job, Reason.EXIT_CODE, "exit code 3", 3)
    build.finish(job)
    display.tick(build.now)
    build.end()
    display.close()
    _, failure, blank, headings, *_ = terminal.screen()
    assert "failed    build[gcc]: exit code 3" in failure
    assert (blank, headings.split()[0]) == ("", "STATE")


def test_nothing_is_written_while_nothing_changes(build):
    terminal, display = show(build)
    before = terminal.getvalue()
    display.tick(build.now + 0.2)
    assert terminal.getvalue() == before


@pytest.mark.parametrize(("environ", "coloured"), [({}, True), ({"NO_COLOR": "1"}, False)])
def test_no_color(build, environ, coloured):
    terminal, display = show(build, **environ)
    display.close()
    assert bool(COLOUR.search(terminal.getvalue())) == coloured


@pytest.mark.parametrize("environ", [{"TERM": "dumb"}, {"CI": "true"}])
def test_some_terminals_get_plain_lines(build, environ):
    terminal, _ = show(build, **environ)
    assert all(map(harmless, terminal.getvalue().split("\n")))


@pytest.mark.parametrize("encoding", ["utf-8", "ascii"])
@pytest.mark.parametrize(("width", "height"), [(1, 2), (19, 6), (39, 12), (200, 60)])
def test_a_frame_fits_its_window(build, width, height, encoding):
    jobs = build.add(NASTY_NAME, "日本語" * 50, *map(str, range(500)))
    build.submit(*jobs)
    build.emit(ev.Waiting, range(len(jobs)), NASTY_NAME)
    lines = View(build.run, encoding, False, {}).frame(build.now, width, height)
    assert 0 < len(lines) < min(height, 20)
    assert all(cell_len(line.encode(encoding).decode()) <= width and line.isprintable() for line in lines)
