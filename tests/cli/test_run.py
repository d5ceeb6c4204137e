"""`runjobs FILE`, on this machine."""

import json
import re
import resource
import signal
import subprocess
import sys
from xml.etree import ElementTree

import pytest

from executors.testing.project import COUNT, HOLD, RUNJOBS, eventually, output, reasons
from executors.testing.scenarios import matrix


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["missing.yaml"], "missing.yaml"),
        (["artifacts"], "neither a file nor a command; `runjobs --help`"),
        (["statsu"], "did you mean `runjobs status`"),
        (["jobs.yaml", "--executor", "slurn"], "did you mean"),
        (["jobs.yaml", "--deadline", "soon"], "--deadline"),
        (["jobs.yaml", "--only", "b"], "no job matches"),
        (["jobs.yaml", "--json", "."], "it is a folder"),
        (["jobs.yaml", "--junit", "jobs.yaml/x"], "is not a folder"),
        (["jobs.yaml", "--json", "-", "--junit", "-"], "same file"),
        (["jobs.yaml", "--json", "jobs.yaml"], "is the job file"),
        (["jobs.yaml", "--run-dir", "jobs.yaml"], "cannot make the run's folder"),
        (["jobs.yaml", "--run-dir", "jobs.yaml", "--detach"], "cannot make the run's folder"),
        (["status"], "there is no run"),
        (["resume", "--run-dir", "shared"], "there is no run"),
    ],
)
def test_bad_input_gets_one_message_and_submits_nothing(project, words, message):
    project.jobs({"a": {"run": COUNT}})
    done = project.command(*words, code=2)
    assert message in done.stderr
    assert (done.stdout, len(done.stderr.splitlines()), project.ran()) == ("", 1, [])
    assert not (project.folder / ".runjobs").exists()


def test_a_mistake_names_its_file_and_line(project):
    (project.folder / "bad.yaml").write_text(
        "jobs:\n  a:\n    run: touch ran\n  b:\n    run: x\n    neds: a\n"
    )
    for command in ("run", "check"):
        assert "bad.yaml:6:" in project.command(command, "bad.yaml", code=2).stderr


def test_a_folder_that_holds_a_run_is_not_written_over(project):
    project.jobs({"a": {"run": COUNT}})
    project.command("jobs.yaml", "--run-dir", "out")
    assert "already holds a run" in project.command("jobs.yaml", "--run-dir", "out", code=2).stderr
    assert project.ran() == ["a"]


def test_json_on_stdout_is_alone_there(project):
    project.jobs({"a": {"run": "echo noise; false", "allow_failure": True}})
    done = project.command("--json", "-", "--follow", "--allow-empty", "jobs.yaml")
    assert json.loads(done.stdout)["run"]["exit_code"] == 0
    assert "[a] noise" in done.stderr


def test_a_dry_run_shows_what_a_real_one_writes_and_no_secret(project):
    project.env["SECRET"] = "hush"
    project.jobs(
        {"a": {"run": COUNT}, "b": {"run": ":", "executor": "cobalt", "pass_env": "SECRET", "gpus": 1}}
    )
    shown = project.command("jobs.yaml", "--dry-run", "--run-dir", "out").stdout
    assert not (project.folder / "out").exists()
    assert ("\nqsub -n 1 -t 60 " in shown, "`gpus` has no meaning" in shown, "hush" in shown) == (
        True,
        True,
        False,
    )
    job = project.run("jobs.yaml", "--only", "a", "--run-dir", "out")["a"]
    assert job["state"] == "passed"
    scripts = {path: path.read_text() for path in (project.folder / "out").glob("scripts/*/*")}
    assert COUNT in map(str.strip, scripts.values())
    assert [path for path, text in scripts.items() if f"# {path}\n{text}" not in shown] == []


def test_local_jobs_keep_to_their_cpu_slots(project):
    alone = 'mkdir "$SHARED/slot"; ls / >/dev/null; rmdir "$SHARED/slot"'
    project.jobs({"a": {"run": alone, "matrix": matrix(20), "cpus_per_task": 3}})
    assert {job["state"] for job in project.run().values()} == {"passed"}


def test_another_program_can_be_the_shell(project):
    project.jobs(
        {"a": {"shell": [sys.executable], "setup": "export A=1", "run": "import os; print(os.environ['A'])"}}
    )
    assert output(project.run()["a"]) == "1\n"


def test_fail_fast_cancels_the_rest(project):
    fails = 'until [ -e "$SHARED/ran" ]; do sleep 0.05; done; false'
    project.jobs({"a": {"run": fails}, "b": {"run": HOLD}, "c": {"run": COUNT, "needs": "b"}})
    jobs = project.run("jobs.yaml", "--fail-fast", code=1)
    assert [job["reason"] for job in jobs.values()] == ["exit_code", "fail_fast", "fail_fast"]


def test_a_deadline_cancels_what_is_left(project):
    project.jobs({"a": {"run": HOLD}})
    assert reasons(project.run("jobs.yaml", "--deadline", "1s", code=3)["a"]) == ["deadline"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_signals_end_with_every_report_written(project, number):
    project.jobs({"a": {"run": f"trap '' TERM; {HOLD}"}})
    runner = project.start("jobs.yaml", "--junit", "out/junit.xml", "--html", "out/run.html")
    project.await_runs(1)
    runner.send_signal(number)
    eventually(lambda: "stopping" in (project.folder / "said").read_text(), "it is stopping")
    runner.send_signal(signal.SIGINT)
    assert project.finish(runner, 128 + number)["a"]["state"] == "cancelled"
    assert ElementTree.parse(project.folder / "out/junit.xml").find(".//testcase").get("name") == "a"
    assert (project.folder / "out/run.html").read_text().startswith("<!")
    assert not project.cluster.queued()


def test_under_nohup_a_hangup_is_ignored(project):
    project.jobs({"a": {"run": HOLD}})
    runner = subprocess.Popen(["nohup", *RUNJOBS, "jobs.yaml"], cwd=project.folder, env=project.env)
    project.await_runs(1)
    runner.send_signal(signal.SIGHUP)
    project.release()
    assert runner.wait() == 0


@pytest.mark.parametrize("redirection", [">&-", ">/dev/full", "| true"])
def test_a_broken_stdout_loses_no_job(project, redirection):
    project.jobs({"a": {"run": COUNT}, "b": {"run": COUNT, "needs": "a"}})
    line = f'set -o pipefail; "$@" jobs.yaml --json report.json {redirection}'
    done = subprocess.run(
        ["bash", "-c", line, "-", *RUNJOBS],
        cwd=project.folder,
        env=project.env,
        capture_output=True,
        text=True,
    )
    assert done.returncode == (3 if redirection == ">/dev/full" else 0)
    assert "output" in done.stderr
    assert "Traceback" not in done.stderr
    assert [job["state"] for job in project.report().values()] == ["passed"] * 2


def test_a_journal_that_cannot_grow_stops_the_run_and_leaves_no_unknown_job(project):
    project.jobs({"a": {"run": COUNT, "matrix": matrix(200)}})
    done = subprocess.run(
        [*RUNJOBS, "jobs.yaml"],
        cwd=project.folder,
        env=project.env,
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000)),
    )
    assert done.returncode == 3
    assert "journal.jsonl: File too large" in done.stderr
    assert "Traceback" not in done.stderr
    known = {name for name, job in project.run("status").items() if job["attempts"]}
    assert 0 < len(project.ran()) < 200
    assert set(project.ran()) <= known
    jobs = project.run("resume", code=None)
    assert len(set(project.ran())) == len(project.ran()) > 190
    assert {job["state"] for job in jobs.values()} <= {"passed", "cancelled"}


def test_hostile_output_gives_small_valid_reports(project):
    noise = (
        r"printf '\033[31mred\0\377]]><script>x</script>\n'; yes 'a long line of output' | head -c 50000000"
    )
    project.jobs({"a": {"run": f"{{ {noise}; }} || :; {noise.partition(';')[0]}; exit 1"}})
    project.run("jobs.yaml", "--junit", "junit.xml", "--html", "run.html", code=1)
    assert "]]><script>x</script>" in "".join(
        ElementTree.parse(project.folder / "junit.xml").getroot().itertext()
    )
    assert max((project.folder / name).stat().st_size for name in ("junit.xml", "run.html")) < 1_000_000
    assert "<script>x" not in (project.folder / "run.html").read_text()


@pytest.mark.parametrize(
    ("job", "hint"),
    [
        ({"script": "old.sh"}, "set `executor: slurm`"),
        ({"run": "echo ${{ n }}", "matrix": matrix(3)}, "write $n in place of ${{ n }}"),
        ({"run": ":", "cwd": "nope"}, "does not exist here"),
    ],
)
def test_a_likely_slip_gets_one_warning(project, job, hint):
    (project.folder / "old.sh").write_text("#!/bin/sh\n#SBATCH -N 2\n")
    project.jobs({"a": job, "later": {"run": "echo '${{ x }}'", "cwd": "made-by-a", "needs": "a"}})
    [line] = project.command("check", "jobs.yaml").stderr.splitlines()
    assert re.match(r"runjobs: warning: \S*(jobs.yaml|old.sh):\d+: ", line)
    assert hint in line


def test_a_pattern_that_takes_for_ever_holds_nothing_up(project):
    slow = {"run": f"printf %060d 0; {COUNT}", "expect": {"stdout": "(0+)+1"}}
    project.jobs({"slow": slow, "next": {"run": 'until [ -e "$SHARED/ran" ]; do sleep 0.1; done'}})
    runner = project.start()
    project.await_attempt("next", "passed")
    runner.terminate()
    assert project.finish(runner, 143)["slow"]["state"] == "cancelled"
    assert not project.cluster.queued()


def test_writing_the_log_anew_is_not_silence(project):
    run = "for i in 1 2 3 4 5 6 7 8 9; do echo step $i >/dev/stderr; sleep 0.7; done"
    project.jobs({"a": {"run": run, "silence_timeout": "4s"}})
    assert project.run()["a"]["state"] == "passed"
