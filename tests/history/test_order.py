"""What the core does with past run times and remembered nodes."""

from random import Random

import pytest

from executors.core import messages as m
from executors.core.jobs.ready import Ready, ReadyQueue
from executors.model.jobs import AllocationSpec, Pack
from executors.model.past import NO_PAST, Expected, Past, Quarantine
from executors.model.states import Reason
from executors.model.submissions import QueueFull
from tests.rules.driven import ABILITIES, EPOCH, Driven, job
from tests.rules.test_core import excluded, with_a_bad_node
from tests.rules.test_pool import Shared

ONE_NODE = AllocationSpec(nodes=1, time=600)


class Took(Past):
    def __init__(self, *quarantines, **seconds):
        self._seconds, self._quarantines = seconds, quarantines

    def expected(self, jobs):
        return {j.name: Expected(*[self._seconds[j.name]] * 2) for j in jobs if j.name in self._seconds}

    def quarantines(self):
        return self._quarantines


def batches(driven):
    driven.wait(1)
    return ["".join(each.spec.name for each in batch.attempts) for batch in driven.submitted()]


def on_two_cpus(*jobs, past):
    return Driven(*jobs, past=past, abilities=ABILITIES._replace(queued=False))


def test_an_array_stays_whole_and_has_its_longest_first():
    jobs = [job(name) for name in "abcde"]
    assert batches(Driven(*jobs)) == ["abcde"]
    assert batches(Driven(*jobs, past=Took(a=1, b=1.1, c=90, e=8))) == ["cdeab"]  # d counts as average


def test_the_longest_jobs_request_is_submitted_first():
    assert batches(Driven(job("a"), job("b", tasks=2), past=Took(a=1, b=9))) == ["b", "a"]


def test_packs_keep_their_jobs():
    jobs = [job(name, pack=Pack(2, 2)) for name in "abcd"]
    assert batches(Driven(*jobs, past=Took(a=1, b=50, c=1, d=60))) == ["ba", "dc"]


def test_what_waits_for_a_job_counts_and_overtakes_older_ready_jobs():
    jobs = [job("a"), job("b"), job("c"), job("x"), job("y", ("x",)), job("z", ("y",))]
    driven = on_two_cpus(*jobs, past=Took(a=5, b=6, c=7, x=1, y=1, z=9))
    assert batches(driven) == ["x", "c"]
    driven.runs("x")
    driven.wait(2)
    assert batches(driven) == ["x", "c", "y"]


def test_a_long_chain_needs_no_recursion():
    chain = [job(f"{n}", (f"{n - 1}",) if n else ()) for n in range(3000)]
    assert batches(Driven(job("a"), *chain, past=Took(a=100, **{each.name: 1 for each in chain}))) == ["0a"]


def test_a_cost_stands_in_for_the_run_time():
    jobs = [job("a")._replace(cost=50), job("b"), job("c")._replace(cost=-1)]
    assert batches(Driven(*jobs, past=Took(a=1, b=20, c=99))) == ["abc"]


def test_a_job_that_needs_the_whole_machine_does_not_wait_behind_a_long_one():
    assert batches(on_two_cpus(job("a"), job("w", tasks=2), past=Took(a=99, w=1))) == ["w"]
    assert batches(on_two_cpus(job("a"), job("w", tasks=2), past=NO_PAST)) == ["a"]


def test_the_oldest_job_is_the_first_to_reach_its_pend_limit():
    driven = Driven(job("a", max_pend_time=60), past=Took(a=1, b=99))
    driven.answers[m.Submit] = lambda effect: [QueueFull("full")]
    driven.wait(40)
    driven.send(m.AddJobs([job("b", max_pend_time=60)]))
    driven.wait(25)
    assert [each.reason for each in driven.run.jobs] == [Reason.PEND_TIMEOUT, None]


def test_an_allocation_starts_its_longest_jobs_first():
    driven = Shared(*(job(name, allocation=ONE_NODE) for name in "abcdef"), past=Took(a=1, b=2, e=90, f=80))
    driven.begin("1", nodes=1)
    assert [each.name for each in driven.run.jobs if each.attempts] == list("cdef")


@pytest.mark.parametrize(("took", "limit", "fits"), [(30, 590, True), (300, None, False)])
def test_past_run_times_decide_what_still_fits(took, limit, fits):
    late = job("late", ("first",), allocation=ONE_NODE, time=limit)
    for past in Took(late=took), NO_PAST:
        driven = Shared(job("first", allocation=ONE_NODE, time=500), late, past=past)
        driven.begin("1", nodes=1)
        driven.write("first")
        driven.wait(400)
        driven.write("first", 0)
        assert bool(driven.where("late")) == (fits if past is not NO_PAST else not fits)


def test_a_bad_node_stays_out_of_the_next_run_until_its_time_is_up():
    [found] = with_a_bad_node().core.quarantines()
    assert (found.node, found.offences, 300 <= found.until - EPOCH < 400) == ("bad", 1, True)
    elsewhere = Quarantine("another scheduler", "n1", EPOCH + 999, 1)
    driven = Driven(job("soon"), past=Took(found, elsewhere))
    driven.wait(400)
    driven.send(m.AddJobs([job("later")]))
    driven.wait(1)
    assert excluded(driven) == [("bad",), ()]
    assert "an earlier run found bad bad" in driven.run.notices[0].text
    assert driven.core.quarantines() == []

    driven = Driven(job("soon"), past=Took(found), blame_nodes=False)
    driven.wait(1)
    assert excluded(driven) == [()]


def test_the_queue_agrees_with_a_sorted_list():
    random, queue, model = Random(1), ReadyQueue(), []
    for arrival in range(1, 3000):
        if not model or random.random() < 0.52:
            first = random.random() < 0.1
            ready = Ready(None, 0, arrival, priority=random.choice([0, 0, 1, 2, 3]))
            queue.add(ready, first)
            model.append((-arrival if first else arrival, ready))
            continue
        oldest = random.random() < 0.3
        model.sort(key=lambda each: (0 if oldest or each[0] < 0 else 9 - each[1].priority, each[0]))
        assert (queue.pop_oldest() if oldest else queue.pop()) == model.pop(0)[1]
        assert (len(queue), [each[1] for each in queue]) == (len(model), [each[1] for each in sorted(model)])
