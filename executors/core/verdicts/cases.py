"""What a job's cases make of its verdict. Pure."""

from executors.model.cases import Results, counted
from executors.model.states import Reason, State, Verdict
from executors.model.words import one_line, plural

_NAMED = 3


def has_cases(verdict: Verdict) -> bool:
    """The site's faults and cancels say nothing of the code, so what such an attempt wrote is not read."""
    return verdict.state in (State.PASSED, State.FAILED) or verdict.reason is Reason.BY_JOB


def judge(verdict: Verdict, results: Results) -> Verdict:
    """A job that has failed keeps its reason. One that has skipped itself need not have written results."""
    cases, wrong = results
    faults = ["" if verdict.reason is Reason.BY_JOB else one_line(wrong)]
    if failed := [case.name for case in cases if case.state is State.FAILED]:
        names = ", ".join(one_line(name, 100) for name in failed[:_NAMED]) + ", ..." * (len(failed) > _NAMED)
        faults.append(f"{len(failed)} of {plural(len(cases), 'case')} failed: {names}")
    if fault := "; ".join(filter(None, faults)):
        if verdict.state is State.FAILED:
            return verdict._replace(detail=f"{verdict.detail}; {fault}")
        return verdict._replace(reason=Reason.RESULTS, detail=fault)
    if verdict.reason is None and not counted(cases)[State.PASSED]:
        why = (
            f": {one_line(cases[0].detail, 100)}" if len({case.detail for case in cases} - {""}) == 1 else ""
        )
        return verdict._replace(
            reason=Reason.BY_JOB, detail=f"all of its cases were skipped{why.rstrip(': ')}"
        )
    return verdict
