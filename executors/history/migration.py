"""Takes over summaries of format 1, which name only their run and its site, into a configuration.

The old files stay as they are. A run is taken over if its journal shows that it had the same jobs. Where the
journal is gone, it is taken over only if nothing suggests a second configuration, and its passes then never
let `--failed` leave a job out.
"""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import islice

from executors.history.rows import generator_of
from executors.history.store import ACCEPTED, Store, chosen_folder
from executors.history.summary import Summary
from executors.journal.reader import RUNS, Reader
from executors.journal.replay import Run
from executors.model.configuration import Configuration, Configurations
from executors.model.definition import Definitions
from executors.model.errors import StorageError
from executors.model.jobs import JobSpec, RunSpec

_MOST_RUNS = 50  # A journal is read for each of them.


def taken_over(
    store: Store, spec: RunSpec, jobs: Mapping[str, JobSpec], into: Configuration
) -> list[Summary]:
    """`jobs` are those of the run that is starting, by name."""
    older = store.suite(Configuration(spec.name, spec.site))
    taken: dict[str, Summary] = {}
    for summary in islice((each for each in older if not each.accepted), _MOST_RUNS):
        if run := _journal_of(summary):
            own = dict(_shown_to_belong(run, spec, jobs, into))
        else:
            own = dict.fromkeys(_presumed_to_belong(store, summary, spec, jobs, into), 0)
        taken[summary.id] = _with_only(summary, own)._replace(doubtful=not run)
    for entry in older.accepted:
        if source := taken.get(entry.id.partition(ACCEPTED)[0]):
            taken[entry.id] = _with_only(entry, dict.fromkeys(source.jobs, 0))
    return [each._replace(configuration=into) for each in taken.values() if each.jobs]


def _with_only(summary: Summary, definitions: Mapping[str, int]) -> Summary:
    rows = [summary.row(name) for name in summary.jobs if name in definitions]
    return summary.with_rows(row._replace(definition=definitions[row.name]) for row in rows)


def _journal_of(summary: Summary) -> Run | None:
    with suppress(StorageError):
        if (run := Reader(os.path.join(RUNS, summary.id)).run).spec.id == summary.id:
            return run
    return None


def _shown_to_belong(
    run: Run, spec: RunSpec, jobs: Mapping[str, JobSpec], into: Configuration
) -> Iterator[tuple[str, int]]:
    """Gives each job's name and definition."""
    assert spec.origin
    if spec.origin.path and _path(run.spec) != _path(spec):
        return
    # A journal has neither the `--var`s nor ctest's folder and `-C`, but it has what they did to the jobs.
    both = [(job.spec, jobs[job.name]) for job in run.jobs if job.name in jobs]
    is_in_doubt = spec.origin.has_variables or spec.origin.is_ctest
    if is_in_doubt and (not both or any(_inputs(then) != _inputs(now) for then, now in both)):
        return
    # Nor has it the path of the site file.
    if spec.origin.site_file and any(_settings(then) != _settings(now) for then, now in both):
        return
    older = run.spec._replace(origin=spec.origin)
    configurations, definitions = Configurations(older), Definitions(older, run.fingerprints.get)
    for job in run.jobs:
        choices = configurations.each(job.spec, generator_of(run, job.spec))
        if choices[job.last.plan if job.last else 0] == into:
            yield job.name, definitions.of(job.spec, job.plan)


def _path(spec: RunSpec) -> str:
    return os.path.realpath(spec.file or spec.base)


def _inputs(job: JobSpec) -> object:
    """A CTest test's text is ours, and changes from release to release."""
    is_ours = job.suite or (job.generates and not job.generates.file)
    return "" if is_ours else job.run, _settings(job), job.generates and job.generates.variables


def _settings(job: JobSpec) -> object:
    return [(plan.cwd, plan.env, plan.args, plan.setup, plan.request) for plan in job.plans]


def _presumed_to_belong(
    store: Store, summary: Summary, spec: RunSpec, jobs: Mapping[str, JobSpec], into: Configuration
) -> Iterator[str]:
    """A history folder other than the default may hold runs of this name from any path."""
    origin = spec.origin
    assert origin
    if origin.has_variables or origin.is_ctest or origin.executor_is_forced:
        return
    if origin.path and store.folder != chosen_folder(os.path.join(RUNS, "history")):
        return
    configurations = Configurations(spec)
    for name in summary.jobs:
        job = jobs.get(name) or jobs.get(name.partition("/")[0])  # or else the job that generated it
        if job and set(configurations.each(job)) == {into}:  # Any executor of a list may have run it.
            yield name
