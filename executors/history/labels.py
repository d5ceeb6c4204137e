"""Decides what is new about a job's result, given its earlier ones. This is pure."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from executors.history.bad_nodes import bad_nodes, only_failing_node
from executors.history.expectations import WINDOW
from executors.history.slow_nodes import slow_nodes
from executors.history.summary import Summary
from executors.history.tries import Try, broken_runs, streaks, tries_of_troubled_jobs
from executors.model.past import Label, NodeFinding

_BRIEF = 3  # failures in a row; a longer stretch was a regression
_CLOSE = 3  # passes between two brief stretches that show a job to be flaky
_OFTEN = 3  # brief stretches that show it, however far apart
_NO_LONGER_LUCK = 0.002  # A flaky job is broken once so long a stretch of failures is this unlikely.
_JOBS_NAMED = 3


class Standing(NamedTuple):
    """What a job's attempts say of it."""

    label: Label | None = None  # of its latest result
    detail: str = ""
    last_passed_commit: str = ""
    flaky: bool = False
    only_on_node: str | None = None
    on_bad_nodes: frozenset[int] = frozenset()  # the runs in which it failed only on nodes that are to blame


class Analysis:
    def __init__(self, runs: Sequence[Summary], accepted: Sequence[Summary] = ()) -> None:
        """`runs` are oldest first, and the entries of accepted baselines newest first."""
        self._runs = runs
        self._accepted = {job: entry.id for entry in reversed(accepted) for job in entry.jobs}
        self._revisions = [run.revision for run in runs]
        self._broken = broken_runs(runs)
        self.tries = tries_of_troubled_jobs(runs)
        self._bad = bad_nodes(runs, self.tries)
        self._blamed = {each.node for each in self._bad}

    def node_findings(self) -> list[NodeFinding]:
        found = []
        for node, jobs, failures, tries, mended in self._bad:
            if not mended:
                text = f"{_some(jobs)} failed {failures} of {tries} times there, but passed elsewhere"
                found.append(NodeFinding(node, "fails", f"Fails only on {node}: {text}."))
        for node, jobs, factor in slow_nodes(self._runs[-WINDOW:]):
            text = f"{_some(jobs)} took {factor:.1f} times as long there as elsewhere"
            found.append(NodeFinding(node, "slow", f"Slow only on {node}: {text}."))
        return found

    def standing(self, job: str) -> Standing:
        tries = [each for each in self.tries.get(job, ()) if not each.charged]
        if not tries:
            return Standing()
        own = _without(self._blamed, tries)
        if node := only_failing_node(own):
            own = _without({node}, own)
        since = self._accepted.get(job, "")  # Until then, it was held to another baseline.
        flaky = self._is_flaky([each for each in own if self._runs[each.run].id > since] if since else own)
        label, detail = self._label(tries, own, flaky, {node, *self._blamed})
        passes = (self._runs[each.run].commit for each in reversed(tries) if not each.failed)
        commit = next(passes, "") if tries[-1].failed else ""
        if commit and label not in (None, Label.ONLY_ON_NODE):
            detail += f"; last passed at commit {commit[:12]}"
        excused = {each.run for each in tries} - {each.run for each in own} if own is not tries else ()
        return Standing(label, detail, commit, flaky, node, frozenset(excused))

    def _label(
        self, tries: list[Try], own: list[Try], flaky: bool, blamed: set[str | None]
    ) -> tuple[Label | None, str]:
        """`own` are the tries, less the failures that a node accounts for."""
        now = tries[-1].run
        failures = [each for each in tries if each.run == now and each.failed]
        if failures and own and not own[-1].failed and not any(each in own for each in failures):
            return Label.ONLY_ON_NODE, f"fails only on {next(e for e in failures[-1].nodes if e in blamed)}"
        if not own or own[-1].run != now:
            own = [*own, *failures]
        how_flaky = f"flaky: {sum(each.failed for each in own)} of its last {len(own)} attempts failed"
        before = [each for each in own if each.run < now]
        was_failing = bool(before) and before[-1].failed
        if (flaky and (failures or was_failing)) or (failures and not tries[-1].failed):
            return Label.FLAKY, how_flaky
        if not tries[-1].failed:
            return (Label.FIXED, "fixed, after failing last time") if was_failing else (None, "")
        if was_failing:
            at_least = "" if any(not each.failed for each in own) else "at least "
            *_, (start, _) = streaks(own)
            count = len({each.run for each in tries if each.run >= own[start].run})
            return Label.STILL_FAILING, f"still failing, for {at_least}{count} runs"
        if now:  # The first run has nothing to be compared with.
            return Label.NEW_FAILURE, "new failure" + ("" if before else ", with no earlier result")
        return None, ""

    def _is_flaky(self, tries: Sequence[Try]) -> bool:
        stretches = list(streaks(tries))
        if stretches and tries[-1].failed:
            start, end = stretches[-1]
            rate = (sum(each.failed for each in tries[:start]) + 1) / (start + 2)
            if end - start > 1 and rate ** (end - start) < _NO_LONGER_LUCK:
                return False
        if any(one.failed != other.failed and one.run == other.run for one, other in pairwise(tries)):
            return True
        revisions = [self._revisions[each.run] for each in tries]
        passed = {code for each, code in zip(tries, revisions, strict=True) if code and not each.failed}
        failures = (index for start, end in stretches for index in range(start, end))
        if any(revisions[index] in passed and tries[index].run not in self._broken for index in failures):
            return True
        # Where the code is known, the failures that remain came with a change of it. Elsewhere we go by
        # how often the job comes and goes.
        brief = [
            (start, end)
            for start, end in stretches
            if (end - start <= _BRIEF or end == len(tries))
            and not (revisions[start] or tries[start].run in self._broken)
        ]
        return len(brief) >= _OFTEN or any(later[0] - one[1] <= _CLOSE for one, later in pairwise(brief))


def _without(nodes: set[str], tries: list[Try]) -> list[Try]:
    return [each for each in tries if not each.failed or nodes.isdisjoint(each.nodes)] if nodes else tries


def _some(jobs: Sequence[str]) -> str:
    return ", ".join(jobs) if len(jobs) <= _JOBS_NAMED else f"{len(jobs)} jobs"
