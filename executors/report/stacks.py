"""Reads what jobscript/stacks.sh wrote, and shows equal stacks once. This is pure."""

import posixpath
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import dropwhile, groupby
from typing import NamedTuple

from executors.model.evidence import HELPERS
from executors.model.words import plural
from executors.report import facts

_MOST_GROUPS, _MOST_FRAMES, _MOST_THREADS = 8, 16, 4
_MPI_CALL = re.compile(r"P?MPIX?_[A-Z]|p?mpi_\w+_$")
_MPI_LIBRARY = re.compile(r"libmpi(ch|fort)?[._]")
_C_LIBRARY = re.compile(r"lib(c|pthread)[.-]|\[vdso")
_START_UP = re.compile(r"_start$|__libc_start|(__GI_)?_*clone3?$|start_thread$")
_PYTHON_INTERPRETER = "_PyEval_EvalFrameDefault"
_THREAD = re.compile(r"TID (\d+):|Thread \d+ \(.*?(?:LWP|process) (\d+)|Thread (\d+) \((?:idle|active)")
_EU_FRAME = re.compile(r"#\d+ +0x(?P<address>\w+)(?: (?P<function>(?!- ).*?))?(?: - (?P<module>.*))?$")
_GDB_FRAME = re.compile(
    r"#\d+ +(?:0x(?P<address>\w+) in )?(?P<function>.*) \(.*?\)(?: at (?P<source>.*)| from (?P<module>.*))?$"
)
_PYTHON_FRAME = re.compile(r" {4}(?P<function>\S.*?) \((?P<source>.*)\)$")
_FRAMES = {"eu-stack": _EU_FRAME, "gdb": _GDB_FRAME, "py-spy": _PYTHON_FRAME}


class Frame(NamedTuple):
    function: str
    source: str = ""  # file and line
    module: str = ""
    address: str = ""  # within its page, which is the same wherever the program was loaded

    @property
    def is_mpi(self) -> bool:
        return bool(_MPI_CALL.match(self.function) or _MPI_LIBRARY.match(self.module))

    def __str__(self) -> str:
        place = f" at {self.source}" if self.source else f" in {self.module}" if self.module else ""
        return self.function + place


Stack = tuple[Frame, ...]  # the outermost call first


class Process(NamedTuple):
    node: str
    rank: int | None
    name: str
    threads: tuple[Stack, ...]  # the main one first
    refusal: str  # why it has none


def parse(text: str) -> tuple[list[Process], list[str]]:
    """Gives the processes, and the notes on nodes."""
    notes = re.findall(r"(?m)^== note (.*)", text)
    processes = []
    for part in re.split(r"(?m)^== process ", text)[1:]:
        if heading := re.match(r"(\S+) (\d+) (\S+) (.*)", part):
            node, pid, rank, name = heading.groups()
            refused = re.search(r"(?m)^== refused (.*)", part)
            refusal = re.sub(rf"\b{pid}\b", "PID", refused[1]) if refused else "the debugger did not finish"
            number = int(rank) if re.fullmatch(r"[0-9]{1,9}", rank) else None
            processes.append(Process(node, number, name, _threads(part, pid), refusal))
    return processes, notes


def _threads(text: str, pid: str) -> tuple[Stack, ...]:
    tool = re.search(r"(?m)^== tool (\S+)", text)
    if not tool or not (pattern := _FRAMES.get(tool[1])):
        return ()
    threads: dict[str, list[Frame]] = {pid: []}
    frames: list[Frame] = []
    for line in text[tool.end() :].split("\n"):
        if thread := _THREAD.match(line):
            frames = threads.setdefault(thread[thread.lastindex or 0], [])
        elif found := pattern.match(line[:2000]):
            fields = {key: value or "" for key, value in found.groupdict().items()}
            function = re.sub(r"@.*", "", fields["function"]) or "??"
            files = (posixpath.basename(fields.get(key, "")) for key in ("source", "module"))
            frames.append(Frame(function, *files)._replace(address=fields.get("address", "")[-3:]))
        elif frames and (source := re.match(r" {4}(\S.*?:\d+)(:\d+)?$", line)):
            frames[-1] = frames[-1]._replace(source=posixpath.basename(source[1]))
    return tuple(_without_start_up(each[::-1]) for each in threads.values() if each)


def _without_start_up(frames: Sequence[Frame]) -> Stack:
    """Leaves out what calls `main` or a thread's function. A stripped program gives that no name."""
    first, *rest = frames
    starts_up = _C_LIBRARY.match(first.module) or any(_START_UP.match(each.function) for each in frames[:2])
    own = dropwhile(lambda frame: _START_UP.match(frame.function) or _C_LIBRARY.match(frame.module), rest)
    return (starts_up and tuple(own)) or tuple(frames)


def _to_compare(stack: Stack) -> Stack:
    """Ranks that wait in MPI spin, so what lies below their call differs from moment to moment.

    So do the C library's inner frames, and the line that the innermost function has reached.
    The lines of calls count.
    """
    depth = next((index for index, frame in enumerate(stack) if frame.is_mpi), len(stack) - 1)
    while depth and all(_C_LIBRARY.match(frame.module) for frame in stack[depth - 1 : depth + 1]):
        depth -= 1
    calls = (frame._replace(address="") if frame.source else frame for frame in stack[:depth])
    return *calls, Frame(stack[depth].function, module=stack[depth].module)


def describe(text: str) -> Iterator[str]:
    """The rarest stack comes first, as it is most likely the cause."""
    everyone, notes = parse(text)
    processes = [each for each in everyone if each.name not in HELPERS] or everyone
    groups: dict[tuple[str, Stack], list[Process]] = {}
    refusals: dict[str, list[Process]] = {}
    for process in sorted(processes, key=lambda each: (each.rank is None, each.rank, each.node)):
        if process.threads:
            groups.setdefault((process.name, _to_compare(process.threads[0])), []).append(process)
        else:
            refusals.setdefault(process.refusal, []).append(process)
    ranked = sorted(groups.items(), key=lambda group: (group[1][0].rank is None, len(group[1])))
    for (_, stack), members in ranked[:_MOST_GROUPS]:
        yield f"{_who(members)}:"
        innermost = {each.threads[0][len(stack) - 1] for each in members}
        yield from _frames((*stack[:-1], innermost.pop()) if len(innermost) == 1 else stack)
        if members[0].rank is None and len(members) == 1:  # A rank's other threads are mostly MPI's own.
            others = Counter(map(_to_compare, members[0].threads[1:]))
            for other, count in sorted(others.items(), key=lambda each: each[1])[:_MOST_THREADS]:
                yield f"  and {plural(count, 'more thread')}:"
                yield from (f"  {line}" for line in _frames(other))
    if rest := ranked[_MOST_GROUPS:]:
        yield f"{_who([each for _, members in rest for each in members])}: {plural(len(rest), 'other stack')}"
    for refusal, members in list(refusals.items())[:_MOST_GROUPS]:
        yield f"No stack of {_who(members)}: could not attach ({refusal})"
    python = (stack for name, stack in groups if name.startswith("python"))  # py-spy is tried only on these.
    if any(frame.function == _PYTHON_INTERPRETER for stack in python for frame in stack):
        yield "To see Python's own functions and lines, install py-spy on the job's PATH."
    if helpers := sorted({each.name for each in everyone} - {each.name for each in processes}):
        yield f"Not shown: shells and launchers ({', '.join(helpers)})"
    yield from notes[:_MOST_GROUPS]
    if not everyone:
        yield "No process of the job was found."


def _frames(stack: Stack) -> list[str]:
    """The innermost comes first, as in debuggers. Recursion, and a run of nameless frames, take one line."""
    runs = ((text, len(list(same))) for text, same in groupby(map(str, reversed(stack))))
    lines = [f"  {text}" + f" ({count} frames)" * (count > 1) for text, count in runs]
    if (hidden := len(lines) - _MOST_FRAMES) > 0:
        lines[_MOST_FRAMES // 2 : -_MOST_FRAMES // 2] = [f"  ... {hidden} more"]
    return lines


def _who(members: Sequence[Process]) -> str:
    """Gives `7 ranks (0-4, 6, 7) of solver on n1, n2`."""
    names = facts.some(list(dict.fromkeys(each.name for each in members)))
    nodes = facts.some(sorted({each.node for each in members}), 4)
    ranks = {each.rank for each in members if each.rank is not None}
    if len(ranks) == len(members):
        return f"{plural(len(ranks), 'rank')} ({facts.some(list(_ranges(ranks)), 12)}) of {names} on {nodes}"
    return f"{len(members)} process{'es' * (len(members) > 1)} of {names} on {nodes}"


def _ranges(numbers: Iterable[int]) -> Iterator[str]:
    for _, run in groupby(enumerate(sorted(numbers)), key=lambda each: each[1] - each[0]):
        first, *rest = (number for _, number in run)
        yield f"{first}-{rest[-1]}" if rest else str(first)
