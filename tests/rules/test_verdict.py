import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from executors.core.verdicts.verdict import Evidence, judge, passes, recount
from executors.jobscript.records import EndRecord, StartRecord
from executors.model.jobs import Expect, Plan, Request
from executors.model.states import STATE_OF, Reason, State, Verdict
from executors.model.submissions import CLAIM_TAKEN, FAILED_UNRECORDED, PASSED_UNRECORDED, Observation, Phase

START = StartRecord(1, "7", ("n1",))
CANCEL = Verdict(Reason.USER, "the run was stopped by SIGINT")
WANTS_3 = Plan(expect=Expect((3,)))
CAUSES = [
    *(Reason.TIMEOUT, Reason.OUT_OF_MEMORY, Reason.NODE_FAIL, Reason.PREEMPTED),
    *(Reason.LAUNCH_FAILED, Reason.LOST, Reason.REJECTED, Reason.EXTERNAL),
]


def end(code, **fields):
    return EndRecord(2, code, **fields)


def final(cause=None, code=None, **fields):
    return Observation("rj-1", None, "7", Phase.ENDED, "ITS WORDS", (), cause, code, **fields)


def ran(end=None, final=None, plan=Plan(), **fields):  # noqa: B008
    return Evidence(plan, START, end, final, **fields)


def unstarted(final=None, **fields):
    return Evidence(Plan(), final=final, never_started=True, **fields)


CASES = {
    "exit 0": (ran(end(0)), None, 0),
    "a pass, then its node dies": (ran(end(0), final(Reason.NODE_FAIL)), None, 0),
    "a pass, then our cancel": (ran(end(0), stop=CANCEL), None, 0),
    "suspended and continued": (ran(end(0, signal="CONT"), final(code=0)), None, 0),
    "an expected code": (ran(end(3), plan=WANTS_3), None, 3),
    "an expected code is no tempfail": (ran(end(75), plan=Plan(expect=Expect((0, 75)))), None, 75),
    "exit 0, not expected": (ran(end(0), plan=WANTS_3), "expectation", 0),
    "exit 3": (ran(end(3), final(code=3)), "exit_code", 3),
    "exit 3, and no final": (ran(end(3)), "exit_code", 3),
    "exit 3, whatever code the scheduler has": (ran(end(3), final(code=0)), "exit_code", 3),
    "exit 137": (ran(end(137), final(code=137, bare_code=True)), "exit_code", 137),
    "exit 255": (ran(end(255), final(code=255, bare_code=True)), "exit_code", 255),
    "killed": (ran(end(139, killed=True)), "signal", 139),
    "its wrapper was killed": (ran(end(137, stop="wrapper_killed"), packed=True), "lost", None),
    "its wrapper was killed as we cancelled it": (
        ran(end(137, stop="wrapper_killed"), stop=CANCEL),
        "user",
        None,
    ),
    "its wrapper was killed by a preemption": (
        ran(end(137, stop="wrapper_killed"), final(Reason.PREEMPTED), packed=True),
        "preempted",
        None,
    ),
    "exit 75": (ran(end(75)), "tempfail", 75),
    "exit 75, not a tempfail code": (ran(end(75), plan=Plan(tempfail_codes=())), "exit_code", 75),
    "traps TERM at its limit": (ran(end(0, stop="timeout"), final(code=1)), "timeout", 0),
    "traps the scheduler's TERM": (ran(end(0, signal="CONT"), final(Reason.TIMEOUT)), "timeout", 0),
    "silent": (ran(end(143, stop="silence")), "silence", 143),
    "the watchdog": (ran(end(143, stop="watchdog")), "watchdog", 143),
    "a stop, and no end record": (Evidence(Plan(), START._replace(stop="timeout")), "timeout", None),
    "out of memory": (ran(end(137, killed=True), final(Reason.OUT_OF_MEMORY)), "out_of_memory", 137),
    "preempted": (ran(end(0, signal="TERM"), final(Reason.PREEMPTED)), "preempted", 0),
    "another of its nodes dies": (ran(end(1), final(Reason.NODE_FAIL)), "node_fail", 1),
    "hangs on a dead node": (ran(end(143, stop="silence"), final(Reason.NODE_FAIL)), "node_fail", 143),
    "its node dies": (ran(final=final(Reason.NODE_FAIL)), "node_fail", None),
    "setup fails": (ran(end(1, unready=True)), "setup_failed", 1),
    "setup says exit 0": (ran(end(0, unready=True)), "setup_failed", 0),
    "setup hangs": (ran(end(143, stop="timeout", unready=True)), "setup_failed", 143),
    "setup hangs until the scheduler's limit": (
        ran(end(143, signal="TERM", unready=True), final(Reason.TIMEOUT)),
        "setup_failed",
        143,
    ),
    "no working folder": (ran(end(1, stop="cwd", unready=True)), "launch_failed", 1),
    "someone cancels it": (ran(end(143, signal="TERM"), final(Reason.EXTERNAL)), "external", 143),
    "someone kills it here": (ran(end(143, signal="TERM"), queued=False), "external", 143),
    "a signal that nobody explains": (ran(end(0, signal="TERM")), "lost", 0),
    "we cancel it": (ran(end(0, signal="TERM"), final(Reason.EXTERNAL), stop=CANCEL), "user", 0),
    "we cancel it in a pack": (ran(end(143, stop="cancel"), stop=CANCEL, packed=True), "user", 143),
    "it dies of our cancel first": (ran(end(143, killed=True), stop=CANCEL), "user", 143),
    "exit 3, then our cancel": (ran(end(3), final(Reason.EXTERNAL), stop=CANCEL), "exit_code", 3),
    "a crash, then our cancel": (ran(end(139, killed=True), stop=CANCEL), "signal", 139),
    "its limit, then our cancel": (ran(end(143, stop="timeout"), stop=CANCEL), "timeout", 143),
    "lost, so we stop it": (ran(end(143, stop="cancel"), final(Reason.LOST)), "lost", 143),
    "only the scheduler's 0": (ran(final=final(code=0)), None, 0),
    "only the scheduler's 3": (ran(final=final(code=3)), "exit_code", 3),
    "only the scheduler's 3, expected": (ran(final=final(code=3), plan=WANTS_3), "lost", None),
    "only the scheduler's signal": (ran(final=final(signal=9)), "signal", 137),
    "only a bare 129": (ran(final=final(code=129, bare_code=True)), "signal", 129),
    "only a bare 193": (ran(final=final(code=193, bare_code=True)), "exit_code", 193),
    "only a bare 255": (ran(final=final(code=255, bare_code=True)), "node_fail", None),
    "only a second copy's code": (ran(final=final(code=CLAIM_TAKEN)), "lost", None),
    "only its pack's 0": (ran(final=final(code=0), packed=True), "lost", None),
    "nothing": (ran(), "lost", None),
    "started, yet not launched": (ran(final=final(Reason.LAUNCH_FAILED)), "lost", None),
    "exit 3, then its pack's limit": (ran(end(3), final(Reason.TIMEOUT), packed=True), "exit_code", 3),
    "late in a pack": (ran(final=final(Reason.TIMEOUT), packed=True, started_late=True), "preempted", None),
    "never started, code 0": (unstarted(final(code=0)), "launch_failed", None),
    "never started, time limit": (unstarted(final(Reason.TIMEOUT)), "launch_failed", None),
    "never started, cancelled": (unstarted(final(Reason.EXTERNAL)), "external", None),
    "never started, gone": (unstarted(), "lost", None),
    "waited too long": (
        unstarted(final(Reason.EXTERNAL), stop=Verdict(Reason.PEND_TIMEOUT, "x")),
        "pend_timeout",
        None,
    ),
}


@pytest.mark.parametrize(("evidence", "reason", "code"), CASES.values(), ids=CASES)
def test_cases(evidence, reason, code):
    verdict = judge(evidence)
    assert (verdict.reason, verdict.returncode) == (reason, code)


def test_details():
    assert judge(ran(end(139, killed=True))) == (Reason.SIGNAL, "killed by SIGSEGV", 139, 11)
    assert judge(ran(end(3))).detail == "exit code 3"
    assert judge(ran(end(4), plan=WANTS_3)).detail == "exit code 4, not 3"
    assert "1m30s" in judge(ran(end(1, stop="timeout"), plan=Plan(request=Request(time=90)))).detail
    for cause in CAUSES:
        assert "ITS WORDS" in judge(ran(final=final(cause))).detail


def test_the_evidence_in_sentences():
    assert recount(ran(end(143, signal="TERM"), final(Reason.PREEMPTED))) == [
        "The wrapper recorded its start on n1.",
        "The wrapper recorded its end, with exit code 143.",
        "The wrapper received SIGTERM.",
        "The scheduler said: ITS WORDS.",
    ]
    assert recount(unstarted()) == [
        "It wrote no start record, so none of the job ran.",
        "The scheduler gave no final status.",
    ]


def test_every_reason_has_a_state():
    assert STATE_OF.keys() == {None, *Reason}


# Any evidence at all, even where the witnesses contradict each other

SEEDED = settings(derandomize=True, database=None, deadline=None, max_examples=200)
codes = st.sampled_from([0, 0, 1, 3, 75, 137, 139, 143, CLAIM_TAKEN, 255])
stops = st.sampled_from([""] * 6 + ["timeout", "silence", "watchdog", "cancel", "cwd", "env", "output"])
seldom = st.sampled_from([False, False, False, True])
our_stops = st.sampled_from([CANCEL, Verdict(Reason.DEADLINE, "x"), Verdict(Reason.PEND_TIMEOUT, "x")])


@st.composite
def evidences(draw):
    started = not draw(seldom)
    ended = end(
        code := draw(codes),
        killed=code > 128 and draw(st.booleans()),
        signal=draw(st.sampled_from(["", "", "", "CONT", "TERM"])),
        stop=draw(stops),
        unready=draw(seldom),
    )
    said = final(
        draw(st.none() | st.sampled_from(CAUSES)),
        draw(codes | st.none()),
        signal=9 if draw(seldom) else None,
        bare_code=draw(st.booleans()),
    )
    return Evidence(
        draw(st.sampled_from([Plan(), WANTS_3, Plan(expect=Expect((0, 1, 143)))])),
        START._replace(stop=draw(stops)) if started else None,
        ended if started and draw(st.booleans()) else None,
        None if draw(seldom) else said,
        never_started=not started,
        stop=draw(our_stops) if draw(seldom) else None,
        packed=draw(seldom),
        started_late=draw(seldom),
        queued=not draw(seldom),
    )


@SEEDED
@given(evidences())
def test_no_pass_without_evidence_and_no_blame_without_a_chance(evidence):
    verdict, (plan, start, end, final) = judge(evidence), evidence[:4]
    if verdict.state is State.PASSED and end:
        assert end.code in plan.expect.returncode and not (end.stop or end.unready or end.signal == "TERM")
    elif verdict.state is State.PASSED:
        assert start and not (start.stop or evidence.stop or evidence.packed)
        assert (final.code, final.cause, final.signal) == (0, None, None) and 0 in plan.expect.returncode
    else:
        assert verdict.detail and recount(evidence)
        assert not (end and passes(end, plan))
    if not start:
        assert verdict.state in (State.DEAD, State.CANCELLED) and verdict.returncode is None


@SEEDED
@given(evidences(), our_stops)
def test_the_first_cause_stands(evidence, stop):
    before = evidence._replace(stop=None, final=None)
    after = before._replace(stop=stop, final=final(Reason.EXTERNAL))
    record = evidence.end or evidence.start
    by_itself = evidence.end and not (record.signal or record.stop) and record.code not in (137, 143)
    if (
        record
        and (by_itself or record.stop not in ("", "cancel"))
        and not (evidence.end and record.cut_short)
    ):
        assert judge(after) == judge(before)
    elif not evidence.end:
        assert judge(evidence._replace(stop=stop)).reason is stop.reason


def test_a_job_whose_disk_is_full_or_whose_folder_is_gone_has_not_failed():
    reads = Plan(expect=Expect(stdout=("DONE",)))
    assert judge(ran(final=final(code=FAILED_UNRECORDED))).reason is Reason.LOST
    assert judge(ran(final=final(code=PASSED_UNRECORDED), plan=reads)).reason is Reason.LOST
    assert judge(ran(final=final(code=PASSED_UNRECORDED))).reason is None
    assert judge(ran(end(1, output_gone=True))).reason is Reason.LOST
    assert judge(ran(end(0, output_gone=True), plan=reads)).reason is Reason.LOST


def test_a_term_is_a_warning_only_if_the_scheduler_names_no_cause():
    warned = end(0, signal="TERM", maybe_warning=True)
    assert judge(ran(warned, final(code=0))).reason is None
    assert judge(ran(warned, final(Reason.EXTERNAL))).reason is Reason.EXTERNAL
    assert judge(ran(warned)).reason is Reason.LOST
    assert judge(ran(warned, final(Reason.NODE_FAIL, restarts=1))).reason is Reason.PREEMPTED
