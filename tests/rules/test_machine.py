"""How a host with no queue is dealt out to jobs whose `allocation` keys differ."""

from itertools import permutations

import pytest

from executors.core import messages as m
from executors.model.attempts import NodeCapacity
from executors.model.jobs import AllocationSpec
from tests.rules.driven import ABILITIES, Driven, job

SMALL, LARGE = AllocationSpec(cpus=1, gpus=1, memory=100), AllocationSpec(cpus=3, gpus=3, memory=900)


class OnHost(Driven):
    def __init__(self, *jobs):
        super().__init__(*jobs, abilities=ABILITIES._replace(queued=False, array_size=1))
        self.wait(1)

    def usual_answer(self, effect):
        if isinstance(effect, m.Prepare | m.DescribeHost):
            return NodeCapacity("here", 4, ("a", "b", "c"), 1000)
        return super().usual_answer(effect)

    def started(self):
        attempts = [attempt for batch in self.submitted() for attempt in batch.attempts]
        return {each.spec.name: each.shares and each.shares[0] for each in attempts}


@pytest.mark.parametrize("specs", list(permutations([SMALL, LARGE, None], 2)))
def test_a_job_gets_the_same_whatever_came_before_it(specs):
    first, second = specs
    asked = {"gpus": 3, "cpus_per_task": 4, "allocation": second}
    driven = OnHost(job("first", allocation=first), job("second", ("first",), **asked))
    driven.runs("first")
    driven.wait(5)
    assert driven.started()["second"] == OnHost(job("second", **asked)).started()["second"]


def test_each_allocation_limits_only_its_own_jobs():
    small = (job(f"small{n}", allocation=SMALL) for n in range(2))
    driven = OnHost(job("plain0"), job("plain1"), *small)
    assert list(driven.started()) == ["plain0", "plain1", "small0"]


def test_together_they_have_no_gpu_twice_and_no_more_cpus_than_the_host():
    jobs = job("small", allocation=SMALL, gpus=1), job("large", allocation=LARGE, gpus=2, cpus_per_task=3)
    driven = OnHost(*jobs, job("plain"))
    assert {name: share.gpus for name, share in driven.started().items()} == {
        "small": ("a",),
        "large": ("b", "c"),
    }
    driven.runs("small")
    driven.wait(5)
    assert "plain" in driven.started()
