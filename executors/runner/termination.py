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

from executors.runner.driver import OpenJournal

_SIGNALS = (signal.SIGTERM, signal.SIGHUP)
# The handler's address, or None for the default. Unlike `signal.getsignal`, it knows of those set from C.
_handler_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_int)(("PyOS_getsig", ctypes.pythonapi))


class _Trap(NamedTuple):
    handler: int
    read_end: int
    write_end: int


_lock = threading.RLock()
_journals: set[OpenJournal] = set()
_traps: dict[int, _Trap] = {}
_forking = threading.local()


def protect(journal: OpenJournal) -> None:
    """A signal that the program handles or ignores is left alone."""
    with _lock:
        _journals.add(journal)
        for number in _SIGNALS:
            if _handler_of(number) is None:
                _remove_trap(number)  # one that the program has replaced
                ends = os.pipe()
                for end in ends:
                    os.set_blocking(end, False)
                faulthandler.register(number, ends[1], all_threads=False)
                _traps[number] = _Trap(_handler_of(number), *ends)


def release(journal: OpenJournal) -> None:
    with _lock:
        _journals.discard(journal)
        if not _journals:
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
    """Any other has to stay, as removing it would remove the handler that the program has set since."""
    return [number for number, trap in _traps.items() if _handler_of(number) == trap.handler]


def _remove_trap(number: int) -> None:
    if trap := _traps.pop(number, None):
        faulthandler.unregister(number)
        os.close(trap.read_end)
        os.close(trap.write_end)


def _hand_over(number: int) -> NoReturn:
    try:
        if folders := [journal.run.folder for journal in _journals]:
            signal.pthread_sigmask(signal.SIG_BLOCK, _SIGNALS)  # so that a second one does not cut it short
            for journal in _journals:
                journal.lock.release()
            code = (
                f"import sys; sys.path[:] = {list(map(str, sys.path))!a}; import executors.runner.guard as g"
            )
            call = f"g.cancel_and_die({int(number)}, sys.argv[1:])"
            os.execv(sys.executable, [sys.executable, "-c", f"{code}; {call}", *folders])
    finally:
        die(number)


def die(number: int) -> NoReturn:
    faulthandler.unregister(number)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [number])
    signal.raise_signal(number)
    os._exit(128 + number)  # a container's first process does not die of a signal


# A forked child, such as a worker of `multiprocessing`, has to die of these signals as if we were not here.


def _before_fork() -> None:
    _forking.mask = signal.pthread_sigmask(signal.SIG_BLOCK, list(_traps))


def _after_fork() -> None:
    signal.pthread_sigmask(signal.SIG_SETMASK, _forking.mask)


def _in_child() -> None:
    global _lock
    _lock = threading.RLock()
    _journals.clear()
    for number in _in_force():
        _remove_trap(number)
    _after_fork()


os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_in_child)
