"""ReFrame's configuration. `reframe -C settings.py -c checks.py --run` runs the checks in one allocation.

Add `--system plain` to run them through ReFrame's own Slurm back end, as one batch job each. That keeps
eight in the queue at a time, which is ReFrame's default. `--system tuned` submits all at once.
"""

import os
import sys

sys.path.append(os.path.dirname(__file__))
from runjobs_scheduler import register

register("runjobs", executor="slurm", allocation={"nodes": 4, "time": "30m"})


def system(name, scheduler, hostnames, **more):
    partition = {"name": "main", "scheduler": scheduler, "launcher": "srun", "environs": ["builtin"]}
    return {"name": name, "hostnames": hostnames, "partitions": [partition | more]}


site_configuration = {
    "systems": [
        # ReFrame holds back what exceeds `max_jobs`, and runjobs could then not fill its allocation.
        system("cluster", "runjobs", [".*"], max_jobs=1000),
        system("plain", "slurm", []),
        system("tuned", "slurm", [], max_jobs=1000),
    ],
    # At its default level, ReFrame 4.10 spends a quarter of a second on each check's debug messages.
    "logging": [{"level": "info"}],
}
