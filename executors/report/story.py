"""What happened to an attempt, in plain sentences."""

import time
from collections.abc import Iterator

from executors.journal.replay import Attempt
from executors.model.words import duration
from executors.report import facts


def clock(moment: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S %Z", time.localtime(moment))


def story(attempt: Attempt, now: float) -> Iterator[str]:
    """Where and when it ran, its verdict, and the evidence for that."""
    yield _course(attempt, now)
    if attempt.stop:
        yield f"runjobs stopped it: {_sentence(attempt.stop.detail or str(attempt.stop.reason))}"
    if verdict := attempt.verdict:
        yield f"Verdict: {_sentence(facts.outcome(verdict.state, verdict.reason, verdict.detail))}"
    if first := attempt.rejudged:
        outcome = _sentence(facts.outcome(first.state, first.reason, first.detail))
        yield f"It was attributed to its node later in the run. The first verdict was {outcome}"
    elif attempt.doubted:
        yield "Other jobs failed alike on its node, but nothing has proved that the node was the cause."
    yield from (f"Evidence: {_sentence(fact)}" for fact in attempt.evidence)
    if attempt.may_still_run:
        yield "It may still be running. `runjobs resume` continues to watch it."


def _course(attempt: Attempt, now: float) -> str:
    if not attempt.token:
        return f"It was meant for {attempt.executor}, and ended unsubmitted at {clock(attempt.submitted)}."
    known = f" as job {attempt.scheduler_id}" if attempt.scheduler_id else ""
    packed = ", in a pack," if attempt.packed else ""
    sent = f"Submitted to {attempt.executor}{known}{packed} at {clock(attempt.submitted)}."
    if attempt.packed and attempt.shares:
        allocation = f"allocation {facts.allocation_name(attempt.scheduler_id, attempt.executor)}"
        sent = f"Ready at {clock(attempt.submitted)}, and placed in {allocation}."
    waited, ran = duration(facts.waited(attempt, now)), facts.ran(attempt, now)
    where = f" on {facts.some(attempt.nodes, 8)}" if attempt.nodes else ""
    if ran is None and attempt.verdict:
        return f"{sent} It ended after {waited}, and was never seen to start{where}."
    if ran is None:
        return f"{sent} It has waited {waited} so far."
    verb = "ran" if attempt.verdict else "has run"
    return f"{sent} It waited {waited}, then {verb}{where} for {duration(ran)}."


def _sentence(text: str) -> str:
    return text if text.endswith((".", "!", "?")) else f"{text}."
