"""Declares the options, the marker and the fixtures. Every pytest session loads this module.

It has to work in any release of pytest. The rest is loaded only for a suite that uses runjobs.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from executors.pytest_plugin.harness import Harness
    from executors.pytest_plugin.hooks import Hooks
    from executors.runner.results import Result

_HOOKS = "runjobs-in-use"
_OPTIONS = {
    "--runjobs-site": ("SITE", "a site's name or file"),
    "--runjobs-executor": ("NAME", "send every job to this executor"),
    "--runjobs-allocation": ("SIZE", "run every job in one allocation: nodes=4,time=1h, or current"),
}


def pytest_addoption(parser: pytest.Parser) -> None:
    for option, (metavar, text) in _OPTIONS.items():
        parser.getgroup("runjobs").addoption(option, metavar=metavar, help=text)
    parser.getgroup("runjobs").addoption(
        "--runjobs-name", metavar="NAME", help="in history, takes the place of the project's path"
    )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers", "runjobs(run=..., **keys): run this job, and the test once it has passed"
    )


@pytest.fixture(scope="session")
def runjobs(pytestconfig: pytest.Config) -> Harness:
    """Runs jobs here or on a cluster: `runjobs.run(jobs)`, or `await runjobs.run_async(jobs)`."""
    return _hooks(pytestconfig).harness


@pytest.fixture
def job_result(request: pytest.FixtureRequest) -> Result:
    """Gives the `Result` of the job that the test's `runjobs` marker describes."""
    if not request.node.get_closest_marker("runjobs"):
        pytest.fail("job_result needs a job: mark the test with @pytest.mark.runjobs(run=...)", pytrace=False)
    return _hooks(request.config).marked.result(request.node)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    """This runs before any test is deselected, since a selected test may need another's job."""
    marked = [item for item in items if item.get_closest_marker("runjobs")]
    if marked or any("runjobs" in getattr(item, "fixturenames", ()) for item in items):
        _hooks(config).collected(marked)


@pytest.hookimpl(tryfirst=True)
def pytest_runtestloop(session: pytest.Session) -> bool | None:
    config, option = session.config, session.config.option
    if option.collectonly or (session.testsfailed and not option.continue_on_collection_errors):
        return None
    in_use = config.pluginmanager.has_plugin(_HOOKS)
    if not (mistake := _hooks(config).begin(session) if in_use else _unused_option(session)):
        return None
    if not hasattr(config, "workerinput"):
        pytest.exit(mistake, pytest.ExitCode.USAGE_ERROR)
    session.shouldstop = mistake  # Every release of pytest-xdist passes this on from a worker.
    return True


def _unused_option(session: pytest.Session) -> str | None:
    """A plain suite would run here, and pass, though it was meant for the cluster."""
    config = session.config
    if not session.items or getattr(config.option, "lf", False):  # With --lf, few files are collected.
        return None
    # A project that sets an option for its whole suite may still run one of its plain files.
    standing = " ".join(config.getini("addopts")) if config.option.file_or_dir else ""
    for option in _OPTIONS:
        if config.getoption(option) and option not in standing:
            return (
                f"{option} would have no effect, and these tests would run on this machine: "
                "none of them has the `runjobs` marker or the `runjobs` fixture"
            )
    return None


def _hooks(config: pytest.Config) -> Hooks:
    hooks: Hooks | None = config.pluginmanager.get_plugin(_HOOKS)  # type: ignore[assignment,unused-ignore]
    if hooks is None:
        try:
            from executors.pytest_plugin.hooks import Hooks
        except ImportError as error:
            raise pytest.UsageError(
                f"runjobs cannot be loaded ({error}); does another package called `executors` hide its own?"
            ) from None
        config.pluginmanager.register(hooks := Hooks(config), _HOOKS)
    return hooks
