"""Removes a finished run's folders, on its hosts and here."""

import os
import re

from executors.journal.catalogue import FINISHED, Entry, read_entry
from executors.journal.lock import RunLock
from executors.model import layout
from executors.model.errors import RunBusy, StorageError, Unreachable
from executors.model.jobs import ExecutorSpec, Ssh
from executors.model.submissions import Abilities
from executors.runner.connections import Connections
from executors.runtime.run_directory import paths_for
from executors.transport.base import Transport
from executors.transport.trees import remove_trees


def remote_executors(entry: Entry) -> list[ExecutorSpec]:
    return [spec for spec in entry.spec.executors if spec.ssh and spec.name in entry.executors]


class Remover:
    """Logs in to each host when it is first needed. A host that does not answer is tried only once."""

    def __init__(self, connections: Connections) -> None:
        self._connections = connections
        self._here = connections.here
        self._failures: dict[Ssh, Unreachable] = {}

    async def remove(self, entry: Entry, remote: bool) -> list[str]:
        """Gives the remote folders. The journal goes last, so after an error this can be tried again.

        Raises RunBusy if a runner has the run, or else StorageError or Unreachable.
        """
        folder = os.path.abspath(entry.folder)
        lock = RunLock(folder)
        try:
            if read_entry(folder, locked=True).state != FINISHED:
                raise RunBusy("it was resumed meanwhile")
            remote_folders = [
                await self._remove_remote(entry, spec) for spec in remote_executors(entry) if remote
            ]
            last = (layout.JOURNAL, layout.LOCK, layout.WRITER)
            await remove_trees(
                self._here, [f"{folder}/{name}" for name in os.listdir(folder) if name not in last]
            )
            os.unlink(f"{folder}/{layout.JOURNAL}")
        except OSError as error:
            raise StorageError(f"{error.filename}: {error.strerror}") from error
        finally:
            lock.release()  # NFS cannot remove a folder that holds an open file.
        await remove_trees(self._here, [folder])
        return list(dict.fromkeys(remote_folders))

    async def _remove_remote(self, entry: Entry, spec: ExecutorSpec) -> str:
        """A rerun has only its own files there, inside the first run's folder."""
        assert spec.ssh
        run = entry.spec
        if not all(re.fullmatch(r"\d{8}-\d{6}-\w+", id) for id in (run.id, *(run.first or ())[:1])):
            raise StorageError("its journal does not have a run's id, so its remote folder is not known")
        transport = await self._log_in(spec, spec.ssh)
        paths = paths_for(
            run, entry.folder, spec, Abilities(frozenset(), ""), (await transport.host()).home, True
        )
        path = paths.folder if run.first else paths.run_dir
        if not await self._is_same_folder(entry.folder, transport, path):
            await remove_trees(transport, [path])
        return f"{spec.ssh.hosts[0]}:{path}"

    async def _is_same_folder(self, local: str, transport: Transport, remote: str) -> bool:
        """The host may share the home folder in which the run began. Its folder then holds our own lock."""
        ours = await self._here.collect([os.path.abspath(f"{local}/{layout.WRITER}")])
        theirs = await transport.collect([f"{remote}/{layout.WRITER}"])
        return bool(theirs) and list(theirs.values()) == list(ours.values())

    async def _log_in(self, spec: ExecutorSpec, ssh: Ssh) -> Transport:
        transport = self._connections.transport(ssh)
        if ssh not in self._failures:
            try:
                await self._connections.log_in([spec])
                await transport.host()
                return transport
            except Unreachable as error:
                self._failures[ssh] = error
        raise self._failures[ssh]
