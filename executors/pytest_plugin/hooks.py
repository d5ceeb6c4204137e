"""Implements the hooks of a session that uses the marker or the fixture."""

import signal
import threading
from collections.abc import Generator
from contextlib import ExitStack
from functools import cached_property
from typing import Any

import pytest
from anyio.from_thread import BlockingPortal, start_blocking_portal

from executors.model.errors import RunjobsError
from executors.model.words import signal_name
from executors.pytest_plugin import SiteFault, markers
from executors.pytest_plugin.clock import Clock
from executors.pytest_plugin.harness import Harness
from executors.pytest_plugin.marked import MarkedTests
from executors.pytest_plugin.runs import PluginRun


class Hooks:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._by_name: dict[str, pytest.Item] = {}
        self._together: list[pytest.Item] = []  # tests whose jobs are submitted when the first is reached
        self._skipped_by_job: set[pytest.Item] = set()
        self._signal: int | None = None
        self._is_finishing = False
        self._exits, self._handlers = ExitStack(), ExitStack()
        self._clock = Clock()
        config.pluginmanager.register(self._clock)

    @cached_property
    def _opened(self) -> tuple[BlockingPortal, PluginRun]:
        """Starts the thread in which the runs live, whatever event loop a test has or lacks.

        From then on, SIGTERM and SIGHUP interrupt pytest as Ctrl-C does.
        """
        for number in (signal.SIGTERM, signal.SIGHUP):
            self._catch(number, signal.SIG_DFL)
        portal = self._exits.enter_context(start_blocking_portal())
        self._exits.callback(portal.call, portal.stop, True)
        shared = PluginRun(self._config.rootpath, _chosen(self._config))
        self._exits.callback(portal.call, shared.close)
        return portal, shared

    def _catch(self, number: int, usual_handler: object) -> None:
        """A signal that is ignored, as under nohup, or that the tests handle, is left alone."""
        if (
            threading.current_thread() is threading.main_thread()
            and signal.getsignal(number) is usual_handler
        ):
            self._handlers.callback(signal.signal, number, signal.signal(number, self._interrupt))

    def _interrupt(self, number: int, frame: object) -> None:
        if not (self._signal or self._is_finishing):
            self._signal = number
            raise KeyboardInterrupt(signal_name(number))

    @cached_property
    def harness(self) -> Harness:
        return Harness(*self._opened, self._clock)

    @cached_property
    def marked(self) -> MarkedTests:
        return MarkedTests(*self._opened, self._clock, self._by_name, self._together)

    def collected(self, marked: list[pytest.Item]) -> None:
        self._by_name.update((markers.job_name(item), item) for item in marked)
        if getattr(self._config.option, "loadgroup", False):
            for item in markers.linked(self._by_name):
                item.add_marker(pytest.mark.xdist_group("runjobs"), append=False)

    def begin(self, session: pytest.Session) -> str | None:
        """Submits the jobs of all selected tests at once. Gives the mistake that stops the session."""
        if getattr(self._config.option, "setuponly", False):
            return None
        chosen = [item for item in session.items if _has_job(item)]
        if hasattr(self._config, "workerinput"):  # A worker learns which tests are its own one by one.
            linked = markers.linked(self._by_name)
            self._together += (item for item in chosen if item in linked)
            return markers.why_not_on_one_worker(self._config, self._together)
        try:
            if chosen:
                self.marked.submit(chosen)
        except RunjobsError as error:
            return str(error)
        return None

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_call(self, item: pytest.Item) -> None:
        __tracebackhide__ = True
        if item.get_closest_marker(markers.MARKER) and not markers.skipped_by_unittest(item):
            try:
                self.marked.check(item)
            except pytest.skip.Exception:
                self._skipped_by_job.add(item)
                raise

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)  # Pluggy 1.0 has only this kind of wrapper.
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, Any, None]:
        report: pytest.TestReport = (yield).get_result()
        report.duration = self._clock.corrected(report.duration)
        if call.when == "call" and isinstance(report.longrepr, tuple) and item in self._skipped_by_job:
            path, line, _ = item.reportinfo()  # The skip would be placed in pytest's own code.
            report.longrepr = (str(path), (line or 0) + 1, report.longrepr[2])
        if call.excinfo and _is_site_fault(call.excinfo.value):
            # Pytest and its JUnit file know an error only as a failure outside the call. Nor does `xfail`
            # cover it, as the test did not get far enough to fail.
            report.outcome = "failed"
            vars(report).pop("wasxfail", None)
            if report.when == "call":
                report.when = "setup"
        if call.when == "teardown" and "marked" in vars(self):
            self.marked.ended(item)

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        # Cancelling what is left takes a few seconds at most, and another signal must not cut it short.
        self._is_finishing = True
        with self._handlers, self._exits:
            self._catch(signal.SIGINT, signal.default_int_handler)
        if self._signal:
            session.exitstatus = 128 + self._signal


def _chosen(config: pytest.Config) -> dict[str, Any]:
    chosen = {
        name: config.getoption(f"runjobs_{name}") for name in ("site", "executor", "allocation", "name")
    }
    if site := chosen["site"]:
        path = config.invocation_params.dir / site  # A test may change the current folder.
        if path.is_file() and ("/" in site or path.suffix):
            chosen["site"] = path
    return {name: value for name, value in chosen.items() if value}


def _has_job(item: pytest.Item) -> bool:
    return bool(item.get_closest_marker(markers.MARKER)) and markers.will_run(item)


def _is_site_fault(error: BaseException) -> bool:
    if isinstance(error, BaseExceptionGroup):
        return all(map(_is_site_fault, error.exceptions))
    return isinstance(error, SiteFault)
