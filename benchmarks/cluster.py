"""A throw-away Slurm that counts the calls made to it, and an sshd in front of it."""

import os
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import pytest

from benchmarks.process import Figures, uninterrupted, wait_for
from benchmarks.rounds import Unavailable
from tests.testbed.cluster import SCRIPT, Slurm
from tests.testbed.sshd import Proxy, Sshd

SUBMITS, QUERIES, CANCELS = "Submits", "Queries", "Cancels"
_CLIENTS = {"sbatch": SUBMITS, "scancel": CANCELS} | dict.fromkeys(
    ("squeue", "sacct", "scontrol", "sinfo"), QUERIES
)


class _Slurm(Slurm):
    def testbed(self, verb: str, *words: str) -> None:
        """In a session of its own, where Ctrl-C cannot leave the cluster half started or half stopped."""
        argv = [str(SCRIPT), verb, str(self.folder), *words]
        subprocess.run(argv, stdout=subprocess.DEVNULL, check=True, start_new_session=True)


class Cluster:
    """Commands that get `env` reach this Slurm, through shims that log each call. Ours bypass them."""

    def __init__(self, stack: ExitStack) -> None:
        self._stack = stack
        with uninterrupted():
            self._folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="benchmark-")))
            self._slurm = stack.enter_context(_Slurm("--accounting"))
        self._log = self._folder / "calls"
        self._log.touch()
        stack.callback(self.clear)
        self._bin = self._folder / "bin"
        self._bin.mkdir()
        for client in _CLIENTS:
            self._shim(client, first=f'echo {client} "$1" "$2" >>{shlex.quote(str(self._log))}')
        self.env = self._slurm.env | {"PATH": f"{self._bin}:{os.environ['PATH']}"}

    def calls(self) -> Figures:
        """The calls since the last time. `scontrol show hostnames` asks no server, so it is not one."""
        lines = [line for line in self._log.read_text().splitlines() if " show hostname" not in line]
        self._log.write_text("")
        kinds = [_CLIENTS.get(line.partition(" ")[0]) for line in lines]
        return {kind: kinds.count(kind) for kind in (SUBMITS, QUERIES, CANCELS)}

    def count(self, *filters: str) -> int:
        """The jobs that `squeue` lists, with each element of an array as one."""
        return len(self._slurm("squeue", "-har", "-o", "%i", *filters).split())

    def clear(self) -> None:
        if self.count():
            self._slurm("scancel", f"--user={os.getuid()}")
        wait_for("an empty queue", lambda: not self.count())
        self.calls()

    def logins(self, delay: float = 0) -> dict[str, dict[str, Any]]:
        """Starts the sshd. Returns each client's `ssh:` mapping, with `delay` added to a round trip."""
        self._shim("ssh", options="-F /dev/null")  # `ssh` finds the user's config whatever $HOME says
        server = self._stack.enter_context(Sshd(self._folder / "sshd", env=self.env))
        port = server.port
        if delay:
            with uninterrupted():  # its threads inherit this, and so leave signals to the main one
                port = self._stack.enter_context(Proxy(port, delay)).port
        return {client: server.ssh(client, port=port) for client in ("asyncssh", "openssh")}

    def _shim(self, name: str, first: str = "", options: str = "") -> None:
        if not (program := shutil.which(name)):
            raise Unavailable(f"{name} is not installed")
        shim = self._bin / name
        shim.write_text(f'#!/bin/sh\n{first}\nexec {shlex.quote(program)} {options} "$@"\n')
        shim.chmod(0o755)


@contextmanager
def real_slurm() -> Iterator[Cluster]:
    """Leaving the block cancels every job, then ends the servers."""
    stack = ExitStack()
    try:
        yield Cluster(stack)
    except (pytest.skip.Exception, pytest.fail.Exception) as missing:  # how the testbed says so
        raise Unavailable(missing.msg) from None
    finally:
        with uninterrupted():
            stack.close()
