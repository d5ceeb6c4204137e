"""What tells a job and its launchers which nodes are its own; own_nodes.sh does the rest. Pure."""

import math
import re
from shlex import quote

from executors.jobscript.paths import RunPaths
from executors.model.attempts import AttemptSpec, Share
from executors.model.jobs import Request
from executors.model.needs import Need

_PLACEHOLDER = re.compile(r"\$\{\{\s*(tasks|nodes)\s*\}\}")


def step(task: AttemptSpec, paths: RunPaths, beside_others: bool) -> str:
    """`beside_others`: it is one of a pack's parallel jobs that run at the same time."""
    request, shares = task.plan.request, task.shares
    tasks, cpus = request.task_count, request.cpus_per_task or 0
    if beside_others:
        return f"rj_pack_share {tasks} {_nodes_in_pack(request)} {cpus}"
    if not (shares and task.plan.allocation):
        gpus = shares and shares[0].gpus
        return f"rj_all_nodes {tasks}" + (f"; rj_own_gpus {quote(','.join(gpus))}" if gpus else "")
    if not paths.abilities.queued:  # this machine counts a job as one task
        shares = (shares[0]._replace(tasks=tasks),)
    sees_gpus, words = task.plan.sees_gpus and not shares[0].gpus, " ".join(map(_word, shares))
    if sees_gpus and not paths.abilities.queued:
        words = quote(f"{shares[0].node}:{tasks}")  # With no list of GPUs, their variables stay as they are.
    first = "rj_sees_gpus=1; " * (sees_gpus and paths.abilities.queued)
    if paths.abilities.own_view.step_programs or paths.abilities.own_view.per_share:
        if task.plan.grows:
            first += f"export SLURM_RUNJOBS_GROWS={'gpus' if sees_gpus else 'cpus'}; "
        first += f"rj_own_cpus='{' '.join(map(_cpus, shares))}'{' rj_exclusive=1' * request.exclusive}; "
    return f"{first}rj_own_nodes {cpus} {shares[0].memory} {words}"


def _cpus(share: Share) -> str:
    bits = f"{share.cpu_mask or (1 << share.cpus) - 1:b}"[::-1]
    runs = (f"{run.start()}-{run.end() - 1}" for run in re.finditer("1+", bits))
    return f"{bits.count('1')}:{','.join(runs)}"


def _nodes_in_pack(request: Request) -> int:
    """How many nodes such a job has to itself in a pack; 0 if it may share them."""
    need = Need.of(request)
    return request.nodes or (need.nodes or 1) * bool(need.gpus or need.memory or need.exclusive)


def evenly(pack: Request) -> Request:
    """Left to itself, a scheduler may put most tasks on a pack's first node, and too few on another job's."""
    if not pack.nodes:
        return pack
    each = pack.tasks_per_node or math.ceil(pack.task_count / pack.nodes)
    return pack._replace(tasks=each * pack.nodes, tasks_per_node=each)


def _word(share: Share) -> str:
    return quote(f"{share.node}:{share.tasks}:{','.join(share.gpus)}")


def mpirun(task: AttemptSpec, paths: RunPaths, packed: bool, beside_others: bool) -> str:
    """The value of RUNJOBS_MPIRUN."""
    request, abilities = task.plan.request, paths.abilities
    shares = task.shares if task.plan.allocation else ()
    tasks = request.task_count
    nodes = len(shares) or request.node_count
    if paths.spec.mpirun is not None:
        command = _PLACEHOLDER.sub(
            lambda found: str(tasks if found[1] == "tasks" else nodes), paths.spec.mpirun
        )
    elif tasks == 1 and not abilities.queued:
        return ""  # one task needs no launcher, and this machine may have none
    elif (shares or beside_others) and abilities.own_view.per_share:
        command = f"{abilities.mpirun} {tasks}{abilities.own_view.per_share(request, shares)}"
    else:
        command = f"{abilities.mpirun} {tasks}{abilities.per_task(request)}"
        # In a pack, a step would otherwise take the whole allocation's nodes.
        has_all = packed and not (shares or beside_others)
        command += f" -N {nodes}" if has_all and abilities.spread and request.nodes else ""
    return " ".join([command, *paths.spec.step_options]) if command and (shares or beside_others) else command
