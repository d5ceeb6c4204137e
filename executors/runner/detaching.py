"""Moves a run from a program to a process in the background, and back to another program."""

import os
import subprocess
import sys

import anyio

from executors.journal.lock import has_writer, request_release
from executors.journal.reader import Reader
from executors.model.errors import RunBusy, RunjobsError
from executors.runner.driver import Driver
from executors.runner.environment import check_can_carry_on

_RELEASE_WITHIN = 120.0  # NFS can hide a request from another host for a minute.


async def carry_on_in_background(folder: str) -> None:
    """Returns once `runjobs resume --detach` has the run. With no terminal, it asks for no password."""
    code = f"import sys; sys.path[:] = {list(map(str, sys.path))!a}; from _runjobs.command import main"
    argv = [sys.executable, "-c", f"{code}; sys.exit(main())", "resume", "--detach", "--run-dir", folder]
    try:
        done = await anyio.run_process(
            argv, stdin=subprocess.DEVNULL, stderr=subprocess.STDOUT, check=False, start_new_session=True
        )
        cause = os.fsdecode(done.stdout).strip() if done.returncode else ""
    except OSError as error:
        cause = str(error)
    if cause and not has_writer(folder) and Reader(folder).run.ended is None:  # Another may have attached.
        raise RunjobsError(f"{folder}: its jobs go on, but nothing watches them; attach to it again. {cause}")


async def take_up(folder: str) -> Driver:
    """Opens a run that has no runner, or whose runner is detached and so gives it up when asked."""
    reader, asked = Reader(folder), ""
    check_can_carry_on(reader.run)
    deadline = anyio.current_time() + _RELEASE_WITHIN
    while True:
        try:
            return Driver.reopen(reader)
        except RunBusy as busy:
            # A lock with no name beside it is just being taken or given up.
            if (busy.holder and not busy.is_detached) or anyio.current_time() > deadline:
                raise
            if busy.holder not in ("", asked):
                request_release(folder, asked := busy.holder)
        await anyio.sleep(0.05)
