"""Loads a whole job file."""

import os
from functools import partial
from typing import Any, NamedTuple

from executors.config.jobs.allocation_time import AllocationTimes
from executors.config.jobs.draft import Draft, read_draft
from executors.config.jobs.resolver import Resolver, executors_used
from executors.config.jobs.selection import select
from executors.config.options import Options
from executors.config.site.loading import Site, Types, load_site
from executors.config.source.problems import Problems
from executors.config.source.tree import Node
from executors.config.syntax import keys, tables, values
from executors.config.syntax.tables import Layer, Table
from executors.config.syntax.templates import filled
from executors.model.errors import ConfigError
from executors.model.jobs import ExecutorSpec, JobSpec


class Workflow(NamedTuple):
    name: str
    base: str  # the file's folder
    site: Site
    jobs: list[JobSpec]
    upload: tuple[str, ...]
    executors: tuple[ExecutorSpec, ...]  # those that the jobs use
    folders: tuple[str, ...] = ()  # those of the included files, from `base`
    checksum: int = 0  # of the included files


def load_file(
    path: str | os.PathLike[str], options: Options, types: Types, *, only_checking: bool = False
) -> Workflow:
    """Raises ConfigError with every mistake that can be found."""
    problems = Problems()
    with problems:
        workflow = _load(os.fspath(path), options, types, problems, only_checking)
    problems.check()
    return workflow


def _load(path: str, options: Options, types: Types, problems: Problems, only_checking: bool) -> Workflow:
    from executors.config.source import document

    try:
        root = document.read(path, problems)
    except OSError as error:
        raise ConfigError(f"{path}: cannot be read: {error.strerror}") from None
    top, defaults, drafts = read_jobs(root, keys.JOB_FILE, problems, "a job file")
    site = load_site(options, types, top, only_checking=only_checking)
    found: dict[str, Any] = {"name": os.path.splitext(os.path.basename(path))[0], "upload": ()}
    for key in found.keys() & top.keys():
        with problems:
            found[key] = filled(top[key].value, site.variables)
    base = os.path.dirname(os.path.abspath(path))
    folders, checksum = {}, 0
    if "include" in top:
        from executors.config.jobs.includes import Includes  # Most files include none.

        read = partial(read_jobs, table=keys.JOB_FILE, problems=problems, what="a job file")
        included = Includes(path, read, site.variables, problems)
        with problems:
            included.read(top)
        drafts, checksum = drafts + included.drafts, included.checksum
        folders = {each.scope.folder: None for each in included.drafts if each.scope and each.scope.folder}
        found["upload"] += tuple(included.upload)
    jobs = Resolver(site, options, types, base, defaults).resolve_drafts(drafts, problems)
    jobs = site.variables.checked(jobs, [name for name, _ in options.var])
    jobs = AllocationTimes().agreed(select(jobs, options))
    executors = tuple(site.executors[name] for name in executors_used(jobs))
    return Workflow(found["name"], base, site, jobs, found["upload"], executors, tuple(folders), checksum)


def read_jobs(root: Node, table: Table, problems: Problems, what: str) -> tuple[Layer, Layer, list[Draft]]:
    """Returns a file's top-level keys, its `defaults` and its `jobs`."""
    values.mapping(root, "jobs: {build: {run: make}}")
    top = tables.read(tables.without_anchors(root), table, problems, what)
    defaults = tables.read_defaults(top, keys.DEFAULTS, problems, "`defaults`")
    if not (node := tables.section(top, "jobs")):
        if "include" in table and tables.section(top, "include"):
            return top, defaults, []
        if "include" in table and "include" not in top and "include" in values.mapping(root):
            problems.check()  # It has a mistake, which says more.
        where = top["jobs"].node if "jobs" in top else root
        raise where.error_here("there are no jobs; list them below `jobs:`, as in `build: {run: make}`")
    jobs = values.mapping(node, "build: {run: make}")
    return top, defaults, [read_draft(name, job, problems) for name, job in jobs.items()]
