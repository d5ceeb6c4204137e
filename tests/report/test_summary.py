"""The closing table."""

import re

from executors.model import events as ev
from executors.model.states import Reason
from executors.report.summary import MOST_EXCERPTS, MOST_ROWS, summary
from tests.report.builder import harmless


def shown(build):
    return list(summary(build.run, build.now))


def rows(lines):
    return [re.split(" {2,}", line) for line in lines[1 : lines.index("")]]


def test_the_table_is_in_file_order(build, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    build.mixed().end()
    assert rows(shown(build)) == [
        ["passed", "build", "-", "0", "0s", "1m", "n1", "jobs/0/0-build.1.out"],
        ["failed", "broken", "exit_code", "3", "5s", "1m", "n1", "jobs/0/1-broken.1.out"],
        ["passed", "flaky", "(flaky, 2 attempts)", "0", "5s", "1m", "n1", "jobs/0/2-flaky.2.out"],
        ["passed", "unlucky", "(2 attempts)", "0", "5s", "1m", "n1", "jobs/0/3-unlucky.2.out"],
        ["dead", "stuck", "pend_timeout", "-", "10m", "-", "-", "-"],
        ["failed", "optional", "timeout (allowed)", "-", "5s", "1m", "n1", "jobs/0/5-optional.1.out"],
        ["cancelled", "stopped", "external", "-", "5s", "1m", "n1", "jobs/0/6-stopped.1.out"],
        ["skipped", "deploy", "dependency", "-", "-", "-", "-", "-"],
    ]


def test_last_lines_then_counts_then_the_sites_cost(build, tmp_path):
    build.mixed().end()
    lines = shown(build)
    start = lines.index("failed broken (exit_code): exit code 3")
    assert lines[start + 5 : start + 7] == [f"  stderr, {tmp_path}/jobs/0/1-broken.1.err", "  | no such mesh"]
    assert "  | built" not in lines
    assert lines[-2:] == [
        "8 jobs: 3 passed, 2 failed, 1 dead, 1 cancelled, 1 skipped (1 flaky, 1 allowed to fail), in 19m5s. "
        "Exit code 1: a job failed.",
        "Site cost: 2 attempts lost (1 node_fail, 1 pend_timeout), 3m of node time lost, "
        "nodes involved: n2, n3",
    ]


def test_neither_a_failure_nor_a_refusal_is_charged_to_the_site(build):
    build.job("a", Reason.EXIT_CODE)
    build.job("b", Reason.REJECTED, time=None)
    assert not any("Site cost" in line for line in shown(build))
    build.emit(ev.Rejudged, 0, 0, "n1 fails every job")
    assert shown(build)[-1].startswith("Site cost: 1 attempt lost (1 node_fail), 1m of node time")


def test_a_live_run(build):
    running, pending, _ = build.add("a", "b", "c")
    build.submit(running, pending)
    build.emit(ev.Waiting, [1], "Priority")
    build.now += 10
    build.start(running)
    build.now += 80
    lines = shown(build)
    assert [row[:7] for row in rows(lines)] == [
        ["running", "a", "-", "-", "10s", "1m20s", "n1"],
        ["pending", "b", "Priority", "-", "1m30s", "-", "-"],
        ["waiting", "c", "-", "-", "-", "-", "-"],
    ]
    assert lines[-1].endswith("The run has not ended.")


def test_a_large_run_lists_only_what_did_not_pass(build):
    lines = shown(build.many(1000, failing_every=400))
    assert [row[1] for row in rows(lines)[:-1]] == ["case[n=399]", "case[n=799]"]
    assert lines[3].startswith("Left out of the table: 998 passed.")


def test_a_late_failure_is_not_crowded_out(build):
    for job in build.add(*map(str, range(1000))):
        build.finish(job, Reason.USER, "SIGTERM")
    build.job("last", Reason.EXIT_CODE, out=b"oops")
    lines = shown(build)
    assert lines[MOST_ROWS].startswith("failed     last")
    assert lines[MOST_ROWS + 1].startswith("Left out of the table: 701 cancelled.")
    assert lines.index("  | oops") < lines.index("cancelled 0, 1, 2 and 997 more (user): SIGTERM")


def test_excerpts_are_capped(build):
    lines = shown(build.many(MOST_EXCERPTS + 7, failing_every=1))
    assert "7 more jobs did not pass. See `runjobs why JOB`." in lines


def test_jobs_left_in_the_queue_are_named(build):
    build.emit(ev.Abandoned, "debug", "rj-1", None, "41")
    assert "May still be in the scheduler's queue: 41" in shown(build)


def test_a_run_with_no_jobs(build):
    build.end()
    assert shown(build)[-1].startswith("0 jobs, in 0s. Exit code 3: nothing was tested")


def test_a_jobs_text_is_harmless(build):
    lines = shown(build.nasty())
    assert "  | the end" in lines
    assert all(map(harmless, lines))
