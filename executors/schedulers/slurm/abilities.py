"""What Slurm can do, and what it tells a job about itself."""

import os
from collections.abc import Mapping

from executors.model.jobs import Request
from executors.model.submissions import Abilities, OwnView, RawOptions
from executors.schedulers.slurm.messages import NODES_UNKNOWN, STDERR_CAUSES, STEP_LIMIT, STEP_REFUSED
from executors.schedulers.slurm.options import (
    KEYS,
    MEMORY_OPTIONS,
    asked_name,
    named_nodes,
    stream_file,
    take_streams,
)
from executors.schedulers.slurm.sizes import take_size
from executors.schedulers.slurm.steps import PROGRAMS

# Variables that hide jobs from the clients, or make `sbatch` submit what we cannot follow.
QUERY_ENV = ("SQUEUE_*", "SCANCEL_*", "SACCT_*", "SINFO_*")
_MISLEADING = ("SBATCH_WAIT", "SBATCH_ARRAY_INX")
# Variables that describe a job, and that nobody sets by hand.
_OF_A_JOB = ("SLURM_JOB_*", "SLURM_JOBID", "SLURM_ARRAY_*", "SLURM_STEP_ID", "RUNJOBS_SLURM_*")
# Inside a job, Slurm has set many of the variables that `srun` takes for options. These are the user's.
KEEP_ENV = (
    *("SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_JWT", "SLURM_CLUSTERS", "SLURM_MPI_TYPE", "SLURM_HINT"),
    *("SLURM_EXPORT_ENV", "SRUN_EXPORT_ENV", "SLURM_KILL_BAD_EXIT", "SLURM_UNBUFFEREDIO", "SLURM_WAIT"),
    *("SLURM_TIME_FORMAT", "SLURM_EXIT_ERROR", "SLURM_EXIT_IMMEDIATE"),
)


def drop_env(environ: Mapping[str, str]) -> tuple[str, ...]:
    """The variables that the clients must not get. Outside a job, SLURM_* and SRUN_* are the user's own."""
    inherited = ("SLURM_*", "SLURMD_*", "SRUN_*") if "SLURM_JOB_ID" in environ else ()
    return (*_MISLEADING, *_OF_A_JOB, *inherited)


def _restart_variables(request: Request, earlier: int) -> dict[str, int]:
    """A requeued job goes on as our next attempt."""
    return {"SLURM_RESTART_COUNT": earlier} if earlier and "--requeue" in request.options else {}


def _own_size(request: Request) -> dict[str, int]:
    """A bare `srun` goes by these. As under sbatch, a job has only those that it has asked for."""
    nodes = request.nodes or (1 if request.task_count == 1 else None)
    tasks = request.task_count if request.tasks or request.tasks_per_node else None
    gpus = request.gpus if request.variables is None else None
    counts = {"NTASKS": tasks, "NPROCS": tasks, "NNODES": nodes, "JOB_NUM_NODES": nodes}
    counts |= {"NTASKS_PER_NODE": request.tasks_per_node, "GPUS_PER_NODE": gpus}
    return {f"SLURM_{name}": count for name, count in counts.items() if count}


ABILITIES = Abilities(
    understands=frozenset({*KEYS, "exclusive", "options"}),
    id_text="${SLURM_ARRAY_JOB_ID:-$SLURM_JOB_ID}${SLURM_ARRAY_TASK_ID:+_$SLURM_ARRAY_TASK_ID}"
    "${SLURM_CLUSTER_NAME:+;$SLURM_CLUSTER_NAME}",
    nodes_text="${RUNJOBS_SLURM_WORKER:+$SLURMD_NODENAME }$SLURM_JOB_NODELIST",  # a worker has one node
    restarts_text="${SLURM_RESTART_COUNT:-0}",
    array_size=1000,
    element_text="$SLURM_ARRAY_TASK_ID",
    # With SLURM_OVERLAP, a job in a worker can start a step of its own.
    spread="env SLURM_OVERLAP=1 RUNJOBS_SLURM_WORKER=1 RUNJOBS_SLURM_CPUS=${{SLURM_CPUS_PER_TASK-}}"
    " srun --ntasks={lanes} --cpus-per-task=${{SLURM_CPUS_PER_TASK:-1}}"
    " --export=ALL --wait=0 --kill-on-bad-exit=0",
    # Without this, the other ranks of one that has crashed wait for it until the time limit.
    mpirun="srun --kill-on-bad-exit=1 -n",
    # Since 22.05, srun does not take this over from its job.
    per_task=lambda request: f" -c {request.cpus_per_task}" if request.cpus_per_task else "",
    launcher_fault=r"srun: error: .*(Unable to contact slurm controller|Socket timed out on send/recv"
    r"|Task launch for \S+ failed on node \S+ (Communication|Connection|Socket)).*",
    origin_variable="SLURM_SUBMIT_DIR",
    name_variable="SLURM_JOB_NAME",
    kills=True,
    grace_text="$(rj_kill_wait)",
    reports_cancels=True,
    inherits_env=True,
    safe_path=r"[^\\\n]+",
    stderr_causes=STDERR_CAUSES,
    labels_tokens=True,
    allocation_file=f"{os.path.dirname(__file__)}/hooks.sh",
    names_nodes=True,
    raw_options=RawOptions(
        # A warning would come before the pack's time limit, and a requeue would take the whole pack.
        # A pack may get more nodes than a node list names.
        unpackable=r"^(--sig|--req|--nodel|-w)",
        memory=MEMORY_OPTIONS,
        take_size=take_size,
        named_nodes=named_nodes,
        asked_name=asked_name,
        take_streams=take_streams,
        stream_file=stream_file,
    ),
    own_view=OwnView(
        guarded_clients=("scancel", "scontrol", "sbatch"),
        size_variables=_own_size,
        restart_variables=_restart_variables,
        step_programs=PROGRAMS,
        step_refused=STEP_REFUSED,
        narrowed_step_refused=NODES_UNKNOWN,
        step_limit=STEP_LIMIT,
    ),
)
