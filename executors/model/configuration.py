"""The configuration that a result belongs to. History never lets a result count in another one."""

from itertools import pairwise
from typing import NamedTuple

from executors.model.jobs import JobSpec, RunSpec


class Configuration(NamedTuple):
    """A run has several if its jobs differ in their executor or their build.

    Runs from before configurations were recorded have only a name and a site.
    """

    name: str
    site: str | None  # empty with no site file; None for a run from before runs recorded theirs
    path: str = ""  # as in `Origin`
    variables: tuple[str, ...] = ()
    executor: str = ""  # the one that ran the job
    build: str = ""  # for CTest's tests: the folder that a `ctest` key names, and ctest's `-C`
    site_file: str = ""  # as in `Origin`

    @property
    def is_known(self) -> bool:
        return bool(self.executor)


def of_run(spec: RunSpec) -> Configuration:
    """The part that all of the run's jobs share."""
    if (origin := spec.origin) is None:
        return Configuration(spec.name, spec.site)
    return Configuration(spec.name, spec.site, origin.path, origin.variables, site_file=origin.site_file)


def _build(job: JobSpec) -> tuple[str, str]:
    """The build folder and the `-C` of a `ctest` job, whose arguments begin with the folder."""
    rule, args = job.generates, job.plans[0].args
    if not (rule and args) or rule.file or rule.per_node or rule.pytest:
        return "", ""
    given = {flag.replace("--build-config", "-C"): value for flag, value in pairwise(args)}
    folder = f"{args[0]}/{given['--test-dir']}" if "--test-dir" in given else args[0]
    config = given.get("-C", "")
    return folder, f"{config} --preset {given['--preset']}".strip() if "--preset" in given else config


class Configurations:
    """Tells the configuration of each of a run's jobs."""

    def __init__(self, spec: RunSpec) -> None:
        self._spec = spec
        self._known: dict[tuple[str, ...], list[Configuration]] = {}

    def each(self, job: JobSpec, generator: JobSpec | None = None) -> list[Configuration]:
        """Gives one for each executor in the job's list, in order."""
        if (origin := self._spec.origin) is None:
            return [of_run(self._spec)] * len(job.plans)
        folder, config = _build(job if job.generates or not generator else generator)
        # A run with no path has a name in its place, so its build folder may move too.
        folder = folder if origin.path else ""
        key = (folder, config or origin.ctest_config, *[plan.executor for plan in job.plans])
        if key not in self._known:
            build = f"{folder} -C {key[1]}".strip() if key[1] else folder
            shared = of_run(self._spec)._replace(build=build)
            self._known[key] = [shared._replace(executor=self._described(name)) for name in key[2:]]
        return self._known[key]

    def _described(self, name: str) -> str:
        """An executor that keeps its name is another one if its type or its host changes."""
        for each in self._spec.executors:
            if each.name == name and each.ssh:
                return f"{name} ({each.type} on {each.ssh.hosts[0]})"
            if each.name == name and each.type != name:
                return f"{name} ({each.type})"
        return name
