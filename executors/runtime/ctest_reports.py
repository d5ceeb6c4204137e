"""Writes the files of `--output-junit` and `-T test` where ctest would, on the build folder's host."""

import posixpath
import time
from collections.abc import Callable, Sequence
from contextlib import suppress

from executors.ctest import reports
from executors.journal.replay import JobState, Run
from executors.model.ctest import ReportFiles
from executors.model.errors import Unreachable
from executors.model.states import Reason
from executors.transport.base import File, Transport

_MOST_BYTES = 16 << 20  # of a test's output, and of a file that it attaches
_PIECE = 4 << 20


class _Growing:
    """A file that is written a few megabytes at a time. With no path, it is not wanted."""

    def __init__(self, transport: Transport, path: str, mode: int) -> None:
        self._transport, self._path, self._mode = transport, path, mode
        self._held, self._has_begun = bytearray(), False

    async def add(self, text: str, is_last: bool = False) -> None:
        self._held += text.encode(errors="replace") if self._path else b""
        if self._path and (is_last or len(self._held) > _PIECE):
            await self._transport.write(
                [File(self._path, bytes(self._held), self._mode, append=self._has_begun)]
            )
            self._held, self._has_begun = bytearray(), True


async def write_all(run: Run, here: Transport, transport_of: Callable[[str], Transport]) -> list[str]:
    """Returns a message for each suite whose reports are lost. `transport_of` takes an executor."""
    suites: dict[tuple[str, ReportFiles], list[JobState]] = {}
    for job in run.jobs:
        # ctest leaves out the tests that it did not start after a failure.
        if (rules := job.spec.suite_rules) and rules.reports and job.reason is not Reason.FAIL_FAST:
            suites.setdefault((job.spec.suite, rules.reports), []).append(job)
    failures = []
    for (build, files), jobs in suites.items():
        try:
            await _write(run, jobs, build, files, here, transport_of(jobs[0].plan.executor))
        except Unreachable as error:
            failures.append(f"ctest's reports on {build} could not be written: {error}")
    return failures


async def _write(
    run: Run, jobs: Sequence[JobState], build: str, files: ReportFiles, here: Transport, there: Transport
) -> None:
    mode = 0o666 & ~max(job.spec.withheld for job in jobs)
    folder = f"{build}/Testing/{files.tag.splitlines()[0]}" if files.tag else ""
    junit, dashboard = (
        _Growing(there, files.junit, mode),
        _Growing(there, folder and f"{folder}/Test.xml", mode),
    )
    ended = time.time()
    began = min((each.started for job in jobs for each in job.attempts if each.started), default=ended)
    entries = [job.spec.entry for job in jobs if job.spec.entry]
    await junit.add(reports.junit_start(jobs, files, (await there.host()).name, began, ended))
    await dashboard.add(reports.dashboard_start(entries, files, build, began))
    for job in jobs:
        log = await _read(here, f"{run.files(job, job.last)}.out") if job.last else b""
        result = reports.result_of(job, log[:_MOST_BYTES], files)
        await junit.add(reports.junit_case(job, result))
        if folder:
            data = {
                each: await _read(there, posixpath.join(build, each)) for each in reports.files_of(result)
            }
            whole = {name: content * (len(content) <= _MOST_BYTES) for name, content in data.items()}
            await dashboard.add("".join(reports.dashboard_test(result, files, build, whole)))
    await junit.add(reports.JUNIT_END, is_last=True)
    await dashboard.add(reports.dashboard_end(began, ended), is_last=True)
    if folder:
        await there.write([File(f"{build}/Testing/TAG", f"{files.tag}\n".encode())])


async def _read(transport: Transport, path: str) -> bytes:
    """As under ctest, a file that cannot be read is an empty one."""
    with suppress(Unreachable):
        return await transport.read(path, 0, _MOST_BYTES + 1)
    return b""
