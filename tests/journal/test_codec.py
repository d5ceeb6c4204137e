import json
from collections.abc import Mapping, Sequence
from types import UnionType
from typing import get_args, get_origin, get_type_hints

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from executors.journal import codec
from executors.model import events as ev
from executors.model.jobs import JobSpec, Plan, Request
from executors.model.states import Reason
from tests.journal.sample import LINES

# File names that are not UTF-8 reach us with surrogates.
TEXT = st.sampled_from(["a", 'é\n"\\\0', "\u2028😀", "\udcff", "null", "long" * 30])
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


def stored(*events):
    lines = []
    encoder, decoder = codec.Encoder(lines.append), codec.Decoder()
    for event in events:
        encoder.add(event)
    assert all(line.isascii() and line.index("\n") == len(line) - 1 for line in lines)
    back = (decoder.take(json.loads(line), line.encode()) for line in lines)
    return lines, [event for event in back if event]


def again(event):
    [back] = stored(event)[1]
    assert back == codec.Decoder().take(json.loads(codec.encode(event)))
    return back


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


def test_equal_values_are_written_once_and_shared_again_across_events():
    def job(number):
        """Nothing in it is the same object as in another."""
        env = (*((f"DEFAULT_{n}", "value") for n in range(1000)), ("OWN", str(number)))
        request = Request(exclude_nodes=(f"n{number}",), options=("--" + "option", *"abcdefgh"))
        plan = Plan(request=request, env=env, setup=(" ".join(["module"] * 50),))
        return JobSpec(str(number), " ".join(["make"] * 50), (plan,), needs=tuple(map(str, range(100))))

    events = [ev.JobsAdded(1, (job(number),)) for number in range(50)]
    lines, back = stored(*events)
    assert back == events
    text = "".join(lines)
    assert [text.count(part) for part in ('"make', '"module', '"DEFAULT_7"', "--option", '"99"')] == [1] * 5
    # The names of the fields are in every event, whatever its values are.
    bare = (JobSpec(str(n), "", (Plan(request=Request(exclude_nodes=(f"n{n}",))),)) for n in range(50))
    names, _ = stored(*(ev.JobsAdded(1, (each,)) for each in bare))
    assert len(text) - len("".join(names)) < 90_000
    a, b = back[0].jobs[0], back[-1].jobs[0]
    assert a.run is b.run and a.needs is b.needs and a.plans[0].env[7] is b.plans[0].env[7]


def test_no_line_grows_with_the_number_of_jobs():
    names = tuple(f"job{number}" for number in range(20_500))
    jobs = tuple(JobSpec(name, "true", needs=names if name[-1] == "0" else ()) for name in names)
    events = [ev.JobsAdded(1, jobs), ev.Queued(2, tuple(range(len(names))), names)]
    lines, back = stored(*events)
    assert back[1] == events[1]
    assert [(job.name, len(job.needs)) for job in back[0].jobs] == [(j.name, len(j.needs)) for j in jobs]
    assert back[0].jobs[-10].needs == names
    assert max(map(len, lines)) < 30_000


def test_the_stored_format():
    assert json.loads(LINES[0]).items() >= {"event": "run_started", "format": 2}.items()
    assert LINES[2:5] == [
        b'{"event":"submitting","at":3,"token":"rj-0","executor":"debug","jobs":[0,1],"plans":[0,0]}\n',
        b'{"event":"queued","at":4,"jobs":[0,1],"ids":["7_0","7_1"]}\n',
        b'{"event":"started","at":5,"job":0,"started":4.5,"nodes":["n1"]}\n',
    ]
