"""The plugin beside other plugins, beside unittest, and in suites that do not use it."""

import subprocess
import sys
from xml.etree import ElementTree

import pytest

from tests.test_pytest_plugin import PLAIN, cases, run, write


def session(project, *words):
    command = [sys.executable, "-m", "pytest", "-p", "no:hypothesispytest", *PLAIN, *words]
    done = subprocess.run(command, cwd=project.folder, env=project.env, capture_output=True, text=True)
    return done.returncode, done.stdout + done.stderr


def lines(project, name):
    path = project.folder / name
    return path.read_text().split() if path.exists() else []


def test_a_project_keeps_its_own_executors_package(project):
    (project.folder / "executors.py").write_text("THEIRS = True")
    write(project, "def test_it(): assert executors.THEIRS", head="import executors\n")
    assert session(project)[0] == 0
    write(project, "@pytest.mark.runjobs(run='true')\ndef test_it(): pass", head="import pytest\n")
    code, said = session(project)
    assert code == 4 and "another package called `executors`" in said


def test_an_option_that_no_test_would_use_stops_the_session(project):
    write(project, "def test_it(): open('ran', 'w').close()")
    for words in (["--runjobs-executor", "local"], ["--runjobs-allocation=current", "-n", "1"]):
        code, said = session(project, *words)
        assert code in (2, 4) and "would have no effect" in said
    assert not (project.folder / "ran").exists()
    (project.folder / "pytest.ini").write_text("[pytest]\naddopts = --runjobs-executor local")
    assert session(project, "test_it.py")[0] == 0


def test_a_skipped_test_runs_no_job_even_for_another(project):
    write(
        project,
        """
        import unittest

        class TestMethod(unittest.TestCase):
            @pytest.mark.runjobs(run="echo method >>ran", name="method")
            @unittest.skipIf(True, "not here")
            def test_it(self): pass

        @unittest.skip("not here")
        @pytest.mark.runjobs(run="echo class >>ran")
        class TestClass(unittest.TestCase):
            def test_it(self): pass

        @pytest.mark.runjobs(run="echo dependant >>ran", needs="method")
        def test_dependant(): pass

        @pytest.mark.runjobs(run="echo other >>ran")
        def test_other(): pass
        """,
    )
    assert "1 passed, 3 skipped" in run(project, *PLAIN)
    assert lines(project, "ran") == ["other"]


def test_a_rerun_runs_the_job_again_and_then_those_that_need_it(project):
    write(
        project,
        """
        @pytest.mark.runjobs(name="base", run="echo base >>ran")
        def test_base(): pass

        @pytest.mark.runjobs(name="build", needs="base", run="echo build >>ran; [ -e 2nd ] || ! touch 2nd")
        def test_build(): pass

        @pytest.mark.runjobs(name="link", needs="build", run="echo link >>ran")
        def test_link(): pass

        @pytest.mark.runjobs(needs="link", run="echo use >>ran; grep -c use ran")
        def test_use(job_result):
            assert job_result.stdout.read_text() == "2\\n"
        """,
    )
    assert "3 passed, 1 deselected, 2 rerun" in run(project, *PLAIN, "--reruns", "1", "-k", "not link")
    assert lines(project, "ran") == ["base", "build", "build", "link", "use", "use"]


def test_tests_that_need_each_other_share_a_worker_or_are_refused(project):
    write(
        project,
        """
        @pytest.mark.runjobs(run="echo build >>ran")
        def test_build(): pass

        @pytest.mark.parametrize("n", range(3))
        @pytest.mark.runjobs(needs="test_it.py::test_build", run="echo use >>ran")
        def test_use(n): pass
        """,
    )
    code, said = session(project, "-n", "2")
    assert (code, lines(project, "ran")) == (2, []) and "--dist loadgroup" in said
    assert session(project, "-n", "2", "--dist", "loadgroup")[0] == 0
    assert lines(project, "ran") == ["build", "use", "use", "use"]


def test_only_a_jobs_run_time_counts_against_its_test(project):
    write(
        project,
        """
        import signal

        @pytest.mark.timeout(200)
        @pytest.mark.runjobs(run="true", needs="first")
        def test_waits():
            assert signal.getitimer(signal.ITIMER_REAL)[0] > 0

        @pytest.mark.runjobs(name="first", run="sleep 1")
        def test_ran_before_its_turn(): pass

        @pytest.mark.timeout(0.5)
        def test_hangs(runjobs):
            runjobs.run(Job("hangs", run=HOLD))
        """,
    )
    run(project, *PLAIN, code=1)
    assert cases(project) == [("test_waits",), ("test_ran_before_its_turn",), ("test_hangs", "failure")]
    found = ElementTree.parse(project.folder / "junit.xml").iter("testcase")
    assert [float(case.get("time")) for case in found][1] >= 0.9


def test_the_clock_stands_still_while_no_job_runs(monkeypatch):
    from types import SimpleNamespace as Fake

    from pytest_timeout import Settings

    from executors import State
    from executors.pytest_plugin import clock as module

    now, job, timers = [0.0], Fake(state=State.PENDING), []
    monkeypatch.setattr(module, "time", Fake(monotonic=lambda: now[0]))
    hooks = Fake(
        pytest_timeout_cancel_timer=lambda item: timers.append(None),
        pytest_timeout_set_timer=lambda item, settings: timers.append(settings.timeout),
    )
    clock = module.Clock()
    clock.pytest_timeout_set_timer(Fake(ihook=hooks), Settings(10, "signal", False, False))
    now[0] = 3
    with clock.waiting(lambda: [job]):
        now[0], job.state = 1003, State.RUNNING
        clock.look()
        now[0] = 1005
    assert timers == [None, pytest.approx(7, abs=0.02)]
    assert clock.corrected(1005) == 5
