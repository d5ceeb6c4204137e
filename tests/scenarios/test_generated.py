"""Jobs that add jobs, skip themselves, or are expected to fail."""

import json
from shlex import quote

import pytest

import executors
from executors.model.jobs import JobSpec, RunSpec
from executors.runner.driver import Driver
from executors.runner.live import Live
from executors.testing.project import COUNT, HOLD, output, verdicts

PASSED = ("passed", None, 0)


def writes(jobs, file="more.yaml", **keys):
    text = quote(json.dumps({"jobs": jobs}, indent=1))
    return {"run": f"{COUNT}; printf %s {text} >{file}", "generates": file, **keys}


def test_forbidden_patterns_and_expected_failures(project):
    nonzero = {"expect": {"returncode": "nonzero"}}
    project.jobs(
        {
            "nan": {"run": "echo a; echo 'é = NaN'; echo b", "expect": {"not_stdout": ["Inf", r"\bN.N"]}},
            "error": {"run": "echo an error >&2", "expect": {"not_stderr": "error"}},
            "clean": {"run": "echo error", "expect": {"not_stderr": "error", "not_stdout": "NaN"}},
            "fails": {"run": "exit 75", **nonzero},
            "exits 139": {"run": "exit 139", **nonzero},
            "succeeds": {"run": "true", **nonzero},
            "crashes": {"run": "kill -SEGV $$", **nonzero},
        }
    )
    jobs = project.run(code=1)
    assert verdicts(jobs) == {
        "nan": ("failed", "expectation", 0),
        "error": ("failed", "expectation", 0),
        "clean": PASSED,
        "fails": ("passed", None, 75),
        "exits 139": ("failed", "signal", 139),
        "succeeds": ("failed", "expectation", 0),
        "crashes": ("failed", "signal", 139),
    }
    assert jobs["nan"]["detail"].endswith(": é = NaN")


def test_a_job_that_skips_itself_leaves_the_exit_code_at_0(project):
    skips = {"run": "exit 77", "skip_codes": 77, "retries": 2}
    passes = {"run": "true"}
    project.jobs({"a": skips, "b": passes | {"needs": "a"}, "c": passes | {"needs": "b"}, "d": passes})
    jobs = project.run()
    assert [job["reason"] for job in jobs.values()] == ["by_job", "dependency", "dependency", None]
    assert len(jobs["a"]["attempts"]) == 1
    assert "nothing to run again" in project.command("rerun", "--failed").stderr


def test_a_rerun_does_not_run_what_needs_a_job_that_skipped_itself(project):
    a, b = {"run": "exit 77", "skip_codes": 77}, {"run": 'test -e "$SHARED/go"'}
    project.jobs({"a": a, "b": b, "c": {"needs": ["a", "b"], "run": "true"}})
    project.run(code=1)
    project.release()
    assert project.run("rerun", "--failed")["c"]["reason"] == "dependency"


async def test_an_unsupported_job_needs_no_executor(tmp_path):
    spec = RunSpec("id", "run", str(tmp_path), "rj-0", (), supersede="key", history="")
    live = Live(Driver.create(spec, str(tmp_path / "run")))
    jobs = live.add(
        [JobSpec("a", "false", unsupported="no GPU"), JobSpec("b", "false", needs=("a",), unsupported="x")]
    )
    await live.leave(cancel=False)
    assert [(job.state, job.reason) for job in jobs] == [("skipped", "unsupported")] * 2
    assert (jobs[0].detail, live.run.exit_code) == ("no GPU", 3)


def test_generated_jobs_inherit_and_are_awaited(project):
    (project.folder / "sub").mkdir()
    inner = {
        "cell": {
            "matrix": {"n": [1, 2]},
            "run": f'{COUNT}; echo "$A $B $STEPS ${{PWD##*/}}"',
            "env": {"B": "own"},
        },
        "deeper": writes({"last": {"run": f"{COUNT}; echo $STEPS"}}, "deeper.yaml", needs="cell"),
        "elsewhere": {"run": "true", "executor": "other"},
    }
    project.site({"other": {}}, setup="STEPS=$STEPS-site")
    first = writes(
        inner, env={"A": "a", "B": "b"}, setup="STEPS=$STEPS-job", cwd="sub", expect={"not_stdout": "a"}
    )
    project.jobs({"g": first, "end": {"needs": "g", "run": 'grep -x g/deeper/last "$SHARED/ran"'}})
    jobs = project.run()
    assert output(jobs["g/cell[n=2]"]) == "a own -site-job sub\n"
    assert output(jobs["g/deeper/last"]) == "-site-job\n"
    assert jobs["g/elsewhere"]["attempts"][0]["executor"] == "other"
    assert project.run("jobs.yaml", "--executor", "it")["g/elsewhere"]["attempts"][0]["executor"] == "it"
    assert list(project.run("jobs.yaml", "--only", "g/cell[n=1]")) == ["g", "g/cell[n=1]"]
    assert "none of its jobs" in project.run("jobs.yaml", "--only", "g/typo", code=1)["g"]["detail"]


def test_a_mistake_fails_the_job_and_adds_nothing(project):
    forever = "cp itself.yaml again.yaml"
    (project.folder / "itself.yaml").write_text(f"jobs: {{g: {{run: {forever}, generates: again.yaml}}}}")
    project.jobs(
        {
            "key": writes({"a": {"run": COUNT}, "b": {"run": "true", "nodse": 1}}),
            "absent": {"run": "true", "generates": "absent.yaml"},
            "folder": {"run": "true", "generates": "shared"},
            "name": writes({"a": {"run": "true"}}, "name.yaml"),
            "name/a": {"run": "true"},
            "g": {"run": forever, "generates": "again.yaml"},
        }
    )
    jobs = project.run(code=1)
    failed = {name: job["detail"] for name, job in jobs.items() if job["state"] == "failed"}
    causes = {"key": "more.yaml:8: 'nodse'", "absent": "missing", "folder": "shared", "name": "name/a"}
    causes["/".join("g" * 9)] = "8 levels"
    assert failed.keys() == causes.keys()
    assert all(cause in failed[name] for name, cause in causes.items()), failed
    assert "key/a" not in jobs


def test_a_rerun_takes_generated_jobs_as_they_were_or_generates_them_anew(project):
    inner = {"a": {"run": COUNT}, "b": {"run": 'test -e "$SHARED/go"'}}
    project.jobs({"g": writes(inner), "end": {"needs": "g", "run": "true"}})
    assert project.run(code=1)["end"]["detail"] == "it needs g/b, which failed"
    first = str(project.journal().parent)
    assert project.run("rerun", "--failed", code=1)["end"]["reason"] == "dependency"
    project.release()
    assert verdicts(project.run("rerun", "--failed")) == {"end": PASSED, "g/b": PASSED}
    assert list(project.run("rerun", "--run-dir", first)) == ["g", "end", "g/a", "g/b"]


async def test_cancelling_a_job_cancels_what_it_generated(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    async with executors.Runner(site="none") as runner:
        generator = await runner.submit(
            executors.Job("g", **writes({"a": {"run": "sleep 600"}}), env={"SHARED": "."})
        )
        after = await runner.submit(executors.Job("end", needs="g", run="true"))
        assert (await generator).state == (await generator.cancel()).state == "passed"
        assert (await after).detail == "it needs g/a, which was cancelled"


@pytest.mark.parametrize("name", ["g/*", "g"])
def test_generated_jobs_are_cancelled_by_name(project, name):
    project.jobs({"g": writes({"a": {"run": HOLD}, "b": {"run": "true", "needs": "a"}})})
    runner = project.start()
    project.await_attempt("g/a", "running")
    project.command("cancel", name)
    assert [job["state"] for job in project.finish(runner, 3).values()] == [
        "passed",
        "cancelled",
        "cancelled",
    ]


def test_a_journal_that_ends_anywhere_near_the_generating_is_resumed(project):
    project.jobs({"g": writes({"a": {"run": COUNT}}), "end": {"needs": "g", "run": COUNT}})
    project.run()
    journal = project.journal()
    lines = journal.read_bytes().splitlines(keepends=True)
    [at] = [number for number, line in enumerate(lines) if b'"generated"' in line]
    for length in (at - 1, at, at + 1, at + 2):
        journal.write_bytes(b"".join(lines[:length]) + lines[length][:20])
        for path in journal.parent.glob("records/0/[12].*"):
            path.unlink()
        (project.shared / "ran").unlink()
        if length > at:
            (project.folder / "more.yaml").unlink(missing_ok=True)
        assert verdicts(project.run("resume")) == dict.fromkeys(["g", "end", "g/a"], PASSED)
        assert (project.shared / "ran").read_text().split() == ["g/a", "end"]


def test_the_library_gives_the_generated_jobs_results(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    job = executors.Job("g", run="echo 'jobs: {a: {run: exit 3}}' >more.yaml", generates="more.yaml")
    results = executors.run(job, site="none")
    assert {name: each.returncode for name, each in results.items()} == {"g": 0, "g/a": 3}
