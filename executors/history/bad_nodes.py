"""Finds the nodes that fail jobs which pass elsewhere. This is pure.

A broken commit also fails many jobs on whatever nodes it gets, and a flaky job sooner or later fails twice
on one node. So a node is named only if chance would hardly have put the failures there.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from itertools import takewhile
from math import comb, exp, lgamma, log
from typing import NamedTuple

from executors.history.summary import Summary
from executors.history.tries import Try, broken_runs, streaks

_JOBS, _RUNS = 3, 2  # At least so many must show it.
_FALSE_ALARM = 0.001  # the chance of naming any sound node
_LEAST_SHARE = 0.25  # So many of those jobs' attempts there must have failed.
_MENDED_AFTER = 10  # passes in a row
_FAILURES = 3  # for one job alone
_COINCIDENCE = 0.05  # for one job that has failed nowhere else


class BadNode(NamedTuple):
    node: str
    jobs: list[str]
    failures: int
    tries: int  # of those jobs on this node, from the run of the first failure on
    mended: bool


class _Case(NamedTuple):
    """A stretch of failures on one node, between passes elsewhere."""

    job: str
    run: int
    charged: bool


def bad_nodes(runs: Sequence[Summary], tries: Mapping[str, Sequence[Try]]) -> list[BadNode]:
    cases: defaultdict[str, list[_Case]] = defaultdict(list)
    cases_in_run, broken = Counter[int](), broken_runs(runs)
    # These count the cases that chance would give each node, by where those jobs, or those runs' jobs, ran.
    by_jobs, by_runs = defaultdict[str, float](float), defaultdict[str, float](float)
    for job, own in tries.items():
        count = 0
        for start, end in streaks(own):
            first = own[start]
            if first.run not in broken and (nodes := _left_behind(own, start, end)):
                count += 1
                cases_in_run[first.run] += 1
                for node in nodes:
                    cases[node].append(_Case(job, first.run, first.charged))
        for each in own if count else ():
            for node in each.nodes:
                by_jobs[node] += count / len(own)
    for number, count in cases_in_run.items():
        run = runs[number]
        used = Counter(run.ran_on)
        with_nodes = used.total() - used[0]
        for position, times in used.items():
            for node in run.nodes[position]:
                by_runs[node] += count * times / max(with_nodes, 1)

    found, total = [], cases_in_run.total()
    for node, own_cases in cases.items():
        jobs = sorted({case.job for case in own_cases})
        if len(jobs) < _JOBS:
            continue
        chance = _chance_of_at_least(len(own_cases), total, max(by_jobs[node], by_runs[node]) / total)
        unlikely = len({case.run for case in own_cases}) >= _RUNS and chance * len(by_jobs) <= _FALSE_ALARM
        quarantined = len({case.job for case in own_cases if case.charged}) >= _JOBS
        if not (unlikely or quarantined):
            continue
        since = min(case.run for case in own_cases)
        there = sorted(
            each for job in jobs for each in tries[job] if node in each.nodes and each.run >= since
        )
        last = max(index for index, each in enumerate(there) if each.failed)
        failures = sum(each.failed for each in there)
        if quarantined or failures >= _LEAST_SHARE * (last + 1):
            found.append(BadNode(node, jobs, failures, len(there), len(there) - last > _MENDED_AFTER))
    return sorted(found)


def _chance_of_at_least(hits: int, trials: int, rate: float) -> float:
    """This is the binomial distribution's tail, in logarithms, since its coefficients overflow a float."""
    if hits <= trials * rate:
        return 1
    logs = (
        each * log(rate) + (trials - each) * log(1 - rate) - lgamma(each + 1) - lgamma(trials - each + 1)
        for each in range(hits, trials + 1)
    )
    terms = (exp(lgamma(trials + 1) + each) for each in logs)
    return sum(takewhile(lambda term: term > 1e-12, terms))  # Above the mean, the terms only shrink.


def _left_behind(tries: Sequence[Try], start: int, end: int) -> set[str]:
    """Finds the nodes that all these failures had and the next pass (with none yet, the last) had not."""
    if (start, end) == (0, len(tries)):
        return set()
    nodes = set(tries[start].nodes).intersection(*(each.nodes for each in tries[start + 1 : end]))
    passed_on = tries[end if end < len(tries) else start - 1].nodes
    return nodes.difference(passed_on) if passed_on else set()


def only_failing_node(tries: Sequence[Try]) -> str | None:
    """Finds a node on which this job has of late always failed, while it passed on all others."""
    failures = [each for each in tries if each.failed]
    if len(failures) < _FAILURES:
        return None
    for node in sorted(set(failures[-1].nodes).intersection(*(each.nodes for each in failures[-_FAILURES:]))):
        start = len(tries)
        while start and tries[start - 1].failed == (node in tries[start - 1].nodes):
            start -= 1
        recent = tries[start:]
        count = sum(each.failed for each in recent)
        if count < _FAILURES or len(list(streaks(recent))) < 2:
            continue  # A commit may have broken it just as it moved to this node.
        used = Counter(other for each in recent for other in each.nodes)
        chance = sum(times >= count for times in used.values()) / comb(len(recent), count)
        if count == len(failures) and chance <= _COINCIDENCE:
            return node
        if count > _FAILURES + 1 and chance <= _FALSE_ALARM:
            return node
    return None
