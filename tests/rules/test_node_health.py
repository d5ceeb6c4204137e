from random import Random

import pytest

from executors.core.verdicts.node_health import (
    DOWN_WITHIN,
    FIRST_QUARANTINE,
    NEXT_FAILURE,
    PATIENCE,
    Failure,
    NodeHealth,
)


class Site:
    """One thing happens after another, ten seconds apart. Every job was submitted at time 0."""

    def __init__(self):
        self.health = NodeHealth()
        self.now = 0

    def fail(self, nodes, *jobs, lasting=1, may_be_the_nodes=True):
        """Gives the jobs that are charged to a node as a result."""
        charged = []
        for job in jobs:
            self.now += 10
            self.last = Failure(job, 0, tuple(nodes.split()), 0, self.now - lasting, self.now, self.now)
            self.health.failed(self.last, may_be_the_nodes)
            charged += self.health.suspect(self.now)
        return [failure.job for failure in charged]

    def succeed(self, *nodes):
        self.now += 10
        for node in nodes:
            self.health.passed((node,), self.now, self.now)
        return [failure.job for failure in self.health.suspect(self.now)]

    @property
    def held(self):
        return self.health.quarantined(self.now)


@pytest.fixture
def site():
    return Site()


@pytest.fixture
def suspect(site):
    site.succeed("n2", "n3")
    site.fail("n1", 1, 2, 3)
    return site


def test_the_third_job_brings_the_earlier_two_with_it(site):
    site.succeed("n2")
    assert (site.fail("n1", 1, 2), site.held) == ([], ())
    assert (site.fail("n1", 3), site.held) == ([1, 2, 3], ("n1",))
    assert site.fail("n1", 4) == [4]


def test_blame_waits_for_a_pass_elsewhere(site):
    assert site.fail("n1", 1, 2, 3, 4) == []
    assert site.succeed("n2") == [1, 2, 3, 4]


def test_a_pass_from_before_the_jobs_were_submitted_says_nothing_of_them(site):
    site.health.passed(("n2",), -5, -5)
    assert site.fail("n1", 1, 2, 3) == []


@pytest.mark.parametrize(
    ("nodes", "jobs", "how"),
    [
        ("n1", (1, 1, 2), {}),
        ("n1", (1, 2, 3), {"lasting": 6}),
        ("n1", (1, 2, 3), {"may_be_the_nodes": False}),
        ("n1 n4", (1, 2, 3), {}),
        ("", (1, 2, 3), {}),
    ],
    ids=["two jobs", "slow", "a time limit", "wide", "no node"],
)
def test_failures_that_blame_no_node(site, nodes, jobs, how):
    site.succeed("n2", "n3")
    assert (site.fail(nodes, *jobs, **how), site.held) == ([], ())


def test_a_pass_on_the_node_breaks_the_row(site):
    site.fail("n1", 1, 2)
    site.succeed("n1", "n2")
    assert site.fail("n1", 3, 4) == []


def test_never_most_of_the_nodes(site):
    site.fail("n1", 1, 2, 3)
    site.fail("n2", 4, 5, 6)
    assert site.succeed("n3") == []
    assert site.succeed("n4") == [1, 2, 3, 4, 5, 6]


def test_the_hold_ends_and_is_longer_the_next_time(suspect):
    suspect.now += FIRST_QUARANTINE
    assert suspect.held == ()
    assert suspect.fail("n1", 4) == [4]
    assert suspect.health.quarantined(suspect.now + 2 * FIRST_QUARANTINE - 1) == ("n1",)
    assert suspect.health.quarantined(suspect.now + 2 * FIRST_QUARANTINE) == ()


def test_a_pass_clears_a_suspect(suspect):
    suspect.succeed("n1")
    assert (suspect.held, suspect.fail("n1", 4, 5)) == ((), [])


def test_a_pass_from_before_it_broke_does_not(suspect):
    suspect.health.passed(("n1",), 5, suspect.now)
    assert suspect.held == ("n1",)


def test_jobs_that_fail_elsewhere_too_take_their_blame_back(suspect):
    assert (suspect.fail("n2", 1, 2, 3), suspect.held) == ([], ())


def test_one_broken_job_does_not_clear_a_node_that_three_others_blame(suspect):
    suspect.fail("n1", 4)
    assert (suspect.fail("n2", 4), suspect.held) == ([], ("n1",))


@pytest.mark.parametrize("seed", range(10))
def test_a_broken_commit_blames_no_node_and_a_broken_node_only_itself(seed):
    chance, broken_commit, broken_node = Random(seed), Site(), Site()
    failed, charged = [], []
    for job, node in enumerate(chance.sample(["n1", "n2", "n3", "n4"] * 6, 24)):
        assert broken_commit.fail(node, job) == []
        failed += [job] * (node == "n1")
        charged += broken_node.fail(node, job) if node == "n1" else broken_node.succeed(node)
    assert (broken_commit.held, broken_node.held, charged) == ((), ("n1",), failed)


def test_a_quick_failure_stays_open_only_while_others_may_tell(site):
    site.fail("n1", 1)
    first, undecided = site.last, site.health.undecided
    assert undecided(first, 2, 0, site.now)
    assert not undecided(first, 1, 9, site.now)
    assert not undecided(first, 9, 9, site.now + NEXT_FAILURE)
    site.fail("n1", 2, 3)
    assert undecided(first, 0, 1, site.now + NEXT_FAILURE)
    assert not undecided(first, 0, 1, site.now + PATIENCE)
    assert not undecided(first, 9, 0, site.now)
    site.succeed("n1")
    assert not undecided(first, 9, 9, site.now)


def test_a_node_found_down_takes_its_failures_once(site):
    site.fail("n1 n2", 1, lasting=8)
    assert site.health.watched(site.now) == {"n1", "n2"}
    for node, at in (("n3", site.now), ("n1", 0), ("n1", site.now + DOWN_WITHIN + 1)):
        assert site.health.went_down(node, at) == []
    assert site.health.went_down("n2", site.now + 300) == [site.last]
    assert site.health.went_down("n1", site.now + 300) == []


def test_a_node_that_worked_afterwards_did_not_go_down_under_it(site):
    site.fail("n1", 1)
    site.health.alive(("n1",), site.now + 60)
    assert (site.health.watched(site.now + 61), site.health.went_down("n1", site.now + 70)) == (set(), [])


def test_the_watch_ends(site):
    site.fail("n1", 1)
    assert site.health.watched(site.now + DOWN_WITHIN + 1) == set()


def test_only_failures_that_are_alike_count_together():
    health = NodeHealth()
    health.passed(("n2",), 1, 1)
    found = []
    for job, code in enumerate([1, 3, 139, 1, 3, 1, 2, 1]):
        health.failed(Failure(job, 0, ("n1",), 0, 1, 2, 2, (code,)), True)
        found.append([failure.job for failure in health.suspect(3)])
    assert found == [[], [], [], [], [], [0, 3, 5], [], [7]]
