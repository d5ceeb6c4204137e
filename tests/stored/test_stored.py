"""What a released version stored has to open in every later one. These files are never rewritten."""

import shutil
from pathlib import Path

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
