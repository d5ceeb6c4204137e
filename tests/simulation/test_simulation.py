import pytest

from executors.model.states import State
from tests.simulation import transitions
from tests.simulation.mutations import MUTATIONS, failure
from tests.simulation.scale import run_many
from tests.simulation.story import FAULTS, Story


@pytest.mark.timeout(900)
def test_every_invariant_holds_through_every_kind_of_fault_and_every_transition():
    """It goes on past its 400 seeds, with those that have a theme, until the rarest transition is made."""
    dealt, crashes = set(), 0
    with transitions.counted() as fired:
        for seed in [*range(400), *range(401, 4000, 3)]:
            if seed > 400 and all(fired.values()):
                break
            story = Story(seed)
            try:
                story.play()
            except Exception as error:
                error.add_note(f"make replay SEED={seed}")
                raise
            dealt.update(story.faults.dealt)
            crashes += story.crashes
    assert [transition for transition, count in fired.items() if not count] == []
    assert dealt == set(FAULTS)
    assert crashes > 50


@pytest.mark.parametrize(
    "seed", [1255, 1482, 3125, 3275, 4049, 5861, 6299, 8030, 6091, 7123, 16730, 17074, 20796, 20890, 52140]
)
def test_a_seed_that_once_found_a_fault(seed):
    assert not failure(seed)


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
