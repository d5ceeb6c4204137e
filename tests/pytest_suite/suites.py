"""Writes small suites, and asks pytest itself for their verdicts."""

import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

# A test that calls `ran()` leaves its node id, which `project.ran()` gives.
PRELUDE = """\
import os, signal, time, unittest, pytest
RANK = int(os.environ.get("PMI_RANK") or os.environ.get("SLURM_PROCID") or 0)
def ran():
    with open(os.environ["SHARED"] + "/ran", "a") as file:
        print(os.environ["PYTEST_CURRENT_TEST"].rpartition(" ")[0], file=file)
def crash():
    os.kill(os.getpid(), signal.SIGKILL)
"""
_ORACLE = """\
import json
verdicts = {}
def pytest_collectreport(report):
    if not report.passed:
        verdicts[report.nodeid] = report.outcome
def pytest_runtest_logreport(report):
    if (report.when == "call" or not report.passed) and verdicts.get(report.nodeid) != "failed":
        verdicts[report.nodeid] = report.outcome
def pytest_unconfigure():
    with open("verdicts.json", "w") as file:
        json.dump(verdicts, file)
"""


@pytest.fixture(autouse=True)
def suites_python(monkeypatch):
    """The suites use this Python, or the one in $PYTEST_SUITE_BIN, without plug-ins, which are slow."""
    folder = os.environ.get("PYTEST_SUITE_BIN") or str(Path(sys.executable).parent)
    monkeypatch.setenv("PATH", folder, prepend=":")
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")


def write(folder, files):
    for name, text in ({"pytest.ini": "[pytest]\n"} | files).items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        prelude = PRELUDE * path.name.startswith(("test_", "check_", "conftest"))
        path.write_text(prelude + textwrap.dedent(text), encoding="utf-8")


def under_pytest(project, *args):
    (project.shared / "oracle.py").write_text(_ORACLE)
    command = ["pytest", "-p", "oracle", "--continue-on-collection-errors", *args]
    env = project.env | {"PYTHONPATH": str(project.shared), "SHARED": str(project.shared)}
    subprocess.run(command, cwd=project.folder, env=env, capture_output=True)
    return json.loads((project.folder / "verdicts.json").read_text())


def run(project, *flags, args=(), code=0):
    project.said = project.command("pytest", "--json", "report.json", *flags, "--", *args, code=code).stdout
    print(project.said)
    return project.report()


def cases(jobs):
    found = [case for job in jobs.values() for case in job["cases"]]
    by_name = {case["name"]: case for case in found}
    assert len(by_name) == len(found)
    return by_name


def states(jobs):
    return {name: case["state"] for name, case in cases(jobs).items()}
