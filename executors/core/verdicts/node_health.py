"""Which nodes of one scheduler to distrust. Pure: times come in as arguments.

A broken node fails every job at once, and so does a broken commit. What tells them apart is other
nodes: a node is a suspect when it fails several jobs alike while jobs pass elsewhere, and never for a job
that fails elsewhere too. blame.py then looks for the proof.
"""

from collections import defaultdict
from typing import NamedTuple

QUICK = 5.0  # A failure within so many seconds of the start may be the node's.
STREAK = 3
PATIENCE = 60.0  # A quick failure may stay undecided for so long.
NEXT_FAILURE = 10.0  # A broken node is soon free again, and soon fails the next job.
FIRST_QUARANTINE = 300.0
LONGEST_QUARANTINE = 4 * 3600.0
DOWN_WITHIN = 420.0  # Slurm and PBS take five minutes to call a silent node down.

Symptom = tuple[object, ...]  # Failures are alike if theirs are equal.


class Failure(NamedTuple):
    """A failed attempt. `started` and `ended` are by its node's clock, the others by ours."""

    job: int
    attempt: int
    nodes: tuple[str, ...]
    submitted: float
    started: float
    ended: float
    seen: float
    symptom: Symptom = ()

    @property
    def quick(self) -> bool:
        """A job on several nodes does not say which of them is at fault, so it blames none."""
        return len(self.nodes) == 1 and self.ended - self.started <= QUICK


class NodeHealth:
    def __init__(self) -> None:
        self._streaks: defaultdict[str, list[Failure]] = defaultdict(list)  # since the node's last pass
        self._last_pass: dict[str, tuple[float, float]] = {}  # ended, seen
        self._last_sign: dict[str, float] = {}  # when the node was last known to work
        self._failed_on: defaultdict[int, set[str]] = defaultdict(set)  # by job
        self._suspects: dict[str, float] = {}  # quarantined until
        self._doubted: defaultdict[str, list[Failure]] = defaultdict(list)  # why each node is suspect
        self._proven: set[str] = set()  # of the suspects
        self._offences: defaultdict[str, int] = defaultdict(int)
        self._recent: list[Failure] = []
        self._remembered: dict[str, float] = {}  # quarantined until, by an earlier run

    def remember(self, node: str, until: float, offences: int) -> None:
        """It is kept out as before, but a failure is charged to it only on this run's own evidence."""
        self._remembered[node], self._offences[node] = until, offences

    def bad_nodes(self) -> list[tuple[str, float, int]]:
        """Each node that this run has proved bad and not cleared: until when, and for which offence."""
        return [
            (node, until, self._offences[node])
            for node, until in self._suspects.items()
            if node in self._proven
        ]

    def alive(self, nodes: tuple[str, ...], at: float) -> None:
        for node in nodes:
            self._last_sign[node] = max(at, self._last_sign.get(node, at))

    def passed(self, nodes: tuple[str, ...], ended: float, now: float) -> None:
        self.alive(nodes, ended)
        for node in nodes:
            self._last_pass[node] = (max(ended, self._last_pass.get(node, (ended, 0))[0]), now)
            if streak := self._streaks.get(node):
                streak[:] = [failure for failure in streak if failure.started > ended]
            # A pass that is seen late may date from before the node broke.
            if not streak and any(failure.started <= ended for failure in self._doubted.get(node, ())):
                self._clear(node)

    def failed(self, failure: Failure, may_be_the_nodes: bool) -> None:
        self._recent.append(failure)
        if not (may_be_the_nodes and failure.quick):
            return
        [node] = failure.nodes
        nodes_tried = self._failed_on[failure.job]
        nodes_tried.add(node)
        if len(nodes_tried) > 1:
            # It fails wherever it goes, so it is no evidence on this node or on the earlier ones.
            for other in nodes_tried:
                for failures in (self._streaks[other], self._doubted[other]):
                    failures[:] = [each for each in failures if each.job != failure.job]
                if len({each.job for each in self._doubted[other]}) < STREAK:
                    self._clear(other)
        elif failure.started > self._last_pass.get(node, (-1.0, 0))[0]:
            self._streaks[node].append(failure)

    def suspect(self, now: float) -> list[Failure]:
        """The quick failures that may be their nodes', as far as is known by now. Each is given once."""
        failing = {node: streak for node, streak in self._streaks.items() if streak}
        doubted: list[Failure] = []
        for node, streak in failing.items():
            jobs: defaultdict[Symptom, set[int]] = defaultdict(set)
            for failure in streak:
                jobs[failure.symptom].add(failure.job)
            known = {failure.symptom for failure in self._doubted.get(node, ())}
            alike = known | {symptom for symptom, some in jobs.items() if len(some) >= STREAK}
            if not (found := [failure for failure in streak if failure.symptom in alike]):
                continue
            until = self._suspects.get(node)
            if until is None:
                since = min(failure.submitted for failure in found)
                working = sum(
                    seen > since and other not in failing and other not in self._suspects
                    for other, (_, seen) in self._last_pass.items()
                )
                # Never most of the nodes in use, and so never the last ones.
                if working < len(failing.keys() | self._suspects.keys()):
                    continue
            if until is None or until <= now:
                self._suspects[node] = now + min(
                    FIRST_QUARANTINE * 2 ** min(self._offences[node], 9), LONGEST_QUARANTINE
                )
                self._offences[node] += 1
            doubted += found
            self._doubted[node] += found
            self._streaks[node] = [failure for failure in streak if failure.symptom not in alike]
        return doubted

    def prove(self, node: str) -> None:
        """Enough of the jobs that failed on this suspect have passed elsewhere."""
        if node in self._suspects:
            self._proven.add(node)

    def undecided(self, failure: Failure, may_join: int, may_pass: int, now: float) -> bool:
        """Whether other attempts could yet show this failure to be its node's.

        `may_join` jobs could still fail quickly on the same node; `may_pass` could still pass on another.
        """
        streak = self._streaks.get(failure.nodes[0], ()) if failure.quick else ()
        if now >= failure.seen + PATIENCE or failure not in streak:
            return False
        missing = STREAK - len({each.job for each in streak if each.symptom == failure.symptom})
        if missing > 0:
            return may_join >= missing and now < max(each.seen for each in streak) + NEXT_FAILURE
        return may_pass > 0

    def quarantined(self, now: float) -> tuple[str, ...]:
        return tuple(node for node, until in (self._remembered | self._suspects).items() if until > now)

    def watched(self, now: float) -> set[str]:
        """The nodes of recent failures: one may yet turn out to have been down."""
        self._recent = [failure for failure in self._recent if now <= failure.seen + DOWN_WITHIN]
        return {node for failure in self._recent for node in failure.nodes if self._silent(node, failure)}

    def went_down(self, node: str, at: float) -> list[Failure]:
        """The failures that a node, found down at this time, had gone down under. Each is given once."""
        under = [
            failure
            for failure in self._recent
            if node in failure.nodes
            and failure.started - 1 <= at <= failure.ended + DOWN_WITHIN
            and self._silent(node, failure)
        ]
        self._recent = [failure for failure in self._recent if failure not in under]
        return under

    def _clear(self, node: str) -> None:
        self._suspects.pop(node, None)
        self._proven.discard(node)
        self._doubted.pop(node, None)

    def _silent(self, node: str, failure: Failure) -> bool:
        return self._last_sign.get(node, 0) <= failure.ended + QUICK
