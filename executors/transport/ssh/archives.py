"""Makes and unpacks tar archives on this machine. Nothing in an archive from afar is trusted."""

import glob
import os
import secrets
import shutil
import tarfile
from collections.abc import Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import PurePosixPath
from typing import IO

_Parts = tuple[str, ...]


class Globs:
    """Shell patterns for paths under a folder. One that is absolute or holds `..` matches nothing."""

    def __init__(self, globs: Sequence[str]) -> None:
        inside = (_parts(pattern.replace("[^", "[!")) for pattern in globs if pattern)
        self._all = {parts: None for parts in inside if parts is not None}
        self._wild = [parts for parts in self._all if any(map(glob.has_magic, parts))]

    @property
    def patterns(self) -> list[str]:
        return ["/".join((".", *parts)) for parts in self._all]

    def cover(self, path: _Parts) -> bool:
        """Whether the path matches, or lies in a folder that does."""
        return any(path[:depth] in self._all for depth in range(len(path) + 1)) or any(
            len(path) >= len(parts) and all(map(_matches, path, parts)) for parts in self._wild
        )


def pack(source: str, globs: Globs, archive: IO[bytes]) -> None:
    """A link that a glob matches or passes through is followed; others in a matched folder stay links."""
    matches = {
        name
        for pattern in globs.patterns
        for name in glob.glob(pattern, root_dir=source) or glob.glob(glob.escape(pattern), root_dir=source)
    }
    followed = {
        path
        for name in matches
        for path in (PurePosixPath(name), *PurePosixPath(name).parents)
        if os.path.exists(os.path.join(source, path))
    }
    with tarfile.open(fileobj=archive, mode="w", format=tarfile.GNU_FORMAT) as tar:
        sent: set[str] = set()

        def once(member: tarfile.TarInfo) -> tarfile.TarInfo | None:
            if member.name in sent or (member.issym() and PurePosixPath(member.name) in followed):
                return None
            sent.add(member.name)
            return member

        for name in sorted(matches):
            path = os.path.join(source, name)
            tar.add(os.path.realpath(path) if PurePosixPath(name) in followed else path, name, filter=once)


def unpack(archive: IO[bytes], globs: Globs, target: str) -> list[str]:
    """Writes the members that the globs cover, never through a link. Returns those that are not folders."""
    root = os.path.realpath(target)
    written: dict[str, None] = {}
    with tarfile.open(fileobj=archive, mode="r:", ignore_zeros=True) as tar:
        for member in tar:
            parts = _parts(member.name)
            if not parts or not globs.cover(parts):
                continue
            path = os.path.join(root, *parts)
            folder = path if member.isdir() else os.path.dirname(path)
            if os.path.realpath(folder) != folder:
                continue
            os.makedirs(folder, exist_ok=True)
            if _place(tar, member, path, root):
                written["/".join(parts)] = None
    return list(written)


def _place(tar: tarfile.TarFile, member: tarfile.TarInfo, path: str, root: str) -> bool:
    """Renames a whole file into place, which replaces a link there instead of following it."""
    folder = os.path.dirname(path)
    draft = os.path.join(folder, f".download-{secrets.token_hex(6)}")
    try:
        if member.issym() and _stays_inside(member.linkname, folder, root):
            os.symlink(member.linkname, draft)
        elif data := _contents(tar, member):
            mode = member.mode & 0o777 | 0o600
            with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
                shutil.copyfileobj(data, file)
        else:
            return False
        os.replace(draft, path)
    except BaseException:
        with suppress(OSError):
            os.unlink(draft)
        raise
    return True


def _contents(tar: tarfile.TarFile, member: tarfile.TarInfo) -> IO[bytes] | None:
    """A hard link becomes a copy of the member that it names, and never of a file of ours."""
    with suppress(KeyError, RecursionError):
        if member.isreg() or member.islnk():
            return tar.extractfile(member)
    return None


def _stays_inside(link: str, folder: str, root: str) -> bool:
    """`a/..` is refused wherever it leads now, since `a` may yet become a link."""
    if os.path.isabs(link) or PurePosixPath(link) != PurePosixPath(os.path.normpath(link)):
        return False
    return PurePosixPath(os.path.realpath(os.path.join(folder, link))).is_relative_to(root)


def _parts(name: str) -> _Parts | None:
    path = PurePosixPath(name)
    return None if path.is_absolute() or ".." in path.parts else path.parts


def _matches(name: str, pattern: str) -> bool:
    hidden = name.startswith(".") and not pattern.startswith(".")
    return not hidden and fnmatchcase(name, pattern)
