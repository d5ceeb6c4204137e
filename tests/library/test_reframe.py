"""The example's back end for ReFrame, beside ReFrame's own back end for Slurm."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from executors.testing.project import eventually

EXAMPLE = Path(__file__).parents[2] / "examples/reframe"
MORE = """

@rfm.simple_test
class Odd(rfm.RunOnlyRegressionTest):
    script = parameter(["echo right", "echo wrong", "echo right; exit 3", "exit 0"])
    valid_systems = valid_prog_environs = ["*"]
    sourcesdir = None
    executable = "sh -c"

    @run_after("init")
    def set_script(self):
        self.executable_opts = [repr(self.script)]

    @sanity_function
    def is_right(self):
        return sn.all([sn.assert_found("right", self.stdout), sn.assert_eq(self.job.exitcode, 0)])
"""
ONE = """
import reframe as rfm
import reframe.utility.sanity as sn

@rfm.simple_test
class One(rfm.RunOnlyRegressionTest):
    valid_systems = valid_prog_environs = ["*"]
    sourcesdir = None
    executable = "true"
    prerun_cmds = [{!r}]
    sanity_patterns = sn.assert_true(1)
"""
FLEXIBLE = """
@rfm.simple_test
class Wide(One):
    num_tasks, num_tasks_per_node = 0, 1

    @run_after("init")
    def wait_until_the_nodes_are_allocated(self):
        self.depends_on("One")

    @run_before("sanity")
    def has_run_everywhere(self):
        assert (len(self.job.nodelist), self.job.state) == (4, "COMPLETED")
"""

pytestmark = pytest.mark.any_slurm


def start(cluster, *flags):
    argv = [
        Path(sys.executable).with_name("reframe"),
        "-C",
        "settings.py",
        "-c",
        "checks.py",
        "--run",
        *flags,
    ]
    env = {"PATH": "/usr/bin:/bin", **cluster.env, "HOME": str(Path.cwd()), "CHECKS": "4"}
    return subprocess.Popen([*argv, "--report-file", "report.json"], env=env | {"RUNJOBS_SITE": "none"})


def verdicts(cluster, *flags):
    start(cluster, *flags).wait()
    [run] = json.loads(Path("report.json").read_text())["runs"]
    return {each["display_name"]: (each["result"], each["fail_phase"]) for each in run["testcases"]}


def jobs():
    status = [sys.executable, "-m", "executors", "status", "--json", "-"]
    return json.loads(subprocess.run(status, stdout=subprocess.PIPE).stdout)["jobs"]


@pytest.fixture(autouse=True)
def example(folder):
    shutil.copytree(EXAMPLE, ".", dirs_exist_ok=True)


def test_checks_get_the_verdicts_of_reframes_own_back_end_with_one_submit(slurm_with_accounting):
    with open("checks.py", "a") as checks:
        checks.write(MORE)
    ours = verdicts(slurm_with_accounting)
    assert ours == verdicts(slurm_with_accounting, "--system", "plain")
    assert sorted(result for result, _ in ours.values()) == ["fail"] * 3 + ["pass"] * 5
    assert len({attempt["scheduler_id"] for job in jobs() for attempt in job["attempts"]}) == 1


def test_a_fault_of_the_site_is_retried(slurm_with_accounting):
    Path("checks.py").write_text(ONE.format('[ "$RUNJOBS_ATTEMPT" = 2 ] || exit 75'))
    assert verdicts(slurm_with_accounting) == {"One": ("pass", None)}
    assert [len(job["attempts"]) for job in jobs()] == [2]


def test_a_flexible_check_gets_the_allocation(slurm_with_accounting):
    Path("checks.py").write_text(ONE.format("true") + FLEXIBLE)
    assert verdicts(slurm_with_accounting) == {"One": ("pass", None), "Wide": ("pass", None)}


def test_ending_reframe_leaves_no_job(slurm_with_accounting):
    Path("checks.py").write_text(ONE.format(f"touch {Path.cwd()}/started; sleep 600"))
    reframe = start(slurm_with_accounting)
    eventually(Path("started").exists, "the check runs")
    reframe.terminate()
    assert reframe.wait() != 0
    assert [job["state"] for job in jobs()] == ["cancelled"]
    eventually(lambda: not slurm_with_accounting.cluster().queued(), "the queue is empty")
