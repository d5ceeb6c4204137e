"""From the evidence on an attempt to its verdict. Pure.

There are two witnesses: the wrapper's records, and the scheduler's final status. They rank like this:

1. An end record that passes, with no signal and no stop, is a pass.
2. The first cause stands: if we stopped the attempt before it ended, our reason is the verdict.
3. The scheduler knows what the wrapper cannot: a node died, another job took its place.
4. The end record gives the job's own result. Where there is none, the scheduler's code does.
5. Anything else is `lost`. Silence is never a pass.
"""

import signal
from typing import NamedTuple

from executors.core.verdicts import exit_codes, growth
from executors.jobscript.records import UNWRITTEN, WRAPPER_KILLED, EndRecord, StartRecord
from executors.model.jobs import Plan
from executors.model.states import Reason, Verdict
from executors.model.submissions import CLAIM_TAKEN, FAILED_UNRECORDED, PASSED_UNRECORDED, Observation
from executors.model.words import duration, signal_name

# What the scheduler may know better than a wrapper that stopped the job itself.
_OVER_A_STOP = frozenset({Reason.NODE_FAIL, Reason.PREEMPTED, Reason.OUT_OF_MEMORY})
# A job may die of a cancel's HUP, INT, KILL, ALRM or TERM before the wrapper has heard of it.
_AS_IF_CANCELLED = (129, 130, 137, 142, 143)
_CAUSES = {
    Reason.NODE_FAIL: "a node failed under it",
    Reason.PREEMPTED: "it was preempted",
    Reason.OUT_OF_MEMORY: "it ran out of memory",
    Reason.TIMEOUT: "it reached the scheduler's time limit",
    Reason.LAUNCH_FAILED: "the scheduler could not launch it",
    Reason.LOST: "the scheduler lost it",
    Reason.REJECTED: "it can never start",
    Reason.EXTERNAL: "someone else cancelled it",
}
_NOT_STARTED = {
    "cwd": "its working folder could not be entered",
    "env": "its forwarded variables could not be read",
    "output": "its output files could not be created",
    "script": "its script could not be read",
    "stage": "its staged folder could not be made",
    "unstaged": "a file or folder that `stage` has to give it is missing",
    "streams": "a file that it names for its input or output could not be opened",
    "syntax": "its text has a syntax error, so it was not run",
}
_STALE = "it did not write the file that it `generates`; the one that is there is from before"
_WRAPPER_KILLED = "its wrapper was killed, so the agent on its node ended it"
_FILTER_ENDED = (
    "it left a process that reads from a pipe, such as a filter of its output, which was ended after "
    "a minute of doing nothing; have the job wait for that process, or end it"
)
_UNWRITTEN = (
    "its output or its end record could not be written: the run's disk is full, or its folder is gone"
)


class Evidence(NamedTuple):
    plan: Plan
    start: StartRecord | None = None
    end: EndRecord | None = None
    final: Observation | None = None  # the scheduler's final status
    never_started: bool = False  # We hold the claim.
    stop: Verdict | None = None  # why we cancelled it
    watchdog: float | None = None  # the site's max_job_time
    packed: bool = False  # the final status is then about the whole pack
    started_late: bool = False  # other jobs of the pack used up time before this one began
    queued: bool = True  # false where there is no scheduler to hear from
    # In a shared allocation:
    dead_nodes: tuple[str, ...] = ()  # those of its nodes that died under it
    nodes_in_doubt: bool = False  # not all of its nodes are known to have outlived it
    outlasted_allocation: bool = False  # It still ran when the allocation's time was up.


def passes(end: EndRecord, plan: Plan) -> bool:
    """Whether this record ends the attempt at once, with no query of the scheduler."""
    unchecked = end.output_lost or (end.output_gone and plan.reads_output)
    expected = end.code in plan.expect.returncode and end.code not in plan.skip_codes
    spoilt = end.signal or end.stop or end.unready or unchecked
    return expected and not (spoilt or _earlier_in_pipeline(end, plan))


def _earlier_in_pipeline(end: EndRecord, plan: Plan) -> Verdict | None:
    """A pipeline has the code of the last command that fails, such as a `grep` that a crash left no input."""
    if not end.pipeline:
        return None
    would_pass = plan.expect.nonzero or end.code in plan.expect.returncode
    meaning = exit_codes.no_own_exit if would_pass else exit_codes.crash
    for code in end.pipeline:
        if code not in (end.code, 128 + signal.SIGPIPE, *plan.expect.returncode) and (found := meaning(code)):
            return found._replace(detail=f"in its pipeline, {found.detail}", returncode=end.code)
    return None


def judge(evidence: Evidence) -> Verdict:
    """A verdict of `passed` is still subject to the expected output."""
    plan, start, end, final = evidence[:4]
    if end and end.stop == WRAPPER_KILLED:
        without_it = judge(evidence._replace(end=None))
        return Verdict(Reason.LOST, _WRAPPER_KILLED) if without_it.reason is Reason.LOST else without_it
    if (end.stop if end else start and start.stop) == UNWRITTEN:
        start, end = start and start._replace(stop=""), end and end._replace(stop="")
        own = judge(evidence._replace(start=start, end=end))
        return own if own.reason else own._replace(reason=Reason.EXPECTATION, detail=_STALE)
    if evidence.dead_nodes and not evidence.stop:  # A launcher that has lost a node may still exit with 0.
        detail = f"{', '.join(evidence.dead_nodes[:8])} died under it"
        return Verdict(Reason.NODE_FAIL, detail, end.code if end else None)
    if evidence.stop and evidence.nodes_in_doubt:
        return evidence.stop._replace(returncode=end.code if end else None)
    if end and passes(end, plan):
        return Verdict(None, "", end.code)
    code = end.code if end else None
    stop = end.stop if end else start.stop if start else ""
    cause = final.cause if final else None
    if evidence.stop and end and not (end.signal or stop) and code not in _AS_IF_CANCELLED:
        cause = None if cause is Reason.EXTERNAL else cause  # It had ended before our cancel came.
    elif evidence.stop and stop in ("", "cancel"):
        return evidence.stop._replace(returncode=code)
    if stop == "cancel" and cause:
        stop = ""  # It only did as we asked.

    if final and cause and _speaks_for_job(evidence, cause) and (not stop or cause in _OVER_A_STOP):
        return _by_cause(evidence, final, cause)._replace(returncode=code)
    if evidence.never_started:
        if final:
            return Verdict(Reason.LAUNCH_FAILED, f"it ended before our wrapper ran ({final.text})")
        return Verdict(Reason.LOST, "it left the queue without starting, and the scheduler gave no reason")

    if end and (end.output_lost or (end.output_gone and not stop)):
        return Verdict(Reason.LOST, _UNWRITTEN, code)
    if end and end.unready and stop not in _NOT_STARTED and not end.cut_short:
        how = "did not finish in time" if stop else f"ended with exit code {end.code}"
        return Verdict(Reason.SETUP_FAILED, f"`setup` {how}, so the job did not run", code)
    if stop:
        return _by_stop(evidence, stop)._replace(returncode=code)
    # A job that answers a warning with an exit of its own has the result that it chose.
    if end and end.cut_short and not (end.maybe_warning and final and end.code <= 128):
        if final or not evidence.queued:
            return Verdict(Reason.EXTERNAL, f"someone else stopped it with SIG{end.signal}", code)
        return Verdict(Reason.LOST, f"SIG{end.signal} stopped it, and the scheduler did not say why", code)
    if end:
        return _earlier_in_pipeline(end, plan) or _by_code(plan, end.code, end.killed)
    if final and not evidence.packed and final.code in (FAILED_UNRECORDED, PASSED_UNRECORDED):
        if final.code == PASSED_UNRECORDED and 0 in plan.expect.returncode and not plan.reads_output:
            return Verdict(None, "", 0)
        return Verdict(Reason.LOST, _UNWRITTEN)
    if start and final and not evidence.packed and (verdict := _by_status_alone(plan, final)):
        return verdict
    said = f"the scheduler says only: {final.text}" if final else "the scheduler has no final status for it"
    return Verdict(Reason.LOST, f"it left no end record, and {said}")


def _speaks_for_job(evidence: Evidence, cause: Reason) -> bool:
    """A pack's end says nothing of a job in it that had ended quietly by itself."""
    end = evidence.end
    if evidence.packed and end and not end.signal and end.code < 128:
        return cause in (Reason.NODE_FAIL, Reason.PREEMPTED) or evidence.outlasted_allocation
    return True


def _by_cause(evidence: Evidence, final: Observation, cause: Reason) -> Verdict:
    if evidence.never_started and cause in (Reason.TIMEOUT, Reason.OUT_OF_MEMORY):
        return Verdict(Reason.LAUNCH_FAILED, f"it ended before our wrapper ran ({final.text})")
    if cause is Reason.TIMEOUT and evidence.end and evidence.end.unready and not evidence.started_late:
        return Verdict(Reason.SETUP_FAILED, f"`setup` did not finish in time ({final.text})")
    if cause is Reason.TIMEOUT and evidence.started_late:
        return Verdict(Reason.PREEMPTED, f"its allocation's time ran out while it ran ({final.text})")
    if cause is Reason.TIMEOUT and (allocation := evidence.plan.allocation):
        detail = f"it used up its allocation's `time` of {duration(allocation.time)} ({final.text})"
        return Verdict(Reason.TIMEOUT, detail)
    start, end = evidence.start, evidence.end
    if cause is Reason.NODE_FAIL and start and final.restarts > start.restarts and end and end.maybe_warning:
        # Its node lived to record the TERM, so the job or a person asked for this.
        return Verdict(Reason.PREEMPTED, f"it was put back in the queue ({final.text})")
    if cause in (Reason.LAUNCH_FAILED, Reason.REJECTED) and evidence.start:
        return Verdict(Reason.LOST, f"it had started, yet the scheduler says: {final.text}")
    return Verdict(cause, f"{_CAUSES[cause]} ({final.text})")


def _by_stop(evidence: Evidence, stop: str) -> Verdict:
    plan = evidence.plan
    if stop == "timeout":
        return Verdict(Reason.TIMEOUT, f"stopped at its time limit of {duration(plan.request.time or 0)}")
    if stop == "silence":
        return Verdict(Reason.SILENCE, f"stopped after {duration(plan.silence_timeout or 0)} with no output")
    if stop == "watchdog":
        return Verdict(Reason.WATCHDOG, f"stopped at the site's limit of {duration(evidence.watchdog or 0)}")
    if stop == "filter":
        return Verdict(Reason.SILENCE, _FILTER_ENDED)
    if stop == "itself":
        return Verdict(Reason.EXTERNAL, "it cancelled itself")
    if asked := growth.asked_for(stop):
        return Verdict(Reason.REJECTED, growth.described(asked))
    if stop == "launcher":
        return Verdict(Reason.REJECTED, "a launcher's line cannot run as it would alone; its stderr says why")
    if stop == "input":
        return Verdict(Reason.LOST, "the rest of its input could not be read")
    if stop == "output_file":
        return Verdict(Reason.LOST, "a file that it names for its output could not be written")
    if stop in _NOT_STARTED:
        is_own = stop in ("syntax", "unstaged")
        return Verdict(Reason.NOT_RUN if is_own else Reason.LAUNCH_FAILED, _NOT_STARTED[stop])
    return Verdict(Reason.LOST, "we had lost sight of it, and stopped it")


def _by_status_alone(plan: Plan, final: Observation) -> Verdict | None:
    """The wrapper exits with the job's code, so the scheduler can stand in for a missing end record."""
    if final.signal:
        return _by_code(plan, 128 + final.signal, killed=True, may_pass=False)
    if final.code is None or final.code == CLAIM_TAKEN:
        return None
    if final.bare_code and final.code == 255:
        return Verdict(Reason.NODE_FAIL, "its node went away: exit code 255, and no end record")
    # The wrapper exits 1 for a job that it cut short, so only 0 is proof of a pass.
    killed = final.bare_code and 129 <= final.code <= 192
    expect = plan.expect
    may_be_fine = expect.nonzero or expect.ctest or final.code in (*expect.returncode, *plan.skip_codes)
    if final.code and may_be_fine and not killed:
        return None
    return _by_code(plan, final.code, killed, may_pass=final.code == 0)


def _by_code(plan: Plan, code: int, killed: bool, may_pass: bool = True) -> Verdict:
    if plan.expect.ctest and not killed:
        return Verdict(None, "", code)  # ctest_verdict.py decides, once it has the output.
    if code in plan.skip_codes and not killed:
        return Verdict(Reason.BY_JOB, f"it skipped itself with exit code {code}", code)
    if may_pass and code in plan.expect.returncode:
        return Verdict(None, "", code)
    if may_pass and plan.expect.nonzero and code and not killed:
        # Only the launcher's words can tell about the other tasks' codes: see stderr.unexpected.
        imposed = code not in exit_codes.OF_OTHER_TASKS and exit_codes.no_own_exit(code)
        return imposed or Verdict(None, "", code)
    if killed:
        return Verdict(Reason.SIGNAL, f"killed by {signal_name(code - 128)}", code, code - 128)
    if code in plan.tempfail_codes:
        return Verdict(Reason.TEMPFAIL, f"exit code {code} asks for another try", code)
    if crash := exit_codes.crash(code):
        return crash
    if plan.expect.returncode == (0,):
        return Verdict(Reason.EXIT_CODE, f"exit code {code}", code)
    if plan.expect.nonzero:
        return Verdict(Reason.EXPECTATION, "exit code 0, though it was expected to fail", code)
    expected = " or ".join(map(str, plan.expect.returncode))
    return Verdict(
        Reason.EXIT_CODE if code else Reason.EXPECTATION, f"exit code {code}, not {expected}", code
    )


def recount(evidence: Evidence) -> list[str]:
    """The evidence in sentences, for `runjobs why`."""
    told: list[str] = []
    start, end, final = evidence[1:4]
    if evidence.never_started:
        told.append("It wrote no start record, so none of the job ran.")
    elif start:
        told.append(f"The wrapper recorded its start on {', '.join(start.nodes[:8]) or 'an unnamed node'}.")
    if end and end.stop == WRAPPER_KILLED:
        return [*told, f"{_WRAPPER_KILLED.capitalize()}."]
    if end:
        told.append(f"The wrapper recorded its end, with exit code {end.code}.")
        if end.signal:
            told.append(f"The wrapper received SIG{end.signal}.")
    elif not evidence.never_started:
        told.append("There is no end record.")
    if (stop := end.stop if end else start.stop if start else "") and stop != UNWRITTEN:
        told.append(f"The wrapper recorded a stop: {_NOT_STARTED.get(stop, stop)}.")
    if evidence.stop:
        told.append(f"runjobs stopped it: {evidence.stop.detail}.")
    if final:
        told.append(f"The scheduler said{' of its allocation' if evidence.packed else ''}: {final.text}.")
    elif evidence.queued and not (evidence.stop or (evidence.packed and end)):
        told.append("The scheduler gave no final status.")
    return told
