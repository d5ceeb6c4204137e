"""Describes a new run: its name and id, its scheduler jobs' names, and its configuration in history."""

import json
import os
import time
from binascii import crc32
from collections.abc import Iterable, Sequence
from contextlib import suppress

from executors.config import Options, Site, Workflow
from executors.config.site.loading import NO_SITE
from executors.config.site.search import is_found_by_name
from executors.config.syntax.templates import VARS_PREFIX
from executors.history.checkout import checked_out
from executors.history.store import chosen_folder, stamp
from executors.journal.reader import RUNS
from executors.model.jobs import ExecutorSpec, JobSpec, Origin, RunSpec


def new_spec(
    name: str,
    site: Site,
    options: Options,
    executors: Iterable[ExecutorSpec],
    jobs: Sequence[JobSpec] = (),
    *,
    base: str = "",
    path: str = "",
    file: str | None = None,
    ctest_config: str | None = None,
) -> RunSpec:
    """Relative paths start from `base`. History knows the run by `path`, or else by its `file` or `base`.

    A run's executors are fixed at its start, so they include those that generated jobs may ask for.
    """
    base = base or os.getcwd()
    for_generated = (plan.executor for job in jobs if job.generates for plan in job.generates.plans)
    origin = Origin(
        "" if options.name else os.path.realpath(path or file or base),
        variables_of(options),
        ctest_config or "",
        _checksum(file) if file else "",
        is_ctest=ctest_config is not None,
        has_variables=bool(site.variables),
        executor_is_forced=bool(options.executor),
        site_file=_site_file(site, base if options.name else ""),
    )
    spec = RunSpec(
        id="",
        name=name,
        base=base,
        prefix="",
        executors=tuple(dict.fromkeys([*executors, *(site.executors[each] for each in for_generated)])),
        fail_fast=options.fail_fast,
        deadline=options.deadline,
        supersede=options.supersede,
        file=file,
        history=chosen_folder(options.history),
        site=site.name or "",
        origin=origin,
        allow_empty=options.allow_empty,
        baselines=options.baselines,
        options=options.stored(os.path.abspath(site.files[-1]) if site.files else NO_SITE),
    )
    return renewed(spec)


def spec_for(path: str, workflow: Workflow, options: Options) -> RunSpec:
    """Describes the run of a job file."""
    name, file = options.name or workflow.name, os.path.abspath(path)
    spec = new_spec(
        name, workflow.site, options, workflow.executors, workflow.jobs, base=workflow.base, file=file
    )
    if workflow.checksum and spec.origin:  # An edit of an included file is an edit of the job file.
        checksum = f"{crc32(spec.origin.file_checksum.encode(), workflow.checksum):08x}"
        spec = spec._replace(origin=spec.origin._replace(file_checksum=checksum))
    is_remote = any(each.ssh for each in spec.executors)
    folders = tuple(each for each in workflow.folders if is_remote and each.split("/")[0] != "..")
    return spec._replace(upload=tuple(workflow.upload), folders=folders)


def renewed(spec: RunSpec) -> RunSpec:
    """Gives the run a new id, which sorts by time, and the commit that is checked out.

    A `--supersede` key goes into the names of the scheduler jobs, where a later run can find it.
    """
    seconds, milliseconds = divmod(time.time_ns() // 10**6, 1000)
    unique = os.urandom(5).hex()
    key = f"{_digest(spec.supersede)}-" if spec.supersede else ""
    commit, branch = checked_out(spec.base)
    id = f"{stamp(seconds)}-{milliseconds:03}{unique[:4]}"
    return spec._replace(id=id, prefix=f"rj-{key}{unique}", commit=commit, branch=branch)


def folder_for(spec: RunSpec, chosen: str | None) -> str:
    return os.path.abspath(os.path.expanduser(chosen) if chosen else os.path.join(RUNS, spec.id))


def variables_of(options: Options) -> tuple[str, ...]:
    """A value may be a secret, and a history folder may be shared, so only its digest is kept."""
    return tuple(
        f"{name.removeprefix(VARS_PREFIX)}=#{_digest(json.dumps(value))}"
        for name, value in sorted(dict(options.var).items())
    )


def _site_file(site: Site, moving: str) -> str:
    """If the run's folder may move, only a path within that folder tells one site file from another."""
    if not site.files or not os.path.isfile(site.files[-1]) or is_found_by_name(site.files[-1]):
        return ""
    path = os.path.realpath(site.files[-1])
    if not moving:
        return path
    within = os.path.relpath(path, os.path.realpath(moving))
    return "" if within.startswith("../") else within


def _checksum(path: str) -> str:
    """A job file that is a pipe has no checksum, since it cannot be read a second time."""
    with suppress(OSError):
        if os.path.isfile(path):
            with open(path, "rb") as stream:
                return f"{crc32(stream.read()):08x}"
    return ""


def _digest(text: str) -> str:
    from hashlib import sha256  # Most runs never need it.

    return sha256(os.fsencode(text)).hexdigest()[:12]
