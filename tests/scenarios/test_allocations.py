"""Shared allocations on a real Slurm, with real MPI programs and pretend GPUs."""

import dataclasses
import json
import os
import shlex
import shutil
import subprocess
from itertools import product

import pytest

from executors import Job, run
from executors.testing.project import (
    COUNT,
    FIRST_TIME_HOLDS,
    HOLD,
    RUNJOBS,
    Project,
    eventually,
    output,
    reasons,
)
from executors.testing.scenarios import cells, matrix
from tests.testbed import missing
from tests.testbed.cluster import Slurm
from tests.testbed.sshd import Sshd

# mpiexec hands its own variables to the ranks, so each asks which of Slurm's step daemons it is below.
# That has its node's log open.
WHERE = r"""#!/bin/sh
pid=$$
until [ "$(cat /proc/$pid/comm)" = slurmstepd ]; do pid=$(awk '/^PPid/ { print $2 }' /proc/$pid/status); done
ls -l /proc/$pid/fd 2>/dev/null | sed -n 's,.*/\(n[0-9]*\)[.]log$,\1,p' | sed 1q
"""
RANKS = r"""
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
int main(int argc, char **argv) {
    int size;
    char node[99] = "", *gpus = getenv("CUDA_VISIBLE_DEVICES");
    if (fscanf(popen(argv[1], "r"), "%98s", node) != 1) return 1;
    MPI_Init(&argc, &argv);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    printf("%s %s of=%d gpus=%s\n", argv[2], node, size, gpus ? gpus : "all");
    return MPI_Finalize();
}
"""
# Open MPI's daemons share a folder, and a map of the hardware, with others that have the same host name.
ORTED = '#!/bin/sh\nOMPI_MCA_orte_tmpdir_base=$(mktemp -d "${0%/*}/XXXX") exec orted "$@"\n'
NO_RETRIES = {"infra_retries": 0}


@pytest.fixture(scope="module")
def slurm():
    with Slurm("--gpus", "2", "--cpus", "2") as cluster:
        yield cluster


@pytest.fixture
def cluster(slurm):
    return slurm.cluster()


def ids(jobs):
    return {attempt["scheduler_id"] for job in jobs.values() for attempt in job["attempts"]}


def nodes(job):
    return job["attempts"][-1]["nodes"]


def script(path, text):
    path.write_text(text)
    path.chmod(0o755)
    return path


def together(count):
    """Shell text that waits until so many jobs have started."""
    return f'{COUNT}; until [ "$(wc -l <"$SHARED/ran")" -ge {count} ]; do sleep 0.1; done'


def mpi_program(project, kind):
    if not shutil.which(f"mpicc.{kind}"):
        missing(f"MPI (mpicc.{kind})")
    if kind == "openmpi" and "OpenRTE" not in subprocess.getoutput("mpiexec.openmpi --version"):
        pytest.skip("Open MPI 5 cannot be kept to loopback")
    (project.shared / "ranks.c").write_text(RANKS)
    subprocess.run([f"mpicc.{kind}", "ranks.c", "-o", "ranks"], cwd=project.shared, check=True)
    return f"{project.shared}/ranks {script(project.shared / 'where', WHERE)}"


@pytest.mark.parametrize("mpi", os.environ.get("TESTBED_MPIS", "mpich openmpi").split())
def test_every_launcher_keeps_to_the_job_s_own_nodes_and_gpus(project, mpi):
    program = mpi_program(project, mpi)
    launchers = {"mpiexec": f"mpiexec.{mpi}", "two": f"mpiexec.{mpi} -n 2"}
    if mpi == "mpich":  # Debian's Open MPI cannot be started by srun
        launchers |= {"ours": "$RUNJOBS_MPIRUN", "srun": "srun", "one": "srun -N 1 -n 1"}
        launchers |= {"each": "srun -N 2 -n 2"}
    lines = [f"{command} {program} {name}" for name, command in launchers.items()]
    env = {
        "SLURM_MPI_TYPE": "pmi2" if mpi == "mpich" else "none",
        "UCX_TLS": "self,sm",  # these keep the ranks off the network
        "OMPI_MCA_pml": "ob1",
        "OMPI_MCA_btl": "self,tcp",
        "OMPI_MCA_btl_tcp_if_include": "lo",
        "OMPI_MCA_oob_tcp_if_include": "lo",
        "OMPI_MCA_orte_launch_agent": str(script(project.shared / "orted", ORTED)),
        "OMPI_MCA_rtc": "^hwloc",
        "OMPI_ALLOW_RUN_AS_ROOT": "1",
        "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    }
    view = 'echo "view $RUNJOBS_TASKS $RUNJOBS_NODES $RUNJOBS_GPUS" $(cat "$RUNJOBS_HOSTFILE")'
    job = {"run": "\n".join([together(2), view, *lines]), "gpus": 1, "env": env}
    project.jobs(
        {"a": job | {"tasks": 4}, "b": job | {"tasks": 3}}, defaults={"allocation": {"nodes": 4}} | NO_RETRIES
    )
    jobs = project.run()
    assert len(ids(jobs)) == 1
    assert not set(nodes(jobs["a"])) & set(nodes(jobs["b"]))
    for name, tasks in (("a", 4), ("b", 3)):
        first, second = nodes(jobs[name])
        hosts = [first, first, second, second][:tasks]
        expected = [f"view {tasks} {first},{second} 0 {' '.join(hosts)}"]
        for launcher in launchers:
            some = {"one": [first], "two": [first, first], "each": [first, second]}.get(launcher, hosts)
            expected += [f"{launcher} {host} of={len(some)} gpus=0" for host in some]
        assert sorted(output(jobs[name]).splitlines()) == sorted(expected)
        assert output(jobs[name], "stderr") == ""


def test_jobs_on_one_node_get_different_gpus_and_a_job_with_none_sees_none(project):
    show = 'echo "$CUDA_VISIBLE_DEVICES/$(srun printenv CUDA_VISIBLE_DEVICES)"'
    gpu = {"run": f"{together(2)}; {show}", "gpus": 1, "matrix": matrix(2)}
    project.jobs({"gpu": gpu, "cpu": {"run": show, "needs": "gpu"}}, defaults={"allocation": {"nodes": 1}})
    assert sorted(map(output, project.run().values())) == ["/\n", "0/0\n", "1/1\n"]


def test_what_only_slurm_can_follow_is_left_to_it_or_refused(project):
    prolog = script(project.shared / "prolog", '#!/bin/sh\necho "export OURS=yes"\n')
    gpus = "printenv CUDA_VISIBLE_DEVICES"
    jobs = {
        "prolog": {"run": f"srun --task-prolog={prolog} {gpus} OURS", "gpus": 2},
        "whole": {"run": f"srun --gpu-bind=closest {gpus}", "gpus": 2, "exclusive": True},
        "parts": {"run": "srun true : true || true"},
        "alone": {"run": gpus, "gpus": 1, "options": "--cpus-per-gpu=1"},
    }
    project.jobs(jobs, defaults={"allocation": {"nodes": 1}})
    jobs = project.run(code=3)
    assert [output(job) for job in jobs.values()] == ["0,1\nyes\n", "0,1\n", "", "0\n"]
    assert [job["reason"] for job in jobs.values()] == [None, None, "rejected", None]
    assert len(ids(jobs)) == 2


def test_a_job_sees_nothing_of_the_agents_step(project):
    show = "env -0; grep -E '^Sig(Ign|Blk)' /proc/self/status >&2; ls /proc/self/fd >&2"
    project.jobs({"alone": {"run": show}, "shares": {"run": show, "allocation": {"nodes": 2}}})
    jobs = project.run()
    alone, shares = (
        dict(each.split("=", 1) for each in output(job).split("\0")[:-1]) for job in jobs.values()
    )
    for_launchers = ("RUNJOBS_SLURM_", "SLURM_RUNJOBS_", "RUNJOBS_OWN_", "HYDRA_", "I_MPI_", "OMPI_", "PRTE_")
    added = {name for name in shares.keys() - alone.keys() if not name.startswith(for_launchers)}
    assert added == {
        *("SLURM_HOSTFILE", "SLURM_OVERLAP", "SLURM_PROLOG", "SLURM_TASK_PROLOG", "BASH_ENV"),
        "SCANCEL_STATE",
        *("CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "ZE_AFFINITY_MASK"),
    }
    for name in ("SHLVL", "PWD", "SLURM_PROCID", "SLURM_NODEID", "SLURM_NNODES", "RUNJOBS_TASKS"):
        assert shares[name] == alone[name], name
    assert shares["PATH"].partition(":")[2] == alone["PATH"]  # after our stand-ins for the clients
    assert output(jobs["shares"], "stderr") == output(jobs["alone"], "stderr")


def test_a_script_s_steps_run_as_they_do_in_a_scheduler_job_of_its_own(project):
    # Each step prints how many tasks it has on which of the job's nodes.
    where = """where() {
        srun "$@" printenv SLURMD_NODENAME | sort | uniq -c | while read -r count node; do
            printf '%s ' "$count@$(scontrol show hostnames | grep -nx "$node" | cut -d: -f1)"
        done
        echo
    }"""
    cases = {
        "whole": ("-N 1 --exclusive", "echo $SLURM_CPUS_ON_NODE; where -n 2", "2\n2@1 \n"),
        "whole2": ("-N 2 --exclusive", "where --ntasks=4", "2@1 2@2 \n"),
        "nodes": ("-N 2", "where -n 2", "1@1 1@2 \n"),
        "fewer": ("-N 2 --ntasks-per-node=2", "where -n 2; where -n 1", "1@1 1@2 \n1@1 \n"),
        "cpus": ("-n 1 -c 2", "where -n 2 -c 1", "2@1 \n"),
        "relative": (
            "-N 2 -n 4",
            "where -N1 -n1 -r1; where -r 0 -N 1 -n 2; where --relative=1 -n1; where -N1 -n1 -r2;"
            "where -N1 -n1 -w $(scontrol show hostnames | tail -1); srun -N1 -n1 -u echo -r 1",
            "1@2 \n2@1 \n1@2 \n\n1@2 \n-r 1\n",
        ),
    }
    jobs = {}
    for name, (size, steps, _) in cases.items():
        path = str(script(project.shared / f"{name}.sh", f"#!/bin/sh\n#SBATCH {size}\n{where}\n{steps}\n"))
        jobs |= {name: {"script": path}, f"{name}-shares": {"script": path, "allocation": {"nodes": 2}}}
    project.jobs(jobs)
    seen = {name: output(job) for name, job in project.run().items()}
    assert seen == {name: cases[name.partition("-")[0]][2] for name in jobs}


def test_a_notice_names_the_directives_that_keep_scripts_apart(project):
    directives = {"plain": "", "mail": "--mail-type NONE", "export": "--export=ALL,FOO=bar"}
    jobs = {
        name: {
            "script": str(
                script(
                    project.shared / f"{name}.sh",
                    f"#!/bin/sh\n#SBATCH {line}\necho $SLURM_JOB_ID >$SHARED/{name}\n",
                )
            )
        }
        for name, line in directives.items()
    }
    project.jobs(jobs, defaults={"allocation": {"nodes": 1}})
    done = project.command("jobs.yaml")
    assert (done.stdout + done.stderr).count("jobs that differ in --export get separate") == 1
    plain, mail, export = ((project.shared / name).read_text() for name in directives)
    assert plain == mail != export


def test_a_job_outside_an_allocation_is_told_its_nodes_too(project):
    view = 'echo $RUNJOBS_TASKS $RUNJOBS_NODES $RUNJOBS_GPUS $(cat "$RUNJOBS_HOSTFILE")'
    project.jobs({"a": {"run": view, "nodes": 2, "tasks": 3, "gpus": 2}})
    job = project.run()["a"]
    first, second = nodes(job)
    assert output(job) == f"3 {first},{second} 0,1 {first} {first} {second}\n"


@pytest.mark.parametrize("size", [{"tasks": 2}, {"nodes": 2, "tasks": 3}], ids=["tasks", "nodes"])
def test_a_pack_s_parallel_jobs_run_side_by_side_on_nodes_of_their_own(project, size):
    rank = f"echo $SLURMD_NODENAME; {together(2 * size['tasks'])}"
    job = {"run": f"$RUNJOBS_MPIRUN sh -c {shlex.quote(rank)}", "pack": {"jobs": 2, "at_once": 2}}
    project.jobs({"a": job | size | {"matrix": matrix(2)}})
    one, other = (output(job).split() for job in project.run().values())
    assert len(one) == len(other) == size["tasks"]
    assert len(set(one)) == len(set(other)) == size.get("nodes", 1)
    assert not set(one) & set(other)


def test_a_timeout_or_a_cancel_ends_one_job_s_ranks_on_all_its_nodes(project):
    rank = shlex.quote(f'echo $$ >>"$SHARED/pids"; {HOLD}')
    project.jobs(
        {
            "late": {"run": f"mpiexec.mpich sh -c {rank}", "nodes": 2, "time": "6s"},
            "unwanted": {"run": f"$RUNJOBS_MPIRUN sh -c {rank}", "nodes": 2},
            "other": {"run": HOLD},
        },
        defaults={"allocation": {"nodes": 3}},
    )
    runner = project.start()
    project.await_runs(5)
    project.command("cancel", "unwanted")
    pids = (project.shared / "pids").read_text().split()
    eventually(lambda: not any(os.path.exists(f"/proc/{pid}/cwd") for pid in pids), "the ranks are gone")
    project.release()
    jobs = project.finish(runner, 1)
    assert [reasons(job) for job in jobs.values()] == [["timeout"], ["user"], [None]]


def test_what_a_job_leaves_running_is_ended_while_the_allocation_goes_on(project):
    daemons = ["", "env -i", "setsid", "timeout 600"]
    jobs = {}
    for number, (daemon, head) in enumerate(product(daemons, ["", "#SBATCH --output=%x.out\n"])):
        text = f'#!/bin/bash\n{head}{daemon} sleep 600 &>/dev/null &\necho $! >>"$SHARED/pids"\n'
        text += "until ((SECONDS > 3)); do sleep 0.2; done\n" * (
            number % 3 == 1
        )  # It is looked at more closely.
        jobs[f"leaves{number}"] = {"script": str(script(project.folder / f"{number}.sh", text))}
    alive = 'for pid in $(cat "$SHARED/pids"); do [ -e /proc/$pid/cwd ] && echo alive || echo gone; done'
    project.jobs(jobs | {"look": {"run": alive, "needs": list(jobs)}}, defaults={"allocation": {"nodes": 4}})
    assert output(project.run()["look"]).split() == ["gone"] * len(jobs)


def test_a_job_that_is_submitted_from_an_allocation_keeps_the_user_s_task_prolog(project):
    prolog = script(project.folder / "prolog", "#!/bin/sh\necho export SEEN=yes\n")
    submit = "sbatch --quiet --wait --output=inner.out --wrap 'srun printenv SEEN'; cat inner.out"
    job = {"run": submit, "env": {"SLURM_TASK_PROLOG": str(prolog)}, "allocation": {"nodes": 1}}
    project.jobs({"outer": job})
    assert output(project.run()["outer"]) == "yes\n"


@pytest.mark.parametrize(
    "first", [":", "sleep 1"], ids=["before its timer has started", "after its timer has started"]
)
def test_the_job_of_a_killed_wrapper_is_ended_and_tried_again(project, first):
    run = f'[ "$RUNJOBS_ATTEMPT" = 2 ] || {{ echo $$ >"$SHARED/pid"; {first}; kill -9 $PPID; {HOLD}; }}'
    project.jobs({"a": {"run": run}}, defaults={"allocation": {"nodes": 2}})
    jobs = project.run()
    assert (reasons(jobs["a"]), len(ids(jobs))) == (["lost", None], 1)
    assert "its wrapper was killed" in jobs["a"]["attempts"][0]["detail"]
    assert not os.path.exists(f"/proc/{(project.shared / 'pid').read_text().strip()}/cwd")


@pytest.mark.parametrize(("version", "network"), [("24.11.5", "no_vni"), ("22.05.8", "(null)")])
def test_on_slingshot_the_agents_leave_the_network_to_the_jobs(project, version, network):
    pretend = (
        f"s,^SwitchType .*,SwitchType = switch/hpe_slingshot,; s,^SLURM_VERSION .*,SLURM_VERSION = {version},"
    )
    (clients := project.shared / "bin").mkdir()
    script(clients / "scontrol", f'#!/bin/sh\n{shutil.which("scontrol")} "$@" | sed {shlex.quote(pretend)}\n')
    project.env["PATH"] = f"{clients}:{project.env['PATH']}"
    run = 'echo "${SLURM_NETWORK-unset}"; scontrol show step $SLURM_JOB_ID.0 | grep -o "Network=.*"'
    project.jobs({"a": {"run": run, "allocation": {"nodes": 2}}})
    assert output(project.run()["a"]).split() == ["unset", f"Network={network}"]


def test_a_preempted_allocation_costs_only_its_running_jobs_an_attempt(project, slurm):
    project.jobs(
        {
            "done": {"run": COUNT},
            "one": {"run": FIRST_TIME_HOLDS, "needs": "done"},
            "wide": {"run": f"srun bash -c {shlex.quote(FIRST_TIME_HOLDS)}", "nodes": 2, "needs": "done"},
        },
        defaults={"allocation": {"nodes": 2}, "queue": "low"},
    )
    runner = project.start()
    project.await_runs(4)
    slurm("sbatch", "-p", "high", "-N4", "--exclusive", "-o", "/dev/null", "--wrap", "true")
    jobs = project.finish(runner)
    assert [reasons(job) for job in jobs.values()] == [[None], ["preempted", None], ["preempted", None]]


def test_count_allows_further_allocations_while_jobs_do_not_fit(project):
    job = {"run": together(4), "matrix": matrix(8), "allocation": {"nodes": 1, "count": 2}}
    project.jobs({"a": job})
    assert len(ids(project.run())) == 2


def test_five_kills_and_resumes_run_each_job_once(project):
    gate = f'{COUNT}; until [ -e "$SHARED/go" ] || [ -e "$SHARED/pass-$((n / 4))" ]; do sleep 0.1; done'
    project.jobs({"a": {"run": gate, "matrix": matrix(24), "allocation": {"nodes": 2}}})
    runner = project.start()
    for kills in range(5):
        project.await_runs(4 * kills + 1)
        runner.kill()
        runner.wait()
        (project.shared / f"pass-{kills}").touch()
        runner = project.start("resume")
    project.release()
    jobs = project.finish(runner)
    assert [reasons(job) for job in jobs.values()] == [[None]] * 24
    assert project.ran() == cells("a", 24)
    assert len(ids(jobs)) == 1


def test_a_killed_runner_s_job_runs_on_and_then_its_allocation_ends(project, slurm):
    project.jobs(
        {"a": {"run": HOLD}, "b": {"run": COUNT, "needs": "a", "nodes": 2}},
        defaults={"allocation": {"nodes": 2, "idle": "1s"}},
    )
    runner = project.start()
    project.await_runs(1)
    runner.kill()
    runner.wait()
    # The idle node's agent stays for as long as the other is busy, which shows once each second.
    [active], seen = project.folder.glob(".runjobs/*/batches/0/0/active"), set()
    eventually(lambda: seen.add(active.read_text()) or len(seen) > 8, "the idle limit has passed")
    assert ["left= " in path.read_text() for path in active.parent.glob("nodes/*.status")] == [True, True]
    [id] = slurm.queued()
    project.release()
    project.await_empty_queue()
    assert slurm("squeue", "-h", "-t", "all", "-j", id, "-o", "%T") == "COMPLETED\n"
    assert [reasons(job) for job in project.run("resume").values()] == [[None], [None]]
    assert project.ran() == ["a", "b"]


def test_a_duplicate_of_an_allocation_exits_at_once(project, slurm):
    launcher = script(project.shared / "twice", '#!/bin/sh\nsbatch "$@" && sbatch "$@" >/dev/null\n')
    project.site(launcher=str(launcher))
    project.jobs({"a": {"run": HOLD, "matrix": matrix(2), "allocation": {"nodes": 1}}})
    runner = project.start()
    project.await_runs(2)
    eventually(lambda: len(slurm.queued()) == 1, "one of the two has left")
    project.release()
    assert [reasons(job) for job in project.finish(runner).values()] == [[None], [None]]
    assert project.ran() == cells("a", 2)


def test_the_library_s_jobs_share_an_allocation(project, monkeypatch):
    monkeypatch.chdir(project.folder)
    for name, value in project.env.items():
        monkeypatch.setenv(name, value)
    keys = {"run": "srun printenv SLURM_JOB_ID", "allocation": {"nodes": 2}}
    results = run([Job("a", **keys), Job("b", needs="a", tasks=3, **keys)])
    said = [result.stdout.read_text().split() for result in results.values()]
    assert said == [said[0][:1], said[0] * 3]


@pytest.mark.parametrize("shell", ["bash", "sh"])
def test_an_allocation_over_ssh(slurm, tmp_path, ssh_config, shell):
    with Sshd(tmp_path / "sshd", env=slurm.env, max_sessions=2, noisy=True) as server:
        remote = slurm.cluster(ssh=server.ssh(), workdir="~/a b'c $x %j é")
        with Project(tmp_path / "project", dataclasses.replace(remote, env={})) as project:
            job = {"run": "$RUNJOBS_MPIRUN printenv SLURMD_NODENAME RUNJOBS_GPUS", "nodes": 2, "gpus": 1}
            killed = {"run": '[ "$RUNJOBS_ATTEMPT" = 2 ] || kill -9 $PPID'}
            project.jobs(
                {"a": job | {"matrix": matrix(4)}, "killed": killed},
                defaults={"allocation": {"nodes": 2}, "shell": shell},
            )
            jobs = project.run()
            project.await_empty_queue()
    assert len(ids(jobs)) == 1
    batches = (path.read_text().partition("\n")[0] for path in tmp_path.glob("**/batches/0/0/batch.sh"))
    assert set(batches) == {"#!/usr/bin/env bash"}
    assert reasons(jobs.pop("killed")) == ["lost", None]
    for job in jobs.values():
        assert sorted(output(job).split()) in ([gpu, gpu, *sorted(nodes(job))] for gpu in "01")


class TestCurrent:
    RUN = shlex.join([*RUNJOBS, "jobs.yaml", "--allocation", "current", "--json", "report.json"])

    def start(self, project, how, text):
        path = script(project.folder / "outer.sh", f"#!/bin/bash\nexec >>said 2>&1\n{text}\n")
        command = [*how, "-N2", "--ntasks-per-node=2", "--gpus-per-node=1", path]
        return subprocess.Popen(command, cwd=project.folder, env=project.env, stdin=subprocess.DEVNULL)

    @pytest.mark.parametrize("how", [["sbatch", "--wait"], ["salloc"]], ids=["sbatch", "salloc"])
    def test_jobs_run_in_the_enclosing_job_which_lives_on(self, project, how):
        project.jobs({"a": {"run": "srun printenv SLURMD_NODENAME RUNJOBS_GPUS", "tasks": 3, "gpus": 1}})
        after = "srun -N2 -n2 true && echo $SLURM_JOB_ID >id && squeue -h -o %i >queue"
        jobs = project.finish(self.start(project, how, f"{self.RUN} && {after}"))
        first, second = nodes(jobs["a"])
        assert sorted(output(jobs["a"]).split()) == sorted([*"000", first, first, second])
        assert ids(jobs) == {(project.folder / name).read_text().strip() for name in ("id", "queue")}
        assert "--allocation current" not in project.said

    def test_resume_finds_the_agents_again(self, project):
        project.jobs({"a": {"run": HOLD}, "b": {"run": COUNT, "needs": "a"}})
        resume = shlex.join([*RUNJOBS, "resume", "--json", "report.json"])
        kill = "until [ -s shared/ran ]; do sleep 0.1; done; kill -KILL $!; wait; touch shared/go"
        jobs = project.finish(self.start(project, ["salloc"], f"{self.RUN} & {kill}; {resume}"))
        assert [reasons(job) for job in jobs.values()] == [[None], [None]]
        assert project.ran() == ["a", "b"]
        assert len(list(project.folder.glob(".runjobs/*/batches/0/*"))) == 1

    def test_a_stopped_run_ends_its_jobs_and_agents_alone(self, project):
        project.jobs({"a": {"run": HOLD}})
        stop = "until [ -s shared/ran ]; do sleep 0.1; done; kill $!; wait"
        gone = "while squeue -hs -o %j | grep -q agents; do sleep 0.1; done; srun -N2 -n2 true"
        jobs = project.finish(self.start(project, ["salloc"], f"{self.RUN} & {stop}; {gone}"))
        assert reasons(jobs["a"]) == ["user"]

    def test_the_end_of_the_enclosing_job_is_not_a_job_s_failure(self, project, slurm):
        project.jobs({"a": {"run": HOLD}})
        outer = self.start(
            project, ["salloc"], "export -p >variables; until [ -e shared/go ]; do sleep 0.1; done"
        )
        variables = project.folder / "variables"
        eventually(lambda: variables.exists() and "SLURM_JOB_ID" in variables.read_text(), "it starts")
        command = ["bash", "-c", f". ./variables; exec {self.RUN} >>said 2>&1"]
        runner = subprocess.Popen(command, cwd=project.folder, env=project.env)
        project.await_runs(1)
        slurm("scancel", *slurm.queued())
        job = project.finish(runner, 3)["a"]
        assert (job["state"], reasons(job)) == ("dead", ["preempted", "rejected"])
        project.release()
        outer.wait()

    @pytest.mark.parametrize(("flag", "reason"), [("--no-requeue", "node_fail"), ("--requeue", "preempted")])
    def test_a_sigterm_for_a_dead_node_is_not_put_down_to_the_user(self, tmp_path, flag, reason):
        with (
            Slurm("--gpus", "1", "--nodes", "2") as slurm,
            Project(tmp_path / "own", slurm.cluster()) as project,
        ):
            project.jobs({"a": {"run": HOLD}, "b": {"run": "true", "needs": "a"}})
            assert self.start(project, ["sbatch", flag], f"exec {self.RUN}").wait() == 0
            project.await_runs(1)
            slurm("scontrol", "update", "nodename=n2", "state=down", "reason=test")
            eventually(lambda: "Exit code 143" in (project.folder / "said").read_text(), "the run has ended")
            jobs = json.loads((project.folder / "report.json").read_text())["jobs"]
            assert [(job["state"], job["reason"]) for job in jobs] == [("dead", reason)] * 2
            slurm("scancel", "--me")

    def test_a_run_that_submits_from_inside_says_once_that_the_flag_exists(self, project):
        project.jobs({"a": {"run": "true"}, "b": {"run": "true", "needs": "a"}})
        project.finish(self.start(project, ["salloc"], self.RUN.replace("--allocation current ", "")))
        assert project.said.count("`--allocation current`") == 1


class TestTroubles:
    """These wait for Slurm, so they have a cluster of their own and run at the same time."""

    def test_an_allocation_s_end_or_a_dead_node_fails_no_job(self, tmp_path):
        with (
            Slurm("--nodes", "5", "--cpus", "1") as slurm,
            Project(tmp_path / "expires", slurm.cluster()) as expires,
            Project(tmp_path / "crashes", slurm.cluster()) as crashes,
        ):
            # The second job starts too late to have had the whole allocation.
            expires.jobs(
                {"first": {"run": "sleep 8"}, "cut": {"run": FIRST_TIME_HOLDS, "needs": "first"}},
                defaults={"allocation": {"nodes": 1, "time": "1m"}} | NO_RETRIES,
            )
            slow = expires.start()
            self.crash(crashes, slurm)
            jobs = expires.finish(slow)
            assert [reasons(job) for job in jobs.values()] == [[None], ["preempted", None]]
            assert len(ids(jobs)) == 2

    def crash(self, project, slurm):
        wide = f"srun bash -c {shlex.quote(FIRST_TIME_HOLDS)} || true"
        project.jobs(
            {"wide": {"run": wide, "nodes": 2}, "one": {"run": FIRST_TIME_HOLDS, "matrix": matrix(2)}},
            defaults={"allocation": {"nodes": 4}},
        )
        runner = project.start()
        project.await_runs(4)
        doomed = [
            project.await_attempt("wide", "running")["nodes"][1],
            project.await_attempt("one[n=1]", "running")["nodes"][0],
        ]
        for node in doomed:
            slurm.testbed("crash", node)
        project.release()
        jobs = project.finish(runner)
        assert [reasons(job) for job in jobs.values()] == [["node_fail", None], [None], ["node_fail", None]]
        assert len(ids(jobs)) == 1
        assert not set(doomed) & {node for job in jobs.values() for node in nodes(job)}
