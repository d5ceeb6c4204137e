"""What a comparison with the baseline means for a verdict, and whose results may be accepted. Pure."""

from executors.core.verdicts import metrics
from executors.journal.replay import JobState
from executors.model.baselines import Comparison
from executors.model.states import Reason, Verdict
from executors.model.words import plural

_UNFINISHED = "the comparison with its baseline did not finish, or its report never arrived"


def judge(verdict: Verdict, comparison: Comparison | None) -> Verdict:
    """`verdict` is a pass, or a metric's failure, which stays the reason."""
    if comparison is None:
        return verdict if verdict.reason else verdict._replace(reason=Reason.LOST, detail=_UNFINISHED)
    if comparison.matches:
        return verdict
    reason, said = Reason.DIFFERS, [str(each) for each in comparison.differences[:1]]
    if (more := len(comparison.differences) + comparison.unlisted - 1) > 0:
        said[0] += f", and {plural(more, 'more difference')}"
    if not comparison.has_baseline:
        unusable = comparison.flaw and f" that can be used, as {comparison.flaw}"
        reason, said = Reason.NO_BASELINE, [f"it has no baseline in {comparison.folder}{unusable}", *said]
    detail = "; ".join(filter(None, [verdict.detail, *said]))
    return verdict._replace(reason=verdict.reason or reason, detail=detail)


def why_not_accepted(job: JobState, comparison: Comparison | None) -> str:
    """A job is taken only if its new baseline would have made it pass."""
    if not job.final:
        return "it has not ended"
    own = job.last.verdict if job.last and not job.last.is_odd else None  # No baseline mends `spread`.
    reason_is_own = own and own.reason is job.reason
    if not (reason_is_own and job.reason in (None, Reason.DIFFERS, Reason.NO_BASELINE, Reason.METRIC)):
        return f"its state is {job.state} ({job.reason})" + f": {job.detail}" * bool(job.detail)
    printed = [
        repr(job.metrics[each.name]) if each.name in job.metrics else None for each in job.plan.metrics
    ]
    if metrics.check(job.plan.metrics, printed, {})[1]:
        return job.detail
    if not job.plan.compare:
        return ""
    if comparison is None:
        return "the report of its comparison is missing"
    return next((str(each) for each in comparison.differences if each.is_unfit), "")
