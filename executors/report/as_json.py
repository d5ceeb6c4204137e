"""Writes a run as JSON, one job or case to a line. Fields may be added; none may change its meaning."""

import time
from functools import lru_cache
from typing import TextIO

from executors.journal.replay import Attempt, JobState, Run
from executors.model.states import Verdict
from executors.report.artifacts import artifacts, notes
from executors.report.cases import Marked, marked
from executors.report.text import json_pieces

FORMAT = 1
_NO_VERDICT = Verdict(None)
_NO_FILES = {"stdout": None, "stderr": None, "artifacts": (), "artifact_notes": ()}


def write_json(run: Run, stream: TextIO) -> None:
    """The output is ASCII, so that any stream takes it and a surrogate escape survives the trip."""
    head = {
        "id": run.spec.id,
        "name": run.spec.name,
        "dir": run.folder,
        "exit_code": None if run.ended is None else run.exit_code,
        "untested": run.untested or None,
        "started": _iso(run.started),
        "ended": _iso(run.ended),
        "commit": run.spec.commit or None,
        "nodes": [finding._asdict() for finding in run.node_findings],
    }
    jobs = (_job(run, job) for job in run.shown)
    stream.writelines(json_pieces({"format": FORMAT, "run": head}, "jobs", jobs))


def _job(run: Run, job: JobState) -> dict[str, object]:
    attempts = [_attempt(attempt, run.files(job, attempt)) for attempt in job.attempts]
    change = run.changes.get(job.number)
    own: dict[str, object] = {}
    if job.plan.compare or job.plan.stage is not None:
        from executors.report.differences import as_fields  # Most runs have neither.

        for written, attempt in zip(attempts, job.attempts, strict=True):
            written |= (own := as_fields(run, job, attempt))
    return {
        "name": job.name,
        "description": job.spec.description,
        "tags": job.spec.tags,
        "state": job.state,
        "reason": job.reason,
        "detail": job.detail,
        "returncode": job.returncode,
        "signal": job.signal,
        **({key: attempts[-1][key] for key in _NO_FILES} if attempts else _NO_FILES),
        "flaky": job.flaky,
        "allow_failure": job.spec.allow_failure,
        "metrics": dict(job.metrics),
        "history": change and change.label,
        "history_detail": change and change.detail,
        "last_passed_commit": (change and change.last_passed_commit) or None,
        "cases": map(_case, marked(run, job)) if job.cases else (),
        **own,
        "attempts": attempts,
    }


def _case(each: Marked) -> dict[str, object]:
    return each.case._asdict() | {"flaky": each.flaky, "history": each.change and each.change.label}


def _attempt(attempt: Attempt, files: str) -> dict[str, object]:
    verdict = attempt.verdict or _NO_VERDICT
    return {
        "executor": attempt.executor,
        "scheduler_id": attempt.scheduler_id,
        "nodes": attempt.nodes,
        "state": attempt.state,
        "reason": verdict.reason,
        "detail": verdict.detail,
        "returncode": verdict.returncode,
        "signal": verdict.signal,
        "submitted": _iso(attempt.submitted),
        "started": _iso(attempt.started),
        "ended": _iso(attempt.ended),
        "stdout": files + ".out",
        "stderr": files + ".err",
        "artifacts": list(artifacts(files)),
        "artifact_notes": notes(files),
        "evidence": attempt.evidence,
        "record": dict(attempt.record),
    }


def _iso(moment: float | None) -> str | None:
    if moment is None:
        return None
    second, millisecond = divmod(round(moment * 1000), 1000)
    return f"{_second(second)}.{millisecond:03}+00:00"


@lru_cache(maxsize=1024)  # The jobs of a large run share their seconds, and formatting is slow.
def _second(second: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(second))
