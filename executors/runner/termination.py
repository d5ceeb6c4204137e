"""Cancels a program's jobs when SIGTERM or SIGHUP would end it on the spot.

The program must not go on after such a signal, and may have runs in any thread. So the process replaces
itself with one that cancels the runs from their journals, and then dies of the signal.

Only the main thread can set a handler with `signal`, but any thread can with `faulthandler`. Its handler
writes to a pipe, which `check` reads.
"""

import ctypes
import faulthandler
import os
import signal
import sys
import threading
from contextlib import suppress
from typing import NamedTuple, NoReturn

import anyio

from executors.journal.reader import Reader
from executors.model.states import Reason, Verdict
from executors.runner.driver import Driver

_PROGRAM_ENDED = Verdict(Reason.USER, "cancelled because the program that submitted it was ending")
_SIGNALS = (signal.SIGTERM, signal.SIGHUP)
# This gives a handler's address, or None for the default. Unlike `signal`, it knows of those set from C.
_handler_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_int)(("PyOS_getsig", ctypes.pythonapi))


class _Trap(NamedTuple):
    handler: int
    read_end: int
    write_end: int


_lock = threading.RLock()
_drivers: set[Driver] = set()
_traps: dict[int, _Trap] = {}
_forking = threading.local()


def protect(driver: Driver) -> None:
    """A signal that the program handles or ignores is left alone."""
    with _lock:
        _drivers.add(driver)
        for number in _SIGNALS:
            if _handler_of(number) is None:
                _remove_trap(number)  # The program has replaced it.
                ends = os.pipe()
                for end in ends:
                    os.set_blocking(end, False)
                faulthandler.register(number, ends[1], all_threads=False)
                _traps[number] = _Trap(_handler_of(number), *ends)


def release(driver: Driver) -> None:
    with _lock:
        _drivers.discard(driver)
        if not _drivers:
            for number in _in_force():
                faulthandler.unregister(number)
                check()
                _remove_trap(number)


def check() -> None:
    """Does not return if one of the signals has come."""
    with _lock:
        for number, trap in _traps.items():
            with suppress(BlockingIOError):
                os.read(trap.read_end, 1)
                _hand_over(number)


def _in_force() -> list[int]:
    """Lists our handlers that are still set. Removing any other would remove the program's own."""
    return [number for number, trap in _traps.items() if _handler_of(number) == trap.handler]


def _remove_trap(number: int) -> None:
    if trap := _traps.pop(number, None):
        faulthandler.unregister(number)
        os.close(trap.read_end)
        os.close(trap.write_end)


def _hand_over(number: int) -> NoReturn:
    try:
        if folders := [driver.run.folder for driver in _drivers]:
            signal.pthread_sigmask(signal.SIG_BLOCK, _SIGNALS)  # A second one must not cut it short.
            for driver in _drivers:
                driver.lock.release()
            code = f"import sys; sys.path[:] = {list(map(str, sys.path))!a}; import {__name__} as module"
            call = f"module.cancel_and_die({int(number)}, sys.argv[1:])"
            os.execv(sys.executable, [sys.executable, "-c", f"{code}; {call}", *folders])
    finally:
        _die(number)


def cancel_and_die(number: int, folders: list[str]) -> None:
    """This is all that is done by the process that takes the program's place."""

    async def cancel(folder: str) -> None:
        with suppress(Exception):  # Trouble with one run must not keep the others' jobs alive.
            await cancel_run(folder)

    async def cancel_all() -> None:
        async with anyio.create_task_group() as tasks:
            for folder in folders:
                tasks.start_soon(cancel, folder)

    try:
        anyio.run(cancel_all)
    finally:
        _die(number)


async def cancel_run(folder: str) -> None:
    """Works from the journal, as `runjobs cancel` does, and then writes the run's reports."""
    driver = Driver.reopen(Reader(folder), only_cancel=True)
    await driver.clean_up(verdict=_PROGRAM_ENDED)
    driver.conclude()


def _die(number: int) -> NoReturn:
    faulthandler.unregister(number)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [number])
    signal.raise_signal(number)
    os._exit(128 + number)  # A container's first process does not die of a signal.


# A forked child, such as a worker of `multiprocessing`, has to die of these signals as if we were not here.


def _before_fork() -> None:
    _forking.mask = signal.pthread_sigmask(signal.SIG_BLOCK, list(_traps))


def _after_fork() -> None:
    signal.pthread_sigmask(signal.SIG_SETMASK, _forking.mask)


def _in_child() -> None:
    global _lock
    _lock = threading.RLock()
    _drivers.clear()
    for number in _in_force():
        _remove_trap(number)
    _after_fork()


os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_in_child)
