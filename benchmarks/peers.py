"""Drives the peers that are Python libraries: `python -m benchmarks.peers DRIVER COUNT COMMAND [tuned]`.

Each driver runs COMMAND COUNT times, and prints how many of them the peer says have passed. This
module's start-up counts as the peer's time, so it imports next to nothing.
"""

import os
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

AT_ONCE = 2


def psij_local(count: int, command: str, tuned: bool) -> int:
    """PSI/J starts whatever it is given, so a semaphore holds it to two at once."""
    import threading

    import psij

    slots = threading.Semaphore(AT_ONCE)
    executor = psij.JobExecutor.get_instance("local")
    executor.set_job_status_callback(lambda job, status: slots.release() if status.final else None)
    jobs = [psij.Job(psij.JobSpec(executable=command)) for _ in range(count)]
    for job in jobs:
        slots.acquire()
        executor.submit(job)
    return sum(job.wait().state == psij.JobState.COMPLETED for job in jobs)


def psij_slurm(count: int, command: str, tuned: bool) -> int:
    import psij
    from psij.executors.batch.slurm import SlurmExecutorConfig

    config = SlurmExecutorConfig(queue_polling_interval=1, initial_queue_polling_delay=1) if tuned else None
    executor = psij.JobExecutor.get_instance("slurm", config=config)
    jobs = [psij.Job(psij.JobSpec(executable=command)) for _ in range(count)]
    for job in jobs:
        executor.submit(job)
    return sum(job.wait().state == psij.JobState.COMPLETED for job in jobs)


def submitit_local(count: int, command: str, tuned: bool) -> int:
    """submitit starts whatever it is given, so this loop holds it to two at once."""
    import submitit

    executor = submitit.LocalExecutor("logs")
    jobs: list[Any] = []
    running: list[Any] = []
    for _ in range(count):
        while len(running := [job for job in running if not job.done()]) == AT_ONCE:
            time.sleep(0.01)
        jobs.append(executor.submit(submitit.helpers.CommandFunction([command])))
        running.append(jobs[-1])
    return _submitit_passed(jobs, 0.01)


def submitit_slurm(count: int, command: str, tuned: bool) -> int:
    import submitit

    executor = submitit.SlurmExecutor("logs")
    functions = [submitit.helpers.CommandFunction([command])] * count
    if not tuned:
        return sum(job.exception() is None for job in [executor.submit(each) for each in functions])
    executor.update_parameters(use_srun=False)
    return _submitit_passed(executor.submit_array(functions), 0.05)


def _submitit_passed(jobs: Sequence[Any], interval: float) -> int:
    for job in jobs:
        while not job.done():
            time.sleep(interval)
    return sum(job.exception() is None for job in jobs)


def hyperqueue_slurm(count: int, command: str, tuned: bool) -> int:
    """Its package has no `hq` program to start on other nodes, so the worker for each node starts here."""
    workers = [int(os.environ["SLURM_JOB_CPUS_PER_NODE"].partition("(")[0])] * int(os.environ["SLURM_NNODES"])
    return hyperqueue_local(count, command, tuned, workers)


def hyperqueue_local(count: int, command: str, tuned: bool, workers: Sequence[int] = (AT_ONCE,)) -> int:
    keep_to_loopback()
    from hyperqueue import Job
    from hyperqueue.cluster import LocalCluster, WorkerConfig

    job = Job()
    for _ in range(count):
        job.program([command], **({"stdout": None, "stderr": None} if tuned else {}))
    counts = {"completed": 0}

    def note(progress: dict[int, dict[str, int]]) -> None:
        counts.update(*progress.values())
        if tuned:
            raise InterruptedError  # ends the wait, which would otherwise sleep for a second

    with LocalCluster(os.getcwd()) as cluster:
        for cores in workers:
            cluster.start_worker(WorkerConfig(cores=cores))
        client = cluster.client()
        submitted = client.submit(job)
        while not counts["completed"]:
            try:
                # The public `wait_for_jobs` gives the counts only to its progress bar.
                client.connection.wait_for_jobs([submitted.id], note)
            except InterruptedError:
                time.sleep(0 if counts["completed"] else 0.05)
    return counts["finished"]


def keep_to_loopback() -> None:
    """Moves this process to a network of its own, since HyperQueue's server listens on every address."""
    import ctypes
    import fcntl
    import socket
    import struct

    new_host_name, new_user, new_network = 0x04000000, 0x10000000, 0x40000000
    set_interface_flags, up = 0x8914, 1
    user, group = os.getuid(), os.getgid()
    if ctypes.CDLL(None, use_errno=True).unshare(new_host_name | new_user | new_network):
        raise OSError(ctypes.get_errno(), "cannot make a network namespace")
    Path("/proc/self/setgroups").write_text("deny")
    Path("/proc/self/uid_map").write_text(f"{user} {user} 1")
    Path("/proc/self/gid_map").write_text(f"{group} {group} 1")
    socket.sethostname("localhost")  # the worker finds the server by this name
    with socket.socket() as handle:
        fcntl.ioctl(handle, set_interface_flags, struct.pack("16sH22x", b"lo", up))


if __name__ == "__main__":
    driver, count, command, *options = sys.argv[1:]
    print(globals()[driver](int(count), command, "tuned" in options))
