"""Submits the jobs of a session's marked tests together, and waits for them one test at a time."""

from collections.abc import Mapping, Sequence
from concurrent.futures import wait

import anyio.from_thread
import pytest

from executors.config.jobs.allocation_time import AllocationTimes
from executors.config.source.problems import Problems
from executors.journal.replay import JobState
from executors.model.jobs import JobSpec
from executors.model.states import State
from executors.pytest_plugin import markers
from executors.pytest_plugin.clock import LOOK_EVERY, Clock
from executors.pytest_plugin.failures import raise_unless_passed
from executors.pytest_plugin.runs import PluginRun
from executors.runner.results import Result


class MarkedTests:
    def __init__(
        self,
        portal: anyio.from_thread.BlockingPortal,
        shared: PluginRun,
        clock: Clock,
        by_name: Mapping[str, pytest.Item],
        together: Sequence[pytest.Item],
    ) -> None:
        self._portal = portal
        self._shared = shared
        self._clock = clock
        self._by_name = by_name
        self._together = together
        self._specs: dict[pytest.Item, JobSpec] = {}
        self._jobs: dict[pytest.Item, JobState] = {}  # the latest of each test
        self._names: dict[str, str] = {}  # of those jobs in the run, by the names of their specs
        self._results: dict[pytest.Item, Result] = {}  # of the test that is under way
        self._spent: set[pytest.Item] = set()  # tests that have had their job's result, and have ended

    def submit(self, chosen: Sequence[pytest.Item]) -> None:
        """Raises ConfigError, with every mistake, before any of them is submitted."""
        items = markers.with_needs(chosen, self._by_name)
        problems, drafts = Problems(), []
        for item in items:
            with problems:
                drafts.append(markers.draft_of(item, problems))
        asked = set(chosen)
        specs = AllocationTimes().agreed(self._shared.resolver({}).resolve_drafts(drafts, problems))
        for item, draft, spec in zip(items, drafts, specs, strict=True):
            if spec.node or (spec.brings and "metrics" in draft.layer):
                what = "a host list in `each_node`" if spec.node else "`spread`"
                raise draft.node.error_here(f"a test is one job; for {what}, use the `runjobs` fixture")
            if item not in asked and not markers.will_run(item):
                spec = spec._replace(unsupported="its test is skipped", needs=(), after=())
            self._specs[item] = spec
        self._add([item for item in items if item not in self._jobs])

    def _add(self, items: Sequence[pytest.Item]) -> None:
        specs, names = [self._specs[item] for item in items], list(map(markers.job_name, items))
        jobs = self._portal.call(self._shared.add, specs, names, self._names)
        self._jobs.update(zip(items, jobs, strict=True))
        self._names.update((spec.name, job.name) for spec, job in zip(specs, jobs, strict=True))

    def _renew(self, item: pytest.Item) -> None:
        """Submits a job again if it was skipped, and one that it needs has been run again since."""
        if (job := self._jobs[item]).state is State.SKIPPED and (needs := self._specs[item].needs):
            for other in markers.with_needs([item], self._by_name)[1:]:
                if self._specs[other].name in needs:
                    self._renew(other)
            if tuple(self._names[name] for name in needs) != job.spec.needs:
                self._add([item])

    def result(self, item: pytest.Item) -> Result:
        if item in self._results:
            return self._results[item]
        with self._clock.uncounted():
            if item not in self._jobs:
                self.submit(self._together if item in self._together else [item])
            elif item in self._spent:  # The test is being run again, as by pytest-rerunfailures.
                self._spent.remove(item)
                self._add([item])
            self._renew(item)
            job = self._jobs[item]
            future = self._portal.start_task_soon(self._shared.result, job, markers.job_name(item))
            with self._clock.waiting(lambda: self._shared.live.run.with_generated([job])):
                while not wait([future], LOOK_EVERY).done:
                    self._clock.look()
        result = self._results[item] = future.result()
        return result

    def check(self, item: pytest.Item) -> None:
        __tracebackhide__ = True
        result = self.result(item)
        for attempt in result.attempts:
            if attempt.started and attempt.ended:
                self._clock.count((attempt.ended - attempt.started).total_seconds())
        if markers.keys_of(item).get("check", True):
            raise_unless_passed(self._shared.live.run, [self._jobs[item]], {result.name: result})

    def ended(self, item: pytest.Item) -> None:
        if self._results.pop(item, None):
            self._spent.add(item)
