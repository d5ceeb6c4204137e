"""Turns events into lines of JSON, and back. FORMAT changes only with a way to read every earlier one.

Each line is an object whose `event` names its kind. Two kinds are not events:

    {"event":"shared","number":7,"value":...}   defines a value that later lines give as {"@":7}
    {"event":"format","format":2}               a new writer begins here, and numbers its values afresh

A reader ignores fields that it does not know, and lines of unknown kinds that have `"optional":true`.
"""

import json
import re
from collections.abc import Callable
from functools import cache
from typing import Any, get_args

from executors.journal.forms import PLAIN, TEXT, Reading, Writing, fields_of, form_for, read_fields
from executors.model import events as ev
from executors.model.jobs import JobSpec, Plan
from executors.model.sharing import Pool

FORMAT = 2

NAMES: dict[type, str] = {
    kind: re.sub(r"\B([A-Z])", r"_\1", kind.__name__).lower() for kind in get_args(ev.Event)
}
_KINDS: dict[str, Any] = {name: kind for kind, name in NAMES.items()}
_REQUIRED = object()
# The output is ASCII, so that it can hold the escapes in file names that are not UTF-8.
_dumps = json.JSONEncoder(separators=(",", ":"), check_circular=False, default=dict).encode

FORMAT_LINE = _dumps({"event": "format", "format": FORMAT}) + "\n"


class TooNew(Exception):
    """A line is sound, but only a newer runjobs knows what it means."""


@cache
def _writers(kind: Any) -> list[tuple[str, Any, Callable[[Any, Writing], Any] | None]]:
    """Lists each field's name, default and converter. An event's own sentences stay on its line."""
    return [
        (name, kind._field_defaults.get(name, _REQUIRED), None if form in (PLAIN, TEXT) else form.write)
        for name, form in fields_of(kind).items()
    ]


def encode(event: ev.Event, to: Writing | None = None) -> str:
    """Returns the event's line, less the fields that are at their defaults. Without `to`, it stands alone."""
    kind: Any = type(event)
    fields: dict[str, Any] = {"event": NAMES[kind]}
    if kind is ev.RunStarted:  # The first line states the format, so no shared value may come before it.
        fields["format"], to = FORMAT, None
    for (name, default, write), value in zip(_writers(kind), event, strict=True):
        if value != default:
            fields[name] = write(value, to or Writing()) if write and value else value
    return _dumps(fields) + "\n"


class Encoder:
    """Gives `emit` the lines of one writer. Each shared value is written once, before its first use."""

    def __init__(self, emit: Callable[[str], None]) -> None:
        self._emit = emit
        self._shared = Writing(self._define)

    def add(self, event: ev.Event) -> None:
        self._emit(encode(event, self._shared))

    def _define(self, number: int, value: Any) -> None:
        self._emit(_dumps({"event": "shared", "number": number, "value": value}) + "\n")


class Decoder:
    """Takes a journal's lines in order."""

    def __init__(self) -> None:
        self._format, self._source = FORMAT, Reading()

    def take(self, fields: dict[str, Any], line: bytes = b"") -> ev.Event | None:
        """Returns the line's event, if it is one. Raises TooNew, or a built-in error if it is damaged."""
        name = fields.pop("event")
        if name in ("run_started", "format"):
            self._format, self._source = fields.pop("format"), Reading()
            if self._format > FORMAT:
                raise TooNew(
                    f"this run is in format {self._format}, and this runjobs reads up to format {FORMAT}"
                )
        if self._format == 1 and name == "jobs_added":
            return ev.JobsAdded(fields["at"], _jobs_of_format_1(fields, self._source))
        if kind := _KINDS.get(name):
            event: ev.Event = read_fields(kind, fields, self._source)
            return event
        if name == "shared":
            self._source.lines[fields["number"]] = line
        elif name != "format" and not fields.get("optional"):
            raise TooNew(f"this runjobs does not know the event {str(name)[:60]!r}")
        return None


def _jobs_of_format_1(fields: dict[str, Any], source: Reading) -> list[JobSpec]:
    """In format 1, each job is a row that points into the line's own `plans` and `lists`."""
    pool, plan_form, cell_form = Pool(), form_for(Plan), fields_of(JobSpec)["variables"]
    plans = [tuple(pool.share(plan_form.read(plan, source)) for plan in each) for each in fields["plans"]]
    lists = [tuple(each) for each in fields["lists"]]
    return [
        JobSpec(
            name=name,
            run=source.once(run),
            plans=plans[plan],
            variables=cell_form.read(cell, source),
            needs=lists[needs],
            after=lists[after],
            tags=lists[tags],
            allow_failure=allow,
        )
        for name, run, plan, cell, needs, after, tags, allow in fields["jobs"]
    ]
