"""What a released version stored has to open in every later one. These files are never rewritten."""

import shutil
from pathlib import Path

from executors.journal.reader import Reader
from executors.model.attempts import Share
from executors.model.jobs import Metric
from executors.testing.project import output, reasons

HERE = Path(__file__).parent


def test_a_run_of_format_1_is_shown_explained_and_resumed(project):
    """Its runner was killed while `cut-off` ran, and that job went on to pass."""
    shutil.copytree(HERE / "format-1/run", project.folder / "run")
    journal = project.folder / "run/journal.jsonl"
    journal.write_text(journal.read_text().replace("/home/user/project", str(project.folder)))
    project.env["RUNJOBS_NODE_NOTES"] = str(HERE / "format-1/notes")

    jobs = project.run("status", "--run-dir", "run")
    assert [job["state"] for job in jobs.values()] == [
        *("passed", "passed", "passed", "failed", "skipped", "running", "waiting")
    ]
    assert reasons(jobs["test[n=2]"]) == ["exit_code", None]
    assert output(jobs["test[n=2]"], "stderr") == "case 2\n"
    assert "fan stopped" in project.command("why", "bad", "--run-dir", "run").stdout

    jobs = project.run("resume", "--run-dir", "run", code=1)
    assert [(reasons(jobs[name]), output(jobs[name])) for name in ("cut-off", "last")] == [
        ([None], "late\n"),
        ([None], "resumed\n"),
    ]


def test_a_journal_of_format_2_is_read_whole():
    """It has each way in which that format stores a long or shared value."""
    run = Reader(str(HERE / "format-2")).run
    assert [job.spec.variables for job in run.jobs] == [(("n", str(n)),) for n in range(1001)]
    assert {(job.spec.run, job.cancel.detail) for job in run.jobs} == {("make check\n" * 20, "stop")}
    job = run.jobs[-1]
    assert job.plan.request.exclude_nodes == tuple(f"n{n}" for n in range(1, 301))
    assert job.plan.env == tuple((f"V{n}", str(n)) for n in range(70))
    assert job.plan.metrics == (Metric("speed", "(.*) MB/s", min=2),)
    assert job.last.shares == (Share("n301", 2, 4, ("0",)),)
    assert (job.returncode, job.last.record, job.metrics) == (1, {"State": "FAILED"}, {"speed": 3})
