"""Makes a run's executors at their first use. Those on one host share one login."""

from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from typing import Self

import anyio

from executors.model.errors import ConfigError
from executors.model.jobs import ExecutorSpec, Ssh
from executors.schedulers import TYPES, executor_for
from executors.schedulers.base import Executor
from executors.transport import connect, log_in_at_terminal
from executors.transport.base import Transport
from executors.transport.local import LocalTransport


class Connections:
    """Leaving its `async with` block ends the logins."""

    def __init__(self, specs: Iterable[ExecutorSpec] = ()) -> None:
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
            self._executors[name] = executor_for(spec, self.transport(spec.ssh))
        return self._executors[name]

    def transport(self, ssh: Ssh | None) -> Transport:
        if ssh not in self._transports:
            self._transports[ssh] = connect(ssh)
        return self._transports[ssh]

    async def log_in(self, specs: Iterable[ExecutorSpec]) -> None:
        """Logs in to these executors' hosts now, if there is a terminal at which to ask for passwords.

        Only commands call this, so the library never asks.
        """
        for ssh in dict.fromkeys(spec.ssh for spec in specs if spec.ssh):
            await log_in_at_terminal(self.transport(ssh))

    def share_logins_of(self, other: Self) -> None:
        self._transports = other._transports | {None: self.here}

    async def close(self) -> None:
        with anyio.CancelScope(shield=True):
            async with anyio.create_task_group() as tasks:
                for transport in self._transports.values():
                    tasks.start_soon(transport.close)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.close()


@asynccontextmanager
async def logged_in(specs: Iterable[ExecutorSpec]) -> AsyncIterator[Connections]:
    async with Connections(specs := list(specs)) as connections:
        await connections.log_in(specs)
        yield connections
