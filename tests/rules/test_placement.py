"""Which job starts where, and how full that keeps an allocation."""

import heapq
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from executors.core.filling.placement import Kind, Node, Nodes, WaitingJobs, shares_for
from executors.core.jobs.ready import Ready
from executors.journal.replay import JobState
from executors.model.attempts import NodeCapacity, Share
from executors.model.jobs import JobSpec, Request
from executors.model.needs import Need


def capacities(count=4):
    return [NodeCapacity(f"n{n}", 8, ("0", "1"), 1000) for n in range(1, count + 1)]


@pytest.mark.parametrize(
    ("request_", "expected"),
    [
        (Request(), [("n2", 1, 1)]),  # the fullest node that will do
        (Request(tasks=4), [("n1", 4, 4)]),
        (Request(tasks=10), [("n1", 8, 8), ("n2", 2, 2)]),
        (Request(nodes=2, tasks=3), [("n1", 2, 2), ("n2", 1, 1)]),
        (Request(tasks=8, tasks_per_node=4), [("n1", 4, 4), ("n3", 4, 4)]),
        (Request(tasks=3, cpus_per_task=4), [("n1", 2, 8), ("n3", 1, 4)]),
        (Request(exclusive=True), [("n1", 1, 8)]),
        (Request(gpus=2), [("n1", 1, 1)]),
        (Request(memory=500), [("n1", 1, 1)]),
        (Request(nodes=3, exclusive=True), None),
        (Request(tasks=20), None),
    ],
)
def test_where_a_job_goes(request_, expected):
    nodes = [Node(each) for each in capacities(3)]
    nodes[1].take(Share("n2", 5, 5, ("0",), 600))
    shares = shares_for(Need.of(request_), nodes)
    assert (shares and [share[:3] for share in shares]) == expected


def test_a_job_that_fits_on_one_node_waits_for_one():
    nodes = [Node(each) for each in capacities(2)]
    for node in nodes:
        node.take(node.share(Need(2), 2))
    assert shares_for(Need(8), nodes) is None
    assert [share.tasks for share in shares_for(Need(12), nodes)] == [6, 6]


def test_a_job_gets_whole_cores_and_gpus_for_each_task():
    nodes = [Node(each._replace(threads=2)) for each in capacities(2)]
    shares = shares_for(Need(3, gpus=1, gpus_per_task=1), nodes)
    assert shares == (Share("n1", 2, 2, ("0", "1"), 0, 0b11), Share("n2", 1, 2, ("0",), 0, 0b11))


def play(jobs, widest_first=True):
    """Runs pairs of a need and a duration on four nodes. Gives each job's start, and the last end."""
    nodes, waiting = Nodes(capacities()), WaitingJobs(widest_first)
    for number, (need, _) in enumerate(jobs):
        waiting.add(Kind(need), Ready(JobState(number, JobSpec("", "")), 0, 0))
    now, ends, starts = 0, [], {}
    while True:
        for ready, _, shares in waiting.place(lambda kind: [(nodes, list(nodes.by_name.values()))]):
            need, seconds = jobs[number := ready.job.number]
            assert sum(share.tasks for share in shares) == need.tasks
            assert len({share.node for share in shares}) == len(shares) == (need.nodes or len(shares))
            starts[number] = now
            heapq.heappush(ends, (now + seconds, number))
        for name in nodes.by_name:
            held = [share for shares in nodes.held.values() for share in shares if share.node == name]
            gpus = [gpu for share in held for gpu in share.gpus]
            assert sum(share.cpus for share in held) <= 8 and sum(share.memory for share in held) <= 1000
            assert len(gpus) == len(set(gpus))
            assert sum(share.cpu_mask for share in held).bit_count() == sum(share.cpus for share in held)
        if not ends:
            return starts, now
        now, number = heapq.heappop(ends)
        nodes.release(number)


REQUESTS = st.builds(
    Request,
    nodes=st.sampled_from([None, None, 1, 2, 4]),
    tasks=st.integers(1, 4),
    cpus_per_task=st.sampled_from([None, 2]),
    gpus=st.sampled_from([None, 1, 2]),
    memory=st.sampled_from([None, 400, 1000]),
    exclusive=st.booleans(),
    gpus_per_task=st.none(),
)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(st.tuples(REQUESTS.map(Need.of), st.integers(1, 5)), max_size=25), st.booleans())
def test_every_job_starts_and_nothing_is_given_twice(jobs, widest_first):
    assert len(play(jobs, widest_first)[0]) == len(jobs)


def test_narrow_jobs_do_not_starve_a_wide_one():
    wide = [(Need(20), 10), (Need(32), 1), (Need(32), 1)]
    starts, end = play([*((Need(), 1 + n % 7 / 10) for n in range(2000)), *wide])
    assert max(starts[n] for n in range(2000, 2003)) < 5 < 80 < end


def test_a_mixed_suite_keeps_the_nodes_full():
    random = Random(1)
    jobs = [(Need(random.randint(1, 16)), random.uniform(2, 4)) for _ in range(120)]
    assert play(jobs)[1] <= 1.09 * sum(need.cpus * seconds for need, seconds in jobs) / 32
