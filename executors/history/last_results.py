"""Finds the last result of each job and each case, for `--failed`. Any doubt counts against a pass."""

import json
import os
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from itertools import takewhile

from executors.history.elsewhere import other_histories
from executors.history.rows import summarize
from executors.history.store import Store, Suite
from executors.history.summary import FAILED, FELL_BACK, HARMLESS, PASSED, Summary
from executors.journal import codec
from executors.journal.reader import RUNS, Reader
from executors.model import events as ev
from executors.model import layout
from executors.model.configuration import Configuration, Configurations, of_run
from executors.model.errors import StorageError
from executors.model.jobs import Earlier, JobSpec, RunSpec
from executors.model.past import PastCase

_Runs = dict[str, Summary | None]  # by id; None for one that cannot be read


def last_results(store: Store, spec: RunSpec) -> list[Earlier]:
    """Gives the jobs that passed, skipped themselves or fell back when they last ran, on any executor.

    A run of a few jobs changes nothing for the others.
    """
    return [
        Earlier(job, own.executor, own.build, letter == PASSED, letter == FELL_BACK, run.definition(job))
        for own, runs in _by_configuration(store, spec)
        for job, (letter, run) in _letters(runs).items()
        if letter in (PASSED, HARMLESS, FELL_BACK)
    ]


def last_cases(spec: RunSpec, job: JobSpec, generator: JobSpec | None = None) -> dict[str, PastCase]:
    """Gives the cases of the job's first configuration, by their names with `JobState.case_prefix`.

    A job that did not pass, and whose cases do not tell why, casts doubt on all that it passed until then.
    So it is given too, under its own name less the number of its part.
    """
    if not spec.history:
        return {}
    store, wanted = Store(spec.history), Configurations(spec).each(job, generator)[0]
    runs = next((runs for own, runs in _by_configuration(store, spec) if own == wanted), {})
    newest_first = (runs[id] for id in sorted(runs, reverse=True) if id != spec.id)
    cases: _Runs = {}
    untold: dict[str, PastCase] = {}
    for run, own in store.cases_of(filter(None, takewhile(bool, newest_first))):
        cases[run.id], told = own and own._replace(doubtful=run.doubtful), set(run.told_by_cases)
        for name, position in run.jobs.items():
            if run.results[position] != PASSED and position not in told:
                untold.setdefault(re.sub(r" \(part \d+\)$", "", name), PastCase(False, 0, 0, run.id))
    found = {}
    for name, (letter, run) in _letters(cases).items():
        seconds = max(run.milliseconds[run.jobs[name]], 0) / 1000
        found[name] = PastCase(letter == PASSED, seconds, run.definition(name), run.id)
    return found | {
        name: last for name, last in untold.items() if name not in found or last.run >= found[name].run
    }


def _by_configuration(store: Store, spec: RunSpec) -> Iterator[tuple[Configuration, _Runs]]:
    """Adds to each one's runs those that this history lacks. Only their failures count."""
    suites = [dict(_reached(suite)) for suite in store.suites_like(of_run(spec))]
    if not (ids := {id for runs in suites for id in runs}):
        return
    older = store.suite(Configuration(spec.name, spec.site)).within_reach()
    others = [*((each.id, each) for each in (*older, *_not_in_history(spec, ids))), *_elsewhere(spec)]
    for runs in suites:
        if own := next((run.configuration for run in runs.values() if run and run.jobs), None):
            alike = {
                id: run and run._replace(doubtful=True)
                for id, run in others
                if id not in ids and (not run or run.configuration == own or not run.configuration.is_known)
            }
            yield own, alike | runs


def _elsewhere(spec: RunSpec) -> Iterator[tuple[str, Summary | None]]:
    for store, last in other_histories(spec):
        runs = [each for suite in store.suites_like(of_run(spec)) for each in _reached(suite)]
        yield from runs
        if last and last not in dict(runs):
            yield last, None


def _reached(suite: Suite) -> Iterator[tuple[str, Summary | None]]:
    """Gives the runs by id, newest first, as far as the first that cannot be read. That one is None."""
    sound = {run.id: run for run in suite.within_reach()}
    for id in sorted({*suite.ids, *suite.unfinished}, reverse=True):
        yield id, (run := suite.so_far(id) if id in suite.unfinished else sound.get(id))
        if run is None:
            return


def _letters(runs: Mapping[str, Summary | None]) -> dict[str, tuple[str, Summary]]:
    """Gives each job's last result, and the run that had it.

    Runs may overlap, as when one is resumed. A failure after a passing run began also undoes its pass.
    """
    letters: dict[str, tuple[str, Summary]] = {}
    failures: set[tuple[str, int]] = set()
    for id in sorted(runs, reverse=True):
        if (run := runs[id]) is None:
            break
        for job, letter in () if run.accepted else zip(run.jobs, run.results, strict=True):
            if job not in letters and not (run.doubtful and letter in (PASSED, HARMLESS)):
                failed_since = failures and _identity(run, job) in failures
                letters[job] = FAILED if failed_since else letter, run
            elif letter == FAILED and run.last_failure > letters[job][1].started:
                letters[job] = letter, letters[job][1]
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
