"""Checks that a later runner has the environment variables that a run's jobs read."""

import os
from collections.abc import Iterable

from executors.journal.replay import Run
from executors.model.errors import ConfigError
from executors.model.jobs import JobSpec


def check_environment(jobs: Iterable[JobSpec]) -> None:
    """The journal has no value that `env` took from the environment, so each has to be set again."""
    users = {plan: job.name for job in jobs if not job.unsupported for plan in job.plans}
    for plan, user in users.items():
        if unset := [name for name in plan.referenced if name not in os.environ]:
            raise ConfigError(
                f"the environment variable {unset[0]} is not set; the `env` of {user} reads it, "
                "and its value was not recorded"
            )


def check_can_carry_on(run: Run) -> None:
    if not run.cancelling:
        check_environment(job.spec for job in run.jobs if not (job.final or job.in_flight))
