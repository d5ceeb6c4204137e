"""The cases on shared allocations. Each one's docstring is its method."""

import json
import re
import shutil
import subprocess
import time
from contextlib import suppress
from functools import partial
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

from benchmarks import tools
from benchmarks.cases import all_pass
from benchmarks.cluster import QUERIES, SUBMITS, real_slurm
from benchmarks.process import WALL, Figures, measure, started, wait_for
from benchmarks.rounds import RATIO, Row, Rows, Settings, Unavailable, compare, race
from benchmarks.tools import BareArray, InAllocation, Library, Runjobs, SrunLoop, Tool, expect

_ALLOCATION = {"executor": "slurm", "allocation": {"nodes": 4}}
_CPUS, _BUILD_CPUS, _BUILD_SECONDS = 32, 8, 2


def mixed(settings: Settings) -> Rows:
    """A build of 2 s on 8 CPUs, then 120 jobs of 1 to 16 tasks and 2 to 4 s, in one allocation of 4 nodes.

    Sizes and times are drawn evenly, from a fixed seed. Each job is `$RUNJOBS_MPIRUN sleep`, so it is a real
    step. The ratio is of the command's whole time to the ideal: all task-seconds over the 32 CPUs.
    """
    random = Random(1)
    rows = [
        {"n": number, "ranks": random.randint(1, 16), "seconds": round(random.uniform(2, 4), 2)}
        for number in range(settings.size(120, 3))
    ]
    jobs = {
        "build": {"run": f"sleep {_BUILD_SECONDS}", "cpus_per_task": _BUILD_CPUS},
        "test": {
            "run": "$RUNJOBS_MPIRUN sleep $seconds",
            "needs": "build",
            "matrix": rows,
            "tasks": "${{ ranks }}",
        },
    }
    ideal = (_BUILD_CPUS * _BUILD_SECONDS + sum(row["ranks"] * row["seconds"] for row in rows)) / _CPUS

    def once(folder: Path) -> Figures:
        cluster.clear()
        (folder / "jobs.yaml").write_text(json.dumps({"defaults": _ALLOCATION, "jobs": jobs}))
        figures = measure([*tools.RUNJOBS, "jobs.yaml", "--run-dir", "run"], folder, cluster.env)
        expect(Runjobs().passed(folder, {}), len(rows) + 1, "passed")
        return figures | {"Ideal (s)": ideal, RATIO: figures[WALL] / ideal} | cluster.calls()

    with real_slurm() as cluster:
        found = race({"runjobs": once}, settings)
    found["runjobs"].at_most(RATIO, 1.1)
    found["runjobs"].at_most(SUBMITS, 1)
    return found


def allocation(settings: Settings) -> Rows:
    """600 one-task jobs in one allocation of 4 nodes. The job and the floor are those of `slurm`."""
    entries: dict[str, Tool] = {"bare array": BareArray(), "runjobs": Runjobs(_ALLOCATION)}
    with real_slurm() as cluster:
        once = partial(all_pass, cluster, settings.size(600, 4))
        rows = race({name: partial(once, tool) for name, tool in entries.items()}, settings)
    compare(rows, WALL)
    rows["runjobs"].at_most(RATIO, 0.25)
    rows["runjobs"].at_most(SUBMITS, 1)
    return rows


def short_jobs(settings: Settings) -> Rows:
    """600 one-task jobs under `salloc -N4 --exclusive`, beside HyperQueue and a loop of `srun --exact`.

    runjobs has `--allocation current`. HyperQueue has a worker of 8 cores for each node, all started from
    Python on the first. The ratio is to HyperQueue, and every time includes that of `salloc`.
    """
    entries: dict[str, Tool] = {
        "HyperQueue": Library("hyperqueue", "slurm"),
        "runjobs": Runjobs({"executor": "slurm"}, ("--allocation", "current")),
        "srun loop": SrunLoop(_CPUS),
    }
    if not settings.peers:
        del entries["HyperQueue"]
    with real_slurm() as cluster:
        once = partial(all_pass, cluster, settings.size(600, 4))
        rows = race({name: partial(once, InAllocation(tool, 4)) for name, tool in entries.items()}, settings)
    if settings.peers:
        compare(rows, WALL)
        rows["runjobs"].at_most(RATIO, 1.2)
    rows["runjobs"].at_most(SUBMITS, 0)
    return rows


def idle_nodes(settings: Settings) -> Rows:
    """One job sleeps on the first of an allocation's 4 nodes, and strace watches each node's agent.

    It counts the calls that name a file in the run's folder, in 20 s that begin 10 s after the job's start.
    The runner's are divided by the nodes. Queries are those of the whole run in the same 20 s.
    """
    if not shutil.which("strace"):
        raise Unavailable("strace is not installed")
    seconds, opens, calls = settings.size(20, 2), "Opens a second", "Calls a second"
    with real_slurm() as cluster, TemporaryDirectory(prefix="benchmark-") as name:
        folder = Path(name)
        job = {"run": "touch begun; sleep 600", **_ALLOCATION}
        (folder / "jobs.yaml").write_text(json.dumps({"jobs": {"job": job}}))
        with started([*tools.RUNJOBS, "jobs.yaml", "--run-dir", "run"], folder, cluster.env) as runner:
            wait_for("the job to start", (folder / "begun").exists)
            time.sleep(settings.size(10, 1))
            watched = {"runner, for each node": [runner.pid], **_processes_by_node(folder)}
            cluster.calls()
            strace = ["timeout", str(seconds), "strace", "-qqf", "-e", "trace=%file", "-p"]
            traces = {
                name: subprocess.Popen([*strace, ",".join(map(str, pids)), "-o", folder / name])
                for name, pids in watched.items()
            }
            if {trace.wait() for trace in traces.values()} != {124}:
                raise Unavailable("strace may not attach to processes here")
            queries = cluster.calls()[QUERIES]
        rows = {}
        for name in watched:
            lines = [line for line in (folder / name).read_text().splitlines() if f"{folder}/run" in line]
            per = seconds * (4 if name.startswith("runner") else 1)
            figures = {opens: sum(" open" in line for line in lines) / per, calls: len(lines) / per}
            rows[name] = Row([figures | ({QUERIES: queries} if name.startswith("runner") else {})])
            rows[name].at_most(opens, 5)
    return rows


def _processes_by_node(folder: Path) -> dict[str, list[int]]:
    """The shells of the run in this folder: its batch script, its agents and their workers."""
    found: dict[str, list[int]] = {}
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            words = (process / "cmdline").read_bytes().split(b"\0")
            environ = (process / "environ").read_bytes()
            node = re.search(rb"\0SLURMD_NODENAME=(\w+)", environ)
            if node and words[0].endswith(b"bash") and b"\0HOME=%b\0" % bytes(folder) in b"\0" + environ:
                found.setdefault(node[1].decode(), []).append(int(process.name))
    return dict(sorted(found.items()))
