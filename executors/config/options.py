"""The options of the command and of the library's Runner."""

from collections.abc import Iterable, Mapping
from datetime import timedelta
from os import PathLike
from typing import Any, Literal, NamedTuple

from executors.config.source.problems import Problems
from executors.config.source.tree import Node, from_python
from executors.config.syntax import keys, values
from executors.config.syntax.tables import Layer, Setting
from executors.config.syntax.variables import VAR_OPTION
from executors.model.jobs import AllocationSpec


class Options(NamedTuple):
    site: str | None = None
    executor: tuple[str, ...] | None = None
    account: str | None = None
    max_pend_time: float | None = None
    poll_interval: float | None = None
    max_jobs: int | None = None
    retries: int | None = None
    only: tuple[str, ...] = ()
    tag: tuple[str, ...] = ()
    fail_fast: bool = False
    deadline: float | None = None
    supersede: str | None = None
    allocation: AllocationSpec | Literal[False] | None = None  # False lifts the jobs' own
    var: tuple[tuple[str, Any], ...] = ()  # by names such as `vars.big`
    exclude: tuple[str, ...] = ()
    exclude_tag: tuple[str, ...] = ()
    stacks: bool | None = None
    history: str | None = None
    name: str | None = None
    allow_empty: bool = False


_FOR_JOBS = ("executor", "account", "max_pend_time", "retries", "allocation", "stacks")
_FOR_EXECUTORS = ("poll_interval", "max_jobs")
_KINDS = {
    **{name: keys.SITE_DEFAULTS[name].kind for name in (*_FOR_JOBS, *_FOR_EXECUTORS)},
    "site": values.TEXT,
    "only": values.many(values.TEXT),
    "tag": values.many(values.WORD),
    "exclude": values.many(values.TEXT),
    "exclude_tag": values.many(values.WORD),
    "var": VAR_OPTION,
    "fail_fast": values.FLAG,
    "allow_empty": values.FLAG,
    "deadline": values.duration(),
    "supersede": values.TEXT,
    "history": values.TEXT,
    "name": values.TEXT,
}


def read_options(
    *,
    site: str | PathLike[str] | None = None,
    executor: str | Iterable[str] | None = None,
    account: str | None = None,
    max_pend_time: str | float | timedelta | None = None,
    poll_interval: str | float | timedelta | None = None,
    max_jobs: int | str | None = None,
    retries: int | str | None = None,
    only: str | Iterable[str] | None = (),
    tag: str | Iterable[str] | None = (),
    fail_fast: bool = False,
    allow_empty: bool = False,
    deadline: str | float | timedelta | None = None,
    supersede: str | None = None,
    allocation: str | Mapping[str, object] | None = None,
    var: str | Iterable[str] | Mapping[str, object] | None = None,
    exclude: str | Iterable[str] | None = (),
    exclude_tag: str | Iterable[str] | None = (),
    history: str | PathLike[str] | None = None,
    name: str | None = None,
    stacks: bool | None = None,
) -> Options:
    """Takes command-line text or Python values."""
    given = {key: value for key, value in locals().items() if value is not None}
    found: dict[str, Any] = {}
    problems = Problems()
    for key, value in given.items():
        with problems:
            found[key] = _KINDS[key].read(from_python(value, "", 0, _flag(key)))
    problems.check()
    if "allocation" in found:
        found["allocation"] = found["allocation"] or False
    return Options(**found)


def job_layer(options: Options) -> Layer:
    return _layer(options, _FOR_JOBS)


def executor_layer(options: Options) -> Layer:
    return _layer(options, _FOR_EXECUTORS)


def _layer(options: Options, names: Iterable[str]) -> Layer:
    given = ((name, getattr(options, name)) for name in names)
    return {name: Setting(value, Node("", "", 0, _flag(name))) for name, value in given if value is not None}


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")
