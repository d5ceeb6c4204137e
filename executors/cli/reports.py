"""`--json`, `--junit` and `--html`: checked before a run, written after it."""

import argparse
import os
import sys
from collections.abc import Callable
from importlib import import_module
from typing import TextIO

from executors.cli.terminal import complain
from executors.journal.fold import Run
from executors.model.errors import RunjobsError

_KINDS = {"json": ("as_json", "JSON"), "junit": ("junit", "JUnit XML"), "html": ("html", "a web page")}


def arguments(parser: argparse.ArgumentParser, *kinds: str) -> None:
    for kind in kinds or _KINDS:
        parser.add_argument(
            f"--{kind}", metavar="FILE", help=f"write the run as {_KINDS[kind][1]}; - is stdout"
        )


def asked_for(args: argparse.Namespace) -> tuple[tuple[str, str], ...]:
    """The report files, for `resume` to write in its turn."""
    paths = ((kind, getattr(args, kind)) for kind in _KINDS)
    return tuple((kind, os.path.abspath(path)) for kind, path in paths if path and path != "-")


class Reports:
    def __init__(self, args: argparse.Namespace) -> None:
        """Raises RunjobsError for a file that could not be written."""
        self.paths: dict[str, str] = {k: path for k in _KINDS if (path := getattr(args, k, None)) is not None}
        if len(set(self.paths.values())) < len(self.paths):
            raise RunjobsError("two reports cannot go to the same file")
        for kind, path in self.paths.items():
            if "file" in args and os.path.realpath(path) == os.path.realpath(args.file):
                raise RunjobsError(f"--{kind}: {path} is the job file")
            if path != "-" and (cause := _obstacle(path)):
                raise RunjobsError(f"--{kind}: cannot write {path or 'a file with no name'}: {cause}")

    @property
    def stream(self) -> TextIO:
        """Where text for people goes: a report on stdout has it to itself."""
        return sys.stderr if "-" in self.paths.values() else sys.stdout

    def write(self, run: Run, *, only_stdout: bool = False) -> bool:
        """False if one could not be written. The others still are."""
        whole = True
        for kind, path in self.paths.items():
            if only_stdout and path != "-":
                continue
            module = import_module(f"executors.report.{_KINDS[kind][0]}")
            write: Callable[[Run, TextIO], None] = getattr(module, f"write_{kind}")
            try:
                if path != "-":
                    os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
                with open(1 if path == "-" else path, "w", encoding="utf-8", closefd=path != "-") as stream:
                    write(run, stream)
            except OSError as error:
                complain(f"--{kind}: cannot write {path}: {error.strerror}; try `runjobs report` later")
                whole = False
        return whole


def _obstacle(path: str) -> str | None:
    if not os.path.basename(path) or os.path.isdir(path):
        return "it is a folder"
    nearest = path = os.path.abspath(path)
    while not os.path.exists(nearest):
        nearest = os.path.dirname(nearest)
    if nearest != path and not os.path.isdir(nearest):
        return f"{nearest} is not a folder"
    return None if os.access(nearest, os.W_OK) else f"{nearest} is not writable"
