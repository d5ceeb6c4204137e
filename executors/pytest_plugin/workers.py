"""Under pytest-xdist each worker has a run of its own, so jobs that depend on each other need one worker."""

from collections.abc import Collection

import pytest

from executors.pytest_plugin.markers import job_name

_GROUP = "xdist_group"


def keep_together(config: pytest.Config, linked: Collection[pytest.Item]) -> None:
    if getattr(config.option, "loadgroup", False):
        for item in linked:
            item.add_marker(pytest.mark.xdist_group("runjobs"), append=False)


def obstacle(config: pytest.Config, linked: Collection[pytest.Item]) -> str | None:
    """Why these tests may not all go to one worker."""
    if len(linked) < 2 or config.workerinput["workercount"] < 2:  # type: ignore[attr-defined]
        return None
    if not getattr(config.option, "loadgroup", False):
        remedy = "add `--dist loadgroup`, or leave out `-n`"
    elif len({repr(list(item.iter_markers(_GROUP))) for item in linked}) > 1:
        remedy = f"give them all the same `{_GROUP}`, or none"
    else:
        return None
    return (
        f"{job_name(next(iter(linked)))} and other marked tests are tied by `needs`, `after` or `locks`, "
        f"which hold only within one worker of pytest-xdist; {remedy}"
    )
