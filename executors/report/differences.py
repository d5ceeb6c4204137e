"""Reads how an attempt's files compared with the baseline, and names the staged folder that was kept."""

import os
from collections.abc import Iterator

from executors.journal import staged
from executors.journal.replay import Attempt, JobState, Run
from executors.model import baselines, layout
from executors.model.evidence import COMPARISON
from executors.model.words import plural
from executors.report.artifacts import head


def comparison_of(run: Run, job: JobState, attempt: Attempt | None) -> baselines.Comparison | None:
    if not (attempt and job.spec.plans[attempt.plan].compare):
        return None
    return baselines.read_report(head(run.files(job, attempt) + COMPARISON, baselines.MOST_REPORT_BYTES))


def differences(run: Run, job: JobState, attempt: Attempt) -> Iterator[str]:
    """Yields a sentence for each file, and below it the lines that differ."""
    if comparison := comparison_of(run, job, attempt):
        for each in comparison.differences:
            yield from (each.sentence, *(f"  {line}" for line in each.lines))
        if comparison.unlisted:
            yield f"and {plural(comparison.unlisted, 'more difference')}"
    elif os.path.exists(run.files(job, attempt) + COMPARISON):
        yield "The job itself had ended, but the comparison of its files did not finish."


def as_fields(run: Run, job: JobState, attempt: Attempt) -> dict[str, object]:
    """Gives what the JSON report has of both."""
    comparison = comparison_of(run, job, attempt)
    found = comparison.differences if comparison else ()
    return {
        "staged_folder": kept_folder(run, job, attempt),
        "differences": [{"detail": each.sentence, "lines": each.lines} for each in found],
    }


def kept_folder(run: Run, job: JobState, attempt: Attempt) -> str | None:
    """A remote one is given as `HOST:PATH`, if it is kept for the job's own sake."""
    if job.spec.plans[attempt.plan].stage is None or attempt.started is None:
        return None
    [spec] = (each for each in run.spec.executors if each.name == attempt.executor)
    folder = run.files(job, attempt) + layout.STAGE
    if not spec.ssh:
        return folder if os.path.isdir(folder) else None
    first = run.spec.first[0] if run.spec.first else run.spec.id
    remote = f"{spec.workdir}/{first}/.runjobs/{run.spec.id}{folder.removeprefix(run.folder)}"
    return f"{spec.ssh.hosts[0]}:{remote}" if staged.is_kept(job) else None
