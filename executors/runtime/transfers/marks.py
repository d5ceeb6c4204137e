"""Names remote files whose times tell, by the host's own clock, whether a file is older than some event."""

from executors.jobscript.paths import RunPaths
from executors.model.attempts import AttemptSpec


def began(paths: RunPaths) -> str:
    """A rerun keeps the first run's."""
    return f"{paths.base}/.runjobs/began"


def uploaded(paths: RunPaths) -> str:
    """It holds the list of what was sent."""
    return f"{paths.base}/.runjobs/uploads.json"


def submitted(paths: RunPaths, task: AttemptSpec) -> str:
    """Only an attempt with `download` has one."""
    return f"{paths.folder}/{task.records}.submitted"
