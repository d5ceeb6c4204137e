"""What the core makes of cancels, refused steps and failed launches in a shared allocation."""

import pytest

from executors.core import messages as m
from executors.core.verdicts.stderr import refusal
from executors.model import events as ev
from executors.model.attempts import STOPS_WHEN_CONTINUED
from executors.model.jobs import Expect
from executors.model.states import Reason, Verdict
from executors.model.submissions import Phase, Unavailable
from executors.schedulers.slurm.abilities import ABILITIES as SLURM
from tests.rules.driven import ABILITIES, job
from tests.rules.test_pool import TWO, Shared

NO_STEP = "srun: error: Unable to create step for job 7: "
WITH_STEPS = ABILITIES._replace(own_view=SLURM.own_view)


def whole(names, allocation=TWO, **keys):
    return [job(name, allocation=allocation, tasks=8, **keys) for name in names]


@pytest.mark.parametrize("epilogue", [0, 20])
def test_an_allocation_that_a_person_cancels_does_not_come_back(epilogue):
    driven = Shared(*whole("abc"))
    driven.begin("1")
    driven.write("a")
    driven.set("1", Phase.ENDING)
    driven.write("a", 143, signal="TERM", then_wait=epilogue)
    driven.set("1", Phase.ENDED, cause=Reason.EXTERNAL)
    driven.wait(200)
    assert [each.reason for each in driven.run.jobs] == [Reason.EXTERNAL] * 3
    assert len(driven.submitted()) == 1


def test_the_jobs_of_a_cancelled_allocation_go_on_in_another_that_runs():
    driven = Shared(*whole("abcd", TWO._replace(at_once=2)))
    driven.begin("1")
    driven.begin("2")
    driven.write("a")
    driven.set("1", Phase.ENDED, cause=Reason.EXTERNAL)

    def having_left(call):
        found = driven.usual_answer(call)
        return found._replace(nodes=[each._replace(left=found.start.id == "1") for each in found.nodes])

    driven.answers[m.ReadAgents] = having_left
    driven.write("a", 143, signal="TERM", then_wait=5)
    for name in "bcd":
        driven.write(name, 0, then_wait=3)
    assert [driven.reasons(name) for name in "abcd"] == [[Reason.EXTERNAL], [None], [None], [None]]
    assert len(driven.submitted()) == 2


def test_a_cancel_in_a_suspended_allocation_is_not_waited_for():
    driven = Shared(job("a", allocation=TWO), job("b", allocation=TWO))
    driven.begin("1")
    driven.write("a")
    driven.set("1", Phase.SUSPENDED)
    driven.send(m.CancelJobs([0], Verdict(Reason.USER)))
    driven.wait(4)
    assert driven.run.jobs[0].detail == STOPS_WHEN_CONTINUED
    assert [stop.job for call in driven.made(m.SendOrders) for stop in call.stops] == [0]


def test_the_agents_of_an_earlier_release_get_no_further_job():
    driven = Shared(*whole("ab"))
    driven.begin("1")
    driven.write("a")
    driven.events = [e._replace(agents=1) if type(e) is ev.AllocationRequested else e for e in driven.events]
    driven.resume()
    driven.write("a", 0, then_wait=5)
    driven.begin("2")
    assert (driven.reasons("a"), driven.where("b")) == ([None], [["2-0", "2-1"]])


@pytest.mark.parametrize(
    ("line", "alone", "beside_others"),
    [
        (f"{NO_STEP}Step limit reached for this job", True, True),
        (f"{NO_STEP}Error configuring interconnect", True, True),
        ("srun: error: task 3 launch failed: Error configuring interconnect", True, True),
        ("srun: error: Unable to confirm allocation for job 7: Socket timed out on send/recv", True, True),
        (f"{NO_STEP}Memory required by task is not available", False, True),
        (f"{NO_STEP}More processors requested than permitted", False, False),
    ],
)
def test_which_refusals_are_the_site_s(line, alone, beside_others):
    found = [bool(refusal(f"{line}\nand more\n", SLURM.own_view, packed)) for packed in (False, True)]
    assert found == [alone, beside_others]


@pytest.mark.parametrize(
    ("code", "expect"),
    [(1, Expect()), (1, Expect(nonzero=True)), (0, Expect()), (0, Expect(nonzero=True))],
    ids=["fails", "is to fail", "goes on", "goes on and is to fail"],
)
def test_a_refused_step_is_no_verdict_on_the_job(code, expect):
    driven = Shared(job("a", allocation=TWO, expect=expect), abilities=WITH_STEPS)
    driven.begin("1")
    driven.write("a", code, step_errors=f"{NO_STEP}Error configuring interconnect", then_wait=3)
    assert driven.reasons("a")[0] is Reason.LAUNCH_FAILED
    assert not driven.run.jobs[0].attempts[0].failed_nodes


def test_a_job_with_too_many_steps_of_its_own_is_not_tried_for_ever():
    driven = Shared(job("a", allocation=TWO, infra_retries=1), abilities=WITH_STEPS)
    for id in "12":
        driven.begin(id)
        driven.write("a", 1, step_errors=f"{NO_STEP}Step limit reached", then_wait=10)
    assert (driven.reasons("a"), driven.run.jobs[0].final) == ([Reason.LAUNCH_FAILED] * 2, True)


def test_submits_that_go_unanswered_get_rarer_and_end_although_listings_work():
    class Unanswered(Shared):
        def usual_answer(self, effect):
            return [Unavailable("away")] if isinstance(effect, m.Submit) else super().usual_answer(effect)

    driven = Unanswered(job("a", allocation=TWO), outage_limit=600)
    driven.wait(700)
    assert len(driven.made(m.Submit)) < 40
    assert driven.reasons("a")[-1] is Reason.UNREACHABLE
