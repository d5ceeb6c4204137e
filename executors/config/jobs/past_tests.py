"""Applies what history knows of a pytest suite's cases to its jobs."""

import os
from collections.abc import Sequence

from executors.history.fingerprints import fingerprint
from executors.history.last_results import last_cases
from executors.model.definition import Definitions
from executors.model.jobs import JobSpec, RunSpec
from executors.pytest_suite import revision
from executors.pytest_suite.parts import numbered, part_of


def revised(jobs: Sequence[JobSpec], run: RunSpec, lister: JobSpec) -> tuple[list[JobSpec], bool]:
    """Also tells whether `--failed` has left out a test."""
    assert lister.generates
    if not jobs or not (known := last_cases(run, jobs[0], lister)):
        return list(jobs), False
    prefix = jobs[0].plans[0].case_prefix or ""
    past = {name.removeprefix(prefix): last for name, last in known.items() if name.startswith(prefix)}
    kept = whole = [(job, part_of(job)) for job in jobs]
    if lister.generates.only_failed:
        kept = revision.not_passed(whole, past, Definitions(run, fingerprint))
    before, after = (sum(len(part.tests) for _, part in each) for each in (whole, kept))
    return numbered(revision.split(kept, past, run, lister.generates, os.cpu_count() or 1)), after < before
