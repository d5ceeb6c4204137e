from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from executors.core.jobs.retry import LONGEST_DELAY, Next, Try, next_try
from executors.model.jobs import Plan, Request
from executors.model.states import CANNOT_START, JOB_FAULTS, SITE_FAULTS, Reason


def walk(plans, reasons):
    """The step that follows each of these endings."""
    history, steps = [], [next_try(plans, [])]
    for reason in reasons:
        history.append(Try(steps[-1].plan, reason and Reason(reason)))
        steps.append(next_try(plans, history))
        if steps[-1] is None:
            break
    return steps[1:]


def memories(*sizes, **keys):
    return Plan(request=Request(memory=sizes[0]), more_memory=sizes[1:], **keys)


def test_the_first_attempt_is_the_first_plan_at_once():
    assert next_try([Plan("a"), Plan("b")], []) == Next(0, None, 0)


def test_by_default_only_the_sites_faults_are_retried():
    assert walk([Plan()], ["exit_code"]) == [None]
    assert [step and step.delay for step in walk([Plan()], ["node_fail"] * 9)] == [1, 3, 9, None]


@pytest.mark.parametrize("reason", [None, "watchdog", "user", "external", "fail_fast", "deadline"])
def test_endings_that_are_final(reason):
    assert walk([Plan(retries=9), Plan()], [reason]) == [None]


def test_the_budgets_are_apart():
    steps = walk([Plan(retries=1, infra_retries=2)], ["lost", "timeout", "tempfail", "exit_code"])
    assert [step and step.why for step in steps] == [
        "retry 1 of 2 for the site's faults",
        "retry 1 of 1",
        "retry 2 of 2 for the site's faults",
        None,
    ]


def test_the_delay_has_a_ceiling():
    assert next_try([Plan(infra_retries=2000)], [Try(0, Reason.LOST)] * 1000).delay == LONGEST_DELAY


def test_memory_is_climbed_first_and_kept():
    reasons = ["out_of_memory", "lost", "out_of_memory", "out_of_memory", "out_of_memory"]
    steps = walk([memories(1, 2, 4, retries=1)], reasons)
    assert [step and step.memory for step in steps] == [2, 2, 4, 4, None]


@pytest.mark.parametrize("reason", sorted(CANNOT_START))
def test_the_next_executor_gets_what_cannot_start(reason):
    plans = [Plan("a", infra_retries=0), Plan("b", infra_retries=1)]
    assert [step and step.plan for step in walk(plans, [reason, "lost", reason])] == [1, 1, None]


def test_an_attempt_that_may_still_run_is_not_started_elsewhere():
    assert next_try([Plan("a"), Plan("b")], [Try(0, Reason.UNREACHABLE, may_still_run=True)]) is None


def test_the_next_executor_keeps_the_climb_unless_its_memory_is_its_own():
    reasons = ["out_of_memory", "rejected", "out_of_memory"]
    assert [step.memory for step in walk([memories(1, 2, 4)] * 2, reasons)] == [2, 2, 4]
    assert [step.memory for step in walk([memories(1, 2), memories(64, 128)], reasons)] == [2, None, 128]


def test_an_attempt_that_is_judged_again_gives_its_retry_back():
    plans, failed = [Plan(retries=1)], Try(0, Reason.EXIT_CODE)
    assert next_try(plans, [failed, failed]) is None
    assert next_try(plans, [Try(0, Reason.NODE_FAIL), failed]).why == "retry 1 of 1"


def test_no_retry_can_give_a_job_a_baseline():
    plans = [Plan(retries=1)]
    assert next_try(plans, [Try(0, Reason.NO_BASELINE)]) is None
    assert next_try(plans, [Try(0, Reason.DIFFERS)]).why == "retry 1 of 1"


KINDS = JOB_FAULTS, SITE_FAULTS, CANNOT_START
RETRIED = sorted((JOB_FAULTS - {Reason.NO_BASELINE}) | SITE_FAULTS | CANNOT_START)
RETRIED += [Reason.OUT_OF_MEMORY] * 3


@settings(derandomize=True, database=None, deadline=None, max_examples=200)
@given(st.tuples(*[st.integers(0, 3)] * 4), st.lists(st.sampled_from(RETRIED), min_size=13, max_size=13))
def test_each_budget_is_spent_on_its_own_faults_and_every_job_ends(budgets, reasons):
    retries, infra_retries, rungs, fallbacks = budgets
    plan = memories(*range(1, rungs + 2), retries=retries, infra_retries=infra_retries)
    steps = walk([plan] * (fallbacks + 1), reasons)
    assert steps[-1] is None

    def within_budget(history):
        kinds = Counter(history)
        climbs = min(kinds[Reason.OUT_OF_MEMORY], rungs)
        job, site, moves = (sum(map(kinds.get, each & kinds.keys())) for each in KINDS)
        return job - climbs <= retries and site <= infra_retries and moves <= fallbacks

    assert within_budget(reasons[: len(steps) - 1]), "a budget was overspent"
    assert not within_budget(reasons[: len(steps)]), "it ended with its budget unspent"
    for reason, step in zip(reasons, steps[:-1], strict=False):
        assert (step.delay > 0) == (reason in SITE_FAULTS)
