"""Reads the two formats that have a record on each line: Automake's, and that of our pytest jobs."""

import json
from collections.abc import Iterator
from typing import BinaryIO

from executors.model.cases import STATES, Case
from executors.model.states import State
from executors.runtime.results.text import Damaged, cut, lines, plain, seconds

_STATES = {state.value: state for state in STATES}
_AUTOMAKE_RESULTS = (":test-result:", ":global-test-result:")


def read_automake(stream: BinaryIO, name: str) -> Iterator[Case]:
    """A `.trs` file is about one test script. It seldom names the results within, so it is one case."""
    words = (line.split() for _, line in lines(stream) if line.startswith(_AUTOMAKE_RESULTS))
    results = {each[1] for each in words if len(each) > 1}
    if bad := sorted(results - {"PASS", "SKIP", "XFAIL"}):
        yield Case(name, State.FAILED, 0.0, f"{', '.join(bad)}; see {name}.log")
    elif "PASS" in results:
        yield Case(name, State.PASSED)
    elif results:
        yield Case(name, State.SKIPPED, 0.0, ", ".join(sorted(results)))


def read_own(stream: BinaryIO) -> Iterator[Case]:
    """A case's last line counts. A process that was killed may have left half of a line."""
    cases, damage = dict[str, Case](), ""
    for number, line in enumerate(stream, 1):
        try:
            fields = json.loads(line)
            name, state, detail = (
                str(fields["name"]),
                _STATES[fields["state"]],
                cut(plain(str(fields["detail"]))),
            )
            cases[name] = Case(name, state, seconds(fields["seconds"]), detail)
        except (ValueError, LookupError, TypeError, RecursionError):
            damage = f"is damaged at line {number}, which is not a whole case"
            break
    yield from cases.values()
    if damage:
        raise Damaged(damage)
