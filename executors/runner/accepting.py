"""Makes the files and the metrics of a run's jobs their baselines."""

import os
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from executors.history.rows import generator_of
from executors.history.store import Store, id_of_accepted
from executors.history.summary import PASSED, Row, Summary
from executors.jobscript import RUN_BASH, comparing
from executors.jobscript.paths import start_folder
from executors.journal.replay import JobState, Run
from executors.model import baselines
from executors.model.attempts import AttemptSpec
from executors.model.configuration import Configuration, Configurations
from executors.model.errors import StorageError, Unreachable
from executors.model.submissions import Abilities
from executors.model.words import one_line
from executors.runner.connections import Connections
from executors.runtime.run_directory import paths_for
from executors.transport.base import Transport
from executors.transport.trees import remove_trees

_TIMEOUT = 24 * 3600


class Replacement(NamedTuple):
    folder: str
    former_run: str | None  # whose files the baseline had; None if there was no baseline
    changes: list[str]  # such as `added out/a.txt`


async def accept_files(run: Run, job: JobState, connections: Connections) -> Replacement:
    """Raises StorageError or Unreachable, and the old baseline then stands."""
    assert job.last
    [spec] = (each for each in run.spec.executors if each.name == job.last.executor)
    await connections.log_in([spec])
    there = connections.transport(spec.ssh)
    home = (await there.host()).home
    paths = paths_for(run.spec, run.folder, spec, Abilities(frozenset(), ""), home, there.remote)
    task = AttemptSpec(job.number, job.spec, job.plan, job.last.serial, len(job.attempts))
    files = f"{paths.folder}/{task.files}"
    if is_fetched := comparing.is_uploaded(paths):
        keeper, folder = connections.transport(None), comparing.known_as(job.spec, paths)
    else:
        keeper, folder = there, comparing.baseline_of(job.spec, paths)
    draft = f"{os.path.dirname(folder)}/.{os.path.basename(folder)}.new-{os.urandom(4).hex()}"
    gathered = f"{files}.accepted-{draft[-8:]}" if is_fetched else draft
    try:
        await _step(keeper, "rj_begin_draft", folder, draft, baselines.marker(run.spec, job.spec))
        await _step(there, "rj_gather", files, start_folder(task, paths), gathered)
        if is_fetched:
            await there.download(gathered, ["."], draft)
        changes = await _step(keeper, "rj_replace", folder, draft)
    finally:
        for transport, path in {(keeper, draft), (there, gathered)}:
            with suppress(StorageError, Unreachable):
                await remove_trees(transport, [path])
    former = changes.pop(0)[4:] if changes and changes[0].partition(" ")[0] == "run" else None
    return Replacement(
        f"{spec.ssh.hosts[0]}:{folder}" if spec.ssh and keeper.remote else folder, former, changes
    )


async def _step(transport: Transport, *words: str) -> list[str]:
    reply = await transport.run([*RUN_BASH, comparing.accepting(), "bash", *words], timeout=_TIMEOUT)
    if reply.code:
        raise StorageError(one_line(reply.stderr) or f"a command ended with exit code {reply.code}")
    return reply.stdout.splitlines()


def add_to_history(run: Run, jobs: Sequence[JobState]) -> Iterator[tuple[JobState, str, float | None]]:
    """Yields each job and metric, with the level that the run held it to. Raises StorageError."""
    store, configurations = Store(run.spec.history or ""), Configurations(run.spec)
    groups: dict[Configuration, list[JobState]] = {}
    for job in jobs:
        assert job.last
        own = configurations.each(job.spec, generator_of(run, job.spec))[job.last.plan]
        groups.setdefault(own, []).append(job)
    for configuration, group in groups.items():
        suite = store.suite(configuration)
        held = next(suite.summaries({run.spec.id}.intersection(suite.ids)), None)
        id = id_of_accepted(max([run.spec.id, *suite.ids]))
        entry = Summary(id, configuration, time.time(), accepted=True, branch=run.spec.branch)
        suite.add(entry.with_rows([Row(job.name, PASSED, metrics=job.metrics) for job in group]))
        for job in group:
            for metric in job.metrics:
                former = held.levels.get(metric, {}).get(held.jobs.get(job.name, -1)) if held else None
                yield job, metric, former
