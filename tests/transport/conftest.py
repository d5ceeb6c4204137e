"""Transports to test, kept away from the user's own ssh config and agent."""

from collections.abc import AsyncIterator, Callable, Iterator
from pathlib import Path

import pytest

from executors.model.jobs import Ssh
from executors.transport import connect
from executors.transport.base import Transport
from tests.testbed.sshd import Sshd
from tests.transport.helpers import CLIENTS

INHERITED = {"SITE_A": "a", "SITE_B": "b"}


@pytest.fixture(autouse=True)
def own_config(ssh_config: Path) -> None:
    """Every test here uses it."""


@pytest.fixture(params=CLIENTS)
def client(request: pytest.FixtureRequest) -> str:
    return str(request.param)


@pytest.fixture(scope="session")
def shared_server(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Sshd]:
    with Sshd(tmp_path_factory.mktemp("sshd"), max_sessions=1, noisy=True, env=INHERITED) as server:
        yield server


@pytest.fixture
def server(tmp_path: Path) -> Iterator[Sshd]:
    with Sshd(tmp_path / "sshd", max_sessions=2, noisy=True) as server:
        yield server


@pytest.fixture
async def reach() -> AsyncIterator[Callable[[Ssh | None], Transport]]:
    """Makes transports, and closes them after the test."""
    made: list[Transport] = []

    def make(ssh: Ssh | None) -> Transport:
        made.append(connect(ssh))
        return made[-1]

    yield make
    for transport in made:
        await transport.close()
