"""Opens the plugin's runs: the one that marked tests share, and those of the fixture's calls."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from executors import config
from executors.history.store import chosen_folder
from executors.journal.reader import RUNS
from executors.journal.replay import JobState
from executors.model.jobs import JobSpec, cell_name
from executors.runner import library, naming
from executors.runner.driver import Driver
from executors.runner.live import Live
from executors.runner.results import Result, result_with_generated
from executors.schedulers import TYPES


class PluginRun:
    """Its coroutines run in the plugin's own thread. The run begins with its first job."""

    def __init__(self, root: Path, options: Mapping[str, Any], test: str = "", label: str = "pytest") -> None:
        self.root = root
        self.base = os.getcwd()
        self.options = dict(options)
        self._upload = library.globs(self.options.pop("upload", ()))
        self._test = test
        self._label = label

    @cached_property
    def _site(self) -> config.Site:
        return config.load_site(library.read_options(self.options)[0], TYPES)

    @cached_property
    def live(self) -> Live:
        options, reports = library.read_options(self.options)
        options = options._replace(history=chosen_folder(options.history, str(self.root / RUNS)) or "none")
        name = " ".join(filter(None, [options.name, self._test])) or "pytest"
        executors = self._site.executors.values()
        spec = naming.new_spec(name, self._site, options, executors, base=self.base, path=str(self.root))
        folder = self.root / RUNS / f"{spec.id}-{self._label}"
        return Live(Driver.create(spec._replace(upload=self._upload, reports=reports), str(folder)))

    def resolver(self, options: dict[str, Any]) -> config.Resolver:
        """The run's own options outrank these."""
        chosen, _ = library.read_options(options | self.options)
        return config.Resolver(self._site, chosen, TYPES, self.base)

    async def add(
        self, specs: Sequence[JobSpec], names: Sequence[str], earlier: Mapping[str, str]
    ) -> list[JobState]:
        """`names` are for the jobs, in order. One that the run already has gets a number.

        `earlier` has the names in the run of other jobs that these may need.
        """
        self.live.check_open()
        run = self.live.run
        new = {
            spec.name: f"{name} ({len(run.jobs) + index})" if name in run.by_name else name
            for index, (spec, name) in enumerate(zip(specs, names, strict=True))
        }
        # `spread` finds a cell's peers by its name, so there the matrix as a whole gets the number.
        if peers := [spec for spec in specs if spec.brings]:
            taken = {job.spec.written_name for job in run.jobs}
            for spec in (each for each in peers if each.written_name in taken):
                new[spec.name] = cell_name(f"{spec.written_name} ({len(run.jobs)})", spec.variables)
        lists = {
            each: tuple(new.get(name) or earlier[name] for name in each)
            for spec in specs
            for each in (spec.needs, spec.after, spec.brings)
        }
        return self.live.add(
            [
                s._replace(
                    name=new[s.name], needs=lists[s.needs], after=lists[s.after], brings=lists[s.brings]
                )
                for s in specs
            ]
        )

    async def result(self, job: JobState, name: str) -> Result:
        """A test stands for its job and for those that the job adds, so this waits for all of them."""
        for each in self.live.run.with_generated([job]):
            await self.live.result(each)
        return replace(result_with_generated(self.live.run, job), name=name)

    async def close(self) -> None:
        """Jobs whose tests were never reached, as after `-x` or Ctrl-C, are cancelled."""
        if "live" in vars(self):
            await self.live.leave(cancel=bool(self.live.run.live))
