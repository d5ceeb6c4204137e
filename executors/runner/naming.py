"""What a new run and its scheduler jobs are called."""

import json
import os
import time
from binascii import crc32
from collections.abc import Iterable
from contextlib import suppress

from executors.config import Options, Site, Workflow
from executors.config.syntax.templates import VARS_PREFIX
from executors.history.checkout import checked_out
from executors.history.store import chosen_folder
from executors.journal.reader import RUNS
from executors.model.jobs import ExecutorSpec, Origin, RunSpec


def new_spec(
    name: str, base: str, executors: Iterable[ExecutorSpec], upload: Iterable[str], options: Options
) -> RunSpec:
    spec = RunSpec(
        "",
        name,
        base,
        "",
        tuple(executors),
        tuple(upload),
        options.fail_fast,
        options.deadline,
        options.supersede,
        history="",
        allow_empty=options.allow_empty,
    )
    return renamed(spec)


def spec_for(path: str, workflow: Workflow, options: Options) -> RunSpec:
    name = options.name or workflow.name
    spec = new_spec(name, workflow.base, workflow.executors, workflow.upload, options)
    return with_history(spec._replace(file=os.path.abspath(path)), workflow.site, options)


def with_history(
    spec: RunSpec,
    site: Site,
    options: Options,
    runs: str = RUNS,
    path: str = "",
    ctest_config: str | None = None,
) -> RunSpec:
    """Makes it a run that reads history and is remembered there. For ctest, `path` is the build folder."""
    origin = Origin(
        "" if options.name else os.path.realpath(path or spec.file or spec.base),
        variables_of(options),
        ctest_config or "",
        _checksum(spec.file) if spec.file else "",
        is_ctest=ctest_config is not None,
        has_variables=bool(site.variables),
        executor_is_forced=bool(options.executor),
    )
    history = chosen_folder(options.history, runs)
    return with_commit(spec._replace(history=history, site=site.name or "", origin=origin))


def variables_of(options: Options) -> tuple[str, ...]:
    """A value may be a secret, and a history folder may be shared, so only its digest is kept."""
    return tuple(
        f"{name.removeprefix(VARS_PREFIX)}=#{_digest(json.dumps(value))}"
        for name, value in sorted(dict(options.var).items())
    )


def with_commit(spec: RunSpec) -> RunSpec:
    commit, branch = checked_out(spec.base)
    return spec._replace(commit=commit, branch=branch)


def _checksum(path: str) -> str:
    """A pipe cannot be read a second time."""
    with suppress(OSError):
        if os.path.isfile(path):
            with open(path, "rb") as stream:
                return f"{crc32(stream.read()):08x}"
    return ""


def _digest(text: str) -> str:
    from hashlib import sha256  # most runs never need it

    return sha256(os.fsencode(text)).hexdigest()[:12]


def renamed(spec: RunSpec) -> RunSpec:
    """Ids sort by time. A `--supersede` key is in the jobs' names, where a later run can find it."""
    seconds, micro = divmod(time.time_ns() // 1000, 10**6)
    unique = os.urandom(5).hex()
    stamp = time.strftime("%Y%m%d-%H%M%S", time.gmtime(seconds))
    key = f"{_digest(spec.supersede)}-" if spec.supersede else ""
    return spec._replace(id=f"{stamp}-{micro // 1000:03}{unique[:4]}", prefix=f"rj-{key}{unique}")


def folder_for(spec: RunSpec, chosen: str | os.PathLike[str] | None) -> str:
    return os.path.abspath(os.path.expanduser(chosen) if chosen else os.path.join(RUNS, spec.id))
