"""No result counts in another configuration, and `--failed` leaves out only what is known to have passed."""

import json
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import executors
from executors import Job
from executors.history.last_results import last_results
from executors.history.store import Store
from executors.model.states import Reason
from executors.testing.project import HOLD
from tests.ctest import suites
from tests.history.nights import begin, end, play
from tests.testbed import missing

NOTE = 'echo "$RUNJOBS_JOB" >>"$SHARED/did"'
SOUND = {"run": NOTE}
FRAGILE = {"run": f'{NOTE}; [ ! -e "$SHARED/broken" ]'}


def did(project, *words, code=0):
    """The jobs that this command really ran."""
    (ledger := project.shared / "did").write_text("")
    project.command(*words, code=code)
    return sorted(ledger.read_text().split())


def write(path, jobs, **keys):
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).write_text(json.dumps({"jobs": jobs, **keys}))


def test_each_part_of_a_configuration_keeps_labels_and_baselines_apart(history):
    def measure(figure, file="one/j.yaml", executor_key="local", **options):
        job = {"run": f"echo {figure}", "metrics": {"x": {"match": r"\d+", "drop": "10%"}}}
        write(file, {"a": job | {"executor": executor_key}}, vars={"n": 1, "m": 1})
        result = executors.run(file, **{"site": "./here.yaml", **options})["a"]
        return result.state, result.history

    Path("two").mkdir()
    for site in "here", "there", "two/here":
        Path(f"{site}.yaml").write_text("executors: {other: {type: local}}")
    assert [measure(figure) for figure in (100, 100, 100, 50)][-1] == ("failed", "new_failure")
    others = [
        {"file": "two/j.yaml"},
        {"site": "./there.yaml"},
        {"site": "two/here.yaml"},
        {"executor": "other"},
        {"executor_key": ["other", "local"]},
        {"var": {"n": "s3cret", "m": 2}},
        {"name": "j"},
    ]
    assert [measure(10, **each) for each in others] == [("passed", None)] * len(others)
    Path("link").symlink_to("one")
    assert measure(50, "link/j.yaml", executor="local") == ("failed", "still_failing")
    assert measure("x", var={"m": 2, "n": "s3cret"}) == ("failed", "new_failure")
    assert measure("x", executor_key="other") == ("failed", "new_failure")
    assert measure("x", "two/moved.yaml", name="j") == ("failed", "new_failure")
    assert not any("s3cret" in path.read_text() for path in history.glob("*/*/*"))


def test_programs_in_two_folders_share_a_record_only_under_a_name(tmp_path, monkeypatch):
    def label(folder, text, **options):
        (tmp_path / folder).mkdir(exist_ok=True)
        monkeypatch.chdir(tmp_path / folder)
        return executors.run(Job("a", run=text), history=tmp_path / "shared", **options)["a"].history

    assert [label("one", "false"), label("two", "true"), label("one", "true")] == [None, None, "fixed"]
    assert [label("one", "false", name="ci"), label("two", "true", name="ci")] == [None, "fixed"]


def test_accept_moves_the_baseline_of_one_configuration(command):
    def state(figure, n):
        job = {"run": f"echo {figure}", "metrics": {"x": {"match": r"\d+", "drop": "10%"}}}
        write("j.yaml", {"a": job}, vars={"n": 0})
        return executors.run("j.yaml", var={"n": n})["a"].state

    assert [state(figure, n) for figure in (100, 100, 100, 50) for n in (1, 2)][-2:] == ["failed"] * 2
    records = json.loads(command("--json", "-").out)["jobs"]
    assert [(each["runs"], each["executor"], len(each["vars"])) for each in records] == [(4, "local", 1)] * 2
    command("a", "--accept")
    assert (state(50, 1), state(50, 2)) == ("failed", "passed")
    command("a", "--accept", "--var", "n=1", "--executor", "local")
    assert state(50, 1) == "passed"


def test_failed_runs_what_is_new_left_out_skipped_or_behind_a_failure(project):
    skips = {"run": f"{NOTE}; exit 77", "skip_codes": 77}
    jobs = {"base": FRAGILE, "top": SOUND | {"needs": "base"}, "cells": SOUND | {"matrix": {"n": [1]}}}
    project.jobs(jobs | {"skips": skips, "late": SOUND})
    did(project, "jobs.yaml", "--exclude", "late")
    project.jobs(jobs | {"skips": skips, "late": SOUND, "cells": SOUND | {"matrix": {"n": [1, 2]}}})
    assert did(project, "jobs.yaml", "--failed") == ["cells[n=2]", "late", "skips"]
    assert did(project, "jobs.yaml", "--failed") == ["skips"]
    assert project.command("jobs.yaml", "--failed", "--only", "skips", code=None).returncode != 0
    (project.shared / "broken").touch()
    did(project, "jobs.yaml", "--only", "base", "--history", "none", code=1)
    (project.shared / "broken").unlink()
    assert did(project, "jobs.yaml", "--failed") == ["base", "skips", "top"]


def test_failed_runs_what_has_changed_and_what_waits_for_it(project):
    jobs = {
        "build": SOUND | {"args": ["${{ env.CC }}"]},
        "test": SOUND | {"needs": "build"},
        "sized": SOUND | {"env": {"N": "${{ vars.n }}"}},
        "other": SOUND | {"env": {"TOKEN": "${{ env.TOKEN }}"}},
    }
    project.env |= {"CC": "gcc", "TOKEN": "one"}
    project.jobs(jobs, vars={"n": 1})
    project.run()
    project.env |= {"CC": "clang"}
    project.jobs(jobs, vars={"n": 2})
    assert did(project, "jobs.yaml", "--failed", "--retries", "2") == ["build", "sized", "test"]
    project.jobs(jobs | {"other": jobs["other"] | {"run": f"{NOTE}; true"}}, vars={"n": 2})
    assert did(project, "jobs.yaml", "--failed", "--poll-interval", "2s") == ["other"]


def test_failed_sees_values_from_the_environment_and_stores_none(project):
    taker = {"run": 'echo "jobs: {g: {run: $(printenv TEXT), pass_env: MY_*}}" >more.yaml'}
    jobs = {"named": SOUND | {"env": {"T": "${{ env.TOKEN }}"}}, "glob": SOUND | {"pass_env": "MY_*"}}
    project.jobs(jobs | {"plain": SOUND, "gen": taker | {"generates": "more.yaml"}})
    project.env |= {"TOKEN": "secret-1", "MY_A": "secret-2", "TEXT": f"'{NOTE}'"}
    project.run()
    assert did(project, "jobs.yaml", "--failed") == []
    project.env |= {"TOKEN": "secret-3"}
    assert did(project, "jobs.yaml", "--failed") == ["named"]
    project.env |= {"MY_B": ""}
    assert did(project, "jobs.yaml", "--failed") == ["gen/g", "glob"]
    files = [path for path in project.folder.rglob("*") if path.is_file()]
    assert not [path for path in files if b"secret-" in path.read_bytes()]
    # With another key, the same values give other fingerprints, so a reader of history cannot test a guess.
    key = project.folder / "xdg/runjobs/key"
    assert key.stat().st_mode & 0o777 == 0o600
    key.unlink()
    assert did(project, "jobs.yaml", "--failed") == ["gen/g", "glob", "named"]


def test_a_pass_does_not_count_if_a_value_changed_before_the_run_was_resumed(project):
    project.jobs({"first": {"run": HOLD}, "then": SOUND | {"needs": "first", "pass_env": "CC"}})
    project.env |= {"CC": "gcc"}
    project.kill_runner(1)
    project.release()
    project.env |= {"CC": "clang"}
    project.run("resume")
    project.env |= {"CC": "gcc"}
    assert "then" in did(project, "jobs.yaml", "--failed")


@pytest.mark.parametrize(("mine", "other"), [(".", "b"), ("a", "."), ("a", "b"), ("a", "gone")])
def test_failed_sees_a_failure_of_a_run_from_another_folder(project, mine, other):
    project.jobs({"fragile": FRAGILE, "sound": SOUND})
    top = project.folder

    def did_in(folder, *words, code=0):
        project.folder = top / folder
        project.folder.mkdir(exist_ok=True)
        return did(project, str(top / "jobs.yaml"), *words, code=code)

    did_in(mine)
    (project.shared / "broken").touch()
    did_in(other, code=1)
    (project.shared / "broken").unlink()
    shutil.rmtree(top / "gone", ignore_errors=True)
    assert did_in(mine, "--failed") == ["fragile", "sound"][: 1 + (other == "gone")]
    assert did_in(mine, "--failed") == []


def test_failed_runs_what_is_after_a_job_that_runs(project):
    jobs = {"start": SOUND, "solve": FRAGILE | {"needs": "start"}, "stop": SOUND | {"after": "start"}}
    jobs |= {"tool": SOUND, "check": SOUND | {"after": "solve", "needs": "tool"}}
    jobs |= {"ship": SOUND | {"needs": "check"}, "tidy": SOUND | {"after": "tool"}}
    project.jobs(jobs | {"apart": SOUND, "later": SOUND | {"after": "apart"}})
    (project.shared / "broken").touch()
    project.run(code=1)
    (project.shared / "broken").unlink()
    assert did(project, "jobs.yaml", "--failed") == sorted(jobs)


def test_clean_does_not_hide_a_failure_that_history_lacks(project):
    project.jobs({"a": FRAGILE})
    project.run()
    (project.shared / "broken").touch()
    did(project, "jobs.yaml", "--history", "none", code=1)
    project.command("clean", "--keep", "0")
    (project.shared / "broken").unlink()
    assert [did(project, "jobs.yaml", "--failed") for _ in range(2)] == [["a"], []]


def test_a_named_run_keeps_its_site_files_apart_and_may_move(tmp_path):
    def label(folder, site, text):
        write(tmp_path / folder / "j.yaml", {"a": {"run": text}})
        (path := tmp_path / folder / site / "site.yaml").parent.mkdir()
        path.write_text("executors: {other: {type: local}}")
        return executors.run(tmp_path / folder / "j.yaml", site=str(path), name="ci")["a"].history

    story = [("one", "gcc", "false"), ("one", "clang", "true"), ("two", "gcc", "true")]
    assert [label(*each) for each in story] == [None, None, "fixed"]


def test_failed_tells_two_ctest_tests_of_one_name_apart(project):
    if not shutil.which("ctest"):
        missing("ctest")
    suites.write(project.folder / "build", {})
    (project.folder / "build/CTestTestfile.cmake").write_text("subdirs(x y)")
    for folder, job in ("x", SOUND), ("y", FRAGILE):
        suites.write(project.folder / "build" / folder, {"unit": suites.sh(job["run"])})
    project.command("ctest", "build")
    (project.shared / "broken").touch()
    project.command("ctest", "build", "--failed", "--", "-I", "2,2", code=1)
    project.command("ctest", "build", "--failed", code=1)


def test_excluding_a_generated_job_leaves_out_only_those_beside_it_that_need_it(project):
    write(project.folder / "more.yaml", {"bad": SOUND, "user": SOUND | {"needs": "bad"}, "good": SOUND})
    gen = {"run": "cp more.yaml made.yaml", "generates": "made.yaml"}
    project.jobs({"gen": gen, "ship": SOUND | {"needs": "gen"}})
    said = project.command("jobs.yaml", "--exclude", "gen/bad")
    assert "leaves out 1 dependent job: gen/user" in said.stdout + said.stderr
    assert (project.shared / "did").read_text().split() == ["gen/good", "ship"]


def test_failed_finds_new_generated_jobs_and_those_on_another_executor(project):
    project.site({"other": {}})
    project.jobs({"gen": {"run": "cp more.yaml made.yaml", "generates": "made.yaml"}})
    write(project.folder / "more.yaml", {"old": SOUND, "moved": SOUND})
    assert did(project, "jobs.yaml") == ["gen/moved", "gen/old"]
    write(project.folder / "more.yaml", {"old": SOUND, "moved": SOUND | {"executor": "other"}, "new": SOUND})
    assert did(project, "jobs.yaml", "--failed") == ["gen/moved", "gen/new"]
    assert did(project, "jobs.yaml", "--failed") == []
    assert project.command("jobs.yaml", "--failed", "--only", "gen/absent", code=None).returncode != 0


@pytest.mark.parametrize("in_a_file", [False, True])
def test_failed_goes_by_ctests_folder_and_build_configuration(project, in_a_file):
    if not shutil.which("ctest"):
        missing("ctest")

    def count(folder, config):
        project.jobs({"t": {"ctest": {"dir": folder, "args": ["-C", config]}}})
        words = ["jobs.yaml", *flags] if in_a_file else ["ctest", folder, *flags, "--", "-C", config]
        return len(did(project, *words))

    for folder in "gcc", "clang":
        suites.write(project.folder / folder, {"a": suites.sh(NOTE)})
    flags = []
    assert count("gcc", "Debug") == 1
    flags = ["--failed"]
    assert [count("gcc", "Debug"), count("gcc", "Release"), count("clang", "Debug")] == [0, 1, 1]


def test_a_killed_runs_results_count(project):
    killer = f'{NOTE}; [ -e "$SHARED/pid" ] || exit 0; kill -KILL $(cat "$SHARED/pid"); rm "$SHARED/pid"'
    waits = 'until [ -s "$SHARED/pid" ] || [ ! -e "$SHARED/broken" ]; do sleep 0.05; done; '
    project.jobs({"good": SOUND, "bad": FRAGILE, "last": {"run": waits + killer, "after": ["good", "bad"]}})
    project.run()
    (project.shared / "broken").touch()
    runner = project.start()
    (project.shared / "pid").write_text(str(runner.pid))
    assert runner.wait() == -signal.SIGKILL
    (project.shared / "broken").unlink()
    jobs = project.run("jobs.yaml", "--failed", "--exclude", "last")
    assert {name: job["history"] for name, job in jobs.items()} == {"bad": "fixed"}


def passes(history, run):
    return {each.job for each in last_results(Store(str(history)), run.spec) if each.passed}


def test_a_run_of_some_jobs_changes_nothing_for_the_others(history):
    play(history, 0, a="f", b="f", c="d", d="p")
    assert passes(history, play(history, 1, a="p")) == {"a", "d"}


@pytest.mark.parametrize("harm", ["damaged", "newer", "killed, and its folder is gone"])
def test_no_pass_counts_from_before_a_run_that_cannot_be_read(history, harm):
    play(history, 0, a="p", b="p")
    if harm.startswith("killed"):
        build, recall = begin(history, 1, "a")
        recall.expected([job.spec for job in build.run.jobs])
    else:
        play(history, 1, a="f")
        max(history.glob("*/*/*")).write_text('{"format": 99}' if harm == "newer" else "{")
    assert passes(history, play(history, 2, b="p")) == {"b"}


def test_a_failure_counts_if_it_came_after_the_pass_though_its_run_began_before(history):
    build, recall = begin(history, 0, "a")
    passing = play(history, 1, a="p", b="p")
    build.now = passing.ended + 1
    build.attempt(build.run.jobs[0], Reason.EXIT_CODE)
    build.finish(build.run.jobs[0])
    assert passes(history, end(build, recall)) == {"b"}
    assert passes(history, play(history, 2, a="p")) == {"a", "b"}


def test_pytest_projects_share_a_record_only_under_a_name(tmp_path, monkeypatch):
    text = """import pytest
from executors import Job
@pytest.mark.runjobs(run="true")
def test_marked(): pass
def test_called(runjobs, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runjobs.run(Job("a", run="true"))
"""
    monkeypatch.setenv("RUNJOBS_HISTORY", str(tmp_path / "shared"))
    for folder in tmp_path / "one", tmp_path / "two":
        folder.mkdir()
        (folder / "test_it.py").write_text(text)
        for flags in [], ["--runjobs-name", "ci"]:
            subprocess.run([sys.executable, "-m", "pytest", "-q", *flags], cwd=folder, check=True)
    runs = [list(suite) for suite in Store(str(tmp_path / "shared")).suites()]
    found = sorted((Path(each[0].configuration.path).name, len(each)) for each in runs)
    assert found == [("", 2), ("", 2), ("one", 1), ("one", 1), ("two", 1), ("two", 1)]
