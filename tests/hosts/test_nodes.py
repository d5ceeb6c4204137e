"""Nodes that idle, are set down, or crash."""

import re
import shlex
import shutil

from executors.testing.project import eventually, reasons
from tests.hosts.jobs import FIRST_TIME_HOLDS, HOLD, await_runs
from tests.testbed import missing


def agents(hosts, node):
    return [line for line in hosts.processes(node) if "batch.sh" in line]


def test_an_idle_node_opens_few_files_and_starts_no_program(project, hosts):
    """A loaded machine makes the agent slower, so it cannot fail this."""
    if not shutil.which("strace"):
        missing("strace")
    project.jobs({"a": {"run": HOLD}}, defaults={"allocation": {"nodes": 2}})
    runner = project.start()
    await_runs(project, 1)
    assert project.await_attempt("a", "running")["nodes"] == ["n1"]
    watch = 'timeout 10 strace -qq -f -e trace=%file -p "$(pgrep -f "batch[.]sh agent")" 2>&1 || :'
    calls = hosts("sh", "-c", watch, on="n2", root=True)
    assert 0 < calls.count(str(hosts.shared)) <= 50
    assert not re.search("execve", calls)
    project.release()
    project.finish(runner)


def test_the_agent_of_a_node_that_is_set_down_leaves_with_its_job(project, hosts):
    job = {"run": FIRST_TIME_HOLDS, "cpus_per_task": 2, "matrix": {"n": [1, 2]}}
    project.jobs({"a": job}, defaults={"allocation": {"nodes": 2}})
    runner = project.start()
    await_runs(project, 2)
    hosts("scontrol", "update", "nodename=n2", "state=down", "reason=test", root=True)
    eventually(lambda: not agents(hosts, "n2"), "its agent has left")
    project.release()
    assert [reasons(job) for job in project.finish(runner).values()] == [[None], ["node_fail", None]]
    hosts("sh", "-c", "scontrol update nodename=n2 state=resume || :", root=True)  # It may be back already.
    eventually(lambda: hosts("sinfo", "-h", "-p", "debug", "-o", "%t") == "idle\n", "it is back")


def test_a_crash_costs_only_that_node_s_jobs_an_attempt(project, hosts):
    wide = f"srun bash -c {shlex.quote(FIRST_TIME_HOLDS)} || true"
    project.jobs(
        {"wide": {"run": wide, "nodes": 2, "cpus_per_task": 2}, "other": {"run": HOLD}},
        defaults={"allocation": {"nodes": 3}},
    )
    runner = project.start()
    await_runs(project, 3)
    doomed = project.await_attempt("wide", "running")["nodes"][1]
    hosts.testbed("crash", doomed)
    project.release()
    jobs = project.finish(runner)
    assert [reasons(job) for job in jobs.values()] == [["node_fail", None], [None]]
    assert doomed not in jobs["wide"]["attempts"][1]["nodes"]
