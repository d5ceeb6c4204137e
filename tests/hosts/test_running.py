"""Jobs run, and their output comes back, whatever the hosts' caches hold."""

import shutil
from pathlib import Path

import pytest

from executors.testing.project import output, reasons
from executors.testing.scenarios import matrix
from tests.hosts.jobs import COUNT, HOLD, await_runs, ran
from tests.testbed import missing
from tests.testbed.hosts import ProjectOnHosts

TWO = {"allocation": {"nodes": 2}}


def test_an_allocation_builds_and_tests_on_all_its_nodes(project):
    project.jobs(
        {
            "build": {"run": "id -un; echo 'uname -n' >program", "expect": {"stdout": "^tester$"}},
            "wide": {"run": "$RUNJOBS_MPIRUN sh program", "tasks": 4, "needs": "build"},
            "short": {"run": COUNT, "matrix": matrix(12), "needs": "build"},
            "bad": {"run": "echo why >&2; exit 3"},
        },
        defaults=TWO,
    )
    jobs = project.run(code=1)
    assert sorted(output(jobs["wide"]).split()) == sorted(jobs["wide"]["attempts"][0]["nodes"] * 2)
    assert [reasons(job) for job in jobs.values()] == [[None]] * 14 + [["exit_code"]]
    assert len(set(ran(project))) == len(ran(project)) == 12
    assert len({job["attempts"][0]["scheduler_id"] for job in jobs.values()}) == 1


@pytest.mark.parametrize(
    "keys", [{}, {"pack": {"jobs": 2, "at_once": 2}}, TWO], ids=["alone", "pack", "shared"]
)
def test_hostname_is_the_job_s_own_node(project, keys):
    run = f'echo "$HOSTNAME $(uname -n)"; {HOLD}'
    project.jobs({"a": {"run": run, "matrix": matrix(2), "cpus_per_task": 2, **keys}})
    runner = project.start()
    await_runs(project, 2)
    project.release()
    names = [output(job).split() for job in project.finish(runner).values()]
    assert [variable for variable, _ in names] == [node for _, node in names]
    assert names[0] != names[1]


def test_a_ctest_suite_runs_in_an_allocation(project):
    if not shutil.which("ctest"):
        missing("ctest")
    (project.folder / "CTestTestfile.cmake").write_text(
        'add_test(ranks "srun" "-n" "3" "echo" "hi")\n'
        'set_tests_properties(ranks PROPERTIES PROCESSORS 3 PASS_REGULAR_EXPRESSION "hi\\nhi\\nhi")\n'
        'add_test(fails "false")\n'
    )
    jobs = project.run("ctest", ".", "--allocation", "nodes=2", code=1)
    states = {name.rpartition("/")[2]: job["state"] for name, job in jobs.items()}
    assert (states["ranks"], states["fails"]) == ("passed", "failed")


def test_exec_passes_input_and_output_on(project):
    assert project.shell("echo hello | $RUNJOBS exec -- tr a-z A-Z") == "HELLO\n"


@pytest.mark.parametrize("outer", ["salloc -Q", "sbatch -Q --wait"])
def test_current_uses_every_node_and_leaves_no_agent(project, hosts, outer):
    project.jobs({"a": {"run": "$RUNJOBS_MPIRUN uname -n", "tasks": 4}})
    inner = project.folder / "inner.sh"
    inner.write_text(
        "#!/bin/bash -e\n$RUNJOBS jobs.yaml --allocation current --json report.json\n"
        "while squeue -hs -o %j | grep -q agents; do sleep 0.1; done\n"
    )
    inner.chmod(0o755)
    project.shell(f"{outer} -N2 --exclusive ./inner.sh")
    assert len(set(output(project.report()["a"]).split())) == 2


def test_commands_take_turns_in_an_allocation_that_they_know_by_its_id(project, hosts):
    alone = 'mkdir /tmp/in-use; mktemp "$SHARED/ran.XXXXXX"; sleep 0.5; rmdir /tmp/in-use'
    project.jobs({"a": {"run": alone, "exclusive": True, "matrix": matrix(2)}})
    hosts("salloc", "--no-shell", "-N2", "--exclusive")
    [id] = hosts.queued()
    project.shell(f"seq 3 | xargs -P3 -I@ $RUNJOBS jobs.yaml --allocation job={id} --run-dir @")
    assert (len(list(project.shared.glob("ran.*"))), hosts.queued()) == (6, [id])
    hosts("scancel", id)

    other = hosts("sbatch", "--parsable", "--hold", "--wrap=true", root=True).strip()
    said = project.command("jobs.yaml", "--allocation", f"job={other}", code=2).stderr
    hosts("scancel", other, root=True)
    assert f"job {other} belongs to root" in said


def test_resume_takes_an_allocation_over(project):
    project.jobs({"a": {"run": HOLD, "matrix": matrix(6)}}, defaults=TWO)
    runner = project.start()
    await_runs(project, 4)
    project.signal_runner("KILL")
    runner.wait()
    project.release()
    jobs = project.run("resume")
    assert ran(project) == sorted(jobs)
    assert len({each["scheduler_id"] for job in jobs.values() for each in job["attempts"]}) == 1


@pytest.mark.parametrize("keys", [TWO, {}], ids=["shared", "alone"])
def test_a_folder_that_the_nodes_cannot_see_is_named(hosts, tmp_path, keys):
    def submits():
        return len(hosts("squeue", "-h", "-t", "all").splitlines())

    before, private = submits(), Path(f"{hosts.folder}-{tmp_path.name}")
    try:
        with ProjectOnHosts(hosts, private) as project:
            project.jobs({"a": {"run": "true", "infra_retries": 1, **keys}})
            assert project.run(code=3)["a"]["reason"] == "launch_failed"
    finally:
        shutil.rmtree(private)
    assert f"may not see the run's folder, {private}" in project.said
    assert submits() - before == (3 if keys else 2)
