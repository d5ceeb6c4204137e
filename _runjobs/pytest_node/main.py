"""Starts the role that the first argument names. The second holds the limits, and the rest are for pytest."""

import gc
import json
import os
import signal
import sys
import traceback
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from . import sessions, supervisor

if TYPE_CHECKING:
    import socket
    from collections.abc import Callable

    Begin = Callable[[], tuple[sessions.Channel, Any]]


def main(boot: str, program: str, rank: Any, load: "Callable[[str], Any]") -> None:
    """`boot` is the code that has started `program`. `load` imports another of its modules."""
    role, limits, *args = sys.argv[1:]
    if rank:
        begun = sessions.connect(*rank[:2]), rank[2]
        _run_pytest(args, lambda: begun, load)
    os.close(4)
    if role == "serve":
        server = load("server")
        traces = server.prepare()
        _run_pytest(args, lambda: _serve(json.loads(limits), *server.next_job(traces)), load)
    with open(3) as file:
        job = json.load(file)
    command = [sys.executable, "-c", boot, "rank", limits, *args]

    def start(order: Any) -> sessions.Session:
        if job and os.environ["RUNJOBS_TASKS"] != "1":
            return sessions.Ranks(order, program, command)
        return sessions.Session(order, None)

    forked = (_supervise if "RUNJOBS_ID" in os.environ else _supervise_alone)(
        job, json.loads(limits), start, os._exit
    )
    _run_pytest(args, lambda: forked, load)


def _supervise_alone(
    job: Any, limits: Any, start: "Callable[[Any], sessions.Session]", leave: "Callable[[int], None]"
) -> "tuple[sessions.Channel, Any]":
    """The command's listing is no job, so no wrapper ends what it leaves."""
    if sys.platform != "linux":
        return _supervise(job, limits, start, leave)
    of_setup = sessions.children()
    sessions.adopt_orphans()

    def clean_up(code: int) -> None:
        sessions.end_orphans(of_setup)
        leave(code)

    forked = _supervise(job, limits, start, clean_up)
    sessions.die_with_parent()
    return forked


def _serve(limits: Any, client: "socket.socket", job: Any) -> "tuple[sessions.Channel, Any]":
    client.sendall(b"+")
    sessions.adopt_orphans()

    def leave(code: int) -> None:
        sessions.end_orphans()
        for descriptor in (1, 2):  # Otherwise the wrapper might find the job's output still open.
            os.close(descriptor)
        with suppress(OSError):
            client.sendall(bytes([code]))
        os._exit(0)

    return _supervise(job, limits, lambda order: sessions.Session(order, client), leave)


def _supervise(
    job: Any, limits: Any, start: "Callable[[Any], sessions.Session]", leave: "Callable[[int], None]"
) -> "tuple[sessions.Channel, Any]":
    """Returns only in a fork that is to be a session."""
    handler = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    code = 1
    try:
        code = supervisor.Job(job, limits, start).run() if job else supervisor.list_suite(limits, start)
    except sessions.Forked as forked:
        signal.signal(signal.SIGTERM, handler)
        return forked.channel, forked.order
    except SystemExit as stopped:
        code = int(stopped.code or 1)
    except BaseException:
        traceback.print_exc()
    with suppress(OSError):
        sys.stdout.flush()
        sys.stderr.flush()
    leave(code)
    raise AssertionError


def _run_pytest(args: "list[str]", begin: "Begin", load: "Callable[[str], Any]") -> None:
    threshold = gc.get_threshold()
    gc.set_threshold(50_000)  # Imports make little garbage, and looking for it slows them.
    try:
        import pytest
    except ImportError as error:
        sys.exit(f"runjobs: {sys.executable}: {error}; activate the suite's environment first, or in `setup`")
    if int(pytest.__version__.partition(".")[0]) < 7:
        sys.exit(f"runjobs: {sys.executable} has pytest {pytest.__version__}, and 7.0 or newer is needed")
    sys.argv = ["pytest", *args]
    sys.exit(pytest.main(plugins=[load("plugin").Start(begin, threshold)]))
