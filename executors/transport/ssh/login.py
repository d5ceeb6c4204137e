"""Keeps a shell open on one of a site's hosts. It logs in when it must, but never after a refusal."""

import asyncio
from importlib import import_module

import anyio

from executors.model.errors import Unreachable
from executors.model.jobs import Ssh
from executors.model.words import duration
from executors.threads import in_thread
from executors.transport.ssh.prompts import PROMPTER, Prompter
from executors.transport.ssh.shell import COMMAND, Shell

LOGIN_TIMEOUT = 90.0  # Start-up files that load modules from a busy file system are slow.


class Login:
    def __init__(self, ssh: Ssh) -> None:
        self._ssh = ssh
        self._hosts = list(ssh.hosts)  # The last one that worked comes first.
        self._shell: Shell | None = None
        self._attempt: asyncio.Task[Shell | Unreachable] | None = None
        self._refusal: Unreachable | None = None
        self._was_typed = False  # This says whether someone had to answer a question for the last login.

    async def shell(self) -> Shell:
        """Callers share one attempt, which carries on if they leave."""
        if self._shell and not self._shell.lost:
            return self._shell
        if self._shell and self._was_typed:
            raise Unreachable(
                f"{self._shell.lost}. Logging in again needs what you typed, which was not kept. Jobs that "
                "were submitted carry on: run `runjobs resume` at a terminal",
                permanent=True,
            )
        if self._refusal:
            raise Unreachable(str(self._refusal), permanent=True)
        if self._attempt is None or self._attempt.done():
            self._attempt = asyncio.create_task(self._try_hosts())
        attempt = self._attempt
        await asyncio.wait([attempt])
        result = Unreachable("the connection was closed") if attempt.cancelled() else attempt.result()
        if isinstance(result, Unreachable):
            raise Unreachable(str(result), permanent=result.permanent) from result
        return result

    async def close(self) -> None:
        with anyio.move_on_after(1, shield=True):
            if self._attempt and self._attempt.cancel():
                await asyncio.wait([self._attempt])
            if self._shell:
                await self._shell.close()

    async def _try_hosts(self) -> Shell | Unreachable:
        prompter = PROMPTER.get() or Prompter()
        failures = []
        for index, host in enumerate(self._hosts):
            try:
                self._shell = await self._open(host, prompter)
            except Unreachable as error:
                if error.permanent:
                    self._refusal = error
                    return error
                failures.append(str(error))
            else:
                self._hosts = self._hosts[index:] + self._hosts[:index]
                self._was_typed = prompter.asked
                return self._shell
        return Unreachable("cannot log in to " + "; nor to ".join(failures))

    async def _open(self, host: str, prompter: Prompter) -> Shell:
        module = f"{__package__}.with_{self._ssh.client}"
        client = await in_thread(import_module, module)
        with prompter.time_limit(LOGIN_TIMEOUT):
            shell = Shell(host, await client.log_in(self._ssh, host, COMMAND, prompter))
            try:
                await shell.open()
            except BaseException:
                with anyio.CancelScope(shield=True):
                    await shell.close()
                raise
            return shell
        raise Unreachable(f"{host}: no shell after {duration(LOGIN_TIMEOUT)}; a start-up file may be waiting")
