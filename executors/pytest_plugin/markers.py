"""Turns the `runjobs` markers of collected tests into jobs."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import PurePath
from typing import Any
from unittest import TestCase

import pytest
from _pytest.skipping import evaluate_skip_marks, evaluate_xfail_marks

from executors.config import Job
from executors.config.jobs.draft import Draft, read_draft
from executors.config.source.problems import Problems
from executors.config.source.tree import from_python

MARKER = "runjobs"
_OURS = ("name", "check")  # the marker's keys that are not a job's


def keys_of(item: pytest.Item) -> dict[str, Any]:
    """A marker on a class or a module gives defaults. One on a `pytest.param` outranks the function's."""
    of_parameters = getattr(getattr(item, "callspec", None), "marks", ())
    marks = [*reversed(list(item.iter_markers(MARKER))), *of_parameters]
    return {key: value for mark in marks if mark.name == MARKER for key, value in mark.kwargs.items()}


def job_name(item: pytest.Item) -> str:
    callspec = getattr(item, "callspec", None)
    if (name := keys_of(item).get("name")) is None:
        # Under `--dist loadgroup`, pytest-xdist adds the group's name to the id.
        return item.nodeid.rpartition("@")[0] if _has_group_in_id(item) else item.nodeid
    return f"{name}[{callspec.id}]" if callspec else str(name)


def _has_group_in_id(item: pytest.Item) -> bool:
    return "@" in item.nodeid.rpartition(item.name)[2] and bool(item.get_closest_marker("xdist_group"))


def skipped_by_unittest(item: pytest.Item) -> bool:
    owners = [getattr(item, "obj", None)]
    if (cls := getattr(item, "cls", None)) and issubclass(cls, TestCase):
        owners.append(cls)
    return any(getattr(owner, "__unittest_skip__", False) for owner in owners)


def will_run(item: pytest.Item) -> bool:
    """A test that pytest is going to skip must not cost node time."""
    if skipped_by_unittest(item):
        return False
    try:
        expected_failure = evaluate_xfail_marks(item)
        return not evaluate_skip_marks(item) and not (expected_failure and not expected_failure.run)
    except pytest.fail.Exception:  # A condition cannot be evaluated, which pytest reports for the test.
        return False


def _named(item: pytest.Item, key: str, by_name: Mapping[str, pytest.Item]) -> list[pytest.Item]:
    value = keys_of(item).get(key, ())
    values = value if isinstance(value, list | tuple | set) else [value]
    names = (each.name if isinstance(each, Job) else str(each) for each in values)
    return [by_name[name] for name in names if name in by_name]


def _generated_name(item: pytest.Item) -> str:
    return PurePath(str(keys_of(item).get("generates") or "")).name


def linked(by_name: Mapping[str, pytest.Item]) -> set[pytest.Item]:
    """Finds the tests whose jobs have to be in one run with others."""
    found: set[pytest.Item] = set()
    writers = Counter(filter(None, map(_generated_name, by_name.values())))
    for item in by_name.values():
        if any(map(keys_of(item).get, ("needs", "after", "locks"))) or writers[_generated_name(item)] > 1:
            found.update([item], _named(item, "needs", by_name), _named(item, "after", by_name))
    return found


def why_not_on_one_worker(config: pytest.Config, linked: Sequence[pytest.Item]) -> str | None:
    """Under pytest-xdist each worker has a run of its own, so linked tests have to share a worker."""
    if len(linked) < 2 or config.workerinput["workercount"] < 2:  # type: ignore[attr-defined]
        return None
    if not getattr(config.option, "loadgroup", False):
        remedy = "add `--dist loadgroup`, or leave out `-n`"
    elif len({repr(list(item.iter_markers("xdist_group"))) for item in linked}) > 1:
        remedy = "give them all the same `xdist_group`, or none"
    else:
        return None
    return (
        f"{job_name(linked[0])} and other marked tests are tied by `needs`, `after`, `locks` or `generates`, "
        f"which hold only within one worker of pytest-xdist; {remedy}"
    )


def with_needs(chosen: Iterable[pytest.Item], by_name: Mapping[str, pytest.Item]) -> list[pytest.Item]:
    """A job runs for the tests that need it, even if its own test was not selected."""
    items = list(chosen)
    seen = set(items)
    for item in items:  # The list grows as we go.
        for other in _named(item, "needs", by_name):
            if other not in seen:
                seen.add(other)
                items.append(other)
    return items


def draft_of(item: pytest.Item, problems: Problems) -> Draft:
    """The test's parameters become a matrix of one cell, so they reach the job as a cell's values do."""
    file, line = item.location[0], (item.location[1] or 0) + 1
    keys = {key: value for key, value in keys_of(item).items() if key not in _OURS}
    here = from_python({}, file, line)
    if any(mark.args for mark in item.iter_markers(MARKER)):
        raise here.error_here("the `runjobs` marker takes a job's keys by name, as in run='./test'")
    if "matrix" in keys:
        raise here.error_here("a test is one job; in place of `matrix`, use pytest.mark.parametrize")
    parameters = getattr(getattr(item, "callspec", None), "params", {})
    plain = {
        name: value for name, value in parameters.items() if isinstance(value, str | int | float | PurePath)
    }
    for key in {"needs", "after"} & keys.keys():
        keys[key] = keys[key].name if isinstance(keys[key], Job) else keys[key]
    return read_draft(
        job_name(item), from_python(keys | ({"matrix": [plain]} if plain else {}), file, line), problems
    )
