import pytest

from executors.model import enclosing
from executors.model.jobs import AllocationSpec
from tests.config.helpers import load, one_job, plan, refused


@pytest.fixture(autouse=True)
def outside_any_allocation(monkeypatch):
    for name in enclosing.VARIABLES:
        monkeypatch.delenv(name, raising=False)


@pytest.mark.parametrize(
    ("key", "flag", "expected"),
    [
        ("{}", None, AllocationSpec()),
        (
            "{nodes: 4, time: 2h, count: 2, idle: 0, memory: 1G}",
            None,
            AllocationSpec(4, None, None, 1024, 7200, 2, 0, time_named=True),
        ),
        ("{nodes: 4}", "nodes=2, cpus=8,time=00:30:00", AllocationSpec(2, 8, time=1800, time_named=True)),
        ("{nodes: 4}", "none", None),
        ("none", None, None),
    ],
)
def test_the_key_and_the_flag(key, flag, expected):
    assert plan("executor: slurm", f"allocation: {key}", allocation=flag).allocation == expected


@pytest.mark.parametrize(
    ("lines", "flag", "message"),
    [
        (
            ["allocation: {node: 2}"],
            None,
            "jobs.yaml:5: 'node' is not a key of `allocation`; did you mean 'nodes'?",
        ),
        (["allocation: 4"], None, "jobs.yaml:5: allocation: '4' is not understood"),
        ([], "nodes=x", "--allocation nodes: 'x' is not a whole number"),
        (["allocation: current"], None, "jobs.yaml:5: allocation: `current` works only inside an allocation"),
        ([], "current", "--allocation: `current` works only inside an allocation"),
        (
            ["nodes: 3"],
            "nodes=2",
            "jobs.yaml:5: the job can never run: it needs 3 nodes, and its allocation has 2",
        ),
        (
            ["tasks: 17"],
            "nodes=2,cpus=8",
            "jobs.yaml:5: the job can never run: it needs 17 CPUs, and its allocation has 2 nodes of 8",
        ),
        (["gpus: 4"], "gpus=2", "jobs.yaml:5: the job can never run: it needs 4 GPUs on one node"),
        (
            ["memory: 2G"],
            "memory=1G",
            "jobs.yaml:5: the job can never run: it needs 2048 MiB of memory on one node",
        ),
    ],
)
def test_mistakes(lines, flag, message):
    [problem] = refused(one_job("executor: slurm", *lines), allocation=flag)
    assert problem.startswith(message)


def test_on_this_machine_nodes_are_ignored():
    assert plan("nodes: 8", "tasks: 64", "allocation: {nodes: 2, cpus: 2}").allocation.nodes == 2


@pytest.mark.parametrize(("variable", "scheduler"), [("SLURM_JOB_ID", "slurm"), ("PBS_JOBID", "pbs")])
def test_current_outranks_the_jobs_executors(monkeypatch, variable, scheduler):
    monkeypatch.setenv(variable, "7")
    workflow = load(one_job("executor: [local, cobalt]"), allocation="current")
    assert [(spec.type, spec.current) for spec in workflow.executors] == [(scheduler, True)]
    assert len(workflow.jobs[0].plans) == 1
