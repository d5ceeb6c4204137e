"""`--dry-run` shows the submits that the core would make."""

import pytest

from executors.core.preview import preview
from executors.model.jobs import AllocationSpec, Expect, Pack
from executors.model.submissions import Phase
from tests.rules.driven import Driven, job


def names(batches):
    return ["".join(attempt.spec.name for attempt in batch.attempts) for batch in batches]


def previewed(driven, jobs):
    return [batch for _, batch in preview(driven.run.spec, jobs, driven._describe)]


@pytest.mark.parametrize(
    ("jobs", "executor", "submits"),
    [
        ([job(name) for name in "abcd"], {}, ["abcd"]),
        ([job(name, locks=("licence",)) for name in "abcd"], {}, ["a", "b", "c", "d"]),
        ([job(name) for name in "abcd"], {"max_jobs": 2}, ["ab", "cd"]),
        ([job(name, pack=Pack(3)) for name in "abcd"], {}, ["abc", "d"]),
        ([job("a"), job("b"), job("c", ("a",)), job("d", ("b",))], {}, ["ab", "cd"]),
    ],
)
def test_it_has_the_submits_of_a_real_run(jobs, executor, submits):
    driven = Driven(*jobs, **executor)
    while driven.run.live:
        driven.wait(40)
        for each in driven.run.jobs:
            if each.in_flight:
                driven.runs(each.name)
                driven.set(each.last.scheduler_id, Phase.ENDED)
    assert names(previewed(driven, jobs)) == names(driven.submitted()) == submits


def test_a_job_after_one_that_expects_a_failure_or_some_output_is_shown_as_it_is():
    expect = Expect(returncode=(3,), stdout=("done",))
    batches = previewed(Driven(), [job("a", expect=expect), job("b", ("a",))])
    assert (names(batches), batches[0].attempts[0].plan.expect) == (["a", "b"], expect)


def test_an_allocation_is_one_submit_for_jobs_of_any_size():
    shared = AllocationSpec(nodes=2)
    jobs = [job("a", allocation=shared), job("b", ("a",), allocation=shared, tasks=500, gpus=4)]
    [batch] = previewed(Driven(), jobs)
    assert (names([batch]), batch.size.request.nodes) == (["ab"], 2)
