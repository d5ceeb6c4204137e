"""Tests what has to hold on every executor. Each scenario runs the real command, and empties the queue."""

import json
import os
import signal
from collections.abc import Iterator
from pathlib import Path
from shlex import join

import pytest

from executors.testing.project import COUNT, HOLD, Cluster, Project, eventually, output, reasons, verdicts

ODD = "a b 'c' \"d\" $HOME `e` %j 100% é 日本 ; & \\n *"


def matrix(count: int) -> dict[str, list[int]]:
    return {"n": list(range(count))}


def cells(name: str, count: int) -> list[str]:
    return sorted(f"{name}[n={n}]" for n in range(count))


class Scenarios:
    """Subclass this under a name that begins with `Test`, and give it a fixture `cluster`."""

    @pytest.fixture
    def project(self, cluster: Cluster, tmp_path: Path) -> Iterator[Project]:
        with Project(tmp_path / "a b'c\" $x %j é", cluster) as project:
            yield project
            project.await_empty_queue()

    def test_each_ending_gets_its_verdict(self, project: Project) -> None:
        project.jobs(
            {
                "zero": {"run": "echo out; echo err >&2"},
                "three": {"run": "exit 3"},
                "high": {"run": "exit 137"},
                "highest": {"run": "exit 255"},
                "crash": {"run": "ulimit -c 0; kill -SEGV $$"},
                "killed": {"run": "kill -KILL $$"},
                "pipe": {"run": "false | cat"},
                "late": {"run": "trap 'exit 0' TERM; sleep 600 & wait", "time": "2s"},
                "deaf": {"run": "trap '' TERM; sleep 600", "time": "2s"},
                "quiet": {"run": "echo once; sleep 600", "silence_timeout": "2s"},
                "skipped": {"run": COUNT, "needs": "three"},
                "tidy": {"run": "true", "after": "three"},
                "wanted": {"run": "echo 42 done; exit 4", "expect": {"returncode": 4, "stdout": r"\d+ done"}},
                "unwanted": {"run": "echo no", "expect": {"stdout": "yes"}},
            }
        )
        jobs = project.run(code=1)
        assert verdicts(jobs) == {
            "zero": ("passed", None, 0),
            "three": ("failed", "exit_code", 3),
            "high": ("failed", "exit_code", 137),
            "highest": ("failed", "exit_code", 255),
            "crash": ("failed", "signal", 139),
            "killed": ("failed", "signal", 137),
            "pipe": ("failed", "exit_code", 1),
            "late": ("failed", "timeout", 0),
            "deaf": ("failed", "timeout", 137),
            "quiet": ("failed", "silence", 143),
            "skipped": ("skipped", "dependency", None),
            "tidy": ("passed", None, 0),
            "wanted": ("passed", None, 4),
            "unwanted": ("failed", "expectation", 0),
        }
        assert [jobs[name]["signal"] for name in ("high", "crash", "killed")] == [None, 11, 9]
        assert (output(jobs["zero"]), output(jobs["zero"], "stderr")) == ("out\n", "err\n")
        # Where three of these happen to fail on one node, they are tried again on another.
        assert {reason for job in jobs.values() for reason in reasons(job)[:-1]} <= {"node_fail"}
        assert jobs["zero"]["attempts"][0]["nodes"]
        assert project.ran() == []

    def test_the_sites_faults_have_a_budget_of_their_own(self, project: Project) -> None:
        project.site({"watched": {"max_job_time": "1s"}})
        project.jobs(
            {
                "asks": {"run": '[ "$RUNJOBS_ATTEMPT" = 2 ] || exit 75'},
                "flaky": {"run": '[ "$RUNJOBS_ATTEMPT" = 2 ]', "retries": 1, "infra_retries": 0},
                "setup": {"run": COUNT, "setup": "false", "retries": 5, "infra_retries": 1},
                "hog": {"run": "sleep 600", "executor": "watched"},
            }
        )
        jobs = project.run(code=3)
        assert {name: reasons(job) for name, job in jobs.items()} == {
            "asks": ["tempfail", None],
            "flaky": ["exit_code", None],
            "setup": ["setup_failed", "setup_failed"],
            "hog": ["watchdog"],
        }
        assert [name for name, job in jobs.items() if job["flaky"]] == ["flaky"]
        assert project.ran() == []

    def test_a_job_that_cannot_start_is_dead_or_falls_back(self, project: Project) -> None:
        cluster = project.cluster
        if not (cluster.closed_queue and cluster.short_queue):
            pytest.skip("the cluster names no closed_queue and short_queue")
        project.site({"closed": {"queue": cluster.closed_queue, "max_pend_time": "2s"}})
        project.jobs(
            {
                "waits": {"run": COUNT, "executor": "closed"},
                "nowhere": {"run": COUNT, "queue": "nonesuch"},
                "long": {"run": COUNT, "queue": cluster.short_queue, "time": "10d"},
            }
        )
        jobs = project.run(code=3)
        assert not cluster.queued()
        assert verdicts(jobs) == {
            "waits": ("dead", "pend_timeout", None),
            "nowhere": ("dead", "rejected", None),
            "long": ("dead", "rejected", None),
        }
        project.jobs({"moves": {"run": COUNT, "executor": ["closed", "it"]}})
        assert reasons(project.run()["moves"]) == ["pend_timeout", None]
        assert project.ran() == ["moves"]

    def test_a_cancel_by_someone_else_is_no_pass_and_no_failure(self, project: Project) -> None:
        jobs = {"running": {"run": f"trap 'exit 0' TERM; {COUNT}; sleep 600 & wait"}}
        if project.cluster.closed_queue:
            jobs["pending"] = {"run": COUNT, "queue": project.cluster.closed_queue}
        project.jobs(jobs)
        runner = project.start()
        project.await_runs(1)
        for name in jobs:
            project.cluster.cancel(project.await_attempt(name, name)["scheduler_id"])
        ended = project.finish(runner, 3)
        assert {name: reasons(job) for name, job in ended.items()} == {name: ["external"] for name in jobs}

    def test_text_stays_text(self, project: Project) -> None:
        show = 'printf "%s\\n" "$RUNJOBS_JOB" "$VALUE" "$cell" "${PWD##*/}"'
        (project.shared / ODD).mkdir()
        job = {"run": show, "env": {"VALUE": f"{ODD}\n"}, "cwd": str(project.shared / ODD)}
        project.jobs({ODD: job | {"matrix": {"cell": [ODD]}}})
        [(name, result)] = project.run().items()
        assert name == f"{ODD}[cell={ODD}]"
        assert output(result) == f"{name}\n{ODD}\n\n{ODD}\n{ODD}\n"

    def test_forwarded_variables_arrive_and_are_not_kept(self, project: Project) -> None:
        secret = os.urandom(8).hex()
        project.env["KIT_SECRET"] = f"{secret} '$x"
        job = {"run": 'printf %s "$KIT_SECRET" | tr 0-9a-f g-v', "pass_env": "KIT_*"}
        project.jobs(
            {"a": job, "astray": job | {"cwd": "nowhere", "infra_retries": 0, "allow_failure": True}}
        )
        shifted = secret.translate(str.maketrans("0123456789abcdef", "ghijklmnopqrstuv"))
        assert output(project.run()["a"]) == f"{shifted} '$x"
        files = [path for path in project.folder.parent.rglob("*") if path.is_file()]
        assert not [path for path in files if secret.encode() in path.read_bytes()]

    def test_a_job_takes_its_processes_with_it(self, project: Project) -> None:
        beat = '(trap "" TERM; exec 9>"$SHARED/$RUNJOBS_JOB"; exec sleep 600) &'
        runs = {
            "ends": f"{beat} {HOLD}",
            "stopped": f"{beat} {COUNT}; wait",
            "escapes": f"set -m; {beat} set +m; {HOLD}",  # into a process group of its own
        }
        project.jobs({name: {"run": run} for name, run in runs.items()})
        pipes = []
        for name in runs:
            os.mkfifo(project.shared / name)
            pipes.append(os.open(project.shared / name, os.O_RDONLY | os.O_NONBLOCK))
        runner = project.start()
        eventually(lambda: all(map(_has_writer, pipes)), "each has a child")
        project.release()
        project.command("cancel", "stopped")
        jobs = project.finish(runner, 3)
        assert [reasons(job) for job in jobs.values()] == [[None], ["user"], [None]]
        eventually(lambda: not any(map(_has_writer, pipes)), "the children are gone")
        for pipe in pipes:
            os.close(pipe)

    def test_a_signal_cancels_everything_and_still_reports(self, project: Project) -> None:
        project.jobs({"a": {"run": HOLD, "matrix": matrix(8)}, "later": {"run": COUNT, "needs": "a"}})
        runner = project.start()
        project.await_runs(1)
        runner.send_signal(signal.SIGTERM)
        runner.send_signal(signal.SIGTERM)
        jobs = project.finish(runner, 128 + signal.SIGTERM)
        assert {(job["state"], job["reason"]) for job in jobs.values()} == {("cancelled", "user")}
        project.await_empty_queue()

    def test_resume_after_a_kill_runs_each_job_once(self, project: Project) -> None:
        project.jobs(
            {
                "fails": {"run": f"{HOLD}; exit 3"},
                "a": {"run": HOLD, "matrix": matrix(3)},
                "b": {"run": COUNT, "needs": "a"},
            }
        )
        project.kill_runner(2)
        project.release()
        project.await_empty_queue()
        jobs = project.run("resume", code=1)
        assert verdicts(jobs).pop("fails") == ("failed", "exit_code", 3)
        assert [job["state"] for job in jobs.values()] == ["failed", *["passed"] * 4]
        assert project.ran() == sorted(jobs)

    def test_resume_finds_a_job_whose_id_was_never_recorded(self, project: Project) -> None:
        project.jobs({"a": {"run": HOLD}})
        project.kill_runner(1)
        lines = project.journal().read_text().splitlines(keepends=True)
        upto = next(place for place, line in enumerate(lines) if '"submitting"' in line)
        project.journal().write_text("".join(lines[: upto + 1]) + '{"event":"que')
        runner = project.start("resume")
        project.await_attempt("a", "running")
        project.release()
        assert reasons(project.finish(runner)["a"]) == [None]
        assert project.ran() == ["a"]

    def test_resume_keeps_a_job_with_no_recorded_id_while_it_asks_after_another(
        self, project: Project
    ) -> None:
        project.jobs({"known": {"run": HOLD, "time": "10m"}, "unknown": {"run": HOLD}})
        runner = project.start()
        project.await_attempt("known", "running")
        project.await_runs(2)
        runner.kill()
        runner.wait()
        events = map(json.loads, project.journal().read_text().splitlines())
        kept = (
            e for e in events if e["event"] not in ("queued", "started") or 0 in e.get("jobs", [e.get("job")])
        )
        project.journal().write_text("".join(json.dumps(event) + "\n" for event in kept))
        runner = project.start("resume")
        project.await_attempt("unknown", "running")
        project.release()
        assert [reasons(job) for job in project.finish(runner).values()] == [[None], [None]]
        assert project.ran() == ["known", "unknown"]

    def test_an_unclear_submit_runs_once(self, project: Project) -> None:
        if not project.cluster.submit:
            pytest.skip("the cluster names no submit command")
        launcher = project.shared / "dies-before-it-answers"
        launcher.write_text(f'#!/bin/sh\n{join(project.cluster.submit)} "$@" >/dev/null\nkill -KILL $$\n')
        launcher.chmod(0o755)
        project.site(launcher=[str(launcher)])
        project.jobs(
            {"a": {"run": COUNT, "matrix": matrix(2)}, "b": {"run": f"{COUNT}; exit 3", "time": "9m"}}
        )
        jobs = project.run(code=1)
        assert [reasons(job) for job in jobs.values()] == [[None], [None], ["exit_code"]]
        assert project.ran() == sorted(jobs)

    def test_cancel_cleans_up_after_a_kill(self, project: Project) -> None:
        project.jobs({"a": {"run": HOLD, "matrix": matrix(6)}})
        project.kill_runner(2)
        project.command("cancel")
        assert not project.cluster.queued()
        assert {job["reason"] for job in project.run("resume", code=3).values()} == {"user"}

    def test_supersede_cancels_what_a_wiped_run_left(self, project: Project) -> None:
        project.jobs({"old": {"run": HOLD}})
        project.kill_runner(1, "jobs.yaml", "--supersede", ODD)
        project.journal().unlink()
        project.jobs({"new": {"run": COUNT}})
        project.run("jobs.yaml", "--supersede", ODD)
        project.await_empty_queue()

    def test_packed_jobs_keep_their_own_verdicts(self, project: Project) -> None:
        run = f'{COUNT}; echo "$n"; case $n in 3) exit 3 ;; 5) sleep 600 ;; esac'
        project.jobs(
            {"a": {"run": run, "matrix": matrix(8), "time": "3s", "pack": {"jobs": 8, "at_once": 2}}}
        )
        jobs = project.run(code=1)
        expected = [[{3: "exit_code", 5: "timeout"}.get(n)] for n in range(8)]
        assert [reasons(job) for job in jobs.values()] == expected
        assert [output(job) for job in jobs.values()] == [f"{n}\n" for n in range(8)]
        assert project.ran() == cells("a", 8)
        if project.cluster.submit:
            assert len({job["attempts"][0]["scheduler_id"] for job in jobs.values()}) == 1

    def test_logs_and_why_tell_of_a_live_run(self, project: Project) -> None:
        project.jobs({"a": {"run": f"echo first; {HOLD}; echo last; exit 3"}})
        project.command("jobs.yaml", "--detach")
        project.await_attempt("a", "running")
        eventually(lambda: project.command("logs", "a").stdout == "first\n", "its first line shows")
        project.release()
        assert project.command("logs", "-f", "a").stdout == "first\nlast\n"
        told = project.command("why")
        assert "exit code 3" in told.stdout
        assert not told.stderr


def _has_writer(pipe: int) -> bool:
    try:
        return bool(os.read(pipe, 1))
    except BlockingIOError:
        return True
