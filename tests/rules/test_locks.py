"""No job starts beside one that it must keep apart from, even while that one is out of reach."""

from itertools import permutations

import pytest

from executors.core.jobs.locks import Locks
from executors.core.jobs.ready import Ready
from executors.core.jobs.suites import Suites
from executors.journal.replay import JobState
from tests.rules.driven import job


def ready(number, locks=(), serial=False):
    return Ready(JobState(number, job(str(number), locks=locks)._replace(suite="s", serial=serial)), 0, 0)


@pytest.mark.parametrize("names", list(permutations("abc")))
def test_a_lock_that_comes_free_does_not_give_away_one_that_is_stuck(names):
    shut_out = []
    locks, all_three, only_b = Locks(shut_out.append), ready(3, names), ready(4, ("b",))
    assert all(locks.acquire(ready(number, (name,))) for number, name in enumerate("abc"))
    assert not (locks.acquire(all_three) or locks.acquire(only_b))
    locks.leave_held(0)
    assert [each for number in range(3) for each in locks.release(number)] == [only_b]
    assert shut_out == [all_three]


@pytest.mark.parametrize("unseen_is_serial", [False, True])
def test_a_serial_test_never_runs_beside_one_that_is_out_of_reach(unseen_is_serial):
    shut_out = []
    suites, unseen = Suites(shut_out.append), ready(0, serial=unseen_is_serial)
    early, late = (ready(number, serial=not unseen_is_serial) for number in (1, 2))
    assert suites.admit(unseen) and not suites.admit(early)
    suites.leave_admitted(unseen.job)
    assert suites.release(unseen.job) == [] and not suites.admit(late)
    assert shut_out == [early, late]
    assert suites.admit(ready(3)) is not unseen_is_serial
