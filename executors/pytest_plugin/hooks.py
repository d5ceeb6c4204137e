"""The hooks of a session that uses the marker or the fixture."""

from __future__ import annotations

from collections.abc import Generator
from contextlib import ExitStack
from functools import cached_property
from typing import Any

import pytest

from executors.model.errors import RunjobsError
from executors.pytest_plugin import SiteFault, markers, workers
from executors.pytest_plugin.clock import Clock
from executors.pytest_plugin.harness import Harness, open_harness
from executors.pytest_plugin.marked import MarkedTests


class Hooks:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._by_name: dict[str, pytest.Item] = {}
        self._together: list[pytest.Item] = []  # tests whose jobs are submitted when the first is reached
        self._skipped_by_job: set[pytest.Item] = set()
        self._signals: list[int] = []
        self._stack = ExitStack()
        self._clock = Clock()
        config.pluginmanager.register(self._clock)

    @cached_property
    def _opened(self) -> tuple[Harness, MarkedTests]:
        """From the first use to the end of the session."""
        opening = open_harness(self._config, self._by_name, self._together, self._clock, self._signals.append)
        return self._stack.enter_context(opening)

    @property
    def harness(self) -> Harness:
        return self._opened[0]

    @property
    def marked(self) -> MarkedTests:
        return self._opened[1]

    def collected(self, marked: list[pytest.Item]) -> None:
        self._by_name.update((markers.job_name(item), item) for item in marked)
        workers.keep_together(self._config, markers.linked(self._by_name))

    def begin(self, session: pytest.Session) -> str | None:
        """Submits the jobs of all selected tests at once. Gives the mistake that stops the session."""
        if getattr(self._config.option, "setuponly", False):
            return None
        chosen = [item for item in session.items if _has_job(item)]
        if hasattr(self._config, "workerinput"):  # which learns which tests are its own one by one
            linked = markers.linked(self._by_name)
            self._together += (item for item in chosen if item in linked)
            return workers.obstacle(self._config, self._together)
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

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)  # the kind of wrapper that pluggy 1.0 has too
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, Any, None]:
        report: pytest.TestReport = (yield).get_result()
        report.duration = self._clock.corrected(report.duration)
        if call.when == "call" and isinstance(report.longrepr, tuple) and item in self._skipped_by_job:
            path, line, _ = item.reportinfo()  # the skip would be placed in pytest's own code
            report.longrepr = (str(path), (line or 0) + 1, report.longrepr[2])
        if call.excinfo and _is_site_fault(call.excinfo.value):
            # Pytest and its JUnit file know an error only as a failure outside the call. Nor does `xfail`
            # cover it, as the test did not get far enough to fail.
            report.outcome = "failed"
            vars(report).pop("wasxfail", None)
            if report.when == "call":
                report.when = "setup"
        if call.when == "teardown" and "_opened" in vars(self):
            self.marked.ended(item)

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        self._stack.close()
        if self._signals:
            session.exitstatus = 128 + self._signals[0]


def _has_job(item: pytest.Item) -> bool:
    return bool(item.get_closest_marker(markers.MARKER)) and markers.will_run(item)


def _is_site_fault(error: BaseException) -> bool:
    if isinstance(error, BaseExceptionGroup):
        return all(map(_is_site_fault, error.exceptions))
    return isinstance(error, SiteFault)
