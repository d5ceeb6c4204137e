"""Applies the `overrides` that match a test's name. Of several, the later ones win."""

from collections.abc import Sequence
from typing import Any

from executors.model.jobs import JobSpec, Override, Plan, Request

_ADDING = ("env", "setup", "options", "locks")
# These fields follow from the key that they go with.
_WITH_KEY = {"memory": ("memory", "more_memory")}


def keys_of(overrides: Sequence[Override]) -> set[str]:
    return {key for each in overrides for key in each.keys}


def overridden(plan: Plan, overrides: Sequence[Override]) -> Plan:
    """An allocation that names no `time` becomes as long as the job's."""
    if not overrides:
        return plan
    fields = _flat(plan)
    for each in overrides:
        given = _flat(each.plan)
        for name in (name for key in each.keys if key in given for name in _WITH_KEY.get(key, (key,))):
            fields[name] = fields[name] + given[name] if name in _ADDING else given[name]
        fields["job_env"] += tuple(name for name, _ in each.plan.env)
    fields["env"], fields["locks"] = tuple(dict(fields["env"]).items()), tuple(dict.fromkeys(fields["locks"]))
    if (spec := fields["allocation"]) and not (spec.time_named or spec.current):
        fields["allocation"] = spec._replace(time=max(spec.time, fields["time"] or 0))
    fields["request"] = Request._make(fields.pop(name) for name in Request._fields)
    return Plan(**fields)


def labelled(job: JobSpec, overrides: Sequence[Override]) -> JobSpec:
    """Applies the keys that belong to a job itself, and not to its plans."""
    for each in overrides:
        allowed = each.allow_failure if "allow_failure" in each.keys else job.allow_failure
        job = job._replace(tags=tuple(dict.fromkeys(job.tags + each.tags)), allow_failure=allowed)
    return job


def _flat(plan: Plan) -> dict[str, Any]:
    return plan._asdict() | plan.request._asdict()
