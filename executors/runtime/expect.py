"""Searches an attempt's logs for its `expect` patterns, CTest rules and `metrics`, off the event loop."""

import atexit
import json
import os
import re
import signal
import subprocess
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import chain, starmap
from pathlib import Path
from typing import Any, TypeVar, cast

import anyio

from executors.core.messages import Findings, Matches
from executors.ctest import measurements
from executors.ctest.patterns import for_python
from executors.model import numbers
from executors.model.errors import Unreachable
from executors.model.jobs import Metric, Plan
from executors.model.words import duration, one_line
from executors.runtime import automaton, figures, log_text, matcher, windows
from executors.runtime.windows import Outcome
from executors.runtime.written import Copy, Grown, copies
from executors.threads import in_thread
from executors.transport.base import Transport

T = TypeVar("T")

SMALL = 1 << 16
CPU_SECONDS = 120.0  # Time that a search spends waiting for a busy machine does not count.
_NO_ANSWER = 1800.0  # After this, the file system is taken to hang.
_PLAIN_TEXT = re.compile(r"(?:[^.^$*+?{}[\]\\|()]|\\\W)*")
# A worker is sent its source, so it starts quickly and needs no file of ours.
_MODULES = [
    (each.__name__, Path(str(each.__file__)).read_text("utf-8"))
    for each in (numbers, measurements, log_text, automaton, windows, figures, matcher)
]
_START = """
import json, sys
for name, source in json.loads(sys.stdin.readline()):
    module = sys.modules[name] = type(sys)(name)
    exec(source, vars(module))
module.serve()
"""


class _Worker:
    """A process that runs `matcher.py`. It serves many searches, and ends when its input closes."""

    def __init__(self) -> None:
        self._unsent: list[object] = [_MODULES]
        self.process = subprocess.Popen(
            [sys.executable, "-ISc", _START],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,  # Ctrl-C at the terminal must not reach it.
        )

    def ask(self, request: Sequence[object]) -> list[Any] | str | None:
        """Blocks until it has the results, the text of an error, or None for want of CPU time."""
        assert self.process.stdin and self.process.stdout
        with suppress(OSError, ValueError):
            lines, self._unsent = [*self._unsent, request], []
            self.process.stdin.writelines(json.dumps(each).encode() + b"\n" for each in lines)
            self.process.stdin.flush()
            return cast(list[Any] | str, json.loads(self.process.stdout.readline()))
        self.close()
        status = self.process.returncode
        return None if status == -signal.SIGPROF else f"the searching process ended with status {status}"

    def close(self) -> None:
        with suppress(OSError), self.process:  # Leaving this closes its pipes, and waits for it.
            self.process.kill()


_idle: list[_Worker] = []
os.register_at_fork(after_in_child=_idle.clear)


@atexit.register
def _close_idle() -> None:
    while _idle:
        _idle.pop().close()


async def search_output(here: Transport, files: str, plan: Plan, findings: Findings) -> Findings:
    """Adds what the logs show of the plan's patterns. Raises Unreachable for trouble of our own."""
    wanted, out, err = plan.expect, f"{files}.out", f"{files}.err"
    if rules := wanted.ctest:
        found = await as_ctest_finds(here, out, (rules.passing, rules.failing, rules.skipping))
        if isinstance(found, str):
            return findings._replace(unmet=f"its output {found}")
        findings = findings._replace(matches=Matches(*found))
    for name, path, needed, forbidden in (
        ("stdout", out, wanted.stdout, wanted.not_stdout),
        ("stderr", err, wanted.stderr, wanted.not_stderr),
    ):
        if wrong := await unmet(here, path, needed, forbidden):
            complete = findings.complete and bool(await here.collect([path]))
            return findings._replace(complete=complete, unmet=f"{name} {wrong}")
    if not plan.metrics:
        return findings
    taken: dict[Metric, numbers.Figure] = {}
    for file in {each.file: None for each in plan.metrics}:
        metrics = [each for each in plan.metrics if each.file == file]
        source = await _copy_of(here, files, file) if file else Copy("stdout", out)
        if not isinstance(source, Copy):
            taken |= dict.fromkeys(metrics, source)
            findings = findings._replace(complete=findings.complete and source is not None)
            continue
        texts = await _figures(here, source, metrics)
        if isinstance(texts, str):
            return findings._replace(unmet=f"{file or 'stdout'} {texts}")
        taken |= zip(metrics, texts, strict=True)
        arrived = any(texts) or bool(await here.collect([source.path]))
        findings = findings._replace(complete=findings.complete and arrived)
    return findings._replace(figures=[taken[each] for each in plan.metrics])


async def _figures(
    here: Transport, source: Copy, metrics: Sequence[Metric]
) -> Sequence[numbers.Figure] | str:
    """A file that has only grown was appended to, or written anew with the same start. Nothing tells which.

    So a figure counts only if it is the same either way.
    """
    wanted = [(each.match, each.take) for each in metrics]
    whole = await _ask(here, source.path, figures.take_each, wanted)
    if isinstance(whole, str) or not isinstance(source, Grown):
        return whole
    new = await _ask(here, source.added, figures.take_each, wanted)
    if isinstance(new, str):
        return new
    old = numbers.Unread(
        f"its figure comes from text that {source.name} had before this attempt; "
        "have the job remove that file first"
    )
    return [text if text == other else old for text, other in zip(whole, new, strict=True)]


async def _copy_of(here: Transport, files: str, file: str) -> Copy | numbers.Unread | None:
    """Gives our copy of a metric's `file`, or None while that has not arrived."""
    found = await copies(here, files, [file])
    if isinstance(found, str):
        return numbers.Unread(found)
    if found and len(found) > 1:
        return numbers.Unread(f"{file} matches {len(found)} files, and has to match one")
    return found[0] if found else None


async def measured(here: Transport, path: str) -> list[tuple[str, float]]:
    """Gives the numbers that a CTest test has printed for CDash."""
    reply = await _ask(here, path, matcher.take_measurements, ["Measurement"])
    return [] if isinstance(reply, str) else reply


async def unmet(
    here: Transport, path: str, needed: Sequence[str], forbidden: Sequence[str] = ()
) -> str | None:
    """Says what is wrong with the output, as the end of a sentence."""
    patterns = [*forbidden, *needed]
    if isinstance(reply := await _ask(here, path, matcher.find_each, patterns), str):
        return reply
    found = dict(zip(patterns, starmap(Outcome, reply), strict=True))
    for pattern in forbidden:
        if (line := found[pattern].line) is not None:
            return f"matches {_quoted(pattern, line)}"
    missing = (each for each in needed if found[each] == Outcome())
    return next((f"has no match for `{each}`" for each in missing), None) or _in_doubt(found)


async def as_ctest_finds(here: Transport, path: str, lists: Sequence[Sequence[str]]) -> list[str] | str:
    """Quotes the first pattern of each list that is found, with its line, or says why that is unknown."""
    patterns = list(chain.from_iterable(lists))
    translated = [for_python(each).decode("latin-1") for each in patterns]
    if isinstance(reply := await _ask(here, path, matcher.find_each_as_ctest, translated), str):
        return reply
    found = dict(zip(patterns, starmap(Outcome, reply), strict=True))
    return _in_doubt(found) or [
        next((_quoted(each, line) for each in some if (line := found[each].line) is not None), "")
        for some in lists
    ]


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


async def _ask(
    here: Transport, path: str, search: Callable[[list[Any], bytes], list[T]], patterns: list[Any]
) -> list[T] | str:
    """Gives a result for each pattern, or says that the search used up its CPU time."""
    # In a small file, a search for plain text is sure to be quick.
    if all(isinstance(each, str) and _PLAIN_TEXT.fullmatch(each) for each in patterns):
        head = await here.read(path, 0, SMALL) if patterns else b""
        if len(head) < SMALL:
            return search(patterns, head)
    try:
        reply = await _search([search.__name__, patterns, path, CPU_SECONDS])
    except (OSError, RuntimeError) as error:  # The second is raised if no thread can be started.
        raise Unreachable(f"{path} could not be searched: {str(error) or 'it took too long'}") from error
    if reply is None:
        limit = f"{duration(CPU_SECONDS)} for each {matcher.MEGABYTES} MB"
        return f"could not be searched within {limit}; simplify the pattern"
    return reply


async def _search(request: Sequence[object]) -> list[Any] | None:
    """The core limits how many searches are made at once, and so the number of workers."""
    worker = _take_worker()
    try:
        with anyio.fail_after(_NO_ANSWER):
            reply = await in_thread(worker.ask, request)
    except BaseException:
        worker.process.kill()
        raise
    _idle.append(worker)
    if isinstance(reply, str):
        raise OSError(reply)
    return reply


def _take_worker() -> _Worker:
    with suppress(IndexError):
        while (worker := _idle.pop()).process.poll() is not None:
            worker.close()
        return worker
    return _Worker()
