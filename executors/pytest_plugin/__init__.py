"""Holds the pytest plugin's exceptions. Pytest itself starts from `_runjobs.pytest_hooks`."""

from executors.runner.results import Result


class NotPassed(Exception):
    """`results` holds those of all the call's jobs, by name."""

    def __init__(self, message: str, results: dict[str, Result]) -> None:
        super().__init__(message)
        self.results = results


class JobFailed(NotPassed, AssertionError):
    """A job ran, and failed."""


class SiteFault(NotPassed):
    """No job failed, but one got no verdict. The test is reported as an error, not as a failure."""
