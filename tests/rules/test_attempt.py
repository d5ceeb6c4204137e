"""The life cycle of an attempt: its table, and what it waits for. The simulation tests these together."""

from itertools import product

import pytest

from executors.core import messages as m
from executors.core.attempts.checks import check as check_attempt
from executors.core.attempts.life_cycle import TRANSITIONS, Stage, Trigger
from executors.core.queue import scheduler_job
from executors.core.queue.timing import Wait
from executors.model.jobs import Expect, Pack
from executors.model.states import Reason, Verdict
from executors.model.submissions import Observation, Phase
from tests.rules.driven import Driven, job

# A row for each stage, and a column for each trigger in the order of its definition. A dot: it is ignored.
TABLE = """
QUEUED           RUNNING .      WITHDRAWN DONE .    .          CLAIMING .        .               .               .       .          .    DONE
CLAIMING         RUNNING .      WITHDRAWN .    .    COLLECTING .        .        .               .               .       .          .    DONE
WITHDRAWN        .       .      .         .    .    .          .        .        .               .               .       COLLECTING DONE .
RUNNING          .       EXITED WITHDRAWN .    .    .          .        STOPPING RUNNING         AWAITING_RECORD .       COLLECTING .    DONE
STOPPING         .       EXITED WITHDRAWN .    .    COLLECTING .        .        STOPPING        .               .       COLLECTING .    DONE
EXITED           .       .      .         .    .    .          .        .        .               .               .       COLLECTING .    DONE
AWAITING_RECORD  .       EXITED WITHDRAWN .    .    .          .        STOPPING AWAITING_RECORD .               RUNNING COLLECTING .    DONE
COLLECTING       .       .      .         .    DONE .          .        .        .               .               .       .          .    .
DONE             .       .      .         .    .    .          .        .        .               .               .       .          .    .
"""  # noqa: E501
EXPECTED = {
    (Stage[stage], trigger): Stage[stage if following == "." else following]
    for stage, *row in map(str.split, TABLE.strip().splitlines())
    for trigger, following in zip(Trigger, row, strict=True)
}


@pytest.mark.parametrize(("stage", "trigger"), list(product(Stage, Trigger)))
def test_every_pair_of_stage_and_trigger(stage, trigger):
    driven = Driven(job("a"))
    driven.wait(1)
    attempts = driven.core._connections["it"].attempts
    attempt = attempts.active[0]
    attempt.stage, attempt.stored.stop = stage, Verdict(Reason.USER)
    attempts.fire(attempt, trigger)
    moved = trigger in TRANSITIONS[stage]
    assert attempt.stage is EXPECTED[stage, trigger]
    left = moved and attempt.stage in (Stage.COLLECTING, Stage.DONE) and stage is not Stage.COLLECTING
    assert (0 not in attempts.active) == left
    if attempt.stage is Stage.DONE:
        assert check_attempt(attempt, attempts._timing, 0) == Wait()


@pytest.mark.parametrize("table", [TRANSITIONS, scheduler_job.TRANSITIONS])
def test_every_stage_can_be_reached_and_can_reach_the_end(table):
    def reachable(stage):
        found = [stage]
        for each in found:
            found += {following for following in table[each].values() if following not in found}
        return set(found)

    first, *_, last = stages = list(type(next(iter(table))))
    assert reachable(first) == set(stages)
    assert all(last in reachable(stage) for stage in stages)


def down(effect):
    return m.CallFailed(effect, "down")


def left_the_queue(code, **record):
    driven = Driven(job("a", infra_retries=0))
    driven.wait(1)
    driven.runs("a", code=code, **record)
    return driven, driven.rows.pop("1")


def test_a_job_stopped_from_outside_waits_until_accounting_has_answered():
    driven, row = left_the_queue(143, signal="TERM")
    driven.answers[m.AskAccounting] = down
    driven.wait(500)
    assert driven.reasons("a") == [None]
    driven.answers[m.AskAccounting] = lambda effect: [row._replace(cause=Reason.EXTERNAL)]
    driven.wait(100)
    assert driven.reasons("a") == [Reason.EXTERNAL]


def test_a_jobs_own_exit_code_stands_without_accounting():
    driven, _ = left_the_queue(3)
    driven.answers[m.AskAccounting] = down
    driven.wait(500)
    assert driven.reasons("a") == [Reason.EXIT_CODE]


@pytest.mark.parametrize("expect", [Expect(stdout=("done",)), Expect(not_stderr=("NaN",))])
def test_a_job_whose_output_is_checked_waits_for_a_late_end_record(expect):
    driven = Driven(job("a", expect=expect), poll_interval=1, lost_after=300)
    driven.wait(1)
    driven.start("a")
    driven.set("1", Phase.ENDED, code=0)
    driven.wait(200)
    assert driven.reasons("a") == [None]
    assert not driven.run.jobs[0].final


def test_an_answer_of_accounting_that_is_no_final_status_is_kept_as_evidence():
    driven, row = left_the_queue(None)
    driven.answers[m.AskAccounting] = lambda effect: [Observation(*row[:3], Phase.PENDING, "REQUEUED")]
    driven.wait(500)
    assert driven.reasons("a") == [Reason.LOST]
    assert any("REQUEUED" in sentence for sentence in driven.run.jobs[0].last.evidence)


@pytest.mark.parametrize(
    ("code", "signal", "cause", "reason"),
    [
        (143, "TERM", Reason.EXTERNAL, Reason.EXTERNAL),
        (143, "TERM", Reason.PREEMPTED, Reason.PREEMPTED),
        (143, "TERM", None, Reason.LOST),
        (3, "", Reason.EXTERNAL, Reason.EXIT_CODE),
    ],
)
def test_a_cause_given_early_explains_a_signal_if_no_final_status_comes(code, signal, cause, reason):
    driven, row = left_the_queue(code, signal=signal)
    driven.rows["1"] = row._replace(phase=Phase.RUNNING, cause=cause)
    driven.wait(500)
    assert driven.reasons("a") == [reason]


@pytest.mark.parametrize(("pack", "reason"), [(None, Reason.PREEMPTED), (Pack(2, 2), None)])
def test_a_job_whose_pack_was_cut_short_waits_a_little_for_a_late_end_record(pack, reason):
    driven = Driven(*(job(name, pack=pack, infra_retries=0) for name in "ab"), poll_interval=1)
    driven.wait(1)
    driven.runs("a", code=None, cause=Reason.PREEMPTED)
    driven.wait(5)
    driven.end("a", 0, Reason.PREEMPTED)
    driven.wait(2)
    assert (driven.run.jobs[0].final, driven.run.jobs[0].reason) == (True, reason)


def test_the_pend_limit_fires_only_on_a_query_from_after_it_and_takes_the_claim_first():
    driven = Driven(job("a", max_pend_time=60))
    driven.wait(50)
    driven.answers[m.Poll] = down
    driven.wait(1000)
    assert (driven.reasons("a"), driven.made(m.TakeClaims)) == ([None], [])
    del driven.answers[m.Poll]
    driven.wait(100)
    assert driven.reasons("a") == [Reason.PEND_TIMEOUT]
    order = [type(effect) for _, effect in driven.calls]
    assert order.index(m.TakeClaims) < order.index(m.Cancel)


def test_a_cancelled_job_that_may_yet_start_in_its_pack_is_left_for_resume_to_stop():
    driven = Driven(*(job(name, pack=Pack(2, 2)) for name in "ab"), outage_limit=5)
    driven.wait(1)
    driven.answers = dict.fromkeys([m.TakeClaims, m.ScanRecords], down)
    driven.send(m.CancelJobs([0], Verdict(Reason.USER)))
    driven.wait(30)
    assert driven.reasons("a") == [Reason.UNREACHABLE]
    driven.answers = {}
    driven.resume()
    assert driven.reasons("a") == [Reason.USER]


def test_a_cause_given_early_explains_a_missing_end_record_while_the_job_stays_listed():
    driven = Driven(job("a", infra_retries=0))
    driven.wait(1)
    driven.start("a")
    driven.set("1", Phase.ENDING, cause=Reason.TIMEOUT)
    driven.wait(500)
    assert driven.reasons("a") == [Reason.TIMEOUT]
