"""Finds the variables with which a process outside a Slurm job is in it, as it would be under salloc."""

import re

from executors.model.submissions import Phase, Refused
from executors.schedulers.base import no_answer
from executors.schedulers.slurm.messages import STEP_LIMIT
from executors.schedulers.slurm.parsing import PHASES
from executors.schedulers.slurm.queries import Cluster
from executors.schedulers.text import split_rows

# squeue's columns, by the variable that each gives. A job's name may hold the separator, so it is last.
_COLUMNS = {
    "SLURM_JOB_ID": "JobID",
    "state": "State",
    "user": "UserName",
    "SLURM_JOB_NODELIST": "NodeList",
    "SLURM_JOB_NUM_NODES": "NumNodes",
    "SLURM_JOB_PARTITION": "Partition",
    "SLURM_JOB_ACCOUNT": "Account",
    "SLURM_JOB_QOS": "QOS",
    "SLURM_CLUSTER_NAME": "Cluster",
    "SLURM_JOB_NAME": "Name",
}
_OLD_NAMES = {"JOBID": "JOB_ID", "NODELIST": "JOB_NODELIST", "NNODES": "JOB_NUM_NODES"}
# Some releases add a suffix, as if the job were heterogeneous.
_CPUS = re.compile(r"^(?: *0: )?SLURM_JOB_CPUS_PER_NODE(?:_\w+_GROUP_0)?=([0-9(x),]+)$", re.M)


async def variables(cluster: Cluster, id: str) -> dict[str, str] | Refused:
    if not (job := await _job(cluster, id, "--me")):
        if job := await _job(cluster, id):
            return Refused(f"job {id} belongs to {job['user']}, and only your own can be used")
        return Refused(f"Slurm shows you no job {id}: the id is wrong, or the job has ended")
    phase = PHASES.get(state := job.pop("state"))
    if phase in (Phase.ENDED, Phase.ENDING):
        return Refused(f"job {id} has ended ({state})")
    if phase is not Phase.RUNNING and state != "CONFIGURING":
        return Refused(f"job {id} is not running ({state})")
    del job["user"]
    # squeue does not tell the CPUs on each node, and a site may withhold scontrol.
    step = (f"--jobid={job['SLURM_JOB_ID']}", "--nodes=1", "--ntasks=1", "--overlap", "--mem=0", "--mpi=none")
    reply = await cluster.call("srun", *step, "--job-name=runjobs", "--chdir=/", "/usr/bin/env")
    if not (cpus := _CPUS.search(reply.stdout)):
        if re.search(STEP_LIMIT, reply.stderr):
            return Refused(f"job {id} has had all the steps that the site allows (MaxStepCount)")
        raise no_answer("srun", reply)
    found = {name: value for name, value in job.items() if value not in ("", "(null)", "N/A")}
    found |= {f"SLURM_{old}": found[f"SLURM_{new}"] for old, new in _OLD_NAMES.items()}
    return found | {"SLURM_JOB_CPUS_PER_NODE": cpus[1]}


async def _job(cluster: Cluster, id: str, *filters: str) -> dict[str, str] | None:
    if not re.fullmatch(r"[0-9]{1,10}([_+][0-9]{1,9})?", id):
        return None
    columns = ":|,".join(_COLUMNS.values()) + ":"
    reply = await cluster.call("squeue", "-h", "-a", *filters, "-t", "all", "-j", id, "-O", columns)
    if reply.code and "Invalid job id" not in reply.stderr:
        raise no_answer("squeue", reply)
    # The id of an array, or of a heterogeneous job, is also that of one of its parts.
    rows = sorted(split_rows(reply.stdout, len(_COLUMNS)), key=lambda row: row[0] != id)
    return dict(zip(_COLUMNS, rows[0], strict=True)) if rows else None
