"""What history changes: `--failed` leaves out cases, and long files are split."""

import random

import pytest

from executors.pytest_suite.revision import runs_of
from tests.pytest_suite.suites import run, states, suites_python, write  # noqa: F401

# Each test claims to have taken two seconds.
SLOW = """
@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(call):
    (yield).get_result().duration = 2 * (call.when == "call")
"""
SIX = "@pytest.mark.parametrize('n', range(6))\ndef test_a(n): assert not os.path.exists(f'bad{n}')"


@pytest.mark.parametrize("by_key", [False, True])
def test_a_long_file_is_split_and_failed_finds_its_case(project, by_key):
    def go(*flags, code):
        return project.run("jobs.yaml", *flags, code=code) if by_key else run(project, *flags, code=code)

    write(project.folder, {"conftest.py": SLOW, "test_a.py": SIX})
    project.jobs({"t": {"pytest": []}})
    project.site(max_jobs=2)
    assert len(go(code=0)) == 1 + by_key
    (project.folder / "bad4").touch()
    jobs = go(code=1)
    assert len(jobs) > 2 + by_key
    assert states(jobs) == {f"test_a.py::test_a[{n}]": "failed" if n == 4 else "passed" for n in range(6)}
    (project.folder / "bad4").unlink()
    assert states(go("--failed", code=0)) == {"test_a.py::test_a[4]": "passed"}


def test_failed_trusts_no_pass_of_a_job_that_failed_by_itself(project):
    leaks = "def test_a(): print('leak')\n"
    hidden = leaks + "def test_b(): assert os.path.exists('fixed')"
    write(project.folder, {"test_a.py": leaks, "test_b.py": "def test_b(): pass", "test_c.py": hidden})
    project.jobs({"t": {"pytest": "-s"}}, defaults={"expect": {"not_stdout": "leak"}})
    project.run(code=1)
    (project.folder / "fixed").touch()
    again = states(project.run("jobs.yaml", "--failed", code=1))
    assert again.keys() == {"test_a.py::test_a", "test_c.py::test_a", "test_c.py::test_b"}


def test_rerun_takes_the_tests_that_a_failure_kept_from_running(project):
    text = "def test_a(): pass\ndef test_b(): assert os.path.exists('fixed')\ndef test_c(): assert 0"
    write(project.folder, {"test_a.py": text})
    run(project, args=["-x"], code=1)
    (project.folder / "fixed").touch()
    found = states(project.run("rerun", "--failed", code=1))
    assert found == {"test_a.py::test_b": "passed", "test_a.py::test_c": "failed"}


def test_a_shared_fixture_that_failed_at_teardown_is_tried_again(project):
    """pytest blames the file's last test, which passes by itself."""
    text = """
        @pytest.fixture(scope="{}")
        def broken():
            yield
            assert 0
        def test_a(broken): pass
        def test_b(): pass
        """
    write(project.folder, {f"test_{scope}.py": text.format(scope) for scope in ("function", "module")})
    run(project, code=1)
    wanted = {
        "test_function.py::test_a": "failed",
        "test_module.py::test_a": "passed",
        "test_module.py::test_b": "failed",
    }
    assert states(project.run("rerun", "--failed", code=1)) == wanted
    assert states(run(project, "--failed", code=1)) == wanted


def test_parts_hold_each_test_once_and_are_even():
    rng = random.Random(0)
    for _ in range(300):
        seconds = [rng.choice([0, rng.random(), 10 * rng.random()]) for _ in range(rng.randrange(1, 40))]
        runs = runs_of(seconds, count := rng.randrange(1, 9))
        assert [index for start, end in runs for index in range(start, end)] == list(range(len(seconds)))
        assert len(runs) <= count
        assert (
            max(sum(seconds[start:end]) for start, end in runs) <= sum(seconds) / count + max(seconds) + 1e-9
        )
