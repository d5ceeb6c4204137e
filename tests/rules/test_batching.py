import pytest

from executors.core.filling.batching import (
    AllocationSize,
    BatchKey,
    allocation_size,
    key_of,
    left_out,
    most_jobs,
    within,
)
from executors.model.jobs import ExecutorSpec, Pack, Plan, Request
from executors.model.needs import Need
from executors.model.submissions import Abilities

RICH = Abilities(frozenset(Request._fields), "", array_size=1000, spread="spread {workers}")
ONE_NODE = RICH._replace(spread="")
POOR = Abilities(frozenset({"nodes", "tasks", "queue"}), "")


def shape(memory=None, avoid=(), abilities=RICH, pack=None, **request):
    return key_of(Plan(request=Request(**request), pack=pack), memory, avoid, abilities)


def test_jobs_share_an_array_if_the_scheduler_could_not_tell_them_apart():
    assert shape(time=61) == shape(time=120) != shape(time=121)
    assert key_of(Plan(retries=3, cwd="x"), None, (), RICH) == shape()
    assert shape(memory=8).request.memory == 8


def test_nodes_to_avoid_matter_only_where_they_can_be_excluded():
    assert shape(avoid=("n1",)).avoid == ("n1",)
    assert shape(avoid=("n1",), abilities=POOR).avoid == ()


def test_how_many_go_together():
    pack = shape(pack=Pack(50))
    assert [most_jobs(shape(), RICH), most_jobs(shape(), POOR), most_jobs(pack, POOR)] == [1000, 1, 50]
    assert most_jobs(pack, POOR._replace(queued=False)) == 1


def test_an_array_asks_for_what_one_element_needs():
    assert allocation_size(shape(tasks=2, time=30), 100, RICH) == AllocationSize(Request(tasks=2, time=60))


@pytest.mark.parametrize(
    ("time", "jobs", "at_once", "asked"),
    [(10, 50, 1, 540), (60, 9, 4, 180), (60, 2, 4, 60), (None, 9, 4, None)],
)
def test_a_pack_has_time_for_all_its_jobs(time, jobs, at_once, asked):
    room = allocation_size(shape(time=time, pack=Pack(50, at_once)), jobs, RICH)
    assert (room.request.time, room.workers) == (asked, min(jobs, at_once))


@pytest.mark.parametrize(
    ("abilities", "one", "whole", "workers", "spread"),
    [
        (RICH, {"nodes": 1, "memory": 5}, {"tasks": 4, "memory": 5}, 4, True),
        (
            RICH,
            {"exclusive": True},
            {"nodes": 4, "tasks": 4, "tasks_per_node": 1, "exclusive": True},
            4,
            True,
        ),
        (RICH, {"tasks": 3}, {"tasks": 12}, 4, False),
        (RICH, {"nodes": 2}, {"nodes": 8, "tasks": 8}, 4, False),
        (RICH, {"tasks": 3, "gpus": 1}, {"nodes": 4, "tasks": 12, "gpus": 1}, 4, False),
        (
            RICH,
            {"tasks": 8, "tasks_per_node": 4, "gpus": 1},
            {"nodes": 8, "tasks": 32, "tasks_per_node": 4, "gpus": 1},
            4,
            False,
        ),
        (ONE_NODE, {"cpus_per_task": 2, "memory": 5}, {"cpus_per_task": 8, "memory": 20}, 4, False),
        (ONE_NODE, {"tasks": 3}, {"tasks": 3}, 1, False),
        (ONE_NODE, {"exclusive": True}, {"exclusive": True}, 1, False),
        (POOR, {}, {}, 4, False),
    ],
)
def test_a_pack_has_room_for_its_workers(abilities, one, whole, workers, spread):
    assert allocation_size(BatchKey(Request(**one), Pack(50, 4)), 50, abilities)[:3] == (
        Request(**whole),
        workers,
        spread,
    )


def test_cpus():
    requests = Request(), Request(nodes=2, tasks_per_node=3, cpus_per_task=4)
    assert [Need.of(each).cpus for each in requests] == [1, 24]


def test_what_cannot_be_asked_for_is_said():
    request, spec = Request(nodes=1, memory=5, queue="q", time=60), ExecutorSpec("far", "cobalt")
    assert left_out(Plan(request=request), spec, POOR) == [
        "far: `memory` has no meaning for cobalt, and is left out."
    ]
    assert len(left_out(Plan(request=request), spec, Abilities(frozenset(), ""))) == 2


def test_a_job_that_asks_to_be_alone_shares_no_array_and_no_pack():
    plans = [Plan(), Plan(alone=True), Plan(alone=True, pack=Pack(9))]
    assert [most_jobs(key_of(plan, None, (), RICH), RICH) for plan in plans] == [1000, 1, 1]


def test_a_site_can_only_lower_the_array_size():
    sizes = [within(RICH, ExecutorSpec("it", "any", array_size=size)).array_size for size in (None, 1, 5000)]
    assert sizes == [1000, 1, 1000]
