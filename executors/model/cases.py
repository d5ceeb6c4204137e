"""The cases of a job with `results`, and the limits on what is read of them."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from executors.model.states import State

STDOUT = "stdout"  # stands in `results` for the job's own output
# This stands for the file beside a pytest job's logs that has this ending. Each line is a case in JSON.
OWN = ".cases.jsonl"
BLAMES_FILE = 2  # such a job's exit code, if a test that passed may have caused another's failure

JOINT = "::"  # between a job's name and a case's

STATES = (State.PASSED, State.FAILED, State.SKIPPED)
MOST_CASES = 500_000  # of one attempt
LONGEST_NAME, LONGEST_DETAIL = 2000, 4000  # characters


class Case(NamedTuple):
    """One test within a job. `detail` says why it failed or was skipped, and may have several lines."""

    name: str
    state: State
    seconds: float = 0.0
    detail: str = ""


class Results(NamedTuple):
    """What was read of an attempt's `results`. `wrong` says why they cannot be trusted to be whole."""

    cases: Sequence[Case] = ()
    wrong: str = ""


def counted(cases: Iterable[Case]) -> Counter[State]:
    return Counter(case.state for case in cases)
