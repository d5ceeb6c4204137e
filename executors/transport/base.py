"""Defines what every transport offers.

Paths are absolute. Every call has a deadline, costs at most one round trip, and raises
`Unreachable` if it cannot be completed; no other error leaves a transport.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple

TAIL = 64 * 1024
NOT_FOUND = 127


class Completed(NamedTuple):
    """A command's result. Bytes that are not UTF-8 are replaced. Death by signal n is code 128+n."""

    code: int
    stdout: str
    stderr: str


class File(NamedTuple):
    path: str  # A path that ends in / is a folder, and has no data.
    data: bytes
    mode: int = 0o666  # The umask is taken off. The mode holds from the moment the file exists.
    # Jobs share it, and its name stands for its content: it appears whole, and is never written again.
    shared: bool = False
    append: bool = False  # The data goes after what the file holds.


class Listed(NamedTuple):
    """A remote file, folder or link, as `stat` describes it."""

    mode: int
    size: int
    modified: int
    changed: float  # This is the ctime, which no program can set back.
    inode: int


class Host(NamedTuple):
    name: str  # This is what `uname -n` prints.
    user: str
    home: str
    cpus: int
    has_bash: bool = True


class Process:
    """A line of shell that was started and not waited for. A remote one cannot be watched."""

    def __init__(self, pid: int, stop: Callable[[], None] | None = None) -> None:
        self.pid = pid
        self.stop = stop  # It sends SIGTERM if the line still runs. It is None if the line is not watched.
        self.status: int | None = None  # Once the line has ended, this is its code, or -n for signal n.


class Transport(ABC):
    remote = False

    @abstractmethod
    async def host(self) -> Host:
        """Says who and where we are. Only the first call on a connection costs a round trip."""

    @abstractmethod
    async def run(
        self,
        argv: Sequence[str],
        *,
        timeout: float,
        env: Mapping[str, str] | None = None,
        drop: Sequence[str] = (),
        keep: Sequence[str] = (),
    ) -> Completed:
        """Runs a command with no input. One that does not exist gives code `NOT_FOUND`.

        Inherited variables that match a glob in `drop`, and are not named in `keep`, are removed;
        then `env` is added. On a timeout or a lost connection the error has `sent` set.
        """

    @abstractmethod
    async def start(
        self, prelude: str, lines: Sequence[str], label: str, on_end: Callable[[], None]
    ) -> list[Process]:
        """Starts each line in a shell that has sourced the file `prelude`, and that outlives us.

        The shell is bash in POSIX mode. It leads a session of its own,
        runs one line at a time, and has `label` as a word of its command line, for `ps` to find.
        `on_end` is called whenever a watched line has ended.
        """

    @abstractmethod
    async def write(self, files: Sequence[File], *, quick: bool = False) -> None:
        """Writes files, making their folders. A full disk or a refusal is a `permanent` error.

        `quick` promises that this host's own processes are the only ones to use them, so that
        no care need be taken over slow or caching storage.
        """

    @abstractmethod
    async def create(self, paths: Collection[str], data: bytes) -> set[str]:
        """Creates each file exclusively. Returns those that were made; the others existed already."""

    @abstractmethod
    async def collect(self, paths: Collection[str], *, quick: bool = False) -> dict[str, bytes]:
        """Returns the last `TAIL` bytes of those files that exist.

        Unless `quick`, they are found by listing their folders: NFS remembers that a name was missing.
        """

    @abstractmethod
    async def read(self, path: str, offset: int, limit: int) -> bytes:
        """Returns part of a file, or nothing if it does not exist."""

    @abstractmethod
    async def remove(self, paths: Collection[str]) -> None:
        """Removes those files or links that exist."""

    async def remove_empty(self, folders: Collection[str]) -> set[str]:
        """Removes those folders that are empty. Returns those that are still there."""
        return set()

    async def upload(
        self,
        source: str,
        globs: Sequence[str],
        target: str,
        is_wanted: Callable[[str, str], bool] | None = None,
    ) -> None:
        """Copies what matches under the local folder `source` into the remote folder `target`.

        `is_wanted` is asked, in a thread, with the relative name and the path of each file and folder.
        """
        raise NotImplementedError("only a remote transport moves files")

    async def download(self, source: str, globs: Sequence[str], target: str) -> list[str]:
        """Copies what matches under the remote `source` into the local `target`, and never outside it.

        Returns the relative paths that were written. A glob that matches nothing is no error.
        """
        raise NotImplementedError("only a remote transport moves files")

    async def list_files(self, source: str, globs: Sequence[str], others: Sequence[str]) -> dict[str, Listed]:
        """Lists at least what the globs cover under `source`, and the folders above, by relative name.

        `others` are further paths, which are listed as given. A link that a glob names is followed.
        """
        raise NotImplementedError("only a remote transport moves files")

    async def fetch(self, source: str, files: Mapping[str, Listed], target: str) -> None:
        """Works like `download`, for files that `list_files` gave."""
        raise NotImplementedError("only a remote transport moves files")

    @abstractmethod
    async def close(self) -> None:
        """Lets go of connections and idle shells, within a second. Started lines run on."""
