from collections import Counter

import pytest

from executors.model import events as ev
from executors.model.jobs import JobSpec
from executors.model.states import Reason, State
from tests.journal.sample import CLOSING, OPENING, fold


def judged(reason, job=0, **fields):
    return ev.Judged(9, job, reason, "why", 1 if reason else 0, None, 9, **fields)


def submitting(*jobs, **fields):
    return ev.Submitting(9, "rj-1", "debug", jobs, [0] * len(jobs), **fields)


def test_a_jobs_life_and_the_counts_along_it():
    run, states = fold(), []
    for event in OPENING + CLOSING:
        run.apply(event)
        states.append(run.jobs[0].state)
        assert +run.counts == Counter(job.state for job in run.jobs)
    assert states[:6] == ["waiting", "pending", "pending", "running", "waiting", "passed"]
    assert (run.live, run.ended, run.exit_code) == (0, 8, 1)
    job = run.by_name["b é"]
    assert (job.reason, job.returncode, job.last.scheduler_id) == (Reason.EXIT_CODE, 1, "7_1")
    assert (job.last.nodes, job.last.record, job.last.evidence) == (("n2",), {"State": "FAILED"}, ("So.",))
    assert run.jobs[0].last.nodes == ("n1",)
    assert run.files(job, job.last) == "/run/jobs/0/1-b.1"


@pytest.mark.parametrize(
    ("event", "elements"),
    [(submitting(0, 1), [0, 1]), (submitting(0, 1, packed=True), [None, None]), (submitting(1), [None])],
)
def test_only_an_array_has_elements(event, elements):
    assert [job.last.element for job in fold(OPENING[0], event).jobs if job.last] == elements


@pytest.mark.parametrize(("claimed", "serial"), [(False, 1), (True, 2)])
def test_a_returned_attempt_does_not_count_but_a_claim_uses_up_its_names(claimed, serial):
    run = fold(*OPENING, ev.Returned(9, [1], "full", claimed))
    job = run.jobs[1]
    assert (job.state, job.detail, job.attempts) == (State.WAITING, "full", ())
    run.apply(submitting(1))
    assert (job.last.serial, run.submissions) == (serial, 2)


def test_the_start_record_knows_which_copy_runs():
    assert fold(*OPENING, ev.Started(9, 1, 9, [], "8_1")).jobs[1].last.scheduler_id == "8_1"


def test_a_pass_after_a_failure_is_flaky_even_if_the_node_takes_the_blame():
    run = fold(*OPENING, judged(Reason.EXIT_CODE), submitting(0), judged(None), ev.Finished(9, 0, None, ""))
    job = run.jobs[0]
    assert job.flaky and job.returncode == 0
    run.apply(ev.Rejudged(9, 0, 0, "n1 was down"))
    assert job.flaky
    assert job.attempts[0].verdict == (Reason.NODE_FAIL, "n1 was down", 1, None)
    assert job.attempts[0].rejudged.reason is Reason.EXIT_CODE


@pytest.mark.parametrize(
    ("reason", "adrift", "state", "attempts"),
    [
        (Reason.UNREACHABLE, True, State.RUNNING, 1),
        (Reason.UNREACHABLE, False, State.WAITING, 0),
        (Reason.EXIT_CODE, False, State.WAITING, 1),
    ],
)
def test_reopening(reason, adrift, state, attempts):
    run = fold(*OPENING, judged(reason, adrift=adrift), ev.Finished(9, 0, reason, ""), ev.Reopened(9, 0))
    job = run.jobs[0]
    assert (job.state, job.reason, len(job.attempts), job.in_flight) == (state, None, attempts, adrift)
    run.apply(ev.Submitting(9, "rj-0-1", "debug", [0], [0]))
    assert job.attempts[-1].serial == 2


def test_strays_stay_until_they_are_cleared():
    abandoned = [ev.Abandoned(9, "debug", "rj-0", n, f"7_{n}") for n in range(2)]
    assert list(fold(*abandoned, ev.Cleared(9, "rj-0", 0, "7_0")).cancelling.values()) == abandoned[1:]


@pytest.mark.parametrize(
    ("reasons", "allowed", "code"),
    [
        ([None, None], False, 0),
        ([Reason.LOST, Reason.TIMEOUT], False, 1),
        ([None, Reason.LOST], False, 3),
        ([None, Reason.EXTERNAL], False, 3),
        ([None], False, 3),
        ([None, Reason.EXIT_CODE], True, 0),
        ([Reason.LOST, Reason.EXIT_CODE], True, 3),
    ],
)
def test_exit_codes(reasons, allowed, code):
    added = ev.JobsAdded(2, [JobSpec("a", ""), JobSpec("b", "", allow_failure=allowed)])
    run = fold(added, *(ev.Finished(9, job, reason, "") for job, reason in enumerate(reasons)))
    assert run.exit_code == code
    run.apply(ev.RunEnded(9, 15))
    assert run.exit_code == 143
    run.apply(ev.Resumed(10))
    assert (run.exit_code, run.ended) == (code, None)
