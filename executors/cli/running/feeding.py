"""Hands the stdin of `runjobs exec` to its job, through files in the run's folder. Each attempt reads it all.

    stdin         the input so far
    stdin.news    gets a `+` when there is more, a `.` at the end, and a `!` if the rest will never come
    stdin.taken   how many bytes the job has been given, so that we do not read far ahead of it

The other end is rj_feed in jobscript/streams.sh. For a job behind SSH, the files are copied as they grow.
"""

import os
import select
import sys
from contextlib import suppress

import anyio

from executors.jobscript.streams import fed_input
from executors.model import layout
from executors.model.errors import Unreachable
from executors.model.states import Reason, State, Verdict
from executors.runner.driver import Driver
from executors.runtime.run_directory import paths_for
from executors.schedulers.base import QUERY_TIMEOUT
from executors.threads import in_thread
from executors.transport.base import File, Transport

_CHUNK = 1 << 19
_MOST_AHEAD = 1 << 24
_PAUSE = 0.1


def has_input() -> bool:
    """A terminal is left to the shell, and to the questions that SSH may ask."""
    with suppress(OSError):
        nothing = sys.__stdin__ is None or os.path.samestat(os.fstat(0), os.stat(os.devnull))
        return not (nothing or os.isatty(0))
    return False


class Feeding:
    def __init__(self, driver: Driver) -> None:
        self._driver = driver
        self._here = driver.connections.here
        self._path = f"{driver.run.folder}/{layout.STDIN}"
        self._size = 0
        self._ended = False
        self._sent: dict[tuple[Transport, str], int] = {}  # by remote copy; -1 once it is complete

    async def run(self) -> None:
        """Goes on until it is cancelled, when the run has ended."""
        try:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(self._read)
                if any(spec.ssh for spec in self._driver.run.spec.executors):
                    tasks.start_soon(self._send)
        finally:
            if not self._ended:  # A `rerun` has to know whether this input was all that the job needed.
                enough = any(job.state in (State.PASSED, State.FAILED) for job in self._driver.run.jobs)
                with anyio.move_on_after(1, shield=True), suppress(Unreachable):
                    await self._here.write([_news(self._path, b"." if enough else b"!")])

    async def _read(self) -> None:
        try:
            await self._here.write(_empty_files(self._path))
            while not self._ended:
                await self._await_room()
                data = await in_thread(_read_some)
                await self._here.write(_addition(self._path, data))
                self._size, self._ended = self._size + len(data), not data
        except (OSError, Unreachable) as error:
            self._give_up(error)

    async def _await_room(self) -> None:
        pause = _PAUSE
        while self._size > _MOST_AHEAD:
            with suppress(Unreachable, ValueError):  # The job may be rewriting the file.
                transport, path = await self._place()
                if self._size <= int(await transport.read(f"{path}.taken", 0, 64)) + _MOST_AHEAD:
                    return
            await anyio.sleep(pause)
            pause = min(pause * 1.2, 2)

    async def _send(self) -> None:
        while True:
            try:
                transport, path = await self._place()
                if transport.remote:
                    await self._bring_up_to_date(transport, path)
            except Unreachable as error:  # The engine reports an outage, and waits it out.
                if error.permanent:
                    return self._give_up(error)
                await anyio.sleep(2)
            await anyio.sleep(_PAUSE)

    async def _bring_up_to_date(self, transport: Transport, path: str) -> None:
        # After a write that failed, only the host knows how much of it has arrived.
        if (sent := self._sent.pop((transport, path), None)) is None:
            reply = await transport.run(["wc", "-c", path], timeout=QUERY_TIMEOUT)
            sent = 0 if reply.code else int(reply.stdout.split()[0])
            await transport.write([_news(path, b"+")] if sent else _empty_files(path))
        while 0 <= sent < self._size:
            data = await self._here.read(self._path, sent, _CHUNK)
            if not data:
                raise Unreachable(f"{self._path} is gone", permanent=True)
            await transport.write(_addition(path, data))
            sent += len(data)
        if self._ended and sent >= 0:
            await transport.write([_news(path, b".")])
            sent = -1
        self._sent[transport, path] = sent

    async def _place(self) -> tuple[Transport, str]:
        """Finds where the job's latest attempt reads its input."""
        run = self._driver.run
        if not (run.jobs and (last := run.jobs[0].last)):
            return self._here, self._path
        executor = self._driver.connections.executor(last.executor)
        transport = executor.transport
        home = (await transport.host()).home
        paths = paths_for(run.spec, run.folder, executor.spec, executor.abilities, home, transport.remote)
        return transport, fed_input(paths)

    def _give_up(self, error: Exception) -> None:
        self._driver.engine.stop(Verdict(Reason.LOST, f"its input could not be passed on: {error}"))


def _read_some() -> bytes:
    """Waits for input, and takes all that is there, up to a limit. Gives nothing at the end."""
    data = b""
    while len(data) < _CHUNK and select.select([0], [], [], 0 if data else None)[0]:
        if not (more := os.read(0, _CHUNK)):
            break
        data += more
    return data


def _empty_files(path: str) -> list[File]:
    return [File(path, b"", 0o600), File(f"{path}.taken", b"0", 0o600), File(f"{path}.news", b"", 0o600)]


def _addition(path: str, data: bytes) -> list[File]:
    return [File(path, data, 0o600, append=True), _news(path, b"+" if data else b".")]


def _news(path: str, mark: bytes) -> File:
    return File(f"{path}.news", mark, 0o600, append=True)
