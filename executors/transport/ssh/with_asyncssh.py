"""Logs in with asyncssh, following the user's ssh config. Importing this takes a third of a second.

A login that needs something which only `ssh` can do is left to `ssh`, if that is installed.
"""

import os
import socket
import warnings
from contextlib import AsyncExitStack, suppress
from typing import Any

import anyio

from executors.model.errors import Unreachable
from executors.model.jobs import Ssh
from executors.model.words import duration, one_line
from executors.threads import in_thread
from executors.transport import environment
from executors.transport.ssh import with_openssh
from executors.transport.ssh.channel import (
    CONNECT_TIMEOUT,
    Channel,
    NeedsPrompt,
    changed_key,
    refused,
    unknown_key,
)
from executors.transport.ssh.config_file import matches
from executors.transport.ssh.program import Program
from executors.transport.ssh.prompts import Prompter
from executors.transport.ssh.settings import Settings, has_ssh, route

warnings.filterwarnings("ignore", module=r"asyncssh\b")  # It names ciphers that cryptography deprecates.

import asyncssh  # noqa: E402
from asyncssh.encryption import get_encryption_algs  # noqa: E402
from asyncssh.kex import get_kex_algs  # noqa: E402
from asyncssh.mac import get_mac_algs  # noqa: E402

from executors.transport.ssh import credentials, known_hosts  # noqa: E402

_ONLY_SSH = (
    "bindinterface",
    "hostbasedauthentication",
    "knownhostscommand",
    "pkcs11provider",
    "proxyusefdpass",
    "revokedhostkeys",
    "verifyhostkeydns",
)
_FAMILIES = {"inet": socket.AF_INET, "inet6": socket.AF_INET6}


class _TrySsh(Exception):
    """asyncssh failed where `ssh` may not, and before it had offered the host any key or password."""


async def log_in(ssh: Ssh, host: str, command: str, prompter: Prompter) -> Channel:
    hops = await route(ssh, host)
    async with AsyncExitStack() as agents:
        keys = [await credentials.find_keys(hop, agents) for hop in hops]
        if not (has_ssh() and any(map(_needs_ssh, hops, keys))):
            with suppress(_TrySsh):
                return await _open(hops, keys, command, prompter)
    return await with_openssh.log_in(ssh, host, command, prompter)


def _needs_ssh(hop: Settings, keys: credentials.Keys) -> bool:
    """`ssh` asks for a passphrase only if the host wants that key, and can take it from a keychain."""
    master = hop.get("controlpath") and os.path.exists(hop.path(hop.get("controlpath")))
    return bool(master or keys.locked or any(map(hop.enabled, _ONLY_SSH)))


async def _open(
    hops: list[Settings], keys: list[credentials.Keys], command: str, prompter: Prompter
) -> Channel:
    chain, last = _Chain(prompter), hops[-1]
    try:
        for hop, its_keys in zip(hops, keys, strict=True):
            await chain.extend(hop, its_keys)
        process: asyncssh.SSHClientProcess[Any] = await chain.connections[-1].create_process(
            command, env=_environment(last), encoding=None, request_pty=False, x11_forwarding=False
        )
    except BaseException as error:
        with anyio.CancelScope(shield=True):
            await chain.close()
        if isinstance(error, asyncssh.Error | OSError):
            raise Unreachable(f"{last.host} would not open a session: {error}") from error
        raise
    return _Channel(last.host, chain, process)


class _Chain:
    """Holds the connections to any jump hosts and to the host, each inside the one before."""

    def __init__(self, prompter: Prompter) -> None:
        self.connections: list[asyncssh.SSHClientConnection] = []
        self._prompter = prompter
        self._proxy: Program | None = None

    async def extend(self, hop: Settings, keys: credentials.Keys) -> None:
        known = await in_thread(known_hosts.look_up, hop)
        with self._prompter.time_limit(CONNECT_TIMEOUT) as limit:
            client = credentials.Client(hop, keys, self._prompter, lambda: self._prompter.lift(limit))
            try:
                connection = await asyncssh.connect(
                    **_options(hop),
                    **await self._way_to(hop),
                    known_hosts=known,
                    client_factory=lambda: client,
                )
            except (asyncssh.Error, OSError, ValueError) as error:
                cause = client.unanswered or await self._proxy_failure(hop)
                raise cause or _explain(hop, error, known, client) from error
            if client.unanswered:  # asyncssh raises no error when it was we who hung up.
                raise client.unanswered
            self.connections.append(connection)
            if self._proxy:
                self._proxy.stop_asking()
            return
        raise Unreachable(f"{hop.host}: no answer in {duration(CONNECT_TIMEOUT)}")

    async def close(self) -> None:
        for connection in reversed(self.connections):
            connection.close()
        with anyio.move_on_after(0.4):
            for connection in self.connections[:1]:
                await connection.wait_closed()
        if self._proxy:
            await self._proxy.close()

    async def _way_to(self, hop: Settings) -> dict[str, Any]:
        if self.connections:
            return {"tunnel": self.connections[-1]}
        if not (command := hop.get("proxycommand")):
            return {}
        near, far = socket.socketpair()
        with far:
            proxy = Program(hop.host, self._prompter)
            shell = os.environ.get("SHELL") or "/bin/sh"
            await proxy.start([shell, "-c", f"exec {hop.expand(command)}"], far.fileno())
        self._proxy = proxy
        return {"sock": near}

    async def _proxy_failure(self, hop: Settings) -> Unreachable | None:
        """Says why the ProxyCommand ended. It is often an `ssh`, whose refused login is not repeated."""
        if self._proxy is None or self.connections:
            return None
        if self._proxy.unanswered:
            return self._proxy.unanswered
        with anyio.move_on_after(1):
            said = await self._proxy.complaints()
            if said and await self._proxy.process.wait():
                lasting = with_openssh.explain(hop.ssh, hop.host, said, self._prompter)
                text = f"the ProxyCommand of {hop.host} failed: {one_line(said[-400:])}"
                return Unreachable(text, permanent=bool(lasting))
        return None


def _options(hop: Settings) -> dict[str, Any]:
    agent = hop.get("forwardagent")
    forwarded = credentials.agent_path(hop) if agent.lower() in ("yes", "true") else hop.path(agent)
    return {
        "config": None,
        "host": hop.get("hostname"),
        "port": int(hop.get("port")),
        "username": hop.get("user"),
        "host_key_alias": hop.get("hostkeyalias") or None,
        "family": _FAMILIES.get(hop.get("addressfamily").lower(), socket.AF_UNSPEC),
        "local_addr": (hop.get("bindaddress"), 0) if hop.get("bindaddress") else None,
        "kex_algs": _algorithms(hop.get("kexalgorithms"), get_kex_algs()),
        "encryption_algs": _algorithms(hop.get("ciphers"), get_encryption_algs()),
        "mac_algs": _algorithms(hop.get("macs"), get_mac_algs()),
        "compression_algs": ["zlib@openssh.com", "zlib", "none"] if hop.enabled("compression") else (),
        "client_keys": None,  # `credentials.Client` hands the keys over one by one.
        "preferred_auth": hop.get("preferredauthentications") or (),
        "public_key_auth": hop.enabled("pubkeyauthentication", True),
        "kbdint_auth": hop.enabled("kbdinteractiveauthentication", True),
        "password_auth": hop.enabled("passwordauthentication", True),
        "gss_delegate_creds": hop.enabled("gssapidelegatecredentials"),
        "agent_forwarding": hop.enabled("forwardagent") and forwarded,
        "login_timeout": 0,  # Our own time limit leaves out the time that a person takes to type.
    }


def _algorithms(setting: str, available: list[bytes]) -> str | tuple[()]:
    """Leaves out those that asyncssh lacks. A leading `+`, `-` or `^` means the same to it as to `ssh`."""
    patterns = setting.lstrip("+-^")
    names = [
        name for each in patterns.split(",") for name in map(bytes.decode, available) if matches(name, [each])
    ]
    return setting.removesuffix(patterns) + ",".join(names) if names else ()


def _environment(hop: Settings) -> dict[bytes, bytes]:
    sent = {
        name: value
        for name, value in environment.for_children().items()
        if matches(name, hop.options.get("sendenv", []))
    }
    sent |= (entry.partition("=")[::2] for entry in hop.options.get("setenv", []))
    return {os.fsencode(name): os.fsencode(value) for name, value in sent.items()}


def _explain(
    hop: Settings, error: Exception, known: known_hosts.Known, client: credentials.Client
) -> Exception:
    ssh, host = hop.ssh, hop.host
    if isinstance(error, asyncssh.PermissionDenied) or "Too many authentication failures" in str(error):
        return NeedsPrompt(host, client.wanted) if client.wanted else refused(ssh, host)
    bad_key = isinstance(error, asyncssh.HostKeyNotVerifiable)
    no_agreement = isinstance(error, asyncssh.KeyExchangeFailed)
    # `ssh` has more algorithms, and falls back on the plain key in a certificate that it cannot trust.
    if has_ssh() and (no_agreement or (bad_key and known.keys and known.authorities)):
        return _TrySsh()
    if bad_key or "No matching host key" in str(error):
        return changed_key(ssh, host) if any(known) else unknown_key(ssh, host)
    if no_agreement or isinstance(error, ValueError):
        return credentials.unusable(host, error)
    return Unreachable(f"{host}: {error}")


class _Channel:
    def __init__(self, host: str, chain: _Chain, process: asyncssh.SSHClientProcess[bytes]) -> None:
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
        await self._chain.close()
