"""A job written in Python."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Mapping, Sequence
from datetime import timedelta
from os import PathLike
from typing import Never

from executors.config.jobs.draft import read_draft
from executors.config.source.problems import Problems
from executors.config.source.tree import Node, from_python
from executors.config.syntax.templates import as_data
from executors.config.syntax.values import any_text

Path = str | PathLike[str]
Count = int | str
Duration = str | float | timedelta
Names = str | Iterable[str]


class Job:
    """Takes the keys of a job in a job file, as Python values or as the text that a file would hold.

    A mistake raises ConfigError, which names the line that made the Job.
    """

    __slots__ = ("draft",)

    def __init__(
        self,
        name: str,
        *,
        run: str | None = None,
        script: Path | None = None,
        ctest: Path | Mapping[str, object] | None = None,
        generates: Path | None = None,
        args: str | Sequence[object] | None = None,
        needs: str | Job | Iterable[str | Job] | None = None,
        after: str | Job | Iterable[str | Job] | None = None,
        matrix: Mapping[str, object] | Iterable[Mapping[str, object]] | None = None,
        matrix_exclude: Mapping[str, object] | Iterable[Mapping[str, object]] | None = None,
        executor: Names | None = None,
        shell: Path | Sequence[Path] | None = None,
        cwd: Path | None = None,
        env: Mapping[str, object] | None = None,
        pass_env: Names | None = None,
        setup: str | None = None,
        nodes: Count | None = None,
        tasks: Count | None = None,
        tasks_per_node: Count | None = None,
        cpus_per_task: Count | None = None,
        gpus: Count | None = None,
        memory: str | Sequence[str] | None = None,
        exclusive: bool | str | None = None,
        exclude_nodes: Names | None = None,
        queue: str | None = None,
        qos: str | None = None,
        account: str | None = None,
        options: str | Sequence[str] | None = None,
        time: str | timedelta | None = None,
        max_pend_time: Duration | None = None,
        silence_timeout: Duration | None = None,
        expect: Mapping[str, object] | None = None,
        metrics: Mapping[str, object] | None = None,
        retries: Count | None = None,
        infra_retries: Count | None = None,
        tempfail_codes: Count | Iterable[Count] | None = None,
        skip_codes: Count | Iterable[Count] | None = None,
        pack: Count | Mapping[str, Count] | None = None,
        allocation: str | Mapping[str, object] | None = None,
        locks: Names | None = None,
        alone: bool | str | None = None,
        keep_processes: bool | str | None = None,
        requires: Names | None = None,
        sites: Mapping[str, Mapping[str, object]] | None = None,
        tags: Names | None = None,
        allow_failure: bool | str | None = None,
        download: Path | Iterable[Path] | None = None,
        artifacts: Path | Iterable[Path] | None = None,
        stacks: bool | str | None = None,
        **unknown: Never,
    ) -> None:
        given = {key: value for key, value in locals().items() if value is not None}
        for key in ("self", "name", "unknown"):
            given.pop(key, None)
        given.update(unknown)
        caller = sys._getframe(1)
        file, line = caller.f_code.co_filename, caller.f_lineno
        problems = Problems()
        nodes_by_key: dict[str, Node] = {}
        for key, value in given.items():
            with problems:
                nodes_by_key[key] = from_python(_plain(key, value), file, line, key)
        problems.check()
        name = any_text(from_python(name, file, line, "name"))
        node = Node(nodes_by_key, file, line)
        self.draft = read_draft(name, _with_data(node), problems)
        problems.check()

    @property
    def name(self) -> str:
        return self.draft.name

    def __repr__(self) -> str:
        return f"Job({self.name!r})"


def _with_data(job: Node) -> Node:
    """With no matrix, `${{ x }}` names nothing, so `args` and `env` keep it."""
    if not isinstance(job.value, dict) or "matrix" in job.value:
        return job
    keys = dict(job.value)
    if (sites := keys.get("sites")) and isinstance(sites.value, dict):
        if any(isinstance(each.value, dict) and "matrix" in each.value for each in sites.value.values()):
            return job
        keys["sites"] = sites.holding({name: _with_data(each) for name, each in sites.value.items()})
    return job.holding(keys | {key: as_data(keys[key]) for key in ("args", "env") if key in keys})


def _plain(key: str, value: object) -> object:
    """With names in place of the Jobs in `needs` and `after`."""
    if key == "sites" and isinstance(value, Mapping):
        return {
            site: {name: _plain(name, each) for name, each in keys.items()}
            if isinstance(keys, Mapping)
            else keys
            for site, keys in value.items()
        }
    return _names(value) if key in ("needs", "after") else value


def _names(jobs: object) -> object:
    if isinstance(jobs, Job):
        return jobs.name
    if isinstance(jobs, Iterable) and not isinstance(jobs, str | bytes | Mapping):
        return [job.name if isinstance(job, Job) else job for job in jobs]
    return jobs
