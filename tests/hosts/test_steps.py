"""Steps that Slurm refuses through no fault of the job."""

import pytest

from executors.testing.project import reasons
from executors.testing.scenarios import matrix
from tests.hosts.conftest import NEGATIVE
from tests.hosts.jobs import HOLD, await_runs
from tests.testbed.hosts import Hosts


@pytest.fixture(scope="module")
def hosts():
    with Hosts(*NEGATIVE, "--nodes", "2", "--cpus", "2") as cluster:
        yield cluster


def test_a_restart_of_the_controller_decides_no_verdict(project, hosts):
    job = {"run": f"{HOLD}; $RUNJOBS_MPIRUN true", "tasks": 2}
    project.jobs(
        {"good": job, "cannot-fail": job | {"expect": {"returncode": "nonzero"}}},
        defaults={"allocation": {"nodes": 2}},
    )
    runner = project.start()
    await_runs(project, 2)
    hosts.testbed("stop-controller")
    hosts.testbed("start-controller")
    project.release()
    assert [job["state"] for job in project.finish(runner, 1).values()] == ["passed", "failed"]


def test_jobs_go_on_in_another_allocation_at_the_limit_on_steps(project, hosts):
    hosts.testbed("stop-controller")
    with open(hosts.folder / "slurm/slurm.conf", "a") as conf:
        conf.write("MaxStepCount=4\n")
    hosts.testbed("start-controller")
    project.jobs(
        {"good": {"run": "srun true", "matrix": matrix(5)}, "bad": {"run": "exit 3"}},
        defaults={"allocation": {"nodes": 1}},
    )
    jobs = project.run(code=1).values()
    assert [job["state"] for job in jobs] == ["passed"] * 5 + ["failed"]
    assert ["launch_failed", None] in map(reasons, jobs)
