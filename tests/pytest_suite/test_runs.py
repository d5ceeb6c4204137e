"""`runjobs pytest` and the key `pytest`, on this machine."""

import ast
import re
import signal
import subprocess
from pathlib import Path

import pytest

import _runjobs
from executors.testing.project import eventually, output
from tests.pytest_suite.suites import cases, run, states, suites_python, write  # noqa: F401
from tests.standins.processes import alive

TWO = "def test_a(): ran()\ndef test_b(): ran()\n"


def test_a_crash_or_a_hang_fails_alone(project):
    files = {
        "test_ends.py": """
            def test_before(): ran()
            def test_crashes(): crash()
            def test_exits(): os._exit(0)
            def test_quits(): pytest.exit("enough", 0)
            def test_after(): ran()
            """,
        "test_hangs.py": "def test_hangs(): time.sleep(600)\ndef test_after(): ran()",
        "test_import.py": "crash()",
        "test_late.py": "import atexit\ndef test_a(): atexit.register(crash)",
    }
    write(project.folder, files)
    overrides = {"*::test_hangs": {"time": "0.3s"}}
    project.jobs({"t": {"pytest": [], "overrides": overrides}})
    jobs = project.run(code=1)
    failed = {name: case["detail"] for name, case in cases(jobs).items() if case["state"] != "passed"}
    assert failed == {
        "test_ends.py::test_crashes": "pytest crashed: it was killed by SIGKILL",
        "test_ends.py::test_exits": "pytest crashed: it exited with 0",
        "test_ends.py::test_quits": "pytest ended: _pytest.outcomes.Exit: enough",
        "test_hangs.py::test_hangs": "pytest reached the time limit of 0.3s",
        "test_import.py": "before the file's tests could start, pytest crashed: it was killed by SIGKILL",
        "test_late.py": "after its tests, pytest was killed by SIGKILL",
    }
    ran = ["test_ends.py::test_after", "test_ends.py::test_before", "test_hangs.py::test_after"]
    assert project.ran() == ran
    assert "in test_hangs" in output(jobs["t/test_hangs.py (part 2)"], "stderr")


def test_the_jobs_keys_reach_the_tests_and_what_they_leave_is_ended(project):
    text = """
        import subprocess
        def test_a():
            assert (os.environ["A"], os.environ["B"], os.environ["RUNJOBS_JOB"]) == ("1", "2", "t/test_a.py")
            with open(os.environ["SHARED"] + "/pid", "w") as file:
                print(subprocess.Popen(["sleep", "600"], start_new_session=True).pid, file=file)
        def test_left_out(): assert 0
        """
    write(project.folder / "sub", {"test_a.py": text, "test_b.py": "def test_b(): pytest.skip()"})
    suite = {"pytest": "-k 'not left'", "cwd": "sub", "env": {"A": "1"}, "setup": "export B=2"}
    project.jobs({"t": suite, "next": {"needs": "t", "run": "true"}})
    jobs = project.run()
    assert states(jobs) == {"test_a.py::test_a": "passed", "test_b.py::test_b": "skipped"}
    assert jobs["next"]["state"] == "passed"
    pid = (project.shared / "pid").read_text().strip()
    eventually(lambda: not alive(int(pid)), "the test's child has gone")


def test_a_session_has_pythons_usual_garbage_collector_and_exit(project):
    text = """
        import atexit, gc, subprocess, sys
        LEFT_OPEN = open(os.environ["SHARED"] + f"/left-open-{os.getpid()}", "w")
        def test_a():
            usual = subprocess.getoutput(f"{sys.executable} -c 'import gc; print(gc.get_threshold())'")
            assert gc.isenabled() and str(gc.get_threshold()) == usual
            atexit.register(lambda: LEFT_OPEN.write(str(sys.modules["pytest"] is pytest)))
        """
    write(project.folder, {"test_a.py": text})
    project.jobs({"t": {"pytest": [], "env": {"SHARED": str(project.folder)}}})
    project.run()
    assert "".join(file.read_text() for file in project.folder.glob("left-open-*")) == "True"


def test_the_server_outlives_the_last_job(project):
    """Otherwise a wrapper would take that job's processes for what its own job has left."""
    text = """
        def test_a():
            server = open(f"/proc/{os.getppid()}/stat").read().rpartition(")")[2].split()[1]
            assert "serve" in open(f"/proc/{server}/cmdline").read().split("\\0")
        """
    write(project.folder, {"test_a.py": text})
    assert states(run(project)) == {"test_a.py::test_a": "passed"}


def test_the_commands_listing_and_jobs_load_the_plug_ins_once(project):
    counter = "import os\nwith open(os.environ['SHARED'] + '/loaded', 'a') as file: file.write('x')"
    ini = "[pytest]\naddopts = -p counter"
    write(project.folder, {"test_a.py": TWO, "test_b.py": TWO, "counter.py": counter, "pytest.ini": ini})
    project.env["PYTHONPATH"] = str(project.folder)
    assert list(states(run(project)).values()) == ["passed"] * 4
    assert (project.shared / "loaded").read_text() == "x"


@pytest.mark.parametrize(
    ("does", "check"),
    [
        ("import tempfile; it = tempfile.TemporaryDirectory(dir=SHARED)", "open(plug.it.name + '/new', 'x')"),
        ("it = open(__file__, 'rb', 0)", "plug.it.read()"),
        ("it = os.environ.get('RUNJOBS_JOB')", "plug.it == os.environ['RUNJOBS_JOB']"),
        (
            "import threading; it = threading.Timer(600, int); it.daemon = True; it.start()",
            "plug.it.is_alive()",
        ),
    ],
)
def test_a_plug_in_whose_import_does_something_is_imported_by_each_job(project, does, check):
    test = f"import plug\ndef test_a(): assert {check}"
    plug = f"import os\nSHARED = os.environ['SHARED']\n{does}"
    write(project.folder, {"test_a.py": test, "test_b.py": test, "plug.py": plug})
    project.env["PYTHONPATH"] = str(project.folder)
    assert list(states(run(project, args=["-p", "plug"])).values()) == ["passed"] * 2
    assert not list(project.shared.glob("tmp*"))


@pytest.mark.parametrize("flags", [[], ["--dry-run"]])
def test_what_a_plug_in_starts_at_its_import_is_ended(project, flags):
    plug = """import os; os.system('setsid sleep 600 >/dev/null 2>&1 & echo $! >>"$SHARED/pids"')"""
    write(project.folder, {"test_a.py": TWO, "plug.py": plug})
    project.env["PYTHONPATH"] = str(project.folder)
    project.command("pytest", *flags, "--", "-p", "plug")
    pids = (project.shared / "pids").read_text().split()
    assert pids and not any(alive(int(pid)) for pid in pids)


@pytest.mark.parametrize("flags", [[], ["--dry-run"]])
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_ends_a_listing_that_hangs(project, flags, number):
    hang = "print(os.getpid(), file=open(os.environ['SHARED'] + '/pid', 'w'), flush=True); time.sleep(600)"
    write(project.folder, {"test_a.py": hang})
    runner, file = project.start("pytest", *flags), project.shared / "pid"
    pid = int(eventually(lambda: file.exists() and file.read_text(), "pytest imports the file"))
    runner.send_signal(number)
    assert runner.wait() == 128 + number
    eventually(lambda: not alive(pid), "pytest has gone")


@pytest.mark.parametrize("key", ["pytest", "ctest", "generates"])
def test_the_setup_of_what_a_cell_adds_has_its_matrix_values(project, key):
    files = {
        "test_a.py": "def test_a(): assert os.environ['SEEN'] == 'lax'",
        "CTestTestfile.cmake": """add_test(a sh -c [[test "$SEEN" = lax]])""",
        "more.yaml": """jobs: {a: {run: 'test "$SEEN" = lax'}}""",
    }
    write(project.folder, files)
    what = {"pytest": {"pytest": []}, "ctest": {"ctest": "."}}.get(key) or {
        "run": 'cp more.yaml "$mode.yaml"',
        "generates": "${{ mode }}.yaml",
    }
    project.jobs({"t": {"matrix": {"mode": ["lax", "strict"]}, "setup": "export SEEN=$mode", **what}})
    added = {name.partition("/")[0]: job["state"] for name, job in project.run(code=1).items() if "/" in name}
    assert added == {"t[mode=lax]": "passed", "t[mode=strict]": "failed"}


def test_a_session_has_all_of_pytests_own_fixtures(project):
    """pytest names the fixtures that it has when a test asks for another."""
    write(
        project.folder,
        {"test_a.py": "def test_a(unknown): pass", "pytest.ini": "[pytest]\naddopts = -p pytester"},
    )
    ours = cases(run(project, code=1))["test_a.py::test_a"]["detail"]
    theirs = subprocess.run(["pytest"], cwd=project.folder, env=project.env, capture_output=True, text=True)
    [available] = re.findall("available fixtures: .*\n", theirs.stdout)
    assert available in ours and "tmp_path" in available and "pytester" in available


def test_rerun_takes_the_cases_that_failed(project):
    write(project.folder, {"test_a.py": TWO + "def test_c(): ran(); assert os.path.exists('fixed')"})
    run(project, args=["--junitxml=own.xml"], code=1)
    assert "test_c" in (project.folder / "own.xml").read_text()
    (project.folder / "fixed").touch()
    assert states(project.run("rerun", "--failed")) == {"test_a.py::test_c": "passed"}
    assert len(project.ran()) == 4


def test_a_killed_runner_is_resumed(project):
    held = "def test_a():\n    ran()\n    while not os.path.exists('shared/go'): time.sleep(0.05)"
    write(project.folder, {"test_a.py": held, "test_b.py": TWO})
    project.kill_runner(1, "pytest", "--max-jobs", "1")
    project.release()
    assert list(states(project.run("resume")).values()) == ["passed"] * 3
    assert len(project.ran()) == 3


@pytest.mark.parametrize(
    ("args", "said"),
    [
        (["-k", "nothing"], "pytest finds no tests"),
        (["--no-such-flag"], "unrecognized arguments: --no-such-flag"),
        (["missing.py"], "not found: missing.py"),
        (["--collect-only"], "use --dry-run"),
    ],
)
def test_a_mistake_is_refused_before_any_job(project, args, said):
    write(project.folder, {"test_a.py": TWO})
    assert said in project.command("pytest", "--", *args, code=2).stderr
    assert not (project.folder / ".runjobs").exists()


def test_a_key_that_pytest_decides_is_refused(project):
    project.jobs({"t": {"pytest": "tests", "expect": {"returncode": 1}}})
    assert "does not go with `pytest`" in project.command("check", "jobs.yaml", code=2).stderr


def test_the_program_for_the_nodes_has_no_new_syntax():
    files = list(Path(_runjobs.__file__).with_name("pytest_node").glob("*.py"))
    assert files
    for path in files:
        ast.parse(path.read_text(), path.name, feature_version=(3, 6))


@pytest.mark.parametrize(
    ("keys", "message"), [({"requires": "gpu"}, "no test can run"), ({"setup": "exit 0"}, "no list of tests")]
)
def test_a_site_that_keeps_the_tests_from_being_listed_gets_a_message(project, keys, message):
    project.site(**keys)
    assert message in project.command("pytest", code=2).stderr
