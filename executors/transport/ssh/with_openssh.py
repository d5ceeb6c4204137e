"""Logs in with the system's `ssh`, which joins the user's ControlMaster if one is open."""

import asyncio
import os
import re
import signal
from contextlib import suppress

import anyio

from executors.model.errors import Unreachable
from executors.model.jobs import Ssh
from executors.model.words import one_line
from executors.transport.ssh.channel import (
    CONNECT_TIMEOUT,
    Channel,
    changed_key,
    refused,
    ssh_options,
    unknown_key,
)

_SETTINGS = (
    "BatchMode=yes",
    "StrictHostKeyChecking=yes",
    "ControlMaster=no",  # joins a master, but never becomes one that others would come to depend on
    "ClearAllForwardings=yes",
    "RemoteCommand=none",
    "LogLevel=ERROR",  # the reasons below, and no banner
    f"ConnectTimeout={CONNECT_TIMEOUT}",
)
_SSH_FAILED = 255
_REASONS = (
    (r"IDENTIFICATION HAS CHANGED|REVOKED HOST KEY", changed_key),
    (r"Host key verification failed", unknown_key),
    (r"Permission denied \(\S*\)|Too many authentication failures", refused),
)


async def log_in(ssh: Ssh, host: str, command: str) -> Channel:
    settings = [*_SETTINGS, "IdentitiesOnly=yes"] if ssh.key else _SETTINGS
    argv = ["ssh", "-T", "-x", *ssh_options(ssh), *(f"-o{setting}" for setting in settings), "--", host]
    pipe = asyncio.subprocess.PIPE
    try:
        # The `ssh` to a jump host ignores our BatchMode, but cannot prompt with no terminal and no
        # askpass. A session of its own also keeps Ctrl-C from cutting the line that the cancel needs.
        process = await asyncio.create_subprocess_exec(
            *argv,
            command,
            stdin=pipe,
            stdout=pipe,
            stderr=pipe,
            env=os.environ | {"SSH_ASKPASS_REQUIRE": "never"},
            start_new_session=True,
        )
    except OSError as error:
        raise Unreachable(
            f"`client: openssh` needs the ssh command, which could not be run: {error.strerror}",
            permanent=isinstance(error, FileNotFoundError | PermissionError),
        ) from error
    return _Channel(ssh, host, process)


class _Channel:
    def __init__(self, ssh: Ssh, host: str, process: asyncio.subprocess.Process) -> None:
        assert process.stdin and process.stdout and process.stderr
        self._ssh, self._host, self._process = ssh, host, process
        self._input, self._output = process.stdin, process.stdout
        self._complaints = asyncio.create_task(process.stderr.read())

    def write(self, data: bytes) -> None:
        if not self._input.is_closing():
            self._input.write(data)

    async def read(self) -> bytes:
        return await self._output.read(1 << 20)

    async def failure(self) -> Unreachable:
        said = ""
        with anyio.move_on_after(5):
            said = (await self._complaints).decode(errors="replace")
            if await self._process.wait() == _SSH_FAILED:
                for pattern, reason in _REASONS:
                    if re.search(pattern, said):
                        return reason(self._ssh, self._host)
        return Unreachable(
            f"{self._host}: {one_line(said[-400:]) or 'the connection was closed'}",
            permanent="bad configuration options" in said,
        )

    async def close(self) -> None:
        if not self._input.is_closing():
            self._input.transport.abort()
        if self._process.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)  # with its ProxyCommand
        with anyio.move_on_after(0.5):
            while await self.read():
                pass
            await self._process.wait()
        self._complaints.cancel()
