"""Makes a job for each listed test, and the job that lists them."""

import math
import os
import posixpath
import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from random import Random
from shlex import quote

from executors.ctest import arguments, custom, environment, order, patterns, resources
from executors.ctest.launchers import launch_in
from executors.ctest.listing import Listing, Test
from executors.jobscript import source
from executors.model.ctest import Entry, SuiteRules
from executors.model.jobs import (
    DEFAULT_SHELL,
    AllocationSpec,
    CTestRules,
    Expect,
    Generates,
    JobSpec,
    Override,
    Plan,
    Request,
)
from executors.model.overrides import keys_of, labelled, overridden
from executors.model.words import duration

_SIGNALS = ("SIGINT", "SIGQUIT", "SIGTERM", "SIGUSR1", "SIGUSR2")
_TIME_FOR_SETUP = 300.0  # If a test's own clock keeps its limit, the job's limit is this much longer.
_CLOCK = "rj_clock_limit="  # This begins the settings of a test that needs clock.sh.
_SIZES = ("nodes", "tasks", "tasks_per_node")
_PATTERNS = ("PASS_REGULAR_EXPRESSION", "FAIL_REGULAR_EXPRESSION", "SKIP_REGULAR_EXPRESSION")


def script(name: str) -> str:
    return source(f"{name}.sh", os.path.dirname(__file__))


@cache
def _test_script(with_clock: bool) -> str:
    return script("clock") * with_clock + script("test")


def _has_clock(plan: Plan) -> bool:
    return plan.args[0].startswith(_CLOCK)


def plan_for_listing(plan: Plan, folder: str, given: arguments.Arguments) -> Plan:
    """`plan` is what the job's keys ask for its tests."""
    reader = source("preset.cmake", os.path.dirname(__file__)) if given.preset else ""
    return _for_the_suite(plan)._replace(args=(folder, reader, *given.for_listing))


def _for_the_suite(plan: Plan) -> Plan:
    """Returns the plan of a job that serves the tests, and is none of them."""
    plain = _plain(plan)
    return plain._replace(
        request=plain.request._replace(gpus=None, exclusive=False),
        expect=Expect(),
        locks=(),
        retries=0,
        metrics=(),
        artifacts=(),
    )


def _plain(plan: Plan) -> Plan:
    """Takes out what only a test's own properties decide."""
    return plan._replace(
        request=plan.request._replace(nodes=None, tasks=None, tasks_per_node=None),
        shell=plan.shell if posixpath.basename(plan.shell[0]) == "bash" else DEFAULT_SHELL,
        # A test's two streams have one log.
        expect=Expect(not_stdout=(*plan.expect.not_stdout, *plan.expect.not_stderr)),
        tempfail_codes=(),
        skip_codes=(),
        results=(),
    )


class Suite:
    """Raises ValueError for a suite that cannot be run as ctest would run it. Lesser things go in `notes`."""

    def __init__(self, listing: Listing, rule: Generates) -> None:
        self._listing = listing
        self._given = listing.given
        self._plans = tuple(map(_plain, rule.plans))
        self._time_is_forced = "time" in rule.forced
        self._queues = {offer.executor: offer for offer in rule.offers if offer.has_queue}
        self._resource_file = None if listing.resources is None else resources.ResourceFile(listing.resources)
        self._most_groups = 9 if listing.version < (3, 26) else patterns.MOST_GROUPS
        self._declares_gpus = False
        self.notes: dict[str, None] = {}
        key = "GENERATED_RESOURCE_SPEC_FILE"
        is_unlisted = listing.version < (4, 0) and any(key in line for line in listing.unlisted)
        if is_unlisted or any(key in test.properties for test in listing.tests):
            raise ValueError(
                f"{key} is not supported; run that test first, and give its file as --resource-spec-file"
            )
        if any(test.properties.get("PROCESSOR_AFFINITY") for test in listing.tests):
            self._note("PROCESSOR_AFFINITY is not supported, so no test is pinned to CPUs")

    def _note(self, text: str) -> None:
        self.notes[text] = None

    def jobs(
        self, like: JobSpec, prefix: str, overrides_of: Callable[[str], Sequence[Override]]
    ) -> list[JobSpec]:
        """They take their tags and `allow_failure` from `like`. Those with the highest COST come first."""
        tests = self._listing.tests
        names = order.job_names(tests, prefix)
        links = order.links(tests, names)
        awaited = {name for each in links for name in (*each.needs, *each.after)}
        given, reports = self._given, self._listing.reports
        rules = SuiteRules(prefix, given.slots, given.stops_on_failure, reports)
        has_rules = rules != SuiteRules(prefix) or any(test.properties.get("RUN_SERIAL") for test in tests)
        costs = [test.properties.get("COST", 0) for test in tests]
        if given.is_random:
            costs = Random(given.seed).sample(range(1, len(tests) + 1), len(tests))
        jobs = []
        for test, name, link, cost in zip(tests, names, links, costs, strict=True):
            delegated = not test.command and bool(link.needs or link.after or self._listing.pre_test)
            overrides = overrides_of(test.name)
            # What a test leaves running may be a server for those that come after it.
            plans = self._plans_of(test, overrides, delegated, keep_processes=name in awaited)
            job = JobSpec(
                name,
                script("delegate") if delegated else _test_script(any(map(_has_clock, plans))),
                plans,
                needs=link.needs,
                after=link.after,
                tags=tuple(dict.fromkeys((*like.tags, *test.items("LABELS")))),
                allow_failure=like.allow_failure,
                withheld=like.withheld,
                disabled="it is DISABLED" if test.properties.get("DISABLED") else "",
                brings=link.brings,
                may_skip=True,
                suite=self._listing.folder if has_rules else "",
                suite_rules=rules if has_rules else None,
                entry=self._entry(test) if reports else None,
                serial=bool(test.properties.get("RUN_SERIAL")),
                cost=cost,
            )
            jobs.append(labelled(job, overrides))
        plans = tuple(map(_for_the_suite, self._plans))
        step = JobSpec("", "", plans, tags=like.tags, allow_failure=like.allow_failure)
        step = step._replace(may_skip=True, only_needed=True)
        if self._declares_gpus:  # The tests that hold none must then keep off them.
            jobs = [job._replace(plans=tuple(p._replace(sees_gpus=False) for p in job.plans)) for job in jobs]
        jobs.sort(key=lambda job: -job.cost)
        return custom.around(jobs, step, prefix, self._listing)

    def _entry(self, test: Test) -> Entry:
        return Entry(
            test.name,
            self._folder(test),
            test.command,
            test.properties.get("PROCESSORS", 1),
            test.items("LABELS"),
            test.items("ENVIRONMENT"),
            tuple((each["measurement"], each["value"]) for each in test.properties.get("MEASUREMENT", ())),
            self._paths(test, "ATTACHED_FILES"),
            self._paths(test, "ATTACHED_FILES_ON_FAIL"),
        )

    def _folder(self, test: Test) -> str:
        return posixpath.join(
            self._listing.folder, test.properties.get("WORKING_DIRECTORY") or self._listing.folder
        )

    def _paths(self, test: Test, key: str) -> tuple[str, ...]:
        return tuple(
            posixpath.normpath(posixpath.join(self._listing.folder, each)) for each in test.items(key)
        )

    def _plans_of(
        self, test: Test, overrides: Sequence[Override], delegated: bool, keep_processes: bool
    ) -> tuple[Plan, ...]:
        skip_code = test.properties.get("SKIP_RETURN_CODE")
        rules = CTestRules() if delegated else self._rules(test)
        made, keys = [], keys_of(overrides)
        tries = "retries" not in keys and (
            self._given.times("until-pass") or self._given.times("after-timeout")
        )
        attached = [  # as jobscript/artifacts.sh takes them
            *self._paths(test, "ATTACHED_FILES"),
            *(f"/{path}" for path in self._paths(test, "ATTACHED_FILES_ON_FAIL")),
        ]
        for plan in (overridden(each, overrides) for each in self._plans):
            request = (
                _size(test, plan, plan.executor in self._queues) if keys.isdisjoint(_SIZES) else plan.request
            )
            held, piped, limit = resources.Assignment(), False, self._limit(test, plan, "time" in keys)
            try:
                held = self._resources(test, plan)
                if delegated:
                    args = self._delegating_args(test, limit)
                else:
                    clock, time = self._clock(test, plan, limit)
                    steps = "; ".join(self._steps(test, held))
                    piped = not (clock or plan.setup) and plan.shell == DEFAULT_SHELL
                    args = (f"{clock}rj_prepare() {{ {steps}; }}", *test.command)
                    request = request._replace(time=time)
            except ValueError as error:
                args = (f"rj_verdict {quote(f'Not Run: {error}')}",)
            if held.gpus:
                gpus = max(held.gpus, request.gpus or 0) if "gpus" in keys else held.gpus
                request = request._replace(gpus=gpus, gpus_per_task=None, variables=None)
            self._declares_gpus |= bool(held.gpus or plan.request.gpus)
            # A resource file describes each node. Only in an allocation do we choose a test's nodes.
            is_placed = bool(plan.allocation and plan.executor in self._queues)
            made.append(
                plan._replace(
                    request=request._replace(node_locks=held.locks) if is_placed and held.locks else request,
                    grows=is_placed and keys.isdisjoint(_SIZES),
                    sees_gpus=bool(plan.allocation),
                    args=args,
                    piped=piped,
                    allocation=self._allocation(test, plan, limit),
                    expect=plan.expect._replace(ctest=rules),
                    skip_codes=() if skip_code is None or delegated else (skip_code,),
                    locks=tuple(
                        dict.fromkeys(
                            (*plan.locks, *test.items("RESOURCE_LOCK"), *held.locks * (not is_placed))
                        )
                    ),
                    keep_processes=plan.keep_processes or keep_processes,
                    artifacts=(*plan.artifacts, *attached),
                    passes=self._given.times("until-fail") or 1,
                    retries=tries - 1 if tries else plan.retries,
                    retries_only_timeouts=bool(tries and self._given.times("after-timeout")),
                )
            )
        return tuple(made)

    def _rules(self, test: Test) -> CTestRules:
        passing, failing, skipping = (
            tuple(each for each in test.items(key) if self._is_valid(each)) for key in _PATTERNS
        )
        will_fail = bool(test.properties.get("WILL_FAIL"))
        return CTestRules(bool(test.items(_PATTERNS[0])), passing, failing, skipping, will_fail)

    def _is_valid(self, pattern: str) -> bool:
        if mistake := patterns.mistake(pattern, self._most_groups):
            self._note(f"the pattern {pattern[:80]!r} never matches, as under ctest: {mistake}")
        return not mistake

    def _resources(self, test: Test, plan: Plan) -> resources.Assignment:
        if not (wanted := resources.requirements(test)):
            return resources.Assignment()
        if self._resource_file:
            return self._resource_file.assign(wanted)
        spec = plan.allocation
        available = (spec.gpus if spec else None) or plan.request.gpus
        if any(each.kind == resources.GPUS for each in wanted) and (
            available or (spec and plan.executor == "local")
        ):
            return resources.from_gpus(wanted, available)
        self._note(
            "RESOURCE_GROUPS are ignored, as under ctest with no resource file; "
            "to have GPUs handed out, give the allocation `gpus`"
        )
        return resources.Assignment()

    def _steps(self, test: Test, held: resources.Assignment) -> Iterator[str]:
        """Yields what is done just before the test starts. Raises ValueError if it cannot start."""
        if not test.command:
            raise ValueError("ctest could not find its program")
        folder = self._folder(test)
        yield f"cd {quote(folder)} 2>/dev/null || rj_verdict {quote(f'Not Run: there is no folder {folder}')}"
        for path in test.items("REQUIRED_FILES"):
            yield f"[ -r {quote(path)} ] || rj_verdict {quote(f'Not Run: it requires the file {path}')}"
        yield from environment.of_ctest(self._listing)
        yield from environment.commands(test.items("ENVIRONMENT"), test.items("ENVIRONMENT_MODIFICATION"))
        yield (
            "export CTEST_RESOURCE_GROUP_COUNT=0"
            if self._resource_file
            else "unset CTEST_RESOURCE_GROUP_COUNT"
        )
        yield from held.commands

    def _limit(self, test: Test, plan: Plan, is_overridden: bool) -> float | None:
        """An override's `time` replaces the test's own limit. The flag --time can only shorten that."""
        own, time = test.properties.get("TIMEOUT", self._given.timeout), plan.request.time
        if is_overridden or self._time_is_forced:
            limits = (None if is_overridden else own, time)
        else:
            limits = (self._listing.timeout, time) if own is None else (own, None)
        return min((float(each) for each in limits if each and each > 0), default=None)

    def _allocation(self, test: Test, plan: Plan, limit: float | None) -> AllocationSpec | None:
        """Returns one that is long enough for the test's limit, as far as the queue allows.

        The project's default limit says nothing of this test, so the allocation's own `time` outranks it.
        """
        spec, queue = plan.allocation, self._queues.get(plan.executor)
        is_own = "TIMEOUT" in test.properties or self._given.timeout is not None
        if not (spec and queue) or spec.current or (spec.time_named and not is_own):
            return spec
        longest = max((each.time or math.inf for each in queue.limits), default=math.inf)
        if (time := min(limit or 0, longest)) <= spec.time:
            return spec
        if spec.time_named:
            self._note(f"tests with a TIMEOUT of {duration(time)} get an allocation of that length")
        return spec._replace(time=time)

    def _clock(self, test: Test, plan: Plan, limit: float | None) -> tuple[str, float | None]:
        """Returns the settings for clock.sh, if the test needs that, and the job's own time limit."""
        settings: dict[str, str] = {}
        longest = limit or 0
        after = test.properties.get("TIMEOUT_AFTER_MATCH")
        if after and (valid := list(filter(self._is_valid, after["regex"]))):
            pattern = "".join(f"\\x{byte:02x}" for byte in b"|".join(map(patterns.for_posix, valid)))
            settings |= {"pattern": f"$'{pattern}'", "limit_after_match": _seconds(after["timeout"])}
            longest += after["timeout"]
        grace = re.match(
            r"[0-9]*\.?[0-9]+", given := str(test.properties.get("TIMEOUT_SIGNAL_GRACE_PERIOD", 1))
        )
        if not (grace and 0 < float(grace[0]) <= 60):
            raise ValueError(f"{given!r} is no valid TIMEOUT_SIGNAL_GRACE_PERIOD")
        if signal := test.properties.get("TIMEOUT_SIGNAL_NAME"):
            if signal not in _SIGNALS:
                raise ValueError(f"{signal!r} is no valid TIMEOUT_SIGNAL_NAME")
            settings |= {"signal": signal[3:], "grace": str(round(float(grace[0]) * 10))}
        # The wrapper counts whole seconds, and counts `setup` too.
        if not (settings or (limit and (limit % 1 or plan.setup))):
            return "", limit
        text = f"{_CLOCK}{_seconds(limit)}; " + "".join(
            f"rj_clock_{name}={value}; " for name, value in settings.items()
        )
        return text, longest + _TIME_FOR_SETUP if limit else None

    def _delegating_args(self, test: Test, limit: float | None) -> tuple[str, ...]:
        given, listing = self._given, self._listing
        return (
            f"rj_prepare() {{ {'; '.join([*listing.environment, f'cd {quote(listing.quiet_folder)}'])}; }}",
            *(listing.program, "-V", "-FA", ".*", "-R", f"^{patterns.escaped(test.name)}$"),
            *(("-C", given.config) if given.config else ()),
            *(("--timeout", _seconds(limit)) if limit else ()),
        )


def _seconds(limit: float | None) -> str:
    return f"{limit:.3f}" if limit and limit > 0 else ""


def _size(test: Test, plan: Plan, has_queue: bool) -> Request:
    launch, request, spec = launch_in(test.command), plan.request, plan.allocation
    cpus_per_task = launch.cpus_per_rank or request.cpus_per_task or 1
    processors = test.properties.get("PROCESSORS", 1)
    if spec and spec.nodes and spec.cpus:  # as ctest cuts it to its -j
        processors = min(processors, spec.nodes * spec.cpus)
    tasks = max(launch.ranks, -(-processors // cpus_per_task), 1)
    if launch.gpus_per_rank and has_queue and spec and not request.gpus:
        request = request._replace(
            gpus=launch.gpus_per_rank, gpus_per_task=launch.gpus_per_rank, variables=()
        )
        tasks, cpus_per_task = (ranks := max(launch.ranks, 1)), max(cpus_per_task, -(-processors // ranks))
    elif launch.gpus_per_node and has_queue and not request.gpus:
        request = request._replace(gpus=launch.gpus_per_node)
    if tasks == cpus_per_task == 1 or (tasks == 1 and cpus_per_task == request.cpus_per_task):
        return request
    # A launcher that runs out of nodes puts more ranks on each.
    nodes = launch.nodes or min(launch.spread, (spec and spec.nodes) or launch.spread)
    return request._replace(
        tasks=tasks, nodes=nodes or None, cpus_per_task=cpus_per_task if cpus_per_task > 1 else None
    )
