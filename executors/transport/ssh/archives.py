"""Makes and unpacks tar archives on this machine. Nothing in an archive from afar is trusted."""

import glob
import os
import re
import secrets
import shutil
import tarfile
from collections.abc import Callable, Sequence
from contextlib import nullcontext, suppress
from fnmatch import fnmatchcase
from pathlib import PurePosixPath
from typing import IO

from executors import privacy

_Parts = tuple[str, ...]


class Globs:
    """Shell patterns for paths under a folder, in which `**/` stands for any number of folders.

    One that is absolute or holds `..` matches nothing. Those that are `plain` hold no wildcard.
    """

    def __init__(self, globs: Sequence[str], plain: bool = False) -> None:
        inside = (_parts(each if plain else each.replace("[^", "[!")) for each in globs if each)
        if not plain:  # As the last part, `**` says no more than `*`.
            inside = ((*each[:-1], "*") if each and each[-1] == "**" else each for each in inside)
        self._all = {parts: None for parts in inside if parts is not None}
        self._wild = [parts for parts in self._all if not plain and any(map(glob.has_magic, parts))]
        self.is_deep = any("**" in parts for parts in self._wild)

    @property
    def patterns(self) -> list[str]:
        return ["/".join((".", *parts)) for parts in self._all]

    @property
    def plain_names(self) -> set[str]:
        return {"/".join(parts) for parts in self._all if parts and parts not in self._wild}

    @property
    def beginnings(self) -> list[str]:
        """Every path that is covered begins with one of these texts."""
        return [re.split(r"[*?[]", "/".join(parts))[0] for parts in self._all]

    @property
    def tops(self) -> list[str]:
        """Returns patterns that any shell knows, whose matches are or hold all of ours."""
        cut = ((*_before_any_depth(parts), "") if "**" in parts else parts for parts in self._all)
        return list({"/".join((".", *parts)): None for parts in cut})

    @property
    def folders_above(self) -> list[str]:
        """Returns patterns for the folders through which the tops are reached."""
        above = (each[:depth] for each in map(_before_any_depth, self._all) for depth in range(1, len(each)))
        return list({"/".join((".", *parts, "")): None for parts in above})

    def cover(self, path: _Parts) -> bool:
        """Says whether the path matches, or lies in a folder that does."""
        return any(path[:depth] in self._all for depth in range(len(path) + 1)) or any(
            _begins_with(path, parts) for parts in self._wild
        )


def pack(
    source: str, globs: Globs, archive: IO[bytes], is_wanted: Callable[[str, str], bool] | None = None
) -> None:
    """A link that a glob matches or passes through is followed; others in a matched folder stay links.

    What a folder hides from others here is hidden in the archive too, unless `source` is as private.
    """
    matches = {
        PurePosixPath(name)
        for pattern in globs.patterns
        for name in glob.glob(pattern, root_dir=source, recursive=True)
        or glob.glob(glob.escape(pattern), root_dir=source)
    }
    followed = {each for name in matches for each in (name, *name.parents)}
    seen: dict[PurePosixPath, bool] = {}
    anyway = privacy.withheld(source)

    def add(name: PurePosixPath, whole: bool) -> bool:
        """Returns whether it was wanted."""
        path = os.path.join(source, name)
        is_followed = name in followed and os.path.islink(path) and os.path.exists(path)
        path = os.path.realpath(path) if is_followed else path
        whole = whole and (name in matches or not is_followed)
        if name not in seen:
            seen[name] = not is_wanted or is_wanted(str(name), path)
            # The target keeps its own mode.
            if seen[name] and name.parts and (member := tar.gettarinfo(path, str(name))):
                member.mode &= ~(privacy.withheld(path) & ~anyway) if is_followed else 0o7777
                member.mode |= 0 if whole else 0o700  # Jobs may write beside what was picked from it.
                with open(path, "rb") if member.isreg() else nullcontext() as data:
                    tar.addfile(member, data)
        if whole and seen[name] and os.path.isdir(path) and not (name.parts and os.path.islink(path)):
            for each in sorted(os.listdir(path)):
                add(name / each, whole=True)
        return seen[name]

    with tarfile.open(fileobj=archive, mode="w", format=tarfile.GNU_FORMAT) as tar:
        for name in sorted(matches):
            if all(add(folder, whole=False) for folder in reversed(name.parents)):
                add(name, whole=True)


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
            os.makedirs(folder, member.mode & 0o777 | 0o700 if member.isdir() else 0o777, exist_ok=True)
            if _place(tar, member, path, root):
                written["/".join(parts)] = None
    return list(written)


def _place(tar: tarfile.TarFile, member: tarfile.TarInfo, path: str, root: str) -> bool:
    """Renames a whole file into place, which replaces a link there instead of following it."""
    folder = os.path.dirname(path)
    draft = os.path.join(folder, f".download-{secrets.token_hex(6)}")
    try:
        if member.issym() and stays_inside(member.linkname, folder, root):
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


def stays_inside(link: str, folder: str, root: str) -> bool:
    """`a/..` is refused wherever it leads now, since `a` may yet become a link."""
    if os.path.isabs(link) or PurePosixPath(link) != PurePosixPath(os.path.normpath(link)):
        return False
    return PurePosixPath(os.path.realpath(os.path.join(folder, link))).is_relative_to(root)


def _parts(name: str) -> _Parts | None:
    path = PurePosixPath(name)
    return None if path.is_absolute() or ".." in path.parts else path.parts


def _before_any_depth(parts: _Parts) -> _Parts:
    return parts[: parts.index("**")] if "**" in parts else parts


def _begins_with(path: _Parts, patterns: _Parts) -> bool:
    if not (path and patterns):
        return not patterns
    if patterns[0] == "**":
        return _begins_with(path, patterns[1:]) or (
            _matches(path[0], "*") and _begins_with(path[1:], patterns)
        )
    return _matches(path[0], patterns[0]) and _begins_with(path[1:], patterns[1:])


def _matches(name: str, pattern: str) -> bool:
    hidden = name.startswith(".") and not pattern.startswith(".")
    return not hidden and fnmatchcase(name, pattern)
