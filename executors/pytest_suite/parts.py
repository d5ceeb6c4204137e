"""A job of a pytest suite runs one file, or a part of one."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from executors.model.cases import Case
from executors.model.jobs import JobSpec
from executors.model.states import State
from executors.pytest_suite import program


class Part(NamedTuple):
    """What the job's text tells the program on the node."""

    name: str  # of the file, as in node ids; for an error of collection it may be a folder's
    path: str  # from the job's folder
    tests: Sequence[str]
    # One part of each file also runs tests that the listing did not see, and reports errors of collection.
    # It has the file's other listed tests here, and any other part has None.
    others: Sequence[str] | None
    conftests: Sequence[str]  # those that have hooks, and are loaded for every file
    submodules: str  # those that the whole suite imports, as the listing has packed them
    is_broken: bool = False  # The listing met an error or a skip in it.
    may_split: bool = True
    jobs: int = 0  # in the suite


def part_of(job: JobSpec) -> Part:
    fields: dict[str, Any] = program.read_text(job.run)[1]
    return Part(**fields)


def with_part(job: JobSpec, part: Part) -> JobSpec:
    return job._replace(run=program.text(program.read_text(job.run)[0], part._asdict()))


def only(part: Part, tests: Sequence[str]) -> Part:
    kept = set(tests)
    left_out = (name for name in part.tests if name not in kept)
    return part._replace(tests=tests, others=None if part.others is None else [*part.others, *left_out])


def not_passed(job: JobSpec, cases: Sequence[Case]) -> JobSpec:
    """For a rerun of a job that did not pass. Unless only some of its tests are to blame, it runs whole."""
    part = part_of(job)
    states = {case.name: case.state for case in cases}
    # Among the skipped tests are those that `-x` has kept from running.
    rest = [name for name in part.tests if states.get(name) is not State.PASSED]
    is_whole = part.name in states or all(states.get(name) is State.SKIPPED for name in rest)
    return job if is_whole else with_part(job, only(part, rest))


def numbered(jobs: Sequence[tuple[JobSpec, Part]]) -> list[JobSpec]:
    """Gives the jobs with those parts. Where several share a file, their names tell them apart."""
    totals, seen = Counter(part.name for _, part in jobs), Counter[str]()
    made = []
    for job, part in jobs:
        seen[part.name] += 1
        name = f"{job.plans[0].case_prefix}{part.name}"
        name += f" (part {seen[part.name]})" * (totals[part.name] > 1)
        made.append(with_part(job._replace(name=name), part._replace(jobs=len(jobs))))
    return made
