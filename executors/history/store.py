"""Keeps the history folder, which many runs of many users on many hosts may write to at once.

    <site>/<configuration>/<run's id>.json          a run's summary
    <site>/<configuration>/<run's id>@<line>.json   the same, on another branch or with uncommitted changes
    <site>/<configuration>/<run's id>.started       the folder of a run that has not ended
    <site>/<configuration>/cases/<run's id>.json    the cases of a run's jobs, as a summary of their own
    <site>/bad-nodes/<until>-<run's id>.json        the nodes that a run left in quarantine

NFS cannot append or lock safely, so each summary is a file of its own, which appears whole through a rename.
"""

import os
import re
import time
from binascii import crc32
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property

from executors.history.expectations import ENOUGH_PASSES
from executors.history.rows import summarize
from executors.history.summary import Line, Summary, TooNew, decode, encode
from executors.journal.lock import has_writer
from executors.journal.reader import RUNS, Reader
from executors.model.configuration import Configuration, of_run
from executors.model.errors import StorageError
from executors.model.past import Quarantine

_ENDING, _STARTED, ACCEPTED = ".json", ".started", "-accepted-"
_NO_SITE, _UNKNOWN_SITE, _BAD_NODES = "no-site", "unknown-site", "bad-nodes"
# A search for a job's results gives up after this many results of any job, so that its cost does not grow
# with the folder. Opening a file counts as so many of them.
_MOST_RESULTS, _COST_OF_A_FILE = 150_000, 150
_CASES, _RUNS_WITH_CASES = "cases", 100  # Older runs lose their cases, which take much room.
_OFFENCES_COUNT_FOR = 48 * 3600.0


def chosen_folder(given: str | None = None, runs: str = RUNS) -> str:
    """Gives the folder that `--history` or the environment names, or the default. `none` gives nothing."""
    name = given or os.environ.get("RUNJOBS_HISTORY") or os.path.join(runs, "history")
    return "" if name == "none" else os.path.abspath(os.path.expanduser(name))


def stamp(moment: float) -> str:
    """Spells a time as the start of a run's id does."""
    return time.strftime("%Y%m%d-%H%M%S", time.gmtime(moment))


def id_of_accepted(run: str) -> str:
    """It sorts just after the run whose figures it takes, whatever this host's clock says."""
    return f"{run}{ACCEPTED}{time.time_ns()}"


class Store:
    """Reading never fails: what cannot be read is left out, and `notice` tells of it."""

    def __init__(self, folder: str) -> None:
        self.folder = folder
        self._read: dict[str, Summary | None] = {}
        self._skipped: dict[str, str] = {}  # why, by path

    def suite(self, configuration: Configuration) -> "Suite":
        return Suite(self, _parts(configuration))

    def suites(self) -> list["Suite"]:
        return [suite for site in listing(self.folder) for suite in self._suites_in(site)]

    def suites_like(self, run: Configuration) -> list["Suite"]:
        """Gives those that differ from it only in their executor and their build."""
        start = f"{_file_name(run.name)}-{_shared_checksum(run)}"
        return self._suites_in(_site_folder(run.site), start)

    def has_runs_named(self, name: str, site: str | None) -> bool:
        named = self._suites_in(_site_folder(site), _file_name(name))
        return any(each.ids or each.unfinished for each in named)

    def _suites_in(self, site: str, start: str = "") -> list["Suite"]:
        names = listing(os.path.join(self.folder, site))
        return [Suite(self, (site, name)) for name in names if name.startswith(start) and name != _BAD_NODES]

    def read(self, path: str) -> Summary | None:
        if path not in self._read:
            self._read[path] = None
            try:
                with open(path, "rb") as stream:
                    self._read[path] = decode(stream.read())._replace(file=path)
            except FileNotFoundError:
                pass  # Someone has just removed it.
            except OSError as error:
                self._skipped[path] = f"cannot be read ({error.strerror})"
            except TooNew:
                self._skipped[path] = "is from a newer runjobs"
            except ValueError:
                self._skipped[path] = "is damaged"
        return self._read[path]

    def cases_of(self, runs: Iterable[Summary]) -> Iterator[tuple[Summary, Summary | None]]:
        """Gives each run with its cases, as far as they can be read in a moment. They are None if lost."""
        cost = count = 0
        for run in runs:
            cases = run.cases if run.has_cases else Summary(run.id, run.configuration, run.started)
            if cases is None:
                cases = self.read(os.path.join(os.path.dirname(run.file), _CASES, run.id + _ENDING))
            yield run, cases
            cost, count = cost + (len(cases.jobs) if cases else 0), count + run.has_cases
            if cost >= _MOST_RESULTS and count >= ENOUGH_PASSES:
                return

    def notice(self) -> str:
        """Gives one sentence about all that was skipped so far, or nothing."""
        for path, why in self._skipped.items():
            more = len(self._skipped) - 1
            return f"History: {path} {why}, and is skipped" + (f", with {more} more." if more else ".")
        return ""

    def quarantines(self, site: str | None, now: float) -> list[Quarantine]:
        folder = os.path.join(self.folder, _site_folder(site), _BAD_NODES)
        oldest = stamp(now - _OFFENCES_COUNT_FOR)
        names = (name for name in listing(folder) if name >= oldest and name.endswith(_ENDING))
        summaries = filter(None, (self.read(os.path.join(folder, name)) for name in names))
        return [each for summary in summaries for each in summary.quarantines]

    def add_quarantines(self, summary: Summary) -> None:
        """They hold for every run at the site. The file's name tells when the last one ends."""
        until = stamp(max(each.until for each in summary.quarantines))
        parts = _site_folder(summary.configuration.site), _BAD_NODES
        self.write(parts, f"{until}-{summary.id}{_ENDING}", encode(summary))

    def write(self, parts: Sequence[str], name: str, data: bytes) -> None:
        """Raises StorageError."""
        path = os.path.join(self.folder, *parts, name.replace("/", "-"))
        draft = f"{path}.{os.urandom(6).hex()}.part"
        try:
            if not os.path.isdir(os.path.dirname(path)):
                self._make_folders(parts)
            with open(draft, "xb") as stream:
                with suppress(OSError):  # Some file systems have no modes.
                    os.fchmod(stream.fileno(), 0o644)  # Whoever may enter the folder may read it.
                stream.write(data)
            os.rename(draft, path)
        except OSError as error:
            with suppress(OSError):
                os.unlink(draft)
            raise StorageError(f"cannot write history in {self.folder}: {error.strerror}") from error
        self._read.pop(path, None)

    def _make_folders(self, parts: Sequence[str]) -> None:
        """They get the mode of the history folder itself, whatever our umask, so a group can share them."""
        path, parent = self.folder, os.path.dirname(self.folder)
        new_parent = os.path.basename(parent) == RUNS and not os.path.exists(parent)
        os.makedirs(path, exist_ok=True)
        if new_parent:
            with open(os.path.join(parent, ".gitignore"), "w") as stream:
                stream.write("*\n")
        mode = os.stat(path).st_mode & 0o7777
        for part in parts:
            with suppress(FileExistsError):
                os.mkdir(path := os.path.join(path, part))
                with suppress(OSError):
                    os.chmod(path, mode)


class Suite:
    """The runs of one configuration, the newest first. Each is read when it is first reached."""

    def __init__(self, store: Store, parts: tuple[str, str], names: Collection[str] | None = None) -> None:
        self._store, self._parts = store, parts
        self._folder = os.path.join(store.folder, *parts)
        names = listing(self._folder) if names is None else names
        self._files = {_id_and_line(name)[0]: name for name in names if name.endswith(_ENDING)}
        self._lines: dict[Line, Suite] = {}
        self.ids = sorted(self._files, reverse=True)
        self.unfinished = {name.removesuffix(_STARTED) for name in names if name.endswith(_STARTED)}

    def __iter__(self) -> Iterator[Summary]:
        return self.summaries(self.ids)

    def summaries(self, ids: Iterable[str]) -> Iterator[Summary]:
        return filter(None, (self._store.read(f"{self._folder}/{self._files[id]}") for id in ids))

    def within_reach(self, at_least: int = ENOUGH_PASSES) -> Iterator[Summary]:
        """Gives as many runs as can be read in a moment."""
        cost = 0
        for count, summary in enumerate(self, 1):
            yield summary
            cost += max(len(summary.jobs), _COST_OF_A_FILE)
            if cost >= _MOST_RESULTS and count >= at_least:
                return

    def recent(self, jobs: Collection[str], times: int, before: str) -> list[Summary]:
        """Gives the runs before this id, oldest first, back to where each job was in so many of them."""
        found: list[Summary] = []
        seen = Counter[str]()
        for summary in self.within_reach():
            if summary.id < before and not summary.accepted:
                found.append(summary)
                seen.update(summary.jobs.keys())
                if len(found) >= times and all(seen[name] >= times for name in jobs):
                    break
        return found[::-1]

    def on(self, line: Line) -> "Suite":
        """Gives the runs of one branch, and with `changed` also those that had uncommitted changes.

        The files' names tell, so no number of runs on other branches puts these out of reach.
        """
        if line not in self._lines:
            wanted = {_mark(line), _mark(Line(line.branch))}
            names = [self._files[id] for id in self.ids if _id_and_line(self._files[id])[1] in wanted]
            self._lines[line] = Suite(self._store, self._parts, names)
        return self._lines[line]

    @cached_property
    def accepted(self) -> list[Summary]:
        """These are the entries that `--accept` has added, however long ago."""
        return list(self.summaries(id for id in self.ids if ACCEPTED in id))

    def accepted_level(self, job: str, metric: str) -> float | None:
        levels = (each.metrics.get(metric, {}).get(each.jobs.get(job, -1)) for each in self.accepted)
        return next((level for level in levels if level is not None), None)

    def begin(self, id: str, folder: str) -> None:
        """Notes where a run's journal is, in case its runner is killed. Raises StorageError."""
        self.ids = [each for each in self.ids if each != id]  # A resumed run may have ended once before.
        self.unfinished.discard(id)
        self._store.write(self._parts, id + _STARTED, os.fsencode(folder))

    def add(self, summary: Summary) -> None:
        """Takes the place of what was stored of the same run. Raises StorageError.

        A summary with no job is not kept. It comes from a run in which no job fell back on this executor.
        """
        id = summary.id
        stale = {self._files.pop(id, None), id + _STARTED} - {None}
        if summary.cases:
            self._store.write((*self._parts, _CASES), id + _ENDING, encode(summary.cases))
            names = sorted(listing(f"{self._folder}/{_CASES}"))
            stale.update(f"{_CASES}/{name}" for name in names[:-_RUNS_WITH_CASES])
        if summary.jobs:
            name = f"{id}{_mark(Line(summary.branch, bool(summary.changes)))}{_ENDING}"
            self._store.write(self._parts, name, encode(summary))
            self._files[id] = name
        for old in stale - {self._files.get(id)}:
            with suppress(OSError):
                os.unlink(f"{self._folder}/{old}")
        self.ids = sorted({id, *self.ids}.intersection(self._files), reverse=True)
        self.unfinished.discard(id)

    def so_far(self, id: str) -> Summary | None:
        """Reads an unfinished run from its journal. Jobs that have not ended count as cancelled."""
        with suppress(OSError, ValueError, StorageError):
            if (run := Reader(self._run_folder(id)).run).spec.id == id:
                # Only its runner knew of uncommitted changes, so it counts as having some of its own.
                summaries = summarize(run, {}, changes=id if run.spec.commit else None)
                own = (summary for each, summary in summaries.items() if _parts(each) == self._parts)
                return next(own, Summary(id, of_run(run.spec), run.started))
        return None

    def finish_killed_runs(self, among_last: int) -> None:
        """Gives them their summaries. Raises StorageError."""
        for id in self.unfinished.intersection(sorted({*self.ids, *self.unfinished})[-among_last:]):
            with suppress(OSError, ValueError):
                if not has_writer(self._run_folder(id)) and (summary := self.so_far(id)):
                    self.add(summary)

    def _run_folder(self, id: str) -> str:
        with open(f"{self._folder}/{id}{_STARTED}", "rb") as stream:
            return os.fsdecode(stream.read())


def _site_folder(site: str | None) -> str:
    return _UNKNOWN_SITE if site is None else _file_name(site) if site else _NO_SITE


def _parts(each: Configuration) -> tuple[str, str]:
    rest = f"-{_shared_checksum(each)}-{_checksum(each.executor, each.build)}"
    return _site_folder(each.site), _file_name(each.name) + rest * each.is_known


def _shared_checksum(each: Configuration) -> str:
    return _checksum(each.path, *each.variables, *filter(None, [each.site_file]))


def _mark(line: Line) -> str:
    return "" if line == Line() else f"@{_checksum(line.branch)}{'-changed' * line.changed}"


def _id_and_line(name: str) -> tuple[str, str]:
    id, at, line = name.removesuffix(_ENDING).partition("@")
    return id, at + line


def _file_name(text: str) -> str:
    """The name is readable, safe on any file system, and different for different texts."""
    plain = re.sub(r"[^A-Za-z0-9_]+", "-", text[:48]).strip("-")
    return f"{plain or 'x'}-{_checksum(text)}"


def _checksum(*texts: str) -> str:
    return format(crc32("\0".join(texts).encode(errors="backslashreplace")), "08x")


def listing(folder: str) -> list[str]:
    try:
        return os.listdir(folder)
    except OSError:
        return []
