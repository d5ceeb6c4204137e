"""Writes a report of any kind to a file. Each kind's module is imported only when it is asked for."""

import os
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from typing import TextIO

from executors import privacy
from executors.journal.replay import Run
from executors.model import layout

KINDS = {"json": "as_json", "junit": "junit", "html": "html"}  # with the module of each
STDOUT = "-"


def writer(kind: str) -> Callable[[Run, TextIO], None]:
    module = import_module(f"executors.report.{KINDS[kind]}")
    write: Callable[[Run, TextIO], None] = getattr(module, f"write_{kind}")
    return write


def write_report(kind: str, run: Run, path: str) -> None:
    """Raises OSError."""
    write = writer(kind)
    with opened(path) as stream:
        if path != STDOUT and os.path.isfile(path):
            with suppress(PermissionError):  # It may be another user's, or have no modes.
                privacy.restrict(path, withheld_from_reports(run))
        write(run, stream)


def withheld_from_reports(run: Run) -> int:
    """A report quotes the jobs' texts, so it is as private as the journal was made for their sake."""
    with suppress(OSError):
        return privacy.withheld_by(os.stat(os.path.join(run.folder, layout.JOURNAL)).st_mode)
    return 0


def opened(path: str) -> TextIO:
    if path != STDOUT:
        os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
    return open(1 if path == STDOUT else path, "w", encoding="utf-8", closefd=path != STDOUT)


def obstacle(path: str) -> str | None:
    """Says why the file could not be written, as far as that can be told beforehand."""
    if not os.path.basename(path) or os.path.isdir(path):
        return "it is a folder"
    nearest = path = os.path.abspath(path)
    while not os.path.exists(nearest):
        nearest = os.path.dirname(nearest)
    if nearest != path and not os.path.isdir(nearest):
        return f"{nearest} is not a folder"
    return None if os.access(nearest, os.W_OK) else f"{nearest} is not writable"
