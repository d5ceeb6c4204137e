"""Only a file that the attempt has written adds jobs, and one from before is never lost."""

import os

import pytest

OLD = "jobs: {old: {run: 'true'}}"
WRITE = "echo \"jobs: {new: {run: 'true'}}\" >>cases.yaml"


@pytest.fixture(params=["file", "link"])
def old(request, project):
    (folder := project.folder / "a dir").mkdir()
    (path := folder / ("cases.yaml" if request.param == "file" else "target")).write_text(OLD)
    os.utime(path, (1e9, 1e9))
    if request.param == "link":
        (folder / "cases.yaml").symlink_to("target")
    return path


@pytest.mark.parametrize(
    ("keys", "reason", "code"),
    [
        ({"run": "true"}, "expectation", 1),
        ({"run": "exit 4", "expect": {"returncode": 4}}, "expectation", 1),
        ({"run": "exit 4"}, "exit_code", 1),
        ({"run": "exit 4", "skip_codes": 4}, "by_job", 3),
    ],
)
def test_a_file_from_before_adds_no_jobs_and_is_kept(project, old, keys, reason, code):
    project.jobs({"g": {"cwd": "a dir", "generates": "cases.yaml", **keys}})
    assert {name: job["reason"] for name, job in project.run(code=code).items()} == {"g": reason}
    assert old.read_text() == OLD and not list(old.parent.glob(".*"))


def test_a_job_that_writes_the_file_adds_its_jobs(project, old):
    project.jobs({"g": {"cwd": "a dir", "generates": "cases.yaml", "run": WRITE.replace(">>", ">")}})
    assert list(project.run()) == ["g", "g/new"]
    assert "new" in old.read_text() and not list(old.parent.glob(".*"))


def test_a_job_that_writes_only_a_missing_file_does_so_in_every_run(project):
    project.jobs({"g": {"generates": "cases.yaml", "run": f"[ -e cases.yaml ] || {WRITE}"}})
    assert list(project.run()) == list(project.run()) == ["g", "g/new"]


def test_what_a_failed_attempt_wrote_does_not_count_for_its_retry(project):
    run = f'[ "$RUNJOBS_ATTEMPT" = 2 ] || {{ {WRITE}; exit 1; }}'
    project.jobs({"g": {"generates": "cases.yaml", "run": run, "retries": 1}})
    assert project.run(code=1)["g"]["reason"] == "expectation"


def test_jobs_that_generate_the_same_file_take_turns(project):
    (project.folder / "link").symlink_to(".")
    run = """echo "jobs: {$n: {run: 'true'}}" >cases.yaml"""
    cells = {"run": run, "generates": "cases.yaml", "matrix": {"n": ["a", "b"]}}
    other = {"run": run, "generates": "./cases.yaml", "cwd": "link", "env": {"n": "c"}}
    project.jobs({"g": cells, "h": other})
    added = {name for name in project.run("jobs.yaml", "--max-jobs", "3") if "/" in name}
    assert added == {"g[n=a]/a", "g[n=b]/b", "h/c"}
    [journal] = project.folder.glob(".runjobs/2*/journal.jsonl")
    assert journal.read_text().count("another job holds one of its locks") == 2
