"""An allocation that the user holds, named by its id and used by several commands, on a real Slurm."""

import json
import shlex
import subprocess

import pytest

from executors import Job, run
from executors.testing.project import COUNT, FIRST_TIME_HOLDS, RUNJOBS, eventually, output, reasons
from executors.testing.scenarios import matrix
from tests.scenarios.test_allocations import ids, script, together
from tests.testbed.cluster import Slurm
from tests.testbed.sshd import Sshd

# A task fails unless its GPU and one of its node's three CPUs are free. It ends once three commands run.
TASK = f"""#!/bin/bash -e
cd "$SHARED"
for cpu in $SLURMD_NODENAME.cpu{{1,2,3}} none/left; do ! mkdir $cpu 2>/dev/null || break; done
gpu=${{CUDA_VISIBLE_DEVICES:+$SLURMD_NODENAME.gpu$CUDA_VISIBLE_DEVICES}}
[ ! "$gpu" ] || mkdir $gpu
{COUNT}
touch "runs.${{RUNJOBS_RUN_DIR##*/}}"
until [ $(ls -d runs.* | wc -l) = 3 ]; do sleep 0.1; done
rmdir $cpu $gpu
"""


@pytest.fixture(scope="module")
def slurm():
    with Slurm("--nodes", "2", "--gpus", "2", "--cpus", "3") as cluster:
        yield cluster


@pytest.fixture
def cluster(slurm):
    return slurm.cluster()


@pytest.fixture
def held(project, slurm):
    """Gives the id of a job with both nodes. Afterwards it must still run, and be the newest job."""
    slurm("salloc", "--no-shell", "--nodes=2", "--exclusive", "--gpus-per-node=2", "--job-name=held")
    [id] = slurm.queued()
    yield id
    states = dict(line.split() for line in slurm("squeue", "-h", "-t", "all", "-o", "%i %T").splitlines())
    slurm("scancel", id)
    assert (max(states, key=int), states[id]) == (id, "RUNNING")


def start(project, name, *words, **env):
    with open(project.folder / f"{name}.said", "wb") as log:
        command = [*RUNJOBS, words[0], "--json", f"{name}.json", "--run-dir", name, *words[1:]]
        streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
        return subprocess.Popen(command, cwd=project.folder, env=project.env | env, **streams)


def finish(project, name, runner):
    assert runner.wait(180) == 0, (project.folder / f"{name}.said").read_text()
    return {job["name"]: job for job in json.loads((project.folder / f"{name}.json").read_text())["jobs"]}


def test_three_commands_at_once_share_no_cpu_or_gpu(project, slurm, held):
    task = script(project.shared / "task", TASK)
    one = {"run": str(task), "gpus": 1, "matrix": matrix(5), "needs": "first"}
    wide = {"run": f"srun {task}", "tasks": 6, "needs": "one"}
    first = {"run": str(task), "gpus": 1}
    cpu = {"run": str(task), "matrix": matrix(4), "needs": "first"}
    project.jobs({"first": first, "one": one, "cpu": cpu, "wide": wide})
    runners = {
        "by_id": start(project, "by_id", "run", "jobs.yaml", "--allocation", f"job={held}"),
        "current": start(project, "current", "run", "jobs.yaml", "--allocation=current", SLURM_JOB_ID=held),
        "exec": start(project, "exec", "exec", "--jobid", held, "--gres=gpu:1", str(task)),
    }
    for name, runner in runners.items():
        jobs = finish(project, name, runner)
        assert (ids(jobs), {tuple(reasons(job)) for job in jobs.values()}) == ({held}, {(None,)})
    assert len(project.ran()) == 2 * (1 + 5 + 4 + 6) + 1
    eventually(lambda: "runjobs" not in slurm("squeue", "-hs", "-o", "%j"), "the agents have left")


def test_a_killed_command_s_job_gives_way_to_one_that_waits_and_runs_again_on_resume(project, held):
    text = f'echo $$ >"$SHARED/pid"; {FIRST_TIME_HOLDS}'
    project.jobs({"a": {"run": text, "tasks": 6}}, defaults={"allocation": {"job": held}})
    project.kill_runner(1)
    pid = (project.shared / "pid").read_text().strip()
    project.command("exec", "--jobid", held, "--run-dir=second", "sh", "-c", f"! kill -0 {pid}")
    [first] = project.folder.glob(".runjobs/*/journal.jsonl")
    assert reasons(project.run("resume", "--run-dir", str(first.parent))["a"]) == ["preempted", None]


def test_a_command_that_a_job_starts_deals_out_only_that_job_s_part(project, held):
    show = "printenv SLURMD_NODENAME CUDA_VISIBLE_DEVICES"
    inner = shlex.join(
        [*RUNJOBS, "exec", "--allocation=current", "--gpus=1", "sh", "-c", f"{show}; srun {show}"]
    )
    job = {"run": f"{together(2)}; {show}; {inner}", "gpus": 1, "matrix": matrix(2)}
    project.jobs({"a": job}, defaults={"allocation": {"job": held}})
    said = sorted(output(job).split() for job in project.run().values())
    assert said == [["n1", "0"] * 3, ["n1", "1"] * 3]


def test_the_library_uses_it_and_rejects_the_jobs_of_another_id(project, held, monkeypatch):
    monkeypatch.chdir(project.folder)
    for name, value in project.env.items():
        monkeypatch.setenv(name, value)
    show = {"run": "srun printenv SLURM_JOB_ID", "nodes": 2}
    results = run([Job("a", allocation={"job": held}, **show), Job("b", allocation={"job": 9999}, **show)])
    assert results["a"].stdout.read_text().split() == [held, held]
    assert (results["b"].reason, results["b"].detail[:27]) == ("rejected", "Slurm shows you no job 9999")


def test_over_ssh(project, slurm, held, tmp_path, ssh_config):
    with Sshd(tmp_path / "sshd", env=slurm.env) as server:
        project.site(ssh=server.ssh())
        project.env["SLURM_CONF"] = "/nowhere"
        project.jobs({"a": {"run": "srun printenv SLURM_JOB_ID", "nodes": 2, "allocation": {"job": held}}})
        assert output(project.run()["a"]).split() == [held, held]


def test_an_id_that_cannot_be_used_gets_one_message(project, slurm):
    ended, waiting = (slurm("sbatch", "--parsable", "-H", "--wrap=true").strip() for _ in range(2))
    slurm("scancel", ended)
    project.jobs({"a": {"run": COUNT, "matrix": matrix(3)}})
    for id, message in {
        "9999": "Slurm shows you no job 9999",
        "nonsense": "Slurm shows you no job nonsense",
        ended: f"job {ended} has ended (CANCELLED)",
        waiting: f"job {waiting} is not running (PENDING)",
    }.items():
        done = project.command("jobs.yaml", "--allocation", f"job={id}", code=2)
        [line] = (done.stdout + done.stderr).splitlines()
        assert message in line
    assert slurm.queued() == [waiting]
    assert not list(project.folder.glob(".runjobs/*/"))
    slurm("scancel", waiting)
