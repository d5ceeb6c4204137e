"""Drives a run in the foreground: signals, the display, the reports and the exit code."""

import argparse
import asyncio
import gc
import os
import signal
import time
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack, suppress
from shlex import join
from typing import TYPE_CHECKING

import anyio

from executors.cli.common import crash, reports
from executors.cli.common.reports import Reports
from executors.cli.common.terminal import complain
from executors.model.errors import RunjobsError
from executors.model.jobs import JobSpec
from executors.report.display import Display, TerminalDisplay, open_display
from executors.report.outlet import Background, Outlet
from executors.runner.connections import logged_in
from executors.runner.driver import Driver, OpenJournal, discard
from executors.runner.reporting import note_unwritten

if TYPE_CHECKING:
    from executors.cli.running.passthrough import Passthrough

_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_AFTER_SIGNAL = 2.0  # seconds that we then wait for a stalled reader
_LAST_OUTPUT = 1.0  # and for what the job of `exec` printed as it was stopped
_TICK = 0.2
_QUIET_TICK = 5.0  # a log in which nothing changes needs only its heartbeat


def arguments(parser: argparse.ArgumentParser) -> None:
    how = parser.add_mutually_exclusive_group()
    how.add_argument("--detach", action="store_true", help="carry on in the background, and return at once")
    how.add_argument("--follow", action="store_true", help="show the jobs' output as it comes")
    reports.tail_argument(parser)
    reports.arguments(parser)


def drive(
    args: argparse.Namespace,
    open_journal: Callable[[], OpenJournal],
    jobs: Sequence[JobSpec] = (),
    passthrough: "type[Passthrough] | None" = None,
) -> int:
    """A new run is given its jobs; a resumed one has them. `exec` brings its own display."""
    files = Reports(args)
    under_way: Callable[[str], None] | None = None
    if args.detach:
        from executors.cli.running.detach import fork

        if isinstance(forked := fork(files), int):
            return forked
        under_way = forked

    async def main(output: Background) -> int:
        journal = open_journal()
        files.clear()
        async with AsyncExitStack() as logins:
            await log_in(journal, logins)
            try:
                return await run(Driver(journal), output)
            except Exception as error:
                if isinstance(error, RunjobsError) and not journal.run.submissions:
                    raise
                _give_up(error, journal, files)
                await _drain(output, anyio.Event())
                return crash.exit_code(is_exec=bool(passthrough))

    async def run(driver: Driver, output: Background) -> int:
        signalled = catch_signals(driver)
        environ = {"CI": "1"} if under_way else os.environ
        display = (
            passthrough(driver)
            if passthrough
            else open_display(driver.run, files.stream, environ, files.tail)
        )
        driver.log.listeners.append(display.on_event)
        if jobs:
            driver.engine.add(jobs)
        else:
            driver.take_over()
        driver.engine.close()
        if await driver.log.commit(sync=False) and under_way:
            under_way(driver.run.folder)
        gc.freeze()  # the jobs live as long as the process, so there is no point in looking through them
        try:
            await _watch(driver, display, args.follow, signalled)
            await _conclude(driver, display, files, output, signalled)
        finally:
            await _drain(output, signalled)
        if Outlet.stdout_failed:
            note_unwritten(driver.run, "stdout", files.files)
        # The loop's handlers are about to go. A signal that is blocked cannot change the exit code.
        signal.pthread_sigmask(signal.SIG_BLOCK, _SIGNALS)
        if not isinstance(display, Display):
            return display.exit_code(whole=not driver.run.unwritten)
        return driver.run.exit_code

    with Background.writing() as output:
        return anyio.run(main, output)


def _give_up(error: Exception, journal: OpenJournal, files: Reports) -> None:
    """After an error of our own, the run is left as a killed runner leaves it, but with its reports."""
    crash.explain(error)
    if journal.run.live or journal.run.cancelling:
        resume, cancel = (
            join(["runjobs", verb, "--run-dir", journal.run.folder]) for verb in ("resume", "cancel")
        )
        complain(f"jobs may still be queued or running. To carry on: {resume}\nTo stop them: {cancel}")
    with suppress(Exception):
        files.write(journal.run)
    with suppress(RunjobsError):
        journal.close()


async def log_in(journal: OpenJournal, logins: AsyncExitStack) -> None:
    """Comes before the display and the first job, so a password may take as long as it takes."""

    async def keep_lock() -> None:
        while True:
            await anyio.sleep(1)
            journal.lock.beat()

    keeping = asyncio.create_task(keep_lock())
    try:
        await logins.enter_async_context(logged_in(journal.run.spec.executors))
    except BaseException:
        journal.close()
        if not journal.run.jobs:
            discard(journal.run.folder)
        raise
    finally:
        keeping.cancel()


def catch_signals(driver: Driver) -> anyio.Event:
    """Makes a signal stop the run, and set the event."""
    signalled = anyio.Event()

    def handle(number: int) -> None:
        driver.interrupt(number)
        signalled.set()

    for number in _SIGNALS:
        if number != signal.SIGHUP or signal.getsignal(number) is not signal.SIG_IGN:  # as under nohup
            # anyio's signal receiver would have to be a task, and would miss signals before it starts.
            asyncio.get_running_loop().add_signal_handler(number, handle, number)
    return signalled


async def _watch(
    driver: Driver, display: "Display | Passthrough", follow: bool, signalled: anyio.Event
) -> None:
    changed = anyio.Event()
    driver.log.listeners.append(lambda event: changed.set())

    async def keep_showing() -> None:
        nonlocal changed
        while True:
            changed = anyio.Event()
            display.tick(time.time())
            await anyio.sleep(_TICK)
            if not (follow or isinstance(display, TerminalDisplay)):
                with anyio.move_on_after(_QUIET_TICK):
                    await changed.wait()

    async def show_the_rest() -> None:
        await following.finish()
        tasks.cancel_scope.cancel()

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(keep_showing)
        if not isinstance(display, Display):
            tasks.start_soon(display.feed)
        if follow:
            from executors.cli.running.following import Following

            following = Following(driver, display)
            tasks.start_soon(following.run)
        await driver.drive()
        if follow and not driver.signal:
            tasks.start_soon(show_the_rest)
            await signalled.wait()
        elif not isinstance(display, Display):
            with anyio.move_on_after(_LAST_OUTPUT):
                await following.finish()
        tasks.cancel_scope.cancel()


async def _conclude(
    driver: Driver,
    display: "Display | Passthrough",
    files: Reports,
    output: Background,
    signalled: anyio.Event,
) -> None:
    """The closing lines come after the reports, since a lost report changes the exit code that they give."""
    run, output.may_drop = driver.run, False
    files.write_last(run, files.files)
    if files.to_stdout:
        output.put(lambda: files.write_last(run, files.to_stdout))
        if not driver.signal:
            await _drain(output, signalled)
        if output.backlog:
            note_unwritten(run, "a report", files.files)
    display.close()
    if failure := driver.log.failure:
        complain(f"{failure}. The run was stopped, and its journal is incomplete.")


async def _drain(output: Background, signalled: anyio.Event) -> None:
    """Waits for the reader of our output, as any program does; after a signal, only briefly."""
    pause = 0.0005
    with anyio.CancelScope() as scope:
        while output.backlog:
            if signalled.is_set():
                scope.deadline = min(scope.deadline, anyio.current_time() + _AFTER_SIGNAL)
            await anyio.sleep(pause)
            pause = min(pause * 2, 0.05)
