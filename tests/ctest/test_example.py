"""The MPI project in examples/ctest, built and tested in one allocation."""

import shutil
from pathlib import Path

import pytest

from executors.testing.project import output
from tests.ctest.suites import disagreements, needs_ctest, under_ctest  # noqa: F401
from tests.testbed import missing

EXAMPLE = Path(__file__).parents[2] / "examples/ctest"


@pytest.fixture
def cluster(slurm):
    return slurm.cluster()


def test_it_gets_ctests_verdicts(project):
    if not shutil.which("mpicc"):
        missing("MPI")
    shutil.copytree(EXAMPLE, project.folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns("build"))
    jobs = project.run("jobs.yaml", "--allocation", "nodes=2,time=10m")
    assert output(jobs["test/solve_4"]).startswith("4 ranks: ")
    assert jobs["test/skips_an_uneven_split"]["state"] == "skipped"
    tests = {name.removeprefix("test/"): job for name, job in jobs.items() if "/" in name}
    assert disagreements(under_ctest(project.folder / "build", project.env)[0], tests) == {}

    preset = ("--", "--preset", "mpi", "-T", "test")
    project.command("ctest", "--allocation", "nodes=2,time=10m", "--json", "report.json", *preset)
    assert project.report().keys() == tests.keys() - {"refuses_an_unstable_step"}
    [results] = project.folder.glob("build/Testing/*/Test.xml")
    assert results.read_text().count('<Test Status="passed">') == 6
