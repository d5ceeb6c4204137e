"""A pytest suite on a real Slurm: with ranks, in an allocation, and over SSH."""

import dataclasses
import os
import re
import shlex
import shutil
from pathlib import Path

import pytest

from tests.pytest_suite.suites import cases, run, states, suites_python, write  # noqa: F401
from tests.testbed.sshd import Sshd

ROOT = Path(__file__).parents[2]
ON_RANKS = """
def test_first(): ran()
def test_fails_on_one(): assert RANK != 1
def test_crashes_on_one(): crash() if RANK else time.sleep(600)
def test_skips_on_one(): RANK and pytest.skip()
@pytest.mark.parametrize("rank", [RANK])
def test_named_by_rank(rank): ran()
def test_hangs_on_one(): RANK and time.sleep(600)
"""


@pytest.fixture
def cluster(slurm):
    return slurm.cluster()


def test_a_case_fails_if_it_does_on_any_rank(project):
    write(project.folder, {"test_a.py": ON_RANKS})
    suite = {"pytest": [], "tasks": 2, "nodes": 2, "overrides": {"*hangs*": {"time": "2s"}}}
    project.jobs({"t": suite})
    found = cases(project.run("jobs.yaml", "--allocation", "nodes=2,time=10m", code=1))
    failed = {name[11:]: case["detail"] for name, case in found.items() if case["state"] != "passed"}
    assert failed.keys() == {"test_fails_on_one", "test_crashes_on_one", "test_hangs_on_one"}
    assert failed["test_fails_on_one"].startswith("rank 1: assert 1 != 1")
    assert failed["test_crashes_on_one"].startswith("rank 1 crashed")
    assert failed["test_hangs_on_one"] == "rank 1 reached the time limit of 2s"
    assert (len(found), len(project.ran())) == (6, 4)


def test_the_manuals_examples_run_in_one_allocation(project):
    shutil.copytree(ROOT / "examples/pytest", project.folder, dirs_exist_ok=True)
    page = (ROOT / "docs/pytest.md").read_text()
    words = shlex.split(re.findall(r"(?m)^runjobs pytest --executor slurm (.*)", page)[0])
    jobs = run(project, *words[: words.index("--")], args=words[words.index("--") + 1 :])
    assert set(states(jobs).values()) == {"passed", "skipped"}
    assert len({job["attempts"][0]["scheduler_id"] for job in jobs.values()}) == 1
    (project.folder / "jobs.yaml").write_text(re.findall(r"(?s)```yaml\n(.*?)```", page)[0])
    assert states(project.run("jobs.yaml", "--allocation", "nodes=1,time=10m")) == states(jobs)


@pytest.mark.any_slurm
class TestOverSsh:
    @pytest.fixture
    def cluster(self, slurm, tmp_path, ssh_config):
        with Sshd(tmp_path / "sshd", env=slurm.env) as server:
            yield dataclasses.replace(slurm.cluster(ssh=server.ssh("asyncssh")), env={})

    def test_a_suite_is_sent_or_is_there_already(self, project):
        write(project.folder / "suite", {"test_a.py": "def test_a(): crash()\ndef test_b(): pass"})
        expected = {"test_a.py::test_a": "failed", "test_a.py::test_b": "passed"}
        env = {name: os.environ[name] for name in ("PATH", "PYTEST_DISABLE_PLUGIN_AUTOLOAD")}
        project.site(env=env)
        project.jobs({"t": {"pytest": "suite"}}, upload="suite")
        assert states(project.run(code=1)) == expected
        assert states(run(project, args=[str(project.folder / "suite")], code=1)) == expected
        assert "name the suite's folder" in project.command("pytest", code=2).stderr
