"""`results` in real runs: which files count, and what their cases make of a job's verdict."""

import dataclasses
import os
import subprocess

import pytest

from executors.jobscript import RUN_BASH, evidence
from executors.model import written
from executors.model.jobs import Plan
from executors.runtime.written import copies
from executors.testing.project import HOLD, Project, reasons
from executors.transport.local import LocalTransport
from tests.testbed.sshd import Sshd

GOOD = '<testsuite><testcase name="a" time="1.5"/></testsuite>'
BAD = '<testsuite><testcase name="a"/><testcase name="b"><failure message="no"/></testcase></testsuite>'
SKIPPED = '<testsuite><testcase name="a"><skipped message="no GPU"/></testcase></testsuite>'
TIME_IS_UP = "kill -VTALRM $PPID"  # as the timer tells the wrapper


def writes(text, file, then="true", **keys):
    return {"run": f"echo '{text}' >{file}; {then}", "results": file, **keys}


def cases(job):
    return {case["name"]: case["state"] for case in job["cases"]}


def told(jobs):
    return {name: (job["state"], job["reason"], job["detail"]) for name, job in jobs.items()}


def test_cases_decide_the_verdict(project):
    (project.folder / "old.xml").write_text(GOOD)
    (project.folder / "again.xml").write_text(GOOD)
    project.jobs(
        {
            "good": writes(GOOD, "good.xml"),
            "again": writes(GOOD, "again.xml"),
            "bad": writes(BAD, "bad.xml"),
            "bad-code": writes(BAD, "code.xml", "exit 3"),
            "crash-after": writes(GOOD, "after.xml", "exit 3"),
            "nonzero": writes(BAD, "nonzero.xml", "exit 1", expect={"returncode": "nonzero"}),
            "late": writes(BAD, "late.xml", f"{TIME_IS_UP}; sleep 600", time="10m"),
            "skipped": writes(SKIPPED, "skipped.xml"),
            "skip-code": {"run": "exit 77", "skip_codes": 77, "results": "none.xml"},
            "skip-code-bad": writes(BAD, "skip.xml", "exit 77", skip_codes=77),
            "missing": {"run": "true", "results": "out/*.xml"},
            "stale": {"run": "chmod 600 old.xml", "results": "old.xml"},
            "empty": writes("<testsuite/>", "empty.xml"),
            "cut": writes("<testsuite>", "cut.xml"),
            "stdout": {"run": "echo 1..2; echo noise; echo ok 1 - a", "results": "stdout"},
        }
    )
    found = project.run(code=1)
    one = "1 of 2 cases failed: b"
    assert told(found) == {
        "good": ("passed", None, ""),
        "again": ("passed", None, ""),
        "bad": ("failed", "results", one),
        "bad-code": ("failed", "exit_code", f"exit code 3; {one}"),
        "crash-after": ("failed", "exit_code", "exit code 3"),
        "nonzero": ("failed", "results", one),
        "late": ("failed", "timeout", f"stopped at its time limit of 10m; {one}"),
        "skipped": ("skipped", "by_job", "all of its cases were skipped: no GPU"),
        "skip-code": ("skipped", "by_job", "it skipped itself with exit code 77"),
        "skip-code-bad": ("failed", "results", one),
        "missing": ("failed", "results", "out/*.xml is missing: the job wrote no such file"),
        "stale": ("failed", "results", "old.xml is from before this attempt, which did not write it"),
        "empty": ("failed", "results", "empty.xml has no test case"),
        "cut": ("failed", "results", "cut.xml is damaged at line 2: the XML is cut short"),
        "stdout": ("failed", "results", "stdout falls short of its plan: it has 1 of 2 tests"),
    }
    [case] = found["good"]["cases"]
    assert (case["name"], case["state"], case["seconds"], case["detail"]) == ("a", "passed", 1.5, "")
    assert (cases(found["late"]), cases(found["stale"])) == ({"a": "passed", "b": "failed"}, {})
    assert (project.folder / "old.xml").read_text() == GOOD


def test_a_run_whose_cases_are_all_skipped_is_not_green(project):
    project.jobs({"unit": writes(SKIPPED, "r.xml")})
    project.run(code=3)
    assert "nothing was tested" in project.said


def test_a_retry_and_another_cell_each_have_to_write_their_own(project):
    once = f"[ $RUNJOBS_ATTEMPT = 2 ] || {{ echo '{GOOD}' >once.xml; exit 1; }}"
    cell = """printf '1..1\\nok 1 %s\\n' "$n" >cell.tap"""
    project.jobs(
        {
            "once": {"run": once, "results": "once.xml", "retries": 1},
            "cell": {"run": cell, "results": "cell.tap", "matrix": {"n": list("abcd")}},
        }
    )
    found = project.run(code=1)
    assert reasons(found["once"]) == ["exit_code", "results"]
    assert [cases(found[f"cell[n={n}]"]) for n in "abcd"] == [{n: "passed"} for n in "abcd"]
    assert "the file cell.tap" in project.journal().read_text()


def test_resume_reads_what_was_written_with_no_runner(project):
    project.jobs({"unit": {"run": f"{HOLD}; echo '{BAD}' >r.xml", "results": "r.xml"}})
    project.kill_runner(1)
    project.release()
    assert cases(project.run("resume", code=1)["unit"]) == {"a": "passed", "b": "failed"}


def test_over_ssh_alone_in_packs_and_in_allocations(slurm, tmp_path, ssh_config):
    tap = {
        "run": "printf '1..1\\nok 1 %s\\n' $n >\"$RUNJOBS_JOB_DIR/r.tap\"",
        "results": "$RUNJOBS_JOB_DIR/*.tap",
        "matrix": {"n": ["x", "y"]},
    }
    jobs = {
        "alone": writes(BAD, "r.xml"),
        "stale": {"run": "true", "results": "r.xml", "after": "alone"},
        "packed": tap | {"pack": 2},
        "shared": tap | {"allocation": {"nodes": 1}},
        "stdout": {"run": "echo ok; echo 1..1", "results": "stdout"},
    }
    with Sshd(tmp_path / "sshd", env=slurm.env) as server:
        cluster = slurm.cluster(ssh=server.ssh("asyncssh"), workdir=str(tmp_path / "far"))
        with Project(tmp_path / "project", dataclasses.replace(cluster, env={})) as project:
            project.jobs(jobs)
            found = project.run(code=1)
    assert {name: cases(job) for name, job in found.items()} == {
        "alone": {"a": "passed", "b": "failed"},
        "stale": {},
        **{f"{job}[n={n}]": {n: "passed"} for job in ("packed", "shared") for n in "xy"},
        "stdout": {"1": "passed"},
    }
    assert "from before this attempt" in found["stale"]["detail"]


class Attempt:
    """Runs the wrapper's program before and after what a test does in the job's folder."""

    def __init__(self, tmp_path, *globs):
        self.folder, self.files, self.globs = tmp_path / "a [job]", str(tmp_path / "0-job.1"), globs
        self.folder.mkdir()

    def write(self, name, text="text"):
        (path := self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def look(self, when):
        argv = [*RUN_BASH, evidence.written_program(Plan(results=self.globs)), "bash", when, self.files]
        subprocess.run(argv, cwd=self.folder, env=os.environ | {"HOME": str(self.folder)}, check=True)

    async def found(self):
        self.look("after")
        found = await copies(LocalTransport(), self.files, self.globs)
        return found if isinstance(found, str) else {name: open_text(path) for name, path in found}


def open_text(path):
    with open(path) as file:
        return file.read()


async def test_globs_reach_any_file_whatever_its_name(tmp_path):
    names = [
        "-n.xml",
        "a b.xml",
        "x=1.xml",
        "$(id) 'q' \\.xml",
        "é[1].xml",
        " .xml",
        os.fsdecode(b"\xff.xml"),
    ]
    attempt = Attempt(tmp_path, "*.xml", "a b.xml", "deep/**/r.*", "../up.tap", f"{tmp_path}/abs*", "~/h.tap")
    attempt.look("before")
    others = ["deep/r.1", "deep/x/y/r.2", "../up.tap", f"{tmp_path}/abs.tap"]
    for name in (*names, *others, "h.tap"):
        attempt.write(name, ascii(name))
    (attempt.folder / "folder.xml").mkdir()
    os.mkfifo(attempt.folder / "pipe.xml")
    expected = {name: ascii(name) for name in (*names, *others)}
    assert await attempt.found() == expected | {f"{attempt.folder}/h.tap": "'h.tap'"}


@pytest.mark.parametrize("skew", [-86400, 86400])
async def test_no_clock_decides_what_is_fresh(tmp_path, skew):
    attempt = Attempt(tmp_path, "r.xml")
    moment = (path := attempt.write("r.xml")).stat().st_mtime + skew
    os.utime(path, (moment, moment + 0.5))
    attempt.look("before")
    assert await attempt.found() == "r.xml is from before this attempt, which did not write it"
    os.utime(path, (moment, moment + 0.25))
    assert await attempt.found() == {"r.xml": "text"}


async def test_files_past_the_limits_are_named_and_not_copied(tmp_path, monkeypatch):
    monkeypatch.setattr(written, "MOST_FILES", 2)
    attempt = Attempt(tmp_path, "*.xml")
    attempt.look("before")
    os.truncate(attempt.write("1.xml"), written.MOST_BYTES + 1)
    assert await attempt.found() == "1.xml is too large: an attempt's files may have 200 MB in all"
    assert not os.path.exists(f"{attempt.files}.written/1")
    for number in "1234":
        attempt.write(f"{number}.xml")
    assert (await attempt.found()).startswith("3.xml is one file too many")
