"""A value that `env` takes from the environment reaches the job, and nothing that is stored or shown."""

import dataclasses
import os
import subprocess

import pytest

import executors
from executors.testing.project import HOLD, Project, output
from tests import clusters
from tests.testbed.sshd import Sshd

SECRET = "hunter2-5e1f"
VALUE = f"{SECRET} '$x\n\"y"
ENV = {"AUTH": "Bearer ${{ env.KEY }}!"}
SHOWS = 'printf %s "$AUTH" | tr a-z A-Z; ! env | grep -q ^rj_env_ || exit 1'
SHOWN = f"Bearer {VALUE}!".upper()


def holders(folder):
    return [path for path in folder.rglob("*") if path.is_file() and SECRET.encode() in path.read_bytes()]


@pytest.fixture
def here(tmp_path):
    with Project(tmp_path / "project", clusters.local(tmp_path)) as project:
        project.env["KEY"] = VALUE
        yield project


def test_from_every_level_and_in_no_file_or_output(here):
    here.site({"with-env": {"env": ENV}})
    generated = "jobs: {own: {env: {AUTH: '${{ vars.auth }}'}, script: show}, handed: {script: show}}"
    (here.folder / "show").write_text(SHOWS)
    (here.folder / "more.yaml").write_text(generated)
    jobs = {
        "own": {"run": SHOWS, "env": ENV | {"KEY": "another"}},
        "site": {"run": SHOWS, "executor": "with-env"},
        "var": {"run": SHOWS, "env": {"AUTH": "${{ vars.auth }}"}},
        "cell": {"run": SHOWS, "matrix": {"end": ["!"]}, "env": {"AUTH": "Bearer ${{ env.KEY }}${{ end }}"}},
        "login": {"run": SHOWS, "env": ENV, "shell": "bash -lex"},
        "more": {"run": f"{SHOWS}; cp more.yaml made.yaml", "env": ENV, "generates": "made.yaml"},
    }
    jobs["login"]["run"] = "printenv AUTH | head -c -1 | tr a-z A-Z"
    here.jobs(jobs, vars={"auth": ENV["AUTH"]})
    found = here.run("jobs.yaml", "--html", "r.html", "--junit", "r.xml")
    assert [output(job) for job in found.values()] == [SHOWN] * 8
    repro = here.command("repro", "own").stdout
    assert SECRET not in here.said + repro + here.command("jobs.yaml", "--dry-run").stdout
    assert holders(here.folder) == []
    again = subprocess.run(
        ["bash", "-c", repro], env=here.env, cwd=here.folder, capture_output=True, text=True
    )
    assert again.stdout == SHOWN


def test_resume_and_rerun_read_it_again(here):
    here.jobs({"first": {"run": HOLD}, "second": {"run": SHOWS, "env": ENV, "needs": "first"}})
    runner = here.start()
    here.await_runs(1)
    runner.kill()
    runner.wait()
    here.release()
    for command, value in (("resume", "one"), ("rerun", "two")):
        del here.env["KEY"]
        assert "KEY is not set" in here.command(command, code=2).stderr
        here.env["KEY"] = value
        assert output(here.run(command)["second"]) == f"Bearer {value}!".upper()


def test_over_ssh_alone_in_a_pack_and_in_an_allocation(slurm, tmp_path, ssh_config):
    jobs = {
        "alone": {"run": SHOWS},
        "packed": {"run": SHOWS, "pack": 2, "matrix": {"n": [1, 2]}},
        "shared": {"run": SHOWS, "allocation": {"nodes": 1}},
        "rejected": {"run": SHOWS, "queue": "no-such-queue", "allow_failure": True},
    }
    with Sshd(tmp_path / "sshd", env=slurm.env) as server:
        far = slurm.cluster(ssh=server.ssh("asyncssh"), workdir=str(tmp_path / "far"))
        with Project(tmp_path / "project", dataclasses.replace(far, env={"KEY": VALUE})) as project:
            project.jobs(jobs, defaults={"env": ENV})
            found = project.run()
    assert found.pop("rejected")["reason"] == "rejected"
    assert [output(job) for job in found.values()] == [SHOWN] * 4
    assert holders(tmp_path) == []


async def test_in_the_library_a_job_never_starts_without_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("KEY", VALUE)
    async with executors.Runner() as runner:
        with_it = await (await runner.submit(executors.Job("a", run=SHOWS, env=ENV)))
        handle = await runner.submit(executors.Job("b", run="touch ran", env=ENV, infra_retries=0))
        monkeypatch.delenv("KEY")
        without = await handle
    assert with_it.stdout.read_text() == SHOWN
    assert (without.state, os.path.exists("ran")) == ("dead", False)
    assert "KEY was not set" in without.stderr.read_text()
    assert holders(tmp_path) == []
