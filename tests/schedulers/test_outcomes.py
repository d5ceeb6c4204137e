from itertools import permutations

from executors.plugin import QueueFull, Refused, Unclear


def test_outcomes_of_different_kinds_differ():
    for one, other in permutations([Refused("x"), QueueFull("x"), Unclear("x")], 2):
        assert one != other
        assert one not in [other]
    assert len({Refused("x"), QueueFull("x"), Refused("x")}) == 2
