"""Runs commands and moves files, here or over SSH. Knows nothing of jobs or schedulers."""

from executors.model.jobs import Ssh
from executors.transport.base import Transport
from executors.transport.local import LocalTransport


def connect(ssh: Ssh | None) -> Transport:
    """The transport for a host. Nothing is opened before its first use."""
    if ssh is None:
        return LocalTransport()
    from executors.transport.remote import RemoteTransport

    return RemoteTransport(ssh)
