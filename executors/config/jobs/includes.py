"""Reads the files that a job file includes, and those that they include."""

import glob
import os
import posixpath
from binascii import crc32
from collections.abc import Callable, Iterator, Sequence
from fnmatch import fnmatchcase

from executors.config.jobs.draft import Draft
from executors.config.jobs.scope import Scope
from executors.config.source import document, limits
from executors.config.source.files import read_text
from executors.config.source.problems import Problems, shown
from executors.config.source.tree import Node
from executors.config.syntax import values
from executors.config.syntax.tables import Layer
from executors.config.syntax.templates import filled
from executors.config.syntax.variables import Variables

ReadJobs = Callable[[Node], tuple[Layer, Layer, list[Draft]]]  # It gives top-level keys, defaults and jobs.


class Includes:
    def __init__(self, first: str, read_jobs: ReadJobs, variables: Variables, problems: Problems) -> None:
        self._first = first
        self._base = os.path.dirname(os.path.abspath(first))
        self._read_jobs = read_jobs
        self._variables = variables
        self._problems = problems
        self._included_at: dict[str, Node] = {}  # by each file's path from the first one's folder
        self.drafts: list[Draft] = []
        self.upload: list[str] = []
        self.checksum = 0  # of all their texts

    def read(self, top: Layer) -> None:
        """`top` has the first file's keys."""
        self._include(top, Scope("", {self._first: ""}, self._variables))

    def _include(self, top: Layer, scope: Scope) -> None:
        """A file that several globs of one `include` match is read once."""
        value, node = top["include"]
        patterns, matches = filled(value, scope.variables), dict[str, Node]()
        written = values.items(node)
        for place, pattern in enumerate(patterns):
            at = written[place] if len(written) == len(patterns) else node
            with self._problems:
                matches |= {name: at for name in self._matching(pattern, scope, at) if name not in matches}
        for name, at in matches.items():
            if len(self._included_at) >= limits.INCLUDED_FILES:
                raise at.error(f"more than {limits.INCLUDED_FILES:,} files are included")
            with self._problems:
                self._read_file(name, at, scope)

    def _matching(self, pattern: str, scope: Scope, at: Node) -> list[str]:
        """A glob such as `*.yaml` leaves out the file that it stands in."""
        parts = os.path.expanduser(pattern).split("/")
        start = os.path.join(self._base, scope.folder) if parts[0] else "/"
        try:
            paths = list(_matches(start, [part for part in parts if part]))
        except OSError as error:
            raise at.error(f"cannot look in {error.filename}: {error.strerror}") from None
        own = os.path.relpath(at.file, self._base) if glob.has_magic(pattern) else None
        names = sorted({os.path.relpath(path, self._base) for path in paths} - {own})
        if names:
            return names
        if os.path.isdir(os.path.join(start, *parts)):
            every = shown(posixpath.join(pattern, "**/*.yaml"))
            raise at.error(f"{shown(pattern)} is a folder; for the job files in it, write {every}")
        hint = ""
        if "\\" in pattern or "," in pattern:
            hint = "; put / between folders, and write several globs as a list"
        raise at.error(f"{shown(pattern)} matches no {'other ' * bool(paths)}file{hint}")

    def _read_file(self, name: str, at: Node, above: Scope) -> None:
        path = os.path.normpath(os.path.join(os.path.dirname(self._first), name))
        if not os.path.isabs(self._first) and name.startswith("../"):
            path = os.path.relpath(os.path.join(self._base, name))
        try:
            self._check_place(name, path, at, above)
            text = read_text(path)
        except OSError as error:
            raise at.error(f"cannot read {path}: {error.strerror}") from None
        self._included_at[name] = at
        self.checksum = crc32(text.encode(errors="surrogatepass"), self.checksum)
        top, defaults, drafts = self._read_jobs(document.parse(path, text, self._problems))
        self._variables.note(top)
        folder, prefix = os.path.dirname(name), os.path.splitext(name)[0] + "/"
        scope = Scope(
            folder,
            above.folders | {path: folder},
            above.variables.overlaid(top["vars"].value) if "vars" in top else above.variables,
            (*above.defaults, defaults) if defaults else above.defaults,
            (prefix, *above.prefixes),
        )
        self.drafts += (draft._replace(name=prefix + draft.name, scope=scope) for draft in drafts)
        if upload := top.get("upload"):
            if name.startswith("../"):
                raise upload.node.error(f"this file is outside the folder of {self._first}, which is copied")
            globs = filled(upload.value, scope.variables)
            self.upload += (posixpath.normpath(posixpath.join(glob.escape(folder), each)) for each in globs)
        if "include" in top:
            self._include(top, scope)

    def _check_place(self, name: str, path: str, at: Node, above: Scope) -> None:
        chain, own = list(above.folders), os.stat(path)
        for place, file in enumerate(chain):
            if os.path.samestat(own, os.stat(file)):
                raise at.error(f"files include each other in a circle: {' -> '.join([*chain[place:], path])}")
        if first := self._included_at.get(name):
            raise at.error(f"{path} is included twice; the first time is at {first.file}:{first.line}")
        if len(chain) > limits.INCLUDE_DEPTH:
            raise at.error(f"files include each other more than {limits.INCLUDE_DEPTH} levels deep")


def _matches(path: str, parts: Sequence[str], links: frozenset[str] = frozenset()) -> Iterator[str]:
    """Yields the files below `path`, as a shell's glob would. Raises OSError.

    Python's `glob` would drop the jobs of a folder that cannot be read, and go round a loop of links.
    """
    if not parts:
        if os.path.lexists(path) and not os.path.isdir(path):
            yield path
        return
    part, rest = parts[0], parts[1:]
    if not glob.has_magic(part):
        yield from _matches(os.path.join(path, part), rest, links)
        return
    try:
        with os.scandir(path) as listing:
            entries = [each for each in listing if part.startswith(".") or not each.name.startswith(".")]
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return
    if part != "**":
        for entry in entries:
            if fnmatchcase(entry.name, part):
                yield from _matches(entry.path, rest, links)
        return
    yield from _matches(path, rest or ["*"], links)
    for entry in filter(os.DirEntry.is_dir, entries):
        if not entry.is_symlink():
            yield from _matches(entry.path, parts, links)
            continue
        target, here = (os.path.join(os.path.realpath(each), "") for each in (entry.path, path))
        if not any(each.startswith(target) for each in (here, *links)):
            yield from _matches(entry.path, parts, links | {here})
