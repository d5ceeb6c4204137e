import json
from collections.abc import Mapping, Sequence
from types import UnionType
from typing import get_args, get_origin, get_type_hints

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from executors.journal import codec
from executors.model import events as ev
from executors.model.jobs import JobSpec, Plan
from executors.model.states import Reason
from tests.journal.sample import LINES

# File names that are not UTF-8 reach us with surrogates.
TEXT = st.sampled_from(["a", 'é\n"\\\0', "\u2028😀", "\udcff", "null"])
PLAIN = {
    str: TEXT | st.just(""),
    float: st.floats(allow_nan=False),
    int: st.integers(-1, 300),
    str | None: TEXT | st.none(),
    int | None: st.integers(1, 300) | st.none(),
}


def values(kind):
    """Any value of this type, with every field drawn, so that a new field is covered too."""
    origin, parts = get_origin(kind), get_args(kind)
    if kind in PLAIN:
        return PLAIN[kind]
    if origin is UnionType:
        return st.one_of(*map(values, parts))
    if origin is Mapping:
        return st.dictionaries(TEXT, TEXT, max_size=2)
    if origin is Sequence or ... in parts:
        return st.lists(values(parts[0]), max_size=2).map(tuple)
    if origin is tuple:
        return st.tuples(*map(values, parts))
    if hasattr(kind, "_fields"):
        return st.builds(kind, *map(values, get_type_hints(kind).values()))
    return st.from_type(kind)


def again(event):
    line = codec.encode(event)
    assert line.isascii() and line.index("\n") == len(line) - 1
    return codec.decode(json.loads(line))


@pytest.mark.parametrize("kind", get_args(ev.Event))
@settings(derandomize=True, database=None, deadline=None, max_examples=10, suppress_health_check=HealthCheck)
@given(data=st.data())
def test_every_event_comes_back(kind, data):
    event = data.draw(values(kind))
    back = again(event)
    assert type(back) is kind
    assert tuple(tuple(part) if isinstance(part, list) else part for part in back) == event
    assert type(getattr(back, "reason", None)) in (Reason, type(None))


def test_a_return_code_of_0_is_not_a_missing_one():
    assert again(ev.Judged(1, 0, None, "", 0, None, 0)).returncode == 0


def test_what_jobs_share_is_written_once_and_shared_again():
    plans, needs = (Plan("elsewhere"),), ("build",)
    event = ev.JobsAdded(1, [JobSpec(name, "", plans, needs=needs) for name in "ab"])
    assert codec.encode(event).count("elsewhere") == 1
    a, b = again(event).jobs
    assert a.plans is b.plans and a.needs is b.needs


def test_the_stored_format():
    assert json.loads(LINES[0]).items() >= {"event": "run_started", "format": 1}.items()
    assert LINES[2:5] == [
        b'{"event":"submitting","at":3,"token":"rj-0","executor":"debug","jobs":[0,1],"plans":[0,0]}\n',
        b'{"event":"queued","at":4,"jobs":[0,1],"ids":["7_0","7_1"]}\n',
        b'{"event":"started","at":5,"job":0,"started":4.5,"nodes":["n1"]}\n',
    ]
