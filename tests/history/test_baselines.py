"""A baseline does not creep, and only the default branch moves it."""

import pytest

from executors.core.verdicts.metrics import check
from executors.history import store
from executors.history.checkout import Checkout
from executors.model.jobs import Metric
from executors.model.past import Baseline
from tests.history.nights import GFLOPS as DROP
from tests.history.nights import begin, play


class Bench:
    """Runs of one job, each held to its baseline as the core does it."""

    def __init__(self, history):
        self.history, self.night = history, 0

    def wrong(self, figure, metric=DROP, **checkout):
        self.night += 1
        build, recall = begin(self.history, self.night, "a", metrics=(metric,), **checkout)
        expected = recall.expected([build.run.jobs[0].spec]).get("a")
        wrong = check([metric], [str(figure)], (expected and expected.baselines) or {})[1]
        play(self.history, self.night, a=-figure if wrong else figure, **checkout)
        return wrong

    def passes(self, *figures, **keys):
        return [not self.wrong(figure, **keys) for figure in figures]


@pytest.fixture
def bench(history):
    return Bench(history)


@pytest.mark.parametrize("removing", [False, True])
def test_small_steps_add_up_even_when_the_first_runs_are_gone(bench, history, removing):
    assert all(bench.passes(100, 100, 100))
    for figure in range(99, 89, -1):
        assert all(bench.passes(figure, figure))
        for path in sorted(history.glob("*/*/*"))[:-3] if removing else ():
            path.unlink()
    assert bench.wrong(89) == "gflops is 89, 11.0% below its first level of 100, and `drop` allows 10%"


def test_it_outlasts_any_number_of_runs_without_the_job(bench, history, monkeypatch):
    monkeypatch.setattr(store, "_MOST_RESULTS", 1)
    assert all(bench.passes(100, 100, 100))
    for bench.night in range(4, 20):
        play(history, bench.night, other="p")
    assert bench.passes(80, 100) == [False, True]


def test_a_branch_is_held_to_it_where_every_checkout_has_changes(bench):
    assert all(bench.passes(100, 100, 100, changes="patched"))
    assert bench.passes(80, branch="topic", changes="patched") == [False]


def test_a_gain_is_kept_too(bench):
    assert all(bench.passes(*[100] * 3, *[150] * 10))
    assert "below its baseline of 150" in bench.wrong(120)


def test_rise_holds_against_both_levels():
    levels = {"x": Baseline(108, 100, accepted=True)}
    assert check([Metric("x", "", rise=10)], ["110"], levels)[1] == ""
    assert "11.0% above its accepted level of 100" in check([Metric("x", "", rise=10)], ["111"], levels)[1]


def test_an_accepted_level_replaces_the_first_for_good(bench, command, monkeypatch):
    monkeypatch.setattr(store, "_MOST_RESULTS", 1)
    assert bench.passes(100, 100, 100, 50) == [True, True, True, False]
    command("a", "--accept")
    assert all(bench.passes(*[48] * 6, *[46] * 11))
    assert "below its accepted level of 50" in bench.wrong(44)


@pytest.mark.parametrize("elsewhere", [{"branch": "topic"}, {"changes": "abc"}])
def test_other_branches_and_uncommitted_changes_are_held_to_it_and_never_move_it(
    bench, monkeypatch, elsewhere
):
    monkeypatch.setattr(store, "_MOST_RESULTS", 1)  # nor do their runs put it out of reach
    assert all(bench.passes(100, 100, 100))
    assert all(bench.passes(*[200] * 12, 95, **elsewhere))
    assert bench.passes(80, **elsewhere) + bench.passes(100, 80) == [False, True, False]


@pytest.mark.parametrize(
    "elsewhere", [{"branch": "topic"}, {"changes": "abc"}, {"branch": "b", "changes": "c"}]
)
def test_where_the_default_branch_has_none_their_own_counts_and_stays_theirs(bench, elsewhere):
    assert bench.passes(200, 200, 200, 200, 150, **elsewhere) == [True] * 4 + [False]
    assert all(bench.passes(100, 100, 100, 100)) == ("branch" in elsewhere)


def test_a_level_accepted_on_a_branch_holds_there_alone(bench, command, monkeypatch):
    assert bench.passes(100, 100, 100) + bench.passes(50, branch="topic") == [True, True, True, False]
    monkeypatch.setattr("executors.cli.commands.history.checked_out", lambda folder: Checkout("", "topic"))
    assert "on the branch topic only" in command("a", "--accept").out
    assert bench.passes(50, 40, branch="topic") == [True, False]
    assert bench.passes(50) + bench.passes(50, branch="other") == [False, False]
