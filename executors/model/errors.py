"""Errors, sorted by who can act on them."""

from collections.abc import Iterable


class RunjobsError(Exception):
    """Base of every error that runjobs raises on purpose. Its text is written for people."""


class ConfigError(RunjobsError, ValueError):
    """Bad input. Nothing was submitted. Each problem reads `file:line: cause`."""

    def __init__(self, problems: str | Iterable[str]) -> None:
        self.problems = (problems,) if isinstance(problems, str) else tuple(problems)
        super().__init__("\n".join(self.problems))


class StorageError(RunjobsError):
    """The run's folder cannot be read or written."""


class RunBusy(StorageError):
    """Another process is writing this run's journal."""

    holder = ""  # its host and process id, if they are known
    is_detached = False


class Unreachable(RunjobsError):
    """A host, a scheduler or its files could not be asked. This says nothing about any job.

    `sent` is true if the request may have taken effect all the same. `permanent` is true if
    asking again cannot help, or does harm: a refused login, a changed host key, a full disk.
    """

    def __init__(self, message: str, *, sent: bool = False, permanent: bool = False) -> None:
        super().__init__(message)
        self.sent = sent
        self.permanent = permanent
