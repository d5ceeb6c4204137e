"""Drives a run in the foreground, with its signals, its display, its reports and its exit code."""

import argparse
import gc
import os
import signal
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from shlex import join
from typing import TYPE_CHECKING

import anyio

from executors.cli.common import terminal
from executors.cli.common.reports import Reports, complain_of
from executors.cli.common.terminal import complain
from executors.model.errors import RunjobsError
from executors.model.jobs import JobSpec
from executors.report import stale
from executors.report.display import Display, TerminalDisplay, open_display
from executors.report.outlet import Background, Outlet
from executors.runner.driver import Driver
from executors.runner.reporting import note_unwritten, write_last_reports

if TYPE_CHECKING:
    from executors.cli.running.passthrough import Passthrough

_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGALRM)
_AFTER_SIGNAL = 2.0  # After a signal, we wait this many seconds for a stalled reader.
_LAST_OUTPUT = 1.0  # And we wait this long for what the job of `exec` printed as it was stopped.
_TICK = 0.2
_QUIET_TICK = 5.0  # A log in which nothing changes needs only its heartbeat.


def drive(
    args: argparse.Namespace,
    open_run: Callable[[], Driver],
    jobs: Sequence[JobSpec] = (),
    is_exec: bool = False,
) -> int:
    """Returns the exit code. A new run is given its jobs; a resumed one has them."""
    files = Reports(args)
    under_way: Callable[[str], None] | None = None
    if args.detach:
        from executors.cli.running.detach import fork

        if isinstance(forked := fork(files), int):
            return forked
        under_way = forked

    async def main() -> int:
        driver = open_run()
        for _, path in files.files:
            stale.clear(path)
        await driver.log_in(jobs)
        async with stopped_by_signals(driver) as signalled:
            try:
                code = await run(driver, signalled)
            except Exception as error:
                if isinstance(error, RunjobsError) and not driver.run.submissions:
                    raise
                _give_up(error, driver, files)
                await _drain(output, signalled)
                code = terminal.no_verdict(is_exec)
            # Our handlers are about to go. A signal that is blocked cannot change the exit code.
            signal.pthread_sigmask(signal.SIG_BLOCK, _SIGNALS)
        return code

    async def run(driver: Driver, signalled: anyio.Event) -> int:
        display: Display | Passthrough
        if is_exec:
            from executors.cli.running import passthrough

            display = passthrough.Passthrough(driver)
        else:
            display = open_display(
                driver.run, files.stream, {"CI": "1"} if under_way else os.environ, files.tail
            )
        driver.log.listeners.append(display.on_event)
        if jobs:
            driver.engine.add(jobs)
        else:
            driver.take_over()
        driver.engine.close()
        if await driver.log.commit(sync=False) and under_way:
            driver.lock.mark_detached()
            under_way(driver.run.folder)
        gc.freeze()  # The jobs live as long as the process, so there is no point in looking through them.
        await _watch(driver, display, args.follow, signalled)
        if driver.released:
            complain("a program has attached to this run, and carries it on")
            await _drain(output, signalled)
            return 0
        # The closing lines come after the reports, since a lost report changes the exit code that they give.
        await _write_reports(driver, files, output, signalled)
        display.close()
        if failure := driver.log.failure:
            complain(f"{failure}. The run was stopped, and its journal is incomplete.")
        await _drain(output, signalled)
        if Outlet.stdout_failed:
            note_unwritten(driver.run, "stdout", files.files)
        return driver.run.exit_code if isinstance(display, Display) else display.exit_code()

    with Background.writing() as output:
        return anyio.run(main)


@asynccontextmanager
async def stopped_by_signals(driver: Driver) -> AsyncIterator[anyio.Event]:
    """Within the block, a signal stops the run and sets the event. Under nohup, SIGHUP stays ignored."""
    signalled = anyio.Event()

    async def receive() -> None:
        async for number in received:
            driver.interrupt(number)
            signalled.set()

    wanted = (n for n in _SIGNALS if n != signal.SIGHUP or signal.getsignal(n) is not signal.SIG_IGN)
    try:
        with anyio.open_signal_receiver(*wanted) as received:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(receive)
                yield signalled
                tasks.cancel_scope.cancel()
    except ExceptionGroup as errors:
        raise errors.exceptions[0]  # noqa: B904


def _give_up(error: Exception, driver: Driver, files: Reports) -> None:
    """After an error of our own, the run is left as a killed runner leaves it, but with its reports."""
    terminal.explain(error)
    if driver.run.live or driver.run.cancelling:
        resume, cancel = (
            join(["runjobs", verb, "--run-dir", driver.run.folder]) for verb in ("resume", "cancel")
        )
        complain(f"jobs may still be queued or running. To carry on: {resume}\nTo stop them: {cancel}")
    with suppress(Exception):
        files.write(driver.run)
    driver.close()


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


async def _write_reports(driver: Driver, files: Reports, output: Background, signalled: anyio.Event) -> None:
    run, output.may_drop = driver.run, False
    complain_of(write_last_reports(run, files.files))
    if files.to_stdout:
        output.put(lambda: complain_of(write_last_reports(run, files.to_stdout, files.files)))
        if not driver.signal:
            await _drain(output, signalled)
        if output.backlog:
            note_unwritten(run, "a report", files.files)


async def _drain(output: Background, signalled: anyio.Event) -> None:
    """Waits for the reader of our output, as any program does; after a signal, only briefly."""
    pause = 0.0005
    with anyio.CancelScope() as scope:
        while output.backlog:
            if signalled.is_set():
                scope.deadline = min(scope.deadline, anyio.current_time() + _AFTER_SIGNAL)
            await anyio.sleep(pause)
            pause = min(pause * 2, 0.05)
