"""Finds the place in a job's text where it failed or was stopped, from what its shell noted. This is pure."""

import re
from collections.abc import Sequence
from itertools import accumulate

from executors.model import negation
from executors.model.evidence import OUT_OF_TIME
from executors.model.states import Verdict

_MOST_LINES = 8
_FAILED = re.compile(r"failed (\d{1,9}) (\d{1,3}) ([\d ]*)\n(.*)")
_STOPPED = re.compile(r"(?m)^stopped\s+(\d{1,12})$")


def failing_command(run: str, noted: str, verdict: Verdict, key: str = "`run`") -> tuple[str, list[str]]:
    """Gives a heading and numbered lines of `run`. There are no lines if nothing is known."""
    lines, commands, is_run = run.rstrip("\n").split("\n"), negation.lines_of_commands(run), key == "`run`"

    def at(verb: str, index: int) -> tuple[str, list[str]]:
        """Bash names one line of a command that has several. Of a block, it names the last."""
        span = min((each for each in commands if index in each), key=len, default=range(index, index + 1))
        where = f"line {span.stop}" if len(span) == 1 else f"lines {span.start + 1}-{span.stop}"
        return f"the command that {verb}, {where} of {key}", _numbered(lines, span)

    if verdict.reason in OUT_OF_TIME and (stopped := _STOPPED.search(noted)):
        # In a builtin that blocks, bash has read ahead to the end of its file. So that place proves nothing.
        # The file of a `run` has an empty line after its last command.
        as_run = negation.checked(run).rstrip("\n").split("\n") if is_run else lines[:-1]
        ends = list(accumulate(len(line.encode(errors="surrogateescape")) + 1 for line in as_run))
        if int(stopped[1]) in ends:
            return at("was running", ends.index(int(stopped[1])))
    failed = _FAILED.match(noted)
    if failed and int(failed[2]) == verdict.returncode and 0 < int(failed[1]) <= len(lines):
        index, command = int(failed[1]) - 1, failed[4].strip()
        heading, shown = at("failed", index)
        if len(codes := failed[3].split()) > 1:
            heading += f"; the commands of its pipeline gave {', '.join(codes)}"
        elif command and command in run and commands.count(range(index, index + 1)) > 1:
            heading += f", at `{command}`"
        return heading, shown
    if not is_run:
        return "", []
    if len(commands) == 1:
        return at("ran", commands[0].start)
    return f"its {key}", _numbered(lines, range(len(lines))) if len(lines) <= _MOST_LINES else []


def _numbered(lines: Sequence[str], span: range) -> list[str]:
    shown = [f"{index}: {line}" for index, line in enumerate(lines[span.start : span.stop], span.start + 1)]
    return shown[:_MOST_LINES] + ["..."] * (len(shown) > _MOST_LINES)
