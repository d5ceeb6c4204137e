"""`--only`, `--tag`, `--exclude`, `--exclude-tag` and `--failed`."""

import re
from collections.abc import Callable, Sequence
from fnmatch import translate

from executors.config.jobs.cautions import warn_of_option
from executors.config.jobs.exclusion import with_dependants, without
from executors.config.options import Options
from executors.config.source.problems import Problems, shown, suggestion
from executors.model.configuration import Configuration
from executors.model.errors import ConfigError
from executors.model.jobs import Earlier, Generates, JobSpec
from executors.model.sharing import Numbering, distinct
from executors.model.words import plural

Choice = tuple[str, str]  # a flag that chooses jobs, and its value


def select(jobs: Sequence[JobSpec], options: Options) -> list[JobSpec]:
    """The chosen jobs and all that they need, in the order given. `after` brings no job in.

    A job that is excluded takes with it the jobs that need it.
    A job that may generate a chosen one is kept too, and is told to choose among its own.
    """
    if not (options.only or options.tag or options.exclude or options.exclude_tag):
        return list(jobs)
    sought = () if options.allow_empty else _flags("--only", options.only) + _flags("--tag", options.tag)
    sought = unmatched(sought, jobs)
    unwanted = _flags("--exclude", options.exclude) + _flags("--exclude-tag", options.exclude_tag)
    _check_for_generators([*sought, *unmatched(unwanted, jobs)], jobs, jobs)
    chosen = _choose(jobs, options.only, options.tag, must_match=True)
    if not (chosen or options.allow_empty):
        raise ConfigError("no job matches both --only and --tag")
    if unwanted:
        flag = "--exclude" if options.exclude else "--exclude-tag"
        excluded = _matching(jobs, options.exclude, options.exclude_tag)
        left_out = with_dependants(excluded, jobs)
        if dependants := [job.name for job in chosen if job.name in left_out and job.name not in excluded]:
            names = ", ".join(dependants[:5]) + ", ..." * (len(dependants) > 5)
            warn_of_option(flag, f"this also leaves out {plural(len(dependants), 'dependent job')}: {names}")
        chosen = _choose(without(left_out, jobs), options.only, options.tag, must_match=True)
        if not (chosen or options.allow_empty):
            raise ConfigError(f"{flag}: no job is left to run")
        chosen = [_excluding(job, options.exclude, options.exclude_tag) for job in chosen]
    _check_for_generators(sought, chosen, jobs)
    return _seeking(chosen, sought)


def unmatched(choices: Sequence[Choice], jobs: Sequence[JobSpec]) -> tuple[Choice, ...]:
    tags = _tags(jobs) if choices else {}
    return tuple(
        (flag, value)
        for flag, value in choices
        if not (value in tags if flag.endswith("tag") else any(map(_matcher(value), jobs)))
    )


def _check_for_generators(
    choices: Sequence[Choice], among: Sequence[JobSpec], jobs: Sequence[JobSpec]
) -> None:
    """A choice that matches none of `jobs` is a mistake, unless one of `among` may generate a match."""
    problems = Problems()
    for flag, value in choices:
        if any(_may_generate((flag, value), job) for job in among):
            continue
        if flag.endswith("tag"):
            cause = f"no job has the tag {shown(value)}{suggestion(value, _tags(jobs), 'the tags are')}"
        else:
            names = dict.fromkeys(job.written_name for job in jobs)
            cause = f"no job matches {shown(value)}{suggestion(value, names, 'the jobs are')}"
        problems.add(ConfigError(f"{flag}: {cause}"))
    problems.check()


def _tags(jobs: Sequence[JobSpec]) -> dict[str, None]:
    return {tag: None for each in distinct(job.tags for job in jobs) for tag in each}


def _may_generate(choice: Choice, job: JobSpec) -> bool:
    flag, value = choice
    return bool(job.generates) and (flag.endswith("tag") or _may_match_below(value, job))


def _seeking(jobs: Sequence[JobSpec], sought: Sequence[Choice]) -> list[JobSpec]:
    """Tells each job that generates others which of these choices it may yet find a match for."""
    return [
        job._replace(
            generates=job.generates._replace(sought=tuple(c for c in sought if _may_generate(c, job)))
        )
        if job.generates and sought
        else job
        for job in jobs
    ]


def leaves_out_a_test(chosen: Sequence[JobSpec], kept: Sequence[JobSpec]) -> bool:
    """Whether `--failed`, which has kept only these of the chosen jobs, knows of a pass that counts."""
    names = {job.name for job in kept}
    return any(job.is_test and job.name not in names for job in chosen)


def _excluding(job: JobSpec, patterns: tuple[str, ...], tags: tuple[str, ...]) -> JobSpec:
    """Tells a job that generates others which of them to leave out."""
    rule = job.generates
    return job._replace(generates=rule._replace(exclude=patterns, exclude_tags=tags)) if rule else job


def _flags(flag: str, given: tuple[str, ...]) -> tuple[Choice, ...]:
    return tuple((flag, each) for each in given)


def _matching(jobs: Sequence[JobSpec], patterns: tuple[str, ...], tags: tuple[str, ...]) -> set[str]:
    named = {job.name for pattern in patterns for job in filter(_matcher(pattern), jobs)}
    return named | {job.name for job in jobs if any(tag in job.tags for tag in tags)}


def select_generated(jobs: Sequence[JobSpec], rule: Generates) -> list[JobSpec]:
    """By all flags but `--failed`."""
    sought = unmatched(rule.sought, jobs)
    if rule.exclude or rule.exclude_tags:
        jobs = without(with_dependants(_matching(jobs, rule.exclude, rule.exclude_tags), jobs), jobs)
        jobs = [_excluding(job, rule.exclude, rule.exclude_tags) for job in jobs]
    if rule.only or rule.tags:
        jobs = _choose(jobs, rule.only, rule.tags, rule.must_match, rule.adds_all)
    return _seeking(jobs, sought)


def without_passes(
    jobs: Sequence[JobSpec], earlier: Sequence[Earlier], configuration: Callable[[JobSpec], Configuration]
) -> list[JobSpec]:
    """The jobs that are not known to have passed, and all that they need.

    A pass does not count once a job that it needs has failed, or is new. A job that generates others always
    runs, since nothing else tells which there are today. It is told which of them have passed.
    """
    known = {(each.job, each.executor, each.build): each.passed for each in earlier}
    passed = {
        job.name: known.get((job.name, (own := configuration(job)).executor, own.build)) for job in jobs
    }
    checked = [name for job in jobs if job.checks_after and not passed[job.name] for name in job.after]
    again = with_dependants([*(name for name in passed if passed[name] is None), *checked], jobs)
    again.update(name for name in passed if not passed[name])
    below: dict[str, list[Earlier]] = {}
    for each in earlier:
        for slash in re.finditer("/", each.job):
            below.setdefault(each.job[: slash.start()], []).append(each)
    kept = _with_needs([job for job in jobs if job.name in again or job.generates], jobs)
    # What needs a job needs all of its jobs.
    whole = again.union(*distinct(job.needs for job in kept))
    return [
        job._replace(generates=job.generates._replace(earlier=tuple(below.get(job.name, ()))))
        if job.generates and job.name not in whole
        else job
        for job in kept
    ]


def _choose(
    jobs: Sequence[JobSpec],
    only: tuple[str, ...],
    tags: tuple[str, ...],
    must_match: bool,
    keep_all: bool = False,
) -> list[JobSpec]:
    named = {job.name for pattern in only for job in filter(_matcher(pattern), jobs)}
    chosen: list[JobSpec] = []
    in_part: dict[str, Generates] = {}
    for job in jobs:
        has_name = not only or job.name in named
        has_tag = not tags or any(tag in job.tags for tag in tags)
        if has_name and has_tag:
            chosen.append(job)
        elif job.generates and (has_name or any(_may_match_below(pattern, job) for pattern in only)):
            chosen.append(job)
            in_part[job.name] = job.generates._replace(
                only=() if has_name else only, tags=() if has_tag else tags
            )
    names, choosing = {job.name for job in chosen}, {} if keep_all else dict(in_part)
    kept = _keep(list(jobs) if keep_all else chosen, jobs, choosing, must_match and len(chosen) == 1)
    needed = {name: rule._replace(adds_all=True) for name, rule in in_part.items() if name not in choosing}
    return [
        job
        if job.name in names and job.name not in needed
        else job._replace(only_needed=job.name not in names, generates=needed.get(job.name, job.generates))
        for job in kept
    ]


def _keep(
    chosen: list[JobSpec], jobs: Sequence[JobSpec], in_part: dict[str, Generates], must_match: bool
) -> list[JobSpec]:
    """`in_part` has the new rules of the chosen jobs that are to add only some of their own."""
    kept = _with_needs(chosen, jobs)
    for needs in distinct(job.needs for job in kept) if in_part else ():
        for name in needs:
            in_part.pop(name, None)  # what needs a job needs all of its jobs
    return [
        job._replace(generates=in_part[job.name]._replace(must_match=must_match))
        if job.name in in_part
        else job
        for job in kept
    ]


def _may_match_below(pattern: str, job: JobSpec) -> bool:
    """Whether the pattern may match `JOB/NAME` for some name."""
    fixed, star, _ = pattern.partition("*")
    if f"{job.name}/".startswith(fixed) and star:
        return True
    return any(_matcher(pattern[: slash.start()])(job) for slash in re.finditer("/", pattern))


def _with_needs(chosen: list[JobSpec], jobs: Sequence[JobSpec]) -> list[JobSpec]:
    dropped = {job.name: job for job in jobs}
    for job in chosen:
        del dropped[job.name]
    number, walked = Numbering(), set[int]()
    while chosen:
        job = chosen.pop()
        for names in (job.needs, job.brings):
            if number(names) not in walked:
                walked.add(number(names))
                chosen += [dropped.pop(name) for name in names if name in dropped]
    kept = [job for job in jobs if job.name not in dropped]
    lists = {number(job.after): job.after for job in kept}
    left = {key: tuple(name for name in names if name not in dropped) for key, names in lists.items()}
    return [job._replace(after=left[number(job.after)]) if job.after else job for job in kept]


def _matcher(pattern: str) -> Callable[[JobSpec], bool]:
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
