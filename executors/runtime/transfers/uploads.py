"""Sends a run's `upload`, and keeps a list of what was sent in the remote folder.

A rerun works in the first run's folder. By that list it sends only what has changed here, and so leaves
alone what jobs have since written there. It also removes what was deleted here.
"""

import json
import os
from contextlib import suppress
from pathlib import PurePosixPath
from typing import NamedTuple

from executors.jobscript.paths import RunPaths
from executors.journal.reader import RUNS
from executors.journal.replay import Run
from executors.model import layout
from executors.runtime.transfers import marks
from executors.runtime.transfers.ledger import Ledger, digest
from executors.transport.base import File, Listed, Transport

_FORMAT = 1
_MOST_BYTES = 1 << 30
# A folder that was given as --run-dir may hold the user's files beside these.
_OF_A_RUN = (layout.JOURNAL, layout.LOCK, layout.WRITER, "jobs", "records", "scripts", "batches", "set-aside")


class Sent(NamedTuple):
    size: int
    modified: int
    digest: str

    def is_untouched(self, found: Listed, mark: Listed | None) -> bool:
        """`mark` is the remote list of what was sent."""
        return bool(mark and (found.size, found.modified) == self[:2] and found.changed <= mark.changed)


def address(paths: RunPaths, path: str) -> str:
    """Tells a remote file from those of other folders and other hosts."""
    return f"{paths.spec.ssh.hosts[0] if paths.spec.ssh else ''}:{os.path.normpath(path)}"


async def read_list(transport: Transport, paths: RunPaths) -> dict[str, Sent]:
    """Gives the files that were sent, by their paths under the run's remote folder."""
    with suppress(ValueError, TypeError, KeyError):
        found = json.loads(await transport.read(marks.uploaded(paths), 0, _MOST_BYTES))
        if found["format"] == _FORMAT:
            return {name: Sent(*each) for name, each in found["files"].items()}
    return {}


async def send(transport: Transport, paths: RunPaths, run: Run) -> None:
    """Sends once for each run and remote folder, even if executors share that or the run resumes."""
    done = f"{paths.folder}/uploaded"
    if await transport.collect([done]):
        return
    base, ledger = run.spec.base, Ledger(run.spec.base)
    sent = await read_list(transport, paths) if run.spec.first else {}
    folders = {os.path.relpath(each, base) for each in (run.folder, *(run.spec.first or ())[1:])} - {"."}
    own = {f"{folder}/{name}" for folder in folders for name in _OF_A_RUN}

    def is_there(name: str, content: str) -> bool:
        """Says whether the file was sent with this content, or was downloaded from there."""
        if name in sent and sent[name].digest == content:
            return True
        if not ledger.files:
            ledger.catch_up()
        entry, source = ledger.files.get(name), address(paths, f"{paths.base}/{name}")
        return bool(entry and (entry.digest, entry.source) == (content, source))

    def is_wanted(name: str, path: str) -> bool:
        if name in own or os.path.basename(name) == RUNS:
            return False
        if not (content := digest(path)):
            return True
        if sent and is_there(name, content):
            return False
        found = os.lstat(path)
        sent[name] = Sent(found.st_size, int(found.st_mtime), content)
        return True

    await _remove_deleted(transport, paths, run, sent)
    await transport.upload(base, run.spec.upload, paths.base, is_wanted)
    listed = json.dumps({"format": _FORMAT, "files": sent}).encode()
    await transport.write([File(marks.uploaded(paths), listed, 0o600)])
    await transport.write([File(done, b"")])


async def _remove_deleted(transport: Transport, paths: RunPaths, run: Run, sent: dict[str, Sent]) -> None:
    """Removes the copies of files that are gone here, unless a job has changed them, and forgets them."""

    def is_gone(name: str) -> bool:
        return not os.path.lexists(os.path.join(run.spec.base, name))

    if not (gone := list(filter(is_gone, sent))):
        return
    there = await transport.list_files(paths.base, run.spec.upload, [marks.uploaded(paths)])
    mark = there.get(marks.uploaded(paths))
    stale = [name for name in gone if name in there and sent[name].is_untouched(there[name], mark)]
    await transport.remove([f"{paths.base}/{name}" for name in stale])
    folders = filter(is_gone, {str(folder) for name in stale for folder in PurePosixPath(name).parents[:-1]})
    await transport.remove_empty([f"{paths.base}/{name}" for name in sorted(folders, reverse=True)])
    for name in stale:
        del sent[name]
