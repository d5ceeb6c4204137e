"""Leaves a note on a node. `runjobs why` shows it beside the attempts that ran there about then.

examples:
  runjobs annotate nid001234 --reason 'bad DIMM, replaced'
  runjobs annotate 'nid[001200-001263]' --reason 'the rack lost power' --at '2026-03-14 15:00'
"""

import argparse
import time
from contextlib import suppress
from datetime import datetime

from executors import config
from executors.cli.common import choosing, flags
from executors.cli.common.flags import flag
from executors.cli.common.terminal import say
from executors.journal.notes import add_note, notes_folder
from executors.model import hostlist
from executors.model.errors import RunjobsError, StorageError
from executors.schedulers import TYPES
from executors.transport.environment import user_name

FLAGS = (
    flag("node NODE", "a name, or a list such as n[1-4]"),
    flag("--reason TEXT", "what was wrong", required=True),
    flag("--at TIME", "when: a date and time, a time today, or '2h ago' (default: now)"),
    flags.SITE,
    flag("--run-dir DIR", "use the notes folder of this run's site (default: the latest run's)"),
)


def main(args: argparse.Namespace) -> int:
    nodes = hostlist.expand(args.node)
    if not (nodes and args.reason.strip()):
        raise RunjobsError("a note needs a node and a reason")
    at = time.time() if args.at is None else moment(args.at)
    say([f"Noted in {add_note(notes_folder(_configured(args)), nodes, args.reason, at, user_name())}"])
    return 0


def _configured(args: argparse.Namespace) -> str | None:
    """A job file may name its site, so where none is chosen the latest run knows best."""
    specs = list(config.load_site(config.read_options(site=args.site), TYPES).executors.values())
    if args.run_dir:
        specs[:0] = choosing.reader(args).run.spec.executors
    elif not args.site:
        with suppress(StorageError):
            specs += choosing.reader(args).run.spec.executors
    return next((spec.node_notes for spec in specs if spec.node_notes), None)


def moment(text: str) -> float:
    """A time with no zone is this machine's."""
    text = text.strip()
    with suppress(ValueError, OverflowError):
        if text == "now":
            return time.time()
        if text.endswith("ago"):
            return time.time() - config.parse_duration(text.removesuffix("ago").strip())
        hour, colon, rest = text.partition(":")
        if colon and len(hour) <= 2:
            text = f"{datetime.now():%Y-%m-%d} {hour:0>2}:{rest}"
        return datetime.fromisoformat(text.removesuffix(" UTC") + "Z" * text.endswith(" UTC")).timestamp()
    raise RunjobsError(f"--at: {text!r} is not a time; write it as '2026-03-14 15:00', '15:00' or '2h ago'")
