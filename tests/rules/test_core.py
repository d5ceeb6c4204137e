"""What the core decides about whole jobs and runs."""

from itertools import pairwise

import pytest

from executors.core import messages as m
from executors.core.filling.backlog import Group
from executors.model.jobs import Expect
from executors.model.states import Reason, State, Verdict
from executors.model.submissions import Observation, Phase, QueueFull, Refused
from tests.rules.driven import Driven, job

CANCEL = Verdict(Reason.USER, "cancelled")


def excluded(driven):
    return [batch.size.request.exclude_nodes for batch in driven.submitted()]


@pytest.mark.parametrize(
    ("nodes", "ending", "avoided"),
    [
        (["n1"], {"code": None, "cause": Reason.NODE_FAIL}, ("n1",)),
        (["n1"], {"code": 143, "signal": "TERM", "cause": Reason.PREEMPTED}, ()),
        (["n1", "n2", "n3"], {"code": 1, "cause": Reason.NODE_FAIL, "failed_nodes": ("n2",)}, ("n2",)),
        (["n1", "n2", "n3"], {"code": 1, "cause": Reason.NODE_FAIL}, ()),
        (["n1", "n2", "n3"], {"code": None, "cause": Reason.NODE_FAIL}, ("n1",)),
        (["n1", "n2"], {"code": 1, "unready": True}, ("n1",)),
    ],
)
def test_a_retry_avoids_only_the_node_at_fault(nodes, ending, avoided):
    driven = Driven(job("a"))
    driven.wait(1)
    driven.runs("a", *nodes, **ending)
    driven.wait(40)
    assert excluded(driven) == [(), avoided]


@pytest.mark.parametrize("how", ["refused", "listed as failed", Phase.NEVER, Phase.STARVED])
def test_exclusions_that_leave_too_few_nodes_are_dropped_at_no_cost_and_for_good(how):
    driven = Driven(job("a", infra_retries=1))

    def submit(effect):
        if not effect.batches[0].size.request.exclude_nodes:
            return driven.usual_answer(effect)
        if not isinstance(how, Phase):
            return [Refused("Requested node configuration is not available")]
        [accepted] = driven.usual_answer(effect)
        driven.set(accepted.ids[0], how)
        return [accepted]

    driven.answers[m.Submit] = submit
    if how == "listed as failed":
        driven.answers[m.VerifyRefusal] = lambda effect: (
            [Observation("", None, "9", Phase.ENDED, "FAILED")],
            False,
        )
    driven.wait(1)
    driven.runs("a", code=None, cause=Reason.NODE_FAIL)
    driven.wait(60)
    assert excluded(driven) == [(), ("n1",), ()]
    driven.runs("a")
    driven.wait(2)
    assert driven.reasons("a") == [Reason.NODE_FAIL, None]


@pytest.mark.parametrize("ending", [{"unready": True}, {"stop": "cwd"}])
@pytest.mark.parametrize(("second", "attempts"), [("n2", 2), ("n1", 3)])
def test_the_same_mistake_on_two_nodes_is_not_tried_again(ending, second, attempts):
    driven = Driven(job("a"))
    for node in ("n1", second):
        driven.wait(20)
        driven.runs("a", node, code=1, **ending)
    driven.wait(20)
    assert len(driven.reasons("a")) == attempts


def with_a_bad_node(**executor):
    driven = Driven(*(job(name) for name in "abcd"), **executor)
    driven.wait(1)
    for name in "abc":
        driven.runs(name, "bad", code=1)
    driven.runs("d", "good")
    driven.wait(20)
    for name in "abc":
        if not driven.run.by_name[name].final:
            driven.runs(name, "good")
    driven.wait(2)
    return driven


def test_a_pass_after_a_failure_that_was_charged_to_a_node_is_flaky():
    driven = with_a_bad_node()
    assert driven.reasons("a") == [Reason.NODE_FAIL, None]
    assert [each.flaky for each in driven.run.jobs] == [True, True, True, False]


def test_a_site_can_turn_the_node_rule_off():
    driven = with_a_bad_node(blame_nodes=False)
    assert [each.state for each in driven.run.jobs] == [State.FAILED] * 3 + [State.PASSED]


def test_resume_remembers_a_bad_node_until_its_quarantine_ends():
    driven = with_a_bad_node()
    driven.resume()
    for name, wait in (("soon", 0), ("later", 300)):
        driven.wait(wait)
        driven.send(m.AddJobs([job(name)]))
        driven.wait(1)
    assert excluded(driven)[-2:] == [("bad",), ()]


def test_resume_remembers_that_large_arrays_are_refused():
    driven = Driven(*(job(f"a{n}") for n in range(8)))
    driven.answers[m.Submit] = lambda effect: (
        [Refused("too large")] if len(effect.batches[0].attempts) > 4 else driven.usual_answer(effect)
    )
    driven.wait(1)
    driven.resume()
    driven.calls.clear()
    driven.send(m.AddJobs([job(f"b{n}") for n in range(8)]))
    driven.wait(1)
    assert [len(batch.attempts) for batch in driven.submitted()] == [4, 4]


def test_with_a_full_queue_each_job_has_its_own_pend_limit():
    driven = Driven(job("early", max_pend_time=600))
    driven.answers[m.Submit] = lambda effect: [QueueFull("full")]
    driven.wait(595)
    driven.send(m.AddJobs([job("late", max_pend_time=600)]))
    driven.wait(10)
    assert [each.reason for each in driven.run.jobs] == [Reason.PEND_TIMEOUT, None]
    driven.wait(595)
    assert driven.run.jobs[1].reason is Reason.PEND_TIMEOUT


@pytest.mark.parametrize("resumed", [False, True])
def test_a_cancel_while_the_output_is_checked_is_kept(resumed):
    driven = Driven(job("a", retries=2, expect=Expect(stdout=("x",))))
    driven.wait(1)
    driven.answers[m.InspectOutput] = lambda effect: m.Findings(complete=False)
    driven.runs("a")
    driven.wait(3)
    driven.send(m.CancelJobs([0], CANCEL))
    driven.answers[m.InspectOutput] = lambda effect: m.Findings(unmet="stdout has no match")
    if resumed:
        driven.resume()
    driven.wait(60)
    assert (driven.reasons("a"), driven.run.jobs[0].state) == ([Reason.EXPECTATION], State.CANCELLED)


def test_a_job_added_while_a_cancel_is_unconfirmed_runs_to_its_end():
    driven = Driven(job("a"))
    driven.answers[m.Cancel] = lambda effect: None
    driven.wait(1)
    driven.send(m.CancelJobs([0], CANCEL), m.Close())
    driven.wait(5)
    driven.send(m.AddJobs([job("b")]))
    driven.wait(100)
    assert not driven.core.finished
    driven.runs("b")
    driven.wait(40)
    assert (driven.core.finished, driven.run.jobs[1].state) == (True, State.PASSED)
    assert "could not be confirmed" in driven.run.notices[-1].text


@pytest.mark.parametrize("call", [m.FetchLogs, m.InspectOutput, m.Download])
@pytest.mark.parametrize("permanent", [True, False])
def test_trouble_with_one_jobs_files_is_no_failure_and_touches_no_other_job(call, permanent):
    driven = Driven(*(job(name, download=(name,)) for name in "abc"), remote=True)

    def answer(effect):
        attempts = [effect.attempt] if call is m.InspectOutput else effect.attempts
        broken = any(each.spec.name == "a" for each in attempts)
        return (
            m.CallFailed(effect, "denied", permanent, isolated=True)
            if broken
            else driven.usual_answer(effect)
        )

    driven.answers[call] = answer
    driven.wait(1)
    driven.runs("a")
    driven.runs("b")
    driven.wait(60)
    assert [each.state for each in driven.run.jobs] == [State.DEAD, State.PASSED, State.PENDING]
    assert "denied" in driven.run.jobs[0].detail
    assert len(driven.submitted()) == 1


@pytest.mark.parametrize(
    ("code", "findings"),
    [
        (0, m.Findings(complete=False, unmet="stdout has no match")),
        (1, m.Findings(shortage="No space left on device")),
    ],
)
def test_output_that_is_missing_or_could_not_be_written_is_no_failure(code, findings):
    driven = Driven(job("a", infra_retries=0, expect=Expect(stdout=("x",))))
    driven.answers[m.InspectOutput] = lambda effect: findings
    driven.wait(1)
    driven.runs("a", code=code)
    driven.wait(200)
    assert driven.reasons("a") == [Reason.LOST]


@pytest.mark.parametrize("recovers", [False, True])
def test_a_job_that_passed_during_an_outage_is_not_left_in_the_queue_unnamed(recovers):
    driven = Driven(job("a"), job("b"), poll_interval=1)
    driven.wait(1)
    driven.answers[m.Poll] = lambda effect: m.CallFailed(effect, "down")
    driven.runs("a")
    driven.set("1", Phase.RUNNING)
    driven.wait(10)
    if recovers:
        del driven.answers[m.Poll]
        driven.wait(10)
    driven.runs("b")
    driven.send(m.Close())
    driven.wait(60)
    assert driven.core.finished
    assert driven.rows["1"].phase is Phase.ENDED
    assert ("rm 1" in driven.run.notices[-1].text) != recovers


def test_an_id_from_the_journal_is_not_cancelled_once_it_is_another_jobs():
    driven = Driven(job("a"))
    driven.wait(1)
    driven.rows["1"] = driven.rows["1"]._replace(token="a stranger")
    driven.resume()
    driven.send(m.StopRun(CANCEL, 30))
    driven.wait(60)
    assert (driven.run.jobs[0].state, driven.made(m.Cancel)) == (State.CANCELLED, [])


def test_while_jobs_only_wait_the_records_are_scanned_at_most_once_a_second():
    driven = Driven(*(job(f"a{n}") for n in range(300)), poll_interval=1)
    driven.wait(100)
    times = [at for at, effect in driven.calls if isinstance(effect, m.ScanRecords)]
    assert len(times) > 50
    assert min(later - earlier for earlier, later in pairwise(times)) >= 1


def test_executors_on_one_connection_share_a_query():
    driven = Driven(job("a"), job("b", executor="twin"))
    driven.wait(100)
    assert {len(effect.tickets) for effect in driven.made(m.Poll)} == {2}


def test_a_limit_on_queued_jobs_holds_over_all_executors_of_a_scheduler():
    names = [f"{executor}{n}" for executor in ("it", "twin") for n in range(3)]
    driven = Driven(*(job(name, executor=name[:-1]) for name in names), max_jobs_total=4)
    driven.wait(100)
    assert len(driven.rows) == 4
    driven.runs("it0")
    driven.wait(5)
    assert len(driven.rows) == 5


def test_jobs_with_limits_of_their_own_are_not_all_looked_at_for_each_submit(monkeypatch):
    calls, allowed = [], Group.allowed
    monkeypatch.setattr(Group, "allowed", lambda *args: calls.append(1) or allowed(*args))
    driven = Driven(*(job(f"j{n}", time=60 * (n + 1)) for n in range(200)), max_jobs=5)
    driven.wait(300)
    assert len(driven.submitted()) == 5 and len(calls) < 50
