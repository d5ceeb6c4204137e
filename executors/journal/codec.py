"""Events to lines of JSON, and back. FORMAT changes only with a migration for every earlier one."""

import json
import re
from collections.abc import Sequence
from typing import Any, get_args

from executors.model import events as ev
from executors.model.jobs import ExecutorSpec, Expect, JobSpec, Pack, Plan, Request, RunSpec, Ssh
from executors.model.states import Reason

FORMAT = 1

_NAMES: dict[type, str] = {
    kind: re.sub(r"\B([A-Z])", r"_\1", kind.__name__).lower() for kind in get_args(ev.Event)
}
_KINDS = {name: kind for kind, name in _NAMES.items()}
_NESTED: dict[str, Any] = {"request": Request, "expect": Expect, "pack": Pack, "ssh": Ssh}
_dumps = json.JSONEncoder(separators=(",", ":"), check_circular=False, default=dict).encode


def encode(event: ev.Event) -> str:
    """One line, in ASCII. Fields at their defaults are left out."""
    kind = type(event)
    fields: dict[str, Any] = {"event": _NAMES[kind]}
    if isinstance(event, ev.RunStarted):
        executors = [_plain(spec) for spec in event.spec.executors]
        fields |= {"format": FORMAT, "at": event.at, "spec": _plain(event.spec) | {"executors": executors}}
    elif isinstance(event, ev.JobsAdded):
        fields |= {"at": event.at, **_pack_jobs(event.jobs)}
    else:
        defaults = event._field_defaults
        for name, value in zip(event._fields, event, strict=True):
            if value or name not in defaults:  # every default of an event is empty
                fields[name] = value
    return _dumps(fields) + "\n"


def decode(fields: dict[str, Any]) -> ev.Event:
    """Raises KeyError, TypeError or ValueError for what is no event."""
    kind = _KINDS[fields.pop("event")]
    if kind is ev.RunStarted:
        executors = tuple(_typed(ExecutorSpec, each) for each in fields["spec"].pop("executors"))
        return ev.RunStarted(fields["at"], _typed(RunSpec, fields["spec"] | {"executors": executors}))
    if kind is ev.JobsAdded:
        return ev.JobsAdded(fields["at"], _unpack_jobs(fields))
    if reason := fields.get("reason"):
        fields["reason"] = Reason(reason)
    event: ev.Event = kind(**fields)
    return event


def _plain(value: Any) -> dict[str, Any]:
    """Every field is written, so that a later change of a default cannot change a stored run."""
    return {
        name: _plain(part) if name in _NESTED and part else part for name, part in value._asdict().items()
    }


def _typed(kind: Any, fields: dict[str, Any]) -> Any:
    return kind(
        **{
            name: _typed(_NESTED[name], part) if name in _NESTED and part else _frozen(part)
            for name, part in fields.items()
        }
    )


def _frozen(value: Any) -> Any:
    return tuple(map(_frozen, value)) if isinstance(value, list) else value


def _pack_jobs(jobs: Sequence[JobSpec]) -> dict[str, Any]:
    """Plans and lists of names are written once, and each job is a row that points at them."""
    plans: dict[int, tuple[int, Any]] = {}
    lists: dict[int, tuple[int, Any]] = {}

    def place(table: dict[int, tuple[int, Any]], value: Any) -> int:
        return table.setdefault(id(value), (len(table), value))[0]

    rows = [
        (
            job.name,
            job.run,
            place(plans, job.plans),
            job.variables,
            place(lists, job.needs),
            place(lists, job.after),
            place(lists, job.tags),
            job.allow_failure,
        )
        for job in jobs
    ]
    return {
        "plans": [[_plain(plan) for plan in each] for _, each in plans.values()],
        "lists": [each for _, each in lists.values()],
        "jobs": rows,
    }


def _unpack_jobs(fields: dict[str, Any]) -> list[JobSpec]:
    plans = [tuple(_typed(Plan, plan) for plan in each) for each in fields["plans"]]
    lists = [tuple(each) for each in fields["lists"]]
    return [
        JobSpec(
            name,
            run,
            plans[plan],
            tuple(map(tuple, variables)),
            lists[needs],
            lists[after],
            lists[tags],
            allow,
        )
        for name, run, plan, variables, needs, after, tags, allow in fields["jobs"]
    ]
