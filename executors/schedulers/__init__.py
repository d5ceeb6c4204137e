"""The executors, one module for each scheduler. Each is imported only when a job uses it."""

import os
from collections.abc import Iterator, Mapping
from functools import cache
from importlib import import_module

from executors.model import enclosing
from executors.model.errors import ConfigError
from executors.model.jobs import BUILT_IN, ExecutorSpec
from executors.schedulers.base import Executor
from executors.transport.base import Transport

ENTRY_POINTS = "runjobs.executors"


@cache
def _installed() -> dict[str, str]:
    from importlib.metadata import entry_points  # slow to import and to ask

    return {point.name: point.value for point in entry_points(group=ENTRY_POINTS)}


class _Types(Mapping[str, type[Executor]]):
    """Executor classes by their `type` in a site file: ours, then those of other packages."""

    def __getitem__(self, name: str) -> type[Executor]:
        target = f"{__name__}.{name}:{name.capitalize()}Executor" if name in BUILT_IN else _installed()[name]
        module, _, attribute = target.partition(":")
        try:
            found = getattr(import_module(module), attribute)
        except (ImportError, AttributeError) as error:
            raise ConfigError(f"executor type {name!r} ({target}) cannot be loaded: {error}") from error
        if not (isinstance(found, type) and issubclass(found, Executor)):
            raise ConfigError(f"executor type {name!r} ({target}) is not a subclass of Executor")
        return found

    def __contains__(self, name: object) -> bool:
        return name in BUILT_IN or name in _installed()

    def __iter__(self) -> Iterator[str]:
        return iter(dict.fromkeys([*BUILT_IN, *_installed()]))

    def __len__(self) -> int:
        return len({*BUILT_IN, *_installed()})


TYPES: Mapping[str, type[Executor]] = _Types()


def executor_for(spec: ExecutorSpec, transport: Transport) -> Executor:
    executor = TYPES[spec.type](spec, transport)
    if spec.current:
        from executors.schedulers.current import CurrentExecutor

        return CurrentExecutor(executor)
    submits_from_here = executor.abilities.queued and not transport.remote
    executor.inside_allocation = submits_from_here and bool(enclosing.scheduler_of(os.environ))
    return executor
