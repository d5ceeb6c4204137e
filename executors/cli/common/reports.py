"""`--json`, `--junit` and `--html`: checked before a run, written after it."""

import argparse
import os
import sys
from collections.abc import Sequence
from typing import TextIO

from executors.cli.common.terminal import complain
from executors.journal.replay import Run
from executors.model.errors import RunjobsError
from executors.report import stale
from executors.report.files import KINDS, STDOUT, obstacle
from executors.report.summary import TAIL_LINES
from executors.runner.reporting import Report, write_last_reports, write_reports


def arguments(parser: argparse.ArgumentParser, *kinds: str) -> None:
    for kind in kinds or KINDS:
        parser.add_argument(
            f"--{kind}", metavar="FILE", help=f"write the run as {KINDS[kind][1]}; - is stdout"
        )


def tail_argument(parser: argparse.ArgumentParser, default: int = TAIL_LINES) -> None:
    parser.add_argument(
        "--tail",
        metavar="N",
        type=_lines,
        default=default,
        help=f"show N lines of a failed job's output (default: {default})",
    )


def _lines(text: str) -> int:
    if not (text.isascii() and text.isdigit() and len(text) <= 6):
        raise argparse.ArgumentTypeError(f"expected a number of lines from 0 to 999999, found {text!r}")
    return int(text)


def asked_for(args: argparse.Namespace) -> tuple[tuple[str, str], ...]:
    """The report files, for `resume` to write in its turn."""
    paths = ((kind, getattr(args, kind)) for kind in KINDS)
    return tuple((kind, os.path.abspath(path)) for kind, path in paths if path and path != STDOUT)


class Reports:
    def __init__(self, args: argparse.Namespace) -> None:
        """Raises RunjobsError for a file that could not be written."""
        self.paths: dict[str, str] = {k: path for k in KINDS if (path := getattr(args, k, None)) is not None}
        self.tail: int = getattr(args, "tail", TAIL_LINES)
        if len(set(self.paths.values())) < len(self.paths):
            raise RunjobsError("two reports cannot go to the same file")
        for kind, path in self.paths.items():
            if "file" in args and os.path.realpath(path) == os.path.realpath(args.file):
                raise RunjobsError(f"--{kind}: {path} is the job file")
            if path != STDOUT and (cause := obstacle(path)):
                raise RunjobsError(f"--{kind}: cannot write {path or 'a file with no name'}: {cause}")

    @property
    def stream(self) -> TextIO:
        """Where text for people goes: a report on stdout has it to itself."""
        return sys.stderr if STDOUT in self.paths.values() else sys.stdout

    def clear(self) -> None:
        for path in self.paths.values():
            stale.clear(path)

    @property
    def files(self) -> list[Report]:
        return [(kind, path) for kind, path in self.paths.items() if path != STDOUT]

    @property
    def to_stdout(self) -> list[Report]:
        return [(kind, path) for kind, path in self.paths.items() if path == STDOUT]

    def write(self, run: Run, only: Sequence[Report] | None = None) -> bool:
        """Returns False if a report could not be written. The others still are."""
        return _all_written(write_reports(run, self.paths.items() if only is None else only))

    def write_last(self, run: Run, reports: Sequence[Report]) -> None:
        """Writes these reports for a command whose exit code is the run's."""
        _all_written(write_last_reports(run, reports, [each for each in self.files if each not in reports]))


def _all_written(failures: Sequence[str]) -> bool:
    for failure in failures:
        complain(f"--{failure}; try `runjobs report` later")
    return not failures
