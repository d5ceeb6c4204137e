"""`stage`, in real runs on this machine."""

import subprocess
from pathlib import Path

from executors.testing.project import HOLD, output, reasons


def staged_folders(project):
    return sorted(path.name.partition("-")[2] for path in project.folder.glob(".runjobs/*/jobs/*/*.stage"))


def test_each_attempt_has_its_own_copies_and_the_checkout_stays(project, tmp_path):
    inputs, outside = project.folder / "in put", tmp_path / "outside"
    for folder in inputs / "empty", outside:
        folder.mkdir(parents=True)
    for path in inputs / "a.txt", inputs / ".hidden", outside / "data":
        path.write_text("original\n")
    (inputs / "link").symlink_to(outside / "data")
    (inputs / "loop").symlink_to(".")
    (inputs / "tool").write_text("#!/bin/sh\necho ran\n")
    (inputs / "tool").chmod(0o755)
    tramples = 'cd "in put"; cat a.txt link; ./tool; echo spoilt | tee a.txt >link; [ $RUNJOBS_ATTEMPT = 2 ]'
    project.jobs(
        {
            "twice": {"stage": "in put", "run": tramples, "retries": 1, "matrix": {"n": [1, 2]}},
            "all": {"stage": ".", "run": "ls -A . in*"},
            "empty": {"stage": [], "run": f"ls -A; ln -s {outside} out; mkdir -p a/b; chmod 500 a"},
            "typo": {"stage": ["in put", "*.nml"], "run": "true"},
            "broken": {"stage": [], "run": "echo half >made; false", "artifacts": "made"},
        }
    )
    jobs = project.run(code=1)
    for name in "twice[n=1]", "twice[n=2]":
        assert (reasons(jobs[name]), output(jobs[name])) == (["exit_code", None], "original\noriginal\nran\n")
    assert {path.read_text() for path in (inputs / "a.txt", outside / "data")} == {"original\n"}
    listed = set(output(jobs["all"]).split())
    assert {".hidden", "empty", "jobs.yaml"} <= listed
    assert not {".runjobs", "loop"} & listed
    assert (jobs["empty"]["state"], output(jobs["empty"])) == ("passed", "")
    assert jobs["typo"]["reason"] == "not_run"
    assert "nothing matches *.nml" in project.said
    kept = Path(jobs["broken"]["staged_folder"])
    assert (kept / "made").read_text() == Path(jobs["broken"]["artifacts"][0]).read_text() == "half\n"
    assert kept.name in project.said
    assert staged_folders(project) == ["broken.1.stage", "typo.1.stage"]

    script = project.command("repro", "broken").stdout
    assert subprocess.run(["bash", "-c", script], cwd=tmp_path, capture_output=True).returncode == 1
    assert [path.read_text() for path in tmp_path.glob("repro.*/stage/made")] == ["half\n"]
    assert not (project.folder / "made").exists()


def test_needed_folders_last_through_resume_and_are_made_again(project):
    uses = "cat needs/build*/made; " + HOLD + '; [ -e "$SHARED/mended" ]'
    jobs = {
        "build": {"matrix": {"opt": [1, 2]}, "run": "echo $opt >made"},
        "other": {"run": "true"},
        "test": {"needs": "build", "run": uses},
    }
    project.jobs(jobs, defaults={"stage": []})
    project.kill_runner(1)
    project.release()
    found = project.run("resume", code=1)
    assert (reasons(found["test"]), output(found["test"])) == (["exit_code"], "1\n2\n")
    failed_run = ["build-opt-1.1.stage", "build-opt-2.1.stage", "test.1.stage"]
    assert staged_folders(project) == failed_run

    (project.shared / "mended").touch()
    again = project.run("rerun", "--failed")
    assert (list(again), output(again["test"])) == (["build[opt=1]", "build[opt=2]", "test"], "1\n2\n")
    assert staged_folders(project) == failed_run
    project.command("clean", "--keep", "0")
    assert staged_folders(project) == []
