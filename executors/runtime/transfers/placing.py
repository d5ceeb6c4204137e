"""Puts fetched files in their places, and loses none that is there.

One that is out of date is moved into the run's folder. One that the user or another job has a claim to
stays, and the download fails.
"""

import errno
import os
import shutil
import stat
import tempfile
from collections.abc import Sequence
from pathlib import PurePosixPath

from executors import privacy
from executors.runtime.transfers.choosing import Download
from executors.runtime.transfers.ledger import Entry, digest, stamp
from executors.transport.ssh.archives import stays_inside


def make_draft_folder(one: Download) -> str:
    _make_folder(one, "")
    return tempfile.mkdtemp(prefix=".download-", dir=one.target)


def settle(one: Download, names: Sequence[str], draft: str) -> None:
    try:
        _clear_stale_files(one)
        for name in names:
            _place(one, name, os.path.join(draft, name))
        for name, found in one.listing.items():
            if stat.S_ISDIR(found.mode) and one.covers(name) and not _no_folder(one, name):
                _make_folder(one, name)
    finally:
        one.ledger.add(one.entries, one.request, one.jobs)


def _clear_stale_files(one: Download) -> None:
    """What the job did not leave there must not be found here as its result."""
    prefix = "" if (folder := one.key("")) == "." else f"{folder}/"
    named, all_run_again = one.globs.plain_names, {}
    beginnings = tuple(prefix + each for each in one.globs.beginnings)
    for key in [key for key in one.ledger.files if key.startswith(beginnings)]:
        name, entry = key.removeprefix(prefix), one.ledger.files[key]
        if name in one.current or not one.covers(name):
            continue
        if entry.run == one.first_id:
            is_stale = entry.job in one.jobs
            named.discard(name)
        else:  # A run of only some jobs leaves the results of the others.
            if entry.request not in all_run_again:
                all_run_again[entry.request] = one.ledger.jobs[entry.request] <= one.run.by_name.keys()
            is_stale = name in named or all_run_again[entry.request]
        if is_stale and entry.describes(one.path(name)):
            _set_aside(one, name, "downloaded earlier but not left by this attempt, and so moved to")
    for name in sorted(named - one.current):
        if os.path.isfile(one.path(name)):
            one.conflicts["the job did not write this, so move away the file of that name here"].append(name)


def _place(one: Download, name: str, new: str) -> None:
    path, key = one.path(name), one.key(name)
    root = os.path.realpath(one.target)
    if not os.path.lexists(new) or (
        os.path.islink(new) and not stays_inside(os.readlink(new), os.path.dirname(path), root)
    ):
        one.notes["not fetched, being no plain file or a link that leads outside"].append(name)
        return
    if not os.path.islink(new):
        privacy.restrict(new, _withheld(one, name))
    content, entry, sent = digest(new), one.ledger.files.get(key), one.uploaded.get(key)
    ours = entry if entry and entry.describes(path) else None
    if sent and sent.digest == content and not ours:
        return
    if why := _obstacle(one, name):
        _keep_apart(one, name, new, why)
        return
    if os.path.lexists(path):
        here = ours.digest if ours else digest(path)
        if here != content and (why := _claim_to(one, name, here, ours)):
            _keep_apart(one, name, new, why)
            return
        if not (os.path.islink(path) or os.path.islink(new)):
            privacy.restrict(new, privacy.withheld_by(os.stat(path).st_mode))
        is_own = ours and (ours.run == one.first_id or one.jobs & one.ledger.jobs[ours.request])
        if not (here == content or is_own or (sent and sent.digest == here)):
            _set_aside(one, name, "in the way of the job's own, and so moved to")
    _make_folder(one, os.path.dirname(name))
    _move(new, path)
    author = one.attempt if one.submitted in one.listing and not one.is_before(name, one.submitted) else ""
    about = one.task.spec.name, author, one.request, *one.origin(name)
    one.entries[key] = Entry(content, stamp(path), one.first_id, *about)


def _claim_to(one: Download, name: str, here: str, ours: Entry | None) -> str:
    """Says why the file that is here has to stay, if it does. `here` is its digest, and `ours` its entry."""
    if ours:
        is_another = (
            ours.run == one.first_id and ours.source != one.origin(name)[0] and ours.job not in one.jobs
        )
        return f"{ours.job} has downloaded another file to this name" if is_another else ""
    if sent := one.uploaded.get(one.key(name)):
        return "" if sent.digest == here else "it was changed here after its upload"
    if one.key(name) in one.ledger.files:
        return "it was changed here after its last download"
    is_new = os.lstat(one.path(name)).st_mtime > one.run.started
    return "it was written here during the run" if is_new else ""


def _obstacle(one: Download, name: str) -> str:
    if os.path.isdir(path := one.path(name)) and not os.path.islink(path):
        return "a folder has its name here"
    return _no_folder(one, os.path.dirname(name))


def _no_folder(one: Download, name: str) -> str:
    """The user's own links are followed, as a job here would follow them. A host cannot plant any."""
    for folder in (PurePosixPath(name), *PurePosixPath(name).parents):
        path, key = one.path(str(folder)), one.key(str(folder))
        entry = one.entries.get(key) or one.ledger.files.get(key)
        is_planted = entry and os.path.islink(path) and entry.describes(path)
        if is_planted or (os.path.lexists(path) and not os.path.isdir(path)):
            return f"{folder} is no folder here"
    return ""


def _withheld(one: Download, name: str) -> int:
    """Goes by the remote file and its folders. The run's own is only as private as the folder here."""
    folders = [*one.folders_above, *map(str, PurePosixPath(name).parents)]
    if os.path.normpath(one.source) == os.path.normpath(one.paths.base):
        folders = folders[:-1]
    bits = privacy.withheld_by(one.listing[name].mode)
    for each in filter(None, map(one.listing.get, folders)):
        bits |= privacy.withheld_by(each.mode)
    return bits


def _make_folder(one: Download, name: str) -> None:
    if not os.path.isdir(path := one.path(name)):
        if name:
            _make_folder(one, os.path.dirname(name))
        found = one.listing.get(name or ".")
        os.makedirs(path, found.mode & 0o777 | 0o700 if found else 0o777, exist_ok=True)


def _set_aside(one: Download, name: str, sentence: str) -> None:
    one.notes[f"{sentence} {_put_aside(one, one.path(name), 'earlier', name)}"].append(name)


def _keep_apart(one: Download, name: str, new: str, why: str) -> None:
    folder = _put_aside(one, new, "fetched", name)
    one.conflicts[f"not replaced, as {why} (the job's own is in {folder})"].append(name)


def _put_aside(one: Download, path: str, kind: str, name: str) -> str:
    """Returns the folder. It is private, since those that hid the file are left behind."""
    aside = os.path.join(one.run.folder, "set-aside", f"{one.task.job}.{one.task.serial}")
    os.makedirs(aside, 0o700, exist_ok=True)
    kept = os.path.join(aside, kind, name)
    os.makedirs(os.path.dirname(kept), exist_ok=True)
    while kind == "earlier" and os.path.lexists(kept):
        kept += "~"
    _move(path, kept)
    return os.path.join(aside, kind)


def _move(source: str, target: str) -> None:
    """The target appears whole, also on another file system. A link there is replaced, and not followed."""
    try:
        os.replace(source, target)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        with tempfile.TemporaryDirectory(prefix=".download-", dir=os.path.dirname(target)) as folder:
            os.replace(shutil.copy2(source, folder, follow_symlinks=False), target)
        os.unlink(source)
