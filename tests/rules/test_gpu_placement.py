"""Which GPUs a job on several nodes gets."""

from executors.core.filling.placement import Nodes, shares_for
from executors.model.attempts import NodeCapacity, Share
from executors.model.needs import Need


def gpus_given(there, taken):
    nodes = Nodes(NodeCapacity(f"n{n}", 4, tuple(ids)) for n, ids in enumerate(there))
    nodes.take(0, [Share(f"n{n}", 1, 1, tuple(ids)) for n, ids in enumerate(taken)])
    shares = shares_for(Need(tasks=2, nodes=2, gpus=1), nodes.by_name.values())
    return shares and [gpu for share in shares for gpu in share.gpus]


def test_they_have_the_same_ids_on_each_node():
    assert gpus_given(["01", "01"], ["0", ""]) == ["1", "1"]


def test_it_waits_for_the_same_ids_where_the_nodes_are_alike():
    assert gpus_given(["01", "01"], ["0", "1"]) is None


def test_it_takes_different_ids_where_the_nodes_have_no_others():
    assert gpus_given(["01", "23"], ["", ""]) == ["0", "2"]


def test_one_that_two_jobs_hold_after_a_resume_is_free_when_both_have_left():
    nodes = Nodes([NodeCapacity("n", 4, ("0",))])
    for job in (0, 1):
        nodes.take(job, [Share("n", 1, 1, ("0",))])
    nodes.release(0)
    assert nodes.by_name["n"].gpus == []
    nodes.release(1)
    assert nodes.by_name["n"].gpus == ["0"]
