"""Tells from a run's state which staged folders a job links to, and which are kept. This is pure."""

from collections import Counter
from collections.abc import Collection, Iterator

from executors.journal.replay import JobState, Run
from executors.model import layout
from executors.model.states import Reason, State


def is_staged(job: JobState) -> bool:
    return any(plan.stage is not None for plan in job.spec.plans)


def folders(job: JobState) -> Iterator[tuple[str, str]]:
    """Yields the executor and the folder, within the run's, of each attempt that may have made one."""
    for attempt in job.attempts:
        if job.spec.plans[attempt.plan].stage is not None:
            yield attempt.executor, layout.job_files(job.number, job.name, attempt.serial) + layout.STAGE


def links(run: Run, job: JobState) -> tuple[tuple[str, str], ...]:
    """Gives the path under `needs/` and the folder of each staged job that this one needs, on its host."""
    place = {each.name: each.ssh and (each.ssh.hosts, each.workdir) for each in run.spec.executors}
    passed = [
        each
        for each in _needed(run, job)
        if each.state is State.PASSED and each.plan.stage is not None
        if place[each.plan.executor] == place[job.plan.executor]
    ]
    found = {each.name: list(folders(each))[-1][1] for each in passed}
    # The job of an included file is also known by the name that it has there.
    short = {each.name: each.name[each.spec.written_name.rfind("/") + 1 :] for each in passed}
    counts = Counter(short.values())
    found = {alias: found[name] for name, alias in short.items() if counts[alias] == 1} | found
    # A name cannot be both a link and a folder of links, nor can it lead out of `needs`.
    above = {name[:at] for name in found for at, sign in enumerate(name) if sign == "/"}
    return tuple(
        (name, folder)
        for name, folder in found.items()
        if name not in above and all(_is_file_name(part) for part in name.split("/"))
    )


def _is_file_name(part: str) -> bool:
    return part not in ("", ".", "..") and len(part.encode(errors="surrogateescape")) < 256


def _needed(run: Run, job: JobState) -> Iterator[JobState]:
    return run.with_generated(run.by_name[name] for name in job.spec.needs)


def is_kept(job: JobState) -> bool:
    """Says whether its folders stay for a person to look at."""
    return not (job.state is State.PASSED or job.harmless)


def unneeded(run: Run, staged: Collection[JobState], run_is_over: bool) -> list[JobState]:
    """Chooses, of the staged jobs whose folders have not been removed, those whose folders can go.

    A folder stays while one that stays, or is yet to be made, links to it.
    """
    may_resume = not run_is_over or any(job.reason is Reason.UNREACHABLE for job in run.jobs)

    def stays(job: JobState) -> bool:
        if is_kept(job):
            return may_resume or any(attempt.started is not None for attempt in job.attempts)
        return job.plan.keep_processes and not run_is_over

    todo = list(filter(stays, staged))
    staying, lists = set(todo), set[int]()
    for job in todo:  # It grows as we go.
        if id(job.spec.needs) not in lists:  # The cells of a matrix share one list.
            lists.add(id(job.spec.needs))
            more = [each for each in _needed(run, job) if each in staged and each not in staying]
            staying.update(more)
            todo += more
    return [job for job in staged if job not in staying and not is_kept(job)]
