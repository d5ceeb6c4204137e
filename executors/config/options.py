"""The options of the command and of the library's Runner."""

import os
from collections.abc import Iterable
from typing import Annotated, Any, Literal, NamedTuple

from executors.config.source.tree import Node
from executors.config.syntax import keys, tables
from executors.config.syntax.tables import Key, Layer, Setting
from executors.config.syntax.values import FLAG, TEXT, WORD, duration, many
from executors.config.syntax.variables import VAR_OPTION, one_or_many
from executors.model.evidence import ON_THEIR_HOST
from executors.model.jobs import AllocationSpec, JobOptions


def _baselines_folder(text: str) -> str:
    """One on a remote host stays as it is, and starts from the home folder there."""
    if text == ON_THEIR_HOST:
        raise ValueError(f"needs a folder, as in {ON_THEIR_HOST}/scratch/baselines")
    return text if text.startswith(ON_THEIR_HOST) else os.path.abspath(os.path.expanduser(text))


class Options(NamedTuple):
    """An option is read as the kind that it names here, or else as a site's key of the same name."""

    site: Annotated[str | None, TEXT] = None
    executor: tuple[str, ...] | None = None
    account: str | None = None
    max_pend_time: float | None = None
    poll_interval: float | None = None
    max_jobs: int | None = None
    retries: int | None = None
    only: Annotated[tuple[str, ...], many(TEXT)] = ()
    tag: Annotated[tuple[str, ...], many(WORD)] = ()
    fail_fast: Annotated[bool, FLAG] = False
    deadline: Annotated[float | None, duration()] = None
    supersede: Annotated[str | None, TEXT] = None
    allocation: AllocationSpec | Literal[False] | None = None  # False lifts the jobs' own
    var: Annotated[tuple[tuple[str, Any], ...], VAR_OPTION] = ()  # by names such as `vars.big`
    exclude: Annotated[tuple[str, ...], many(TEXT)] = ()
    exclude_tag: Annotated[tuple[str, ...], many(WORD)] = ()
    stacks: bool | None = None
    history: Annotated[str | None, TEXT] = None
    baselines: Annotated[str, TEXT.then(_baselines_folder)] = ""
    name: Annotated[str | None, TEXT] = None
    allow_empty: Annotated[bool, FLAG] = False

    def layer(self, names: Iterable[str]) -> Layer:
        """Returns the options that are set among these keys, as the strongest level of their settings."""
        given = {name: getattr(self, name, None) for name in names}
        return {
            name: Setting(value, Node("", "", 0, tables.flag(name)))
            for name, value in given.items()
            if value is not None
        }

    def stored(self, site: str) -> JobOptions:
        alike = JobOptions(**{name: getattr(self, name) for name in _STORED})
        return alike._replace(
            site=site,
            allocation=self.allocation or None,
            lifts_allocations=self.allocation is False,
            var=tuple((name, (value,) if isinstance(value, str) else value) for name, value in self.var),
        )

    @classmethod
    def recalled(cls, stored: JobOptions) -> "Options":
        return cls(**{name: getattr(stored, name) for name in _STORED})._replace(
            allocation=False if stored.lifts_allocations else stored.allocation,
            var=tuple((name, one_or_many(texts)) for name, texts in stored.var),
        )


_STORED = [name for name in JobOptions._fields if name in Options._fields]

_TABLE = {
    name: keys.SITE_DEFAULTS.get(name) or Key(annotation.__metadata__[0], "")
    for name, annotation in Options.__annotations__.items()
}


def read_options(**given: object) -> Options:
    """Takes the fields of `Options`, as command-line text or as Python values."""
    found = {name: setting.value for name, setting in tables.read_flags(given, _TABLE).items()}
    if "allocation" in found:
        found["allocation"] = found["allocation"] or False
    return Options(**found)
