"""Works out which tests wait for which, from DEPENDS and fixtures."""

from collections.abc import Sequence
from typing import NamedTuple

from executors.ctest.listing import Test

Names = tuple[str, ...]


class Links(NamedTuple):
    needs: Names = ()  # the setups of its fixtures
    after: Names = ()
    brings: Names = ()  # the setups and clean-ups of its fixtures


def job_names(tests: Sequence[Test], prefix: str) -> list[str]:
    """Tests may share a name, and jobs may not. The second `io` becomes `io (2)`."""
    taken, seen = {test.name for test in tests}, dict[str, int]()
    names = []
    for test in tests:
        name, number = test.name, seen.get(test.name, 0) + 1
        while number > 1 and (name := f"{test.name} ({number})") in taken:
            number += 1
        seen[test.name] = number
        taken.add(name)
        names.append(prefix + name)
    return names


def links(tests: Sequence[Test], names: Sequence[str]) -> list[Links]:
    """The list's DEPENDS holds every edge that the fixtures make, but does not say which must pass."""
    by_name = {test.name: name for test, name in zip(reversed(tests), reversed(names), strict=True)}
    setups: dict[str, list[str]] = {}
    clean_ups: dict[str, list[str]] = {}
    for test, name in zip(tests, names, strict=True):
        for table, key in ((setups, "FIXTURES_SETUP"), (clean_ups, "FIXTURES_CLEANUP")):
            for fixture in test.items(key):
                table.setdefault(fixture, []).append(name)
    found = []
    for test in tests:
        fixtures = () if test.properties.get("DISABLED") else test.items("FIXTURES_REQUIRED")
        needs = {each: None for fixture in fixtures for each in setups.get(fixture, ())}
        brings = needs | {each: None for fixture in fixtures for each in clean_ups.get(fixture, ())}
        after = {by_name[each]: None for each in test.items("DEPENDS") if each in by_name}
        found.append(Links(tuple(needs), tuple(each for each in after if each not in needs), tuple(brings)))
    return found
