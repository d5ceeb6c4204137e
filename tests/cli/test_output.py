"""What becomes of a command whose output cannot be written, or is not read."""

import json
import os
import re
import signal
import subprocess

import pytest

from executors.report import outlet
from executors.report.outlet import Background, Outlet
from executors.testing.project import RUNJOBS, eventually

LOUD = {"loud": {"run": "seq 300000"}, "next": {"run": "touch done", "needs": "loud"}}


def start(project, *words, stdout=subprocess.PIPE):
    return subprocess.Popen(
        [*RUNJOBS, *words], cwd=project.folder, env=project.env, stdout=stdout, stderr=subprocess.STDOUT
    )


def test_a_command_whose_stdout_is_on_a_full_disk_says_so_in_its_exit_code(project):
    project.jobs({"a": {"run": "true"}})
    with open("/dev/full", "w") as full:
        assert start(project, "jobs.yaml", stdout=full).wait() == 3
        for words in (
            "schema",
            "status",
            "why",
            "jobs.yaml --dry-run",
            "completion bash",
            "--help",
            "run -h",
        ):
            assert start(project, *words.split(), stdout=full).wait() == 3, words


@pytest.mark.parametrize("lost", ["--junit /dev/full", "--junit - >/dev/full", ">/dev/full"])
def test_what_is_printed_and_reported_is_the_real_exit_code(project, lost):
    project.jobs({"a": {"run": "true"}})
    line = f'"$@" jobs.yaml --json report.json --html report.html {lost}'
    done = subprocess.run(
        ["sh", "-c", line, "-", *RUNJOBS], cwd=project.folder, env=project.env, capture_output=True, text=True
    )
    assert done.returncode == 3
    assert json.loads((project.folder / "report.json").read_text())["run"]["exit_code"] == 3
    assert "exit code 3" in (project.folder / "report.html").read_text()
    if "--junit" in lost:
        assert "Exit code 3: a report could not be written." in done.stdout + done.stderr


def test_resume_of_a_finished_run_prints_its_real_exit_code(project):
    project.jobs({"a": {"run": "true"}})
    project.run()
    done = project.command("resume", "--json", "-", "--html", "/dev/full", code=3)
    assert json.loads(done.stdout)["run"]["exit_code"] == 3
    assert "Exit code 3: a report" in project.command("resume", "--junit", "/dev/full", code=3).stdout


def test_jobs_go_on_while_nobody_reads_and_no_followed_line_is_lost(project):
    project.jobs(LOUD)
    with start(project, "jobs.yaml", "--follow") as runner:
        eventually((project.folder / "done").exists, "the next job runs")
        lines = runner.stdout.read().splitlines()
    assert (runner.returncode, sum(line.startswith(b"[loud] ") for line in lines)) == (0, 300_000)


@pytest.mark.parametrize(("last", "code"), [("touch done; sleep 600", 143), ("touch done", 0)])
def test_a_signal_ends_a_runner_that_nobody_reads(project, last, code):
    project.jobs(LOUD | {"next": {"run": last, "needs": "loud"}})
    with start(project, "jobs.yaml", "--follow", "--json", "report.json") as runner:
        eventually((project.folder / "done").exists, "the next job runs")
        eventually(lambda: code or "run_ended" in project.journal().read_text(), "the run ends")
        runner.send_signal(signal.SIGTERM)
        assert runner.wait(60) == code
    assert project.report()["next"]["state"] == ("cancelled" if code else "passed")


def test_lines_that_nobody_reads_are_dropped_and_counted(monkeypatch):
    monkeypatch.setattr(outlet, "MOST_BACKLOG", 200_000)
    reading, writing = os.pipe()
    with open(reading) as reader, open(writing, "w") as stream, Background.writing() as background:
        ours = Outlet(stream)
        for _ in range(1000):
            ours.lines(["x" * 999])
        assert background.backlog <= 201_000
        background.may_drop = False
        ours.lines(["end"])
        said = "".join(iter(reader.readline, "end\n"))
    left_out = sum(map(int, re.findall(r"(?m)^runjobs: (\d+) lines? w\w+ left out", said)))
    assert 0 < left_out == 1000 - said.count("x" * 999)
