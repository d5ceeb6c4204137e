"""The start and end records that wrapper.sh writes. One that is not whole reads as None."""

import math
from itertools import repeat
from typing import NamedTuple

from executors.model import hostlist

WITHDRAWN = b"withdrawn=1 .\n"  # the start record when the runner takes the claim
WRAPPER_KILLED = "wrapper_killed"  # the stop in an end record that an agent wrote, whose code means nothing
UNWRITTEN = "unwritten"  # stands for a stop, when the file that the job `generates` is one from before

_ENDING_SIGNALS = ("TERM", "INT", "HUP", "QUIT", "XCPU", "ALRM")


class StartRecord(NamedTuple):
    time: float
    id: str = ""
    nodes: tuple[str, ...] = ()
    restarts: int = 0
    stop: str = ""  # added later: why the wrapper is about to stop the job
    withdrawn: bool = False


class EndRecord(NamedTuple):
    time: float
    code: int
    killed: bool = False  # the code is 128 plus a signal that the job died of
    signal: str = ""  # one that the wrapper itself received
    stop: str = ""  # timeout, silence, watchdog, cancel, filter; or why it did not start: cwd, env, script
    unready: bool = False  # `setup` did not get to its end
    out: int = 0
    err: int = 0
    output_gone: bool = False  # its output files could not be made, or were removed under it
    maybe_warning: bool = False  # `signal` was only a warning, unless the scheduler names a cause
    output_lost: bool = False  # some of what it printed could not be written
    pipeline: tuple[int, ...] = ()  # the exit codes of the pipeline at which `set -e` ended it
    step_errors: str = ""  # the launcher's lines about steps that it could not start

    @property
    def cut_short(self) -> bool:
        """Something outside told the wrapper to end the job."""
        return self.signal in _ENDING_SIGNALS


def parse_start(data: bytes) -> StartRecord | None:
    """From a start record, or from the end record that repeats it."""
    first, *rest = data.decode(errors="replace").split("\n")
    if not rest or (fields := fields_of(first)) is None:
        return None
    if "withdrawn" in fields:
        return StartRecord(0, withdrawn=True)
    stop = next((line[5:] for line in rest[:-1] if line.startswith("stop=")), "")
    try:
        nodes = fields.get("nodes", "")
        names = hostlist.expand(nodes) if not nodes.isalnum() else (nodes,)
        return StartRecord(_time(fields["started"]), fields["id"], names, int(fields["restarts"] or 0), stop)
    except (KeyError, ValueError):
        return None


def parse_end(data: bytes) -> EndRecord | None:
    if not data.endswith(b"\n") or (fields := fields_of(data[:-1].decode(errors="replace"))) is None:
        return None
    try:
        return EndRecord(
            _time(fields["time"]),
            int(fields["code"]),
            bool(fields["killed"]),
            fields["signal"],
            fields["stop"],
            bool(fields["unready"]),
            int(fields["out"] or 0),
            int(fields["err"] or 0),
            bool(fields.get("gone")),
            bool(fields.get("warning")),
            bool(fields.get("lost")),
            tuple(int(code) for code in fields.get("pipeline", "").split(",") if code),
            fields.get("steps", "").replace("+", " ").replace("|", "\n"),
        )
    except (KeyError, ValueError):
        return None


def fields_of(line: str) -> dict[str, str] | None:
    if not line.endswith(" ."):
        return None
    return {key: value for key, _, value in map(str.partition, line[:-2].split(), repeat("="))}


def _time(text: str) -> float:
    value = float(text.replace(",", "."))  # bash writes the locale's decimal mark
    if not (math.isfinite(value) and 0 <= value < 2**35):
        raise ValueError(text)
    return value
