"""How each tool is given a number of jobs, and how it is found to have run them all."""

import importlib.metadata
import json
import shlex
import shutil
import subprocess
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Protocol

from benchmarks.peers import AT_ONCE
from benchmarks.process import CHECKOUT, Failure, Figures, measure
from benchmarks.rounds import Unavailable

RUNJOBS = (sys.executable, "-m", "executors")
_DISTRIBUTIONS = {"psij": "psij-python", "submitit": "submitit", "hyperqueue": "hyperqueue"}


class Tool(Protocol):
    def prepare(self, folder: Path, count: int, command: str) -> list[str]:
        """Writes its input, and returns the command to be timed. `command` is a script's path."""

    def passed(self, folder: Path, env: Mapping[str, str]) -> int:
        """The jobs that passed, by its own records. This is not timed."""


def run(tool: Tool, folder: Path, count: int, command: str, env: Mapping[str, str] | None = None) -> Figures:
    figures = measure(tool.prepare(folder, count, command), folder, env)
    expect(tool.passed(folder, env or {}), count, "passed")
    return figures


def expect(found: int, count: int, what: str) -> None:
    if found != count:
        raise Failure(f"{found} of {count} jobs {what}")


def jobs_in_state(report: Path, state: str) -> int:
    if not report.exists():
        raise Failure("no report was written")
    return sum(job["state"] == state for job in json.loads(report.read_text())["jobs"])


@dataclass(frozen=True)
class Runjobs:
    keys: Mapping[str, Any] = field(default_factory=dict)  # of each job
    options: tuple[str, ...] = ()
    ssh: Mapping[str, Any] | None = None
    commit: str = ""  # This names an earlier version to run, in place of the checkout.

    @property
    def _command(self) -> tuple[str, ...]:
        return ("env", f"PYTHONPATH={_unpacked(self.commit).name}", *RUNJOBS) if self.commit else RUNJOBS

    def prepare(self, folder: Path, count: int, command: str) -> list[str]:
        job = {"script": command, **self.keys}
        if count > 1:
            job["matrix"] = {"n": list(range(count))}
        (folder / "jobs.yaml").write_text(json.dumps({"jobs": {"job": job}}))
        argv = [*self._command, "jobs.yaml", "--run-dir", "run", *self.options]
        if not self.ssh:
            return argv
        executor = {"type": "slurm", "ssh": self.ssh, "workdir": str(folder / "remote")}
        (folder / "site.yaml").write_text(json.dumps({"executors": {"slurm": executor}}))
        return [*argv, "--site", "./site.yaml"]

    def passed(self, folder: Path, env: Mapping[str, str]) -> int:
        measure([*self._command, "status", "--run-dir", "run", "--json", "status.json"], folder)
        return jobs_in_state(folder / "status.json", "passed")


class Xargs:
    def prepare(self, folder: Path, count: int, command: str) -> list[str]:
        return ["xargs", f"-P{AT_ONCE}", "-n1", "-t", "-a", _numbers(folder, count), command]

    def passed(self, folder: Path, env: Mapping[str, str]) -> int:
        """`-t` prints each command, and the exit code has shown that none failed."""
        return len(_lines(folder / "stderr"))


class SrunLoop(Xargs):
    """One step for each job, and as many at once as the allocation has CPUs."""

    def __init__(self, cpus: int) -> None:
        self._cpus = cpus

    def prepare(self, folder: Path, count: int, command: str) -> list[str]:
        srun = ["srun", "--quiet", "--exact", "--nodes=1", "--ntasks=1", "--mem-per-cpu=100", command]
        return ["xargs", f"-P{self._cpus}", "-n1", "-t", "-a", _numbers(folder, count), *srun]

    def passed(self, folder: Path, env: Mapping[str, str]) -> int:
        return sum(line.startswith("srun --quiet") for line in _lines(folder / "stderr"))


@dataclass(frozen=True)
class InAllocation:
    tool: Tool
    nodes: int

    def prepare(self, folder: Path, count: int, command: str) -> list[str]:
        salloc = ["salloc", "--quiet", f"--nodes={self.nodes}", "--exclusive"]
        return [*salloc, *self.tool.prepare(folder, count, command)]

    def passed(self, folder: Path, env: Mapping[str, str]) -> int:
        return self.tool.passed(folder, env)


class Parallel:
    def prepare(self, folder: Path, count: int, command: str) -> list[str]:
        if "GNU parallel" not in versions():
            raise Unavailable("not installed")
        return ["parallel", f"-j{AT_ONCE}", "--joblog", "joblog", "-a", _numbers(folder, count), command]

    def passed(self, folder: Path, env: Mapping[str, str]) -> int:
        return sum(line.split("\t")[6:8] == ["0", "0"] for line in _lines(folder / "joblog"))


class BareArray:
    def prepare(self, folder: Path, count: int, command: str) -> list[str]:
        script = f"""
            id=$(sbatch --parsable --array=1-{count} {shlex.quote(command)})
            echo "$id" >id
            while left=$(squeue -h -j "$id") && [ -n "$left" ]; do sleep 0.1; done
        """
        return ["sh", "-ec", script]

    def passed(self, folder: Path, env: Mapping[str, str]) -> int:
        # Without the shims, so that this query is not counted.
        squeue = shutil.which("squeue") or "squeue"
        measure([squeue, "-hr", "-t", "COMPLETED", "-j", *_lines(folder / "id")], folder, env)
        return len(_lines(folder / "stdout"))


@dataclass(frozen=True)
class Library:
    """A driver in `benchmarks.peers`."""

    package: str
    place: str
    tuned: bool = False

    def prepare(self, folder: Path, count: int, command: str) -> list[str]:
        if _DISTRIBUTIONS[self.package] not in versions():
            raise Unavailable("not installed; the extra `bench` has it")
        if self.package == "hyperqueue" and not _can_keep_to_loopback():
            raise Unavailable("its server cannot be kept to loopback without a network namespace")
        words = [f"{self.package}_{self.place}", str(count), command, *["tuned"] * self.tuned]
        return [sys.executable, "-m", "benchmarks.peers", *words]

    def passed(self, folder: Path, env: Mapping[str, str]) -> int:
        return int(_lines(folder / "stdout")[-1])


@cache
def versions() -> dict[str, str]:
    """Those of the tools that are installed."""
    found = {}
    for name, program, prefix in ("Slurm", "slurmd", "slurm"), ("GNU parallel", "parallel", "GNU parallel"):
        if path := shutil.which(program) or shutil.which(program, path="/usr/sbin"):
            text = subprocess.run([path, "-V"], capture_output=True, text=True).stdout
            if text.startswith(prefix):
                found[name] = text.splitlines()[0].split()[-1]
    for name in "runjobs", *_DISTRIBUTIONS.values():
        for distribution in importlib.metadata.distributions(name=name):
            found.setdefault(name, distribution.version)
    return found


@cache
def _unpacked(commit: str) -> TemporaryDirectory[str]:
    """Gives a folder with the package as it was at this commit. The folder is removed when we exit."""
    if not shutil.which("git"):
        raise Unavailable("git is not installed")
    archive = subprocess.run(["git", "archive", commit, "executors"], cwd=CHECKOUT, capture_output=True)
    if archive.returncode:
        raise Unavailable(f"this clone lacks the commit {commit}")
    folder = TemporaryDirectory(prefix="benchmark-")
    subprocess.run(["tar", "-x", "-C", folder.name], input=archive.stdout, check=True)
    return folder


@cache
def _can_keep_to_loopback() -> bool:
    probe = "from benchmarks.peers import keep_to_loopback; keep_to_loopback()"
    return not subprocess.run([sys.executable, "-c", probe], cwd=CHECKOUT, capture_output=True).returncode


def _numbers(folder: Path, count: int) -> str:
    (folder / "numbers").write_text("".join(f"{n}\n" for n in range(count)))
    return "numbers"


def _lines(path: Path) -> list[str]:
    return path.read_text().splitlines()
