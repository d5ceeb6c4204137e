"""Suites in many files, and checks on every node, as a site would run them."""

import getpass
import json
import shutil
from pathlib import Path
from xml.etree import ElementTree

import anyio
import pytest

from executors import Job, RunjobsError, Runner
from executors.testing.project import HOLD, Project, eventually, output
from tests import clusters
from tests.standins.cobalt import Cobalt
from tests.standins.flux import Flux
from tests.standins.pbs import Pbs
from tests.testbed import missing
from tests.testbed.sshd import Sshd

TRIAD = {"triad": {"match": r"Triad: +(\S+)", "unit": "MB/s", "spread": "10%"}}
SLOW_ON_N2 = 'echo "on $SLURMD_NODENAME"; [ "$SLURMD_NODENAME" = n2 ] && echo Triad: 50 || echo Triad: 100'
STREAM = {"each_node": True, "run": SLOW_ON_N2, "metrics": TRIAD, "description": "Memory", "tags": ["node"]}


def ends(jobs):
    return {name: job["reason"] or job["state"] for name, job in jobs.items()}


def write(project, name, content):
    (path := project.folder / name).parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content))


def test_list_shows_what_run_would_choose(project):
    write(project, "checks/a.yaml", {"jobs": {"b": {"run": "false", "needs": "build", "tags": ["x"]}}})
    build = {"run": "true", "description": "Builds\nit", "tasks": 2, "time": "90s"}
    project.jobs({"build": build, "other": {"run": "true"}}, include="checks/*.yaml")
    assert project.command("list", "jobs.yaml", "--tag", "x").stdout.splitlines() == [
        "JOB         SIZE            EXECUTOR  TAGS  DESCRIPTION",
        "build       2 tasks, 1m30s  it        -     Builds it",
        "checks/a/b  1 task          it        x     -",
        "2 jobs.",
    ]
    assert not (project.folder / ".runjobs").exists()
    ran = project.run(code=1)
    listed = json.loads(project.command("list", "jobs.yaml", "--failed", "--json", "-").stdout)["jobs"]
    assert [(each["name"], each["tags"], each["description"]) for each in listed] == [
        (name, ran[name]["tags"], ran[name]["description"]) for name in ("build", "checks/a/b")
    ]
    assert (ran["build"]["description"], ran["checks/a/b"]["tags"]) == ("Builds\nit", ["x"])


def test_a_figure_comes_from_a_file_that_the_attempt_wrote(project):
    def reading(file, run, **more):
        return {"run": run, "metrics": {"x": {"match": r"x (\S+)", "file": file, **more}}}

    for name in "old", "quiet", "added", "best", "anew":
        write(project, f"{name}.txt", "x 1\n")
    both = reading("b.txt", "echo x 1 >b.txt; echo x 2 >>b.txt; echo x 7", take="sum")
    both["metrics"]["y"] = {"match": r"x (\S+)"}
    project.jobs(
        {
            "both": both,
            "cells": reading("c.txt", "echo x $n >c.txt", spread="10%") | {"matrix": {"n": [9, 10, 20]}},
            "stale": reading("old.txt", "echo x 1"),
            "quiet": reading("quiet.txt", "echo no figure >>quiet.txt"),
            "added": reading("added.txt", "echo x 0 >>added.txt"),
            "best": reading("best.txt", "echo x 0 >>best.txt", take="max"),
            "anew": reading("anew.txt", "printf 'x 2\\nx 3\\n' >anew.txt", take="sum"),
            "missing": reading("no.txt", "echo x 1"),
            "many": reading("*.log", "echo x 1 | tee 1.log 2.log"),
        }
    )
    jobs = project.run(code=1)
    assert jobs["both"]["metrics"] == {"x": 3, "y": 7}
    assert (jobs["added"]["metrics"], jobs["anew"]["metrics"]) == ({"x": 0}, {"x": 5})
    old = "x: its figure comes from text that {}.txt had before this attempt"
    old += "; have the job remove that file first"
    assert {name: job["detail"] for name, job in jobs.items() if job["reason"] == "metric"} == {
        "cells[n=20]": "x is 20, 100.0% above the median of 10, and `spread` allows 10%",
        "stale": "x: old.txt is from before this attempt, which did not write it",
        "quiet": old.format("quiet"),
        "best": old.format("best"),
        "missing": "x: no.txt is missing: the job wrote no such file",
        "many": "x: *.log matches 2 files, and has to match one",
    }
    accepted = project.command("accept", "cells", code=1)
    assert "cells[n=20] is not accepted" in accepted.stderr and "n=20" not in accepted.stdout
    alone = project.command("jobs.yaml", "--exclude", "cells[n=9]", "--exclude", "cells[n=10]", code=2)
    assert "leaves `spread` no cell to compare cells[n=20] with" in alone.stderr


def test_the_handle_of_a_check_gives_the_verdict_of_its_cells(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    async def main():
        async with Runner() as runner:
            with pytest.raises(RunjobsError, match="submit_all"):
                await runner.submit(Job("hosts", run="true", each_node="n[1-2]", executor="slurm"))
            return await (await runner.submit(Job("check", run="exit 4", each_node=True)))

    result = anyio.run(main)
    assert (result.state, result.reason) == ("failed", "exit_code")
    assert result.detail.startswith("check[node=")


@pytest.mark.stand_in
@pytest.mark.parametrize("kind", [Cobalt, Pbs, Flux])
def test_each_node_on_the_other_schedulers(kind, tmp_path, tmp_path_factory):
    with (
        kind(
            tmp_path_factory.mktemp("scheduler"), **({"nodefile": True} if kind is Cobalt else {})
        ) as scheduler,
        Project(tmp_path / "project", clusters.stand_in(scheduler)) as project,
    ):
        project.jobs({"c": {"each_node": True, "time": "10m", "run": "echo $node"}})
        jobs = project.run()
        project.await_empty_queue()
    attempts = {name: job["attempts"][0] for name, job in jobs.items()}
    assert len(jobs) > 1 and len({each["scheduler_id"] for each in attempts.values()}) < len(jobs)
    assert all(name == f"c[node={each['nodes'][0]}]" for name, each in attempts.items())


class TestOnSlurm:
    @pytest.fixture
    def cluster(self, slurm):
        return slurm.cluster()

    @pytest.fixture
    def drained(self, slurm):
        slurm("scontrol", "update", "nodename=n4", "state=drain", "reason=bad DIMM")
        yield
        slurm("scontrol", "update", "nodename=n4", "state=resume")
        eventually(
            lambda: slurm("sinfo", "-h", "-n", "n4", "-o", "%t").strip() == "idle", "n4 responds again"
        )

    @pytest.mark.parametrize("flags", [[], ["--allocation", "nodes=3"]])
    def test_the_slow_node_fails_and_the_drained_one_is_skipped(self, project, drained, flags):
        project.jobs({"stream": STREAM})
        jobs = project.run("jobs.yaml", *flags, "--junit", "junit.xml", code=1)
        expected = {"n1": "passed", "n2": "metric", "n3": "passed", "n4": "unsupported"}
        assert ends(jobs) == {f"stream[node={node}]": end for node, end in expected.items()}
        assert all(output(jobs[f"stream[node=n{n}]"]).startswith(f"on n{n}\n") for n in (1, 2, 3))
        assert len({each["scheduler_id"] for job in jobs.values() for each in job["attempts"]}) == 1
        assert "stream, on 4 nodes: failed on n2 (triad=50); skipped n4 (drained (bad DIMM))." in project.said
        assert project.command("why", "stream").stdout.count("Job stream[node=") == 4
        assert "4 jobs: 2 passed, 1 failed, 1 skipped" in project.said
        assert len(ElementTree.parse(project.folder / "junit.xml").findall(".//testcase")) == 4

    def test_a_killed_check_is_resumed_and_then_only_its_failure_is_run_again(self, project):
        run = f'{HOLD}; [ $ME != n3 ] || [ -e "$SHARED/mended" ]'
        project.jobs({"c": {"each_node": True, "run": run, "env": {"ME": "${{ node }}"}}})
        project.kill_runner(4)
        project.release()
        assert ends(project.run("resume", code=1))["c[node=n3]"] == "exit_code"
        (project.shared / "mended").touch()
        assert ends(project.run("jobs.yaml", "--failed")) == {"c[node=n3]": "passed"}
        assert sorted(project.ran()) == [f"c[node=n{n}]" for n in (1, 2, 3, 3, 4)]

    def test_a_reservation_and_a_node_list_narrow_the_nodes(self, project, slurm):
        keys = (
            "starttime=now",
            "duration=10",
            "nodes=n[2-4]",
            "flags=ignore_jobs",
            f"users={getpass.getuser()}",
        )
        slurm("scontrol", "create", "reservation", "reservationname=checkout", *keys)
        try:
            project.jobs(
                {"c": {"each_node": True, "run": "true", "options": "--reservation=checkout -w n[1-3]"}}
            )
            assert ends(project.run()) == {"c[node=n2]": "passed", "c[node=n3]": "passed"}
        finally:
            project.await_empty_queue()
            slurm("scontrol", "delete", "reservationname=checkout")

    def test_included_checks_over_ssh(self, project, slurm, tmp_path, ssh_config):
        metrics = {"x": {"match": r"(\d+)", "file": "$RUNJOBS_JOB_DIR/x"}}
        run = 'basename "$PWD"; echo $n >"$RUNJOBS_JOB_DIR/x"'
        check = {"each_node": "n[2-3]", "matrix": {"n": [5]}, "run": run, "metrics": metrics}
        write(project, "checks/net/a.yaml", {"jobs": {"b": check}})
        write(project, "jobs.yaml", "include: checks/*/*.yaml")
        with Sshd(tmp_path / "sshd", env=slurm.env) as server:
            project.site(ssh=server.ssh())
            jobs = project.run()
        assert {name: (output(job), job["metrics"]) for name, job in jobs.items()} == {
            f"checks/net/a/b[n=5,node={node}]": ("net\n", {"x": 5}) for node in ("n2", "n3")
        }

    def test_the_example_of_a_sites_suite(self, project):
        if not shutil.which("cc"):
            missing("a C compiler")
        shutil.copytree(Path(__file__).parents[2] / "examples/site", project.folder, dirs_exist_ok=True)
        del project.env["RUNJOBS_SITE"]
        # The testbed's nodes share one machine's cores, so their figures may differ by any factor.
        jobs = project.run("suite.yaml", "--var", "spread=100000%")
        assert set(ends(jobs).values()) == {"passed"} and len(jobs) == 14
        assert all(jobs[f"checks/node/memory/bandwidth[node=n{n}]"]["metrics"]["triad"] for n in range(1, 5))
