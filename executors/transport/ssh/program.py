"""Runs `ssh` or a ProxyCommand away from the terminal, and brings its questions to the prompter.

A session of its own keeps Ctrl-C from cutting the connection that the cancel needs. With no terminal,
`ssh` puts its questions to the `askpass` script. So does the `ssh` to a jump host, which ignores BatchMode.
"""

import asyncio
import os
import signal
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack, suppress

import anyio

from executors.model.errors import Unreachable
from executors.model.words import one_line
from executors.transport import environment
from executors.transport.ssh.channel import NeedsPrompt
from executors.transport.ssh.prompts import Prompter

_ASKPASS = os.path.join(os.path.dirname(__file__), "askpass")


class Program:
    process: asyncio.subprocess.Process

    def __init__(self, host: str, prompter: Prompter) -> None:
        self.unanswered: Unreachable | None = None  # This is set if we ended the program at a question.
        self._host, self._prompter = host, prompter

    async def start(self, argv: Sequence[str], streams: int) -> None:
        """`streams` is its input and output. Raises OSError."""
        with ExitStack() as pipes:
            folder = pipes.enter_context(tempfile.TemporaryDirectory(prefix="runjobs-"))
            questions, answers = (_pipe(f"{folder}/{name}", pipes) for name in ("question", "answer"))
            askpass = {"SSH_ASKPASS": _ASKPASS, "SSH_ASKPASS_REQUIRE": "force", "RUNJOBS_ASKPASS": folder}
            self.process = await asyncio.create_subprocess_exec(
                *argv,
                stdin=streams,
                stdout=streams,
                stderr=asyncio.subprocess.PIPE,
                # OpenSSH before 8.4 wants a DISPLAY.
                env={"DISPLAY": "none"} | environment.for_children() | askpass,
                start_new_session=True,
            )
            self._pipes = pipes.pop_all()
        assert self.process.stderr
        self._stderr = asyncio.create_task(self.process.stderr.read())
        self._relay = asyncio.create_task(self._relay_questions(questions, answers))
        self._relay.add_done_callback(lambda _: self._pipes.close())

    async def complaints(self) -> str:
        """Waits until the program has ended, and returns its stderr."""
        return (await asyncio.shield(self._stderr)).decode(errors="replace")

    def stop_asking(self) -> None:
        """Stops passing questions on, once the login is over."""
        self._relay.cancel()

    def kill(self) -> None:
        if self.process.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)  # This also ends any ProxyCommand of its own.

    async def close(self) -> None:
        self.kill()
        self.stop_asking()
        self._stderr.cancel()
        with anyio.move_on_after(0.4):
            await asyncio.wait([self._relay])
            await self.process.wait()

    async def _relay_questions(self, questions: int, answers: int) -> None:
        try:
            while True:
                question = b""
                while not question.endswith(b"\0"):
                    await anyio.wait_readable(questions)
                    question += os.read(questions, 4096)
                answer = await self._answer(question[:-1].decode(errors="replace"))
                os.write(answers, f"{answer}\n".encode())
        except Unreachable as error:
            self.unanswered = error
            self.kill()

    async def _answer(self, question: str) -> str:
        if "continue connecting (yes/no" in question:
            raise Unreachable(
                f"the host key of a jump host on the way to {self._host} is not known. Run "
                f"`ssh {self._host}` once, and accept the key if it is the one that the site publishes",
                permanent=True,
            )
        if not self._prompter.may_ask:
            raise NeedsPrompt(self._host, f"an answer to {one_line(question)!r}")
        return await self._prompter.ask(question)


def _pipe(path: str, opened: ExitStack) -> int:
    """A named pipe holds nothing on disk. We open it both ways, so the script never waits to open it."""
    os.mkfifo(path, 0o600)
    end = os.open(path, os.O_RDWR)
    opened.callback(os.close, end)
    return end
