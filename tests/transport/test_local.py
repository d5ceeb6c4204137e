"""What only the transport to this machine has to get right."""

import anyio

from executors.transport.local import LocalTransport


async def test_a_command_that_is_cancelled_as_it_starts_is_collected_by_us_alone(monkeypatch):
    """asyncio would collect it twice if the start itself were cancelled, and print a warning."""
    open_process, started = anyio.open_process, []

    async def cancelled_meanwhile(*arguments, **options):
        scope.cancel()
        started.append(await open_process(*arguments, **options))
        return started[0]

    monkeypatch.setattr(anyio, "open_process", cancelled_meanwhile)
    with anyio.CancelScope() as scope:
        await LocalTransport().run(["sleep", "600"], timeout=600)
    assert scope.cancelled_caught
    assert await started[0].wait() == -9
