"""Handles `--json`, `--junit` and `--html`: it checks them before a run, and writes them after it."""

import argparse
import os
import sys
import time
from collections.abc import Callable, Sequence
from typing import TextIO

from executors.cli.common.terminal import complain
from executors.journal.replay import Run
from executors.model.errors import RunjobsError
from executors.report.files import KINDS, STDOUT, obstacle, opened
from executors.report.outlet import Outlet
from executors.report.summary import TAIL_LINES, summary
from executors.runner.reporting import Report, write_last_reports, write_reports


class Reports:
    def __init__(self, args: argparse.Namespace) -> None:
        """Raises RunjobsError for a file that could not be written."""
        paths = {kind: path for kind in KINDS if (path := getattr(args, kind, None)) is not None}
        if len(set(paths.values())) < len(paths):
            raise RunjobsError("two reports cannot go to the same file")
        self.files = [(kind, path) for kind, path in paths.items() if path != STDOUT]
        self.to_stdout = [(kind, path) for kind, path in paths.items() if path == STDOUT]
        self.tail: int = getattr(args, "tail", TAIL_LINES)
        # Text for people goes here. A report on stdout has that stream to itself.
        self.stream = sys.stderr if self.to_stdout else sys.stdout
        for kind, path in self.files:
            if "file" in args and os.path.realpath(path) == os.path.realpath(args.file):
                raise RunjobsError(f"--{kind}: {path} is the job file")
            if cause := obstacle(path):
                raise RunjobsError(f"--{kind}: cannot write {path or 'a file with no name'}: {cause}")

    def for_the_journal(self) -> tuple[Report, ...]:
        """A new run records its report files, so that `resume` writes them in its turn."""
        return tuple((kind, os.path.abspath(path)) for kind, path in self.files)

    def write(self, run: Run) -> int:
        """Returns the exit code of a command that only shows a run."""
        return complain_of(write_reports(run, self.files + self.to_stdout))

    def write_with(self, write: Callable[[str, TextIO], object]) -> int:
        """Does the same for reports on something other than a run. `write` takes a kind and a stream."""
        code = 0
        for kind, path in self.files + self.to_stdout:
            try:
                with opened(path) as stream:
                    write(kind, stream)
            except OSError as error:
                complain(f"--{kind}: cannot write {path}: {error.strerror}")
                code = code if isinstance(error, BrokenPipeError) else 3  # A reader may leave when it likes.
        return code

    def present(self, run: Run) -> None:
        """Reports on a finished run, for a command that then exits with the run's exit code."""
        complain_of(write_last_reports(run, self.files))
        complain_of(write_last_reports(run, self.to_stdout, self.files))
        self.print_table(run)

    def print_table(self, run: Run) -> None:
        if not self.to_stdout:
            Outlet(self.stream).lines(summary(run, time.time(), self.tail))


def complain_of(failures: Sequence[str]) -> int:
    for failure in failures:
        complain(f"--{failure}; try `runjobs report` later")
    return 3 if failures else 0
