"""The place in a job's text where it failed or was stopped, from what the job's shell noted. Pure."""

import re
from collections.abc import Sequence
from itertools import accumulate

from executors.model import negation
from executors.model.evidence import OUT_OF_TIME, is_one_command
from executors.model.states import Reason, Verdict

_MOST_LINES = 8
_GOES_ON = re.compile(r"(\\|\||&&)\s*$")
_CLOSES = re.compile(r"(\s*)(done|fi|esac|\)|\})(\s|;|$)")
_BLOCKS = re.compile(r"^[^#]*\b(wait|read)(\s|;|$)")
_FAILED = re.compile(r"failed (\d{1,9}) (\d{1,3}) ([\d ]*)\n(.*)")


def failing_command(run: str, noted: str, verdict: Verdict, key: str = "`run`") -> tuple[str, list[str]]:
    """A heading and numbered lines of `run`; no lines if nothing is known."""
    lines = run.rstrip("\n").split("\n")
    stopped = verdict.reason in OUT_OF_TIME and re.search(r"(?m)^stopped\s+(\d{1,12})$", noted)
    as_run = negation.checked(run).rstrip("\n").split("\n") if key == "`run`" else lines
    if stopped and (index := _line_read_to(as_run, int(stopped[1]))) is not None:
        return _at("was running", lines, index, key)
    failed = _FAILED.match(noted)
    if failed and int(failed[2]) == verdict.returncode and 0 < int(failed[1]) <= len(lines):
        heading, shown = _at("failed", lines, int(failed[1]) - 1, key)
        command = failed[4].strip()
        if len(codes := failed[3].split()) > 1:
            heading += f"; the commands of its pipeline gave {', '.join(codes)}"
        elif command and command in run and re.search(r"[;&|]", lines[int(failed[1]) - 1].replace(">&", "")):
            heading += f", at `{command}`"
        return heading, shown
    if key != "`run`":
        return "", []
    if is_one_command(run) or re.match(r"exec [^\s<>\d]", lines[-1]):
        return _at("ran", lines, len(lines) - 1, key)
    # No trap sees an `exit`.
    pattern = re.compile(rf"^[^#]*\bexit {verdict.returncode}\b")
    exits = [index for index, line in enumerate(lines) if pattern.search(line)]
    if verdict.reason is Reason.EXIT_CODE and len(exits) == 1:
        heading = f"line {exits[0] + 1} of {key} is its only `exit {verdict.returncode}`"
        return heading, _numbered(lines, exits)
    return f"its {key}", _numbered(lines, range(len(lines))) if len(lines) <= _MOST_LINES else []


def _line_read_to(lines: Sequence[str], offset: int) -> int | None:
    """In a builtin that blocks, bash has read ahead: to the end of its script, or of its buffer."""
    ends = list(accumulate(len(line.encode(errors="surrogateescape")) + 1 for line in lines))
    if offset not in ends or (offset == ends[-1] and any(map(_BLOCKS.search, lines[:-1]))):
        return None
    return ends.index(offset)


def _at(verb: str, lines: Sequence[str], index: int, key: str) -> tuple[str, list[str]]:
    """Bash names one line of a command that has several: of a block, the last."""
    first = last = index
    if closing := _CLOSES.match(lines[index]):
        opens = re.compile(rf"{closing[1]}(?!(do|then|else|elif|\{{)(\s|$))[^\s#]")
        first = next((each for each in range(index - 1, -1, -1) if opens.match(lines[each])), index)
    while first and _GOES_ON.search(lines[first - 1]):
        first -= 1
    while last + 1 < len(lines) and _GOES_ON.search(lines[last]):
        last += 1
    where = f"line {first + 1}" if first == last else f"lines {first + 1}-{last + 1}"
    return f"the command that {verb}, {where} of {key}", _numbered(lines, range(first, last + 1))


def _numbered(lines: Sequence[str], indexes: Sequence[int]) -> list[str]:
    shown = [f"{index + 1}: {lines[index]}" for index in indexes[:_MOST_LINES]]
    return shown + ["..."] * (len(indexes) > _MOST_LINES)
