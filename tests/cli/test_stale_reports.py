"""No command leaves an earlier report under a name that it was given, and none harms another file."""

import os

import pytest

from executors import ConfigError, Job, run
from executors.cli import main
from executors.report import stale
from executors.testing.project import HOLD

OLD = '{"format": 1, "run": {"exit_code": 0}}'


@pytest.fixture
def old(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (path := tmp_path / "old").write_text(OLD)
    path.chmod(0o644)
    return path


def exit_code(line):
    try:
        return main(line.split())
    except SystemExit as error:
        return error.code


@pytest.mark.parametrize(
    "line",
    [
        "missing.yaml --json old",
        "run --tail many --html=old missing.yaml",
        "missing.yaml --no-such-flag --junit old",
        "rerum --json old",
        "exec --json old --time soon -- true",
        "ctest . --json old -- --no-such-flag",
        *(f"{command} --json old" for command in ("resume", "rerun", "report", "status")),
        "history --json old --last never",
    ],
)
def test_a_refused_command_leaves_no_earlier_report(old, line):
    assert exit_code(line) == 2
    assert not old.exists()


@pytest.mark.parametrize(
    "line",
    [
        "run --json old --help",
        "missing.yaml --json old --dry-run",
        "exec --time soon tool --json old",
        "exec --no-such-flag -- tool --json old",
    ],
)
def test_a_report_that_would_not_have_been_written_is_kept(old, line):
    exit_code(line)
    assert old.read_text() == OLD


@pytest.mark.parametrize("line", ["--json old", "--json old report.json", "old --json old"])
def test_a_job_file_that_is_named_by_mistake_is_kept(old, line):
    old.write_text(text := '{"jobs": {"a": {"run": "true"}}}')
    assert exit_code(line) == 2
    assert old.read_text() == text


def test_the_library_clears_it_too(old):
    with pytest.raises(ConfigError):
        run(Job("a", run="true"), json=old, retries="many")
    assert not old.exists()


def test_whatever_was_there_is_gone_while_the_jobs_run(project):
    (report := project.folder / "report.json").write_text("all green")
    project.jobs({"a": {"run": HOLD}})
    runner = project.start()
    project.await_runs(1)
    assert not (report.exists() and report.read_text())
    project.release()
    project.finish(runner)


def test_links_modes_and_pipes_stay_as_they_are(old):
    os.symlink(old, "link")
    os.mkfifo("pipe")
    stale.clear("link")
    stale.clear("pipe", only_a_report=True)
    assert os.path.islink("link") and os.path.exists("pipe") and old.read_text() == ""
    old.chmod(0o600)
    stale.clear("old")
    assert old.stat().st_mode & 0o777 == 0o600
