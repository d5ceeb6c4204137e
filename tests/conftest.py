import os
import shutil
import signal
import tempfile
from pathlib import Path

import pytest

import executors.testing  # noqa: F401  (before its modules, so that their asserts are rewritten)
from executors.testing.project import Project
from tests import clusters
from tests.testbed.cluster import Slurm

# The quick tests come last, so that the workers finish together.
SLOWEST_FIRST = {
    folder: rank
    for rank, folder in enumerate(
        ["scenarios", "tests", "transport", "simulation", "standins", "ctest", "cli"]
    )
}
ON_STAND_INS = ("test_standin_faults.py", "test_allocations_elsewhere.py", "test_outsider.py")


def pytest_configure(config):
    config.addinivalue_line("markers", "slurm: runs on a real Slurm, and so on each release that CI has")
    config.addinivalue_line(
        "markers", "any_slurm: tests something else through Slurm, so one release will do"
    )
    config.addinivalue_line("markers", "stand_in: is run by `make test-stand-ins`, and not by `make test`")
    config.addinivalue_line("markers", "hosts: is run by `make test-hosts`, and not by `make test`")
    data = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)  # No run is to write in the user's home.
    os.environ["XDG_DATA_HOME"] = data.name
    config.add_cleanup(data.cleanup)
    # Under `nohup` or `&`, what the tests start would ignore these too. A handler is not inherited.
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT):
        if signal.getsignal(number) is signal.SIG_IGN:
            signal.signal(number, lambda *_: None)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: SLOWEST_FIRST.get(item.path.parent.name, len(SLOWEST_FIRST)))
    for item in items:
        if item.path.parent.name == "standins" or item.path.name in ON_STAND_INS:
            item.add_marker("stand_in")
        if item.path.parent.name == "hosts":
            item.add_marker("hosts")
        if (
            isinstance(item, pytest.Function)
            and _uses_slurm(item)
            and not item.get_closest_marker("any_slurm")
        ):
            item.add_marker("slurm")


def _uses_slurm(item):
    """Whether the test or a fixture of its starts a cluster, or may ask for one through a parameter."""
    fixtures = [each[-1].func for each in item._fixtureinfo.name2fixturedefs.values()]
    functions = [item.function, *fixtures]
    if any("Slurm" in function.__code__.co_names for function in functions):
        return True
    parameters = item.callspec.params.values() if hasattr(item, "callspec") else ()
    by_name = any("getfixturevalue" in function.__code__.co_names for function in functions)
    return by_name and (not parameters or any("slurm" in str(value) for value in parameters))


@pytest.fixture(scope="session")
def slurm():
    with Slurm() as cluster:
        yield cluster


@pytest.fixture(scope="session")
def slurm_with_accounting():
    with Slurm("--accounting") as cluster:
        yield cluster


@pytest.fixture
def cluster(tmp_path):
    """What `project` runs on. A module or a class may put another in its place."""
    return clusters.local(tmp_path)


@pytest.fixture
def project(cluster, tmp_path):
    with Project(tmp_path / "project", cluster) as project:
        yield project
        project.await_empty_queue()


@pytest.fixture
def ssh_config(tmp_path_factory, monkeypatch):
    """What both SSH clients read in place of the user's config. `ssh` ignores $HOME, so it is wrapped."""
    home = tmp_path_factory.mktemp("user")
    config = home / ".ssh" / "config"
    config.parent.mkdir()
    config.touch()
    (home / "ssh").write_text(f'#!/bin/sh\nexec {shutil.which("ssh")} -F {config} "$@"\n')
    (home / "ssh").chmod(0o755)
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("PATH", f"{home}:{os.environ['PATH']}")
    monkeypatch.delenv("SSH_AUTH_SOCK", raising=False)
    return config


def pytest_terminal_summary(terminalreporter):
    if skipped := terminalreporter.stats.get("skipped"):
        causes = sorted({report.longrepr[2].removeprefix("Skipped: ") for report in skipped})
        terminalreporter.section(f"{len(skipped)} TESTS WERE NOT RUN", "!", red=True, bold=True)
        for cause in causes:
            terminalreporter.line(f"  {cause}", red=True)


@pytest.fixture
def public():
    """A folder that anyone may enter, which pytest's own are not."""
    before = os.umask(0o022)
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        os.chmod(folder, 0o755)
        yield Path(folder)
    os.umask(before)
