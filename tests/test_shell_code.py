"""Rules that hold for all the shell code that we ship, whichever file it is in."""

import os
import re
import subprocess
from pathlib import Path

import pytest

import executors
from executors.testing.project import RUNJOBS
from tests.scenarios.test_job_output import WAYS, Job

PACKAGE = Path(executors.__file__).parent
SHELL_FILES = [
    path
    for path in sorted([*PACKAGE.rglob("*"), *PACKAGE.with_name("_runjobs").rglob("*")])
    if path.is_file() and (path.suffix == ".sh" or re.match(rb"#!.*sh\b", path.read_bytes()[:40]))
]


def test_lint_checks_each_file():
    make = ["make", "--silent", "--no-print-directory", "shell-files"]
    listed = subprocess.check_output(make, cwd=PACKAGE.parent, text=True).split()
    assert PACKAGE / "jobscript/wrapper.sh" in SHELL_FILES
    assert sorted(PACKAGE.parent / name for name in listed) == SHELL_FILES


def test_no_file_is_exempt_from_shellcheck():
    """A directive before a file's first command holds for the whole file."""
    heads = {path.name: re.match(r"(#.*\n|\n)*", path.read_text())[0] for path in SHELL_FILES}
    assert [name for name, head in heads.items() if "disable=" in head] == []
    assert "disable" not in (PACKAGE.parent / ".shellcheckrc").read_text()


def users_variables():
    """Gives a value to each name that some function of ours makes local."""
    lines = re.findall(r"(?m)^ *local (.*)", "".join(path.read_text() for path in SHELL_FILES))
    names = set(re.findall(r"(?<!\S)(?!rj_)[a-z_]+(?=[= ])", " ".join(lines) + " "))
    assert {"pid", "line", "tasks"} <= names
    return dict.fromkeys(names, "the user's")


@pytest.mark.parametrize("way", WAYS)
def test_no_local_of_ours_changes_a_variable_of_the_user(tmp_path, monkeypatch, way):
    for name, value in (variables := users_variables()).items():
        monkeypatch.setenv(name, value)
    job = Job(tmp_path, way)
    assert job.run("env") == 0
    assert {f"{name}={value}" for name, value in variables.items()} <= set(
        job.log("out").decode().splitlines()
    )


def test_a_host_without_bash_is_told_so(tmp_path):
    (tmp_path / "jobs.yaml").write_text("jobs:\n  a: {run: 'true', shell: /bin/sh}\n")
    argv, env = [*RUNJOBS, "jobs.yaml"], os.environ | {"PATH": str(tmp_path)}
    done = subprocess.run(argv, cwd=tmp_path, env=env, capture_output=True, text=True)
    assert done.returncode == 3
    assert "has no bash" in done.stdout + done.stderr
