"""Reads an attempt's output while it grows, here or on its executor's host."""

from collections.abc import AsyncIterator
from contextlib import suppress

from executors.jobscript.records import parse_end
from executors.journal.replay import Attempt, JobState, Run
from executors.model import layout
from executors.report.tails import STREAMS
from executors.runner.connections import Connections
from executors.runtime.run_directory import paths_for
from executors.transport.base import Transport

CHUNK = 1 << 18


class Output:
    """Remembers how far each of one attempt's streams has been read."""

    def __init__(self, run: Run, job: JobState, attempt: Attempt) -> None:
        self.job = job
        self.attempt = attempt
        self._run = run
        self._offsets = dict.fromkeys(STREAMS, 0)
        self._exists = False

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
        transport: Transport = connections.here
        stem = run.files(self.job, attempt)
        executor = connections.executor(attempt.executor)
        # Once an attempt has its verdict, its logs have been brought here.
        if executor.transport.remote and (attempt.verdict is None or attempt.may_still_run):
            home = (await executor.transport.host()).home
            folder = paths_for(run.spec, run.folder, executor.spec, executor.abilities, home, True).folder
            stem = f"{folder}/{layout.job_files(self.job.number, self.job.name, attempt.serial)}"
            transport = executor.transport
        # NFS would remember for a minute that a name was missing. `collect` goes by a listing of the folder.
        if not (self._exists or attempt.verdict):
            if len(await transport.collect([stem + ending for ending in STREAMS.values()])) < len(STREAMS):
                return
            self._exists = True
        for stream, ending in STREAMS.items():
            while data := await transport.read(stem + ending, self._offsets[stream], CHUNK):
                self._offsets[stream] += len(data)
                yield stream, data
                if len(data) < CHUNK:
                    break
