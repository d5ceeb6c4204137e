import re

import pytest

from executors.model.states import State
from tests.simulation.mutations import MUTATIONS, failure
from tests.simulation.scale import run_many
from tests.simulation.story import FAULTS, Story


def test_every_invariant_holds_through_every_kind_of_fault():
    dealt, crashes = set(), 0
    for seed in range(800):
        story = Story(seed)
        try:
            story.play()
        except Exception as error:
            error.add_note(f"make replay SEED={seed}")
            raise
        dealt.update(story.luck.dealt)
        crashes += story.crashes
    assert dealt == set(FAULTS)
    assert crashes > 100


def test_a_listing_that_was_asked_for_before_a_local_jobs_id_was_known_does_not_lose_it():
    trace = []
    assert failure(1420, trace=trace.append) is None
    # The seed still has that race: a listing with only one of two live shells, and then the other's id.
    assert re.search(r"poll \['rj-0/1'\]: .*'rj-0/3'\]\n.*Queued\(\[2\], \['3@login'\]", "\n".join(trace))


@pytest.mark.parametrize("safeguard", MUTATIONS)
def test_it_fails_without(safeguard):
    assert any(failure(seed, without=safeguard) for seed in range(500))


def test_a_seed_replays_exactly():
    for seed in range(20):
        first, second = [], []
        failure(seed, trace=first.append)
        failure(seed, trace=second.append)
        assert first == second
        assert first


def test_thousands_of_jobs_go_in_few_submits(tmp_path):
    run, _ = run_many(3000, str(tmp_path))
    assert run.counts[State.PASSED] == 3000
    assert run.submissions <= 10
