"""Lists the runs in .runjobs, the newest first. It asks no scheduler.

examples:
  runjobs runs
  runjobs runs --json - | jq -r '.runs[] | select(.exit_code == 1) | .folder'
"""

import argparse
import json
import os
import time

from executors.cli.common.flags import flag
from executors.cli.common.reports import Reports
from executors.cli.common.terminal import complain, say
from executors.journal.catalogue import Entry, read_all
from executors.journal.reader import RUNS
from executors.model.words import duration
from executors.report.summary import aligned
from executors.report.text import printable, shorten

_HEADINGS = ("RUN", "NAME", "STARTED", "TOOK", "STATE", "CODE", "JOBS")
FLAGS = (flag("--json FILE", "write the list as JSON; - is stdout"),)


def main(args: argparse.Namespace) -> int:
    entries, unreadable = read_all(RUNS)
    for cause in unreadable.values():
        complain(f"warning: {cause}")
    files, listing = Reports(args), {"format": 1, "runs": list(map(_fields, entries))}
    code = files.write_with(lambda kind, stream: print(json.dumps(listing, indent=1), file=stream))
    if not files.to_stdout:
        table = aligned([_HEADINGS, *map(_row, entries)], ())
        say(table if entries else [f"There is no run in {os.path.abspath(RUNS)}."])
    return code


def _row(entry: Entry) -> tuple[str, ...]:
    return (
        printable(os.path.basename(entry.folder)),
        shorten(printable(entry.spec.name), 40),
        time.strftime("%Y-%m-%d %H:%M", time.localtime(entry.started)),
        "-" if entry.ended is None else duration(entry.ended - entry.started),
        entry.state,
        "-" if entry.exit_code is None else str(entry.exit_code),
        ", ".join(f"{count} {state}" for state, count in entry.counts.items()),
    )


def _fields(entry: Entry) -> dict[str, object]:
    own = {name: getattr(entry, name) for name in ("state", "started", "ended", "exit_code", "counts")}
    return {"id": entry.spec.id, "name": entry.spec.name, "folder": os.path.abspath(entry.folder), **own}
