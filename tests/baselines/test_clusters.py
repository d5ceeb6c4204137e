"""`stage` and `compare` on a real Slurm, here and over SSH."""

import dataclasses
import re
import shutil
from pathlib import Path

import pytest

from executors.testing.project import Project
from tests.testbed import missing
from tests.testbed.sshd import Sshd

ROOT = Path(__file__).parents[2]
pytestmark = pytest.mark.any_slurm


def test_the_example_passes_catches_a_changed_digit_and_takes_it(slurm, tmp_path):
    if not shutil.which("cc"):
        missing("a C compiler")
    with Project(tmp_path / "project", slurm.cluster()) as project:
        shutil.copytree(ROOT / "examples/model", project.folder, dirs_exist_ok=True)
        del project.env["RUNJOBS_SITE"]
        words = ("jobs.yaml", "--executor", "slurm")
        project.run(*words)
        (project.folder / "settings.txt").write_text("diffusivity 0.126\ntime 1.0\n")
        words += ("--allocation", "nodes=1,time=5m")
        jobs = project.run(*words, code=1)
        assert [job["reason"] for job in jobs.values()] == [None, "differs", "differs"]
        assert "baseline: t = 0.20  energy = 5.091536026451595e+01" in project.said
        assert project.command("accept").stdout.count("\n  replaced energy.txt\n") == 2
        project.run(*words)


def test_the_manual_quotes_the_example():
    [block] = re.findall(r"(?ms)^```yaml\n(.*?)^```", (ROOT / "docs/baselines.md").read_text())
    assert block in (ROOT / "examples/model/jobs.yaml").read_text()


def test_over_ssh_with_baselines_here_and_there(slurm, tmp_path, ssh_config):
    far = tmp_path / "far"
    uses = {"needs": "build", "run": "mkdir out; cp needs/build/made out/.x", "compare": "out/.x"}
    jobs = {
        "build": {"stage": "input", "run": "cp input made"},
        "packed": uses | {"matrix": {"n": [1, 2]}, "pack": 2},
        "fetched": {"run": "echo back >result", "download": "result"},
        "unsent": {"stage": "site.yaml", "run": "true"},
    }
    with Sshd(tmp_path / "sshd", env=slurm.env) as server:
        cluster = dataclasses.replace(slurm.cluster(ssh=server.ssh(), workdir=str(far)), env={})
        with Project(tmp_path / "project", cluster) as project:
            project.jobs(jobs, defaults={"stage": []}, upload="input")
            (project.folder / "input").write_text("1\n")
            found = project.run(code=1)
            assert (project.folder / "result").read_text() == "back\n"
            assert Path(found["packed[n=1]"]["staged_folder"].partition(":")[2], "out/.x").exists()
            assert not list(project.folder.rglob(".x"))
            assert "name it in `upload`" in project.said
            first_run = str(project.journal().parent)
            here, there = project.folder / "baselines", server.home / "known"
            for top, flags in (there, ["--baselines", "remote:known"]), (here, []):
                project.command("accept", "--run-dir", first_run, *flags)
                assert (top / "test/packed[n=2]/out/.x").read_text() == "1\n"
                (top / "test/packed[n=2]/out/.x").write_text(f"{top.name}\n")
                found = project.run("jobs.yaml", "--only", "packed", *flags, code=1)
                assert [job["reason"] for job in found.values()] == [None, None, "differs"]
                [difference] = found["packed[n=2]"]["differences"]
                assert difference["lines"] == [f"baseline: {top.name}", "this run: 1"]
            project.command("clean", "--keep", "0")
            assert not list(far.rglob("*.stage"))
            assert all((top / "test/packed[n=1]/out/.x").exists() for top in (here, there))
