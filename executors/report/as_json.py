"""A run as JSON, one job to a line. Fields may be added; none may change its meaning."""

import json
import time
from functools import lru_cache
from typing import TextIO

from executors.journal.replay import Attempt, JobState, Run
from executors.model.states import Verdict
from executors.report.artifacts import artifacts, notes

FORMAT = 1
_NO_VERDICT = Verdict(None)
# The output is ASCII, so that any stream takes it and a surrogate escape survives the trip.
_encode = json.JSONEncoder(check_circular=False).encode


def write_json(run: Run, stream: TextIO) -> None:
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
    stream.write(f'{{"format": {FORMAT}, "run": {_encode(head)}, "jobs": [')
    for job in run.jobs:
        stream.write((",\n" if job.number else "\n") + _encode(_job(run, job)))
    stream.write("\n]}\n")


def _job(run: Run, job: JobState) -> dict[str, object]:
    attempts = [_attempt(attempt, run.files(job, attempt)) for attempt in job.attempts]
    change = run.changes.get(job.number)
    return {
        "name": job.name,
        "state": job.state,
        "reason": job.reason,
        "detail": job.detail,
        "returncode": job.returncode,
        "signal": job.signal,
        "stdout": attempts[-1]["stdout"] if attempts else None,
        "stderr": attempts[-1]["stderr"] if attempts else None,
        "artifacts": attempts[-1]["artifacts"] if attempts else [],
        "artifact_notes": attempts[-1]["artifact_notes"] if attempts else [],
        "flaky": job.flaky,
        "allow_failure": job.spec.allow_failure,
        "metrics": dict(job.metrics),
        "history": change and change.label,
        "history_detail": change and change.detail,
        "last_passed_commit": (change and change.last_passed_commit) or None,
        "attempts": attempts,
    }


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


@lru_cache(maxsize=1024)  # the jobs of a large run share their seconds, and formatting is slow
def _second(second: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(second))
