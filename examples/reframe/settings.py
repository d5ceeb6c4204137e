"""ReFrame's configuration. `reframe -C settings.py -c checks.py --run` runs the checks in one allocation.

Add `--system plain` to run them through ReFrame's own Slurm back end, as one batch job each.
"""

import os
import sys

sys.path.append(os.path.dirname(__file__))
from runjobs_scheduler import register

register("runjobs", executor="slurm", allocation={"nodes": 4, "time": "30m"})


def system(name, scheduler, **more):
    partition = {"name": "main", "scheduler": scheduler, "launcher": "srun", "environs": ["builtin"]}
    # ReFrame holds back what exceeds `max_jobs`, and runjobs could then not fill its allocation.
    return {"name": name, "partitions": [partition | {"max_jobs": 1000}], **more}


site_configuration = {
    "systems": [system("cluster", "runjobs", hostnames=[".*"]), system("plain", "slurm", hostnames=[])],
    # At its default level, ReFrame 4.10 spends a quarter of a second on each check's debug messages.
    "logging": [{"level": "info"}],
}
