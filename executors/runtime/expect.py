"""Checks an output file against `expect`, without ever holding up the loop."""

import atexit
import json
import os
import signal
import subprocess
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any, TypeVar, cast

import anyio
import anyio.lowlevel

from executors.ctest.patterns import for_python
from executors.model.errors import Unreachable
from executors.model.words import duration, one_line
from executors.runtime import automaton, log_text, matcher, windows
from executors.runtime.windows import Outcome
from executors.threads import in_thread
from executors.transport.base import Transport

T = TypeVar("T")

SMALL = 1 << 16
CPU_SECONDS = 120.0  # time that a search spends waiting for a busy machine does not count
_NO_ANSWER = 1800.0  # after this, the file system is taken to hang
_MOST_WORKERS = 4
# A worker is sent its source, so it starts quickly and needs no file of ours.
_MODULES = [
    (each.__name__, Path(str(each.__file__)).read_text("utf-8"))
    for each in (log_text, automaton, windows, matcher)
]
_START = """
import json, sys
for name, source in json.loads(sys.stdin.readline()):
    module = sys.modules[name] = type(sys)(name)
    exec(source, vars(module))
module.serve()
"""


class _TooCostly(Exception):
    """The search used up its CPU time."""


class _Worker:
    """A process that runs `matcher.py`. It serves many searches, and ends when its input closes."""

    def __init__(self) -> None:
        self._unsent: list[object] = [_MODULES]
        self._process = subprocess.Popen(
            [sys.executable, "-ISc", _START],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,  # so that Ctrl-C at the terminal does not reach it
        )

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def ask(self, request: Sequence[object]) -> object:
        """Blocks, so it is called in a thread."""
        assert self._process.stdin and self._process.stdout
        with suppress(OSError, ValueError):
            lines, self._unsent = [*self._unsent, request], []
            self._process.stdin.writelines(json.dumps(each).encode() + b"\n" for each in lines)
            self._process.stdin.flush()
            reply: object = json.loads(self._process.stdout.readline())
            return reply
        self.close()
        if self._process.returncode == -signal.SIGPROF:
            raise _TooCostly
        raise OSError(f"the searching process ended with status {self._process.returncode}")

    def kill(self) -> None:
        self._process.kill()

    def close(self) -> None:
        self.kill()
        with suppress(OSError), self._process:  # closes its pipes, and waits for it
            pass


_idle: list[_Worker] = []
_limiter = anyio.lowlevel.RunVar[anyio.CapacityLimiter]("searches")
os.register_at_fork(after_in_child=_idle.clear)


@atexit.register
def _close_idle() -> None:
    while _idle:
        _idle.pop().close()


async def unmet(
    here: Transport, path: str, needed: Sequence[str], forbidden: Sequence[str] = ()
) -> str | None:
    """What is wrong with the output, as the end of a sentence. Raises Unreachable for our own trouble."""
    patterns = [*forbidden, *needed]
    if isinstance(found := await _find(here, path, matcher.find_each, patterns, patterns), str):
        return found
    for pattern in forbidden:
        if (line := found[pattern].line) is not None:
            return f"matches {_quoted(pattern, line)}"
    missing = (each for each in needed if found[each] == Outcome())
    return next((f"has no match for `{each}`" for each in missing), None) or _in_doubt(found)


async def as_ctest_finds(here: Transport, path: str, lists: Sequence[Sequence[str]]) -> list[str] | str:
    """For each list of CMake's patterns, the first that is found, with its line; or why none can be."""
    patterns = list(chain.from_iterable(lists))
    translated = [for_python(each).decode("latin-1") for each in patterns]
    if isinstance(found := await _find(here, path, matcher.find_each_as_ctest, translated, patterns), str):
        return found
    return _in_doubt(found) or [
        next((_quoted(each, line) for each in some if (line := found[each].line) is not None), "")
        for some in lists
    ]


async def figures(here: Transport, path: str, patterns: Sequence[str]) -> list[str | None] | str:
    """What each pattern takes from the last line that it matches; or why that cannot be found."""
    try:
        return await _ask(here, path, matcher.last_of_each, patterns, patterns)
    except _TooCostly:
        return _too_costly()


async def _find(
    here: Transport,
    path: str,
    search: Callable[[Any, bytes], list[Outcome]],
    for_python: Sequence[str],
    patterns: Sequence[str],
) -> dict[str, Outcome] | str:
    """By the patterns as they were written; or why they cannot be searched for."""
    try:
        found = await _ask(here, path, search, for_python, patterns) if patterns else []
    except _TooCostly:
        return _too_costly()
    return {pattern: Outcome(*each) for pattern, each in zip(patterns, found, strict=True)}


def _in_doubt(found: dict[str, Outcome]) -> str | None:
    for pattern, outcome in found.items():
        if not outcome.certain:
            return (
                f"is too long to be searched for `{pattern}`, which may reach over more than "
                f"{windows.REACH:,} characters; write it without lookarounds and back-references"
            )
    return None


def _quoted(pattern: str, line: str) -> str:
    return f"`{pattern}`: {one_line(line, 200)}"


def _too_costly() -> str:
    limit = f"{duration(CPU_SECONDS)} for each {matcher.MEGABYTES} MB"
    return f"could not be searched within {limit}; simplify the pattern"


async def _ask(
    here: Transport, path: str, search: Callable[[Any, bytes], T], argument: object, patterns: Sequence[str]
) -> T:
    """Only plain text in a small file is searched for in this process."""
    head = await here.read(path, 0, SMALL)
    whole = len(head) < SMALL
    if whole and all(map(matcher.is_literal, patterns)):
        return search(argument, head)
    content = head.decode("latin-1") if whole else None
    try:
        return cast(T, await _search([search.__name__, argument, path, content, CPU_SECONDS]))
    except (OSError, RuntimeError) as error:  # the second, if no thread can be started
        raise Unreachable(f"{path} could not be searched: {str(error) or 'it took too long'}") from error


async def _search(request: Sequence[object]) -> object:
    if (limiter := _limiter.get(None)) is None:
        _limiter.set(limiter := anyio.CapacityLimiter(_MOST_WORKERS))
    async with limiter:
        worker = _take_worker()
        try:
            with anyio.fail_after(_NO_ANSWER):
                reply = await in_thread(worker.ask, request)
        except BaseException:
            worker.kill()
            raise
        _idle.append(worker)
    if isinstance(reply, str):
        raise OSError(reply)
    return reply


def _take_worker() -> _Worker:
    with suppress(IndexError):
        while not (worker := _idle.pop()).alive:
            worker.close()
        return worker
    return _Worker()
