"""Finds the nodes that are slow. This is pure.

A pass is slow if it took clearly longer than the same job's passes on other nodes, both just before it and
just after. So a job that got slower for good, or that only one node can run, says nothing of any node.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, compress, pairwise
from math import comb
from operator import itemgetter, ne

from executors.history.expectations import median
from executors.history.summary import PASSED, Nodes, Summary

_SLOWER, _BY_AT_LEAST = 1.15, 200  # a factor, and milliseconds
_SHORTEST = 800  # milliseconds; the time of a job that never took so long is mostly noise
_WIDEST = 16  # A job on more nodes says little of each.
_RUNS = 3  # At least so many must show it.
_LATEST = (5, 10, 1000)  # A node is judged by so many of its runs, since it may have turned slow lately.
_FALSE_ALARM = 0.003  # the chance of naming any sound node


_Pass = tuple[Nodes, int, int]  # nodes, run and milliseconds
# Node, run, whether it was slow, and by what factor. There are so many that named tuples would be felt.
_Timing = tuple[str, int, bool, float]
_Votes = dict[str, list[tuple[int, bool]]]  # by node: each run, and whether the node was slow in it


def slow_nodes(runs: Sequence[Summary]) -> list[tuple[str, list[str], float]]:
    """Gives each node that slows down most jobs, or only certain ones, with those jobs and the factor."""
    if len({nodes for run in runs for nodes in run.nodes if nodes}) < 2:
        return []
    timings = {job: _timings(passes) for job, passes in _passes(runs).items()}
    votes = _votes(timings.values(), len(runs))
    whole = dict(_outliers(votes, len(votes)))
    pairs = sum(len(set(map(itemgetter(0), own))) for own in timings.values())
    factors: defaultdict[str, list[float]] = defaultdict(list)
    jobs: defaultdict[str, set[str]] = defaultdict(set)
    for job, own in timings.items():
        since = whole
        slow_on = [node for node, _, slow, _ in own if slow and node not in whole]
        if len(slow_on) >= _RUNS and max(map(slow_on.count, set(slow_on))) >= _RUNS:
            own_votes: _Votes = {}
            for node, run, slow, _ in own:
                if node not in whole:
                    own_votes.setdefault(node, []).append((run, slow))
            since = whole | dict(_outliers(own_votes, pairs))
        for node, run, slow, factor in own if since else ():
            if node in since and run >= since[node]:
                factors[node].append(factor)
                jobs[node].update([job] * slow)
    return [(node, sorted(jobs[node]), median(factors[node])) for node in sorted(factors)]


def _passes(runs: Sequence[Summary]) -> dict[str, list[_Pass]]:
    """Gives the passes of each job that is long enough, oldest first."""
    passes: defaultdict[str, list[_Pass]] = defaultdict(list)
    for number, run in enumerate(runs):
        for job, result, time, where in zip(run.jobs, run.results, run.milliseconds, run.ran_on, strict=True):
            if result == PASSED and time > 0 and (nodes := run.nodes[where]):
                passes[job].append((nodes, number, time))
    return {job: own for job, own in passes.items() if max(map(itemgetter(2), own)) >= _SHORTEST}


def _timings(passes: list[_Pass]) -> list[_Timing]:
    """Compares each pass with the job's nearest passes on other nodes, if it has them on both sides."""
    found = []
    places = list(map(itemgetter(0), passes))
    moves = compress(range(1, len(places)), map(ne, places, places[1:]))
    for start, end in pairwise(moves):
        (nodes_before, _, before), (nodes_after, _, after) = passes[start - 1], passes[end]
        longer = before if before > after else after
        for nodes, run, time in passes[start:end]:
            slow = time >= longer * _SLOWER and time >= longer + _BY_AT_LEAST
            for node in nodes if len(nodes) <= _WIDEST else ():
                if node not in nodes_before and node not in nodes_after:
                    found.append((node, run, slow, 2 * time / (before + after)))
    return found


def _votes(timings: Iterable[list[_Timing]], runs: int) -> _Votes:
    """A node was slow in a run if most of its jobs were. They share their luck, so they count once.
    A run that was slow on most nodes does not count."""
    leads: list[dict[str, int]] = [{} for _ in range(runs)]  # slow passes less the others
    for node, run, slow, _ in chain.from_iterable(timings):
        leads[run][node] = leads[run].get(node, 0) + (1 if slow else -1)
    votes: _Votes = {}
    for run, by_node in enumerate(leads):
        if sum(lead > 0 for lead in by_node.values()) <= max(len(by_node) / 2, 1):
            for node, lead in by_node.items():
                votes.setdefault(node, []).append((run, lead > 0))
    return votes


def _outliers(votes: _Votes, candidates: int) -> Iterator[tuple[str, int]]:
    """Finds the nodes that are slow far more often than the others, and the run from which that holds."""
    all_slow = sum(slow for own in votes.values() for _, slow in own)
    all_votes = sum(map(len, votes.values()))
    for node, own in votes.items():
        if not any(slow for _, slow in own[-_RUNS:]):
            continue  # If it was slow once, it has been mended.
        others = all_slow - sum(slow for _, slow in own), all_votes - len(own)
        for count in reversed(_LATEST):
            latest = own[-count:]
            hits = sum(slow for _, slow in latest)
            often = hits >= _RUNS and 3 * hits >= 2 * len(latest)
            if often and _fisher_tail(hits, len(latest), *others) * candidates <= _FALSE_ALARM:
                yield node, latest[0][0]
                break


def _fisher_tail(hits: int, trials: int, other_hits: int, other_trials: int) -> float:
    """Fisher's exact test gives the chance that at least so many of all hits fall among the first trials."""
    all_hits, all_trials = hits + other_hits, trials + other_trials
    ways = (comb(all_hits, n) * comb(all_trials - all_hits, trials - n) for n in range(hits, trials + 1))
    return sum(ways) / comb(all_trials, trials)
