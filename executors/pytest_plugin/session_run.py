"""The one run that a pytest session's marked tests share, and with them its allocation and its login."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from executors import config
from executors.config.jobs.allocation_time import AllocationTimes
from executors.config.jobs.draft import Draft
from executors.config.source.problems import Problems
from executors.journal.replay import JobState, Run
from executors.model.jobs import JobSpec
from executors.runner import naming
from executors.runner.live import BY_CALLER, Live
from executors.runner.results import Result
from executors.schedulers import TYPES

# A call with any other option, such as `deadline` or `upload`, needs a run of its own.
JOB_OPTIONS = frozenset({"executor", "account", "allocation", "max_pend_time", "retries"})


class SessionRun:
    """Its coroutines run in the plugin's own thread. The run begins with its first job."""

    def __init__(self, runs: Path, chosen: Mapping[str, Any]) -> None:
        self._runs = runs
        self._chosen = chosen
        self._base = os.getcwd()
        self._live: Live | None = None

    @cached_property
    def _options(self) -> config.Options:
        return config.read_options(**self._chosen)

    @cached_property
    def _site(self) -> config.Site:
        return config.load_site(self._options, TYPES)

    @property
    def run(self) -> Run:
        assert self._live
        return self._live.driver.run

    def can_take(self, options: Mapping[str, Any]) -> bool:
        """Whether a call of the fixture with these options can join this run."""
        return options.keys() <= JOB_OPTIONS and os.getcwd() == self._base

    def resolve(self, drafts: Sequence[Draft], problems: Problems, **options: Any) -> list[JobSpec]:
        chosen = config.read_options(**{**options, **self._chosen})
        resolver = config.Resolver(self._site, chosen, TYPES, self._base)
        return AllocationTimes().agreed(resolver.resolve_drafts(drafts, problems))

    async def add(
        self, specs: Sequence[JobSpec], names: Sequence[str], earlier: Mapping[str, str]
    ) -> list[JobState]:
        """`names` are for the jobs, in order. One that the run already has gets a number.

        `earlier` has the names in the run of other jobs that these may need.
        """
        if self._live is None:
            name = self._options.name or "pytest"
            spec = naming.new_spec(name, self._base, self._site.executors.values(), (), self._options)
            spec = naming.with_history(
                spec, self._site, self._options, str(self._runs), str(self._runs.parent)
            )
            self._live = Live(spec, str(self._runs / f"{spec.id}-pytest"))
        self._live.check_open()
        run = self.run
        new = {
            spec.name: f"{name} ({len(run.jobs) + index})" if name in run.by_name else name
            for index, (spec, name) in enumerate(zip(specs, names, strict=True))
        }
        lists = {
            each: tuple(new.get(name) or earlier[name] for name in each)
            for spec in specs
            for each in (spec.needs, spec.after)
        }
        return self._live.add(
            [s._replace(name=new[s.name], needs=lists[s.needs], after=lists[s.after]) for s in specs]
        )

    async def result(self, job: JobState, name: str) -> Result:
        assert self._live
        return replace(await self._live.result(job), name=name)

    def cancel(self, jobs: Sequence[JobState]) -> None:
        assert self._live
        self._live.driver.engine.cancel([job for job in jobs if not job.final], BY_CALLER)

    async def close(self) -> None:
        """Jobs whose tests were never reached, as after `-x` or Ctrl-C, are cancelled."""
        if self._live:
            await self._live.leave(cancel=bool(self.run.live))
