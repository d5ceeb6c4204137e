"""`artifacts` and RUNJOBS_JOB_DIR, in real runs."""

import dataclasses
import os
import subprocess
from pathlib import Path

import pytest

import executors
from executors.jobscript import RUN_BASH, evidence
from executors.model.jobs import Plan
from executors.report.artifacts import artifacts
from executors.testing.project import Project
from tests import clusters
from tests.scenarios.test_wrapper import Wrapper
from tests.testbed.sshd import Sshd

WRITES = 'mkdir -p out; echo "$RUNJOBS_JOB" >"out/$RUNJOBS_JOB.log"; echo own >"$RUNJOBS_JOB_DIR/own.txt"'
TIME_IS_UP = "kill -VTALRM $PPID"  # as the timer tells the wrapper


def kept(job):
    return {Path(path).name: Path(path).read_text() for path in job["artifacts"]}


def test_each_attempt_keeps_its_own_on_this_machine(tmp_path):
    same_name = 'echo "$RUNJOBS_JOB $RUNJOBS_ATTEMPT" >log; ls -A "$RUNJOBS_JOB_DIR"; exit 1'
    jobs = {
        "unused": {"run": "true"},
        "only-dir": {"run": 'touch "$RUNJOBS_JOB_DIR/x"'},
        "late": {
            "run": f"{WRITES}; {TIME_IS_UP}; sleep 600",
            "time": "10m",
            "artifacts": ["out/late.*", "*.png"],
        },
        "twice": {"run": same_name, "retries": 1, "artifacts": "log"},
    }
    with Project(tmp_path / "project", clusters.local(tmp_path)) as project:
        project.jobs(jobs)
        found = project.run(code=1)
    assert (kept(found["unused"]), kept(found["only-dir"])) == ({}, {"x": ""})
    assert sorted(path.suffix for path in project.journal().parent.glob("jobs/0/0-*")) == [".err", ".out"]
    assert (found["late"]["reason"], kept(found["late"])) == (
        "timeout",
        {"late.log": "late\n", "own.txt": "own\n"},
    )
    assert [kept(each) for each in found["twice"]["attempts"]] == [{"log": "twice 1\n"}, {"log": "twice 2\n"}]
    assert "late: artifacts: Nothing matched *.png." in project.said


def test_over_ssh_in_packs_and_allocations_and_after_the_wrapper_is_killed(slurm, tmp_path, ssh_config):
    own = {"run": WRITES, "matrix": {"n": [1, 2]}}
    large = 'cd "$RUNJOBS_JOB_DIR"; truncate -s 101M large; echo small >small'
    jobs = {
        "packed": own | {"pack": 2, "artifacts": "out/p*=${{ n }}?.log"},
        "shared": own
        | {"allocation": {"nodes": 1}, "run": f"{WRITES}; false", "artifacts": "out/s*=${{ n }}?.log"},
        "killed": {"run": f"{WRITES}; scancel -f -s KILL $SLURM_JOB_ID; sleep 600", "artifacts": "out/k*"},
        "only-dir": {"run": WRITES},
        "large": {"run": large},
        "unused": {"run": "true"},
    }
    with Sshd(tmp_path / "sshd", env=slurm.env) as server:
        cluster = dataclasses.replace(
            slurm.cluster(ssh=server.ssh("asyncssh"), workdir=str(tmp_path / "far")), env={}
        )
        with Project(tmp_path / "project", cluster) as project:
            project.jobs(jobs, defaults={"infra_retries": 0})
            found = project.run(code=1)
    for name in ("packed[n=1]", "packed[n=2]", "shared[n=1]", "shared[n=2]", "killed"):
        assert kept(found[name]) == {f"{name}.log": f"{name}\n", "own.txt": "own\n"}
        assert all(Path(path).is_relative_to(project.folder) for path in found[name]["artifacts"])
    assert [kept(found[name]) for name in ("only-dir", "large")] == [
        {"own.txt": "own\n"},
        {"small": "small\n"},
    ]
    assert "large was not kept: an attempt keeps 100 MB at most" in project.said
    assert "at `false`" in project.said
    assert [
        path.suffix for path in tmp_path.glob("far/*/.runjobs/*/jobs/0/*-unused.*") if path.is_dir()
    ] == []


class Folder:
    """A job's folder, in which the program that copies is run by itself."""

    def __init__(self, top):
        self.cwd = top / "work [1]"
        self.paths = Wrapper(self.cwd, []).paths
        self.files = f"{self.cwd}/jobs/0/0-a.1"
        self.write("jobs/0/0-a.1.out", "jobs/0/1-b.1.env", "../outside/key")

    def write(self, *names):
        for name in names:
            (self.cwd / name).parent.mkdir(parents=True, exist_ok=True)
            (self.cwd / name).write_text(name)

    def keep(self, *globs):
        program = evidence.keeping(Plan(artifacts=globs), self.paths)
        subprocess.run([*RUN_BASH, program, "bash", self.files], check=True)
        return sorted(artifacts(self.files).values()), Path(f"{self.files}.notes").read_text().splitlines()


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path)


def test_globs(folder):
    odd = ["-n", " a $(b) 'c'\\.log", "é.log"]
    folder.write(*odd, ".hidden.log", "d/1.vtk", "d/e/2.vtk", "d/e/3.txt", "all/x/y", "jobs/0/0-a.1.d/p.png")
    globs = ("*.log", "-n", "d/**/*.vtk", "all", "all/x/y", "*.png", "$RUNJOBS_JOB_DIR/p*", "none/*")
    expected = sorted([*odd, "d/1.vtk", "d/e/2.vtk", "all/x/y", "p.png"])
    assert folder.keep(*globs) == (expected, ["Nothing matched none/*."])


def test_no_link_leads_out_and_the_run_s_own_files_stay(folder):
    folder.write("out/real", "jobs/0/0-a.1.d/own")
    links = {"out/in": "real", "out/key": "../../outside/key", "far": "../outside", "near": "out"}
    for name, target in (links | {"jobs/0/0-a.1.d/key": folder.cwd.parent / "outside/key"}).items():
        (folder.cwd / name).symlink_to(target)
    os.mkfifo(folder.cwd / "out/fifo")
    names, notes = folder.keep("out", "far", "far/*", "near/real", "jobs", ".*")
    assert names == ["near/real", "out/in", "out/real", "own"]
    refused = [
        f"{name} was not kept: a link leads out of the job's folders."
        for name in ("out/key", "far", "far/key")
    ]
    assert set(refused) <= set(notes)


def test_a_copy_is_as_private_as_its_file_was(folder):
    modes = {"open": 0o644, "group": 0o640, "own": 0o600, "vault": 0o700, "team": 0o750}
    folder.write("open", "group", "own", "vault/deep/file", "team/file")
    (folder.cwd / "link").symlink_to("vault/deep/file")
    for name, mode in modes.items():
        (folder.cwd / name).chmod(mode)
    before = os.umask(0o022)
    try:
        folder.keep(*modes, "link")
    finally:
        os.umask(before)
    copies = {name: os.stat(path).st_mode & 0o777 for path, name in artifacts(folder.files).items()}
    private = dict.fromkeys(("own", "vault/deep/file", "link"), 0o600)
    assert copies == private | {"open": 0o644, "group": 0o640, "team/file": 0o640}


def test_no_run_s_folder_is_searched(folder):
    folder.write("ci/1/journal.jsonl", "ci/1/jobs/0/0-a.1.artifacts/a.log", "src/jobs/b.log", "ci/c.log")
    assert folder.keep("**/*.log", "ci")[0] == ["ci/1/journal.jsonl", "ci/c.log", "src/jobs/b.log"]


def test_the_limits(folder, monkeypatch):
    monkeypatch.setattr(evidence, "MOST_BYTES", 2**20)
    monkeypatch.setattr(evidence, "MOST_FILES", 3)
    folder.write("a", "b", "c", "d", "e")
    for name in "ab":
        os.truncate(folder.cwd / name, 600_000)
    notes = ["b was not kept: an attempt keeps 1 MB at most.", "Only the first 3 files were kept."]
    assert folder.keep("?") == (["a", "c", "d"], notes)


def test_the_library_lists_them(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = executors.run([executors.Job("a", run="echo 1 >x", artifacts="x")])["a"]
    assert [path.read_text() for path in result.artifacts] == ["1\n"]
