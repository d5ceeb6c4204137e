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


@pytest.fixture(scope="module")
def four_steps(hosts):
    hosts.testbed("stop-controller")
    with open(hosts.folder / "slurm/slurm.conf", "a") as conf:
        conf.write("MaxStepCount=4\n")
    hosts.testbed("start-controller")


def test_jobs_go_on_in_another_allocation_at_the_limit_on_steps(project, four_steps):
    project.jobs(
        {"good": {"run": "srun true", "matrix": matrix(5)}, "bad": {"run": "exit 3"}},
        defaults={"allocation": {"nodes": 1}},
    )
    jobs = project.run(code=1).values()
    assert [job["state"] for job in jobs] == ["passed"] * 5 + ["failed"]
    assert ["launch_failed", None] in map(reasons, jobs)


def test_a_refused_step_counts_whatever_the_job_makes_of_it(project, hosts, four_steps):
    refused = [
        "! srun true",
        "srun true & wait",
        "set +o pipefail; srun true 2>&1 | tee log",
        "srun true || seq 100000 >&2",
        "srun true >'own log' 2>&1 || true",
    ]
    sound = [
        "echo srun: error: Unable to create step for job 0: Step limit reached for this job",
        "srun -n99 true || true",
    ]
    jobs = {f"j{number}": {"run": text, "needs": "first"} for number, text in enumerate(refused + sound)}
    # Two steps of the four are those of runjobs.
    project.jobs({"first": {"run": "srun true; srun true"}} | jobs, defaults={"infra_retries": 0})
    hosts("salloc", "--no-shell", "-N1", "--exclusive")
    [id] = hosts.queued()
    ended = project.run("jobs.yaml", "--allocation", f"job={id}", code=3)
    again = project.command("jobs.yaml", "--allocation", f"job={id}", code=2)
    hosts("scancel", id)
    assert [reasons(ended[name]) for name in jobs] == [["launch_failed"]] * 5 + [[None]] * 2
    assert "has had all the steps" in again.stderr
