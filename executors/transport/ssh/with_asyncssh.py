"""Logs in with asyncssh, after the user's ssh config. Importing this takes a third of a second."""

import os
import re
import warnings
from contextlib import suppress
from typing import Any

import anyio
import anyio.to_thread

from executors.model.errors import Unreachable
from executors.model.jobs import Ssh
from executors.model.words import duration, one_line
from executors.transport.ssh.channel import CONNECT_TIMEOUT, Channel, changed_key, refused, unknown_key

warnings.filterwarnings("ignore", module=r"asyncssh\b")  # it names ciphers that cryptography deprecates

import asyncssh  # noqa: E402

_MOST_JUMPS = 8


async def log_in(ssh: Ssh, host: str, command: str) -> Channel:
    chain: list[asyncssh.SSHClientConnection] = []  # any jump hosts, then the host
    try:
        await _connect(ssh, host, chain)
        process: asyncssh.SSHClientProcess[Any] = await chain[-1].create_process(
            command, encoding=None, request_pty=False, x11_forwarding=False
        )
    except BaseException as error:
        for connection in reversed(chain):
            connection.abort()
        if isinstance(error, asyncssh.Error | OSError):
            raise Unreachable(f"{host} would not open a session: {error}") from error
        raise
    return _Channel(host, chain, process)


async def _connect(ssh: Ssh, host: str, chain: list[asyncssh.SSHClientConnection], depth: int = 0) -> None:
    """Adds the host to the chain. We make the jumps ourselves, so that `_options` holds for each of them."""
    try:
        options = await anyio.to_thread.run_sync(_options, ssh, host, abandon_on_cancel=True)
        jumps = [_jump(text) for text in options["tunnel"].split(",") if text and not chain]
        if depth > _MOST_JUMPS:
            raise ValueError("ProxyJump goes round in a circle")
    except (OSError, ValueError) as error:
        raise _unusable(host, error) from error
    for jump in jumps:
        await _connect(jump, jump.hosts[0], chain, depth + 1)
    options["tunnel"] = chain[-1] if chain else None
    try:
        chain.append(await asyncssh.connect(**options))
    except (asyncssh.Error, OSError, ValueError) as error:
        raise _explain(ssh, host, error, options["known_hosts"].has_host) from error


def _jump(text: str) -> Ssh:
    """One entry of a ProxyJump: `[ssh://][user@]host[:port]`."""
    user, _, place = text.removeprefix("ssh://").rpartition("@")
    match = re.fullmatch(r"(\[.+\]|[^:]+):(\d+)", place)
    host, port = (match[1], int(match[2])) if match else (place, None)
    return Ssh((host.strip("[]"),), port, user or None)


class _KnownHosts:
    """Notes whether the host had an entry: asyncssh says the same of an unknown key and a changed one."""

    def __init__(self, files: list[str]) -> None:
        self._entries = asyncssh.read_known_hosts(files)
        self.has_host = False

    def __call__(self, host: str, address: str, port: int | None) -> object:
        found = self._entries.match(host, address, port)
        self.has_host = any(found)
        return found


def _options(ssh: Ssh, host: str) -> dict[str, Any]:
    """Unlike ssh, asyncssh fails on a listed file that is missing, and trusts any host if none is listed."""
    user, _, name = host.rpartition("@")
    target: dict[str, Any] = {"host": name, "port": ssh.port or (), "username": ssh.user or user or ()}
    config = asyncssh.SSHClientConnectionOptions(**target, config=(), client_keys=None).config

    def existing(setting: str, default: list[str]) -> list[str]:
        listed: Any = config.get(setting, default)
        return [path for path in map(os.path.expanduser, listed) if os.path.exists(path)]

    if ssh.known_hosts:
        known = list(filter(os.path.exists, [os.path.expanduser(ssh.known_hosts)]))
    else:
        known = existing("UserKnownHostsFile", ["~/.ssh/known_hosts", "~/.ssh/known_hosts2"])
    known += existing("GlobalKnownHostsFile", ["/etc/ssh/ssh_known_hosts"])
    keys = [os.path.expanduser(ssh.key)] if ssh.key else existing("IdentityFile", [])
    # Each of the agent's keys would count as a failed try, so it is asked only for a key that is locked.
    alone = ssh.key and asyncssh.load_keypairs(keys, ignore_encrypted=True)
    return target | {
        "known_hosts": _KnownHosts(known),
        "client_keys": keys,
        "ignore_encrypted": True,
        "agent_path": None if alone else (),
        "tunnel": config.get("ProxyJump") or "",
        "connect_timeout": CONNECT_TIMEOUT,
    }


def _explain(ssh: Ssh, host: str, error: Exception, has_host: bool) -> Unreachable:
    if isinstance(error, asyncssh.PermissionDenied) or "Too many authentication failures" in str(error):
        return refused(ssh, host)
    if isinstance(error, asyncssh.HostKeyNotVerifiable) or "No matching host key" in str(error):
        return changed_key(ssh, host) if has_host else unknown_key(ssh, host)
    if isinstance(error, ValueError | FileNotFoundError):
        return _unusable(host, error)
    return Unreachable(f"{host}: {str(error) or f'no answer in {duration(CONNECT_TIMEOUT)}'}")


def _unusable(host: str, error: Exception) -> Unreachable:
    return Unreachable(
        f"the key or the ssh settings for {host} cannot be used: {error}. "
        f"If `ssh {host}` works, set `client: openssh`",
        permanent=True,
    )


class _Channel:
    def __init__(
        self, host: str, chain: list[asyncssh.SSHClientConnection], process: asyncssh.SSHClientProcess[bytes]
    ) -> None:
        self._host, self._chain, self._process = host, chain, process
        self._said = ""

    def write(self, data: bytes) -> None:
        with suppress(asyncssh.Error, OSError):
            self._process.stdin.write(data)

    async def read(self) -> bytes:
        try:
            return await self._process.stdout.read(1 << 20)
        except (asyncssh.Error, OSError) as error:
            self._said = str(error)
            return b""

    async def failure(self) -> Unreachable:
        with anyio.move_on_after(1), suppress(asyncssh.Error, OSError):
            self._said = self._said or (await self._process.stderr.read()).decode(errors="replace")
        return Unreachable(f"{self._host}: {one_line(self._said[-400:]) or 'the connection was closed'}")

    async def close(self) -> None:
        for connection in reversed(self._chain):
            connection.close()
        with anyio.move_on_after(0.5):
            await self._chain[0].wait_closed()
