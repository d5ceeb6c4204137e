"""Leaves jobs out of a run, together with those that need them."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence

from executors.model.jobs import JobSpec
from executors.model.sharing import Numbering, T


def with_dependants(names: Collection[str], jobs: Sequence[JobSpec], by_matrix: bool = False) -> set[str]:
    """Returns these jobs, those that need them, and so on. A list that many jobs share is read once.

    With `by_matrix`, a job follows only when all the cells that it needs of one matrix are among them.
    """
    matrix_of = {job.name: job.written_name for job in jobs} if by_matrix and names else {}
    left = Counter[tuple[int, str]]()
    number = Numbering()
    waiters: dict[int, list[str]] = {}
    lists_with: dict[str, list[int]] = {}
    for job in jobs if names else ():
        if (key := number(job.needs)) not in waiters:
            for name in job.needs:
                lists_with.setdefault(name, []).append(key)
                left[key, matrix_of.get(name, name)] += 1
        waiters.setdefault(key, []).append(job.name)
    found, todo = set(names), list(set(names))
    while todo:
        gone = todo.pop()
        groups = [(key, matrix_of.get(gone, gone)) for key in lists_with.get(gone, ())]
        left.subtract(groups)
        new = {name for group in groups if not left[group] for name in waiters.pop(group[0], ())} - found
        found |= new
        todo += new
    return found


def without(names: Collection[str], jobs: Sequence[JobSpec]) -> list[JobSpec]:
    """Returns the other jobs, which no longer come `after` these."""
    left = once_each(lambda some: tuple(name for name in some if name not in names))
    kept = (job for job in jobs if job.name not in names)
    return [
        job._replace(after=left(job.after), brings=left(job.brings)) if job.after or job.brings else job
        for job in kept
    ]


def once_each(change: Callable[[T], T]) -> Callable[[T], T]:
    """Makes a change once for each distinct value, such as a long `needs` that many jobs share."""
    number, made = Numbering(), dict[int, T]()

    def changed(value: T) -> T:
        if (key := number(value)) not in made:
            made[key] = change(value)
        return made[key]

    return changed
