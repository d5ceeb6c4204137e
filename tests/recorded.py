"""Read the recordings of real schedulers. A recording is named like "slurm/arrays"."""

import re
from pathlib import Path
from typing import NamedTuple

FOLDER = Path(__file__).parent / "recordings"

_MARKED = ("cobalt/", "flux/", "pbs/")  # their streams and files stand under `---` lines
_PROMPT = r"(?:root|\[admin\])?\$ "
_SLURM_CALL = re.compile(rf"^{_PROMPT}([^\n]*)\n(.*?)^\[exit (\d+)[^\]\n]*\]$", re.M | re.S)
_MARKED_CALL = re.compile(
    rf"^{_PROMPT}([^\n]*)\n(?:--- stdout\n(.*?))?(?:--- stderr\n(.*?))?--- exit (\d+)$", re.M | re.S
)
# A file runs up to the blank line before the next heading, command or remark.
_MARKED_FILE = re.compile(
    rf"^--- file (\S+)(?: \(empty\))?\n(.*?)(?=\n?\Z|^\n(?:--- |# |{_PROMPT}))", re.M | re.S
)


class Call(NamedTuple):
    command: str
    stdout: str
    stderr: str
    exit: int


def text(name: str) -> str:
    return (FOLDER / f"{name}.txt").read_text(encoding="utf-8")


def calls(name: str) -> list[Call]:
    """Every command, the administrator's too, in order and without its prompt."""
    if name.startswith(_MARKED):
        return [Call(*found[:3], int(found[3])) for found in _MARKED_CALL.findall(text(name))]
    result = []
    for command, output, code in _SLURM_CALL.findall(text(name)):
        lines = output.splitlines(keepends=True)
        stdout = "".join(line for line in lines if not line.startswith("stderr: "))
        stderr = "".join(line.removeprefix("stderr: ") for line in lines if line.startswith("stderr: "))
        result.append(Call(command, stdout, stderr, int(code)))
    return result


def call(name: str, containing: str) -> Call:
    """The first call whose command contains the text."""
    for found in calls(name):
        if containing in found.command:
            return found
    raise LookupError(f"no command in {name} contains {containing!r}")


def files(name: str) -> dict[str, str]:
    """The files that a recording shows, without those that it says do not exist.

    Slurm's recordings show files through `cat NAME`, or through `tail` with several names.
    """
    if name.startswith(_MARKED):
        return {
            path: content if not content or content.endswith("\n") else content + "\n"
            for path, content in _MARKED_FILE.findall(text(name))
        }
    result = {}
    for found in calls(name):
        if (single := re.fullmatch(r"cat ([\w./-]+)", found.command)) and found.exit == 0:
            result[single[1]] = found.stdout
        else:
            parts = re.split(r"(?:\A|\n)==> (.*) <==\n", found.stdout)
            result.update(zip(parts[1::2], parts[2::2], strict=True))
    return result
