"""Reads an attempt's output while it grows, here or on its executor's host."""

from collections.abc import AsyncIterator
from contextlib import suppress

from executors.jobscript.records import parse_end
from executors.journal.replay import Attempt, JobState, Run
from executors.model import layout
from executors.report.tails import STREAMS
from executors.runner.connections import Connections
from executors.runtime.run_directory import paths_for

CHUNK = 1 << 18


class Output:
    """Remembers how far each of one attempt's streams has been read."""

    def __init__(self, run: Run, job: JobState, attempt: Attempt) -> None:
        self.job = job
        self.attempt = attempt
        self._run = run
        self._offsets = dict.fromkeys(STREAMS, 0)

    def is_short(self) -> bool:
        """Tells whether less has been read than an end record on this machine says was written."""
        path = f"{self._run.folder}/{layout.record_files(self.job.number, self.attempt.serial)}.end"
        with suppress(OSError), open(path, "rb") as record:
            if end := parse_end(record.read()):
                return self._offsets["stdout"] < end.out or self._offsets["stderr"] < end.err
        return False

    async def more(self, connections: Connections) -> AsyncIterator[tuple[str, bytes]]:
        """Yields what is new, as stream names and chunks. Raises Unreachable."""
        run, attempt = self._run, self.attempt
        read, stem = connections.here.read, run.files(self.job, attempt)
        executor = connections.executor(attempt.executor)
        # Once an attempt has its verdict, its logs have been brought here.
        if executor.transport.remote and (attempt.verdict is None or attempt.may_still_run):
            home = (await executor.transport.host()).home
            folder = paths_for(run.spec, run.folder, executor.spec, executor.abilities, home, True).folder
            stem = f"{folder}/{layout.job_files(self.job.number, self.job.name, attempt.serial)}"
            read = executor.transport.read
        for stream, ending in STREAMS.items():
            while data := await read(stem + ending, self._offsets[stream], CHUNK):
                self._offsets[stream] += len(data)
                yield stream, data
                if len(data) < CHUNK:
                    break
