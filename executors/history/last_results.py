"""Finds each job's last result, for `--failed`. Any doubt counts against a pass."""

import json
import os
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress

from executors.history.rows import summarize
from executors.history.store import Store, Suite
from executors.history.summary import FAILED, FELL_BACK, HARMLESS, PASSED, Summary
from executors.journal import codec
from executors.journal.reader import RUNS, Reader
from executors.model import events as ev
from executors.model import layout
from executors.model.configuration import Configuration, of_run
from executors.model.errors import StorageError
from executors.model.jobs import Earlier, RunSpec


def last_results(store: Store, spec: RunSpec) -> list[Earlier]:
    """Gives the jobs that passed, skipped themselves or fell back when they last ran, on any executor.

    A run of a few jobs changes nothing for the others.
    """
    suites = [dict(_reached(suite)) for suite in store.suites_like(of_run(spec))]
    if not (ids := {id for runs in suites for id in runs}):
        return []
    older = store.suite(Configuration(spec.name, spec.site)).within_reach()
    others = [*(each for each in older if each.id not in ids), *_not_in_history(spec, ids)]
    found = []
    for runs in suites:
        if own := next((run.configuration for run in runs.values() if run and run.jobs), None):
            alike = (each for each in others if each.configuration == own or not each.configuration.is_known)
            letters = _letters({each.id: each._replace(doubtful=True) for each in alike} | runs)
            found += [
                Earlier(job, own.executor, own.build, letter == PASSED, letter == FELL_BACK, definition)
                for job, (letter, definition) in letters.items()
                if letter in (PASSED, HARMLESS, FELL_BACK)
            ]
    return found


def _reached(suite: Suite) -> Iterator[tuple[str, Summary | None]]:
    """Gives the runs by id, newest first, as far as the first that cannot be read. That one is None."""
    sound = {run.id: run for run in suite.within_reach()}
    for id in sorted({*suite.ids, *suite.unfinished}, reverse=True):
        yield id, (run := suite.so_far(id) if id in suite.unfinished else sound.get(id))
        if run is None:
            return


def _letters(runs: Mapping[str, Summary | None]) -> dict[str, tuple[str, int]]:
    """Gives each job's last result, and the definition that it had then.

    Runs may overlap, as when one is resumed. A failure after a passing run began also undoes its pass.
    """
    letters: dict[str, tuple[str, int]] = {}
    failures: set[tuple[str, int]] = set()
    began: dict[str, float] = {}
    for id in sorted(runs, reverse=True):
        if (run := runs[id]) is None:
            break
        for job, letter in () if run.accepted else zip(run.jobs, run.results, strict=True):
            if job not in letters and not (run.doubtful and letter in (PASSED, HARMLESS)):
                failed_since = failures and _identity(run, job) in failures
                letters[job], began[job] = (
                    (FAILED if failed_since else letter, run.definition(job)),
                    run.started,
                )
            elif letter == FAILED and run.last_failure > began[job]:
                letters[job] = letter, 0
            if letter == FAILED:
                failures.add(_identity(run, job))
    return letters


def _identity(run: Summary, job: str) -> tuple[str, int]:
    """The CTest test `io (2)` is called `io` in a run whose filter leaves out the first of that name."""
    return re.sub(r" \(\d+\)$", "", job), run.definition(job)


def note_removal(store: Store, spec: RunSpec, folder: str) -> None:
    """A removed run that has no summary is noted as unreadable, so that no pass from before it counts."""
    suites = store.suites_like(of_run(spec))
    if not any(spec.id in suite.ids for suite in suites):
        for suite in suites:
            with suppress(StorageError):  # The folder may be someone else's.
                suite.begin(spec.id, os.path.abspath(folder))


def _not_in_history(spec: RunSpec, ids: Collection[str]) -> Iterator[Summary]:
    """Finds this folder's runs that have no summary, as when history was off, unwritable or removed."""
    oldest = min(ids)
    with suppress(OSError):
        for name in os.listdir(RUNS):
            if name > oldest and name not in ids and _is_like(spec, folder := os.path.join(RUNS, name)):
                with suppress(StorageError):
                    yield from summarize(Reader(folder).run, {}, None).values()


def _is_like(spec: RunSpec, folder: str) -> bool:
    """Reads only the journal's first line."""
    with suppress(OSError, ValueError, LookupError, TypeError, AttributeError, codec.TooNew):
        with open(os.path.join(folder, layout.JOURNAL), "rb") as journal:
            first = codec.Decoder().take(json.loads(line := journal.readline()), line)
        if isinstance(first, ev.RunStarted):
            return of_run(first.spec) in (of_run(spec), Configuration(spec.name, spec.site))
    return False
