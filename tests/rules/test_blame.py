"""A node is blamed only on proof: its failures are alike, and those jobs then pass elsewhere."""

import pytest

from executors.model.states import Reason, State
from executors.model.submissions import Phase
from tests.rules.driven import ABILITIES, Driven, job

CANNOT_EXCLUDE = ABILITIES._replace(understands=ABILITIES.understands - {"exclude_nodes"})


def three_fail(codes=(1, 1, 1), abilities=ABILITIES, **keys):
    driven = Driven(*(job(name, **keys) for name in "abcd"), abilities=abilities)
    driven.wait(1)
    for name, code in zip("abc", codes, strict=True):
        driven.runs(name, "n1", code=code)
    driven.runs("d", "n2")
    driven.wait(20)
    return driven


def again(driven, *tries, resume=False):
    """Each is a node and an exit code, for a, b and c in turn."""
    for name, (node, code) in zip("abc", tries, strict=False):
        driven.runs(name, node, code=code)
        driven.wait(20)
        if resume:
            driven.resume()
    driven.wait(70)


def outcome(driven):
    """The first letters of the states of a, b and c, and the nodes that later runs are to keep off."""
    return "".join(each.state[0] for each in driven.run.jobs[:3]), [q.node for q in driven.core.quarantines()]


@pytest.mark.parametrize("resume", [False, True])
@pytest.mark.parametrize(
    ("tries", "expected"),
    [
        ([("n2", 0), ("n3", 0), ("n2", 0)], ("ppp", ["n1"])),
        ([("n2", 0), ("n2", 1), ("n3", 1)], ("fff", [])),
        ([("n1", 1), ("n1", 1), ("n1", 1)], ("fff", [])),
        ([("n1", 0), ("n1", 0), ("n1", 0)], ("fff", [])),
        ([("n2", 0), ("n2", 0), ("n1", 0)], ("fff", [])),
    ],
    ids=["proof", "one is flaky", "pinned", "pinned and flaky", "one passes on the node"],
)
def test_what_the_second_tries_show(tries, expected, resume):
    driven = three_fail()
    again(driven, *tries, resume=resume)
    assert outcome(driven) == expected
    first = Reason.NODE_FAIL if expected[1] else Reason.EXIT_CODE
    assert [driven.reasons(name)[:-1] for name in "abc"] == [[first]] * 3


@pytest.mark.parametrize("how", [{"codes": (1, 2, 1)}, {"infra_retries": 0}], ids=str)
def test_with_no_way_to_a_proof_the_jobs_have_failed_at_once(how):
    driven = three_fail(**how)
    assert outcome(driven) == ("fff", [])
    assert [len(each.attempts) for each in driven.run.jobs] == [1] * 4


def test_a_failure_stands_if_the_second_try_never_runs():
    driven = three_fail()
    for name in "abc":
        driven.set(driven.run.by_name[name].last.scheduler_id, Phase.ENDED, cause=Reason.EXTERNAL)
    driven.wait(300)
    assert outcome(driven) == ("fff", [])


def test_a_try_that_proves_nothing_is_one_of_the_jobs_own_retries():
    driven = three_fail(retries=1)
    again(driven, ("n2", 0), ("n2", 1), ("n3", 1))
    assert outcome(driven) == ("pff", [])


@pytest.mark.parametrize(("last", "expected"), [(("n2", 0), ("ppp", ["n1"])), (("n1", 1), ("fff", []))])
def test_where_no_node_can_be_excluded_the_tries_go_on_until_one_lands_elsewhere(last, expected):
    driven = three_fail(abilities=CANNOT_EXCLUDE, infra_retries=2)
    again(driven, *[("n1", 1)] * 3)
    assert not any(each.state is State.FAILED for each in driven.run.jobs)
    again(driven, *[last] * 3)
    assert outcome(driven) == expected
