"""Decides which of a run's jobs a rerun takes."""

from collections.abc import Callable, Iterable, Mapping
from functools import cache

from executors.core.jobs.graph import skipped_as_a_whole
from executors.journal.replay import JobState, Run
from executors.journal.staged import is_staged
from executors.model.jobs import JobSpec
from executors.model.sharing import Numbering
from executors.model.states import State

Names = tuple[str, ...]


def every_job(run: Run) -> list[JobSpec]:
    """Leaves out the generated jobs, since they are generated again."""
    return [job.spec for job in run.jobs if job.number not in run.generator]


def not_passed(run: Run) -> list[JobSpec]:
    """Gives the jobs that did not pass, and those that wait for them. None waits for a job that is left out.

    A job that has run `after` others may be a clean-up, which undid what they need. So if one of those
    is run again, all that it needs is run again too, and so is every clean-up after any of these.
    A CTest test says for itself what it needs again: its fixtures.
    """
    number = Numbering()
    written = {number(names): names for job in run.jobs for names in _lists_of(job.spec)}
    # A name in a list stands for that job and for all that it generated.
    lists = {
        key: [each.name for each in run.with_generated(run.by_name[name] for name in names)]
        for key, names in written.items()
    }
    waiters: dict[int, list[str]] = {}  # for each list of names, the jobs that wait for it
    clean_ups: dict[int, list[str]] = {}  # of those, the ones that have run `after` it
    for job in run.jobs:
        if job.plan.expect.ctest:
            continue
        for names in filter(None, (job.spec.needs, job.spec.after)):
            waiters.setdefault(number(names), []).append(job.name)
        if job.spec.after and any(attempt.started is not None for attempt in job.attempts):
            clean_ups.setdefault(number(job.spec.after), []).append(job.name)
    lists_with: dict[str, list[int]] = {}
    for key, members in lists.items():
        for name in members:
            lists_with.setdefault(name, []).append(key)

    def lists_of(name: str) -> list[int]:
        return lists_with.get(name, [])

    def needs_of(name: str) -> list[int]:
        job = run.by_name[name]
        return [number(each.spec.needs) for each in (job, *_generators(run, job))]

    unfinished = [job for job in run.jobs if not (job.state is State.PASSED or job.harmless)]
    checked = (name for job in unfinished if job.spec.checks_after for name in job.spec.after)
    unmatched = set(run.unmatched)
    seeking = (
        job.name for job in run.jobs if job.spec.generates and unmatched & {*job.spec.generates.sought}
    )
    again = _reach([*(job.name for job in unfinished), *checked, *seeking], lists_of, waiters)
    cleaned_up = {name for key in clean_ups for name in lists[key]}
    again |= _reach(again & cleaned_up, needs_of, lists)
    again |= _reach(again, lists_of, clean_ups)
    # What a job needs has to pass first, even if it only skipped itself.
    groups = {key: run.groups(names) for key, names in written.items()}
    skipped = {
        key: [job.name for group in each for job in skipped_as_a_whole(group)] for key, each in groups.items()
    }
    again = _reach(again, needs_of, skipped)
    # A staged job links to the folders of those that it needs, so these have to be made again.
    staged = {job.name for job in run.jobs if is_staged(job)}
    linked = {key: staged.intersection(members) for key, members in lists.items()}
    again = _reach(again, lambda name: needs_of(name) if name in staged else [], linked)
    again = _reach(again, lambda name: [number(run.by_name[name].spec.brings)], lists)
    # A generated job is made anew if its generator runs again, or if what that needs does.
    renewed = {key for key, members in lists.items() if not again.isdisjoint(members)}
    again |= {
        generator.name
        for name in again
        for generator in _generators(run, run.by_name[name])
        if number(generator.spec.needs) in renewed
    }
    again -= {
        name for name in again if any(each.name in again for each in _generators(run, run.by_name[name]))
    }

    @cache
    def kept(key: int) -> Names:
        return tuple(name for name in lists[key] if name in again)

    # The new run does not see the rest of such a group, so one skip must not pass for that of all.
    parts = {
        job.name
        for each in groups.values()
        for group in each
        if any(job.name not in again for job in group) and not skipped_as_a_whole(group)
        for job in group
    }
    return [
        _still_seeking(spec, run)._replace(
            needs=kept(number(spec.needs)),
            after=kept(number(spec.after)),
            brings=kept(number(spec.brings)),
            may_skip=spec.may_skip or spec.name in parts,
        )
        for spec in (_without_passed_cases(job) for job in run.jobs if job.name in again)
    ]


def _without_passed_cases(job: JobState) -> JobSpec:
    if job.state is State.PASSED or job.blames_file or not (job.plan.runs_pytest and job.last):
        return job.spec
    from executors.pytest_suite import parts  # Most runs never need it.

    return parts.not_passed(job.spec, job.last.cases)


def _still_seeking(spec: JobSpec, run: Run) -> JobSpec:
    if not (rule := spec.generates):
        return spec
    return spec._replace(generates=rule._replace(sought=tuple(c for c in rule.sought if c not in run.found)))


def _lists_of(spec: JobSpec) -> tuple[Names, Names, Names]:
    return spec.needs, spec.after, spec.brings


def _generators(run: Run, job: JobState) -> Iterable[JobState]:
    while job.number in run.generator:
        yield (job := run.jobs[run.generator[job.number]])


def _reach(
    start: Iterable[str], keys_of: Callable[[str], list[int]], lists: Mapping[int, Iterable[str]]
) -> set[str]:
    """Finds the jobs at the start, those in their lists, and so on. Each list is read once."""
    found, unread = set(start), dict(lists)
    todo = list(found)
    while todo:
        new = {name for key in keys_of(todo.pop()) for name in unread.pop(key, ())} - found
        found |= new
        todo += new
    return found
