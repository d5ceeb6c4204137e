"""A run's executors, made at their first use. Those on one host share one login."""

from collections.abc import Iterable
from typing import Self

import anyio

from executors.model.errors import ConfigError
from executors.model.jobs import ExecutorSpec, Ssh
from executors.schedulers import TYPES
from executors.schedulers.base import Executor
from executors.transport import connect
from executors.transport.base import Transport
from executors.transport.local import LocalTransport


class Connections:
    def __init__(self, specs: Iterable[ExecutorSpec]) -> None:
        self.here = LocalTransport()
        self._specs = {spec.name: spec for spec in specs}
        self._transports: dict[Ssh | None, Transport] = {None: self.here}
        self._executors: dict[str, Executor] = {}

    def executor(self, name: str) -> Executor:
        if name not in self._executors:
            spec = self._specs[name]
            if spec.type not in TYPES:
                raise ConfigError(
                    f"{name}: no package that offers the executor type {spec.type!r} is installed"
                )
            if spec.ssh not in self._transports:
                self._transports[spec.ssh] = connect(spec.ssh)
            self._executors[name] = TYPES[spec.type](spec, self._transports[spec.ssh])
        return self._executors[name]

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        with anyio.CancelScope(shield=True):
            async with anyio.create_task_group() as tasks:
                for transport in self._transports.values():
                    tasks.start_soon(transport.close)
