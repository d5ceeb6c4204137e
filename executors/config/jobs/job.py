"""A job written in Python."""

import sys
from collections.abc import Iterable, Mapping
from typing import Unpack

from executors.config.jobs.draft import read_draft
from executors.config.source.problems import Problems
from executors.config.source.tree import Node, from_python
from executors.config.syntax.keys import Names, OwnKeys, SharedKeys
from executors.config.syntax.templates import as_data
from executors.config.syntax.values import any_text


class JobKeys(OwnKeys, SharedKeys, total=False):
    executor: Names
    needs: "str | Job | Iterable[str | Job] | None"
    after: "str | Job | Iterable[str | Job] | None"
    overrides: Mapping[str, Mapping[str, object]] | None
    sites: Mapping[str, Mapping[str, object]] | None


class Job:
    """Takes the keys of a job in a job file, as Python values or as the text that a file would hold.

    A mistake raises ConfigError, which names the line that made the Job.
    """

    __slots__ = ("draft",)

    def __init__(self, name: str, **keys: Unpack[JobKeys]) -> None:
        caller = sys._getframe(1)
        file, line = caller.f_code.co_filename, caller.f_lineno
        name = any_text(from_python(name, file, line, "name"))
        problems = Problems()
        self.draft = read_draft(name, _with_data(from_python(_with_names(keys), file, line)), problems)
        problems.check()

    @property
    def name(self) -> str:
        return self.draft.name

    def __repr__(self) -> str:
        return f"Job({self.name!r})"


def _with_data(job: Node) -> Node:
    """With no matrix, `${{ x }}` names nothing, so `command`, `args` and `env` keep it."""
    if not isinstance(job.value, dict) or "matrix" in job.value:
        return job
    keys = dict(job.value)
    if (sites := keys.get("sites")) and isinstance(sites.value, dict):
        if any(isinstance(each.value, dict) and "matrix" in each.value for each in sites.value.values()):
            return job
        keys["sites"] = sites.holding({name: _with_data(each) for name, each in sites.value.items()})
    return job.holding(keys | {key: as_data(keys[key]) for key in ("command", "args", "env") if key in keys})


def _with_names(keys: object) -> object:
    """Puts names in place of the Jobs in `needs` and `after`."""
    if not isinstance(keys, Mapping):
        return keys
    plain = {key: _names(value) if key in ("needs", "after") else value for key, value in keys.items()}
    if isinstance(sites := plain.get("sites"), Mapping):
        plain["sites"] = {site: _with_names(each) for site, each in sites.items()}
    return plain


def _names(jobs: object) -> object:
    if isinstance(jobs, Iterable) and not isinstance(jobs, str | bytes | Mapping):
        return [job.name if isinstance(job, Job) else job for job in jobs]
    return jobs.name if isinstance(jobs, Job) else jobs
