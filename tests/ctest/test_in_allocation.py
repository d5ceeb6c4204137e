"""Tests that say less than they need get in an allocation what they would get under plain ctest."""

import json

import pytest

from executors.core.verdicts import growth
from executors.model.jobs import Request
from executors.testing.project import output, reasons
from tests.ctest.suites import needs_ctest, sh, write  # noqa: F401
from tests.testbed.cluster import Slurm

ALLOCATION = ("--allocation", "nodes=2,gpus=2,time=10m")


def hidden(*words, **properties):
    """No text of this test shows its launcher."""
    return sh(f'"$LAUNCHER" {" ".join(words)}', ENVIRONMENT="LAUNCHER=srun", **properties)


@pytest.fixture(scope="module")
def slurm():
    with Slurm("--gpus", "2", "--nodes", "2") as cluster:
        yield cluster


class TestOnSlurm:
    @pytest.fixture
    def cluster(self, slurm):
        return slurm.cluster()

    def test_they_get_what_their_launchers_ask_for_and_see_the_gpus(self, project):
        tests = {
            "ranks": hidden("-n 3 printenv SLURM_PROCID"),
            "nodes": hidden("-N 2 printenv SLURMD_NODENAME"),
            "twice": hidden('-n 2 true; "$LAUNCHER" -c 3 -n 1 true'),
            "expected to fail": hidden("-n 2 true", WILL_FAIL="ON"),
            "takes gpus": hidden("-n 2 --gpus-per-task=1 printenv CUDA_VISIBLE_DEVICES"),
            "names gpus": sh("srun -n 2 --gpus-per-task=1 printenv CUDA_VISIBLE_DEVICES"),
            "sees gpus": sh("printenv CUDA_VISIBLE_DEVICES"),
            "too wide": hidden("-N 3 true", WILL_FAIL="ON"),
        }
        write(project.folder / "build", tests)
        jobs = project.run("ctest", "build", *ALLOCATION, "--junit", "junit.xml", code=1)
        printed = {name: sorted(output(job).split()) for name, job in jobs.items() if not job["reason"]}
        assert printed.pop("nodes") == sorted(jobs["nodes"]["attempts"][-1]["nodes"])
        assert printed == {
            "ranks": ["0", "1", "2"],
            "twice": [],
            "takes gpus": ["0", "1"],
            "names gpus": ["0", "1"],
            "sees gpus": ["0,1"],
        }
        assert reasons(jobs["expected to fail"]) == ["rejected", "expectation"]
        assert reasons(jobs["names gpus"]) == [None]
        assert "it needs 3 nodes" in jobs["too wide"]["detail"]
        assert not any(job["flaky"] for job in jobs.values())
        assert "<flaky" not in (project.folder / "junit.xml").read_text()
        again = project.command("ctest", "build", *ALLOCATION, "--failed", "--only", "ranks")
        assert "nothing to run" in again.stderr

    def test_a_resource_file_describes_each_node(self, project):
        mine = '"$SHARED/$SLURMD_NODENAME-$CTEST_RESOURCE_GROUP_0_GPUS-$CUDA_VISIBLE_DEVICES"'
        text = f'mkdir {mine} || exit; until [ $(ls "$SHARED" | grep -c id:) = 4 ]; do sleep 0.1; done'
        write(project.folder / "build", {name: sh(text, RESOURCE_GROUPS="gpus:1") for name in "abcd"})
        machine = {"version": {"major": 1, "minor": 0}, "local": [{"gpus": [{"id": "0"}, {"id": "1"}]}]}
        (project.folder / "build/r.json").write_text(json.dumps(machine))
        project.command("ctest", "build", *ALLOCATION, "--", "--resource-spec-file", "r.json")
        assert [path.name.endswith("-0,1") for path in project.shared.glob("*id:*")] == [True] * 4


def test_a_suite_that_declares_gpus_hides_them_from_its_other_tests(project):
    project.env["CUDA_VISIBLE_DEVICES"] = "0,1"
    shows = sh('echo "[$CUDA_VISIBLE_DEVICES]"')
    for more, seen in (({}, "[0,1]\n"), ({"b": sh("true", RESOURCE_GROUPS="gpus:1")}, "[]\n")):
        write(project.folder / "build", {"a": shows, **more})
        assert output(project.run("ctest", "build", "--allocation", "gpus=2")["a"]) == seen


@pytest.mark.parametrize(
    ("had", "stop", "wanted"),
    [
        (Request(tasks=8), "1:0:16:0:0", Request(tasks=1, cpus_per_task=16)),
        (Request(tasks=8), "2:2:1:0:0", Request(tasks=8, nodes=2)),
        (
            Request(tasks=8),
            "2:0:1:2:1",
            Request(tasks=2, cpus_per_task=4, gpus=1, gpus_per_task=1, variables=()),
        ),
        (Request(tasks=8, gpus=1), "4:0:1:0:0", None),
    ],
)
def test_a_test_never_shrinks(had, stop, wanted):
    assert growth.grown(had, growth.asked_for(f"outgrown:{stop}")) == wanted
