"""The machine's own limits, and errors of our own, may leave jobs with no verdict, but never a wrong one."""

import os
import resource
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import executors
from executors.testing.project import HOLD, PATIENCE, eventually
from executors.transport import limits


def command(project, prelude, *words):
    """Runs the command in a Python that has first run `prelude`."""
    code = f"{prelude}\nfrom executors.cli import main\nraise SystemExit(main())"
    done = subprocess.run(
        [sys.executable, "-c", code, *(words or ["jobs.yaml", "--json", "report.json"])],
        cwd=project.folder,
        env=project.env,
        capture_output=True,
        timeout=2 * PATIENCE,
    )
    return done.returncode, (done.stdout + done.stderr).decode()


def limit(kind, most):
    return f"import resource; resource.setrlimit(resource.RLIMIT_{kind}, ({most}, {most}))"


def states(project):
    return {job["state"] for job in project.report().values()}


def test_jobs_take_turns_under_a_low_hard_limit_on_open_files(project):
    project.site(max_jobs=40)
    job = {"matrix": {"n": list(range(40))}, "run": "ulimit -n", "expect": {"stdout": "^48$"}}
    project.jobs({"a": job})
    code, said = command(project, limit("NOFILE", 48))
    assert (code, states(project)) == (0, {"passed"}), said
    assert "open files" not in said


@pytest.mark.parametrize(("kind", "most"), [("NOFILE", 6), ("NOFILE", 8), ("FSIZE", 0), ("FSIZE", 5000)])
def test_a_limit_that_leaves_no_room_gives_no_verdict(project, kind, most):
    project.site(outage_limit=1)
    project.jobs({"a": {"run": "true"}})
    code, said = command(project, f"import sys; sys.dont_write_bytecode = True; {limit(kind, most)}")
    assert code == 3 and "Traceback" not in said, said


def test_a_run_needs_no_thread(project):
    project.jobs({"a": {"run": "echo 1", "expect": {"stdout": r"\d"}}, "b": {"run": "true", "needs": "a"}})
    prelude = """
import threading
def refuse(self): raise RuntimeError("can't start new thread")
threading.Thread.start = refuse
"""
    code, said = command(project, prelude)
    assert code == 0 and "2 passed" in said, said


def test_a_shell_that_cannot_be_started_costs_its_job_nothing(project):
    project.site(max_jobs=3)
    project.jobs({"a": {"matrix": {"n": [1, 2, 3]}, "run": "echo $n >>ran"}})
    prelude = """
import itertools, subprocess
real, calls = subprocess.Popen.__init__, itertools.count()
def start(*words, **keys):
    if next(calls) == 1: raise BlockingIOError(11, "Resource temporarily unavailable")
    real(*words, **keys)
subprocess.Popen.__init__ = start
"""
    assert command(project, prelude)[0] == 0
    assert sorted((project.folder / "ran").read_text().split()) == ["1", "2", "3"]
    assert [len(job["attempts"]) for job in project.report().values()] == [1, 1, 1]


@pytest.mark.parametrize(("free", "code", "state"), [(5, 3, "dead"), (500, 1, "failed")])
@pytest.mark.parametrize("expected", [False, True])
def test_a_failure_is_no_verdict_when_processes_are_short(project, free, code, state, expected):
    keys = {"expect": {"returncode": "nonzero"}} if expected else {}
    project.jobs({"a": {"run": "exit 2", "infra_retries": 0, **keys}})
    prelude = f"from executors.transport import limits; limits._free_for_user = lambda enough: {free}"
    outcome = (0, {"passed"}) if expected and state == "failed" else (code, {state})
    assert (command(project, prelude)[0], states(project)) == outcome


def test_the_users_own_threads_count_against_the_limit_on_processes(monkeypatch):
    own = len(os.listdir("/proc/self/task"))
    monkeypatch.setattr(os, "getuid", lambda: 4242)
    monkeypatch.setattr(resource, "getrlimit", lambda kind: (20, 20))
    real = os.stat

    def stat(path, **keys):
        fields = list(real(path, **keys))
        fields[4] = 4242 if path == f"/proc/{os.getpid()}/task" else 1
        return os.stat_result(fields)

    with monkeypatch.context() as patch:
        patch.setattr(os, "stat", stat)
        free, room = limits.free_processes(100), limits.room_for_jobs(8)
    assert (free, room) == (20 - own, 1)


def test_a_bug_of_ours_is_no_failure_and_names_the_jobs_that_it_leaves(project):
    project.jobs({"a": {"run": HOLD}})
    prelude = "from executors.runner.driver import Driver; Driver._serve_requests = lambda self: 1 / 0"
    code, said = command(project, prelude)
    assert code == 3 and "a bug in runjobs" in said and "runjobs cancel --run-dir" in said
    assert list(project.report()) == ["a"]
    project.command("cancel")
    prelude = "from executors.cli.running import driving; driving.drive = lambda *_: 1 / 0"
    assert command(project, prelude)[0] == 3
    assert command(project, prelude, "exec", "--", "true")[0] == 125


def test_a_run_outlives_its_installation(project, tmp_path):
    shutil.copytree(Path(executors.__file__).parent, tmp_path / "copy/executors")
    project.env["PYTHONPATH"] = str(tmp_path / "copy")
    later = {"needs": "first", "artifacts": ["made"], "expect": {"stdout": r"\d"}}
    project.jobs(
        {
            "first": {"run": HOLD},
            "passes": {"run": "touch made; echo 1", "metrics": {"m": {"match": r"(\d)"}}, **later},
            "fails": {"run": "echo error: no >&2\nfalse", "allow_failure": True, **later},
        }
    )
    prelude = f"""
import shutil
from executors.runner import driver
real = driver.load_the_rest
driver.load_the_rest = lambda spec: (real(spec), shutil.rmtree({str(tmp_path / "copy")!r}), open("gone", "w"))
from executors.cli import main
raise SystemExit(main())
"""
    words = [sys.executable, "-c", prelude, "jobs.yaml", "--json", "report.json", "--html", "report.html"]
    with subprocess.Popen(words, cwd=project.folder, env=project.env) as runner:
        eventually((project.folder / "gone").exists, "the installation is removed")
        project.release()
    assert runner.returncode == 0
    assert [job["state"] for job in project.report().values()] == ["passed", "passed", "failed"]


def test_what_its_scheduler_imports_late_is_loaded_too():
    code = """
import sys
from executors.model.jobs import ExecutorSpec, RunSpec
from executors.runner.preload import load_the_rest
load_the_rest(RunSpec("id", "run", "/", "rj-0", (ExecutorSpec("it", "slurm"),)))
print(*sys.modules)
"""
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "executors.schedulers.slurm.nodes" in loaded and "executors.schedulers.pbs" not in loaded


@pytest.mark.parametrize("through", ["command", "library"])
def test_text_reaches_a_job_whole_in_an_ascii_locale(project, through):
    project.env |= {"LC_ALL": "C", "PYTHONUTF8": "0"}
    project.jobs({"grün": {"run": 'echo "$A $LC_ALL $PYTHONUTF8" >saw', "env": {"A": "über"}}})
    if through == "command":
        project.run("jobs.yaml", "--only", "grün")
    else:
        prelude = "import executors; executors.run('jobs.yaml'); raise SystemExit"
        assert command(project, prelude) == (0, "")
    assert (project.folder / "saw").read_text("utf-8") == "über C 0\n"


SEEKS_IN_PROC = r"""
#define _GNU_SOURCE
#include <fcntl.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <unistd.h>
off_t lseek(int file, off_t offset, int whence) {
    struct statfs system;
    if (offset < 0 && !fstatfs(file, &system) && system.f_type == 0x9fa0) close(creat(getenv("NOTE"), 0600));
    return syscall(SYS_lseek, file, offset, whence);
}
"""


def test_the_wrapper_reads_each_file_of_a_process_to_its_end(project):
    """Bash gives back what it has not used by a seek, which fails once that process has ended.

    It then takes the rest for the start of whatever it reads next, which may be the next job's line.
    """
    library, note = project.folder / "seeks.so", project.folder / "note"
    subprocess.run(
        ["cc", "-shared", "-fPIC", "-xc", "-", "-o", library], input=SEEKS_IN_PROC.encode(), check=True
    )
    project.env |= {"LD_PRELOAD": str(library), "NOTE": str(note)}
    subprocess.run(["bash", "-c", "read -r first </proc/self/status"], env=project.env, check=True)
    note.unlink()
    kept = {"run": f"({HOLD}) &", "keep_processes": True}  # The wrapper then watches its copiers.
    project.jobs({"kept": kept, "ended": {"run": "sleep 600 & seq 1000"}})
    project.run()
    project.release()
    assert not note.exists()
