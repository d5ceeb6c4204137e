"""Stacks of real hung programs, taken by real debuggers."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from executors.jobscript import evidence
from executors.model.attempts import AttemptSpec
from executors.model.jobs import JobSpec, Plan
from executors.report.stacks import describe
from executors.testing.project import Project, eventually
from tests import clusters
from tests.scenarios.test_wrapper import Wrapper
from tests.standins.cobalt import Cobalt
from tests.standins.flux import Flux
from tests.standins.pbs import Pbs
from tests.testbed import missing

# Each rank says when it is about to wait. Until all have, TALKS keeps the job from falling silent.
HANG = r"""
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/time.h>
#include <unistd.h>
static void wait_for_input(void) { for (;;) pause(); }
static void rest(int signal) { usleep(300000); } /* spinning ranks would starve the debuggers */
int main(int argc, char **argv) {
    int rank;
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    signal(SIGPROF, rest), setitimer(ITIMER_PROF, &(struct itimerval){{0, 2000}, {0, 2000}}, NULL);
    FILE *ready = fopen(argv[1], "a");
    fputc('x', ready), fclose(ready);
    if (rank == 5) wait_for_input();
    MPI_Barrier(MPI_COMM_WORLD);
}
"""
UTILITIES = "tr awk cut sort grep sed cat readlink date sleep uname getconf mkdir find rm"
TALKS = 'r=$RUNJOBS_JOB_DIR/ready; until grep -qs xxxxxxxx "$r"; do echo; sleep 0.2; done &\n'
# 0x59616D61 is PR_SET_PTRACER, which lets any debugger attach where Yama would not.
PYTHON = """import ctypes, sys, time
ctypes.CDLL(None).prctl(0x59616D61, ctypes.c_ulong(-1), 0, 0, 0)
def stuck(secret):
    print(flush=True); time.sleep(600)
if sys.argv[1] == "traced": ctypes.CDLL(None).ptrace(0, 0, 0, 0)
stuck("hunter2")
"""


def need(program):
    return shutil.which(program, path=f"{os.environ['PATH']}:{Path(sys.executable).parent}") or missing(
        program
    )


def test_the_rank_that_misses_a_barrier_stands_out(slurm, tmp_path):
    need("eu-stack")
    hangs = {"tasks": 8, "nodes": 2, "tasks_per_node": 4, "silence_timeout": "2s"}
    shared = {"allocation": {"nodes": 2}}
    jobs = {
        "srun": hangs | {"run": f'{TALKS}$RUNJOBS_MPIRUN ./hang "$r"'},
        "shared": hangs | shared | {"run": f'{TALKS}mpiexec.mpich ./hang "$r"'},
        "neighbour": shared
        | {"run": "until ls .runjobs/*/jobs/0/1-*.stacks; do tail -f /dev/null & sleep 1; done"},
    }
    with Project(tmp_path / "project", slurm.cluster()) as project:
        (project.folder / "hang.c").write_text(HANG)
        subprocess.run([need("mpicc.mpich"), "-g", "hang.c", "-o", "hang"], cwd=project.folder, check=True)
        project.jobs(jobs, defaults={"env": {"SLURM_MPI_TYPE": "pmi2", "UCX_TLS": "self,sm"}})
        found = project.run("jobs.yaml", "--stacks", code=1)
        said = project.command("why").stdout
    assert [job["reason"] for job in found.values()] == ["silence", "silence", None]
    for name, told in zip(("srun", "shared"), said.split("\n\n"), strict=True):
        first, second = found[name]["attempts"][0]["nodes"]
        odd, rest = re.split(r"\| 7 ranks \(0-4, 6-7\) of hang on " + f"{first}, {second}:", told)
        assert re.search(rf"\| 1 rank \(5\) of hang on {second}:\n(.*\n)*.*wait_for_input at hang.c:8", odd)
        assert re.match(r"\n.*MPI_Barrier.*\n.* main at hang.c:19\n", rest)
        assert " of tail " not in told and "--stacks" not in told


@pytest.mark.parametrize("kind", [Pbs, Flux, Cobalt])
def test_the_stand_ins_other_nodes_answer(kind, tmp_path):
    with (
        kind(tmp_path / "scheduler", **({"nodefile": True} if kind is Cobalt else {})) as scheduler,
        Project(tmp_path / "project", clusters.stand_in(scheduler)) as project,
    ):
        project.jobs({"a": {"run": "sleep 600", "nodes": 2, "silence_timeout": "1s", "stacks": True}})
        [job] = project.run(code=1).values()
    taken = Path(job["stdout"]).with_suffix(".stacks").read_text()
    assert len(job["attempts"][0]["nodes"]) == 2
    assert re.search(r"(?m)^== process .* (bash|sleep)$", taken)
    assert "no answer" not in taken


def attempt(plan):
    return AttemptSpec(0, JobSpec("a", "true"), plan, 1, 1)


def take(folder, tools, mode="free", scripts=None):
    """Has the program take a Python process's stack, with only these debuggers on PATH."""
    paths, store = Wrapper(folder, []).paths, {}
    evidence.extras(attempt(Plan(stacks=True)), paths, lambda text: store.setdefault("program", text) and "")
    (folder / "bin").mkdir()
    for name in [*tools, *UTILITIES.split()]:
        (folder / "bin" / name).symlink_to(need(name))
    for name, text in (scripts or {}).items():
        (folder / "bin" / name).write_text(f"#!/bin/sh\n{text}\n")
        (folder / "bin" / name).chmod(0o755)
    env, files = {"PATH": str(folder / "bin")}, folder / "jobs/0/0-a.1"
    mark = f"{folder}/mark/"
    argv = [sys.executable, "-c", PYTHON, mode]
    with subprocess.Popen(argv, env=env | {"RUNJOBS_ID": mark}, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        subprocess.run(
            [need("bash"), "-pc", store["program"], "bash", "job", files, mark, "r", "n1"], env=env
        )
        stat = Path(f"/proc/{process.pid}/stat")
        eventually(lambda: mode == "traced" or ") S " in stat.read_text(), "it goes on")
        process.kill()
    text = Path(f"{files}.stacks").read_text()
    assert "hunter2" not in text
    return "\n".join(describe(text))


@pytest.mark.parametrize(
    ("tools", "mode", "expected"),
    [
        (["py-spy", "eu-stack"], "free", r"on n1:\n  stuck at <string>:4\n  <module> at <string>:6$"),
        (["gdb"], "free", r"1 process of python\S* on n1:\n(.*\n)*  Py_\w*Main(.*\n)*.*install py-spy"),
        (["eu-stack"], "traced", r"^No stack of 1 process .* could not attach \(eu-stack: .*not permitted"),
        ([], "free", r"^No stack of 1 process .*there is no eu-stack or gdb"),
    ],
)
def test_each_debugger(tmp_path, tools, mode, expected):
    assert re.search(expected, take(tmp_path, tools, mode))


def test_a_debugger_that_hangs_is_given_up(tmp_path, monkeypatch):
    monkeypatch.setattr(evidence, "STACK_SECONDS", 1)
    assert "n1: not all of its processes were reached in 1 s" in take(
        tmp_path, [], scripts={"gdb": "sleep 600"}
    )


@pytest.mark.parametrize(("time", "second"), [(25, None), (45, 30), (60, 30), (3600, 3570), (3610, None)])
def test_stacks_come_before_the_schedulers_own_limit(tmp_path, time, second):
    plan, texts = Plan(stacks=True), []
    plan = plan._replace(request=plan.request._replace(time=time))
    evidence.extras(attempt(plan), Wrapper(tmp_path, []).paths, lambda text: texts.append(text) or "file")
    assert f"rj_stacks_at={second or 2**31 - 1}\n" in texts[-1]
