"""From jobs as they were written to the jobs that will run."""

import os
from collections import ChainMap
from collections.abc import Iterator, Sequence
from functools import cache

from executors import privacy
from executors.config.jobs.allocation_time import AllocationTimes
from executors.config.jobs.cycles import cycles
from executors.config.jobs.draft import Draft
from executors.config.jobs.exclusion import with_dependants
from executors.config.jobs.job import Job
from executors.config.jobs.names import Directory, Group, Names
from executors.config.jobs.plans import Planned, Planner, Recipes
from executors.config.jobs.selection import select
from executors.config.jobs.unknown_variables import with_variables_checked
from executors.config.options import Options
from executors.config.site.loading import Site, Types
from executors.config.source import limits
from executors.config.source.problems import Problems, shown
from executors.config.syntax import tables
from executors.config.syntax.matrix import MATRIX, Cell, Matrix
from executors.config.syntax.overrides import applied
from executors.config.syntax.tables import Layer
from executors.config.syntax.templates import Given, Template, filled, variables_in
from executors.model.errors import ConfigError
from executors.model.jobs import ExecutorSpec, JobSpec, cell_name
from executors.model.sharing import Pool

_BAD_CELLS = 10  # after these, a job's other cells would only repeat the mistakes
_UNPLANNED = Planned(None, (), (), False)


class Resolver:
    """Takes jobs in any number of calls. Later jobs may need earlier ones; a failed call changes nothing."""

    def __init__(
        self, site: Site, options: Options, types: Types, base: str, defaults: Layer | None = None
    ) -> None:
        self._site = site
        self._options = options
        self._mistakes: dict[str, str] = {}  # by job: those that count only if it is chosen
        self._planner = Planner(site, options, types, base, defaults or {})
        self._directory = Directory()
        self._pool = Pool()
        self._times = AllocationTimes()
        self._used: dict[str, None] = {}
        self._withheld = cache(lambda file: _withheld((file, *site.files), base))

    @property
    def executors(self) -> tuple[ExecutorSpec, ...]:
        """Those that the jobs so far use."""
        return tuple(self._site.executors[name] for name in self._used)

    def resolve(self, jobs: Sequence[Job], are_all: bool = False) -> list[JobSpec]:
        """If these `are_all` the jobs, no later one can read a variable."""
        for job in jobs:
            if not isinstance(job, Job):
                raise ConfigError(f"expected a Job, found a {type(job).__name__}")
        if given := [name for name, _ in self._options.var]:
            self._site.variables.known.update(name for job in jobs for name in variables_in(job.draft.node))
            with_variables_checked([], given, self._site.variables, is_last_reader=False)
        specs = self.resolve_drafts([job.draft for job in jobs], Problems())
        if are_all:
            specs = with_variables_checked(specs, given, self._site.variables)
        return self._times.agreed(specs)

    def resolve_drafts(self, drafts: Sequence[Draft], problems: Problems) -> list[JobSpec]:
        """Raises the `problems` found before, together with its own."""
        self._planner.forget_scripts()
        self._mistakes.clear()
        self._planner.unmet_request = ""
        for draft in drafts:
            self._planner.requirements.job_names.add(draft.name)
            with problems:
                self._planner.requirements.check_site_names(draft.layer)
        drafts = [self._at_this_site(draft) for draft in drafts]
        variables = self._site.variables
        directory = self._directory.branch()
        expanded = []
        for draft, matrix in zip(drafts, _matrices(drafts, variables, problems), strict=True):
            cells = _cells(draft, matrix, variables, problems)
            plain = cells == [()]
            names = (draft.name,) if plain else tuple([cell_name(draft.name, cell) for cell in cells])
            with problems:
                directory.add(draft.name, None if plain else Group(names, cells), draft.node)
            expanded.append((draft, names, cells))
        jobs = [job for each in expanded for job in self._jobs(*each, directory, problems)]
        _refuse_cycles(jobs, expanded, problems)
        problems.check()
        if self._mistakes:
            self._refuse_if_chosen(jobs, problems)
        if self._planner.unmet_request and {*self._used, *executors_used(jobs)} == {"local"}:
            raise ConfigError(self._planner.unmet_request)
        self._directory.merge(directory)
        self._used.update(executors_used(jobs))
        return jobs

    def _refuse_if_chosen(self, jobs: list[JobSpec], problems: Problems) -> None:
        """A job that no queue takes, for one, is a mistake only if it would be submitted."""
        skipped = with_dependants([job.name for job in jobs if job.unsupported], jobs)
        for job in select(jobs, self._options):
            if job.name in self._mistakes and job.name not in skipped:
                problems.add(ConfigError(self._mistakes[job.name]))
        problems.check()

    def _at_this_site(self, draft: Draft) -> Draft:
        return (
            draft._replace(layer=applied(draft.layer, self._site.names)) if "sites" in draft.layer else draft
        )

    def _jobs(
        self, draft: Draft, names: Names, cells: list[Cell], directory: Directory, problems: Problems
    ) -> Iterator[JobSpec]:
        layer = draft.layer
        run = self._pool.share(layer["run"].value) if "run" in layer else ""
        used = self._planner.variables_used(layer) if len(cells) > 1 else []
        waits = [(key, layer[key]) for key in ("needs", "after") if key in layer]
        varying_waits = [(key, setting) for key, setting in waits if type(setting.value) is Template]
        templated = bool(used or varying_waits) or len(cells) == 1
        known: dict[tuple[str | None, ...], Planned] = {}
        recipes: Recipes = {}
        awaited: dict[str, Names] = {"needs": (), "after": ()}
        shared = self._site.variables
        planned, bad = None, 0
        for name, cell in zip(names, cells, strict=True):
            if templated or planned is None:
                own = dict(cell)
                values = tuple(map(own.get, used))
                variables: Given = ChainMap(own, shared) if shared or shared.far else own
                if (planned := known.get(values)) is None:
                    try:
                        planned = known[values] = self._pool.share(
                            self._planner.plan(layer, variables, recipes)
                        )
                    except ConfigError as error:
                        problems.add(error)
                        planned, bad = _UNPLANNED, bad + 1
                for key, setting in waits if cell is cells[0] else varying_waits:
                    try:
                        awaited[key] = directory.resolve(filled(setting.value, variables), setting.node)
                    except ConfigError as error:
                        problems.add(error)
                        awaited[key], bad = (), bad + 1
                if bad >= _BAD_CELLS:
                    return
            script, plans, tags, allow_failure, generates, unsupported, mistake, withheld = planned
            if mistake:
                self._mistakes[name] = mistake
            needs, after = awaited["needs"], awaited["after"]
            yield JobSpec(
                name,
                script or run,
                plans,
                cell,
                needs,
                after,
                tags,
                allow_failure,
                generates,
                unsupported,
                withheld=withheld | self._withheld(draft.node.file),
            )


def _withheld(files: Sequence[str], base: str) -> int:
    """Outside the project only a file's own mode counts, since most site files lie in a private home."""
    bits = 0
    for file in map(os.path.abspath, filter(os.path.isfile, files)):
        is_inside = file.startswith(os.path.join(base, ""))
        bits |= privacy.withheld(file) if is_inside else privacy.withheld_by(os.stat(file).st_mode)
    return bits


def executors_used(jobs: Sequence[JobSpec]) -> dict[str, None]:
    return {plan.executor: None for job in jobs if not job.unsupported for plan in job.plans}


def _matrices(drafts: Sequence[Draft], variables: Given, problems: Problems) -> list[Matrix | None]:
    """Each job's matrix, with the limits checked before any is expanded."""
    matrices: list[Matrix | None] = []
    jobs = characters = 0
    for draft in drafts:
        matrix = None
        if setting := draft.layer.get("matrix"):
            with problems:
                matrix = filled(setting.value, variables)
        matrices.append(matrix)
        jobs += matrix.size if matrix else 1
        if jobs > limits.JOBS:
            problems.add(
                draft.node.error_here(f"with {shown(draft.name)} there are more than {limits.JOBS:,} jobs")
            )
            problems.check()
        characters += matrix.name_length + matrix.size * len(draft.name) if matrix else 0
        if characters > limits.MADE_TEXT:
            problems.add(
                draft.node.error_here(f"the jobs' names come to more than {limits.MADE_TEXT:,} characters")
            )
            problems.check()
    return matrices


def _cells(draft: Draft, matrix: Matrix | None, variables: Given, problems: Problems) -> list[Cell]:
    """One empty cell for a plain job; none if its matrix has a mistake."""
    if matrix is None:
        given = draft.node.value.get("matrix") if isinstance(draft.node.value, dict) else None
        return [] if "matrix" in draft.layer or (given and not tables.is_null(given, MATRIX)) else [()]
    if (setting := draft.layer.get("matrix_exclude")) is None:
        return list(matrix.cells(()))
    with problems:
        excluded = filled(setting.value, variables)
        matrix.check(excluded, problems)
        if cells := list(matrix.cells(excluded)):
            return cells
        raise setting.node.error("drops every cell of the matrix")
    return []


def _refuse_cycles(
    jobs: list[JobSpec], expanded: list[tuple[Draft, Names, list[Cell]]], problems: Problems
) -> None:
    drafts: dict[str, Draft] = {}
    reported: set[str] = set()
    for cycle in cycles(jobs):
        drafts = drafts or {name: draft for draft, names, _ in expanded for name in names}
        draft = drafts[cycle[0]]
        if draft.name not in reported:
            reported.add(draft.name)
            steps = [shown(name) for name in cycle[:8]] + ["..."] * (len(cycle) > 8) + [shown(cycle[0])]
            node = (draft.layer.get("needs") or draft.layer["after"]).node
            problems.add(node.error_here(f"jobs wait for each other in a cycle: {' -> '.join(steps)}"))
