"""Reaches a host over SSH. Each call becomes a script for the functions of ssh/shell.sh."""

import os
import posixpath
import re
import secrets
import stat
import tarfile
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from fnmatch import fnmatchcase
from importlib.resources import files as package_files
from shlex import join, quote
from tempfile import SpooledTemporaryFile
from typing import IO

import anyio

from executors.model.errors import Unreachable
from executors.model.jobs import Ssh
from executors.model.words import duration, one_line
from executors.threads import in_thread
from executors.transport.base import TAIL, Completed, File, Host, Listed, Process, Transport
from executors.transport.ssh import archives
from executors.transport.ssh.login import Login
from executors.transport.ssh.shell import Sink, is_name, literal

FILE_TIMEOUT = 300.0
PIECE = 512 * 1024  # An upload is sent in pieces of this size, so that other calls get their turn.
_PIECES_IN_FLIGHT = 4
_HOPELESS = re.compile(
    "No space left|quota exceeded|File too large|Permission denied|Read-only|not permitted|"
    "Not a directory|Is a directory|File exists"
)
_HARMLESS = re.compile("file changed as we read it|File removed before|File shrank|socket ignored")


class RemoteTransport(Transport):
    remote = True

    def __init__(self, ssh: Ssh) -> None:
        self._login = Login(ssh)

    async def host(self) -> Host:
        return (await self._login.shell()).host

    async def run(
        self,
        argv: Sequence[str],
        *,
        timeout: float,
        env: Mapping[str, str] | None = None,
        drop: Sequence[str] = (),
        keep: Sequence[str] = (),
    ) -> Completed:
        shell = None
        with anyio.move_on_after(timeout):
            shell = await self._login.shell()
            dropped = [n for n in shell.variables if n not in keep and any(fnmatchcase(n, g) for g in drop)]
            script = [f"unset {name}" for name in dropped]
            for name, value in (env or {}).items():
                if is_name(name):
                    script.append(f"export {name}={quote(value)}")
                else:
                    argv = ["env", "--", f"{name}={value}", *argv]
            script.append(f"_run {' '.join(map(quote, argv))}")
            code, stdout, stderr = await shell.call("\n".join(script), float("inf"))
            return Completed(int(code), stdout.decode(errors="replace"), stderr.decode(errors="replace"))
        if shell is None:
            raise Unreachable(f"{argv[0]} was not run: no login within {duration(timeout)}")
        raise Unreachable(f"{argv[0]} on {shell.name} gave no answer in {duration(timeout)}", sent=True)

    async def start(
        self, prelude: str, lines: Sequence[str], label: str, on_end: Callable[[], None]
    ) -> list[Process]:
        # Each shell reports its own pid, once it is detached; `cat` ends when all have done so.
        scripts = (
            f"echo {place} $$; exec >/dev/null 2>&1\n. {quote(prelude)}\n{{ {line}\n}} </dev/null\n"
            for place, line in enumerate(lines)
        )
        texts = (literal(script.encode(errors="surrogateescape")) for script in scripts)
        starts = (f"_start {quote(label)} {text}" for text in texts)
        output = await self._call(["{ :", *starts, "} | cat"], c_locale=False)
        pids = {int(place): int(pid) for place, pid in re.findall(rb"(?m)^(\d+) (\d+)$", output)}
        if len(pids) != len(lines):
            raise Unreachable("a shell could not be started", sent=True)
        return [Process(pids[place]) for place in range(len(lines))]

    async def write(self, files: Sequence[File], *, quick: bool = False) -> None:
        umask = (await self._login.shell()).umask
        script = _make_folders(file.path for file in files)
        files = [file for file in files if not file.path.endswith("/")]
        for file in (file for file in files if file.shared):
            words = quote(file.path), f"{file.mode & ~umask:o}", literal(file.data)
            script.append(f"_write_once {' '.join(words)}")
        script += (f"_put {literal(f.data)} | cat >>{quote(f.path)} || exit" for f in files if f.append)
        files = [file for file in files if not (file.shared or file.append)]
        for mode in {file.mode for file in files} - {0o666}:
            # A umask cannot make a file executable, and a folder's default ACL overrides it.
            paths = [file.path for file in files if file.mode == mode]
            script += ["(umask 077", *(f"true >>{quote(path)} || exit" for path in paths), ") || exit"]
            script += _in_batches(f"chmod {mode & ~umask | 0o200:o}", paths)
        script += (f"_write {quote(file.path)} {literal(file.data)}" for file in files)
        for mode in {file.mode for file in files if not file.mode & 0o200}:
            script += _in_batches("chmod u-w", [file.path for file in files if file.mode == mode])
        await self._call(script)

    async def create(self, paths: Collection[str], data: bytes) -> set[str]:
        creations = (f'_create {quote(path)} "$_data"' for path in paths)
        output = await self._call([*_make_folders(paths), f"_data={literal(data)}", *creations])
        return {path for path, made in zip(paths, output.split(), strict=False) if made == b"1"}

    async def collect(self, paths: Collection[str], *, quick: bool = False) -> dict[str, bytes]:
        wanted: defaultdict[str, list[str]] = defaultdict(list)
        for path in paths:
            folder, _, name = path.rpartition("/")
            wanted[folder].append(name)
        gap = secrets.token_hex(12)
        script = [f'printf {gap} >"$_call.gap" || exit']
        for tag, (folder, names) in enumerate(wanted.items()):
            script.append(join(["_collect", str(TAIL), str(tag), f"{folder}/", f"/{'/'.join(names)}/"]))
        fields = iter((await self._call(script)).split(gap.encode())[:-1])
        folders = list(wanted)
        found: dict[str, bytes] = {}
        for heading in fields:
            place, *names = os.fsdecode(heading).split("/")
            found |= {
                f"{folders[int(place)]}/{name}": data for name, data in zip(names, fields, strict=False)
            }
        return found

    async def read(self, path: str, offset: int, limit: int) -> bytes:
        file = quote(path)
        part = f"tail -c +{offset + 1} {file} | head -c {limit}"
        return await self._call([f"[ ! -f {file} ] || {{ true <{file} && {part}; }}"]) if limit else b""

    async def remove(self, paths: Collection[str]) -> None:
        await self._call(_in_batches("rm -f", list(paths)))

    async def remove_empty(self, folders: Collection[str]) -> set[str]:
        paths = list(folders)
        script = _in_batches('_rmdir() { rmdir "$@" 2>/dev/null || :; }; _rmdir', paths)
        script += (f"[ ! -d {quote(path)} ] || echo {number}" for number, path in enumerate(paths))
        return {paths[int(number)] for number in (await self._call(script)).split()} if paths else set()

    async def upload(
        self,
        source: str,
        globs: Sequence[str],
        target: str,
        is_wanted: Callable[[str, str], bool] | None = None,
    ) -> None:
        enter = [f"_folders {quote(target)}", f"cd {quote(target)} || exit", "unset TAR_OPTIONS"]
        with _spool() as archive:
            await in_thread(archives.pack, source, archives.Globs(globs), archive, is_wanted)
            size = archive.tell()
            archive.seek(0)
            if size <= PIECE:
                await self._call([*enter, "tar -xof -"], archive.read())
                return
            draft = f".upload-{secrets.token_hex(6)}"
            room = anyio.Semaphore(_PIECES_IN_FLIGHT)

            async def put(place: int, piece: bytes) -> None:
                command = f"umask 077; dd of={draft} bs={PIECE} seek={place} conv=notrunc"
                await self._call([*enter, command], piece)
                room.release()

            try:
                async with anyio.create_task_group() as pieces:
                    for place in range(-(-size // PIECE)):
                        await room.acquire()
                        pieces.start_soon(put, place, await in_thread(archive.read, PIECE))
            except ExceptionGroup as failures:
                raise failures.exceptions[0] from None
            await self._call([*enter, f"exec <{draft}", f"rm {draft}", "tar -xof -"], timeout=3600)

    async def download(self, source: str, globs: Sequence[str], target: str) -> list[str]:
        wanted = archives.Globs(globs)
        return await self._receive(source, [f"-cf {_patterns(wanted.patterns)}"], wanted, target)

    async def list_files(self, source: str, globs: Sequence[str], others: Sequence[str]) -> dict[str, Listed]:
        wanted, gap = archives.Globs(globs), secrets.token_hex(12)
        named = [quote(f"./{name}") for name in wanted.plain_names]
        script = [
            f"_gap={gap}",
            package_files(archives.__package__).joinpath("list.sh").read_text(encoding="utf-8"),
            *_enter(source),
            f"_describe_trees {_patterns(wanted.tops)}",
            *(f"[ ! -h {name} ] || _describe_trees {name}/" for name in named),
            f"_describe_targets . {join(others)} {_patterns(wanted.folders_above)} {' '.join(named)}",
            f'printf %s {gap}; cat "$_call.err"',
        ]
        _, *rows, said = os.fsdecode(await self._call(script) or (gap.encode())).split(gap)
        # `**` passes by folders that the user may never have meant.
        harmless = "No such file|Not a directory" + "|Permission denied" * wanted.is_deep
        if complaints := [line for line in said.splitlines() if not re.search(harmless, line)]:
            raise _failure(f"not all of {source} could be listed", "\n".join(complaints))
        found: dict[str, Listed] = {}
        for row in rows:
            mode, size, modified, changed, inode, path = row[1:-1].split(" ", 5)
            name = path if path in others else posixpath.normpath(path)
            listed = Listed(int(mode, 16), int(size), int(modified), float(changed), int(inode))
            if name in found and stat.S_ISLNK(found[name].mode) and stat.S_ISREG(listed.mode):
                listed = listed._replace(mode=listed.mode & ~0o077)  # It may lie in a private folder.
            found[name] = listed
        return found

    async def fetch(self, source: str, files: Mapping[str, Listed], target: str) -> None:
        packs = [
            join([flags, *(f"./{name}" for name, each in files.items() if is_of_kind(each.mode))])
            for flags, is_of_kind in (("-chf", stat.S_ISREG), ("-cf", stat.S_ISLNK))
        ]
        await self._receive(source, packs, archives.Globs(list(files), plain=True), target)

    async def _receive(self, source: str, packs: list[str], wanted: archives.Globs, target: str) -> list[str]:
        """`packs` has the arguments of each call of `_pack`."""
        script = [*_enter(source), *(f"_pack {each} || exit" for each in packs), 'cat "$_call.err"']
        with _spool(target) as archive:
            await in_thread(lambda: os.makedirs(target, exist_ok=True))
            said = await self._call(script, sink=lambda piece: in_thread(archive.write, piece))
            size = archive.tell()
            archive.seek(0)
            written = await in_thread(archives.unpack, archive, wanted, target) if size else []
        if complaints := [line for line in os.fsdecode(said).splitlines() if not _HARMLESS.search(line)]:
            raise _failure(f"not all of {source} could be fetched", "\n".join(complaints))
        return written

    async def close(self) -> None:
        await self._login.close()

    async def _call(
        self,
        lines: Iterable[str],
        data: bytes = b"",
        *,
        sink: Sink | None = None,
        timeout: float | None = None,
        c_locale: bool = True,
    ) -> bytes:
        """Runs a script that must succeed. In the C locale, names are bytes and errors are in English."""
        shell = await self._login.shell()
        script = "\n".join(["export LC_ALL=C" if c_locale else "", *lines])
        try:
            code, stdout, stderr = await shell.call(script, timeout or FILE_TIMEOUT, data, sink)
        except TimeoutError:
            raise Unreachable(f"the file system of {shell.name} does not answer", sent=True) from None
        if code != "0":
            raise _failure(shell.name, stderr.decode(errors="replace") or f"a command ended with code {code}")
        return stdout


def _failure(subject: str, said: str) -> Unreachable:
    return Unreachable(f"{subject}: {one_line(said)}", sent=True, permanent=bool(_HOPELESS.search(said)))


def _in_batches(command: str, paths: Sequence[str]) -> list[str]:
    """Keeps each command line well under any system's limit."""
    return [f"{command} {join(paths[at : at + 500])} || exit" for at in range(0, len(paths), 500)]


def _make_folders(paths: Iterable[str]) -> list[str]:
    return _in_batches("_folders", sorted({posixpath.dirname(path) for path in paths}))


def _enter(folder: str) -> list[str]:
    """A folder that does not exist holds nothing."""
    return [f"[ -d {quote(folder)} ] || exit 0", f"cd {quote(folder)} || exit"]


def _patterns(globs: Iterable[str]) -> str:
    return " ".join(map(_pattern, globs))


def _pattern(glob: str) -> str:
    """Quotes all but the wildcards. A lone `!` or `-` is left bare, as it may lie between brackets."""
    return re.sub(r"[^][*?!\w./-]+", lambda match: quote(match[0]), glob, flags=re.ASCII)


@contextmanager
def _spool(folder: str | None = None) -> Iterator[IO[bytes]]:
    """Opens a nameless file for an archive, which is kept in memory while it is small."""
    try:
        with SpooledTemporaryFile(4 * PIECE, dir=folder) as archive:
            yield archive
    except (OSError, ValueError, tarfile.TarError) as error:
        raise _failure("files could not be copied", str(error)) from error
