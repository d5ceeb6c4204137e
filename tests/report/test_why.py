"""`why`, and the matching of node events to attempts."""

import pytest

from executors.model import events as ev
from executors.model.jobs import JobSpec
from executors.model.states import Reason
from executors.model.submissions import NodeEvent
from executors.report.advice import advice
from executors.report.facts import meaning, site_cost
from executors.report.node_history import related
from executors.report.why import why
from tests.journal.sample import fold
from tests.report.builder import NASTY_NAME, START, harmless

HOUR = 3600
DAY = 24 * HOUR


def event(start, end=None, text="bad DIMM", source="sacctmgr", node="n1", down=False):
    """Times count from the submit. The attempt runs from 5 to 65."""
    start, end = (None if moment is None else START + moment for moment in (start, end))
    return NodeEvent(node, start, end, text, source, down)


def told(build, *events):
    return list(why(build.run, build.run.jobs, events))


@pytest.mark.parametrize(
    ("known", "after_a_death", "after_a_pass"),
    [
        (event(30, 40), True, True),
        (event(-DAY, 10), True, True),
        (event(-DAY), True, True),
        (event(-DAY, 2), False, False),
        (event(30, node="n10"), False, False),
        (event(9 * HOUR), True, False),
        (event(30 * DAY), False, False),
        (event(None), True, False),
        (event(None, -1), False, False),
        (event(-60, source="note by alice"), True, True),
        (event(-HOUR, source="note by alice"), False, False),
        (event(DAY, source="note by alice"), True, False),
    ],
)
def test_matching_by_node_and_time(build, known, after_a_death, after_a_pass):
    dead = build.job("dead", Reason.NODE_FAIL).last
    build.now = START
    passed = build.job("passed").last
    assert (bool(related(dead, [known])), bool(related(passed, [known]))) == (after_a_death, after_a_pass)


def test_a_chain_is_followed_to_its_end_on_its_own_node(build):
    attempt = build.job("a", Reason.NODE_FAIL, nodes=("n1", "n2")).last
    chain = [event(300, 5 * DAY), event(5 * DAY, 9 * DAY), event(9 * DAY + 1, 10 * DAY)]
    others = [event(-DAY, -HOUR), event(11 * DAY), event(5 * DAY, node="n2")]
    assert related(attempt, others + chain[::-1]) == chain


def test_the_story_of_a_crash(build):
    [job] = build.add("a")
    build.attempt(job, Reason.NODE_FAIL, "n1 went down", evidence=["Slurm says NODE_FAIL."])
    build.attempt(job, nodes=("n2",), wait=90)
    build.finish(job)
    events = event(65 + 2 * HOUR, source="note by alice"), event(60, 60 + HOUR, "Not responding", down=True)
    assert told(build, *events) == [
        "Job a: passed",
        "  Attempt 1 of 2",
        "    Submitted to debug as job 41 at 2026-03-14 15:00:00 UTC. It waited 5s, then ran on n1 for 1m.",
        "    Verdict: dead (node_fail): n1 went down.",
        "    Evidence: Slurm says NODE_FAIL.",
        "    Also known of its nodes, which does not change the verdict:",
        "      n1: Not responding (sacctmgr; 2026-03-14 15:01:00 UTC, during the attempt, for 1h)",
        "      n1: bad DIMM (note by alice; 2026-03-14 17:01:05 UTC, 2h after the attempt ended)",
        "  Attempt 2 of 2",
        "    Submitted to debug as job 42 at 2026-03-14 15:01:05 UTC. "
        "It waited 1m30s, then ran on n2 for 1m.",
        "    Verdict: passed.",
        f"  What to try for node_fail: {advice(Reason.NODE_FAIL)}",
    ]


@pytest.mark.parametrize(("start", "hinted"), [(300, True), (DAY, False)])
def test_later_knowledge_never_rewrites_a_verdict(build, start, hinted):
    build.job("a", Reason.EXIT_CODE, "exit code 1", 1)
    lines = told(build, event(start, down=True))
    assert lines[0] == "Job a: failed (exit_code): exit code 1"
    assert any("the site may be to blame" in line for line in lines) == hinted


def test_an_attempt_charged_to_its_node_keeps_its_first_verdict(build):
    build.job("a", Reason.EXIT_CODE, "exit code 1", 1)
    build.emit(ev.Rejudged, 0, 0, "n1 fails every job")
    text = "\n".join(told(build))
    assert "Verdict: dead (node_fail): n1 fails every job." in text
    assert "The first verdict was failed (exit_code): exit code 1." in text


@pytest.mark.parametrize(("code", "node", "doubted"), [(1, "n2", True), (2, "n2", False), (1, "n1", False)])
def test_a_node_is_not_blamed_for_a_failure_that_comes_back_elsewhere(build, code, node, doubted):
    [job] = build.add("a")
    build.attempt(job, Reason.EXIT_CODE, "exit code 1", 1)
    build.emit(ev.Rejudged, 0, 0, "n1 fails every job")
    build.attempt(job, Reason.EXIT_CODE, f"exit code {code}", code, nodes=(node,))
    build.finish(job)
    text = "\n".join(told(build))
    assert ("failed the same way on n2" in text) is doubted
    assert ("What to try for node_fail" in text) is not doubted
    assert bool(site_cost(build.run)) is not doubted


def test_many_events_are_grouped_and_capped(build):
    nodes = [f"n{number}" for number in range(50)]
    build.job("a", Reason.NODE_FAIL, nodes=nodes)
    rack = [event(30, text="rack power", node=node) for node in nodes]
    text = "\n".join(told(build, *rack, *(event(100 + n, text=f"flap {n}") for n in range(30))))
    assert "n0, n1, n2 and 47 more: rack power" in text
    assert "flap 29" in text and "Left out: 11 records in between." in text


def test_jobs_that_have_not_run(build):
    build.submit(*build.add("queued"))
    build.add("next", needs=("queued",))
    build.job("refused", Reason.REJECTED, "no such queue", time=None)
    text = "\n".join(told(build))
    assert "so far." in text
    assert "It has not been submitted yet.\n  It needs queued (pending)." in text
    assert "It ended after 5s, and was never seen to start." in text


def test_every_reason_has_advice_of_its_own():
    assert len({advice(reason) for reason in Reason} - {""}) == len(Reason)


def test_foreign_text_is_harmless(build):
    lines = told(build.nasty(), event(30, text=NASTY_NAME, source=NASTY_NAME, node=NASTY_NAME))
    assert any("Also known" in line for line in lines)
    assert all(map(harmless, lines))


@pytest.mark.parametrize(
    ("reason", "nodes", "hopeless"),
    [
        (Reason.REJECTED, [[]], True),
        (Reason.SETUP_FAILED, [["n1"], ["n2"]], True),
        (Reason.SETUP_FAILED, [["n1"], ["n1"]], False),
        (Reason.LAUNCH_FAILED, [["n1"], ["n2"]], True),
        (Reason.NODE_FAIL, [["n1"], ["n2"]], False),
    ],
)
def test_another_try_is_ruled_out_only_where_it_cannot_help(reason, nodes, hopeless):
    detail, repeatable = "so", reason in (Reason.SETUP_FAILED, Reason.LAUNCH_FAILED)
    events = [ev.JobsAdded(1, [JobSpec("a", "true")])]
    for each in nodes:
        events += [
            ev.Submitting(2, "rj-0", "debug", [0], [0]),
            ev.Judged(3, 0, reason, detail, 1, None, 3, each, repeatable=repeatable),
        ]
    run = fold(*events, ev.Finished(3, 0, reason, detail), ev.RunEnded(4))
    assert ("another try will not help" in meaning(run)) is hopeless
    assert bool(site_cost(run)) is not hopeless
    text = "\n".join(why(run, run.jobs, []))
    assert ("will not help" in text or "rejected again" in text) is hopeless
