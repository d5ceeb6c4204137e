"""Writes a run's reports, so that each of them gives the exit code that the run really has."""

import os
import stat
from collections.abc import Iterable

from executors.journal.replay import Run
from executors.report.files import STDOUT, write_report

Report = tuple[str, str]  # its kind and its path


def write_reports(run: Run, reports: Iterable[Report]) -> list[str]:
    """Returns a message for each report that could not be written. The others still are."""
    failures = []
    for kind, path in reports:
        try:
            write_report(kind, run, path)
        except OSError as error:
            failures.append(f"{kind}: cannot write {path}: {error.strerror}")
    return failures


def write_last_reports(run: Run, reports: Iterable[Report], earlier: Iterable[Report] = ()) -> list[str]:
    """Does the same at the end of a run, whose exit code is not 0 if one of its reports is lost.

    `earlier` are the reports that were written before this call.
    """
    failures, written = [], list(earlier)
    # What has gone into a pipe cannot be corrected, so pipes come last.
    for report in sorted(reports, key=lambda report: _is_pipe(report[1])):
        if failed := write_reports(run, [report]):
            failures += failed
            note_unwritten(run, "a report", written)
        else:
            written.append(report)
    return failures


def note_unwritten(run: Run, what: str, reports: Iterable[Report]) -> None:
    """Takes the exit code 0 from the run, and from those of its report files that are already written."""
    was_green, run.unwritten = run.exit_code == 0, what
    if was_green:
        write_reports(run, (each for each in reports if each[1] != STDOUT and os.path.isfile(each[1])))


def _is_pipe(path: str) -> bool:
    return os.path.exists(path) and stat.S_ISFIFO(os.stat(path).st_mode)
