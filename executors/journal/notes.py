"""Keeps notes on nodes, in a folder that many people on many hosts may write to.

NFS cannot append safely, so each note is a file of its own, which appears whole through a rename.
"""

import json
import os
import time
from collections.abc import Collection
from contextlib import suppress

from executors.model.errors import StorageError
from executors.model.submissions import NodeEvent

FORMAT = 1


def user_folder() -> str:
    """This holds what belongs to the user, and to no run or project."""
    return os.path.join(os.environ.get("XDG_DATA_HOME") or os.path.expanduser("~/.local/share"), "runjobs")


def own_folder() -> str:
    return os.path.join(user_folder(), "node-notes")


def notes_folder(configured: str | None) -> str:
    return os.path.expanduser(os.environ.get("RUNJOBS_NODE_NOTES") or configured or own_folder())


def add_note(folder: str, nodes: Collection[str], text: str, at: float, author: str) -> str:
    path = os.path.join(folder, f"{time.strftime('%Y%m%d-%H%M%S', time.gmtime())}-{os.urandom(6).hex()}")
    note = {"format": FORMAT, "nodes": list(nodes), "at": at, "reason": text, "author": author}
    try:
        os.makedirs(folder, exist_ok=True)
        with open(f"{path}.part", "x") as stream:
            os.fchmod(stream.fileno(), 0o644)  # Whoever may enter the folder may read the note.
            json.dump(note, stream)
        os.rename(f"{path}.part", f"{path}.json")
    except OSError as error:
        raise StorageError(f"cannot write a note in {folder}: {error.strerror}") from error
    return f"{path}.json"


def read_notes(folder: str, nodes: Collection[str]) -> list[NodeEvent]:
    """Returns the notes on these nodes. A file that cannot be read as a note is skipped."""
    wanted = {node.partition(".")[0]: node for node in nodes}
    found: list[NodeEvent] = []
    with suppress(OSError):
        for name in sorted(os.listdir(folder)):
            if not name.endswith(".json"):
                continue
            with (
                suppress(OSError, ValueError, LookupError, TypeError, OverflowError),
                open(os.path.join(folder, name)) as stream,
            ):
                note = json.load(stream)
                for node in note["nodes"]:
                    if match := wanted.get(str(node).partition(".")[0]):
                        source = f"note by {note['author']}"
                        found.append(NodeEvent(match, float(note["at"]), None, str(note["reason"]), source))
    return found
