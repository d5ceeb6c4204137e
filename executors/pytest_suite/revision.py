"""Revises a suite's jobs by their history: `--failed` leaves out tests, and long files are split. Pure."""

import math
from collections.abc import Mapping, Sequence

from executors.model.definition import Definitions
from executors.model.jobs import Generates, JobSpec, Plan, RunSpec
from executors.model.offers import Offer
from executors.model.past import PastCase
from executors.pytest_suite.jobs import starts_warm, waits_alone
from executors.pytest_suite.parts import Part, only

Parts = list[tuple[JobSpec, Part]]
Past = Mapping[str, PastCase]  # by node id

_CPUS_OF_A_NODE = 32  # a guess, where nothing says
_IN_A_QUEUE = 100  # jobs that may run at once, likewise
# No part is shorter than so many seconds, since each has to start.
_IF_WARM, _IF_COLD, _IF_QUEUED = 1.0, 5.0, 300.0


def not_passed(parts: Parts, past: Past, definitions: Definitions) -> Parts:
    kept = []
    for job, part in parts:
        # A failure that is named like the file casts doubt on all of its passes until then.
        since = past[part.name].run if part.name in past else ""
        definition = definitions.of_plan(job.plans[0])
        passes = ((name, past[name]) for name in part.tests if name in past and past[name].passed)
        passed = {name for name, last in passes if last.definition == definition and last.run > since}
        rest = [name for name in part.tests if name not in passed]
        if rest or (part.is_broken and part.others is not None):
            kept.append((job, only(part, rest)))
    return kept


def split(parts: Parts, past: Past, run: RunSpec, rule: Generates, cpus: int) -> Parts:
    """Also gives each job its cost, so that the longest start first. `cpus` are this machine's."""
    offers = {offer.executor: offer for offer in rule.offers}
    most_jobs = {each.name: each.max_jobs for each in run.executors}
    seconds = [[past[name].seconds if name in past else 0 for name in part.tests] for _, part in parts]
    work = sum(sum(own) * _width(job.plans[0]) for (job, _), own in zip(parts, seconds, strict=True))
    made = []
    for (job, part), own in zip(parts, seconds, strict=True):
        plan, count = job.plans[0], 1
        offer = offers[plan.executor]
        room = _room(plan, offer, most_jobs[plan.executor], cpus)
        # A test with no history may have a name that differs in each process, so no part can be given it.
        can_split = part.may_split and not plan.locks and all(name in past for name in part.tests)
        if can_split and room >= 2 * _width(plan):
            shortest = (
                _IF_QUEUED if waits_alone(plan, offer) else _IF_WARM if starts_warm(plan, offer) else _IF_COLD
            )
            # Parts of a quarter of the run's ideal length still fill the CPUs evenly.
            count = min(math.ceil(sum(own) / max(work / room / 4, shortest)), int(sum(own) / shortest))
        for number, (start, end) in enumerate(runs_of(own, count)):
            piece = only(part, part.tests[start:end])
            made.append(
                (job._replace(cost=sum(own[start:end])), piece._replace(others=None) if number else piece)
            )
    return made


def _width(plan: Plan) -> int:
    return plan.request.task_count * (plan.request.cpus_per_task or 1)


def _room(plan: Plan, offer: Offer, most_jobs: int | None, cpus: int) -> int:
    """Gives the CPUs that the suite can use at once."""
    if not offer.has_queue:
        return most_jobs or cpus
    if spec := plan.allocation:
        return spec.at_once * (spec.nodes or 1) * (spec.cpus or offer.cpus_per_node or _CPUS_OF_A_NODE)
    return (most_jobs or _IN_A_QUEUE) * _width(plan)


def runs_of(seconds: Sequence[float], count: int) -> list[tuple[int, int]]:
    """Cuts tests, in their order, into at most `count` runs of about equal length."""
    starts, total, done = [0], sum(seconds), 0.0
    for index, own in enumerate(seconds):
        if index and len(starts) < count and done + own / 2 > total * len(starts) / count:
            starts.append(index)
        done += own
    return list(zip(starts, [*starts[1:], len(seconds)], strict=True))
