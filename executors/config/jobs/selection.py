"""Chooses jobs by `--only`, `--tag`, `--exclude`, `--exclude-tag` and `--failed`."""

import re
from collections.abc import Callable, Collection, Sequence
from fnmatch import translate

from executors.config.jobs.cautions import warn_of_option
from executors.config.jobs.exclusion import with_dependants, without
from executors.config.jobs.names import Names
from executors.config.options import Options
from executors.config.source.problems import shown, suggestion
from executors.config.syntax import tables
from executors.model.configuration import Configurations
from executors.model.definition import Definitions
from executors.model.errors import ConfigError
from executors.model.jobs import NODE, Earlier, Generates, JobSpec, RunSpec, cell_name
from executors.model.sharing import Numbering, distinct
from executors.model.spread import has_spread
from executors.model.words import plural

Choice = tuple[str, str]  # a flag that chooses jobs, and its value
_OF_NODE = re.compile(rf"[\[,]{NODE}=[^,=]*\]$")  # ends the name of a cell of `each_node`


def select(jobs: Sequence[JobSpec], options: Options) -> list[JobSpec]:
    """Returns the chosen jobs and all that they need, in the order given. `after` brings no job in.

    A job that is excluded takes with it the jobs that need it.
    A job that may generate a chosen one is kept too, and is told to choose among its own.
    """
    if not (options.only or options.tag or options.exclude or options.exclude_tag):
        return list(jobs)
    sought = () if options.allow_empty else unmatched(_choices(only=options.only, tag=options.tag), jobs)
    unwanted = _choices(exclude=options.exclude, exclude_tag=options.exclude_tag)
    _check_for_generators([*sought, *unmatched(unwanted, jobs)], jobs, jobs)
    chosen = _choose(jobs, options.only, options.tag, must_match=True)
    if not (chosen or options.allow_empty):
        raise ConfigError("no job matches both --only and --tag")
    if unwanted:
        flag, _ = unwanted[0]
        chosen = _choose(_excluding(unwanted, jobs, chosen), options.only, options.tag, must_match=True)
        if not (chosen or options.allow_empty):
            raise ConfigError(f"{flag}: no job is left to run")
        _check_for_peers(flag, chosen, jobs)
        chosen = [job.generating(exclude=options.exclude, exclude_tags=options.exclude_tag) for job in chosen]
    _check_for_generators(sought, chosen, jobs)
    return _seeking(chosen, sought)


def _excluding(
    unwanted: Sequence[Choice], jobs: Sequence[JobSpec], chosen: Sequence[JobSpec]
) -> list[JobSpec]:
    """Warns of the chosen jobs that go because they need an excluded one."""
    excluded = _matching(jobs, unwanted)
    left_out = with_dependants(excluded, jobs)
    if dependants := [job.name for job in chosen if job.name in left_out and job.name not in excluded]:
        names = ", ".join(dependants[:5]) + ", ..." * (len(dependants) > 5)
        flag, _ = unwanted[0]
        warn_of_option(flag, f"this also leaves out {plural(len(dependants), 'dependent job')}: {names}")
    return without(left_out, jobs)


def _check_for_peers(flag: str, kept: Sequence[JobSpec], jobs: Sequence[JobSpec]) -> None:
    """A cell that is left alone would be its own median, and history would have it as fixed."""
    alone = {job.name for job in kept if len(job.brings) == 1 and has_spread(job)}
    for job in jobs if alone else ():
        if job.name in alone and len(job.brings) > 1:
            raise ConfigError(
                f"{flag}: this leaves `spread` no cell to compare {job.name} with; "
                "keep another, or exclude it too"
            )


def unmatched(choices: Sequence[Choice], jobs: Sequence[JobSpec]) -> tuple[Choice, ...]:
    return tuple(choice for choice in choices if not any(map(_test(choice), jobs)))


def _test(choice: Choice) -> Callable[[JobSpec], bool]:
    flag, value = choice
    return (lambda job: value in job.tags) if flag.endswith("tag") else matcher(value)


def _check_for_generators(
    choices: Sequence[Choice], among: Sequence[JobSpec], jobs: Sequence[JobSpec]
) -> None:
    """A choice that matches none of `jobs` is a mistake, unless one of `among` may generate a match."""
    unknown = (choice for choice in choices if not any(_may_generate(choice, job) for job in among))
    if mistakes := [f"{choice[0]}: {_no_match(choice, jobs)}" for choice in dict.fromkeys(unknown)]:
        raise ConfigError(mistakes)


def _no_match(choice: Choice, jobs: Sequence[JobSpec]) -> str:
    flag, value = choice
    if flag.endswith("tag"):
        tags = dict.fromkeys(tag for job in jobs for tag in job.tags)
        return f"no job has the tag {shown(value)}{suggestion(value, tags, 'the tags are')}"
    names = dict.fromkeys(job.written_name for job in jobs)
    return f"no job matches {shown(value)}{suggestion(value, names, 'the jobs are')}"


def _may_generate(choice: Choice, job: JobSpec) -> bool:
    flag, value = choice
    if not job.generates:
        return False
    return not job.generates.per_node if flag.endswith("tag") else _may_match_below(value, job)


def _seeking(jobs: Sequence[JobSpec], sought: Sequence[Choice]) -> list[JobSpec]:
    """Tells each job that generates others which of these choices it may yet find a match for."""
    if not sought:
        return list(jobs)
    return [job.generating(sought=tuple(c for c in sought if _may_generate(c, job))) for job in jobs]


def leaves_out_a_test(chosen: Sequence[JobSpec], kept: Sequence[JobSpec]) -> bool:
    """Tells whether `--failed`, which has kept only these jobs, knows of a pass that counts."""
    names = {job.name for job in kept}
    return any(job.is_test and job.name not in names for job in chosen)


def _choices(**by_flag: Names) -> tuple[Choice, ...]:
    return tuple((tables.flag(key), value) for key, values in by_flag.items() for value in values)


def _matching(jobs: Sequence[JobSpec], choices: Sequence[Choice]) -> set[str]:
    return {job.name for choice in choices for job in filter(_test(choice), jobs)}


def select_generated(jobs: Sequence[JobSpec], rule: Generates) -> list[JobSpec]:
    """Chooses by all flags but `--failed`."""
    sought, kept = unmatched(rule.sought, jobs), jobs
    if unwanted := _choices(exclude=rule.exclude, exclude_tag=rule.exclude_tags):
        kept = _excluding(unwanted, jobs, jobs)
        kept = [job.generating(exclude=rule.exclude, exclude_tags=rule.exclude_tags) for job in kept]
    if rule.only or rule.tags:
        kept = _choose(kept, rule.only, rule.tags, rule.must_match, rule.adds_all)
    if unwanted:
        _check_for_peers(unwanted[0][0], kept, jobs)
    return _seeking(kept, sought)


def without_passes(
    jobs: Sequence[JobSpec], earlier: Sequence[Earlier], run: RunSpec, generator: JobSpec | None = None
) -> list[JobSpec]:
    """Returns the jobs that are not known to have passed, and all that they need.

    A pass does not count once the job has changed, or a job that it needs has failed, has changed or is new.
    Nor does it if the job is `after` one that runs. A job that generates others always runs, since nothing
    else tells which there are today. It is told which of them have passed.
    """
    from executors.history.fingerprints import fingerprint  # Most runs never need it.

    known = {(each.job, each.executor, each.build, each.definition): each for each in earlier}
    configurations, definitions = Configurations(run), Definitions(run, fingerprint)
    passed = {}
    for job in jobs:
        results = (
            known.get((job.name, each.executor, each.build, definitions.of(job, plan)))
            for each, plan in zip(configurations.each(job, generator), job.plans, strict=True)
        )
        last = next((each for each in results if not (each and each.fell_back)), None)
        # Which tests of a pytest job have passed is told by their cases, and not by the job.
        passed[job.name] = last.passed if last and not job.plans[0].runs_pytest else None
    checked = [name for job in jobs if job.checks_after and not passed[job.name] for name in job.after]
    # A CTest test's DEPENDS is only an order. What it needs again, it `brings`.
    followers = [job._replace(needs=job.after) for job in jobs if job.after and not job.plans[0].expect.ctest]
    waiters = [*jobs, *followers]
    again = with_dependants([*(name for name in passed if passed[name] is None), *checked], waiters)
    again.update(name for name in passed if not passed[name])
    below: dict[str, list[Earlier]] = {}
    for each in earlier:
        for slash in re.finditer("/", each.job):
            below.setdefault(each.job[: slash.start()], []).append(each)
        if cell := _OF_NODE.search(each.job):
            below.setdefault(each.job[: cell.start()] + "]" * (cell[0][0] == ","), []).append(each)
    while True:  # A follower brings in what it needs, which may have followers of its own.
        kept = _with_needs(again.union(job.name for job in jobs if job.generates), jobs)
        names = {job.name for job in kept}
        if not (more := with_dependants(names, followers) - names):
            break
        again |= with_dependants(more, waiters)
    # What needs a job needs all of its jobs.
    whole = again.union(*distinct(job.needs for job in kept))
    earlier_below = {name: tuple(each) for name, each in below.items() if name not in whole}
    return [
        job.generating(earlier=earlier_below.get(job.name, ()), only_failed=job.name not in whole)
        for job in kept
    ]


def _choose(
    jobs: Sequence[JobSpec], only: Names, tags: Names, must_match: bool, keep_all: bool = False
) -> list[JobSpec]:
    named = _matching(jobs, _choices(only=only))
    chosen: set[str] = set()
    in_part: dict[str, dict[str, object]] = {}  # These jobs are to choose among those that they generate.
    for job in jobs:
        has_name = not only or job.name in named
        has_tag = not tags or any(tag in job.tags for tag in tags)
        if has_name and has_tag:
            chosen.add(job.name)
        elif job.generates and job.generates.per_node and not has_tag:
            continue  # Its cells have the same tags.
        elif job.generates and (has_name or any(_may_match_below(pattern, job) for pattern in only)):
            chosen.add(job.name)
            in_part[job.name] = {"only": () if has_name else only, "tags": () if has_tag else tags}
    kept = jobs if keep_all else _with_needs(chosen, jobs)
    needed = set[str]().union(*distinct(job.needs for job in kept))
    for name, rule in in_part.items():
        # What needs a job needs all of its jobs.
        adds_all = rule["adds_all"] = keep_all or name in needed
        rule["must_match"] = must_match and len(chosen) == 1 and not adds_all
    kept = [job.generating(**in_part[job.name]) if job.name in in_part else job for job in kept]
    return [job if job.name in chosen else job._replace(only_needed=True) for job in kept]


def _may_match_below(pattern: str, job: JobSpec) -> bool:
    """Tells whether the pattern may match `JOB/NAME` for some name, or a cell for some node."""
    if job.generates and job.generates.per_node:
        named = re.search(rf"\b{NODE}\s*=\s*([^,\]]*)", pattern)
        cell = (*job.variables, (NODE, named[1].strip() if named else ""))
        like = job._replace(name=cell_name(job.written_name, cell), variables=cell)
        return bool(named) and matcher(pattern)(like)
    fixed, star, _ = pattern.partition("*")
    if f"{job.name}/".startswith(fixed) and star:
        return True
    return any(matcher(pattern[: slash.start()])(job) for slash in re.finditer("/", pattern))


def _with_needs(chosen: Collection[str], jobs: Sequence[JobSpec]) -> list[JobSpec]:
    dropped = {job.name: job for job in jobs if job.name not in chosen}
    todo = [job for job in jobs if job.name in chosen]
    number, walked = Numbering(), set[int]()
    for job in todo:  # It grows as we go.
        for names in (job.needs, job.brings):
            if number(names) not in walked:
                walked.add(number(names))
                todo += [dropped.pop(name) for name in names if name in dropped]
    return without(dropped, jobs)


def matcher(pattern: str) -> Callable[[JobSpec], bool]:
    """Brackets are tried as part of a name and, unless they hold `=`, as a glob's set of characters."""
    head, bracket, selector = pattern.partition("[")
    of_cells = bool(bracket) and "=" in selector and selector.endswith("]")
    literal = _glob(pattern)
    as_set = literal if of_cells else re.compile(translate(pattern)).match
    base = _glob(head)
    wanted = [_glob(re.sub(r"\s*=\s*", "=", part.strip(), count=1)) for part in selector[:-1].split(",")]

    def matches(job: JobSpec) -> bool:
        written = job.written_name
        if any(test(name) for test in (literal, as_set) for name in (job.name, written)):
            return True
        if not (of_cells and base(written)):
            return False
        return all(any(test("=".join(pair)) for pair in job.variables) for test in wanted)

    return matches


def _glob(pattern: str) -> Callable[[str], object]:
    """Only `*` and `?` are special."""
    return re.compile(translate(pattern.replace("[", "[[]"))).match
