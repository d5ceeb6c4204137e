"""One job file at several sites, and in a container, run as a user would run it."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from executors.config import shipped_sites
from executors.testing.project import output
from tests.cli.machine import without_site
from tests.testbed.cluster import Slurm

EXAMPLES = Path(__file__).parents[1] / "examples"
PASSED, UNSUPPORTED = ("passed", None), ("skipped", "unsupported")


@pytest.fixture(autouse=True)
def example(project):
    without_site(project)
    shutil.copytree(EXAMPLES / "portable", project.folder, dirs_exist_ok=True)


def endings(jobs):
    return {name: (job["state"], job["reason"]) for name, job in jobs.items()}


def test_on_this_machine_the_gpu_jobs_are_skipped(project):
    assert endings(project.run()) == {
        **dict.fromkeys(["prepare", "solve[ranks=1]", "solve[ranks=2]"], PASSED),
        "solve-on-gpu": UNSUPPORTED,
        "compare": ("skipped", "dependency"),
    }
    said = project.command("check", "jobs.yaml").stdout
    assert "solve-on-gpu: skipped, as it requires gpu" in said and "compare: skipped" in said
    chosen = project.run("jobs.yaml", "--var", "ranks=1", "--exclude-tag", "slow")
    assert list(chosen) == ["prepare", "solve[ranks=1]"]


def test_a_run_in_which_every_job_is_skipped(project):
    project.jobs({"a": {"run": "false", "requires": "gpu", "executor": "elsewhere"}})
    assert endings(project.run("jobs.yaml", "--html", "r.html", "--junit", "r.xml", code=3)) == {
        "a": UNSUPPORTED
    }
    for command in (["check", "jobs.yaml"], ["jobs.yaml", "--dry-run"], ["status"], ["why", "a"]):
        project.command(*command)
    project.command("rerun", code=3)


def test_one_check_reports_a_variable_a_feature_and_a_site(project):
    (project.folder / "jobs.yaml").write_text(
        "jobs:\n"
        "  a: {run: x, tasks: '${{ vars.big }}'}\n"
        "  b: {run: x, requires: gpuu}\n"
        "  c: {run: x, sites: {fronteir: {time: 1m}}}\n"
    )
    said = project.command("check", "jobs.yaml", code=2).stderr
    assert sorted(re.findall(r"(warning: )?jobs.yaml:(\d): (\w+)", said)) == [
        ("", "2", "tasks"),
        ("warning: ", "3", "requires"),
        ("warning: ", "4", "sites"),
    ]


@pytest.mark.skipif(not shutil.which("ctest"), reason="CMake is not installed")
def test_each_ctest_test_goes_to_a_queue_that_it_fits(project):
    (project.folder / "s.yaml").write_text("{extends: frontier, defaults: {executor: [batch, extended]}}")
    (project.folder / "CTestTestfile.cmake").write_text(
        "add_test(wide mpiexec -n 112 /bin/true)\nadd_test(long /bin/true)\nadd_test(left-out /bin/true)\n"
        "set_tests_properties(long PROPERTIES TIMEOUT 20000)\n"
    )
    said = project.command("ctest", ".", "--site", "s.yaml", "--exclude", "left-out", "--dry-run").stdout
    submits = re.findall(r"(?m)^sbatch --nodes=(\d+) .*--partition=(\w+)", said)
    assert sorted(submits) == [("1", "extended"), ("2", "batch")]


@pytest.fixture(scope="module")
def slurm_with_gpus():
    with Slurm("--gpus", "2") as slurm:
        yield slurm


class TestOnSlurm:
    @pytest.fixture(autouse=True)
    def cluster_of_the_sites(self, project, slurm_with_gpus):
        project.env |= slurm_with_gpus.env

    def test_with_no_gpus_and_the_wide_job_goes_straight_to_the_second_queue(self, project):
        spy, log = project.folder / "bin/sbatch", project.folder / "submits"
        spy.parent.mkdir()
        spy.write_text(f'#!/bin/sh\necho "$@" >>{log}\nexec {shutil.which("sbatch")} "$@"\n')
        spy.chmod(0o755)
        project.env["PATH"] = f"{spy.parent}:{project.env['PATH']}"
        jobs = project.run("jobs.yaml", "--site", "sites/cpus.yaml")
        assert endings(jobs)["solve-on-gpu"] == UNSUPPORTED
        assert [each["executor"] for each in jobs["solve[ranks=12]"]["attempts"]] == ["wide"]
        submits = re.findall(r"--nodes=(\d+) --ntasks=(\d+) --partition=(\w+)", log.read_text())
        assert sorted(submits) == [("1", "1", "debug"), ("2", "12", "high")]
        assert len(log.read_text().splitlines()) == 2

    def test_with_gpus(self, project):
        jobs = project.run("jobs.yaml", "--site", "sites/gpus.yaml")
        assert set(endings(jobs).values()) == {PASSED}
        assert jobs["solve-on-gpu"]["attempts"][0]["executor"] == "accelerated"

    def test_the_limit_on_queued_jobs_counts_every_executor(self, project):
        executors = {name: {"type": "slurm", "queue": name} for name in ("debug", "high")}
        site = {"defaults": {"max_jobs_total": 1, "poll_interval": 1}, "executors": executors}
        (project.folder / "s.yaml").write_text(json.dumps(site))
        job = {"matrix": {"on": list(executors), "n": [1, 2]}, "executor": "${{ on }}"}
        project.jobs({"a": job | {"run": "squeue -hr -t PENDING,RUNNING | wc -l"}})
        assert [output(job) for job in project.run("jobs.yaml", "--site", "s.yaml").values()] == ["1\n"] * 4

    def test_init_finds_the_limits_and_the_gpus(self, project):
        (project.folder / "site.yaml").unlink(missing_ok=True)
        project.command("init")
        debug = yaml.safe_load((project.folder / "site.yaml").read_text())["executors"]["debug"]
        assert (debug["limits"], debug["features"]) == ({"nodes": 4, "time": "1h", "gpus": 2}, ["gpu"])
        project.jobs({"a": {"run": "true", "executor": "debug", "requires": "gpu", "nodes": 5}})
        said = project.command("check", "jobs.yaml", "--site", "site.yaml", code=2).stderr
        assert "5 nodes, and the limit is 4" in said


@pytest.mark.skipif(not shutil.which("apptainer"), reason="Apptainer is not installed")
def test_in_a_container(project):
    root = project.folder / "root"
    for folder in ("etc", "tmp", "proc", "sys", "dev", "var/tmp"):
        (root / folder).mkdir(parents=True)
    libraries = subprocess.run(["ldd", "/bin/bash"], capture_output=True, text=True, check=True).stdout
    subprocess.run(["cp", "-L", "--parents", "/bin/bash", *re.findall(r"/\S+", libraries), root], check=True)
    (root / "bin/sh").symlink_to("bash")
    subprocess.run(["apptainer", "build", project.folder / "solver.sif", root], check=True)
    shutil.copy(EXAMPLES / "container.yaml", project.folder)
    (project.folder / "s.yaml").write_text(
        json.dumps({"vars": {"apptainer": ["apptainer", "exec", "--userns"]}})
    )
    jobs = project.run("container.yaml", "--site", "s.yaml", "--executor", "local")
    assert output(jobs["serial"]) == "inside solver.sif\n"
    assert output(jobs["parallel"]) == "a rank inside solver.sif\n" * 2


# For each shipped site, what the widest CPU job and the GPU job ask for. None if the GPU job is skipped.
REQUESTS = {
    "aurora": (
        "-l select=1:ncpus=2:mpiprocs=2:ompthreads=1 -l walltime=00:05:00 -q debug -A p -l filesystems=flare",
        "-l select=1:ngpus=1 -l walltime=00:05:00 -q debug -A p -l filesystems=flare",
    ),
    "polaris": (
        "-l select=1:ncpus=2:mpiprocs=2:ompthreads=1 -l walltime=00:05:00 -q debug -A p",
        "-l select=1:ngpus=1 -l walltime=00:05:00 -q debug -A p -l filesystems=home:eagle",
    ),
    "frontier": (
        "--nodes=2 --ntasks=112 --partition=batch --account=p --time=20",
        "--nodes=1 --gpus-per-node=1 --partition=batch --account=p --time=2",
    ),
    "perlmutter": (
        "--ntasks=2 --qos=debug --account=p --time=2 --constraint=cpu",
        "--gpus-per-node=1 --qos=debug --account=p --time=2 --constraint=gpu",
    ),
    "tuolumne": ("--nodes=1 --nslots=1 --cores-per-slot=2 --queue=pci", "--gpus-per-slot=1 --queue=pci"),
    "theta": ("-q debug-cache-quad -A p --attrs filesystems=home,eagle:mcdram=cache:numa=quad", None),
    "jlse": ("-q skylake_8180 -A p", None),
    "generic-slurm": ("--ntasks=2 --account=p --time=2", None),
    "generic-pbs": ("-l select=2 -l place=free -l walltime=00:02:00 -A p", None),
    "generic-cobalt": ("-t 5 --proccount 2 -A p", None),
    "generic-flux": ("--nslots=2", None),
}


@pytest.mark.parametrize("site", shipped_sites())
def test_the_dry_run_for_each_shipped_site(project, site):
    done = project.command("jobs.yaml", "--site", site, "--account", "p", "--dry-run")
    assert "warning" not in done.stderr
    commands = dict(re.findall(r"(?m)^# (solve\S*|compare) on .*\n(?:#.*\n)*(.*)", done.stdout))
    on_cpus, on_gpu = REQUESTS[site]
    assert on_cpus in commands["solve[ranks=112]" if site == "frontier" else "solve[ranks=2]"]
    if on_gpu:
        assert on_gpu in commands["solve-on-gpu"] and "compare" in commands
    else:
        assert not {"solve-on-gpu", "compare"} & commands.keys()
        assert "solve-on-gpu: skipped, as it requires gpu" in done.stderr
