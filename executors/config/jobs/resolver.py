"""Turns jobs as they were written into the jobs that will run: one for each cell, with exact `needs`."""

import os
from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from itertools import chain
from typing import TYPE_CHECKING

from executors import privacy
from executors.config.jobs.allocation_time import AllocationTimes
from executors.config.jobs.cautions import Cautions
from executors.config.jobs.cycles import cycles
from executors.config.jobs.draft import Draft
from executors.config.jobs.exclusion import once_each, with_dependants
from executors.config.jobs.job import Job
from executors.config.jobs.names import Directory, Group, Names
from executors.config.jobs.overrides import Matching
from executors.config.jobs.plans import JobPlanner, Planner
from executors.config.jobs.requirements import Requirements
from executors.config.jobs.selection import select
from executors.config.options import Options
from executors.config.site.loading import Site, Types
from executors.config.source import limits
from executors.config.source.problems import Problems, shown
from executors.config.source.tree import Node
from executors.config.syntax.matrix import Cell, Matrix
from executors.config.syntax.tables import Layer
from executors.config.syntax.templates import Given, Template, filled, variables_in
from executors.model.errors import ConfigError
from executors.model.jobs import ExecutorSpec, JobSpec, Override, cell_name
from executors.model.sharing import Pool, distinct
from executors.model.spread import with_peers

if TYPE_CHECKING:
    from executors.config.jobs.scope import Scope

_BAD_CELLS = 10  # After these, a job's other cells would only repeat the mistakes.
_OWN_FIELDS = JobSpec._fields.index("after") + 1  # Cells that are planned alike share the later fields.


class Resolver:
    """Takes jobs in any number of calls. Later jobs may need earlier ones; a failed call changes nothing."""

    def __init__(
        self, site: Site, options: Options, types: Types, base: str, defaults: Layer | None = None
    ) -> None:
        self.overrides = Matching(())  # those of the job that has generated these jobs
        self._site = site
        self._options = options
        self._mistakes: dict[str, str] = {}  # by job: those that count only if it is chosen
        cautions = Cautions()
        self._planner = Planner(site, options, types, base, defaults or {}, cautions)
        self._requirements = Requirements(site, base, cautions)
        for layer in (defaults or {}, *chain.from_iterable(site.layers.values())):
            self._requirements.check_site_names(layer)
        self._directory = Directory()
        self._pool = Pool()
        self._times = AllocationTimes()
        self._used: dict[str, None] = {}
        by_folder = cache(privacy.withheld)  # Many included files share each folder.
        self._withheld = cache(lambda file: _withheld(file, base, by_folder))

    @property
    def executors(self) -> tuple[ExecutorSpec, ...]:
        """These are the executors that the jobs so far use."""
        return tuple(self._site.executors[name] for name in self._used)

    def know(self, jobs: Sequence[JobSpec]) -> None:
        """Takes note of the jobs that a run has already, so that later ones may need them."""
        written: dict[str, list[JobSpec]] = {}
        for job in jobs:
            written.setdefault(job.written_name, []).append(job)
        for name, cells in written.items():
            group = Group(tuple(job.name for job in cells), [job.variables for job in cells])
            self._directory.add(name, group, Node("", "", 0))
        self._times.agreed(list(jobs))

    def refuse_many(self, job: Job, remedy: str) -> None:
        """For a call that gives one result. The site may have set `each_node` for the job."""
        if not isinstance(job, Job):
            return  # `resolve` says so.
        draft = job.draft.at_site(self._site.names)
        if draft.has("matrix"):
            raise ConfigError(f"{job.name}: a matrix is many jobs, so {remedy}")
        if (hosts := self._planner.each_node(draft.layer)) and hosts.value not in (True, False):
            raise ConfigError(f"{job.name}: a host list makes many jobs, so {remedy}")

    def resolve(self, jobs: Sequence[Job], are_all: bool = False) -> list[JobSpec]:
        """If these `are_all` the jobs, no later one can read a variable."""
        for job in jobs:
            if not isinstance(job, Job):
                raise ConfigError(f"expected a Job, found a {type(job).__name__}")
        variables = self._site.variables
        if given := [name for name, _ in self._options.var]:
            variables.known.update(name for job in jobs for name in variables_in(job.draft.node))
            variables.checked([], given, is_last_reader=False)
        specs = self.resolve_drafts([job.draft for job in jobs], Problems())
        return self._times.agreed(variables.checked(specs, given) if are_all else specs)

    def resolve_drafts(self, drafts: Sequence[Draft], problems: Problems) -> list[JobSpec]:
        """Raises the `problems` found before, together with its own."""
        self._planner.scripts.clear()  # A script may have been written anew since the last call.
        self._planner.login_node.unmet_request = ""
        self._mistakes.clear()
        for draft in drafts:
            self._requirements.job_names.add(draft.name)
            with problems:
                self._requirements.check_site_names(draft.layer)
        drafts = [draft.at_site(self._site.names) for draft in drafts]
        scopes = {draft.scope: None for draft in drafts}
        planners = {scope: self._planner.within(scope) if scope else self._planner for scope in scopes}
        for layer in {id(each): each for scope in scopes if scope for each in scope.defaults}.values():
            with problems:
                self._requirements.check_site_names(layer)
        groups = list(_expanded(drafts, planners, problems))
        with self._directory.undone_on_error():
            for draft, group in groups:
                with problems:
                    self._directory.add(draft.name, group, draft.node)
            jobs: list[JobSpec] = []
            for draft, group in groups:
                cells = list(self._jobs(draft, group, planners[draft.scope], problems))
                jobs += _compared(draft, cells, problems) if cells and cells[0].plans[0].metrics else cells
            _refuse_cycles(jobs, groups, problems)
            problems.check()
            if self._mistakes:
                self._refuse_if_chosen(jobs, problems)
            used = self._used | executors_used(jobs)
            if (unmet := self._planner.login_node.unmet_request) and list(used) == ["local"]:
                raise ConfigError(unmet)
        self._used = used
        return jobs

    def _refuse_if_chosen(self, jobs: list[JobSpec], problems: Problems) -> None:
        """A job that no queue takes, for one, is a mistake only if it would be submitted."""
        skipped = with_dependants([job.name for job in jobs if job.unsupported], jobs)
        for job in select(jobs, self._options):
            if job.name in self._mistakes and job.name not in skipped:
                problems.add(ConfigError(self._mistakes[job.name]))
        problems.check()

    def _jobs(self, draft: Draft, group: Group, planner: Planner, problems: Problems) -> Iterator[JobSpec]:
        layer, shared = draft.layer, planner.site.variables
        job_planner = JobPlanner(layer, planner, self._requirements)
        files, prefixes = (draft.scope.folders, draft.scope.prefixes) if draft.scope else ((), ("",))
        withheld = privacy.strictest(map(self._withheld, (draft.node.file, *files, *self._site.files)))
        run = self._pool.share(layer["run"].value) if "run" in layer else ""
        waits = {key: layer[key] for key in ("needs", "after") if key in layer}
        varying_waits = {key: setting for key, setting in waits.items() if type(setting.value) is Template}
        known: dict[tuple[object, ...], tuple[JobSpec, str]] = {}
        awaited: dict[str, Names] = {"needs": (), "after": ()}
        like, mistake, bad = JobSpec("", ""), "", 0
        matching: tuple[Override, ...] = ()
        for number, (name, cell) in enumerate(zip(group.names, group.cells, strict=True)):
            before, matching = matching, self.overrides.of(name, cell)
            if not number or varying_waits or job_planner.matrix_names or matching != before:
                own = dict(cell)
                variables: Given = ChainMap(own, shared) if shared or shared.far else own
                try:
                    if (values := (matching, *map(own.get, job_planner.matrix_names))) not in known:
                        like, mistake = job_planner.plan(variables, matching)
                        like = like._replace(withheld=like.withheld | withheld)
                        known[values] = self._pool.share(like), mistake
                    like, mistake = known[values]
                except ConfigError as error:
                    problems.add(error)
                    bad += 1
                for key, setting in (varying_waits if number else waits).items():
                    try:
                        wanted = filled(setting.value, variables)
                        awaited[key] = self._directory.resolve(wanted, setting.node, prefixes)
                    except ConfigError as error:
                        problems.add(error)
                        awaited[key], bad = (), bad + 1
                if bad >= _BAD_CELLS:
                    return
            if mistake:
                self._mistakes[name] = mistake
            own_fields = name, like.run or run, like.plans, cell, awaited["needs"], awaited["after"]
            yield JobSpec._make(own_fields + like[_OWN_FIELDS:])


def _withheld(file: str, base: str, by_folder: Callable[[str], int]) -> int:
    """Outside the project only a file's own mode counts, since most site files lie in a private home."""
    if not os.path.isfile(file):
        return 0
    file, own = os.path.abspath(file), privacy.withheld_by(os.stat(file).st_mode)
    if not file.startswith(os.path.join(base, "")):
        return own
    return privacy.withheld(file) if os.path.islink(file) else own | by_folder(os.path.dirname(file))


def executors_used(jobs: Sequence[JobSpec]) -> dict[str, None]:
    return {plan.executor: None for job in jobs if not job.unsupported for plan in job.plans}


def _compared(draft: Draft, cells: list[JobSpec], problems: Problems) -> list[JobSpec]:
    """Applies a metric's `spread`. One in `defaults` is meant for those jobs that have cells."""
    first, own = cells[0], draft.layer.get("metrics")
    is_single = not (first.variables or first.plans[0].each_node)
    if own and is_single and any(each.spread is not None for each in first.plans[0].metrics):
        problems.add(own.node.error("`spread` compares a job's cells, so it needs `matrix` or `each_node`"))
    return with_peers(cells)


def _expanded(
    drafts: Sequence[Draft], planners: "Mapping[Scope | None, Planner]", problems: Problems
) -> Iterator[tuple[Draft, Group]]:
    """Yields each job with its cells. The limits are checked before any matrix is expanded."""
    matrices: list[Matrix | None] = []
    jobs = characters = 0
    for draft in drafts:
        matrix, variables = None, planners[draft.scope].site.variables
        with problems:
            matrix = filled(draft.layer["matrix"].value, variables) if "matrix" in draft.layer else None
        matrices.append(matrix)
        jobs += matrix.size if matrix else 1
        characters += matrix.name_length + matrix.size * len(draft.name) if matrix else 0
        if jobs > limits.JOBS or characters > limits.MADE_TEXT:
            too_many = f"with {shown(draft.name)} there are more than {limits.JOBS:,} jobs"
            too_long = f"the jobs' names come to more than {limits.MADE_TEXT:,} characters"
            problems.add(draft.node.error_here(too_many if jobs > limits.JOBS else too_long))
            problems.check()
    for draft, matrix in zip(drafts, matrices, strict=True):
        cells: list[Cell] = [] if draft.has("matrix") else [()]
        variables = (planner := planners[draft.scope]).site.variables
        with problems:
            cells = matrix.cells(draft.layer.get("matrix_exclude"), variables, problems) if matrix else cells
            if setting := planner.each_node(draft.layer):
                from executors.config.jobs.each_node import with_hosts  # Most runs never need it.

                jobs -= len(cells)
                cells = with_hosts(cells, setting, variables, limits.JOBS - jobs)
                jobs += len(cells)
        names = [cell_name(draft.name, cell) if cell else draft.name for cell in cells]
        yield draft, Group(tuple(names), cells)


def _refuse_cycles(jobs: list[JobSpec], groups: list[tuple[Draft, Group]], problems: Problems) -> None:
    reported: set[str] = set()
    found, why = list(cycles(jobs)), ""
    if not found and (first_peer := {job.name: job.brings[0] for job in jobs if job.brings}):
        found, why = list(cycles(_as_wholes(jobs, first_peer))), "; with `spread`, all cells end together"
    for cycle in found:
        draft = next(draft for draft, group in groups if cycle[0] in group.names)
        if draft.name not in reported:
            reported.add(draft.name)
            steps = [shown(name) for name in cycle[:8]] + ["..."] * (len(cycle) > 8) + [shown(cycle[0])]
            node = (draft.layer.get("needs") or draft.layer["after"]).node
            problems.add(node.error_here(f"jobs wait for each other in a cycle: {' -> '.join(steps)}{why}"))


def _as_wholes(jobs: list[JobSpec], first_peer: dict[str, str]) -> list[JobSpec]:
    """Puts the first of the cells that `spread` compares in the place of all of them."""
    renamed = once_each(lambda names: tuple({first_peer.get(name, name): None for name in names}))
    awaited: dict[str, list[Names]] = {}
    for job in jobs:
        awaited.setdefault(first_peer.get(job.name, job.name), []).extend(
            map(renamed, (job.needs, job.after))
        )
    lists = {name: [each for each in distinct(some) if each] for name, some in awaited.items()}
    return [
        JobSpec(name, "", needs=some[0] if len(some) == 1 else tuple(chain.from_iterable(some)))
        for name, some in lists.items()
    ]
