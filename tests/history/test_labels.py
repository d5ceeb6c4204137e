"""What history says of jobs and nodes, and above all what it does not."""

from itertools import count

import pytest

from executors.history.labels import Analysis
from executors.history.store import Store
from executors.history.summary import Summary
from executors.history.trends import time_advice, trends
from executors.model import events as ev
from executors.model.states import Reason
from tests.history import nights as planted
from tests.history.nights import NIGHTLY, begin, commit_of, end, nights, play


def last_trends(history):
    runs = list(Store(str(history)).suite(NIGHTLY))[::-1]
    return trends(runs, list(runs[-1].jobs))


@pytest.mark.parametrize("seed", range(4))
def test_thirty_nights_name_each_planted_fault_and_nothing_else(history, seed):
    runs = list(nights(history, seed))
    nodes = {(planted.BAD, "fails"), (planted.SLOW, "slow")}
    assert {each[:2] for run in runs for each in run.node_findings} == nodes
    found = last_trends(history)
    assert {each[:2] for each in found.nodes} == nodes
    assert [each.name for each in found.records if each.standing.flaky] == [planted.FLAKY]

    regression = []
    for night, run in enumerate(runs[10:], 10):  # by then the bad node is known
        for job in run.jobs:
            change = run.changes.get(job.number)
            if job.name == planted.REGRESSED and night >= planted.REGRESSED_ON:
                assert job.state == "failed"
                if job.reason is Reason.METRIC:
                    regression.append(change)
            elif job.name != planted.FLAKY:
                assert job.reason is not Reason.METRIC
                assert (change and change[1:3]) == (job.reason and ("only_on_node", "fails only on n17"))
    assert [each.label for each in regression] == ["new_failure"] + ["still_failing"] * (len(regression) - 1)
    passes = [night for night, run in enumerate(runs) if run.by_name[planted.REGRESSED].state == "passed"]
    assert {each.last_passed_commit for each in regression} == {commit_of(passes[-1])}


def test_thirty_nights_of_mere_noise_name_nothing(history):
    assert not any(run.changes or run.node_findings for run in nights(history, 0, planted=False))


@pytest.mark.parametrize(
    ("story", "label"),
    [
        ("f", None),
        ("p p", None),
        ("p f", "new_failure"),
        ("p ff", "new_failure"),
        ("p f f", "still_failing"),
        ("p f f p", "fixed"),
        ("p f p p", None),
        ("p d", None),
        ("p d p d dp", None),
        ("p d f", "new_failure"),
        ("f d f", "still_failing"),
        ("f d p", "fixed"),
        ("fp", "flaky"),
        ("p fp p p f", "flaky"),
        ("p f p f", "flaky"),
        ("p f p f p", "flaky"),
        ("p f p p p p p f", "new_failure"),
        ("p f f f f p f", "new_failure"),
        ("f p p p p p f p p p p p f", "flaky"),
        ("p f p p f p p p p p p p f f f f f", "still_failing"),
        ("p1 f2 p3 f2 p4 f2", "only_on_node"),
        ("p1 f2 p3 f2 p4 f2p5", "only_on_node"),
        ("p1 f2 p3 f2 p4 f2 p1", None),
        ("p1 f2 p3 f2 p4 f2 p1 f3", "flaky"),
        ("p1 f2 p2 f2 p4 f2", "flaky"),
        ("p1 p1 p3 p1 p4 p1 f2 f2 f2 f2", "still_failing"),
    ],
)
def test_a_jobs_label(history, story, label):
    *_, run = (play(history, night, a=attempts) for night, attempts in enumerate(story.split()))
    assert [change.label for change in run.changes.values()] == [label] * bool(label)


def test_runs_of_other_jobs_and_at_other_sites_change_nothing(history):
    play(history, 0, a="p", b="f")
    for night in range(1, 40):
        play(history, night, a="p")
    assert not play(history, 40, site="far", b="p").changes
    changes = play(history, 41, a="p", b="p", new="f").changes
    assert {job: change.label for job, change in changes.items()} == {1: "fixed", 2: "new_failure"}


def test_commits_that_break_everything_blame_no_job_and_no_node(history):
    for night, how in enumerate(["p1", "f2", "p3", "f2", "p1", "p3", "f5", "p4", "f1"]):
        run = play(history, night, **dict.fromkeys("abcdef", how))
    assert not run.node_findings
    assert {change.label for change in run.changes.values()} == {"new_failure"}


def test_a_quarantined_node_is_named_until_it_has_been_mended(history):
    build, recall = begin(history, 0, *"abc")
    for job in build.run.jobs:
        build.attempt(job, Reason.EXIT_CODE, nodes=["n2"])
        build.emit(ev.Rejudged, job.number, 0, "n2 is bad")
        build.attempt(job)
        build.finish(job)
    run = end(build, recall)
    assert (run.changes, [each.node for each in run.node_findings]) == ({}, ["n2"])
    named = [bool(play(history, night, **dict.fromkeys("abc", "p2")).node_findings) for night in range(1, 5)]
    assert named == [True, True, True, False]


def slow_ones(seconds, nights=30):
    """Four jobs go round four nodes. `seconds` takes a night, a job and a node."""
    nodes, runs = [(), ("n0",), ("n1",), ("n2",), ("n3",)], []
    for night in range(nights):
        where = [(night + job) % 4 for job in range(4)]
        times = [int(1000 * seconds(night, job, node)) for job, node in enumerate(where)]
        jobs, ran_on = dict(zip("abcd", count())), [node + 1 for node in where]
        runs.append(Summary("", NIGHTLY, 0, "", jobs, "pppp", times, [0] * 4, ran_on, nodes))
    return [each.detail for each in Analysis(runs).node_findings()]


def test_slow_nodes():
    said = "Slow only on n2: {} took 2.0 times as long there as elsewhere."
    assert slow_ones(lambda night, job, node: 20 if node == 2 else 10, 8) == [said.format("4 jobs")]
    assert slow_ones(lambda night, job, node: 20 if node == 2 and night > 22 else 10) == [
        said.format("4 jobs")
    ]
    assert slow_ones(lambda night, job, node: 20 if (job, node) == (1, 2) else 10) == [said.format("b")]


@pytest.mark.parametrize(
    "seconds",
    [
        pytest.param(lambda night, job, node: 20 if night > 15 else 10, id="all got slower"),
        pytest.param(lambda night, job, node: 20 if night % 3 == 0 else 10, id="slow nights"),
        pytest.param(lambda night, job, node: 20 if node == 2 and night < 20 else 10, id="mended"),
        pytest.param(lambda night, job, node: 0.2 if node == 2 else 0.1, id="too short"),
    ],
)
def test_what_is_no_slow_node(seconds):
    assert slow_ones(seconds) == []


@pytest.mark.parametrize(
    ("limit", "seconds", "advice"),
    [
        (100, [10, 85], "its `time` of 1m40s is nearly reached: it has taken 1m25s"),
        (100, [85] + [50] * 10, ""),
        (3600, [60] * 5, "its `time` of 1h is far too long: it took at most 1m"),
        (3600, [60] * 4, ""),
        (300, [1] * 5, ""),
        (0, [60] * 5, ""),
    ],
)
def test_advice_on_time(limit, seconds, advice):
    assert time_advice(limit, [each * 1000 for each in seconds]) == advice
