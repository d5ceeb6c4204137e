"""Shell text for jobs on several hosts. That of `executors.testing` asks for a missing name, and appends."""

from executors.testing.project import eventually

COUNT = 'uname -n >"$(mktemp "$SHARED/ran.$RUNJOBS_JOB.XXXXXX")"'
HOLD = f'{COUNT}; until ls "$SHARED" | grep -qx go; do sleep 0.2; done'
FIRST_TIME_HOLDS = f'[ "$RUNJOBS_ATTEMPT" = 2 ] || {{ {HOLD}; }}'


def ran(project):
    """A job's name for each time that it ran COUNT or HOLD, sorted."""
    return sorted(path.name.split(".")[1] for path in project.shared.glob("ran.*"))


def await_runs(project, count):
    eventually(lambda: len(ran(project)) >= count, f"{count} jobs have started")
