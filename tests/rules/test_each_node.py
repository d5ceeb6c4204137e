"""What the core decides about `each_node` and `spread`."""

import pytest

from executors.config.jobs.each_node import cells_of
from executors.core import messages as m
from executors.jobscript.records import StartRecord
from executors.model.generated import Generated
from executors.model.jobs import AllocationSpec, Generates, Metric
from executors.model.spread import with_peers
from executors.model.states import Reason, Verdict
from executors.model.submissions import Accepted, NodeState, Phase, Refused
from tests.rules.driven import EPOCH, job
from tests.rules.test_pool import Shared

IMPLIED = AllocationSpec(cpus=1, time=600, at_once=10**6, idle=5, time_named=True, implied=True)
SPREAD = (Metric("x", "", spread=10),)


def check(name="c", allocation=IMPLIED, **keys):
    spec = job(name, allocation=allocation, each_node=True, nodes=1, **keys)
    return spec._replace(generates=Generates("", (), per_node=True))


class Site(Shared):
    def __init__(self, *jobs, count=4, busy=(), refuses=lambda nodes: False):
        self.states = {f"n{n}": NodeState(f"n{n}", idle=n not in busy) for n in range(1, count + 1)}
        self.figures, self.refuses = {}, refuses
        super().__init__(*jobs)
        self.send(m.Close())

    def usual_answer(self, effect):
        match effect:
            case m.ListNodes():
                return list(self.states.values())
            case m.MakeCells(_, spec, nodes):
                return Generated(with_peers(cells_of(spec, spec.plans[0], nodes)))
            case m.InspectOutput() if effect.attempt.plan.metrics:
                return m.Findings(figures=[str(self.figures.get(effect.attempt.spec.node, 100))])
            case m.Submit(_, [batch]) if self.refuses(batch.size.request.on_nodes):
                return [Refused("no")]
            case m.Submit(_, [batch]):
                return [Accepted(tuple(self._enqueue(batch)))]
        return super().usual_answer(effect)

    def asked(self):
        return [batch.size.request.on_nodes for batch in self.submitted()]

    def grant(self):
        requests = {batch.token: batch.size.request for batch in self.submitted()}
        for id, row in list(self.rows.items()):
            if row.phase is Phase.PENDING:
                self.begun[row.token] = StartRecord(EPOCH + self.now, id, requests[row.token].on_nodes)
                self.set(id, Phase.RUNNING, nodes=requests[row.token].on_nodes)
        self.wait(2)

    def end_all(self, **codes):
        for each in [each for each in self.run.jobs if each.in_flight]:
            self.write(each.name, codes.get(each.spec.node, 0), then_wait=0)
        self.wait(4)

    def ends(self):
        return {each.spec.node: each.reason or each.state for each in self.run.jobs if each.spec.node}


def test_idle_nodes_share_one_submit_and_busy_ones_a_few():
    site = Site(check(), count=120, busy=range(21, 121))
    assert list(map(len, site.asked())) == [20] + [10] * 10
    site.grant()
    site.end_all()
    assert set(site.ends().values()) == {"passed"} and site.core.finished
    assert all(site.where(each.name) == [[each.spec.node]] for each in site.run.jobs[1:])


@pytest.mark.parametrize("resumed", [False, True])
def test_a_node_that_is_drained_or_taken_during_the_wait_holds_up_no_other(resumed):
    site = Site(check())
    if resumed:
        site.resume()
        site.wait(1)
        assert len(site.asked()) == 1
    site.states["n4"] = NodeState("n4", "drained")
    site.wait(45)
    site.states["n3"] = NodeState("n3")
    site.wait(70)
    assert site.asked() == [("n1", "n2", "n3", "n4"), ("n1", "n2", "n3"), ("n1", "n2"), ("n3",)]
    assert site.ends()["n4"] is Reason.UNSUPPORTED


def test_a_node_that_stays_busy_reaches_its_pend_limit():
    site = Site(check(max_pend_time=100, metrics=SPREAD), busy=[4])
    site.set("2", Phase.UNKNOWN)
    site.grant()
    site.end_all()
    assert set(site.ends().values()) == {"waiting", "pending"}
    site.wait(140)
    assert site.ends() == {"n1": "passed", "n2": "passed", "n3": "passed", "n4": Reason.PEND_TIMEOUT}
    assert site.core.finished


def test_a_refused_request_is_halved_until_the_cause_is_found():
    site = Site(check(), count=64, refuses=lambda nodes: "n7" in nodes or len(nodes) > 16)
    for _ in range(3):
        site.grant()
        site.end_all()
    assert [node for node, end in site.ends().items() if end != "passed"] == ["n7"]
    assert site.ends()["n7"] is Reason.REJECTED and len(site.asked()) < 16


def test_a_request_that_is_always_refused_costs_few_submits():
    site = Site(check(), count=256, refuses=lambda nodes: True)
    assert set(site.ends().values()) == {Reason.REJECTED} and len(site.asked()) < 16


def test_an_allocation_smaller_than_the_list_takes_the_nodes_in_turn():
    spec = check(allocation=AllocationSpec(nodes=2, time=600))
    site = Site(*cells_of(spec, spec.plans[0], ["n1", "n2", "n4", "n9"]))
    for _ in range(2):
        site.grant()
        site.end_all()
    assert site.asked() == [("n1", "n2"), ("n4", "n1")]
    assert site.ends() == {"n1": "passed", "n2": "passed", "n4": "passed", "n9": Reason.REJECTED}


def test_a_second_check_that_has_too_little_time_left_shares_one_more_submit():
    site = Site(check("a", time=600), check("b", time=600))
    site.grant()
    for name in [each.name for each in site.run.jobs if each.in_flight]:
        site.write(name, then_wait=0)
    site.wait(400)
    for each in [each for each in site.run.jobs if each.in_flight]:
        site.write(each.name, 0, then_wait=10)
    site.grant()
    site.end_all()
    assert site.run.verdict_code == 0 and list(map(len, site.asked())) == [4, 4]


def test_failures_on_one_node_are_never_excused_by_the_others():
    site = Site(*(check(f"c{n}", allocation=AllocationSpec(time=600)) for n in range(4)))
    site.grant()
    site.end_all(n2=1)
    failed = [each for each in site.run.jobs if each.reason]
    assert [(each.spec.node, each.reason, len(each.attempts)) for each in failed] == [
        ("n2", Reason.EXIT_CODE, 1)
    ] * 4
    assert not site.core.quarantines()


def test_a_cell_whose_node_is_drained_before_its_retry_is_not_skipped():
    site = Site(check(retries=1))
    site.grant()
    site.wait(10)
    site.states["n2"] = NodeState("n2", "drained")
    site.end_all(n2=1)
    assert site.ends()["n2"] is Reason.EXIT_CODE and site.run.verdict_code == 1


@pytest.mark.parametrize(("second", "end"), [(95, "passed"), (120, Reason.METRIC)])
def test_an_odd_cell_is_measured_again_if_it_has_a_retry(second, end):
    site = Site(check(metrics=SPREAD, retries=1))
    site.figures = {"n2": 50}
    site.grant()
    site.end_all()
    site.resume()
    site.figures["n2"] = second
    site.wait(2)
    site.end_all()
    assert site.reasons("c[node=n2]")[0] is Reason.METRIC
    assert site.ends() == {"n1": "passed", "n2": end, "n3": "passed", "n4": "passed"}


def test_cells_that_wait_for_their_peers_survive_a_resume_and_are_compared_at_a_stop():
    site = Site(check(metrics=SPREAD))
    site.figures = {"n2": 50}
    site.grant()
    for node in ("n1", "n2", "n3"):
        site.write(f"c[node={node}]", 0)
    site.resume()
    site.wait(2)
    assert [site.ends()[node] for node in ("n1", "n2", "n3")] == ["waiting"] * 3
    site.send(m.StopRun(Verdict(Reason.DEADLINE), 5))
    site.wait(10)
    assert site.ends() == {"n1": "passed", "n2": Reason.METRIC, "n3": "passed", "n4": Reason.DEADLINE}


def test_a_node_with_no_agent_is_asked_for_alone_at_no_cost():
    site = Site(check())
    site.begun[site.rows["1"].token] = StartRecord(EPOCH + site.now, "1", ("n1", "n2", "n3"))
    site.set("1", Phase.RUNNING)
    site.wait(2)
    site.grant()
    site.end_all()
    assert site.asked()[1:] == [("n4",)] and site.reasons("c[node=n4]") == [None]


def test_a_request_that_a_person_cancelled_is_not_made_again():
    site = Site(check(), busy=[4])
    site.set("2", Phase.ENDED, cause=Reason.EXTERNAL)
    site.wait(45)
    assert len(site.asked()) == 2 and site.ends()["n4"] is Reason.EXTERNAL


@pytest.mark.parametrize("nodes", [None, ["n1", "n2", "n3"]])
def test_an_allocation_of_the_job_file_that_a_person_cancelled_is_not_replaced(nodes):
    spec = check(allocation=AllocationSpec(nodes=2))
    site = Site(*(cells_of(spec, spec.plans[0], nodes) if nodes else [spec]))
    site.set("1", Phase.ENDED, cause=Reason.EXTERNAL)
    site.wait(45)
    assert len(site.asked()) == 1 and site.core.finished
    assert {each.reason for each in site.run.jobs} == {Reason.EXTERNAL}
