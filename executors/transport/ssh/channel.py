"""Defines what an SSH client gives us, and the messages for the ways in which a login fails for good."""

import shlex
from typing import Protocol

from executors.model.errors import Unreachable
from executors.model.jobs import Ssh

CONNECT_TIMEOUT = 15


class Channel(Protocol):
    """A channel is one login that runs one command."""

    def write(self, data: bytes) -> None:
        """Queues input for the command. It never waits or fails, so no request is ever half sent."""

    async def read(self) -> bytes:
        """Returns some of the command's output, or nothing once it has ended or the connection is gone."""

    async def failure(self) -> Unreachable:
        """Says why the output has ended."""

    async def close(self) -> None:
        """Hangs up, within a second."""


class NeedsPrompt(Unreachable):
    """The host wants something typed, and nobody could be asked. Nothing was sent in its place."""

    def __init__(self, host: str, what: str = "a password or a one-time code") -> None:
        super().__init__(
            f"{host} refused the login without {what}. The runjobs command asks for that when it starts at a "
            "terminal. Elsewhere, use a key that the host accepts (from your agent, if it has a passphrase), "
            "or log in yourself first with a ControlMaster",
            permanent=True,
        )


def refused(ssh: Ssh, host: str) -> Unreachable:
    return Unreachable(
        f"{host} refused the login, which is not repeated lest the account be locked. Check `user` and "
        f"`key`, and that `{_by_hand(ssh, host)}` works. Without a terminal, a key that has a passphrase "
        "must be in your agent" + ". For Kerberos, set `client: openssh`" * (ssh.client != "openssh"),
        permanent=True,
    )


def unknown_key(ssh: Ssh, host: str) -> Unreachable:
    return Unreachable(
        f"the host key of {host} is not known. Run `{_by_hand(ssh, host)}` once, and accept the key "
        "if its fingerprint is the one that the site publishes",
        permanent=True,
    )


def changed_key(ssh: Ssh, host: str) -> Unreachable:
    return Unreachable(
        f"the host key of {host} has changed or was revoked: someone may be posing as the host. If the "
        f"site confirms a new key, run `{_by_hand(ssh, host)}`, which names the line to remove from "
        f"{ssh.known_hosts or 'known_hosts'}, then run it again to accept the new key",
        permanent=True,
    )


def ssh_options(ssh: Ssh) -> list[str]:
    """Turns the site file's settings into arguments of `ssh`."""
    options = {
        "-p": ssh.port,
        "-l": ssh.user,
        "-i": ssh.key,
        "-o": ssh.known_hosts and f'UserKnownHostsFile="{ssh.known_hosts}"',
    }
    return [word for flag, value in options.items() if value for word in (flag, str(value))]


def _by_hand(ssh: Ssh, host: str) -> str:
    return shlex.join(["ssh", *ssh_options(ssh), host])
