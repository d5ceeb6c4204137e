"""Runs commands and moves files, here or over SSH. It knows nothing of jobs or schedulers."""

from executors.model.errors import Unreachable
from executors.model.jobs import Ssh
from executors.transport.base import Transport
from executors.transport.local import LocalTransport


def connect(ssh: Ssh | None) -> Transport:
    """Returns the transport for a host. Nothing is opened before its first use."""
    if ssh is None:
        return LocalTransport()
    from executors.transport.remote import RemoteTransport

    return RemoteTransport(ssh)


async def log_in_at_terminal(transport: Transport) -> None:
    """Logs in now if someone is at the terminal, and asks them for whatever the host wants.

    Raises Unreachable if they were asked in vain. Other failures show when the transport is used.
    """
    from executors.transport.ssh.prompts import PROMPTER, Prompter, at_terminal

    if not at_terminal():
        return
    prompter = Prompter(may_ask=True)
    token = PROMPTER.set(prompter)
    try:
        await transport.host()
    except Unreachable:
        if prompter.asked:
            raise
    finally:
        PROMPTER.reset(token)
