"""Plain `sbatch` is the oracle: under runjobs, a script must print, leave and return the same."""

import re
import shlex
import subprocess
from pathlib import Path
from typing import NamedTuple

import pytest

from executors.testing.project import Project, eventually

MODES = {"alone": {"alone": True}, "array": {}, "packed": {"pack": {"jobs": 100, "at_once": 4}}}
ENV = {
    "BASH_FUNC_module%%": '() { echo "module $*"; }',
    "ODD_VALUE": "a 'b' \"c\" $d\nsecond line",
    "OLDPWD": "/usr",
    "SHLVL": "3",
    "SLURM_UNBUFFEREDIO": "1",
    "SRUN_MY_SETTING": "kept",
}


class Script(NamedTuple):
    text: str
    args: list[str]

    @property
    def copies(self):
        """A script with a request of its own needs a twin to share an array or a pack with."""
        return range(2 if "#SBATCH" in self.text else 1)


class Result(NamedTuple):
    code: int
    stdout: str
    stderr: str
    files: dict[str, str]


def read_scripts():
    _, *parts = re.split(r"(?m)^=== (.*)\n", Path(__file__).with_name("batch_scripts.txt").read_text())
    for heading, text in zip(parts[::2], parts[1::2], strict=True):
        name, *args = shlex.split(heading)
        yield name, Script(text if text.startswith("#!") else f"#!/bin/bash\n{text}", args)


SCRIPTS = dict(read_scripts())


def result(code, folder, stdout, stderr):
    def text(path):
        seen = Path(path).read_bytes().decode(errors="replace").replace(str(folder), "FOLDER")
        seen = re.sub(r".*error: \*\*\* JOB .*\n", "", seen)  # runjobs keeps Slurm's own lines apart
        # A job that shares its id is led to our stand-ins for the clients, by name and by full path.
        seen = re.sub(r"(?m)^PATH=[^:]*/wrappers/[^:]*\.bin:", "PATH=", seen)
        seen = re.sub(r"(?m)^(BASH_ENV=\S*/runjobs-full-paths|SCANCEL_STATE=runjobs: .*)\n", "", seen)
        seen = re.sub(r"(?m)^declare -f (\S*/(sbatch|scancel|scontrol|srun)|rj_call_stand_in)\n", "", seen)
        return re.sub(r"/\S*/(slurm_script|scripts/\w\w/\w+)", "SCRIPT", seen)

    return Result(code, text(stdout), text(stderr), {path.name: text(path) for path in folder.iterdir()})


def shells_code(status):
    """Slurm 24.11 prints `code:signal`, and 22.05 the number that `wait` gives."""
    code, signal = map(int, status.split(":")) if ":" in status else divmod(int(status), 256)
    return code or (signal and 128 + signal)


class Comparison:
    def __init__(self, project, slurm):
        self.project, self.slurm = project, slurm
        project.env |= ENV
        for name, script in SCRIPTS.items():
            (project.folder / f"{name}.sh").write_text(script.text)

    def folder(self, mode, name, copy=0):
        path = self.project.folder / f"{mode}-{name}-{copy}" / "work"
        path.mkdir(parents=True, exist_ok=True)
        return path

    def start_runjobs(self):
        jobs = {
            f"{mode} {name} {copy}": {
                "script": f"{name}.sh",
                "args": script.args,
                "cwd": str(self.folder(mode, name, copy)),
                "infra_retries": 0,
                **keys,
            }
            for mode, keys in MODES.items()
            for name, script in SCRIPTS.items()
            for copy in (script.copies if mode != "alone" else [0])
        }
        self.project.jobs(jobs)
        return self.project.start()

    def sbatch(self, name):
        argv = [
            "sbatch",
            "--parsable",
            "-o",
            "../out",
            "-e",
            "../err",
            f"../../{name}.sh",
            *SCRIPTS[name].args,
        ]
        env = self.project.env | {"SHARED": str(self.project.shared)}
        return subprocess.check_output(argv, cwd=self.folder("plain", name), env=env, text=True).strip()

    def run(self):
        runner = self.start_runjobs()
        ids = {name: self.sbatch(name) for name in SCRIPTS}
        self.jobs = self.project.finish(runner, 1)
        eventually(lambda: not self.slurm.queued(), "the queue is empty")
        listing = self.slurm(
            "squeue", "-h", "-t", "all", "-j", ",".join(ids.values()), "-O", "JobID,exit_code"
        )
        statuses = dict(map(str.split, listing.splitlines()))
        self.codes = {name: shells_code(statuses[id]) for name, id in ids.items()}

    def under_sbatch(self, name):
        folder = self.folder("plain", name)
        return result(self.codes[name], folder, folder.parent / "out", folder.parent / "err")

    def under_runjobs(self, mode, name):
        job = self.jobs[f"{mode} {name} 0"]
        return result(job["returncode"], self.folder(mode, name), job["stdout"], job["stderr"])

    def shared_with_others(self, mode, name):
        def id_of(job):
            return re.match(r"\d+", job["attempts"][-1]["scheduler_id"])[0]

        return [*map(id_of, self.jobs.values())].count(id_of(self.jobs[f"{mode} {name} 0"])) > 1


@pytest.mark.timeout(600)
def test_scripts_behave_as_under_sbatch(slurm, tmp_path):
    """One test, so that the scripts run side by side, and once however the tests are shared out."""
    assert len(SCRIPTS) >= 60
    with Project(tmp_path / "project", slurm.cluster()) as project:
        comparison = Comparison(project, slurm)
        comparison.run()
    differences = []
    for name in SCRIPTS:
        expected = comparison.under_sbatch(name)
        for mode in MODES:
            if (found := comparison.under_runjobs(mode, name)) != expected:
                differences.append(f"{name}, {mode}:\n  sbatch:  {expected}\n  runjobs: {found}")
            job = comparison.jobs[f"{mode} {name} 0"]
            # Three of the failing scripts may happen to run on one node in a row, which is then blamed.
            state = "failed" if "fails one job after another" in (job["detail"] or "") else job["state"]
            if state != ("failed" if expected.code else "passed"):
                differences.append(f"{name}, {mode}: {state}, with exit code {expected.code}")
            if comparison.shared_with_others(mode, name) != (mode != "alone"):
                differences.append(f"{name}, {mode}: it was not submitted in this way")
    assert not differences, "\n".join(differences)
