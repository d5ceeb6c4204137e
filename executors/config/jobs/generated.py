"""Makes the jobs that a job adds to its run: those of the file that it wrote, or the tests that it listed."""

import warnings
from collections.abc import Sequence
from typing import Any

from executors.config.jobs.allocation_time import AllocationTimes
from executors.config.jobs.cautions import JobWarning
from executors.config.jobs.cycles import cycles
from executors.config.jobs.each_node import cells_of
from executors.config.jobs.exclusion import once_each
from executors.config.jobs.overrides import Matching
from executors.config.jobs.queue_limits import fitted
from executors.config.jobs.resolver import Resolver
from executors.config.jobs.scope import Scope
from executors.config.jobs.selection import leaves_out_a_test, select_generated, unmatched, without_passes
from executors.config.jobs.workflow import read_jobs
from executors.config.options import Options
from executors.config.site.loading import Site, Types
from executors.config.source import document, files
from executors.config.source.problems import Problems, shown
from executors.config.source.tree import Node
from executors.config.syntax import keys
from executors.config.syntax.tables import Layer, Setting
from executors.config.syntax.variables import Variables, one_or_many
from executors.ctest import listing
from executors.ctest.jobs import Suite
from executors.model.errors import ConfigError
from executors.model.generated import Generated
from executors.model.jobs import Generates, JobSpec, Plan, RunSpec
from executors.model.spread import with_peers

_MISTAKES_SHOWN = 5


def generate(run: RunSpec, job: JobSpec, data: bytes, types: Types) -> Generated:
    """`data` is the file that the job wrote, its list of tests, or lines with its executor and its nodes."""
    job = _handing_on_its_cell(job)
    assert job.generates
    rule = job.generates
    try:
        if rule.per_node:
            executor, *nodes = data.decode().split("\n")
            plan = next(each for each in job.plans if each.executor == executor)
            made = Generated(with_peers(cells_of(job, plan, nodes)))
        elif rule.file:
            made = _from_file(run, job, rule, data, types)
        else:
            made = tests_of(job, data, f"{job.name}/", run.allow_empty)
        with warnings.catch_warnings(record=True, action="always", category=JobWarning) as caught:
            chosen = select_generated(made.jobs, rule)
    except ConfigError as error:
        more = len(error.problems) - _MISTAKES_SHOWN
        return Generated(
            mistake="; ".join(error.problems[:_MISTAKES_SHOWN]) + f"; and {more} more" * (more > 0)
        )
    made = made._replace(notes=(*made.notes, *(f"{each.filename}: {each.message}" for each in caught or ())))
    if job.only_needed:
        chosen = [each._replace(only_needed=True) for each in chosen]
    if rule.pytest:
        from executors.config.jobs.past_tests import revised  # Most runs never need it.

        kept, passed_before = revised(chosen, run, job)
    else:
        kept = without_passes(chosen, rule.earlier, run, job) if rule.earlier else chosen
        passed_before = leaves_out_a_test(chosen, kept)
    missing = unmatched(rule.sought, made.jobs)
    found = tuple(choice for choice in rule.sought if choice not in missing)
    made = made._replace(found=found, passed_before=passed_before)
    if kept or not made.jobs:
        return made._replace(jobs=kept)
    if chosen:
        return made._replace(jobs=(), notes=("all of its jobs have passed before",))
    nothing = (
        "none of its jobs matches --only and --tag" if rule.only or rule.tags else "its jobs are excluded"
    )
    if rule.must_match and not run.allow_empty:
        return Generated(mistake=nothing)
    return made._replace(jobs=(), notes=(nothing,))


def _handing_on_its_cell(job: JobSpec) -> JobSpec:
    """The new jobs run this one's `setup`, which may read its matrix values."""
    if not (job.variables and job.generates) or job.generates.per_node:
        return job
    values = dict(job.variables)
    return job.generating(
        plans=tuple(
            plan._replace(env=tuple((dict(plan.env) | values).items()), cell_env=(*plan.cell_env, *values))
            for plan in job.generates.plans
        )
    )


def tests_of(job: JobSpec, output: bytes, prefix: str, allow_empty: bool = False) -> Generated:
    """Makes the tests from what a `ctest` or `pytest` job printed. Raises ConfigError."""
    if job.unsupported and allow_empty:
        return Generated(notes=(f"no test can run: {job.unsupported}",))
    if job.unsupported:
        raise ConfigError(f"no test can run: {job.unsupported}")
    assert job.generates
    rule, matching = job.generates, Matching(job.generates.overrides)
    with Node("", "", 0).blamed():
        if rule.pytest:
            from executors.pytest_suite import jobs as of_pytest

            suite: Suite | of_pytest.Suite = of_pytest.Suite(output, allow_empty)
        else:
            suite = Suite(listing.read(output, rule.ctest_args, allow_empty), rule)
    jobs = suite.jobs(job, prefix, matching.of)
    for cycle in cycles(jobs):
        raise ConfigError(f"tests depend on each other in a cycle: {' -> '.join(map(shown, cycle[:8]))}")
    offers = {offer.executor: offer for offer in rule.offers}
    if any(offer.limits or offer.cpus_per_node for offer in offers.values()):
        # A test that fits no executor keeps them all, so that it alone is rejected.
        fit = once_each(lambda plans: fitted(plans, offers)[0])
        jobs = [test._replace(plans=fit(test.plans)) for test in jobs]
    return Generated(AllocationTimes().agreed(jobs), (*suite.notes, *matching.check()))


def _from_file(run: RunSpec, job: JobSpec, rule: Generates, data: bytes, types: Types) -> Generated:
    if not data:
        raise ConfigError(f"it was to write {rule.file}, which is missing or empty")
    problems = Problems()
    with problems, warnings.catch_warnings(record=True, action="always", category=JobWarning) as caught:
        root = document.parse(rule.file, files.decoded(rule.file, data), problems)
        top, defaults, drafts = read_jobs(root, keys.GENERATED_FILE, problems, "a generated job file")
        site = _site(run, job, rule, top)
        if rule.folder:
            scope = Scope(rule.folder, {rule.file: rule.folder}, site.variables)
            drafts = [draft._replace(scope=scope) for draft in drafts]
        resolver = Resolver(site, _options(rule), types, run.base, defaults)
        resolver.overrides = Matching(rule.overrides)
        jobs = resolver.resolve_drafts(drafts, problems)
        jobs = site.variables.checked(jobs, rule.unknown_variables, rule.is_last_reader)
    problems.check()
    notes = tuple(f"{each.filename}:{each.lineno}: {each.message}" for each in caught or ())
    return Generated(
        _renamed(AllocationTimes().agreed(jobs), f"{job.name}/"), notes + resolver.overrides.check()
    )


def _site(run: RunSpec, job: JobSpec, rule: Generates, top: Layer) -> Site:
    """Returns a site whose executors give a job what the generating job hands on."""
    node, plain = Node("", rule.file, 1), _as_keys(Plan())
    layers: dict[str, tuple[Layer, ...]] = {}
    for plan in rule.plans:
        given = _as_keys(plan) | {"tags": job.tags, "allow_failure": job.allow_failure}
        layer = {key: Setting(value, node) for key, value in given.items() if value != plain.get(key)}
        layers[plan.executor] = (layer,)
    executors = {spec.name: spec for spec in run.executors if spec.name in layers or spec.current}
    variables = Variables()
    variables.note(top)
    variables.update(top["vars"].value if "vars" in top else ())
    variables.update((name, one_or_many(texts)) for name, texts in rule.variables)
    offers = {offer.executor: offer for offer in rule.offers}
    defaults = ({"executor": Setting(rule.executors, node)},) if rule.executors else ()
    return Site(None, executors, (), {}, defaults, layers, offers, variables, rule.site_names)


def _as_keys(plan: Plan) -> dict[str, Any]:
    """Returns the keys that would give this plan."""
    fields = plan._asdict() | plan.request._asdict() | {"memory": (plan.request.memory, *plan.more_memory)}
    return {key: value for key, value in fields.items() if key in keys.SHARED}


def _options(rule: Generates) -> Options:
    plan = rule.plans[0]
    given = _as_keys(plan)
    given.update(executor=rule.executors, allocation=plan.allocation or False)
    return Options(**{key: given[key] for key in rule.forced if key in given})


def _renamed(jobs: Sequence[JobSpec], prefix: str) -> list[JobSpec]:
    new = once_each(lambda names: tuple(prefix + name for name in names))
    return [
        job._replace(
            name=prefix + job.name, needs=new(job.needs), after=new(job.after), brings=new(job.brings)
        )
        for job in jobs
    ]
