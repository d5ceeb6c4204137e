"""The JSON report."""

import json

from executors.report.as_json import write_json
from tests.report.builder import NASTY_NAME, written


def report(run):
    return json.loads(written(write_json, run))


def test_a_finished_run(build, tmp_path):
    found = report(build.mixed().end())
    assert found["format"] == 1
    run = {"id": "r1", "name": "nightly", "dir": str(tmp_path), "exit_code": 1}
    assert run.items() <= found["run"].items()
    assert [job["name"] for job in found["jobs"]] == list(build.run.by_name)
    ending = {"state": "failed", "reason": "exit_code", "detail": "exit code 3", "returncode": 3}
    logs = {"stdout": f"{tmp_path}/jobs/0/1-broken.1.out", "stderr": f"{tmp_path}/jobs/0/1-broken.1.err"}
    shared = {**ending, **logs, "signal": None, "artifacts": [], "artifact_notes": []}
    attempt = {
        "executor": "debug",
        "scheduler_id": "42",
        "nodes": ["n1"],
        "submitted": "2026-03-14T15:01:00.000+00:00",
        "started": "2026-03-14T15:01:05.000+00:00",
        "ended": "2026-03-14T15:02:05.000+00:00",
        "evidence": [],
        "record": {},
    }
    job = {"name": "broken", "flaky": False, "allow_failure": False, "attempts": [attempt | shared]}
    job |= {"description": "", "tags": []}
    job |= {"metrics": {}, "history": None, "history_detail": None, "last_passed_commit": None}
    job |= {"cases": []}
    assert found["jobs"][1] == job | shared


def test_retried_and_skipped_jobs(build):
    jobs = {job["name"]: job for job in report(build.mixed().end())["jobs"]}
    assert (jobs["flaky"]["flaky"], jobs["unlucky"]["flaky"]) == (True, False)
    assert [attempt["signal"] for attempt in jobs["flaky"]["attempts"]] == [11, None]
    assert jobs["flaky"]["stdout"].endswith(".2.out")
    assert [jobs["deploy"][key] for key in ("returncode", "stdout", "stderr")] == [None] * 3


def test_a_live_run_has_no_exit_code(build):
    assert report(build.run)["jobs"] == []
    build.submit(*build.add("a"))
    found = report(build.run)
    [attempt] = found["jobs"][0]["attempts"]
    assert (found["run"]["exit_code"], attempt["state"], attempt["started"]) == (None, "pending", None)


def test_any_name_comes_back_as_it_was(build):
    [job] = report(build.nasty().end())["jobs"]
    assert job["name"] == NASTY_NAME
    assert job["attempts"][0]["record"] == {NASTY_NAME: NASTY_NAME}
