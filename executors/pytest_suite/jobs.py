"""Reads the list of a suite's tests, and makes a job for each file and each set of `overrides` in it."""

import json
import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import cache
from typing import Any

from executors.model.cases import OWN
from executors.model.jobs import Generates, JobSpec, Override, Plan, PytestSuite
from executors.model.offers import Offer
from executors.model.overrides import labelled, overridden
from executors.pytest_suite import program
from executors.pytest_suite.parts import Part, numbered

Overrides = tuple[Override, ...]

_MARK = b"\nrunjobs: tests "
_TO_START = 120.0  # seconds that a job gets beside those of its tests
_ANY_QUEUE_ALLOWS = 1800.0
_KEEPING_FILES_WHOLE = ("loadfile", "loadscope", "loadgroup")  # pytest-xdist's --dist


def lister(job: JobSpec, suite: PytestSuite, offers: Mapping[str, Offer]) -> JobSpec:
    """The job's keys are meant for the tests. The job itself lists them, and starts the warm server."""
    plans = tuple(program.starting(plan, suite.args) for plan in job.plans)
    rule = Generates("", plans, pytest=suite)
    return job._replace(
        run=_text(plans, offers), plans=tuple(map(program.for_listing, plans)), generates=rule
    )


def _text(plans: tuple[Plan, ...], offers: Mapping[str, Offer]) -> str:
    return program.text("warm" if starts_warm(plans[0], offers[plans[0].executor]) else "cold")


def read(output: bytes) -> dict[str, Any]:
    """Gives what `Lister` in _runjobs/pytest_node/plugin.py has sent. Raises ValueError."""
    _, mark, rest = output.rpartition(_MARK)
    with suppress(ValueError):
        if mark:
            return dict(json.loads(rest.partition(b"\n")[0]))
    raise ValueError("pytest printed no list of tests")


class Suite:
    """Raises ValueError for a suite that cannot be run."""

    notes = ()

    def __init__(self, output: bytes, allow_empty: bool) -> None:
        listing = read(output)
        self._files, self._shared = listing["files"], (listing["conftests"], listing["submodules"])
        options = self._options = listing["options"]  # from pytest's arguments and its configuration
        if options["collectonly"]:
            raise ValueError("with --collect-only no test would run; to see the jobs, use --dry-run")
        if options["cov_source"] and options["cov_fail_under"] and not options["no_cov"]:
            raise ValueError(
                "each job measures only its own coverage, so pytest-cov cannot check the total; "
                "give pytest --cov-fail-under=0, and afterwards run `coverage combine && coverage report`"
            )
        if not (allow_empty or any(file["tests"] or file["is_broken"] for file in self._files)):
            raise ValueError("pytest finds no tests, or none that its arguments choose")

    def jobs(self, like: JobSpec, prefix: str, overrides_of: Callable[..., Overrides]) -> list[JobSpec]:
        """`like` is the job that has listed the tests."""
        rule = like.generates
        assert rule and rule.pytest
        offers = {offer.executor: offer for offer in rule.offers}
        may_split = rule.pytest.split and self._options["dist"] not in _KEEPING_FILES_WHOLE

        @cache
        def plans_for(overrides: Overrides, count: int) -> tuple[Plan, ...]:
            plans = (overridden(plan, overrides) for plan in rule.plans)
            return tuple(_for_tests(plan, offers[plan.executor], count, prefix) for plan in plans)

        made = []
        for file in self._files:
            for overrides, part in self._parts(file, overrides_of):
                plans = plans_for(overrides, len(part.tests))
                job = JobSpec(
                    prefix + part.name,
                    _text(plans, offers),
                    plans,
                    tags=like.tags,
                    allow_failure=like.allow_failure,
                    withheld=like.withheld,
                    may_skip=True,
                )
                made.append((labelled(job, overrides), part._replace(may_split=may_split)))
        return numbered(made)

    def _parts(
        self, file: Mapping[str, Any], overrides_of: Callable[..., Overrides]
    ) -> Iterator[tuple[Overrides, Part]]:
        name, is_broken, groups = file["name"], file["is_broken"], dict[Overrides, list[str]]()
        for test in file["others"]:
            overrides_of(test, also=name)  # A glob for a test that is deselected is no mistake.
        for test in file["tests"]:
            groups.setdefault(overrides_of(test, also=name), []).append(test)
        if is_broken and not groups:
            groups[overrides_of(name)] = []
        for number, overrides in enumerate(sorted(groups, key=len)):
            own = set(tests := groups[overrides])
            others = [test for test in (*file["tests"], *file["others"]) if test not in own]
            # Under --lf, the listing does not see all the tests that it leaves out.
            takes_new = number == 0 and (is_broken or not self._options["lf"])
            yield (
                overrides,
                Part(name, file["path"], tests, others if takes_new else None, *self._shared, is_broken),
            )


def waits_alone(plan: Plan, offer: Offer) -> bool:
    """Tells whether each job has a wait in the queue to itself."""
    return offer.has_queue and not (plan.allocation or plan.pack)


def starts_warm(plan: Plan, offer: Offer) -> bool:
    """A warm server helps where one job follows another. It ends whatever their tests leave running."""
    return (
        not (waits_alone(plan, offer) or plan.keep_processes or plan.stacks) and plan.request.task_count == 1
    )


def _for_tests(plan: Plan, offer: Offer, count: int, prefix: str) -> Plan:
    """`time` is each test's limit. The job has one of its own only where a scheduler has to be told one."""
    each, whole = plan.request.time, None
    if each and offer.has_queue and not plan.allocation:
        wanted = min(each * count + _TO_START, _ANY_QUEUE_ALLOWS) if count else _ANY_QUEUE_ALLOWS
        longest = max((limits.time or math.inf for limits in offer.limits), default=math.inf)
        whole = max(min(max(wanted, each * min(count, 2)), longest), each)
    plan = program.keeping_limits(plan)
    return plan._replace(request=plan.request._replace(time=whole), results=(OWN,), case_prefix=prefix)
