"""The verdict that ctest gives a test that has ended by itself. Pure.

Such a job's stdout has all that the test printed. Its stderr has only what `ctest/test.sh` says of the test.
"""

import re

from executors.core.messages import Matches
from executors.model.jobs import Plan
from executors.model.states import Reason, Verdict
from executors.model.words import one_line, signal_name

_NO_CODE_OF_ITS_OWN = 125
_SAID = re.compile(r"runjobs: (Not Run|Timeout|Skipped|Exception):? ?(.*)\n\Z", re.DOTALL)
# Our shell names its own file when the system cannot load a program. That is then all of the output.
_NOT_LOADED = re.compile(r"/.*/scripts/[0-9a-f]{2}/[0-9a-f]{22}: .*\n")
_MEANINGS = {
    "Not Run": (Reason.NOT_RUN, ""),
    "Timeout": (Reason.TIMEOUT, "stopped at its TIMEOUT"),
    "Skipped": (Reason.BY_JOB, "it skipped itself"),
    "Exception": (Reason.SIGNAL, "it died of a signal"),
}


def decide(plan: Plan, code: int, matches: Matches, stderr: str, stdout: str = "") -> Verdict:
    rules = plan.expect.ctest
    assert rules
    if code == _NO_CODE_OF_ITS_OWN and (said := _SAID.search(stderr)):
        reason, detail = _MEANINGS[said[1]]
        return Verdict(reason, one_line(said[2], 500) or detail)
    if code == 127 and _NOT_LOADED.fullmatch(stdout):
        return Verdict(Reason.NOT_RUN, "its program cannot be loaded")
    if code > 128 and _was_killed(code, stderr):
        return Verdict(Reason.SIGNAL, f"killed by {signal_name(code - 128)}", code, code - 128)
    if code in plan.skip_codes:
        return Verdict(Reason.BY_JOB, f"it skipped itself with exit code {code}", code)
    if matches.skipping:
        return Verdict(Reason.BY_JOB, f"its output matches SKIP_REGULAR_EXPRESSION {matches.skipping}", code)
    if matches.failing:
        verdict = Verdict(
            Reason.EXPECTATION, f"its output matches FAIL_REGULAR_EXPRESSION {matches.failing}", code
        )
    elif rules.needs_match and not matches.passing:
        wanted = " or ".join(f"`{each}`" for each in rules.passing) or "which is not valid"
        verdict = Verdict(
            Reason.EXPECTATION, f"its output has no match for PASS_REGULAR_EXPRESSION {wanted}", code
        )
    elif code and not rules.needs_match:
        verdict = Verdict(Reason.EXIT_CODE, f"exit code {code}", code)
    else:
        verdict = Verdict(None, "", code)
    if not rules.will_fail:
        return verdict
    return (
        Verdict(None, "", code)
        if verdict.reason
        else Verdict(Reason.EXPECTATION, "it passed, but has WILL_FAIL", code)
    )


def _was_killed(code: int, stderr: str) -> bool:
    """Bash names the test's process if a signal ended it. If it names one that exited, it gives the code."""
    return " rj_start " in stderr and not re.search(rf"\b{code}\)? +coproc ", stderr)
