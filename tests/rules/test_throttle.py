import math
from itertools import pairwise
from random import Random

import pytest

from executors.core.queue.timing import (
    BURST,
    FREE_GAP,
    LEAST_GAP,
    REFILL,
    Backoff,
    PollTimer,
    next_query,
    scan_interval,
)


def queries(count, interval=30, eager=True, urgent=False, limited=True):
    """When they are made, if there is always, or never, a wish for one."""
    pacer, times = PollTimer(interval, Random(1), limited), [0.0]
    pacer.begin(0)
    for _ in range(count):
        if eager:
            pacer.want(times[-1])
        times.append(pacer.due(urgent))
        pacer.asking(times[-1])
    return times[1:]


def gaps(times):
    return [second - first for first, second in pairwise(times)]


def test_nothing_is_due_with_nothing_to_watch():
    assert PollTimer(30, Random(1), True).due(urgent=True) == math.inf


def test_the_steady_interval_is_jittered():
    steady = gaps(queries(50, eager=False))
    assert 27 <= min(steady) < 29 < 31 < max(steady) <= 33


def test_wishes_get_a_burst_and_then_a_slow_rate():
    eager = gaps(queries(20))
    assert eager[: BURST - 1] == pytest.approx([LEAST_GAP] * (BURST - 1))
    assert eager[BURST:] == pytest.approx([REFILL] * (19 - BURST))


def test_the_limit_gives_way_to_a_stop_a_short_interval_and_this_machine():
    assert gaps(queries(20, urgent=True)) == pytest.approx([LEAST_GAP] * 19)
    assert max(gaps(queries(20, interval=0.1))) <= 0.11
    assert gaps(queries(20, limited=False)) == pytest.approx([FREE_GAP] * 19)


def test_the_earliest_wish_counts():
    pacer = PollTimer(30, Random(1), True)
    pacer.begin(0)
    for at in (10, 5, 20):
        pacer.want(at)
    assert pacer.due(False) == 5


def test_backoff_doubles_up_to_its_ceiling_and_starts_again():
    backoff = Backoff(1, 10, Random(1))
    waits = [backoff.next() for _ in range(6)]
    assert waits == pytest.approx([1, 2, 4, 8, 10, 10], rel=0.2) and waits[4] != waits[5]
    backoff.reset()
    assert backoff.next() == pytest.approx(1, rel=0.2)
    assert Backoff(5, 1, Random(1)).next() == pytest.approx(1, rel=0.2)


def test_what_is_expected_soon_is_asked_for_twice_as_late_each_time():
    assert [next_query(100, asked, 1) for asked in (None, 90, 101, 102, 104)] == [101, 101, 102, 104, 108]


def test_records_are_scanned_less_often_when_all_is_quiet():
    assert [scan_interval(quiet, True, 0, remote=False) for quiet in (0, 3, 1000)] == [0.05, 0.3, 0.5]
    assert scan_interval(0, True, 0, remote=True) == 0.2
    assert [scan_interval(1000, True, jobs, remote=False) for jobs in (100, 10**6)] == [0.6, 0.75]


def test_records_are_scanned_once_a_second_while_jobs_only_wait():
    assert [scan_interval(quiet, False, 1, remote=False) for quiet in (None, 3, 1000)] == [1, 1, 1]
