"""Which remote files count as an attempt's results, and which of those have to be fetched."""

import os
import stat
from pathlib import PurePosixPath

from executors.runtime.transfers.facts import Download
from executors.runtime.transfers.ledger import Entry
from executors.transport.ssh.archives import Globs


def choose(one: Download) -> list[str]:
    """The files to fetch."""
    there = {name for name, each in one.listing.items() if one.covers(name) and not stat.S_ISDIR(each.mode)}
    old = {name for name in there if not one.inside and one.is_before(name, one.marks.began)}
    inputs = {name for name in there if _is_as_uploaded(one, name)}
    repeated = {name for name in there if _is_of_an_earlier_attempt(one, name)}
    # An attempt that has added to what an earlier one wrote, as from a checkpoint, has taken that over.
    for glob in one.task.plan.download if repeated else ():
        alone = Globs([glob])
        matched = {name for name in there - old - inputs if alone.cover(PurePosixPath(name).parts)}
        if not matched <= repeated:
            one.current |= matched
    one.current |= there - old - repeated
    for name in sorted(there - one.current):
        one.note("left by an earlier run or attempt, and so not fetched", name)
    if not there:
        one.notes["nothing matched"] = list(one.task.plan.download)
    return sorted(name for name in one.current - inputs if not _is_here_already(one, name))


def _is_as_uploaded(one: Download, name: str) -> bool:
    sent = one.uploaded.get(one.key(name))
    return sent is not None and sent.is_untouched(one.listing[name], one.listing.get(one.marks.uploaded))


def _is_of_an_earlier_attempt(one: Download, name: str) -> bool:
    entry = _same_version(one, name)
    return bool(entry and entry.job in one.jobs and entry.author not in ("", one.attempt))


def _same_version(one: Download, name: str) -> Entry | None:
    """The entry, if this run has fetched the file as it is now."""
    if one.listing[name].changed.is_integer() and not one.is_before(name, one.marks.submitted):
        return None  # it may have been written twice in that second
    entry = one.ledger.files.get(one.key(name))
    now = one.first_id, one.source_of(name), one.version(name)
    return entry if entry and (entry.run, entry.source, entry.version) == now else None


def _is_here_already(one: Download, name: str) -> bool:
    if not os.path.lexists(path := one.path(name)):
        return False
    here, there = os.lstat(path), one.listing[name]
    # Both hosts may see the folder.
    is_one_file = here.st_ino == there.inode and abs(here.st_ctime - there.changed) < 1e-6
    return is_one_file or bool(_same_version(one, name))
