"""What the core decides about shared allocations. The simulation adds crashes and late files."""

import pytest

from executors.core import messages as m
from executors.core.filling.placement import MOST_KINDS, WaitingJobs
from executors.jobscript.records import EndRecord, StartRecord
from executors.model import layout
from executors.model.attempts import AgentReport, NodeCapacity
from executors.model.jobs import AllocationSpec, Request
from executors.model.states import Reason, State, Verdict
from executors.model.submissions import Abilities, Phase, Refused
from tests.rules.driven import EPOCH, Driven, job

TWO = AllocationSpec(nodes=2, time=600)


class Shared(Driven):
    """An allocation that is begun has the nodes `ID-0`, `ID-1` and so on, with four CPUs each."""

    def __init__(self, *jobs, **more):
        self.begun, self.pings, self.silent = {}, {}, set()
        super().__init__(*jobs, **more)
        self.wait(1)

    def usual_answer(self, effect):
        if isinstance(effect, m.SendOrders):
            self.pings |= {node: effect.ping for node in effect.nodes if node not in self.silent}
        if not isinstance(effect, m.ReadAgents):
            return super().usual_answer(effect)
        start = self.begun.get(effect.token)
        nodes = start.nodes if start else ()
        return m.AgentReports(start, [AgentReport(NodeCapacity(n, 4), self.pings.get(n, 0)) for n in nodes])

    def begin(self, id, nodes=2):
        start = self.begun[self.rows[id].token] = StartRecord(
            EPOCH + self.now, id, tuple(f"{id}-{n}" for n in range(nodes))
        )
        self.set(id, Phase.RUNNING, nodes=start.nodes)
        self.wait(2)

    def write(self, name, code=None, then_wait=1.5, **record):
        job = self.run.by_name[name]
        path = layout.record_files(job.number, job.last.serial)
        start = self.records.get(path, [StartRecord(EPOCH + self.now, job.last.scheduler_id)])[0]
        self.records[path] = m.Records(
            start, None if code is None else EndRecord(EPOCH + self.now, code, **record)
        )
        self.wait(then_wait)

    def where(self, name):
        return [[share.node for share in each.shares] for each in self.run.by_name[name].attempts]


def test_jobs_wait_once_and_the_allocation_is_given_back_when_no_job_can_come():
    driven = Shared(job("build", allocation=TWO), job("test", ("build",), allocation=TWO, tasks=8))
    driven.send(m.Close())
    assert [each.state for each in driven.run.jobs] == [State.PENDING, State.WAITING]
    driven.begin("1")
    driven.write("build", 0)
    driven.write("test", 0)
    assert [(each.state, each.last.scheduler_id) for each in driven.run.jobs] == [(State.PASSED, "1")] * 2
    assert (len(driven.submitted()), driven.rows["1"].phase, driven.core.finished) == (1, Phase.ENDED, True)


def test_while_jobs_may_still_be_added_it_is_kept_for_its_idle_time():
    driven = Shared(job("a", allocation=TWO))
    driven.begin("1")
    driven.write("a", 0)
    driven.wait(50)
    driven.send(m.AddJobs([job("b", allocation=TWO)]))
    driven.write("b", 0)
    driven.wait(55)
    assert (driven.run.jobs[1].last.scheduler_id, driven.rows["1"].phase) == ("1", Phase.RUNNING)
    driven.wait(10)
    assert driven.rows["1"].phase is Phase.ENDED


@pytest.mark.parametrize(
    ("spec", "sizes", "asked"),
    [
        (AllocationSpec(), [{"nodes": 3}, {}], Request(nodes=3, exclusive=True)),
        (AllocationSpec(), [{"tasks": 16}, {"gpus": 1}], Request(tasks=16, gpus=1, exclusive=True)),
        (AllocationSpec(cpus=4, memory=9), [{"tasks": 9}], Request(nodes=3, tasks_per_node=4, memory=9)),
    ],
)
def test_by_default_it_is_as_large_as_the_widest_job_even_if_that_is_not_ready(spec, sizes, asked):
    later = (job(f"j{n}", ("first",), allocation=spec, **size) for n, size in enumerate(sizes))
    [batch] = Shared(job("first", allocation=spec), *later).submitted()
    assert batch.size.request == asked._replace(time=3600)


def test_a_further_one_is_asked_for_only_while_ready_jobs_do_not_fit():
    driven = Shared(*(job(name, allocation=TWO._replace(at_once=3), tasks=8) for name in "ab"))
    assert len(driven.submitted()) == 1
    driven.begin("1")
    driven.begin("2")
    assert (driven.where("a") + driven.where("b"), len(driven.submitted())) == (
        [["1-0", "1-1"], ["2-0", "2-1"]],
        2,
    )


def test_the_pend_limit_moves_jobs_on_and_cancels_the_allocation():
    first = job("a", allocation=TWO, max_pend_time=60)
    driven = Shared(first._replace(plans=(*first.plans, *job("a", executor="next").plans)))
    driven.wait(70)
    assert (driven.reasons("a"), driven.rows["1"].phase) == ([Reason.PEND_TIMEOUT, None], Phase.ENDED)


def test_a_refused_allocation_rejects_its_jobs_with_one_submit():
    driven = Shared()
    driven.answers[m.Submit] = lambda effect: [Refused("no such queue")]
    driven.send(m.AddJobs([job(name, allocation=TWO) for name in "ab"]))
    driven.wait(100)
    assert ([each.reason for each in driven.run.jobs], len(driven.submitted())) == ([Reason.REJECTED] * 2, 1)


def test_with_no_submit_command_no_allocation_is_looked_for():
    driven = Shared()
    driven.answers[m.Submit] = lambda effect: [Refused("qsub was not found")]
    driven.send(m.AddJobs([job("a", allocation=TWO)]), m.Close())
    assert (driven.core.finished, driven.made(m.Poll), driven.run.cancelling) == (True, [], {})


def refusing(jobs, too_large):
    driven = Shared()
    driven.answers[m.Submit] = lambda effect: (
        [Refused("too large")] if too_large(effect.batches[0].size.request) else driven.usual_answer(effect)
    )
    driven.send(m.AddJobs(jobs), m.Close())
    driven.wait(1)
    return driven


ANY = AllocationSpec(time=600)


@pytest.mark.parametrize(
    ("big", "asked"), [({"nodes": 9}, "9 nodes"), ({"gpus": 1}, "1 node with 1 GPU on each node")]
)
@pytest.mark.parametrize("needs", [(), ("small",)])
def test_a_job_that_makes_an_allocation_too_large_is_rejected_alone(big, asked, needs):
    jobs = [job("small", allocation=ANY), job("big", needs, allocation=ANY, **big)]
    driven = refusing(jobs, lambda request: request.nodes > 4 or request.gpus)
    driven.begin("1", nodes=1)
    driven.write("small", 0)
    assert [each.reason for each in driven.run.jobs] == [None, Reason.REJECTED]
    assert driven.run.jobs[1].detail.endswith((f"runjobs had asked for {asked}", "nodes have 0"))
    driven.wait(10)
    assert driven.core.finished


def test_a_wide_job_runs_though_another_job_s_gpus_were_refused():
    jobs = [job("wide", allocation=ANY, nodes=2), job("gpu", allocation=ANY, gpus=1)]
    driven = refusing(jobs, lambda request: request.gpus)
    driven.begin("1")
    driven.write("wide", 0)
    assert [(each.final, each.reason) for each in driven.run.jobs] == [(True, None), (True, Reason.REJECTED)]


def test_a_refusal_that_is_not_about_size_costs_at_most_three_submits():
    driven = refusing([job(f"j{n}", allocation=ANY, nodes=n) for n in range(1, 9)], lambda request: True)
    assert ({each.reason for each in driven.run.jobs}, len(driven.submitted())) == ({Reason.REJECTED}, 3)


@pytest.mark.parametrize(
    ("size", "numbers"),
    [
        ({"tasks": 9}, "it needs 9 CPUs, and its allocation has 2 nodes of 4 CPUs"),
        ({"cpus_per_task": 5}, "it needs 5 CPUs on one node, and its allocation's nodes have 4"),
        ({"gpus": 1}, "it needs 1 GPUs on one node, and its allocation's nodes have 0"),
    ],
)
def test_a_job_that_can_never_fit_is_rejected_with_the_numbers(size, numbers):
    driven = Shared(job("big", allocation=TWO, **size), job("small", allocation=TWO))
    driven.begin("1")
    assert (driven.run.jobs[0].reason, driven.run.jobs[0].detail) == (Reason.REJECTED, numbers)
    assert driven.where("small") == [["1-0"]]


@pytest.mark.parametrize(("late_by", "reasons"), [(0, [Reason.TIMEOUT]), (300, [Reason.PREEMPTED, None])])
def test_a_job_that_is_cut_off_goes_on_for_nothing_unless_it_had_nearly_all_the_time(late_by, reasons):
    driven = Shared(job("first", allocation=TWO._replace(idle=999)))
    driven.begin("1")
    driven.write("first", 0)
    driven.wait(late_by)
    driven.send(m.AddJobs([job("a", allocation=TWO._replace(idle=999), infra_retries=0)]))
    driven.write("a")
    driven.wait(600 - late_by)
    driven.set("1", Phase.ENDED, cause=Reason.TIMEOUT)
    driven.write("a", 143, signal="TERM")
    driven.wait(5)
    if "2" in driven.rows:
        driven.begin("2")
    assert driven.reasons("a") == reasons


def test_a_job_that_started_too_late_for_its_own_time_gets_one_more_allocation():
    driven = Shared(job("a", allocation=TWO, time=590, infra_retries=0))
    for number in "1", "2":
        driven.begin(number)
        driven.wait(40)
        driven.write("a")
        driven.wait(560)
        driven.set(number, Phase.ENDED, cause=Reason.TIMEOUT)
        driven.write("a", 143, signal="TERM")
        driven.wait(5)
    assert driven.reasons("a") == [Reason.PREEMPTED, Reason.TIMEOUT]


def test_a_job_that_is_not_expected_to_fit_waits_for_the_next_allocation():
    driven = Shared(job("first", allocation=TWO), job("long", ("first",), allocation=TWO, time=400))
    driven.begin("1")
    driven.write("first")
    driven.wait(300)
    driven.write("first", 0)
    driven.begin("2")
    assert (driven.where("long"), driven.rows["1"].phase) == ([["2-0"]], Phase.ENDED)


@pytest.mark.parametrize("listed", [True, False])
def test_only_the_jobs_on_a_dead_node_go_again_even_if_their_launcher_exits_with_0(listed):
    spec = TWO._replace(nodes=3)
    driven = Shared(job("wide", allocation=spec, tasks=8), job("other", allocation=spec))
    driven.begin("1", nodes=3)
    driven.write("other")
    driven.silent.add("1-1")
    if not listed:
        driven.set("1", Phase.RUNNING, nodes=("1-0", "1-2"))
    driven.write("wide", 0)
    driven.wait(100 if listed else 10)
    driven.write("other", 0)
    assert (driven.reasons("wide"), driven.reasons("other")) == ([Reason.NODE_FAIL, None], [None])
    assert (driven.where("wide"), len(driven.submitted())) == ([["1-0", "1-1"], ["1-0", "1-2"]], 1)


def test_after_an_outage_the_rest_of_a_job_that_lost_a_node_gets_its_time_to_stop():
    driven = Shared(job("wide", allocation=TWO, tasks=8, infra_retries=0))
    driven.begin("1")
    driven.write("wide")
    driven.silent.add("1-1")
    while not driven.made(m.WriteCancelFiles):
        driven.wait(1)
    driven.answers[m.ScanRecords] = lambda effect: m.CallFailed(effect, "down")
    driven.wait(30)
    driven.answers.clear()
    scans = len(driven.made(m.ScanRecords))
    while len(driven.made(m.ScanRecords)) == scans:
        driven.wait(1)
    driven.wait(5)
    assert driven.reasons("wide") == [None]
    driven.wait(10)
    assert driven.reasons("wide") == [Reason.NODE_FAIL]


def test_a_new_allocation_is_asked_for_if_what_is_left_is_too_small():
    driven = Shared(job("a", allocation=TWO, tasks=8))
    driven.begin("1")
    driven.silent.add("1-1")
    driven.write("a", 1)
    driven.wait(100)
    assert [batch.size.request.exclude_nodes for batch in driven.submitted()] == [(), ("1-1",)]


def test_what_is_left_after_a_node_s_death_is_kept_for_a_retry_that_fits():
    three = AllocationSpec(nodes=3, time=600)
    driven = Shared(job("fits", allocation=three, nodes=2))
    driven.begin("1", nodes=3)
    driven.write("fits")
    driven.send(m.AddJobs([job("wide", allocation=three, nodes=3, exclusive=True)]))
    [[alive, dead]] = driven.where("fits")
    driven.silent.add(dead)
    driven.set("1", Phase.RUNNING, nodes=tuple({"1-0", "1-1", "1-2"} - {dead}))
    driven.wait(45)
    assert [each.scheduler_id for each in driven.run.jobs[0].attempts] == ["1", "1"]
    assert alive in driven.where("fits")[1]


def test_a_lock_keeps_jobs_apart_across_executors():
    driven = Shared(
        job("a", locks=("db",)), job("b", executor="other", locks=("db", "port")), job("c", locks=("port",))
    )
    assert [bool(each.attempts) for each in driven.run.jobs] == [True, False, True]
    for name, started in (("a", False), ("c", True)):
        driven.runs(name)
        driven.wait(2)
        assert bool(driven.run.jobs[1].attempts) == started


@pytest.mark.parametrize(("found", "given"), [(("3", "5"), [("3",), ("5",)]), ((), [(), (), ()])])
def test_this_machines_gpus_are_shared_out_and_ignored_if_there_are_none(found, given):
    driven = Driven(abilities=Abilities(frozenset(), "", queued=False), max_jobs=8)
    driven.answers[m.DescribeHost] = lambda effect: NodeCapacity("here", 8, found)
    driven.send(m.AddJobs([job(name, gpus=1) for name in "abc"]))
    assert [
        tuple(gpu for share in batch.attempts[0].shares for gpu in share.gpus) for batch in driven.submitted()
    ] == given


def cannot_reach(effect):
    return m.CallFailed(effect, "down")


@pytest.mark.parametrize("code", [0, 1])
def test_an_exit_code_that_its_nodes_could_not_confirm_is_no_verdict(code):
    driven = Shared(job("a", allocation=TWO, tasks=8), outage_limit=20)
    driven.begin("1")
    driven.silent.add("1-1")
    driven.answers[m.Poll] = cannot_reach
    driven.write("a", code)
    driven.wait(60)
    assert (driven.reasons("a"), driven.run.jobs[0].last.may_still_run) == ([Reason.UNREACHABLE], True)


def test_a_cancel_whose_file_cannot_be_written_is_not_called_done():
    driven = Shared(job("a", allocation=TWO), job("b", allocation=TWO))
    driven.begin("1")
    driven.write("a")
    driven.answers[m.WriteCancelFiles] = lambda effect: m.CallFailed(effect, "disk full", True, isolated=True)
    driven.send(m.CancelJobs([0], Verdict(Reason.USER)))
    driven.write("b", 0)
    assert [each.reason for each in driven.run.jobs] == [Reason.UNREACHABLE, None]


def test_the_share_of_a_job_that_could_not_be_stopped_is_not_given_again():
    driven = Shared(job("a", allocation=TWO, tasks=4), *(job(name, allocation=TWO, tasks=4) for name in "bc"))
    driven.begin("1")
    driven.write("a")
    driven.answers[m.WriteCancelFiles] = lambda effect: m.CallFailed(effect, "disk full", True, isolated=True)
    driven.send(m.CancelJobs([0], Verdict(Reason.USER)))
    driven.wait(2)
    assert (driven.where("c"), len(driven.submitted())) == ([], 2)


def test_an_allocation_is_not_cancelled_under_a_job_that_is_left_to_resume():
    driven = Shared(job("runs", allocation=TWO), job("failed", allocation=TWO), outage_limit=5)
    driven.begin("1")
    driven.write("runs")
    driven.answers[m.Poll] = cannot_reach
    driven.write("failed", 3)
    driven.wait(60)
    assert [each.reason for each in driven.run.jobs] == [Reason.UNREACHABLE, Reason.EXIT_CODE]
    assert not driven.made(m.Cancel)


def test_a_job_too_large_for_two_running_allocations_is_rejected_once():
    spec = TWO._replace(at_once=2)
    driven = Shared(*(job(name, allocation=spec, tasks=8) for name in "ab"))
    driven.begin("1")
    driven.begin("2")
    driven.send(m.AddJobs([job("big", allocation=spec, tasks=9)]))
    assert driven.reasons("big") == [Reason.REJECTED]


def test_a_job_that_is_out_of_reach_keeps_its_locks_until_resume():
    driven = Shared(job("a", locks=("db",)), job("b", locks=("db",)), outage_limit=20)
    driven.start("a")
    driven.answers[m.Poll] = cannot_reach
    driven.wait(60)
    assert [(each.reason, len(each.attempts)) for each in driven.run.jobs] == [
        (Reason.UNREACHABLE, 1),
        (Reason.UNREACHABLE, 0),
    ]
    del driven.answers[m.Poll]
    driven.end("a")
    driven.resume()
    driven.wait(5)
    assert [each.state for each in driven.run.jobs] == [State.PASSED, State.PENDING]


def scans_in(driven, seconds):
    before = len(driven.made(m.ScanRecords))
    driven.wait(seconds)
    return len(driven.made(m.ScanRecords)) - before


@pytest.mark.parametrize(("lasts", "scans"), [(0.1, range(30, 50)), (3, range(10, 16)), (30, range(1, 10))])
def test_records_are_scanned_more_often_for_a_while_after_a_short_job(lasts, scans):
    driven = Shared(*(job(name, allocation=TWO, tasks=8) for name in "abc"))
    driven.begin("1")
    driven.write("a", 0, then_wait=0)
    while not driven.where("b"):
        driven.wait(0.01)
    driven.wait(lasts)
    driven.write("b", 0, then_wait=0)
    while not driven.where("c"):
        driven.wait(0.01)
    assert scans_in(driven, 0.4) in scans
    driven.wait(2 * lasts + 2)
    assert scans_in(driven, 0.4) < 5


def calls_to_place(count, monkeypatch):
    """How often a kind of job is looked at, when each job has a time limit of its own."""
    calls, order = [], WaitingJobs._order
    monkeypatch.setattr(WaitingJobs, "_order", lambda self, kind: calls.append(1) or order(self, kind))
    driven = Shared(*(job(f"j{n}", allocation=TWO, time=100 + n / 4) for n in range(count)))
    driven.begin("1")
    assert driven.run.counts[State.PENDING] == 8
    monkeypatch.undo()
    return len(calls)


def test_the_work_to_place_a_job_does_not_grow_with_the_number_of_time_limits(monkeypatch):
    assert calls_to_place(800, monkeypatch) < 2 * calls_to_place(50, monkeypatch)


def test_what_a_refused_allocation_showed_is_not_learned_again_after_a_resume():
    free = AllocationSpec(time=600)
    jobs = [job("small", allocation=free), job("huge", ("small",), allocation=free, nodes=9)]
    driven = refusing(jobs, lambda request: request.nodes == 9)
    driven.set("1", Phase.ENDED)
    driven.resume()
    driven.wait(5)
    assert [batch.size.request.nodes for batch in driven.submitted()] == [9, 1, 1]


def test_jobs_that_each_have_a_size_of_their_own_all_run_and_few_kinds_are_looked_at():
    driven = Shared(*(job(f"j{number}", allocation=TWO, memory=100 + number) for number in range(150)))
    driven.begin("1")
    [pool] = driven.core._submitters["it"]._pools.values()
    assert (len(pool), len(pool._waiting.kinds())) == (142, MOST_KINDS)
    while running := [each.name for each in driven.run.jobs if each.in_flight]:
        for name in running:
            driven.write(name, 0, then_wait=0)
        driven.wait(1.5)
    assert driven.run.counts[State.PASSED] == 150


def test_a_node_that_died_while_no_runner_watched_is_not_taken_for_a_timeout():
    driven = Shared(job("a", allocation=TWO, infra_retries=0))
    driven.begin("1")
    driven.write("a")
    driven.silent.update(*driven.where("a"))
    driven.set("1", Phase.ENDED, cause=Reason.TIMEOUT)
    driven.resume()
    driven.wait(200)
    assert driven.reasons("a") == [Reason.NODE_FAIL]
