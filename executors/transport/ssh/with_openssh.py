"""Logs in with the system's `ssh`, which joins the user's ControlMaster if one is open."""

import asyncio
import re

import anyio

from executors.model.errors import Unreachable
from executors.model.jobs import Ssh
from executors.model.words import one_line
from executors.transport.ssh.channel import (
    CONNECT_TIMEOUT,
    Channel,
    NeedsPrompt,
    changed_key,
    refused,
    ssh_options,
    unknown_key,
)
from executors.transport.ssh.program import Program
from executors.transport.ssh.prompts import Prompter
from executors.transport.ssh.settings import config_argument, resolve

_SETTINGS = (
    "StrictHostKeyChecking=yes",
    "ControlMaster=no",  # It joins a master, but never becomes one that others would depend on.
    "ClearAllForwardings=yes",
    "RemoteCommand=none",
    "LogLevel=ERROR",  # This prints the reasons that are matched below, and no banner.
)
_SSH_FAILED = 255
_REASONS = (
    (r"IDENTIFICATION HAS CHANGED|REVOKED HOST KEY|revoked by file", changed_key),
    (r"Host key verification failed", unknown_key),
    (r"Permission denied \(\S*\)|Too many authentication failures", refused),
)
_WANTS_TYPING = r"Permission denied \(\S*(password|keyboard-interactive)"


async def log_in(ssh: Ssh, host: str, command: str, prompter: Prompter) -> Channel:
    settings = [*_SETTINGS]
    if ssh.key:
        settings.append("IdentitiesOnly=yes")
    if not prompter.may_ask:
        settings.append("BatchMode=yes")
    # The time that someone takes to answer a jump host's questions would count against this limit.
    if not (prompter.may_ask and await _has_proxy(ssh, host)):
        settings.append(f"ConnectTimeout={CONNECT_TIMEOUT}")
    argv = ["ssh", "-T", "-x", *config_argument(), *ssh_options(ssh), *(f"-o{each}" for each in settings)]
    program = Program(host, prompter)
    try:
        await program.start([*argv, "--", host, command], asyncio.subprocess.PIPE)
    except OSError as error:
        raise Unreachable(
            f"`client: openssh` needs the ssh command, which could not be run: {error.strerror}",
            permanent=isinstance(error, FileNotFoundError | PermissionError),
        ) from error
    return _Channel(ssh, host, program, prompter)


def explain(ssh: Ssh, host: str, said: str, prompter: Prompter) -> Unreachable | None:
    """Returns the lasting failure that `ssh` has reported, if there is one."""
    if re.search(_WANTS_TYPING, said) and not prompter.may_ask:
        return NeedsPrompt(host)
    return next((reason(ssh, host) for pattern, reason in _REASONS if re.search(pattern, said)), None)


async def _has_proxy(ssh: Ssh, host: str) -> bool:
    settings = await resolve(ssh, host)
    return bool(settings.get("proxyjump") or settings.get("proxycommand"))


class _Channel:
    def __init__(self, ssh: Ssh, host: str, program: Program, prompter: Prompter) -> None:
        assert program.process.stdin and program.process.stdout
        self._ssh, self._host, self._program, self._prompter = ssh, host, program, prompter
        self._input, self._output = program.process.stdin, program.process.stdout

    def write(self, data: bytes) -> None:
        if not self._input.is_closing():
            self._input.write(data)

    async def read(self) -> bytes:
        if data := await self._output.read(1 << 20):
            self._program.stop_asking()
        return data

    async def failure(self) -> Unreachable:
        if self._program.unanswered:
            return self._program.unanswered
        said = ""
        with anyio.move_on_after(5):
            said = await self._program.complaints()
            failed = await self._program.process.wait() == _SSH_FAILED
            if failed and (reason := explain(self._ssh, self._host, said, self._prompter)):
                return reason
        return Unreachable(
            f"{self._host}: {one_line(said[-400:]) or 'the connection was closed'}",
            permanent="bad configuration options" in said,
        )

    async def close(self) -> None:
        if not self._input.is_closing():
            self._input.transport.abort()
        self._program.kill()
        with anyio.move_on_after(0.5):
            while await self.read():
                pass
        await self._program.close()
