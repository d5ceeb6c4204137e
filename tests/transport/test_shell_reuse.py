"""The local shells, when the event loop is too busy to read their replies at once."""

from executors.testing.project import eventually
from executors.transport.local import LocalTransport


async def test_a_shell_that_has_replied_gets_the_next_line(tmp_path):
    def is_waiting(pid):
        with open(f"/proc/{pid}/wchan") as file:
            return "pipe" in file.read()

    transport, pids = LocalTransport(), set()
    for number in range(5):
        done = tmp_path / str(number)
        [process] = await transport.start("/dev/null", [f": >{done}"], "label", lambda: None)
        pids.add(process.pid)
        # This blocks the loop.
        eventually(lambda done=done, pid=process.pid: done.exists() and is_waiting(pid), "it has replied")
    await transport.close()
    assert len(pids) == 1
