"""Tells of a job in plain sentences. `why`, JUnit and the web page all show these."""

from collections.abc import Iterator

from executors.journal.replay import Attempt, JobState, Run
from executors.model.words import duration, one_line
from executors.report import cases, clues, facts
from executors.report.advice import advice
from executors.report.facts import clock


def remarks(run: Run, job: JobState) -> Iterator[str]:
    """Tells what is known of the job beside its attempts."""
    if job.spec.description:
        yield f"Description: {one_line(job.spec.description, 1000)}"
    if job.flaky:
        yield "It is flaky: it failed, and then passed with nothing changed."
    yield from facts.history(run, job)
    if job.cases:
        yield f"It has {cases.tally(job.case_counts)}."
    if job.metrics:
        yield f"Metrics: {facts.metrics(job.metrics)}"
    used = {node for attempt in job.attempts for node in attempt.nodes}
    yield from (finding.detail for finding in run.node_findings if finding.node in used)
    if facts.allowed(job):
        yield "It has `allow_failure`, so it does not count in the exit code."
    if not job.attempts:
        yield "It was never submitted." if job.final else "It has not been submitted yet."


def what_to_try(job: JobState) -> Iterator[str]:
    verdicts = (each.verdict for each in job.attempts if each.verdict and not facts.failed_alike(job, each))
    for reason in dict.fromkeys(filter(None, [*(each.reason for each in verdicts), job.reason])):
        yield f"What to try for {reason}: {advice(reason, job)}"
    if any(clues.ran_out_of_time(each) and not job.spec.plans[each.plan].stacks for each in job.attempts):
        yield "To see where each of its processes was, run it with `--stacks`, or set `stacks: true`."


def of_attempt(job: JobState, attempt: Attempt, now: float) -> Iterator[str]:
    """Tells where and when it ran, its verdict, and the evidence for that."""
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
    if again := facts.failed_alike(job, attempt):
        yield f"It then failed the same way on {facts.some(again.nodes)}, so suspect the job."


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
