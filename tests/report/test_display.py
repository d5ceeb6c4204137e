"""The plain log, its CI markup, and streams that fail."""

import io
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from executors.model import events as ev
from executors.model.states import Reason
from executors.report.display import open_display
from tests.report.builder import NASTY, NASTY_NAME, harmless


class Watch:
    def __init__(self, build, stream=None, **environ):
        self.build = build
        self.stream = stream or io.StringIO()
        self.display = open_display(build.run, self.stream, environ)
        build.listener = self.display.on_event
        self._seen = 0

    def tick(self, after=0):
        """The new lines, less their clock."""
        self.build.now += after
        self.display.tick(self.build.now)
        lines = self.stream.getvalue().split("\n")[self._seen : -1]
        self._seen += len(lines)
        return [re.sub(r"^\d\d:\d\d:\d\d (\w+) +", r"\1 ", line) for line in lines]

    def close(self):
        self.build.end()
        self.display.close()
        return self.stream.getvalue().split("\n")[:-1]


@pytest.fixture
def watch(build):
    watch = Watch(build)
    watch.tick()
    return watch


def test_a_line_for_each_change_and_none_before_the_tick(build, watch):
    before = watch.stream.getvalue()
    [job] = build.add("a")
    build.attempt(job, Reason.NODE_FAIL, "n1 went down")
    build.emit(ev.Retrying, 0, 2, "retry 1 of 3")
    build.attempt(job, Reason.EXIT_CODE, "exit code 3", 3, nodes=("n2",))
    build.finish(job)
    assert watch.stream.getvalue() == before
    assert watch.tick() == [
        "added 1 job",
        "pending a: queued on debug as 41",
        "running a: on n1, waited 5s",
        "ended a: attempt 1 dead (node_fail): n1 went down",
        "retrying a: retry 1 of 3 (in 2s)",
        "pending a: queued on debug as 42",
        "running a: on n2, waited 5s, attempt 2",
        "failed a: exit code 3 (exit_code), ran 1m, 2 attempts",
    ]


def test_many_jobs_share_a_line(build, watch):
    jobs = build.add(*"abcdef")
    build.submit(*jobs)
    build.emit(ev.Waiting, range(6), "Priority")
    build.emit(ev.Stopping, range(6), Reason.USER, "SIGINT")
    for job in jobs:
        build.judge(job, Reason.USER, "SIGINT")
        build.finish(job)
    assert watch.tick()[1:] == [
        "pending 6 jobs (a, b, c, ...): queued on debug as 41_0, 41_1 and 4 more",
        "pending 6 jobs (a, b, c, ...): Priority",
        "stopping 6 jobs (a, b, c, ...): SIGINT",
        "cancelled 6 jobs (a, b, c, ...): SIGINT (user)",
    ]


def test_attempts_that_are_taken_back_or_judged_again(build, watch):
    [job] = build.add("a")
    build.emit(ev.Submitting, "rj-1", "debug", [0], [0])
    build.emit(ev.Returned, [0], "the queue is full")
    assert watch.tick()[1:] == ["waiting a: the queue is full"]
    build.attempt(job, Reason.EXIT_CODE)
    build.finish(job)
    watch.tick()
    build.emit(ev.Rejudged, 0, 0, "n1 went down")
    build.emit(ev.Reopened, 0)
    build.emit(ev.Resumed)
    assert watch.tick() == [
        "rejudged a: attempt 1 is attributed to its node: n1 went down",
        "reopened a",
        "resumed 1 waiting",
    ]


def test_the_heartbeat_gives_reasons_and_slows_down(build, watch):
    jobs = build.add(*"abc")
    build.submit(*jobs)
    build.emit(ev.Waiting, [1, 2], "Resources")
    build.start(jobs[0])
    watch.tick()
    assert watch.tick(29) == []
    assert watch.tick(1) == ["status 1 running, 2 pending after 30s; 2 pending: Resources; running: a"]
    assert [second for second in range(10, 1100, 10) if watch.tick(10)] == [60, 180, 420, 720, 1020]


def test_output_is_followed_by_whole_lines(build, watch):
    a, b = build.add("a", "b")
    watch.tick()
    output = watch.display.output
    output(a, "stdout", b"caf\xc3")
    output(a, "stderr", b"warn")
    output(b, "stdout", b"one\ntw")
    output(a, "stdout", b"\xa9\n")
    assert watch.tick() == ["[b] one", "[a] café"]
    output(a, "stdout", b"")
    assert watch.tick() == ["[a] warn"]
    assert "[b] tw" in watch.close()


def test_followed_output_is_not_hoarded(build, watch):
    [job] = build.add("a")
    for chunk in (b"line\n" * 10_000, b"x" * 2_000_000):
        before = watch.stream.tell()
        watch.display.output(job, "stdout", chunk)
        assert watch.stream.tell() - before > len(chunk)


def nasty_log(build, **environ):
    watch = Watch(build, **environ)
    build.mixed().nasty()
    watch.display.output(build.run.by_name[NASTY_NAME], "stdout", NASTY)
    return watch.close()


def test_a_plain_log_has_no_markup_and_closes_once(build):
    assert all(map(harmless, nasty_log(build)))
    watch = Watch(build)
    assert watch.close() == watch.close()


def test_github(build, tmp_path):
    page = tmp_path / "summary.md"
    page.write_text("earlier\n")
    lines = nasty_log(build, GITHUB_ACTIONS="true", GITHUB_STEP_SUMMARY=str(page))
    commands = [line for line in lines if not harmless(line)]
    kinds = [re.match(r"::(\w+)", line)[1] for line in commands]
    assert kinds == ["group", "endgroup"] * 4 + ["error"] * 3 + ["warning"] * 2
    ran = "the command that ran, line 1 of `run`: 1: true"
    assert f"::error title=broken::failed (exit_code): exit code 3 | {ran}" in commands
    assert any(line.startswith(r"::error title=%3A %3Aerror%3A%3Aa\n") for line in commands)
    assert all("%0A" not in line and harmless("-" + line) for line in commands)
    assert lines[-1].startswith("Site cost")

    earlier, block = page.read_text().strip().split("\n\n")
    assert earlier == "earlier"
    assert "<td>broken</td>" in block and "no such mesh" in block
    assert set(re.findall(r"<(\w+)", block)) == {
        "h3",
        "p",
        "table",
        "tr",
        "th",
        "td",
        "details",
        "summary",
        "pre",
    }


def test_a_step_summary_that_cannot_be_written(build, tmp_path):
    lines = Watch(build, GITHUB_ACTIONS="true", GITHUB_STEP_SUMMARY=str(tmp_path)).close()
    assert any(line.startswith("Cannot write the step summary") for line in lines)


def test_gitlab(build):
    marker = r"\x1b\[0Ksection_(start|end):\d+:runjobs_(\d)(?:\[collapsed=true\])?\r\x1b\[0K(.*)"
    found = [re.fullmatch(marker, line) for line in nasty_log(build, GITLAB_CI="true") if not harmless(line)]
    assert [each[1] + each[2] for each in found] == [
        f"{edge}{n}" for n in "1234" for edge in ("start", "end")
    ]
    assert all(harmless(each[3]) for each in found)


def test_a_closed_stream_is_reported_once(build, capsys):
    stream = io.StringIO()
    stream.close()
    display = Watch(build, stream, TERM="xterm").display
    display.tick(build.now)
    display.close()
    assert capsys.readouterr().err.count("cannot write the output") == 1


def test_characters_that_a_stream_cannot_hold_are_escaped(build, capsys):
    stream = io.TextIOWrapper(io.BytesIO(), encoding="ascii")
    display = Watch(build, stream).display
    build.job("café")
    display.tick(build.now)
    display.close()
    assert rb"passed  caf\xe9" in stream.buffer.getvalue()
    assert capsys.readouterr().err == ""


PROGRAM = """
import sys
from executors.report.display import open_display
from tests.report.builder import Builder
build = Builder("run")
display = open_display(build.run, sys.stdout, {})
display.tick(0)
display.close()
assert "rich" not in sys.modules
sys.exit(7)
"""


@pytest.mark.parametrize(("redirect", "warnings"), [("", 1), (">/dev/full", 1), ("2>&1", 0), (">&-", 0)])
def test_a_broken_stream_changes_nothing_at_exit(redirect, warnings):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb") as broken:
        done = subprocess.run(
            ["sh", "-c", f'exec "$0" -E -c "$1" {redirect}', sys.executable, PROGRAM],
            cwd=Path(__file__).parents[2],
            stdout=broken,
            stderr=subprocess.PIPE,
        )
    assert (done.returncode, len(done.stderr.splitlines())) == (7, warnings), done.stderr
