"""The cases. Each one's docstring is its method, and is printed above its table."""

import dataclasses
import importlib.util
import operator
import os
import shutil
import signal
import sys
import time
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from shlex import quote

from benchmarks import tools
from benchmarks.cluster import QUERIES, SUBMITS, Cluster, real_slurm
from benchmarks.peers import AT_ONCE
from benchmarks.process import CPU, MEMORY, WALL, Figures, Process, measure, started, wait_for
from benchmarks.rounds import RATIO, Rows, Settings, Unavailable, compare, race, tenfold
from benchmarks.tools import BareArray, Library, Parallel, Runjobs, Tool, Xargs, expect, jobs_in_state

# Two lines, of which one starts a real program. It is what every contender runs.
JOB = f"step=1\n{shutil.which('true')} $step"
_HERE = Runjobs(options=("--max-jobs", str(AT_ONCE)))
_FIRST_RELEASE = "3f2b397"
_ON_SLURM = Runjobs({"executor": "slurm"})
_SLURM_PEERS = {
    "PSI/J": Library("psij", "slurm"),
    "PSI/J, tuned": Library("psij", "slurm", tuned=True),
    "submitit": Library("submitit", "slurm"),
    "submitit, tuned": Library("submitit", "slurm", tuned=True),
}


def local(settings: Settings) -> Rows:
    """1,000 jobs on this machine, two at once. The ratio is to `xargs -P2`.

    Here and below, a job is a bash script of two lines: it sets a variable, and starts the program `true`.
    Every contender is given that same file. runjobs writes its logs and journal, and GNU parallel a job log.
    HyperQueue's time includes starting its server and one worker; tuned, it keeps no output and is
    asked every 0.05 s instead of every second. The drivers of PSI/J and submitit hold them to two at once.
    Before each timed run, the contender runs three jobs that leave a mark, which warms the caches and shows
    that its count of jobs can be trusted. The first release of runjobs is taken from git.
    """
    peers: dict[str, Tool] = {
        "GNU parallel": Parallel(),
        "HyperQueue": Library("hyperqueue", "local"),
        "HyperQueue, tuned": Library("hyperqueue", "local", tuned=True),
        "PSI/J": Library("psij", "local"),
        "submitit": Library("submitit", "local"),
    }

    def once(tool: Tool, folder: Path) -> Figures:
        rehearsal = folder / "rehearsal"
        rehearsal.mkdir()
        (marks := rehearsal / "marks").touch()
        tools.run(tool, rehearsal, 3, _script(rehearsal, f"echo >>{quote(str(marks))}"))
        expect(marks.stat().st_size, 3, "left their mark")
        return tools.run(tool, folder, settings.size(1000, 6), _script(folder, JOB))

    earlier = f"runjobs at {_FIRST_RELEASE}"
    ours = {"runjobs": _HERE, earlier: dataclasses.replace(_HERE, commit=_FIRST_RELEASE)}
    rows = _race({"xargs -P2": Xargs(), **ours, **peers}, once, settings)
    compare(rows, WALL)
    rows["runjobs"].at_most(RATIO, 2.6)
    rows["runjobs"].against(rows[earlier], operator.le, f"no slower than {_FIRST_RELEASE}")
    for name in (name for name in peers if name in rows and "tuned" not in name):
        rows["runjobs"].against(rows[name], operator.lt, f"ahead of {name}")
    return rows


def slurm(settings: Settings) -> Rows:
    """200 jobs on Slurm. The ratio is to one bare job array, waited for with `squeue` every 0.1 s.

    Packed is `pack: {jobs: 50, at_once: 8}`. Tuned, PSI/J polls every second instead of every 30, and
    submitit sends one array, leaves out `srun`, and looks for results every 0.05 s.
    """
    packed = Runjobs({"executor": "slurm", "pack": {"jobs": 50, "at_once": 8}})
    entries: dict[str, Tool] = {"bare array": BareArray(), "runjobs": _ON_SLURM, "runjobs, packed": packed}
    with real_slurm() as cluster:
        rows = _race(entries | _SLURM_PEERS, partial(all_pass, cluster, settings.size(200, 4)), settings)
    compare(rows, WALL)
    for column, limit in (RATIO, 1.3), (SUBMITS, 2), (QUERIES, 6):
        rows["runjobs"].at_most(column, limit)
    rows["runjobs, packed"].at_most(RATIO, 0.5)
    return rows


def latency(settings: Settings) -> Rows:
    """One Slurm job sleeps for 20 s and writes the time. The delay is from then until the tool has exited.

    The calls are those of the whole run. The floor and the tuning are as in `slurm`. The delay of a tool
    that polls at a fixed interval depends on where in that interval the 20 s end.
    """
    delay = "Delay (s)"

    def once(tool: Tool, folder: Path) -> Figures:
        job = _script(folder, f"sleep {settings.size(20, 1)}; date +%s.%N >{quote(str(folder))}/end")
        cluster.clear()
        with started(tool.prepare(folder, 1, job), folder, cluster.env) as process:
            figures = process.wait()
            returned = time.time()
        expect(tool.passed(folder, cluster.env), 1, "passed")
        return {delay: returned - float((folder / "end").read_text())} | figures | cluster.calls()

    with real_slurm() as cluster:
        rows = _race({"bare array": BareArray(), "runjobs": _ON_SLURM, **_SLURM_PEERS}, once, settings)
    compare(rows, delay)
    rows["runjobs"].at_most(delay, 1)
    rows["runjobs"].at_most(QUERIES, 4)
    return rows


def scale(settings: Settings) -> Rows:
    """20,000 local jobs, two at once. The ratio is to 2,000 of them."""

    def once(count: int, folder: Path) -> Figures:
        return _run_jobs(_HERE, folder, count=count)

    rows = tenfold(once, settings.size(2000, 5), "jobs", WALL, settings)
    _, many = rows.values()
    many.at_most(MEMORY, 200)
    return rows


def simulated(settings: Settings) -> Rows:
    """A million jobs on the simulated scheduler. The ratio is of CPU time per job, to that of 100,000 jobs.

    The simulation reports its own CPU time, and the peak includes its memory.
    Status is the wall time of `runjobs status` on its journal.
    """
    if not importlib.util.find_spec("tests.simulation"):
        raise Unavailable("tests.simulation is missing")
    per_job, status = "CPU per job (ms)", "Status (s)"

    def once(count: int, folder: Path) -> Figures:
        run_dir = ["--run-dir", str(folder / "run")]
        figures = measure([sys.executable, "-m", "tests.simulation", "--scale", str(count), *run_dir], folder)
        figures[CPU] = float((folder / "stdout").read_text().splitlines()[-1])
        figures[status] = measure([*tools.RUNJOBS, "status", *run_dir], folder)[WALL]
        expect(_HERE.passed(folder, {}), count, "passed")
        return {per_job: 1000 * figures[CPU] / count} | figures

    few = settings.size(100_000, 100)
    rows = race({f"{count:,} jobs": partial(once, count) for count in (few, few * 10)}, settings)
    compare(rows, per_job)
    fewer, many = rows.values()
    fewer.at_most(status, 5)
    many.at_most(RATIO, 1.2)
    many.at_most(MEMORY, 1024)
    return rows


def idle(settings: Settings) -> Rows:
    """runjobs waits on 1,000 jobs in a Slurm partition that starts none.

    The share of a core is its own and its children's, over 60 s that begin 5 s after the last job is in the
    queue. The calls are those of the same 60 s.
    """
    count, share = settings.size(1000, 10), "Core (%)"
    tool = Runjobs({"executor": "slurm", "queue": "closed"})

    def once(folder: Path) -> Figures:
        cluster.clear()
        with started(tool.prepare(folder, count, _script(folder, JOB)), folder, cluster.env) as process:
            _wait_until_queued(cluster, count, process)
            time.sleep(settings.size(5, 1))
            cluster.calls()
            began, before = time.monotonic(), process.cpu_so_far()
            time.sleep(settings.size(60, 2))
            process.check_running()
            cpu, wall, calls = process.cpu_so_far() - before, time.monotonic() - began, cluster.calls()
            expect(cluster.count("-t", "PENDING"), count, "were still queued")
            os.kill(process.pid, signal.SIGTERM)
            memory = process.wait(128 + signal.SIGTERM)[MEMORY]
        return {share: 100 * cpu / wall, WALL: wall, CPU: cpu, MEMORY: memory} | calls

    with real_slurm() as cluster:
        rows = race({"runjobs": once}, settings)
    rows["runjobs"].at_most(share, 1)
    return rows


def startup(settings: Settings) -> Rows:
    """A run of one local job. The ratio is to `python -c 'import anyio, asyncio, yaml'`.

    These are short, so there are ten times as many rounds.
    """
    rows = race(
        {
            "imports": partial(measure, [sys.executable, "-c", "import anyio, asyncio, yaml"]),
            "runjobs": partial(_run_jobs, Runjobs(), count=1),
        },
        dataclasses.replace(settings, rounds=settings.rounds * settings.size(10, 1)),
    )
    compare(rows, WALL)
    rows["runjobs"].at_most(RATIO, 2)
    return rows


def ssh(settings: Settings) -> Rows:
    """200 jobs on Slurm over SSH, through a proxy that adds 100 ms to each round trip.

    The ratio and the extra time are against the same run without SSH. The login and bringing the logs back
    are included. CPU and memory are those of the near side.
    """
    extra = "Extra (s)"
    with real_slurm() as cluster:
        remote = _over_ssh(cluster, delay=0.1)
        once = partial(all_pass, cluster, settings.size(200, 4))
        rows = _race({"direct": _ON_SLURM, **remote}, once, settings)
    compare(rows, WALL)
    compare(rows, WALL, extra, operator.sub)
    for name in remote:
        rows[name].at_most(extra, 3)
    return rows


def sigterm(settings: Settings) -> Rows:
    """runjobs gets SIGTERM with 200 long jobs in Slurm's queue, 3 s after the first of them has started.

    The stop lasts until it has exited, with a JSON report that has every job cancelled, and `squeue` lists
    nothing. Exit is the part until it has exited. The calls are those after the signal; CPU and memory are
    those of the whole run.
    """
    count, stop = settings.size(200, 6), "Stop (s)"

    def once(tool: Tool, folder: Path) -> Figures:
        job = _script(folder, f": >{quote(str(folder))}/started; exec sleep 600")
        argv = [*tool.prepare(folder, count, job), "--json", "report.json"]
        cluster.clear()
        with started(argv, folder, cluster.env) as process:
            _wait_until_queued(cluster, count, process)
            wait_for("a job to start", (folder / "started").exists)
            time.sleep(settings.size(3, 0))
            process.check_running()
            cluster.calls()
            signalled = time.monotonic()
            os.kill(process.pid, signal.SIGTERM)
            figures = process.wait(128 + signal.SIGTERM)
            exited = time.monotonic()
            wait_for("an empty queue", lambda: not cluster.count())
            times = {stop: time.monotonic() - signalled, "Exit (s)": exited - signalled}
        expect(jobs_in_state(folder / "report.json", "cancelled"), count, "were reported as cancelled")
        return times | {CPU: figures[CPU], MEMORY: figures[MEMORY]} | cluster.calls()

    with real_slurm() as cluster:
        rows = _race({"direct": _ON_SLURM, **_over_ssh(cluster)}, once, settings)
    for row in rows.values():
        if row.samples:
            row.targets.append((f"{stop} ≤ 7.5 in every round", all(s[stop] <= 7.5 for s in row.samples)))
    return rows


CASES = {
    case.__name__: case for case in (local, slurm, latency, scale, simulated, idle, startup, ssh, sigterm)
}


def _race(entries: Mapping[str, Tool], once: Callable[[Tool, Path], Figures], settings: Settings) -> Rows:
    chosen = {
        name: tool
        for name, tool in entries.items()
        if settings.peers or not isinstance(tool, Library | Parallel)
    }
    return race({name: partial(once, tool) for name, tool in chosen.items()}, settings)


def _run_jobs(tool: Tool, folder: Path, count: int) -> Figures:
    return tools.run(tool, folder, count, _script(folder, JOB))


def all_pass(cluster: Cluster, count: int, tool: Tool, folder: Path) -> Figures:
    cluster.clear()
    return tools.run(tool, folder, count, _script(folder, JOB), cluster.env) | cluster.calls()


def _wait_until_queued(cluster: Cluster, count: int, process: Process) -> None:
    def queued() -> bool:
        process.check_running()
        return cluster.count() == count

    wait_for("the jobs to be queued", queued)


def _over_ssh(cluster: Cluster, delay: float = 0) -> dict[str, Tool]:
    return {client: dataclasses.replace(_ON_SLURM, ssh=ssh) for client, ssh in cluster.logins(delay).items()}


def _script(folder: Path, text: str) -> str:
    """A job as one word, which every tool takes without quoting."""
    path = folder / "job.sh"
    path.write_text(f"#!{shutil.which('bash')}\n{text}\n")
    path.chmod(0o755)
    return str(path)
